/*
 * field_input.c
 *		A field's text as a value of its column's type.
 *
 * The types' own input functions do the work.  What is added is the refusal of
 * dates that they would guess at, and numbers as other countries write them.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/refusals.h"
#include "base/role.h"
#include "file/dates.h"
#include "file/field_input.h"

/* Longer text is unlikely to stand for a missing value, as "n/a" or "(blank)" do. */
#define MAX_NULL_TEXT_BYTES 12

static InputKind
input_kind(Oid type, int32 typmod)
{
	Oid			base = getBaseType(type);

	if ((type == TEXTOID || type == VARCHAROID) && typmod < 0)
		return INPUT_TEXT;
	switch (base)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return INPUT_INTEGER;
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return INPUT_NUMBER;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case TIMEOID:
			return INPUT_DATE;
		case BOOLOID:
		case TIMETZOID:
		case INTERVALOID:
		case UUIDOID:
		case INETOID:
		case JSONOID:
		case JSONBOID:
		case MONEYOID:
			return INPUT_NEVER_BLANK;
		default:
			return type_is_array(base) ? INPUT_NEVER_BLANK : INPUT_OTHER;
	}
}

static inline bool
is_number(const ColumnInput *column)
{
	return column->kind == INPUT_INTEGER || column->kind == INPUT_NUMBER;
}

static void
read_options(FieldInput *input, Jsonb *definition)
{
	const char *null_text = json_text(definition, "null_text");
	const char *order = json_text(definition, "date_order");
	const char *separator = json_text(definition, "thousands_separator");

	input->null_text = null_text ? null_text : "";
	input->has_text_options = true;
	input->date_order = order;
	input->decimal_comma = json_bool(definition, "decimal_comma", false);
	input->thousands_separator = separator;
	if (order != NULL && pg_strcasecmp(order, "DMY") != 0 && pg_strcasecmp(order, "MDY") != 0 &&
		pg_strcasecmp(order, "YMD") != 0)
		report_invalid_option("date_order", "must be DMY, MDY or YMD");
	if (separator != NULL &&
		(separator[0] == '\0' || strpbrk(separator, input->decimal_comma ? DIGITS "+-," : DIGITS "+-.")))
		report_invalid_option("thousands_separator", "must not be empty, a digit, a sign or the decimal mark");
}

void
field_input_init(FieldInput *input, TupleDesc desc, Jsonb *definition)
{
	read_options(input, definition);
	input->desc = desc;
	input->column = -1;
	input->columns = palloc(desc->natts * sizeof(ColumnInput));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		ColumnInput *column = &input->columns[i];
		Oid			function;

		CheckAttributeType(NameStr(attribute->attname), attribute->atttypid, attribute->attcollation, NIL, 0);
		column->type = attribute->atttypid;
		column->typmod = attribute->atttypmod;
		column->kind = input_kind(column->type, column->typmod);
		column->base_type = getBaseType(column->type);
		column->holds_dates = type_holds_dates(column->type);
		column->read_plain = column->kind == INPUT_NUMBER && input->decimal_comma ? NULL : plain_input_for(column->type);
		getTypeInputInfo(column->type, &function, &column->ioparam);
		fmgr_info(function, &column->function);
	}
}

int
field_input_begin(const FieldInput *input)
{
	int			level = NewGUCNestLevel();

	if (input->date_order != NULL)
		role_scope_set("datestyle", input->date_order);
	return level;
}

static pg_noinline Datum
read_date(const FieldInput *input, ColumnInput *column, char *text)
{
	Datum		value;

	if (column->base_type != TIMEOID)
		check_date_is_plain(text, input->date_order);
	value = InputFunctionCall(&column->function, text, column->ioparam, column->typmod);
	if (column->base_type == TIMESTAMPOID || column->base_type == TIMEOID)
		refuse_time_zone(text, column->base_type);
	return value;
}

/* Separators count only between whole groups of three, so that 1,5 is not 15. */
static char *
standard_number(const FieldInput *input, const char *text)
{
	const char *separator = input->thousands_separator;
	int			lead = (int) strspn(text, " +-");
	int			digits = count_digits(text + lead);
	const char *rest = text + lead + digits;
	char	   *number = pstrdup(text);
	char	   *out = number + lead + digits;

	while (separator != NULL && digits > 0 && digits <= 3 && text[lead] != '0' &&
		   strncmp(rest, separator, strlen(separator)) == 0 &&
		   count_digits(rest + strlen(separator)) == 3)
	{
		rest += strlen(separator);
		for (int i = 0; i < 3; i++)
			*out++ = *rest++;
	}
	memcpy(out, rest, strlen(rest) + 1);
	if (input->decimal_comma && strchr(out, '.') != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg("number \"%s\" has a point, but decimal_comma is set", text)));
	if (input->decimal_comma && *out == ',')
		*out = '.';
	return number;
}

/*
 * Spreadsheets and data frames write 3 as 3.0.  But 1.000 is a thousand in much
 * of the world, unless an option has said what a point means.
 */
static char *
drop_zero_fraction(const FieldInput *input, char *text)
{
	char	   *point = strchr(text, '.');
	const char *digits = text + strspn(text, " +-");
	size_t		zeros;

	if (point == NULL || point == digits || point != digits + count_digits(digits))
		return text;
	zeros = strspn(point + 1, "0");
	if (point[1 + zeros + strspn(point + 1 + zeros, " ")] != '\0')
		return text;
	if (zeros == 3 && point - digits <= 3 && digits[0] != '0' && !input->decimal_comma &&
		input->thousands_separator == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				 errmsg("whole number \"%s\" is ambiguous", text)));
	return pnstrdup(text, point - text);
}

Datum
convert_field(FieldInput *input, int index, const Field *field, bool *isnull)
{
	ColumnInput *column = &input->columns[index];
	char	   *text = field ? field->text : NULL;

	/* Where a blank is no value of the type, it can only mean a missing one. */
	if (text != NULL && (unsigned char) text[0] <= ' ' && column->kind != INPUT_TEXT &&
		column->kind != INPUT_OTHER && is_blank(text, field->length))
		text = NULL;
	input->column = index;
	input->text = text;
	*isnull = text == NULL;

	if (text != NULL && column->kind == INPUT_DATE)
		return read_date(input, column, text);
	if (text != NULL && is_number(column) && (input->decimal_comma || input->thousands_separator != NULL))
		text = standard_number(input, text);
	if (text != NULL && column->kind == INPUT_INTEGER)
		text = drop_zero_fraction(input, text);
	if (text != NULL && column->holds_dates)
		check_dates_within(text, column->type, input->date_order);

	/* A domain checks its nulls too. */
	return InputFunctionCall(&column->function, text, column->ioparam, column->typmod);
}

/* Is it a number, but for its grouping or its decimal mark? */
static bool
has_other_marks(const FieldInput *input, const char *text)
{
	const char *point = strchr(text, '.');

	if (text[strspn(text, DIGITS "+-., '\xC2\xA0\xE2\x80\xAF\x99")] != '\0')
		return false;
	return strpbrk(text, ", '\xC2\xE2") != NULL ||
		(point != NULL && (input->decimal_comma || count_digits(point + 1) == 3));
}

/* What would make the text of a value acceptable. */
static const char *
advise(const FieldInput *input, const ColumnInput *column, const char *text)
{
	if (strpbrk(text, DIGITS) == NULL && input->has_text_options && strlen(text) <= MAX_NULL_TEXT_BYTES)
		return psprintf("If that stands for a missing value, set null_text => %s.", quote_literal_cstr(text));
	if (is_number(column) && input->has_text_options && has_other_marks(input, text))
		return "If numbers are written that way, set decimal_comma or thousands_separator.";
	return "If values are written that way, declare the column as text, and convert it in the processor.";
}

void
field_input_explain(FieldInput *input, ErrorData *error)
{
	StringInfoData detail;

	if (input->column < 0)
		return;
	initStringInfo(&detail);
	appendStringInfo(&detail, "In column \"%s\".", NameStr(TupleDescAttr(input->desc, input->column)->attname));
	if (error->detail != NULL)
		appendStringInfo(&detail, "  %s", error->detail);
	else if (input->text != NULL && (error->sqlerrcode == ERRCODE_INVALID_TEXT_REPRESENTATION ||
									 error->sqlerrcode == ERRCODE_INVALID_DATETIME_FORMAT ||
									 error->sqlerrcode == ERRCODE_DATETIME_FIELD_OVERFLOW))
		appendStringInfo(&detail, "  %s", advise(input, &input->columns[input->column], input->text));
	error->detail = detail.data;
	input->column = -1;
}
