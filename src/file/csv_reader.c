/*
 * csv_reader.c
 *		Reads files of delimited fields.
 */
#include "postgres.h"

#include "base/json.h"
#include "file/csv_layout.h"
#include "file/options.h"
#include "replay/refetch.h"

#define USUAL_DELIMITERS ",;\t|"

typedef struct CsvReader
{
	FileReader	base;
	bool		has_header;
	bool		keeps_empty_rows;
	bool		trims_always;
	bool		trims_if_padded;
	char	   *delimiters;		/* that a file may have */
	CsvLayout	layout;			/* of the open file */
	Fields		fields;
} CsvReader;

static void
csv_examine(FileReader *base)
{
	CsvReader  *reader = (CsvReader *) base;

	if (reader->has_header)
		csv_layout_from_header(base, reader->delimiters, &reader->fields, &reader->layout);
	else
		csv_layout_from_data(base, reader->delimiters, &reader->fields, &reader->layout);
}

static inline bool
is_empty_row(const Fields *fields)
{
	if ((unsigned char) fields->fields[0].text[0] > ' ')
		return false;

	/* Quotes around a lone field are how CSV writes one empty string. */
	return count_filled_fields(fields) == 0 && !(fields->count == 1 && fields->fields[0].was_quoted);
}

static bool
csv_parse(FileReader *base, const char *text, int length, Datum *values, bool *isnull)
{
	CsvReader  *reader = (CsvReader *) base;
	const CsvLayout *layout = &reader->layout;
	Fields	   *fields = &reader->fields;
	bool		trims = reader->trims_always || (reader->trims_if_padded && layout->is_padded);

	if (!split_fields(&base->stream.dialect, text, length, fields))
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("field %d begins with a quote but does not end with one", fields->count),
				 errdetail("A quote inside quotes must be doubled.  If the file does otherwise, set "
						   "\"escape\" or \"quote\".")));
	if (is_empty_row(fields) && !(reader->keeps_empty_rows && fields->count == layout->width))
		return false;
	if (fields->count != layout->width)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg_plural("record has %d field instead of %d", "record has %d fields instead of %d",
							   fields->count, fields->count, layout->width),
				 errdetail("The delimiter is \"%c\".", base->stream.dialect.delimiter)));
	if (layout->ends_in_delimiter &&
		!is_blank(fields->fields[layout->width - 1].text, fields->fields[layout->width - 1].length))
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("record has data after its last column")));

	for (int i = 0; i < base->base.desc->natts; i++)
	{
		Field	   *field = &fields->fields[layout->sources[i]];

		if (trims)
			(void) field_trim(field);
		values[i] = field_to_value(&base->input, i, field_unless_null(&base->input, field), &isnull[i]);
	}
	return true;
}

static Jsonb *
csv_save_layout(FileReader *base)
{
	const CsvLayout *layout = &((CsvReader *) base)->layout;
	TupleDesc	desc = base->base.desc;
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
	TupleDesc	desc = base->base.desc;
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
	static const FileFormat format = {csv_examine, csv_parse, csv_save_layout, csv_restore_layout};
	CsvReader  *reader = palloc0(sizeof(CsvReader));
	Dialect    *dialect = &reader->base.stream.dialect;

	file_reader_init(&reader->base, &format, definition, environment);
	read_dialect_options(dialect, definition);
	reader->delimiters = dialect->delimiter ? pnstrdup(&dialect->delimiter, 1) : USUAL_DELIMITERS;
	reader->has_header = json_bool(definition, "header", true);
	reader->keeps_empty_rows = json_bool(definition, "keep_empty_rows", false);
	reader->trims_always = json_bool(definition, "trim_spaces", false);
	reader->trims_if_padded = json_bool(definition, "trim_spaces", true);
	reader->layout.sources = palloc(reader->base.base.desc->natts * sizeof(int));
	fields_init(&reader->fields);
	return &reader->base.base;
}

const ReaderMethods csv_reader_methods = {
	.kind = "csv_reader",
	.open = csv_reader_open,
};
