/*
 * retry.c
 *		Trying a step's transaction again.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "utils/timestamp.h"

#include "definition/error_set.h"
#include "shmem/slots.h"
#include "step/listeners.h"
#include "step/lock_wait.h"
#include "step/retry.h"

/* With the default backoff, conflicts are retried for about half a minute. */
#define DEFAULT_CONFLICT_RETRIES	30
#define DEFAULT_OTHER_RETRIES		3

/* The wait doubles until it has reached both of these. */
#define MAX_BACKOFF_MS		1000
#define MAX_BACKOFF_GROWTH	16

/* The pause for a waiter doubles from the first of these parts of the tolerable wait to the second. */
#define FIRST_GIVING_WAY	0.125
#define LONGEST_GIVING_WAY	4.0

bool
error_is_conflict(int sqlerrcode)
{
	return sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE ||
		sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED || sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

bool
error_is_retryable(const FaultPolicy *policy, int sqlerrcode)
{
	return ERRCODE_TO_CATEGORY(sqlerrcode) != ERRCODE_OPERATOR_INTERVENTION &&
		error_set_contains(policy->retry, sqlerrcode);
}

bool
retry_is_due(const FaultPolicy *policy, int sqlerrcode, int retries)
{
	int			limit = policy->retry_limit;

	if (limit == LIMIT_UNSET)
		limit = error_is_conflict(sqlerrcode) ? DEFAULT_CONFLICT_RETRIES : DEFAULT_OTHER_RETRIES;
	return retries < limit && error_is_retryable(policy, sqlerrcode);
}

void
note_rollback(StepRun *step, const ErrorData *error)
{
	if (step->partition != NULL)
		step->partition->counters.n[COUNT_ROLLBACK]++;
	notify_of_error(step, EVENT_ON_ERROR, error);
}

/* If the job is parked meanwhile, its next process does not come before the time is up. */
static bool
back_off(StepRun *step, double milliseconds, const char *waiting_for)
{
	TimestampTz until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) milliseconds);

	if (until > my_slot->throttled_until)
	{
		my_slot->throttled_until = until;
		my_slot->throttled_tunings = my_slot->tunings;
	}
	return step_sleep(step, (int64) milliseconds, waiting_for);
}

bool
wait_to_retry(StepRun *step, const ErrorData *error)
{
	double		first = (double) step->definition->faults.backoff_ms;
	double		wait = Min(ldexp(first, Min(step->tries.retries, 30)), Max(first * MAX_BACKOFF_GROWTH, MAX_BACKOFF_MS));

	step->tries.retries++;
	if (step->partition != NULL)
		step->partition->counters.n[COUNT_RETRY]++;
	notify_of_error(step, EVENT_ON_RETRY, error);

	/* Jitter parts the workers that collided. */
	return back_off(step, wait * (1 + pg_prng_double(&pg_global_prng_state) / 2), "retry");
}

bool
give_way_to_waiter(StepRun *step, bool is_smallest)
{
	int			tries = step->tries.ways_given += is_smallest;
	double		share = Min(ldexp(FIRST_GIVING_WAY, tries), LONGEST_GIVING_WAY);

	if (tries >= DEFAULT_CONFLICT_RETRIES)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("could not finish a transaction without keeping other sessions waiting"),
				 step_holds_remote_locks(step) ?
				 errdetail("It cannot be made smaller, and was rolled back %d times in a row because it had run for "
						   "nearly %d ms with locks on another server, where sessions may have been waiting.",
						   tries, tolerable_wait_ms()) :
				 errdetail("It cannot be made smaller, and was rolled back %d times in a row because another session "
						   "had waited for its locks for nearly %d ms.", tries, tolerable_wait_ms()),
				 errhint("Make its SQL quicker, or restart the job when those rows are less busy.  "
						 "To let other sessions wait, give the step lock_timeout => '0'.")));
	return back_off(step, share * tolerable_wait_ms(), "other sessions");
}

/* Returns false if the job was stopped first. */
static bool
await_lock_unless_stopped(StepRun *step, const AwaitedLock *lock)
{
	while (!stop_is_due(step->job))
	{
		if (await_lock(step, lock))
			return step_end_idle(step);
	}
	return false;
}

static bool
run_with_policy(StepRun *step, const FaultPolicy *policy, Action action, void *arg)
{
	Tries		before = step->tries;
	ErrorData  *error;

	while ((error = try_at_top_level(action, arg)) != NULL)
	{
		AwaitedLock lock;
		WatchdogVerdict verdict = watchdog_verdict(error, &lock);

		/* Yielding is no failure, so it is not counted as one. */
		if (verdict == GIVEN_UP_FOR_LOCK || verdict == GIVEN_UP_FOR_WAITER)
		{
			if (!(verdict == GIVEN_UP_FOR_LOCK ? await_lock_unless_stopped(step, &lock) :
				  give_way_to_waiter(step, true)))
				return false;
			continue;
		}
		note_rollback(step, error);
		if (!retry_is_due(policy, error->sqlerrcode, step->tries.retries))
			ReThrowError(error);
		if (!wait_to_retry(step, error))
			return false;
	}

	/* The action may only have prepared for the one that was being retried when the job was parked. */
	step->tries = before;
	return true;
}

bool
run_with_retry(StepRun *step, Action action, void *arg)
{
	return run_with_policy(step, &step->definition->faults, action, arg);
}

bool
run_without_retry(StepRun *step, Action action, void *arg)
{
	return run_with_policy(step, &(FaultPolicy) {.retry_limit = 0}, action, arg);
}
