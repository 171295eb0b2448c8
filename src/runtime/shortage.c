/*
 * shortage.c
 *		Taking a process from a job that is tied to it.
 *
 * Parking costs a job nothing, but not every idle job can park like that, and
 * those that cannot might fill the server.  When work can get no worker, the
 * weakest tie is therefore broken.  A blocked transaction is rolled back, which
 * loses only time.  Any other tie is broken only if no worker or parallel query
 * is left at work, since nothing but that would then free a process.
 */
#include "postgres.h"

#include "storage/proc.h"
#include "utils/timestamp.h"

#include "runtime/launcher.h"

/* Others take processes for a moment, as parallel queries do, and most waits are short. */
#define ROLLBACK_AFTER_MS		1000
#define LAST_RESORT_AFTER_MS	5000

/* A worker that waits for a lock with none of its own has long left by then. */
#define BLOCKED_AFTER_MS		2000

/* Ample for a process to finish exiting. */
#define EXIT_MS					1000

static TimestampTz short_since;

/* TIE_NONE also for a worker that is at work. */
static ProcessTie
tie_of(const WorkerSlot *slot, TimestampTz now)
{
	if (is_long_blocked(slot, now))
		return slot->tie_if_blocked;
	if (slot->state != SLOT_RUNNING || slot->idle_since == 0)
		return TIE_NONE;
	if (slot->asked_to_park_at == 0)
		return slot->tie;

	/* It is still in its own SQL, such as pause_while, and leaves after that unless it is blocked. */
	if (slot->process->waitLock != NULL && TimestampDifferenceExceeds(slot->asked_to_park_at, now, BLOCKED_AFTER_MS))
		return slot->tie_if_blocked;
	return TIE_NONE;
}

bool
job_has_tied_worker(Oid database, int64 job_id)
{
	TimestampTz now = GetCurrentTimestamp();

	foreach_slot(slot)
		if (slot->work.database == database && slot->work.executions[0].job_id == job_id && tie_of(slot, now) != TIE_NONE)
			return true;
	return false;
}

/* For want of a slot, only the blocked workers matter, since the other idle ones have lent theirs. */
static bool
is_in_the_way(const WorkerSlot *slot, Shortage shortage)
{
	return slot_has_process(slot) && (shortage == SHORT_OF_PROCESSES || !slot->is_lent);
}

/* Those that will exit unaided.  This is read without a lock, since the next dispatch looks again. */
static int
count_parallel_workers(void)
{
	int			count = 0;

	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		volatile PGPROC *process = &ProcGlobal->allProcs[i];
		volatile PGPROC *leader = process->lockGroupLeader;

		count += leader != NULL && leader != process && leader->waitLock == NULL && process->waitLock == NULL;
	}
	return count;
}

/* The postmaster frees a process's place only a little after we have seen it go. */
static bool
expects_free_process(TimestampTz now)
{
	static int	last_count;
	static TimestampTz last_exit;
	int			parallel = count_parallel_workers();
	int			count = parallel;

	foreach_slot(slot)
		count += slot_has_process(slot);
	if (count < last_count)
		last_exit = now;
	last_count = count;
	return parallel > 0 || !TimestampDifferenceExceeds(last_exit, now, EXIT_MS);
}

static int
count_processes_of(Oid role)
{
	int			count = 0;

	foreach_slot(slot)
		count += slot_has_process(slot) && slot->work.role == role;
	return count;
}

/* One role's jobs must not drive out another's.  Of its own, the newest has the least to lose. */
static bool
goes_before(const WorkerSlot *a, const WorkerSlot *b, TimestampTz now)
{
	int			by_tie = (int) Min(tie_of(b, now), TIE_SESSION_STATE) - (int) Min(tie_of(a, now), TIE_SESSION_STATE);
	int			by_role = count_processes_of(a->work.role) - count_processes_of(b->work.role);

	return by_tie != 0 ? by_tie > 0 : by_role != 0 ? by_role > 0 : a->attached_at > b->attached_at;
}

/* It is stopped as an operator would, and its workers record why.  One that has been stopped is only cancelled again. */
static WorkerSignal
evict(const WorkerSlot *victim, ProcessTie tie)
{
	int64		execution_id = victim->work.executions[0].id;

	foreach_slot(slot)
		if (slot_is_live(slot) && !slot->stop && slot->work.database == victim->work.database &&
			slot->work.executions[0].id == execution_id)
			slot->evicted_for = tie;
	return (WorkerSignal) {SIGNAL_CANCEL, victim->work.database, InvalidOid, execution_id};
}

bool
relieve_shortage(Shortage shortage, bool has_eased, WorkerSignal *signal)
{
	TimestampTz now = GetCurrentTimestamp();
	WorkerSlot *weakest = NULL;
	bool		may_ease_unaided = shortage == SHORT_OF_PROCESSES && expects_free_process(now);
	ProcessTie	tie;

	if (shortage == SHORT_OF_NOTHING || has_eased || short_since == 0)
	{
		short_since = shortage == SHORT_OF_NOTHING ? 0 : now;
		return false;
	}
	foreach_slot(slot)
	{
		if (!is_in_the_way(slot, shortage))
			continue;
		if (tie_of(slot, now) == TIE_NONE)
			may_ease_unaided |= slot->asked_back_at == 0;
		else if ((!slot->stop || is_long_blocked(slot, now)) && (weakest == NULL || goes_before(slot, weakest, now)))
			weakest = slot;
	}
	if (weakest == NULL)
		return false;

	tie = tie_of(weakest, now);
	if (tie == TIE_TRANSACTION ? !TimestampDifferenceExceeds(short_since, now, ROLLBACK_AFTER_MS) :
		may_ease_unaided || !TimestampDifferenceExceeds(short_since, now, LAST_RESORT_AFTER_MS))
		return false;
	short_since = now;
	if (tie < TIE_SESSION_STATE && !weakest->stop)
	{
		ask_to_park(weakest, tie);
		return false;
	}
	*signal = evict(weakest, tie);
	return true;
}
