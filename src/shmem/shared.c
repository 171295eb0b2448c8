/*
 * shared.c
 *		The extension's shared state, and waiting for it to change.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "shmem/anchor.h"
#include "shmem/shared.h"

SharedState *shared;

/* A dead worker keeps its slot until it is swept, so there are spares. */
static int
slot_count(void)
{
	return 2 * max_worker_processes + 1 + MAX_PARKED_JOBS;
}

static Size
shared_size(void)
{
	return add_size(offsetof(SharedState, slots), mul_size(slot_count(), sizeof(WorkerSlot)));
}

static void
initialize(void *address)
{
	SharedState *state = memset(address, 0, shared_size());

	state->lock = &anchor->lock;
	state->created_at = GetCurrentTimestamp();
	state->slot_count = slot_count();
	pg_atomic_init_u32(&state->changes, 0);
}

void
shared_attach(void)
{
	if (!anchor_is_attached())
		shared = anchor_attach(shared_size(), initialize);
}

void
announce_change(void)
{
	pg_atomic_fetch_add_u32(&shared->changes, 1);
	ConditionVariableBroadcast(&anchor->changed);
}

uint32
changes_announced(void)
{
	return pg_atomic_fetch_add_u32(&shared->changes, 0);
}

void
await_change(uint32 seen, long timeout_ms)
{
	ConditionVariablePrepareToSleep(&anchor->changed);
	if (changes_announced() == seen)
		ConditionVariableTimedSleep(&anchor->changed, timeout_ms, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	CHECK_FOR_INTERRUPTS();
}

bool
database_is_swept(void)
{
	bool		found = false;

	LWLockAcquire(shared->lock, LW_SHARED);
	for (int i = 0; i < SWEPT_DATABASES; i++)
		found |= shared->swept[i] == MyDatabaseId;
	LWLockRelease(shared->lock);
	return found;
}

void
note_database_swept(void)
{
	if (!database_is_swept())
	{
		LWLockAcquire(shared->lock, LW_EXCLUSIVE);
		shared->swept[shared->swept_count++ % SWEPT_DATABASES] = MyDatabaseId;
		LWLockRelease(shared->lock);
	}
	announce_change();
}
