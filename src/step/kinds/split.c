/*
 * split.c
 *		Steps that run flows side by side.
 *
 * Each flow is a partition, so they are shared among workers as any step's
 * partitions are, and run one after another if there is only one worker.
 */
#include "postgres.h"

#include "base/transaction.h"
#include "job/execution.h"
#include "repository/steps.h"
#include "step/check.h"
#include "step/kinds/kinds.h"
#include "step/team.h"
#include "step/transaction.h"

/* Its steps are checked as the job's own. */
static void
split_check(StepCheck *check)
{
	if (check->step->flows == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("split must have at least one flow")));
}

static List *
split_plan(StepRun *step)
{
	List	   *partitions = NIL;

	for (int i = 0; i < list_length(step->definition->flows); i++)
		partitions = lappend(partitions, partition_create(NULL, NULL));
	return partitions;
}

/* In the first round, whatever has completed stands, even if it was then outside the split. */
static int64
start_of_round(const StepRun *step)
{
	StepAttempt *earlier;

	bookkeeping_begin();
	earlier = step_find_before(step->job->execution->instance_id, step->definition->name, step->first_id);
	bookkeeping_commit(COMMIT_ASYNC);
	return earlier != NULL ? step->first_id : 0;
}

static Status
split_run(StepRun *step)
{
	Partition  *partition = step->partition;
	Outcome		outcome;

	if (!step->is_shared)
		step_recruit(step, step->definition->workers);
	outcome = flow_run(step->job, list_nth(step->definition->flows, partition->number - 1), start_of_round(step),
					   step->parked_within);
	if (outcome.status == STRIDE_FAILED)
		ReThrowError(outcome.error);
	if (outcome.status == STRIDE_COMPLETED)
		step_complete_partition(step, strcmp(outcome_exit_code(&outcome), EXIT_CODE_WITH_SKIPS) == 0 ?
								EXIT_CODE_WITH_SKIPS : NULL);
	return outcome.status;
}

const StepType split_step_type = {
	.kind = "split",
	.check = split_check,
	.plan = split_plan,
	.run = split_run,
	.always_plans = true,
};
