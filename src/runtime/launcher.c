/*
 * launcher.c
 *		The process that starts all the others.
 *
 * It is connected to no database.  It takes requests from the mailbox, and at
 * start-up has every database swept, which finds what was queued or running.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "runtime/launcher.h"
#include "shmem/anchor.h"
#include "shmem/mailbox.h"
#include "step/run.h"

/* Nothing tells us when another's worker exits, or a prepared transaction ends. */
#define POLL_MS				100

/* Nor when a database is created or a role dropped, or the extension itself. */
#define WATCH_MS			1000
#define INSPECTION_MS		5000

/* A sweep that waits for no particular transaction comes after this. */
#define DELAYED_SWEEP_MS	1000

/* For the end of a prepared transaction, for a row that was locked, or for a queued launch's deadline. */
typedef struct DelayedSweep
{
	Oid			database;
	TransactionId xid;
	TimestampTz not_before;
} DelayedSweep;

static List *job_databases;		/* OIDs of those known to have the extension */
static List *later_sweeps;		/* of database OIDs */
static List *delayed_sweeps;

PGDLLEXPORT void stride_launcher_main(Datum arg);

/* Frees the list. */
static void
sweep_databases(List *databases)
{
	ListCell   *cell;

	foreach(cell, databases)
		queue_sweep(lfirst_oid(cell), false);
	list_free(databases);
}

/* The earliest for a database is enough, since a sweep asks again for what it cannot settle yet. */
static void
delay_sweep(Oid database, TransactionId xid, TimestampTz not_before)
{
	DelayedSweep *sweep;

	foreach_ptr(DelayedSweep, waiting, delayed_sweeps)
	{
		if (waiting->database == database && waiting->xid == xid)
		{
			waiting->not_before = Min(waiting->not_before, not_before);
			return;
		}
	}
	sweep = palloc(sizeof(DelayedSweep));
	*sweep = (DelayedSweep) {database, xid, not_before};
	delayed_sweeps = lappend(delayed_sweeps, sweep);
}

static TimestampTz
after_short_delay(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), DELAYED_SWEEP_MS);
}

static bool
may_sweep_soon(void)
{
	foreach_ptr(DelayedSweep, sweep, delayed_sweeps)
	{
		if (sweep->not_before <= after_short_delay())
			return true;
	}
	return false;
}

static void
release_delayed_sweeps(void)
{
	ListCell   *cell;

	foreach(cell, delayed_sweeps)
	{
		DelayedSweep *sweep = lfirst(cell);

		if (GetCurrentTimestamp() < sweep->not_before ||
			(TransactionIdIsValid(sweep->xid) && TransactionIdIsInProgress(sweep->xid)))
			continue;
		queue_sweep(sweep->database, true);
		delayed_sweeps = foreach_delete_current(delayed_sweeps, cell);
		pfree(sweep);
	}
}

static void
handle_request(const Request *request)
{
	switch (request->kind)
	{
		case REQUEST_LAUNCH:
			queue_launch(request);
			if (request->deadline != 0)
				delay_sweep(request->database, InvalidTransactionId, request->deadline);
			break;
		case REQUEST_WITHDRAW:
			withdraw_launch(request);
			break;
		case REQUEST_SWEEP:
			queue_sweep(request->database, true);
			break;
		case REQUEST_SWEEP_AFTER:
			delay_sweep(request->database, request->xid, TransactionIdIsValid(request->xid) ? 0 : after_short_delay());
			break;
		case REQUEST_SWEEP_LATER:
			later_sweeps = list_append_unique_oid(later_sweeps, request->database);
			break;
		case REQUEST_NOTE_JOB_DATABASE:
			job_databases = list_append_unique_oid(job_databases, request->database);
			break;
	}
}

static void
read_mailbox(void)
{
	static Request requests[MAILBOX_SIZE];
	int			count;
	bool		overflowed;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	count = shared->request_count;
	overflowed = shared->mailbox_overflowed;
	memcpy(requests, shared->requests, count * sizeof(Request));
	shared->request_count = 0;
	shared->mailbox_overflowed = false;
	LWLockRelease(shared->lock);

	for (int i = 0; i < count; i++)
		handle_request(&requests[i]);
	if (overflowed)
		sweep_databases(list_open_databases());
}

static bool
is_due(TimestampTz *next, int interval_ms)
{
	TimestampTz now = GetCurrentTimestamp();

	/* The clock may have been set back. */
	if (now < *next && *next <= TimestampTzPlusMilliseconds(now, interval_ms))
		return false;
	*next = TimestampTzPlusMilliseconds(now, interval_ms);
	return true;
}

static void
inspect_job_databases(void)
{
	List	   *databases = list_open_databases();
	ListCell   *cell;

	foreach(cell, databases)
		if (list_member_oid(job_databases, lfirst_oid(cell)))
			queue_inspection(lfirst_oid(cell));
	list_free(databases);
}

static void
inspect_busy_databases(void)
{
	LWLockAcquire(shared->lock, LW_SHARED);
	foreach_slot(slot)
		if (slot->state == SLOT_RUNNING && slot->work.kind != WORKER_SWEEPER)
			queue_inspection(slot->work.database);
	LWLockRelease(shared->lock);
}

static void
do_periodic_work(void)
{
	static TimestampTz next_watch;
	static TimestampTz next_inspection;

	if (is_due(&next_watch, WATCH_MS))
	{
		/* A new database is a copy of its template, executions and all.  At start-up, every one is new. */
		sweep_databases(newly_open_databases());
		if (roles_may_have_changed())
			inspect_job_databases();
	}
	if (is_due(&next_inspection, INSPECTION_MS))
	{
		inspect_busy_databases();
		sweep_databases(later_sweeps);
		later_sweeps = NIL;
	}
}

static void
forget_latch(int code, Datum arg)
{
	if (anchor->launcher == MyLatch)
		anchor->launcher = NULL;
}

/* After a crash, a session may start a launcher before the postmaster has restarted the last. */
static bool
become_launcher(void)
{
	bool		is_first;

	shared_attach();
	before_shmem_exit(forget_latch, (Datum) 0);
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	if ((is_first = anchor->launcher == NULL && anchor_is_attached()))
	{
		anchor->launcher = MyLatch;
		anchor->has_launcher = true;
	}
	LWLockRelease(shared->lock);
	return is_first;
}

/*
 * The postmaster restarts us after exit code 1, and forgets us after 0.  So
 * an idle launcher can be ended for good, and then the library removed.
 */
pg_noreturn static void
shut_down(void)
{
	bool		is_needed;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	is_needed = launcher_starts_with_server() || shared->request_count > 0 || may_sweep_soon() ||
		dispatch_has_work();
	if (!is_needed && anchor->launcher == MyLatch)
	{
		anchor->launcher = NULL;
		anchor->has_launcher = false;
	}
	LWLockRelease(shared->lock);
	proc_exit(is_needed ? 1 : 0);
}

void
stride_launcher_main(Datum arg)
{
	/* There is no query to cancel, and an error would lose the queue. */
	pqsignal(SIGINT, SIG_IGN);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	SetConfigOption("application_name", "pg_stride launcher", PGC_USERSET, PGC_S_SESSION);
	MemoryContextSwitchTo(TopMemoryContext);
	if (!become_launcher())
		return;
	catalog_watch_init();
	dispatch_init();

	while (anchor_is_attached())
	{
		bool		must_poll;

		CHECK_FOR_INTERRUPTS();
		reload_settings_if_asked();
		tell_workers_of_waiters();
		do_periodic_work();
		read_mailbox();
		if (ShutdownRequestPending)
			shut_down();
		release_delayed_sweeps();
		must_poll = (anchor->superseded_at == 0 && !dispatch()) || may_sweep_soon();
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, must_poll ? POLL_MS : WATCH_MS,
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
