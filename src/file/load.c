/*
 * load.c
 *		The step that loads files into a table, made from the arguments of one call.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/refusals.h"
#include "file/arrivals.h"
#include "file/columns.h"
#include "file/file_reader.h"
#include "file/input_files.h"
#include "file/kinds.h"

/* The arguments that go to the reader and to the writer.  The others go to the step. */
static const char *const csv_options[] = {
	"header", "delimiter", "quote", "escape", "null_text", "trim_spaces", "keep_empty_rows", "decimal_comma",
	"thousands_separator", "raw", NULL
};
static const char *const jsonl_options[] = {"document", NULL};
static const char *const reader_options[] = {
	"path", "columns", "encoding", "compression", "date_order", "skip_lines", "skip_last_lines", "missing_ok",
	"max_record_bytes", "file_column", "line_column", "incremental", "min_age", NULL
};
static const char *const writer_options[] = {"target", "on_conflict", NULL};

static bool
is_among(const char *name, const char *const *names)
{
	while (*names != NULL && strcmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

static bool
has_suffix(const char *path, const char *suffix)
{
	int			start = length_without_compression(path) - (int) strlen(suffix);

	return start >= 0 && pg_strncasecmp(path + start, suffix, strlen(suffix)) == 0;
}

static bool
is_json_lines(Jsonb *arguments)
{
	const char *format = json_text(arguments, "format");
	const char *path = json_required_text(arguments, "path");

	if (format == NULL)
		return has_suffix(path, ".jsonl") || has_suffix(path, ".ndjson") || has_suffix(path, ".json");
	if (pg_strcasecmp(format, "csv") != 0 && pg_strcasecmp(format, "jsonl") != 0)
		report_invalid_option("format", "must be csv or jsonl");
	return pg_strcasecmp(format, "jsonl") == 0;
}

/* Finds the first file that names any of the table's columns, and returns those names.  NIL if no file does. */
static List *
survey_files(const ReaderMethods *methods, Jsonb *definition, List *columns)
{
	ItemEnvironment environment = {bindings_extend(NULL, PARAMS_QUALIFIER, CreateTemplateTupleDesc(0))};
	FileReader *reader = (FileReader *) methods->open(json_with_text(definition, "columns", column_definitions(columns)),
													  &environment);
	TupleDesc	desc = reader->input.desc;
	bool	   *is_named = palloc0(desc->natts * sizeof(bool));
	List	   *paths = find_input_files(reader->path, reader->pattern, reader->missing_ok);
	List	   *names = NIL;

	foreach_ptr(char, path, select_settled(reader, paths))
	{
		file_reader_survey(reader, path, is_named);
		for (int i = 0; i < desc->natts; i++)
			if (is_named[i])
				names = lappend(names, makeString(NameStr(TupleDescAttr(desc, i)->attname)));
		if (names != NIL)
			break;
	}
	return names;
}

/*
 * Columns that the file lacks are left to their defaults.  A later line of JSON
 * may bring a key that the first ones lacked, so there a column whose default
 * is null is read in any case.
 */
static char *
columns_by_file(const ReaderMethods *methods, Jsonb *definition, const char *target)
{
	List	   *columns = table_columns(target);
	List	   *names = survey_files(methods, definition, columns);
	List	   *wanted = NIL;

	foreach_ptr(FormData_pg_attribute, column, columns)
	{
		bool		is_optional = methods == &jsonl_reader_methods && !column->atthasdef && !column->attidentity &&
			!column->attnotnull && get_typdefault(column->atttypid) == NULL &&
			get_rel_relkind(column->attrelid) != RELKIND_VIEW;

		if (names == NIL ? !column->attgenerated : is_optional || list_member(names, makeString(NameStr(column->attname))))
			wanted = lappend(wanted, column);
	}
	return column_definitions(wanted);
}

static Jsonb *
with_columns(const ReaderMethods *methods, Jsonb *reader, Jsonb *arguments)
{
	const char *target = json_text(arguments, "target");
	const char *columns = json_text(arguments, "columns");

	if (columns != NULL)
		return json_with_text(reader, "columns", expand_column_list(columns, target));
	if (json_member(arguments, "partitioner") != NULL)
		report_invalid_option("columns", "must be given with a partitioner");
	reader = json_with_text(reader, "whole_table", target);
	return json_with_text(reader, "columns", columns_by_file(methods, reader, target));
}

Jsonb *
load_step(Jsonb *arguments)
{
	bool		is_jsonl = is_json_lines(arguments);
	const ReaderMethods *methods = is_jsonl ? &jsonl_reader_methods : &csv_reader_methods;
	JsonBuilder reader;
	JsonBuilder writer;
	JsonBuilder step;

	json_begin(&reader);
	json_begin(&writer);
	json_begin(&step);
	foreach_ptr(char, name, json_keys(arguments))
	{
		if (is_among(name, is_jsonl ? csv_options : jsonl_options))
			report_invalid_option(name, is_jsonl ? "is only for the format csv" : "is only for the format jsonl");
		if (is_among(name, reader_options) || is_among(name, csv_options) || is_among(name, jsonl_options))
			json_put_member(&reader, arguments, name);
		else if (is_among(name, writer_options))
			json_put_member(&writer, arguments, name);
		else if (strcmp(name, "format") != 0 && strcmp(name, "kind") != 0)
			json_put_member(&step, arguments, name);
	}
	json_put_text(&reader, "kind", methods->kind);
	json_put_text(&writer, "kind", "table_writer");
	json_put_text(&step, "kind", "chunk");
	json_put_child(&step, "reader", with_columns(methods, json_finish(&reader), arguments));
	json_put_child(&step, "writer", json_finish(&writer));
	return json_finish(&step);
}
