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
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/role.h"
#include "file/field_input.h"
#include "file/options.h"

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
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return INPUT_NUMBER;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return INPUT_DATE;
		case BOOLOID:
		case TIMEOID:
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

static void
read_options(FieldInput *input, Jsonb *definition)
{
	const char *null_text = json_text(definition, "null_text");
	const char *order = json_text(definition, "date_order");
	const char *separator = json_text(definition, "thousands_separator");

	input->null_text = null_text ? null_text : "";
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
		column->lacks_zone = getBaseType(column->type) == TIMESTAMPOID;
		getTypeInputInfo(column->type, &function, &column->ioparam);
		fmgr_info(function, &column->function);
	}
}

int
field_input_begin(const FieldInput *input)
{
	int			level;

	if (input->date_order == NULL)
		return 0;
	level = NewGUCNestLevel();
	role_scope_set("datestyle", input->date_order);
	return level;
}

void
field_input_end(int level)
{
	if (level > 0)
		AtEOXact_GUC(true, level);
}

static inline int
count_digits(const char *text)
{
	int			count = 0;

	while (text[count] >= '0' && text[count] <= '9')
		count++;
	return count;
}

/* "text" is at a date's first number, which is too short to be a whole year. */
static bool
order_matters(const char *text)
{
	const char *second = text + count_digits(text);
	int			digits;

	/* Either the month is a number too, after any punctuation, as in 03/04/2026, ... */
	while (*second != ':' && (ispunct((unsigned char) *second) || isspace((unsigned char) *second)))
		second++;
	digits = count_digits(second);
	if (digits > 0 && digits <= 2 && second[digits] != ':')
		return true;

	/* ... or it is a name, and only a year of four digits settles the rest. */
	for (; *text != '\0'; text += Max(count_digits(text), 1))
		if (count_digits(text) == 4 && text[-1] != '+' && text[-1] != '.')
			return false;
	return true;
}

/*
 * 13/04/2026 is refused with 03/04/2026, or a file would load by halves.  A
 * spreadsheet's day number or a count of seconds could pass for YYMMDD.
 */
static void
check_date_is_plain(const FieldInput *input, const char *text)
{
	const char *first = text + strcspn(text, DIGITS);
	int			digits = count_digits(first);

	if (digits == 0 || digits == 4 || digits == 8 || (digits > 4 && first[digits] == '-'))
		return;
	if (digits > 2 && !(digits == 6 && input->date_order && pg_strcasecmp(input->date_order, "YMD") == 0))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("date \"%s\" is ambiguous", text),
				 errdetail("For YYMMDD, set date_order => 'YMD'.  Read any other form as text or a "
						   "number, and convert it in the processor.")));
	if (input->date_order == NULL && order_matters(first))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("date \"%s\" is ambiguous without date_order", text),
				 errdetail("Set the reader's date_order to 'DMY', 'MDY' or 'YMD'.")));
}

/* "text" is what follows the hour of a valid timestamp, where any word but a keyword is a zone. */
static bool
names_other_zone(const char *text)
{
	while (*(text += strspn(text, DIGITS ":. ")) != '\0')
	{
		char		word[TOKMAXLEN + 1] = "";
		int			length = 0;
		int			value;

		for (; isalpha((unsigned char) *text) && length < TOKMAXLEN; text++)
			word[length++] = (char) pg_ascii_tolower(*text);
		if (length == 0)
			text++;
		else if (strcmp(word, "z") != 0 && strcmp(word, "utc") != 0 && strcmp(word, "gmt") != 0 &&
				 DecodeSpecial(0, word, &value) == UNKNOWN_FIELD)
			return true;
	}
	return false;
}

/* timestamp_in() drops it, and so changes the instant. */
static void
refuse_utc_offset(const char *text)
{
	const char *time = strchr(text, ':');
	const char *sign = time ? strpbrk(time, "+-") : NULL;

	if ((sign != NULL && sign[1 + strspn(sign + 1, DIGITS ": ")] == '\0' && strpbrk(sign, "123456789") != NULL) ||
		(time != NULL && names_other_zone(time)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				 errmsg("time \"%s\" has an offset from UTC, which type timestamp would lose", text),
				 errdetail("Declare the column as timestamptz.")));
}

static pg_noinline Datum
read_date(const FieldInput *input, ColumnInput *column, char *text)
{
	Datum		value;

	check_date_is_plain(input, text);
	value = InputFunctionCall(&column->function, text, column->ioparam, column->typmod);
	if (column->lacks_zone)
		refuse_utc_offset(text);
	return value;
}

/* A valid YYYY-MM-DD, for which date_in() takes ten times as long. */
static inline bool
read_iso_date(const Field *field, Datum *value)
{
	const char *text = field->text;
	int			year;
	int			month;
	int			day;

	if (field->length != 10 || text[4] != '-' || text[7] != '-' ||
		count_digits(text) != 4 || count_digits(text + 5) != 2 || count_digits(text + 8) != 2)
		return false;
	year = (text[0] - '0') * 1000 + (text[1] - '0') * 100 + (text[2] - '0') * 10 + text[3] - '0';
	month = (text[5] - '0') * 10 + text[6] - '0';
	day = (text[8] - '0') * 10 + text[9] - '0';
	if (year < 1 || month < 1 || month > MONTHS_PER_YEAR || day < 1 ||
		day > day_tab[isleap(year)][month - 1])
		return false;
	*value = DateADTGetDatum(date2j(year, month, day) - POSTGRES_EPOCH_JDATE);
	return true;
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

Datum
field_to_value(FieldInput *input, int index, const Field *field, bool *isnull)
{
	ColumnInput *column = &input->columns[index];
	char	   *text = field ? field->text : NULL;
	Datum		value;

	/* Where a blank is no value of the type, it can only mean a missing one. */
	if (text != NULL && (unsigned char) text[0] <= ' ' && column->kind != INPUT_TEXT &&
		column->kind != INPUT_OTHER && is_blank(text, field->length))
		text = NULL;
	input->column = index;
	input->text = text;
	*isnull = text == NULL;

	if (text != NULL && column->kind == INPUT_TEXT)
		return PointerGetDatum(cstring_to_text_with_len(text, field->length));
	if (text != NULL && column->kind == INPUT_DATE)
		return column->type == DATEOID && read_iso_date(field, &value) ? value : read_date(input, column, text);
	if (text != NULL && column->kind == INPUT_NUMBER &&
		(input->decimal_comma || input->thousands_separator != NULL))
		text = standard_number(input, text);

	/* A domain checks its nulls too. */
	return InputFunctionCall(&column->function, text, column->ioparam, column->typmod);
}

void
field_input_explain(FieldInput *input, ErrorData *error)
{
	const char *advice = "";

	if (input->column < 0)
		return;
	if (input->columns[input->column].kind == INPUT_NUMBER && input->text != NULL && !input->lacks_number_options &&
		strpbrk(input->text, input->decimal_comma ? ". '\xC2" : ", '\xC2") != NULL)
		advice = "  If numbers are written that way, set decimal_comma or thousands_separator.";
	error->detail = psprintf("In column \"%s\".%s%s%s",
							 NameStr(TupleDescAttr(input->desc, input->column)->attname),
							 error->detail ? "  " : "", error->detail ? error->detail : "", advice);
	input->column = -1;
}
