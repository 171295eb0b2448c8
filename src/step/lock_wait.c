/*
 * lock_wait.c
 *		Waiting for a lock with no other lock held.
 *
 * The wait is in the lock manager's queue, so that pg_locks and
 * pg_blocking_pids() show it, in a transaction that has no snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"

#include "base/json.h"
#include "base/transaction.h"
#include "shmem/slots.h"
#include "step/lock_wait.h"

/* Short enough for transaction_timeout, and for alerts on old transactions. */
#define LONGEST_WAIT_MS 10000

/* Between two requests that stall a table's users, they have it to themselves for this long. */
#define TABLE_REST_MS 500

static uint32 tunings_at_start;

/* A rollback would not undo external effects, and the next try would repeat them. */
bool
step_may_yield(const StepRun *step)
{
	const StepDefinition *definition = step->definition;

	return definition->lock_timeout_ms == LIMIT_UNSET && !json_has_key(definition->settings, "lock_timeout") &&
		!step_declares_effects(definition);
}

void
step_yield(const StepRun *step, YieldPolicy policy, const AwaitedLock *known)
{
	watchdog_yield(step_may_yield(step) ? policy : YIELD_NEVER, known);
	step_offer_rollback(step);
}

static bool
has_been_told_anything(void)
{
	return stop_is_due(running_job) || my_slot->tunings != tunings_at_start || my_slot->asked_to_park_at != 0 ||
		step_is_asked_to_leave(running_step);
}

/* A request that blocks a table must not stand in its queue, so that waits for the holders' transactions. */
static void
wait_in_queue(void *arg)
{
	const AwaitedLock *lock = arg;

	transaction_begin(XACT_READ_COMMITTED, 0);
	watchdog_start();
	watchdog_limit_time(LONGEST_WAIT_MS);
	watchdog_end_when(has_been_told_anything);
	if (lock_blocks_table(lock))
		WaitForLockers(lock->tag, lock->mode, false);
	else
		LockAcquire(&lock->tag, lock->mode, false, false);
	transaction_abort();
}

bool
await_lock(StepRun *step, const AwaitedLock *lock)
{
	AwaitedLock awaited = *lock;
	ErrorData  *error;

	tunings_at_start = my_slot->tunings;
	if (lock_blocks_table(lock) && !step_idle(step, TABLE_REST_MS, "lock"))
		return false;

	step_begin_idle(step);
	slot_show_wait("lock");
	meter_switch(&step->meter, ACTIVITY_WAIT);
	error = try_at_top_level(wait_in_queue, &awaited);
	meter_switch(&step->meter, ACTIVITY_NONE);

	/* The role may have a lock_timeout. */
	if (watchdog_verdict(error, &awaited) == NOT_GIVEN_UP && error != NULL &&
		error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	if (error == NULL)
		watchdog_note_missed_turn();
	step_park_if_asked(step);
	return error == NULL;
}

/* Leaves the table to its users for a while, and then waits outside its queue for those that hold it. */
static void
await_table_in_session(const AwaitedLock *lock)
{
	DirectFunctionCall1(pg_sleep, Float8GetDatum(TABLE_REST_MS / 1000.0));
	WaitForLockers(lock->tag, lock->mode, false);
}

/* In a client's session, whose transaction goes on. */
static void
await_lock_in_session(const AwaitedLock *lock)
{
	if (lock_blocks_table(lock))
	{
		await_table_in_session(lock);
		return;
	}
	LockAcquire(&lock->tag, lock->mode, false, false);
	LockRelease(&lock->tag, lock->mode, false);
	watchdog_note_missed_turn();
}

ErrorData *
rehearse_yielding(Action action, void *arg)
{
	/* A worker's transaction is being watched already. */
	if (my_slot != NULL)
		return try_and_undo(action, arg);
	for (;;)
	{
		AwaitedLock lock;
		ErrorData  *error;
		WatchdogVerdict verdict;

		watchdog_start();
		watchdog_yield(YIELD_ALWAYS, NULL);
		error = try_and_undo(action, arg);
		watchdog_stop();
		if ((verdict = watchdog_verdict(error, &lock)) == NOT_GIVEN_UP)
			return error;

		/* One that wanted a row of a finished subtransaction waits for the whole transaction, which only an error ends. */
		if (verdict == GIVEN_UP_FOR_WAITER || another_session_waits())
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_IN_USE),
					 errmsg("could not finish the dry run without keeping other sessions waiting"),
					 errdetail("Another session wanted one of its rows while it was slow or blocked."),
					 errhint("Try again when those rows are less busy, or with a smaller chunk_size.")));
		await_lock_in_session(&lock);
	}
}

void
run_ddl_yielding(Action action, void *arg)
{
	for (;;)
	{
		AwaitedLock lock;
		ErrorData  *error;

		watchdog_start();
		watchdog_yield(YIELD_FOR_DDL, NULL);
		error = try_in_subtransaction(action, arg);
		watchdog_stop();
		if (error == NULL)
			return;
		if (watchdog_verdict(error, &lock) != GIVEN_UP_FOR_LOCK)
			ReThrowError(error);
		await_table_in_session(&lock);
	}
}
