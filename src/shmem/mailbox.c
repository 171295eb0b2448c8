/*
 * mailbox.c
 *		Starting the launcher, waking it, and posting requests to it.
 *
 * Nothing here raises an error, since requests are posted during a commit.
 */
#include "postgres.h"

#include "postmaster/bgworker.h"

#include "shmem/anchor.h"
#include "shmem/mailbox.h"

/* With a restart time, even a dynamic worker comes back after a backend's crash. */
static BackgroundWorker launcher = {
	.bgw_name = "pg_stride launcher",
	.bgw_type = "pg_stride launcher",
	.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
	.bgw_start_time = BgWorkerStart_RecoveryFinished,
	.bgw_restart_time = 1,
	.bgw_library_name = STRIDE_EXTENSION,
	.bgw_function_name = "stride_launcher_main",
};

static bool starts_with_server;

void
launcher_start_with_server(void)
{
	RegisterBackgroundWorker(&launcher);
	starts_with_server = true;
}

bool
launcher_starts_with_server(void)
{
	return starts_with_server;
}

bool
launcher_start(void)
{
	bool		is_started;

	if (starts_with_server)
		return true;
	LWLockAcquire(&anchor->lock, LW_EXCLUSIVE);
	if (!anchor->has_launcher)
		anchor->has_launcher = RegisterDynamicBackgroundWorker(&launcher, NULL);
	is_started = anchor->has_launcher;
	LWLockRelease(&anchor->lock);
	return is_started;
}

void
launcher_wake(void)
{
	Latch	   *latch = *(Latch *volatile *) &anchor->launcher;

	if (latch != NULL)
		SetLatch(latch);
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
	launcher_start();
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
