/*
 * reader.c
 *		The kinds of reader.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/values.h"
#include "item/cursor_reader.h"
#include "item/file/file_reader.h"
#include "item/paging_reader.h"
#include "item/reader.h"
#include "pg_stride.h"

static const ReaderMethods *const reader_kinds[] = {
	&paging_reader_methods,
	&cursor_reader_methods,
	&csv_reader_methods,
	&fixed_width_reader_methods,
	&jsonl_reader_methods,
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

			check_distinct_columns(reader->desc, "reader");
			return reader;
		}
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("value given as the reader is not a reader"),
			 errhint("Make one with a function such as stride.paging_reader().")));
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
