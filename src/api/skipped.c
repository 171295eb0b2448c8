/*
 * skipped.c
 *		SQL functions that amend or dismiss a skipped item.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/calls.h"
#include "base/json.h"
#include "base/refusals.h"
#include "job/define.h"
#include "repository/one_offs.h"
#include "repository/skips.h"
#include "step/type.h"

PG_FUNCTION_INFO_V1(stride_amend_skipped);
PG_FUNCTION_INFO_V1(stride_dismiss_skipped);

/* The lock waits for a replay that has the item in hand.  It is taken only once the caller is known to own it. */
static SkipState *
lock_open_skip(int64 id)
{
	SkipState  *skip = skip_find(id);
	Job		   *job = skip ? job_find_by_id(skip->job_id) : NULL;

	if (job != NULL)
		require_job_owner(job);
	if (job == NULL || !skip_lock(skip))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("skipped item %lld does not exist", (long long) id),
				 errhint("The view stride.skipped_items lists your items, each with its id.")));
	if (skip->outcome != NULL && (strcmp(skip->outcome, "processed") == 0 || strcmp(skip->outcome, "gone") == 0))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("skipped item %lld has already been replayed", (long long) id),
				 errdetail("Its replay_outcome is \"%s\".", skip->outcome)));
	return skip;
}

static char *
line_argument(const SkipState *skip, Datum argument)
{
	char	   *line = TextDatumGetCString(argument);

	if (!skip->has_line)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("skipped item %lld was not read from a file", (long long) skip->id),
				 errhint("Give the corrected columns, as in item => '{\"qty\": 1}'.")));
	for (size_t length = strlen(line); length > 0 && (line[length - 1] == '\n' || line[length - 1] == '\r');)
		line[--length] = '\0';
	return line;
}

static void
check_item(const SkipState *skip, Jsonb *item)
{
	if (!JB_ROOT_IS_OBJECT(item))
		report_invalid_option("item", "must be a JSON object");
	if (step_type_named(skip->step_kind)->splits_statement)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot amend an item of a dml step, which is only a row's key"),
				 errhint("Correct the row in its table, and call stride.replay_skipped().")));
	foreach_ptr(char, name, skip->item ? json_keys(item) : NIL)
	{
		if (!json_has_key(skip->item, name))
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_COLUMN),
					 errmsg("skipped item %lld has no column \"%s\"", (long long) skip->id, name)));
	}
}

Datum
stride_amend_skipped(PG_FUNCTION_ARGS)
{
	SkipState  *skip;
	Jsonb	   *item = PG_ARGISNULL(2) ? NULL : PG_GETARG_JSONB_P(2);

	begin_call(fcinfo);
	skip = lock_open_skip(id_argument(fcinfo, 0));
	if (PG_ARGISNULL(1) && item == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("arguments \"raw_line\" and \"item\" must not both be null")));
	if (item != NULL)
		check_item(skip, item);
	skip_amend(skip, PG_ARGISNULL(1) ? NULL : line_argument(skip, PG_GETARG_DATUM(1)), item);
	PG_RETURN_VOID();
}

Datum
stride_dismiss_skipped(PG_FUNCTION_ARGS)
{
	SkipState  *skip;

	begin_call(fcinfo);
	skip = lock_open_skip(id_argument(fcinfo, 0));
	skip_dismiss(skip);
	forget_caller_settings(skip->instance_id);
	PG_RETURN_VOID();
}
