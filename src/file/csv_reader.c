/*
 * csv_reader.c
 *		Reads files of delimited fields.
 */
#include "postgres.h"

#include "base/json.h"
#include "file/columns.h"
#include "file/csv_layout.h"
#include "file/file_reader.h"
#include "file/guard.h"
#include "file/kinds.h"
#include "replay/refetch.h"

#define USUAL_DELIMITERS ",;\t|"

typedef struct CsvReader
{
	FileReader	base;
	bool		has_header;
	bool		keeps_empty_rows;
	bool		trims_always;
	bool		trims_if_padded;
	char		delimiter;		/* 0 if not given */
	bool	   *is_guarded;		/* for each column */
	CsvLayout	layout;			/* of the open file */
	Fields		fields;
} CsvReader;

/* Of the file just opened. */
static const char *
possible_delimiters(CsvReader *reader)
{
	char		declared = csv_declared_delimiter(&reader->base.stream);

	if (reader->delimiter == '\0' && declared == '\0')
		return USUAL_DELIMITERS;
	return psprintf("%c", reader->delimiter ? reader->delimiter : declared);
}

static void
csv_examine(FileReader *base)
{
	CsvReader  *reader = (CsvReader *) base;

	if (reader->has_header)
		csv_layout_from_header(base, possible_delimiters(reader), &reader->fields, &reader->layout);
	else
		csv_layout_from_data(base, possible_delimiters(reader), &reader->fields, &reader->layout);
}

static void
csv_survey(FileReader *base, bool *is_named)
{
	CsvReader  *reader = (CsvReader *) base;

	if (reader->has_header)
		csv_layout_survey(base, possible_delimiters(reader), &reader->fields, &reader->layout, is_named);
}

/* An empty row with a guard is one that csv_writer wrote, and counts as data once the guard is off. */
static inline bool
is_empty_row(CsvReader *reader)
{
	Field	   *first = &reader->fields.fields[0];

	if ((unsigned char) first->text[0] > GUARD || !record_needs_guard(&reader->fields))
		return false;
	if (first->text[0] != GUARD)
		return !(reader->keeps_empty_rows && reader->fields.count == reader->layout.width);
	if (!reader->layout.is_raw)
	{
		first->text++;
		first->length--;
	}
	return false;
}

pg_noreturn static void
report_bad_field(int number, FieldKind kind)
{
	if (kind == FIELD_BAD_ESCAPE)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("field %d has an invalid escape sequence", number),
				 errdetail("If the escape character counts only before a quote in quotes, as in COPY, "
						   "set raw => true.")));
	ereport(ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("field %d begins with a quote but does not end with one", number),
			 errdetail("A quote inside quotes must be doubled.  If the file does otherwise, set "
					   "\"escape\" or \"quote\".")));
}

/* Names the likeliest cause. */
pg_noreturn static void
report_wrong_width(const CsvReader *reader, const char *text, int length)
{
	const Fields *fields = &reader->fields;
	const Dialect *dialect = &reader->base.stream.dialect;
	const char *advice;

	check_decoded(reader->base.encoding, text, length);
	for (int i = 0; i < Min(fields->count, MAX_FIELDS); i++)
		if (fields->fields[i].kind == FIELD_AFTER_QUOTE)
			report_bad_field(i + 1, FIELD_AFTER_QUOTE);
	if (dialect->escape != '\\' && memchr(text, '\\', length) != NULL)
		advice = "  If a backslash escapes it in this file, set escape => '\\'.";
	else if (fields->count > reader->layout.width)
		advice = "  A value that holds it must be in quotes.";
	else
		advice = "  A record needs them all, even where its last fields are empty.";
	ereport(ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg_plural("record has %d field instead of %d", "record has %d fields instead of %d",
						   fields->count, fields->count, reader->layout.width),
			 errdetail("The delimiter is \"%c\".%s", dialect->delimiter, advice)));
}

/* Refuses data in a field that no column takes. */
static void
check_unused_fields(const CsvReader *reader)
{
	int			unused = count_filled_fields(&reader->fields);

	/* Counting first spares a sound record the search, which takes time in the square of the width. */
	for (int i = 0; i < reader->base.input.desc->natts; i++)
	{
		const Field *field = &reader->fields.fields[reader->layout.sources[i]];

		unused -= !is_blank(field->text, field->length);
	}
	for (int i = 0; i < reader->layout.width && unused > 0; i++)
	{
		const Field *field = &reader->fields.fields[i];

		if (is_blank(field->text, field->length) || name_is_taken(reader->base.input.desc, reader->layout.sources, i))
			continue;
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 reader->has_header ? errmsg("field %d has data, but no name in the header", i + 1) :
				 errmsg("record has data after its last column"),
				 reader->has_header ? errdetail("To leave it out, list the others in \"columns\".") : 0));
	}
}

static bool
csv_parse(FileReader *base, const char *text, int length, Datum *values, bool *isnull)
{
	CsvReader  *reader = (CsvReader *) base;
	const CsvLayout *layout = &reader->layout;
	Fields	   *fields = &reader->fields;
	int			columns = base->input.desc->natts;
	bool		trims = reader->trims_always || (reader->trims_if_padded && layout->is_padded);

	if (!split_fields(&base->stream.dialect, text, length, fields))
		report_bad_field(fields->count, FIELD_AFTER_QUOTE);
	if (is_empty_row(reader))
		return false;
	if (fields->count != layout->width)
		report_wrong_width(reader, text, length);
	if (layout->width > columns && (layout->ends_in_delimiter || base->whole_table != NULL))
		check_unused_fields(reader);

	for (int i = 0; i < columns; i++)
	{
		Field	   *field = &fields->fields[layout->sources[i]];

		base->input.column = -1;
		check_decoded(base->encoding, field->text, field->length);
		if (unlikely(field->kind >= FIELD_AFTER_QUOTE))
			report_bad_field(layout->sources[i] + 1, field->kind);
		if (trims)
			(void) field_trim(field);
		if (reader->is_guarded[i])
			unguard_field(field);
		values[i] = field_to_value(&base->input, i, field_unless_null(&base->input, field), &isnull[i]);
	}
	return true;
}

static Jsonb *
csv_save_layout(FileReader *base)
{
	const CsvLayout *layout = &((CsvReader *) base)->layout;
	TupleDesc	desc = base->input.desc;
	JsonBuilder sources;
	JsonBuilder saved;

	json_begin(&sources);
	for (int i = 0; i < desc->natts; i++)
		json_put_int(&sources, NameStr(TupleDescAttr(desc, i)->attname), layout->sources[i]);
	json_begin(&saved);
	json_put_child(&saved, "fields", json_finish(&sources));
	json_put_int(&saved, "delimiter", base->stream.dialect.delimiter);
	json_put_int(&saved, "width", layout->width);
	json_put_bool(&saved, "ends_in_delimiter", layout->ends_in_delimiter);
	json_put_bool(&saved, "padded", layout->is_padded);
	return json_finish(&saved);
}

static void
csv_restore_layout(FileReader *base, Jsonb *saved)
{
	CsvLayout  *layout = &((CsvReader *) base)->layout;
	TupleDesc	desc = base->input.desc;
	Jsonb	   *sources = json_child(saved, "fields");

	for (int i = 0; i < desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(desc, i)->attname);

		if ((layout->sources[i] = (int) json_int(sources, name, -1)) < 0)
			report_unfit_skip(psprintf("The file was read without a column \"%s\".", name));
	}
	base->stream.dialect.delimiter = (char) json_int(saved, "delimiter", 0);
	layout->width = (int) json_int(saved, "width", 0);
	layout->ends_in_delimiter = json_bool(saved, "ends_in_delimiter", false);
	layout->is_padded = json_bool(saved, "padded", false);
}

static Reader *
csv_reader_open(Jsonb *definition, const ItemEnvironment *environment)
{
	static const FileFormat format = {csv_examine, csv_parse, csv_survey, csv_save_layout, csv_restore_layout};
	CsvReader  *reader = palloc0(sizeof(CsvReader));
	Dialect    *dialect = &reader->base.stream.dialect;
	TupleDesc	desc;

	file_scan_init(&reader->base, &format, definition, environment);
	read_dialect_options(dialect, definition);
	reader->delimiter = dialect->delimiter;
	reader->has_header = json_bool(definition, "header", true);
	reader->keeps_empty_rows = json_bool(definition, "keep_empty_rows", false);
	reader->trims_always = json_bool(definition, "trim_spaces", false);
	reader->trims_if_padded = json_bool(definition, "trim_spaces", true);
	reader->layout.is_raw = json_bool(definition, "raw", false);

	desc = reader->base.input.desc;
	reader->layout.sources = palloc(desc->natts * sizeof(int));
	reader->is_guarded = palloc(desc->natts * sizeof(bool));
	for (int i = 0; i < desc->natts; i++)
		reader->is_guarded[i] = !reader->layout.is_raw && type_is_guarded(TupleDescAttr(desc, i)->atttypid);
	fields_init(&reader->fields);
	return &reader->base.base;
}

const ReaderMethods csv_reader_methods = {
	.kind = "csv_reader",
	.open = csv_reader_open,
};
