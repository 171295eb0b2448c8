/*
 * csv_writer.c
 *		Writes items as CSV, by the same rules of quoting as COPY.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "item/file/dialect.h"
#include "item/file/file_writer.h"
#include "query/template.h"

#define DIGITS "0123456789"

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
	ColumnOutput *columns;
} CsvWriter;

/* Would a spreadsheet run it?  A signed number, or a lone sign, it only shows. */
static inline bool
is_formula(const char *text, int length)
{
	int			i = 0;

	if (length == 0 || (unsigned char) text[0] > '@')
		return false;
	if (text[0] == '\t' || text[0] == '\r')
		return true;
	while (i < length && isspace((unsigned char) text[i]))
		i++;
	if (i == length || (text[i] != '+' && text[i] != '-'))
		return i < length && (text[i] == '=' || text[i] == '@');
	for (i++; i < length; i++)
		if (strchr(DIGITS ".,", text[i]) == NULL)
			return true;
	return false;
}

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

	/* The apostrophe is what spreadsheets themselves put before text. */
	if (is_free_text && !writer->is_raw && is_formula(text, length))
	{
		text = psprintf("'%.*s", length, text);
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

/* The commonest types skip their output function's allocation.  "room" holds a bigint. */
static inline const char *
value_text(const CsvWriter *writer, ColumnOutput *column, Datum value, char *room, int *length)
{
	char	   *string;

	switch (column->type)
	{
		case INT4OID:
			*length = pg_ltoa(DatumGetInt32(value), room);
			return room;
		case INT8OID:
			*length = pg_lltoa(DatumGetInt64(value), room);
			return room;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			{
				text	   *unpacked = DatumGetTextPP(value);

				*length = (int) VARSIZE_ANY_EXHDR(unpacked);
				return VARDATA_ANY(unpacked);
			}
		default:
			string = OutputFunctionCall(&column->function, value);
			*length = (int) strlen(string);
			if (column->has_fraction && writer->decimal_comma && strchr(string, '.') != NULL)
				*strchr(string, '.') = ',';
			return string;
	}
}

static void
csv_append_item(FileWriter *base, StringInfo out, const ChunkItem *item)
{
	CsvWriter  *writer = (CsvWriter *) base;

	for (int i = 0; i < base->desc->natts; i++)
	{
		ColumnOutput *column = &writer->columns[i];
		char		room[MAXINT8LEN + 1];
		const char *text;
		int			length;

		if (i > 0)
			appendStringInfoCharMacro(out, writer->dialect.delimiter);
		if (item->isnull[i])
		{
			appendBinaryStringInfo(out, writer->null_text, writer->null_length);
			continue;
		}
		text = value_text(writer, column, item->values[i], room, &length);
		append_field(writer, out, text, length, column->is_free_text, writer->quotes_all);
	}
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
		append_field(writer, &header, name, (int) strlen(name), true, false);
	}
	return header.data;
}

static void
read_options(CsvWriter *writer, Jsonb *definition)
{
	Dialect    *dialect = &writer->dialect;
	const char *null_text = json_text(definition, "null_text");

	dialect_set_csv_options(dialect, definition);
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
	writer->quotes_all = json_bool(definition, "force_quote", false);
	writer->decimal_comma = json_bool(definition, "decimal_comma", false);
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
		column->is_free_text = TypeCategory(column->type) != TYPCATEGORY_NUMERIC &&
			TypeCategory(column->type) != TYPCATEGORY_DATETIME &&
			TypeCategory(column->type) != TYPCATEGORY_TIMESPAN;
	}
	if (json_bool(definition, "header", true))
		writer->base.column_header = make_column_header(writer);
	return &writer->base.base;
}

const WriterMethods csv_writer_methods = {
	.kind = "csv_writer",
	.writes_files = true,
	.open = csv_writer_open,
};
