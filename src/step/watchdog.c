/*
 * watchdog.c
 *		A timer that cancels a transaction before it keeps other sessions waiting.
 *
 * lock_timeout would not do.  It bounds each wait, while a chunk holds its rows
 * through the sum of them; an exception handler in the user's code can catch
 * it; and it does not say which lock was wanted.  So a timer looks at this
 * process a hundred times a second, and cancels it as statement_timeout would.
 * It does so when the transaction has waited too long for others, when others
 * have waited too long for it or for its process, or when it has passed a limit
 * of time.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "base/fixed_work.h"
#include "shmem/mailbox.h"
#include "shmem/slots.h"
#include "step/watchdog.h"

#define TICK_MS 10

/* Lock waits may take this part of the tolerable wait: a little more than another worker's chunk. */
#define PATIENCE_SHARE 4

/* That doubles with each missed turn, which this many times makes it days. */
#define MAX_MISSED_TURNS 20

/* Another session may wait for this part of it.  The rest is left for the rollback. */
#define WAITER_SHARE 0.75

/* The launcher reads every lock of the server to answer, so it is asked no more often than this. */
#define ASKING_MS 50

/* The signal handler changes these only while the timer runs. */
static volatile struct
{
	YieldPolicy policy;
	bool		assumes_waiter;
	TimestampTz limit;			/* 0 for none */
	bool		(*ends) (void);

	TimestampTz started;
	TimestampTz last_tick;
	int64		counted_wait_us;	/* of the waits that the policy covers */
	bool		has_checked_deadlock;
	int64		others_wait_us; /* during which any other session has waited for a lock */
	TimestampTz asked_at;
	WatchdogVerdict verdict;
}			watch;

static volatile int64 lock_wait_us;
static volatile int missed_turns;	/* since a transaction that yields last committed */
static AwaitedLock known_lock;
static AwaitedLock given_up_lock;
static AwaitedLock table_wait;	/* the latest wait, if it was for a table and the policy covered it */
static TimeoutId timer;
static bool is_registered;

int
tolerable_wait_ms(void)
{
	return Max(Min(DeadlockTimeout, 1000), 100);
}

/*
 * The lock that this process waits for, read without the lock manager's locks.
 * Its entry stays in shared memory, and is ours for as long as we point to it.
 */
static bool
find_awaited_lock(AwaitedLock *awaited)
{
	volatile PGPROC *self = MyProc;
	LOCK	   *lock = self->waitLock;

	if (lock == NULL)
		return false;
	*awaited = (AwaitedLock) {lock->tag, self->waitLockMode};
	pg_read_barrier();
	return self->waitLock == lock;
}

static bool
policy_covers(const AwaitedLock *lock)
{
	switch (lock->tag.locktag_type)
	{
		case LOCKTAG_RELATION:
			return watch.policy == YIELD_ALWAYS || watch.policy == YIELD_FOR_TABLES ||
				(watch.policy == YIELD_FOR_DDL &&
				 (lock_blocks_table(lock) || (MyXactFlags & XACT_FLAGS_ACQUIREDACCESSEXCLUSIVELOCK)));
		case LOCKTAG_OBJECT:
			return watch.policy == YIELD_ALWAYS || watch.policy == YIELD_FOR_TABLES;
		case LOCKTAG_TRANSACTION:
		case LOCKTAG_TUPLE:
		case LOCKTAG_ADVISORY:
			return watch.policy == YIELD_ALWAYS;
		default:
			/* The others, such as for extending a file, are held only for a moment. */
			return false;
	}
}

static bool
has_waited_enough(const AwaitedLock *lock, int64 waited_us)
{
	int64		patience_us = (int64) tolerable_wait_ms() * 1000 / PATIENCE_SHARE;

	watch.counted_wait_us += waited_us;

	/* A longer wait is harmless if it blocks no table, and if we give way to whoever comes to wait for us. */
	if (watch.policy == YIELD_ALWAYS && !lock_blocks_table(lock))
		patience_us <<= missed_turns;

	/* The deadlock check is what cancels an autovacuum in our way, and we never wait long enough for it. */
	if (lock_blocks_table(lock) && !watch.has_checked_deadlock && watch.counted_wait_us >= patience_us / 2)
	{
		watch.has_checked_deadlock = true;
		CheckDeadLockAlert();
	}
	return watch.counted_wait_us >= patience_us ||
		(known_lock.mode != NoLock && memcmp(&known_lock.tag, &lock->tag, sizeof(LOCKTAG)) == 0);
}

/* Is it the lock on our transaction, or on a subtransaction of it, as one waits for to have a row? */
static bool
is_on_our_transaction(const LOCK *lock)
{
	volatile PGPROC *self = MyProc;
	TransactionId xid = lock->tag.locktag_field1;

	if (lock->tag.locktag_type != LOCKTAG_TRANSACTION)
		return false;
	for (int i = 0; i < self->subxidStatus.count; i++)
		if (self->subxids.xids[i] == xid)
			return true;
	return xid == self->xid || self->subxidStatus.overflowed;
}

/* Only a worker can ask the launcher whom they wait for. */
bool
another_session_waits(void)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		volatile PGPROC *process = &ProcGlobal->allProcs[i];
		const LOCK *lock = process->waitLock;

		if (process != MyProc && process->databaseId == MyDatabaseId && lock != NULL &&
			(my_slot != NULL || is_on_our_transaction(lock)))
			return true;
	}
	return false;
}

/* Whether those waits are for us only the launcher can tell, and its answer is seen at the next tick. */
static bool
keeps_others_waiting(TimestampTz now, int64 since_last_tick)
{
	if (watch.policy != YIELD_ALWAYS || !(watch.assumes_waiter || another_session_waits()))
		return false;
	watch.others_wait_us += since_last_tick;
	if ((double) watch.others_wait_us < WAITER_SHARE * tolerable_wait_ms() * 1000)
		return false;
	if (watch.assumes_waiter || my_slot == NULL)
		return true;
	if (TimestampDifferenceExceeds(watch.asked_at, now, ASKING_MS))
	{
		watch.asked_at = now;
		my_slot->asks_about = watch.started;
		launcher_wake();
	}
	return my_slot->waited_for == watch.started;
}

static bool
must_give_up_process(void)
{
	return my_slot != NULL && my_slot->asked_to_park_at != 0 && my_slot->tie_if_blocked <= my_slot->tie_to_break;
}

/* A signal handler. */
static void
tick(void)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		since_last_tick = now - watch.last_tick;
	AwaitedLock lock;
	bool		waits = find_awaited_lock(&lock);
	WatchdogVerdict verdict = NOT_GIVEN_UP;

	/* A tick comes late if the process was not scheduled, which is no wait for a lock. */
	int64		waited_us = waits ? Min(since_last_tick, 2 * TICK_MS * 1000) : 0;

	watch.last_tick = now;
	lock_wait_us += waited_us;
	if (waits)
		table_wait = lock.tag.locktag_type == LOCKTAG_RELATION && policy_covers(&lock) ? lock : (AwaitedLock) {.mode = NoLock};

	/* A step that is to sit out its waits must not be given up for the time that they take. */
	if (watch.limit != 0 && (fixed_work_is_running() || (waits && watch.policy == YIELD_NEVER && watch.ends == NULL)))
		watch.limit += since_last_tick;
	if (keeps_others_waiting(now, since_last_tick))
		verdict = GIVEN_UP_FOR_WAITER;
	else if ((watch.limit != 0 && now >= watch.limit) || (watch.ends != NULL && watch.ends()))
		verdict = GIVEN_UP_FOR_TIME;
	if (waits && (must_give_up_process() ||
				  (policy_covers(&lock) && (has_waited_enough(&lock, waited_us) || verdict == GIVEN_UP_FOR_TIME))))
	{
		given_up_lock = lock;
		verdict = GIVEN_UP_FOR_LOCK;
	}
	if (verdict == NOT_GIVEN_UP)
		return;
	if (watch.verdict == NOT_GIVEN_UP)
		watch.verdict = verdict;

	/* The caller of a timeout's handler sets the latch. */
	QueryCancelPending = true;
	InterruptPending = true;
}

/* What a statement has committed by itself cannot be given up any more. */
static void
note_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		watchdog_stop();
	else if (event != XACT_EVENT_COMMIT)
		return;
	else
	{
		table_wait.mode = NoLock;
		if (watch.policy != YIELD_NEVER)
			missed_turns = 0;
	}
	watch.policy = YIELD_NEVER;
	if (my_slot != NULL)
		my_slot->tie_if_blocked = TIE_STATEMENT;
}

void
watchdog_start(void)
{
	if (!is_registered)
	{
		timer = RegisterTimeout(USER_TIMEOUT, tick);
		RegisterXactCallback(note_transaction_end, NULL);
		is_registered = true;
	}
	watch.policy = YIELD_NEVER;
	watch.assumes_waiter = false;
	watch.limit = 0;
	watch.ends = NULL;
	watch.started = watch.last_tick = GetCurrentTimestamp();
	watch.counted_wait_us = watch.others_wait_us = 0;
	watch.has_checked_deadlock = false;
	table_wait.mode = NoLock;
	watch.verdict = NOT_GIVEN_UP;
	fixed_work_reset();
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(watch.last_tick, TICK_MS), TICK_MS);
}

void
watchdog_yield(YieldPolicy policy, const AwaitedLock *known)
{
	known_lock = known ? *known : (AwaitedLock) {.mode = NoLock};
	pg_compiler_barrier();
	watch.policy = policy;
}

void
watchdog_note_missed_turn(void)
{
	missed_turns = Min(missed_turns + 1, MAX_MISSED_TURNS);
}

void
watchdog_assume_waiter(void)
{
	watch.assumes_waiter = true;
}

void
watchdog_limit_time(int64 limit_ms)
{
	watch.limit = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), limit_ms);
}

void
watchdog_end_when(bool (*test) (void))
{
	watch.ends = test;
}

/* A cancel that came too late for the work must not hit its commit. */
void
watchdog_stop(void)
{
	if (!get_timeout_active(timer))
		return;
	disable_timeout(timer, false);
	if (watch.verdict != NOT_GIVEN_UP)
		QueryCancelPending = false;
}

WatchdogVerdict
watchdog_verdict(const ErrorData *error, AwaitedLock *lock)
{
	WatchdogVerdict verdict = watch.verdict;
	AwaitedLock last_wait = table_wait;

	watch.verdict = NOT_GIVEN_UP;
	table_wait.mode = NoLock;

	/* Our early check for a deadlock can find one.  That only ends a wait which we were about to give up. */
	if (error != NULL && error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED && last_wait.mode != NoLock)
	{
		*lock = last_wait;
		return GIVEN_UP_FOR_LOCK;
	}
	if (error == NULL || error->sqlerrcode != ERRCODE_QUERY_CANCELED || error_is_timeout(error))
		return NOT_GIVEN_UP;
	if (verdict == GIVEN_UP_FOR_LOCK)
		*lock = given_up_lock;
	return verdict;
}

int64
watchdog_lock_wait_us(void)
{
	return lock_wait_us;
}
