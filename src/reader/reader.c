/*
 * reader.c
 *		Checks that all readers share.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/values.h"
#include "pg_stride.h"
#include "reader/reader.h"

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
