/*
 * team.c
 *		Bringing more workers to a step, or sending some away.
 */
#include "postgres.h"

#include "base/transaction.h"
#include "shmem/slots.h"
#include "step/team.h"

static int
count_unclaimed(const StepRun *step)
{
	int			count;

	bookkeeping_begin();
	count = partitions_count_unclaimed(step->id);
	bookkeeping_commit(COMMIT_ASYNC);
	return count;
}

void
step_recruit(StepRun *step, int workers)
{
	step->workers = workers;
	if (workers == 1 && !step->is_shared)
		return;
	step->is_shared = true;
	team_resize(step->id, workers, count_unclaimed(step));
}

/* A helper that leaves for another job's sake is replaced when there is a slot again. */
void
step_hand_back_partition(StepRun *step)
{
	bookkeeping_begin();
	partition_end(step->partition, &(Outcome) {STRIDE_STARTING});
	bookkeeping_commit(COMMIT_ASYNC);
	step_recruit(step, step->workers);
}

bool
step_await_helpers(StepRun *step)
{
	bool		has_helpers;

	step->can_park = true;
	step_begin_idle(step);
	if ((has_helpers = team_await_helpers(step->id)))
		step_park_if_asked(step);
	step->can_park = false;
	if (!stop_is_due(step->job) && count_unclaimed(step) > 0)
	{
		step_end_idle(step);
		return true;
	}
	if (has_helpers)
		return true;
	team_disband(step->id);
	step_end_idle(step);
	return false;
}
