/*
 * decider.c
 *		Steps whose exit code is the value of a query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/values.h"
#include "query/script.h"
#include "repository/steps.h"
#include "step/check.h"
#include "step/kinds/kinds.h"
#include "step/lock_wait.h"
#include "step/rehearsal.h"
#include "step/retry.h"
#include "step/transaction.h"

static void
decider_check(StepCheck *check)
{
	check_value_query(check, json_required_text(check->step->options, "sql"), "decider", InvalidOid);
}

static Statement *
prepare_query(const StepRun *step)
{
	return value_query_create(json_text(step->definition->options, "sql"), "decider", step->params, InvalidOid);
}

/* The answer is stored as any exit code is, so a restart takes the same branch. */
static void
decide(void *arg)
{
	StepRun    *step = arg;
	Statement  *query;
	Datum		answer;
	Oid			type;
	bool		isnull;

	step_transaction_begin(step);
	step_yield(step, YIELD_FOR_TABLES, NULL);
	query = prepare_query(step);
	type = getBaseType(TupleDescAttr(statement_columns(query), 0)->atttypid);
	answer = statement_value(query, &isnull);
	if (isnull)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("decider gave no answer"),
				 errhint("Its query must return a row with a value that is not null.")));
	step_choose_exit_code(step->id, type == BOOLOID ? (DatumGetBool(answer) ? "true" : "false") :
						  value_to_text(answer, type));
	step->added.n[COUNT_COMMIT] = 1;
	step_save_progress(step, NULL, true);
	step_transaction_commit(step);
}

static Status
decider_run(StepRun *step)
{
	step->can_park = true;
	return step_end_idle(step) && run_with_retry(step, decide, step) ? STRIDE_COMPLETED : STRIDE_STOPPED;
}

static void
decider_rehearse(Rehearsal *rehearsal, StepRun *step)
{
	Statement  *query = prepare_query(step);
	Expense		start = expense_so_far();

	rehearsal_add_plan(rehearsal, "decider", query);
	statement_run(query, rehearsal_add_row, rehearsal);
	rehearsal->projected = expense_since(start);
	rehearsal->scale = 1;
}

const StepType decider_step_type = {
	.kind = "decider",
	.check = decider_check,
	.run = decider_run,
	.rehearse = decider_rehearse,
};
