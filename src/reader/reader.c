/*
 * reader.c
 *		The kinds of reader.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/values.h"
#include "file/file_reader.h"
#include "pg_stride.h"
#include "reader/kinds.h"
#include "reader/paging.h"
#include "reader/reader.h"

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
reader_guard(Reader *reader, const WriteSet *writes)
{
	return reader->methods->guard != NULL && reader->methods->guard(reader, writes);
}

bool
reader_guard_source(Reader *reader, Reader *source, const WriteSet *writes)
{
	bool		has_changed = reader_guard(source, writes);

	reader->needs_repeatable_read = source->needs_repeatable_read;
	return has_changed;
}

void
check_distinct_columns(TupleDesc desc, const char *what)
{
	for (int i = 0; i < desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(desc, i)->attname);

		if (column_index(desc, name) != i)
			ereport(ERROR,
					(errcode(ERRCODE_DUPLICATE_COLUMN),
					 errmsg("%s has more than one column named \"%s\"", what, name),
					 errhint("Give each column its own name with AS.")));
	}
}

void
report_unfit_checkpoint(const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
			 errmsg("cannot resume the step from its checkpoint"),
			 errdetail("%s", detail),
			 errhint("Put back what changed and restart the job, or close this instance with "
					 "stride.abandon_job() and begin another.")));
}

List *
undivided_bounds(const char *mark)
{
	JsonBuilder bounds;

	json_begin(&bounds);
	json_put_bool(&bounds, mark, true);
	return list_make1(json_finish(&bounds));
}

void
check_bounds_mark(Jsonb *bounds, const char *mark)
{
	if (!json_has_key(bounds, mark))
		report_unfit_checkpoint("The step was begun with another kind of reader.");
}

bool
reader_calls_routine(Jsonb *definition)
{
	const char *kind = json_text(definition, "kind");

	return kind != NULL &&
		(strcmp(kind, function_reader_methods.kind) == 0 || strcmp(kind, procedure_reader_methods.kind) == 0);
}
