/*
 * join.c
 *		What a session does before it uses jobs or shows them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "repository/store.h"
#include "runtime/runtime.h"
#include "shmem/mailbox.h"
#include "shmem/on_commit.h"

/* Parallel queries may hold every background worker for a moment. */
#define LAUNCHER_WAIT_MS	1000
#define LAUNCHER_POLL_MS	20

/* The sweep may need a process that is not to be had, or a lock that we hold. */
#define SWEEP_WAIT_MS		5000

PG_FUNCTION_INFO_V1(stride_resume);
PG_FUNCTION_INFO_V1(stride_workers_since);
PG_FUNCTION_INFO_V1(stride_note_restored_executions);

static bool
start_launcher(void)
{
	for (int waited = 0; waited < LAUNCHER_WAIT_MS; waited += LAUNCHER_POLL_MS)
	{
		if (launcher_start())
			return true;
		await_change(changes_announced(), LAUNCHER_POLL_MS);
	}
	ereport(WARNING,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg("could not start the pg_stride launcher: out of background worker slots"),
			 errdetail("Jobs stay in the queue until a later call, such as stride.resume(), can start it."),
			 errhint("You might need to increase \"max_worker_processes\".")));
	return false;
}

static void
await_sweep(void)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SWEEP_WAIT_MS);

	launcher_post(&(Request) {REQUEST_SWEEP, MyDatabaseId});
	for (uint32 seen = changes_announced(); !database_is_swept(); seen = changes_announced())
	{
		long		left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

		/* The request stands, and other sessions need not wait as long again. */
		if (left == 0)
			note_database_swept();
		else
			await_change(seen, left);
	}
}

void
runtime_join(void)
{
	static bool is_swept;
	bool		has_launcher;

	if (my_slot != NULL)
		return;
	shared_attach();

	/* Even if the versions differ: it will see when the extension has been updated. */
	has_launcher = start_launcher();
	store_check_installation();

	/* On a standby, the launcher starts at promotion. */
	if (!has_launcher || is_swept || RecoveryInProgress())
		return;
	if (!database_is_swept())
		await_sweep();
	is_swept = true;
}

Datum
stride_resume(PG_FUNCTION_ARGS)
{
	runtime_join();
	PG_RETURN_VOID();
}

/*
 * For the views: an execution that started before this time has no worker.
 *
 * It is declared immutable so that it runs while a query is planned.  Under
 * read committed the query's snapshot is taken after that, and so has what the
 * sweep has recorded.  No session, and no plan, outlives a crash or a restart.
 */
Datum
stride_workers_since(PG_FUNCTION_ARGS)
{
	runtime_join();

	/* A standby's executions have their workers on the primary. */
	PG_RETURN_TIMESTAMPTZ(RecoveryInProgress() ? DT_NOBEGIN : shared->created_at);
}

/* Executions that we did not insert ourselves come from a dump. */
Datum
stride_note_restored_executions(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("function must be called as a trigger")));
	if (!store_is_running())
	{
		shared_attach();
		post_on_commit(&(Request) {REQUEST_SWEEP, MyDatabaseId});
	}
	return PointerGetDatum(NULL);
}
