/*
 * team.c
 *		Bringing more workers to a step, sending some away, and sharing its skip limit.
 */
#include "postgres.h"

#include "base/transaction.h"
#include "repository/skips.h"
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

/*
 * Adding up the partitions' rows walks every version that an old snapshot keeps.
 * So a count is kept in memory, which a rollback leaves too low, and the rows
 * are read only when that is not enough.
 */
int64
step_skips_left(const StepRun *step, int64 wanted)
{
	int64		at_least = step->is_shared ? team_skips_left(step->id) : step->skips_left;

	return at_least >= wanted ? at_least : Max(step->definition->faults.skip_limit - skips_used(step->id), 0);
}

bool
step_claim_skips(StepRun *step, int64 skips)
{
	int64		left;

	if (step->is_shared)
		skips_lock(step->id);
	if ((left = step_skips_left(step, skips) - skips) < 0)
		return false;
	if (step->is_shared)
		team_set_skips_left(step->id, left);
	else
		step->skips_left = left;
	return true;
}
