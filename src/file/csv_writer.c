/*
 * csv_writer.c
 *		Writes items as CSV, by the same rules of quoting as COPY.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/refusals.h"
#include "file/file_writer.h"
#include "file/guard.h"
#include "file/kinds.h"
#include "query/template.h"

typedef struct ColumnOutput
{
	Oid			type;			/* the base type, if it is a domain */
	FmgrInfo	function;
	bool		is_free_text;	/* so it could be a formula */
	bool		has_fraction;
} ColumnOutput;

typedef struct CsvWriter
{
	FileWriter	base;
	Dialect		dialect;
	const char *null_text;
	int			null_length;
	bool		is_raw;
	bool		quotes_all;
	bool		decimal_comma;
	bool		needs_quotes[256];
	bool		digits_need_no_quotes;
	ColumnOutput *columns;

	/* For guarding empty records; NULL if they are not. */
	char	   *empty_characters;
	Fields		fields;
} CsvWriter;

static inline bool
must_be_quoted(const CsvWriter *writer, const char *text, int length)
{
	for (int i = 0; i < length; i++)
		if (writer->needs_quotes[(unsigned char) text[i]])
			return true;

	/* It would be read as a null, or by COPY as the end of the data. */
	return (length == writer->null_length && memcmp(text, writer->null_text, length) == 0) ||
		(length == 2 && text[0] == '\\' && text[1] == '.' && writer->base.desc->natts == 1);
}

static inline void
append_field(const CsvWriter *writer, StringInfo out, const char *text, int length,
			 bool is_free_text, bool force_quotes)
{
	const Dialect *dialect = &writer->dialect;
	char	   *p;

	if (is_free_text && !writer->is_raw && text_needs_guard(text, length))
	{
		text = psprintf("%c%.*s", GUARD, length, text);
		length++;
	}
	if (unlikely((int64) length * 2 + 3 > out->maxlen - out->len))
		enlargeStringInfo(out, length * 2 + 2);
	p = out->data + out->len;
	if (force_quotes || must_be_quoted(writer, text, length))
	{
		*p++ = dialect->quote;
		for (int i = 0; i < length; i++)
		{
			if (text[i] == dialect->quote || text[i] == dialect->escape)
				*p++ = dialect->escape;
			*p++ = text[i];
		}
		*p++ = dialect->quote;
	}
	else
		p = (char *) memcpy(p, text, length) + length;
	*p = '\0';
	out->len = (int) (p - out->data);
}

/* The day as YYYY-MM-DD; returns 0 for one that date_out() shows otherwise. */
static inline int
print_iso_date(DateADT date, char *out)
{
	int			year;
	int			month;
	int			day;

	if (DATE_NOT_FINITE(date))
		return 0;
	j2date(date + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	if (year < 1000 || year > 9999)
		return 0;
	pg_ultoa_n(year, out);
	out[4] = out[7] = '-';
	out[5] = (char) ('0' + month / 10);
	out[6] = (char) ('0' + month % 10);
	out[8] = (char) ('0' + day / 10);
	out[9] = (char) ('0' + day % 10);
	return 10;
}

/* Prints the commonest types straight into the line.  False for the others. */
static inline bool
append_in_place(StringInfo out, Oid type, Datum value)
{
	char	   *end;
	int			length = 0;

	if (unlikely(out->maxlen - out->len <= MAXINT8LEN))
		enlargeStringInfo(out, MAXINT8LEN);
	end = out->data + out->len;
	if (type == INT4OID)
		length = pg_ltoa(DatumGetInt32(value), end);
	else if (type == INT8OID)
		length = pg_lltoa(DatumGetInt64(value), end);
	else if (type == DATEOID)
		length = print_iso_date(DatumGetDateADT(value), end);
	end[length] = '\0';
	out->len += length;
	return length > 0;
}

static inline void
append_value(const CsvWriter *writer, StringInfo out, ColumnOutput *column, Datum value)
{
	char	   *string;
	int			length;

	if (writer->digits_need_no_quotes && append_in_place(out, column->type, value))
		return;
	if (column->type == TEXTOID || column->type == VARCHAROID)
	{
		text	   *unpacked = DatumGetTextPP(value);

		string = VARDATA_ANY(unpacked);
		length = (int) VARSIZE_ANY_EXHDR(unpacked);
	}
	else
	{
		string = OutputFunctionCall(&column->function, value);
		length = (int) strlen(string);
		if (column->has_fraction && writer->decimal_comma && strchr(string, '.') != NULL)
			*strchr(string, '.') = ',';
	}
	append_field(writer, out, string, length, column->is_free_text, writer->quotes_all);
}

static pg_noinline void
guard_if_empty(CsvWriter *writer, StringInfo out, int start)
{
	char	   *place;

	if (!split_fields(&writer->dialect, out->data + start, out->len - start, &writer->fields) ||
		!record_needs_guard(&writer->fields))
		return;
	appendStringInfoChar(out, GUARD);
	place = out->data + start + (out->data[start] == writer->dialect.quote);
	memmove(place + 1, place, out->data + out->len - 1 - place);
	*place = GUARD;
}

static void
csv_append_item(FileWriter *base, StringInfo out, const ChunkItem *item)
{
	CsvWriter  *writer = (CsvWriter *) base;
	int			start = out->len;

	for (int i = 0; i < base->desc->natts; i++)
	{
		if (i > 0)
			appendStringInfoCharMacro(out, writer->dialect.delimiter);
		if (item->isnull[i])
			appendBinaryStringInfo(out, writer->null_text, writer->null_length);
		else
			append_value(writer, out, &writer->columns[i], item->values[i]);
	}
	if (writer->empty_characters != NULL && !isalnum((unsigned char) out->data[start]) &&
		start + strspn(out->data + start, writer->empty_characters) == out->len)
		guard_if_empty(writer, out, start);
}

/* A field that names a parameter is written as a text value would be. */
static void
csv_append_template(FileWriter *base, StringInfo out, const char *template, const Bindings *values)
{
	CsvWriter  *writer = (CsvWriter *) base;
	const char	separators[] = {writer->dialect.delimiter, '\n', '\0'};

	for (;; template++)
	{
		char	   *field = pnstrdup(template, strcspn(template, separators));
		char	   *expanded = template_expand(field, values);

		if (strcmp(expanded, field) == 0)
			appendStringInfoString(out, field);
		else
			append_field(writer, out, expanded, (int) strlen(expanded), true, false);
		template += strlen(field);
		if (*template == '\0')
			break;
		if (*template == '\n')
			appendStringInfoString(out, base->line_end);
		else
			appendStringInfoChar(out, *template);
	}
}

static char *
make_column_header(const CsvWriter *writer)
{
	StringInfoData header;

	initStringInfo(&header);
	for (int i = 0; i < writer->base.desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(writer->base.desc, i)->attname);

		if (i > 0)
			appendStringInfoChar(&header, writer->dialect.delimiter);

		/* Bare spaces around a name would make the file look padded. */
		append_field(writer, &header, name, (int) strlen(name), true,
					 !writer->is_raw && name[0] != '\0' && (name[0] == ' ' || name[strlen(name) - 1] == ' '));
	}
	return header.data;
}

static void
read_options(CsvWriter *writer, Jsonb *definition)
{
	Dialect    *dialect = &writer->dialect;
	const char *null_text = json_text(definition, "null_text");

	read_dialect_options(dialect, definition);
	if (dialect->quote == '\0')
		report_invalid_option("quote", "must not be empty in a writer");
	if (dialect->delimiter == '\0')
		dialect->delimiter = ',';
	writer->needs_quotes[(int) dialect->delimiter] = true;
	writer->needs_quotes[(int) dialect->quote] = true;
	writer->needs_quotes['\n'] = true;
	writer->needs_quotes['\r'] = true;

	writer->null_text = null_text ? null_text : "";
	writer->null_length = (int) strlen(writer->null_text);
	for (int i = 0; i < writer->null_length; i++)
		if (writer->needs_quotes[(unsigned char) writer->null_text[i]])
			report_invalid_option("null_text", "must not hold the delimiter, the quote or a line end");
	writer->is_raw = json_bool(definition, "raw", false);
	if (dialect->escapes_all)
		writer->needs_quotes[(int) dialect->escape] = true;
	if (!writer->is_raw && !writer->needs_quotes[GUARD])
	{
		writer->empty_characters = psprintf(" \t%c%c%c", GUARD, dialect->delimiter, dialect->quote);
		fields_init(&writer->fields);
	}
	writer->quotes_all = json_bool(definition, "force_quote", false);
	writer->decimal_comma = json_bool(definition, "decimal_comma", false);
	writer->digits_need_no_quotes = !writer->quotes_all &&
		strpbrk(psprintf("%c%c%.1s", dialect->delimiter, dialect->quote, writer->null_text), DIGITS "-") == NULL;
}

static Writer *
csv_writer_open(Jsonb *definition, const ItemEnvironment *environment, TupleDesc items)
{
	static const LineFormat format = {csv_append_item, csv_append_template};
	CsvWriter  *writer = palloc0(sizeof(CsvWriter));

	file_writer_init(&writer->base, &format, definition, environment, items);
	read_options(writer, definition);
	writer->columns = palloc(items->natts * sizeof(ColumnOutput));
	for (int i = 0; i < items->natts; i++)
	{
		ColumnOutput *column = &writer->columns[i];
		Oid			function;
		bool		is_varlena;

		column->type = getBaseType(TupleDescAttr(items, i)->atttypid);
		getTypeOutputInfo(column->type, &function, &is_varlena);
		fmgr_info(function, &column->function);
		column->has_fraction = column->type == NUMERICOID || column->type == FLOAT4OID ||
			column->type == FLOAT8OID;
		column->is_free_text = type_is_guarded(column->type);
	}
	if (json_bool(definition, "header", true))
		writer->base.column_header = make_column_header(writer);
	return &writer->base.base;
}

const WriterMethods csv_writer_methods = {
	.kind = "csv_writer",
	.open = csv_writer_open,
	.abandon = file_writer_abandon,
};
