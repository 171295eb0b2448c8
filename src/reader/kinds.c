/*
 * kinds.c
 *		The kinds of reader.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/values.h"
#include "file/kinds.h"
#include "pg_stride.h"
#include "reader/kinds.h"

static const ReaderMethods *const reader_kinds[] = {
	&paging_reader_methods,
	&cursor_reader_methods,
	&csv_reader_methods,
	&fixed_width_reader_methods,
	&jsonl_reader_methods,
	&procedure_reader_methods,
	&function_reader_methods,
};

Reader *
reader_open(Jsonb *definition, const ItemEnvironment *environment)
{
	const char *kind = json_text(definition, "kind");

	for (int i = 0; kind != NULL && i < (int) lengthof(reader_kinds); i++)
	{
		if (strcmp(reader_kinds[i]->kind, kind) == 0)
		{
			Reader	   *reader = reader_kinds[i]->open(definition, environment);

			if (reader->desc != NULL)
				check_distinct_columns(reader->desc, "reader");
			return reader;
		}
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("value given as the reader is not a reader"),
			 errhint("Make one with a function such as stride.paging_reader().")));
}

bool
reader_calls_routine(Jsonb *definition)
{
	const char *kind = json_text(definition, "kind");

	return kind != NULL &&
		(strcmp(kind, function_reader_methods.kind) == 0 || strcmp(kind, procedure_reader_methods.kind) == 0);
}
