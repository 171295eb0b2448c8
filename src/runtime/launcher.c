/*
 * launcher.c
 *		The process that starts all the others.
 *
 * It is connected to no database.  It takes requests from the mailbox, and at
 * start-up has every database swept, which finds what was queued or running.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "runtime/dispatch.h"
#include "runtime/launcher.h"
#include "runtime/worker.h"

/* Nothing tells us when another's worker exits, or a prepared transaction ends. */
#define POLL_MS 100

/* A sweep that waits for no particular transaction comes after this. */
#define DELAYED_SWEEP_MS 1000

typedef struct DelayedSweep
{
	Oid			database;
	TransactionId xid;
	TimestampTz not_before;
} DelayedSweep;

static List *job_databases;		/* OIDs of those known to have the extension */
static List *delayed_sweeps;

void
launcher_register(void)
{
	RegisterBackgroundWorker(&(BackgroundWorker) {
		.bgw_name = "pg_stride launcher",
		.bgw_type = "pg_stride launcher",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = 1,
		.bgw_library_name = STRIDE_EXTENSION,
		.bgw_function_name = "stride_launcher_main",
	});
}

static List *
list_open_databases(void)
{
	MemoryContext context = CurrentMemoryContext;
	List	   *databases = NIL;
	Relation	catalog;
	TableScanDesc scan;
	HeapTuple	tuple;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext transaction = MemoryContextSwitchTo(context);

		if (database->datallowconn && !database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
	return databases;
}

static void
sweep_databases(bool only_those_with_jobs)
{
	List	   *databases = list_open_databases();
	ListCell   *cell;

	foreach(cell, databases)
		if (!only_those_with_jobs || list_member_oid(job_databases, lfirst_oid(cell)))
			queue_sweep(lfirst_oid(cell), false);
	list_free(databases);
}

static void
delay_sweep(const Request *request)
{
	DelayedSweep *sweep;

	foreach_ptr(DelayedSweep, waiting, delayed_sweeps)
	{
		if (waiting->database == request->database && waiting->xid == request->xid)
			return;
	}
	sweep = palloc(sizeof(DelayedSweep));
	*sweep = (DelayedSweep) {request->database, request->xid};
	if (!TransactionIdIsValid(request->xid))
		sweep->not_before = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), DELAYED_SWEEP_MS);
	delayed_sweeps = lappend(delayed_sweeps, sweep);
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
			break;
		case REQUEST_WITHDRAW:
			withdraw_launch(request);
			break;
		case REQUEST_SWEEP:
			queue_sweep(request->database, true);
			break;
		case REQUEST_SWEEP_AFTER:
			delay_sweep(request);
			break;
		case REQUEST_SWEEP_JOB_DATABASES:
			sweep_databases(true);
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
		sweep_databases(false);
}

static void
forget_latch(int code, Datum arg)
{
	shared->launcher = NULL;
}

void
stride_launcher_main(Datum arg)
{
	worker_set_up_signals();

	/* There is no query to cancel, and an error would lose the queue. */
	pqsignal(SIGINT, SIG_IGN);
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	SetConfigOption("application_name", "pg_stride launcher", PGC_USERSET, PGC_S_SESSION);
	MemoryContextSwitchTo(TopMemoryContext);
	before_shmem_exit(forget_latch, (Datum) 0);
	shared->launcher = MyLatch;
	dispatch_init();
	sweep_databases(false);

	for (;;)
	{
		bool		must_poll;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		read_mailbox();
		release_delayed_sweeps();
		must_poll = !dispatch() || delayed_sweeps != NIL;
		WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (must_poll ? WL_TIMEOUT : 0), POLL_MS,
				  PG_WAIT_EXTENSION);
	}
}
