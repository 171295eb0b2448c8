/*
 * file_reader.c
 *		What the readers of all formats have: their options, and one open file.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/refusals.h"
#include "base/values.h"
#include "file/access.h"
#include "file/columns.h"
#include "file/file_reader.h"
#include "query/parse.h"
#include "query/template.h"

#define DEFAULT_MIN_AGE_MS		2000
#define DEFAULT_RECORD_BYTES	(64 * 1024 * 1024)
#define MAX_RECORD_BYTES		(200 * 1024 * 1024)

static void
open_at_first_line(FileReader *reader, const char *path)
{
	reader->is_ready = false;
	stream_open(&reader->stream, path);
	reader->status = file_status(reader->stream.source.file);
	stream_skip_lines(&reader->stream, reader->skip_lines, reader->skip_last_lines);
}

void
file_reader_open_file(FileReader *reader, const char *path)
{
	open_at_first_line(reader, path);
	if (reader->format->examine != NULL)
	{
		MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_stride file layout",
													  ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		reader->format->examine(reader);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	reader->data_start = reader->stream.next;
}

void
file_reader_survey(FileReader *reader, const char *path, bool *is_named)
{
	open_at_first_line(reader, path);
	reader->is_surveying = true;
	reader->format->survey(reader, is_named);
	file_close(reader->stream.source.file);
}

void
report_surplus_name(const FileReader *reader, const char *name, const char *detail)
{
	const char *path = stream_path(&reader->stream);

	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_COLUMN),
			 reader->is_surveying ?
			 errmsg("file \"%s\" has a column \"%s\" that table %s lacks", path, name, reader->whole_table) :
			 errmsg("file \"%s\" has a column \"%s\" that the load's first file lacks", path, name),
			 errdetail("%s", detail),
			 errhint("To load only some columns, list them in \"columns\".  "
					 "If a CSV file is misread, check header, delimiter and encoding.")));
}

void
file_reader_add_origin(FileReader *reader, const char *path, int64 line, Datum *values, bool *isnull)
{
	char		digits[32];

	for (int i = reader->input.desc->natts; i < reader->base.desc->natts; i++)
	{
		Field		field = {i == reader->file_column ? unconstify(char *, path) : digits};

		snprintf(digits, sizeof(digits), INT64_FORMAT, line);
		field.length = (int) strlen(field.text);
		values[i] = field_to_value(&reader->origin_input, i, &field, &isnull[i]);
	}
}

/* Adds file_column or line_column, with the type that "columns" gives it if any.  Returns its index. */
static int
append_origin_column(TupleDesc desc, TupleDesc declared, const char *name, Oid type, AttrNumber *count)
{
	if (name == NULL)
		return -1;
	if (column_index(declared, name) >= 0)
		TupleDescCopyEntry(desc, ++*count, declared, (AttrNumber) (column_index(declared, name) + 1));
	else
		TupleDescInitEntry(desc, ++*count, name, type, -1, 0);
	return *count - 1;
}

static bool
is_named(Form_pg_attribute column, const char *name)
{
	return name != NULL && strcmp(NameStr(column->attname), name) == 0;
}

static void
read_columns(FileReader *reader, Jsonb *definition)
{
	TupleDesc	declared = parse_column_definitions(expand_column_list(json_required_text(definition, "columns"), NULL));
	TupleDesc	desc = CreateTemplateTupleDesc(declared->natts + 2);
	const char *file_column = json_text(definition, "file_column");
	const char *line_column = json_text(definition, "line_column");
	AttrNumber	count = 0;

	for (int i = 0; i < declared->natts; i++)
		if (!is_named(TupleDescAttr(declared, i), file_column) && !is_named(TupleDescAttr(declared, i), line_column))
			TupleDescCopyEntry(desc, ++count, declared, (AttrNumber) (i + 1));
	if (count == 0)
		report_invalid_option("columns", "must have a column that comes from the file");
	reader->file_column = append_origin_column(desc, declared, file_column, TEXTOID, &count);
	(void) append_origin_column(desc, declared, line_column, INT8OID, &count);

	reader->base.desc = leading_columns(desc, count);
	field_input_init(&reader->input, leading_columns(desc, count - (file_column != NULL) - (line_column != NULL)),
					 definition);
	field_input_init(&reader->origin_input, reader->base.desc, NULL);
}

void
file_reader_init(FileReader *reader, const FileFormat *format, Jsonb *definition,
				 const ItemEnvironment *environment)
{
	read_columns(reader, definition);
	reader->base.total = -1;
	reader->format = format;
	reader->path = permitted_path(definition, environment, FILE_READ);
	if (!environment->checking)
		reader->pattern = template_expand_path(json_text(definition, "path"), environment->params, true);
	reader->is_incremental = json_bool(definition, "incremental", false);
	if (json_member(definition, "min_age") != NULL && !reader->is_incremental)
		report_invalid_option("min_age", "needs incremental => true");
	reader->min_age_ms = json_milliseconds(definition, "min_age", DEFAULT_MIN_AGE_MS);
	reader->missing_ok = json_bool(definition, "missing_ok", reader->is_incremental);
	reader->skip_lines = (int) json_int_between(definition, "skip_lines", 0, PG_INT32_MAX - 1, 0);
	reader->skip_last_lines = (int) json_int_between(definition, "skip_last_lines", 0, PG_INT32_MAX, 0);
	reader->whole_table = json_text(definition, "whole_table");
	reader->encoding = encoding_open(json_text(definition, "encoding"));
	source_init(&reader->stream.source, reader->encoding, json_text(definition, "compression"));
	stream_init(&reader->stream,
				(int) json_int_between(definition, "max_record_bytes", 1, MAX_RECORD_BYTES, DEFAULT_RECORD_BYTES));
}
