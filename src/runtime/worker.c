/*
 * worker.c
 *		The processes that the launcher starts.
 *
 * Each does one piece of work and exits, so none sits idle in a database.  A
 * job's workers connect as its owner: RESET ROLE then leads nowhere, and what
 * runs at commit runs as that role too.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "base/transaction.h"
#include "compat.h"
#include "job/execution.h"
#include "repository/history.h"
#include "repository/store.h"
#include "runtime/launcher.h"
#include "runtime/runtime.h"
#include "shmem/anchor.h"
#include "shmem/mailbox.h"
#include "shmem/slots.h"

/* Retention is applied a little at a time, after each job. */
#define RETENTION_BATCH 1000

PGDLLEXPORT void stride_worker_main(Datum slot_index);

BackgroundWorker
worker_describe(const Assignment *work, int slot_index)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = STRIDE_EXTENSION,
		.bgw_function_name = "stride_worker_main",
		.bgw_main_arg = Int32GetDatum(slot_index),
		.bgw_notify_pid = MyProcPid,
	};

	/* As with the anchor, the worker may be of a later version. */
	memcpy(worker.bgw_extra, &anchor->segment, sizeof(dsm_handle));
	if (work->kind == WORKER_SWEEPER)
	{
		strlcpy(worker.bgw_type, "pg_stride sweeper", sizeof(worker.bgw_type));
		snprintf(worker.bgw_name, sizeof(worker.bgw_name), "pg_stride sweeper for database %u", work->database);
	}
	else
	{
		strlcpy(worker.bgw_type, "pg_stride worker", sizeof(worker.bgw_type));
		snprintf(worker.bgw_name, sizeof(worker.bgw_name), "pg_stride %s for execution %lld",
				 work->kind == WORKER_JOB ? "worker" : "helper", (long long) work->executions[0].id);
	}
	return worker;
}

/* The default handler of SIGTERM would raise FATAL wherever the signal found us. */
static void
set_up_signals(void)
{
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
}

/* By default, what one chunk frees goes back to the kernel, and faults in again for the next. */
static void
keep_freed_memory(void)
{
#ifdef __GLIBC__
	mallopt(M_TRIM_THRESHOLD, 48 * 1024 * 1024);
	mallopt(M_MMAP_THRESHOLD, 16 * 1024 * 1024);
#endif
}

static void
apply_retention(void *arg)
{
	bookkeeping_begin();
	history_purge(GetCurrentTimestamp() - stride_history_retention * USECS_PER_MINUTE, InvalidOid,
				  RETENTION_BATCH);
	bookkeeping_commit(COMMIT_ASYNC);
}

/* Nothing else would look again for the executions that this sweep was to find. */
static void
repeat_interrupted_sweep(int code, Datum arg)
{
	if (code != 0 && error_is_interruption(my_slot->sqlerrcode))
		launcher_post(&(Request) {REQUEST_SWEEP_AFTER, my_slot->work.database});
}

static void
connect_to_database(const Assignment *work)
{
	MemoryContext context = CurrentMemoryContext;

	/* A stop that comes this early is seen in the slot. */
	HOLD_CANCEL_INTERRUPTS();
	BackgroundWorkerInitializeConnectionByOid(work->database, work->role,
											  work->kind == WORKER_SWEEPER ? BGWORKER_BYPASS_ALLOWCONN :
											  BGWORKER_BYPASS_ROLELOGINCHECK);
	RESUME_CANCEL_INTERRUPTS();
	MemoryContextSwitchTo(context);
}

static void
work_on_job(const Assignment *work)
{
	const ParkedStep *parked = take_parked_steps();
	Oid			installation;

	bookkeeping_begin();
	installation = store_pin_installation();

	/* The server does this only for a client's session, but auditing must cover the role's jobs too. */
	process_session_preload_libraries();
	bookkeeping_commit(COMMIT_ASYNC);

	/* A helper, or a parked job's new worker, must find the one that the job began in. */
	if (!OidIsValid(installation) || (OidIsValid(work->installation) && work->installation != installation))
		return;
	my_slot->work.installation = installation;
	if (work->kind == WORKER_HELPER)
		execution_help(work->helped_step, parked);
	else if (parked != NULL)
		execution_continue(parked);
	else
		execution_run(work->executions[0].id);
	slot_set_unfinished(false);
	if (work->kind == WORKER_JOB && stride_history_retention > 0)
		log_secondary_error(try_at_top_level(apply_retention, NULL));
}

void
stride_worker_main(Datum slot_index)
{
	Assignment	work;
	dsm_handle	segment;

	memcpy(&segment, MyBgworkerEntry->bgw_extra, sizeof(segment));
	if ((shared = anchor_attach_worker(segment)) == NULL)
		return;
	slot_attach(DatumGetInt32(slot_index));
	work = my_slot->work;

	/* If we cannot even connect, someone must record that the execution has failed. */
	slot_set_unfinished(work.kind == WORKER_JOB || slot_has_parked(my_slot));
	if (work.kind == WORKER_SWEEPER)
		before_shmem_exit(repeat_interrupted_sweep, (Datum) 0);
	set_up_signals();
	keep_freed_memory();
	MemoryContextSwitchTo(AllocSetContextCreate(TopMemoryContext, "pg_stride worker", ALLOCSET_DEFAULT_SIZES));

	connect_to_database(&work);
	if (work.kind != WORKER_SWEEPER)
		work_on_job(&work);
	else if (work.only_inspects)
		inspect_database();
	else
		sweep_database();
	slot_set_unfinished(false);
}
