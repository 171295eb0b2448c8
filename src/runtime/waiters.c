/*
 * waiters.c
 *		Telling a worker whether another session waits for one of its locks.
 *
 * A worker needs to know that in the middle of a statement, where only its
 * watchdog's signal handler runs.  A handler cannot take the lock manager's
 * locks, so it asks the launcher.
 */
#include "postgres.h"

#include "storage/lock.h"

#include "compat.h"
#include "runtime/launcher.h"

static bool
is_our_worker(int pid)
{
	foreach_slot(slot)
		if (slot->state == SLOT_RUNNING && slot->pid == pid)
			return true;
	return false;
}

/*
 * Our own workers do not count, or two slow chunks could give way to each other
 * for ever.  Nor does a wait for a tuple's lock: its holder is only the first in
 * the queue for a row that a third session has.
 */
static List *
find_waiters(LockData *locks)
{
	List	   *waiters = NIL;

	for (int i = 0; i < locks->nelements; i++)
	{
		LockInstanceData *lock = &locks->locks[i];

		if (lock->waitLockMode != NoLock && lock->locktag.locktag_type != LOCKTAG_TUPLE && !is_our_worker(lock->leaderPid))
			waiters = lappend(waiters, lock);
	}
	return waiters;
}

static bool
blocks_any(const LockInstanceData *held, List *waiters)
{
	const LOCKMASK *conflicts = GetLockTagsMethodTable(&held->locktag)->conflictTab;

	foreach_ptr(LockInstanceData, waiter, waiters)
	{
		if ((conflicts[waiter->waitLockMode] & held->holdMask) != 0 &&
			memcmp(&waiter->locktag, &held->locktag, sizeof(LOCKTAG)) == 0)
			return true;
	}
	return false;
}

static bool
is_waited_for(int pid)
{
	LockData   *locks = GetLockStatusData();
	List	   *waiters = find_waiters(locks);
	bool		found = false;

	for (int i = 0; i < locks->nelements && !found; i++)
		found = locks->locks[i].leaderPid == pid && blocks_any(&locks->locks[i], waiters);
	list_free(waiters);
	pfree(locks->locks);
	pfree(locks);
	return found;
}

/* This needs no lock: an answer names its transaction, so one that comes late is ignored. */
void
tell_workers_of_waiters(void)
{
	foreach_slot(slot)
	{
		TimestampTz transaction = slot->asks_about;

		if (transaction == 0)
			continue;
		slot->asks_about = 0;
		if (is_waited_for(slot->pid))
			slot->waited_for = transaction;
	}
}
