/*
 * shared.c
 *		The extension's shared memory, and the launcher's mailbox.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "shmem/shared.h"

SharedState *shared;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

/* A dead worker keeps its slot until it is swept, so there are spares. */
static int
slot_count(void)
{
	return 2 * max_worker_processes + 1;
}

static Size
shared_size(void)
{
	return add_size(offsetof(SharedState, slots), mul_size(slot_count(), sizeof(WorkerSlot)));
}

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(shared_size());
	RequestNamedLWLockTranche(STRIDE_EXTENSION, 1);
}

static void
attach_memory(void)
{
	bool		found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct(STRIDE_EXTENSION, shared_size(), &found);
	if (!found)
	{
		memset(shared, 0, shared_size());
		shared->lock = &GetNamedLWLockTranche(STRIDE_EXTENSION)->lock;
		shared->created_at = GetCurrentTimestamp();
		shared->slot_count = slot_count();
		ConditionVariableInit(&shared->changed);
		pg_atomic_init_u32(&shared->changes, 0);
	}
	LWLockRelease(AddinShmemInitLock);
}

void
shared_install(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

void
require_preloaded(void)
{
	if (shared == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("pg_stride must be loaded via shared_preload_libraries"),
				 errhint("Add pg_stride to shared_preload_libraries, and restart the server.")));
}

void
announce_change(void)
{
	pg_atomic_fetch_add_u32(&shared->changes, 1);
	ConditionVariableBroadcast(&shared->changed);
}

uint32
changes_announced(void)
{
	return pg_atomic_fetch_add_u32(&shared->changes, 0);
}

void
await_change(uint32 seen, long timeout_ms)
{
	ConditionVariablePrepareToSleep(&shared->changed);
	if (changes_announced() == seen)
		ConditionVariableTimedSleep(&shared->changed, timeout_ms, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	CHECK_FOR_INTERRUPTS();
}

void
launcher_wake(void)
{
	Latch	   *launcher = *(Latch *volatile *) &shared->launcher;

	if (launcher != NULL)
		SetLatch(launcher);
}

static bool
post(const Request *request, bool may_overflow)
{
	bool		fits;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	fits = shared->request_count < MAILBOX_SIZE;
	if (fits)
		shared->requests[shared->request_count++] = *request;
	else if (may_overflow)
		shared->mailbox_overflowed = true;
	LWLockRelease(shared->lock);
	launcher_wake();
	return fits;
}

bool
launcher_try_post(const Request *request)
{
	return post(request, false);
}

void
launcher_post(const Request *request)
{
	post(request, true);
}
