/*
 * wait.c
 *		Procedures that wait for an execution.
 *
 * They commit before each sleep, so they hold no snapshot and no lock while
 * they wait: a job that builds an index concurrently would wait for either.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/calls.h"
#include "base/json.h"
#include "job/catch_up.h"
#include "job/define.h"
#include "repository/progress.h"
#include "repository/replays.h"
#include "runtime/runtime.h"
#include "shmem/mailbox.h"
#include "shmem/slots.h"

#define NOTICE_INTERVAL_MS	2000

PG_FUNCTION_INFO_V1(stride_wait);
PG_FUNCTION_INFO_V1(stride_wait_by_name);
PG_FUNCTION_INFO_V1(stride_run_job);

typedef struct Wait
{
	int64		id;
	TimestampTz deadline;
	TimestampTz next_notice;
} Wait;

void
require_own_transaction(FunctionCallInfo fcinfo)
{
	CallContext *call = (CallContext *) fcinfo->context;

	if (call == NULL || !IsA(call, CallContext) || call->atomic || IsSubTransaction())
		ereport(ERROR,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg("%s cannot run inside a transaction block or a function", called_function(fcinfo)),
				 errdetail("A job starts only when the transaction that launched it commits."),
				 errhint("Send the CALL as a statement of its own, with autocommit on.  In a migration, "
						 "use executeInTransaction=false for Flyway, autocommit_block() for Alembic, or "
						 "atomic = False for Django.  Inside a transaction, use stride.start_job() or "
						 "stride.start_dml().")));
	if (my_slot != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("%s cannot run inside a job", called_function(fcinfo)),
				 errdetail("The job waited for might need this worker's slot."),
				 errhint("Use stride.job_step().")));
	runtime_join();
}

static void
explain_cancel(void *arg)
{
	long long	id = ((const Wait *) arg)->id;

	if (geterrcode() == ERRCODE_QUERY_CANCELED)
	{
		errdetail("Only the wait was cancelled; execution %lld is still running.", id);
		errhint("Stop it with stride.stop_job(%lld), or wait again with CALL stride.wait(%lld).", id, id);
	}
}

static void
report_end(const Job *job, const Execution *execution)
{
	long long	id = execution->id;
	ErrorData  *error = execution->error;
	int64		skips;

	if (execution->status == STRIDE_ABANDONED)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_ABANDONED),
				 errmsg("execution %lld of job \"%s\" was abandoned", id, job->name),
				 errhint("To begin it anew, use stride.start_next() with again => true.")));
	if (execution->status == STRIDE_STOPPED)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_STOPPED),
				 errmsg("execution %lld of job \"%s\" was stopped", id, job->name),
				 errdetail("The reason is: %s.", execution->held ? execution->held : "its time was up, by stop_at or max_runtime"),
				 errhint("Go on with stride.restart_job(%lld).", id)));
	if (execution->status == STRIDE_FAILED)
		ereport(ERROR,
				(errcode(error->sqlerrcode),
				 errmsg_internal("%s", error->message),
				 error->detail ? errdetail_internal("%s", error->detail) : 0,
				 error->hint ? errhint("%s", error->hint) :
				 errhint("Fix the cause, and go on with stride.restart_job(%lld).", id),
				 error->context ? errcontext("%s", error->context) : 0,
				 errcontext("execution %lld of job \"%s\"", id, job->name)));
	if ((skips = skips_outstanding(execution->instance_id)) > 0)
		ereport(WARNING,
				(errmsg_plural("job \"%s\" completed, but skipped %lld item",
							   "job \"%s\" completed, but skipped %lld items",
							   skips, job->name, (long long) skips),
				 errhint("See stride.skipped_items.  Process them again with stride.replay_skipped(%lld).", id)));
}

/* Under pg_cron nobody watches, and the notices would only fill the server's log. */
static void
report_progress(int64 id)
{
	if (MyBackendType != B_BACKEND || strcmp(application_name, "pg_cron") == 0)
		return;
	foreach_ptr(char, line, progress_lines(id))
		ereport(NOTICE, (errmsg_internal("%s", line)));
}

/* Returns true if the execution has completed. */
static bool
look_at_execution(Wait *wait)
{
	TimestampTz now = GetCurrentTimestamp();
	Job		   *job;
	Execution  *execution;

	while (execution_successor(execution = require_execution(wait->id, &job)) != 0)
	{
		if (execution->followed_by != 0)
			report_end(job, execution);
		wait->id = execution_successor(execution);
	}
	if (!status_is_running(execution->status))
	{
		report_end(job, execution);
		if (catch_up_error(execution) != NULL)
			ReThrowError(catch_up_error(execution));
		return true;
	}
	if (now >= wait->deadline)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_WAIT_TIMEOUT),
				 errmsg("timed out waiting for execution %lld of job \"%s\"", (long long) wait->id, job->name),
				 errdetail("It is still running."),
				 errhint("Wait again, or stop it with stride.stop_job(%lld).", (long long) wait->id)));
	if (now >= wait->next_notice)
	{
		report_progress(wait->id);
		wait->next_notice = TimestampTzPlusMilliseconds(now, NOTICE_INTERVAL_MS);
	}
	return false;
}

void
wait_for_execution(int64 id, int64 timeout_ms)
{
	TimestampTz now = GetCurrentTimestamp();
	Wait		wait = {
		.id = id,
		.deadline = timeout_ms < 0 ? DT_NOEND : TimestampTzPlusMilliseconds(now, timeout_ms),
		.next_notice = TimestampTzPlusMilliseconds(now, NOTICE_INTERVAL_MS / 2)
	};
	ErrorContextCallback scope = {error_context_stack, explain_cancel, &wait};
	MemoryContext context;

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	SPI_commit();
	for (;;)
	{
		/* Counted before looking, so that an end just after the look is not slept through. */
		uint32		changes = changes_announced();

		if (look_at_execution(&wait))
			break;

		/* The launcher may not have started with the launch, if the server had no free process then. */
		launcher_start();
		error_context_stack = &scope;
		SPI_commit();

		/* Hide this transaction, which writes nothing, or an incremental reader would wait for it to end. */
		pgstat_report_xact_timestamp(0);
		await_change(changes, TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
															  Min(wait.deadline, wait.next_notice)));
		SPI_commit();
		error_context_stack = scope.previous;
		MemoryContextReset(context);
	}
	SPI_finish();
}

static int64
timeout_argument(FunctionCallInfo fcinfo)
{
	return PG_ARGISNULL(1) ? -1 : Max(json_milliseconds(call_arguments(fcinfo), "timeout", 0), 0);
}

Datum
stride_wait(PG_FUNCTION_ARGS)
{
	require_own_transaction(fcinfo);

	/* catch_up() returns null if it has nothing to do, and a schedule that waits for it must not fail then. */
	if (PG_ARGISNULL(0))
		ereport(NOTICE,
				(errmsg("there is no execution to wait for")));
	else
		wait_for_execution(id_argument(fcinfo, 0), timeout_argument(fcinfo));
	PG_RETURN_VOID();
}

Datum
stride_wait_by_name(PG_FUNCTION_ARGS)
{
	Job		   *job;
	Execution  *latest;

	require_own_transaction(fcinfo);
	job = require_job(name_argument(fcinfo, 0), JOB_UNLOCKED);
	if ((latest = execution_find_latest(job->id, true)) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_NOT_RUNNING),
				 errmsg("job \"%s\" has no executions", job->name),
				 errhint("Start it with stride.start_job().")));
	wait_for_execution(latest->id, timeout_argument(fcinfo));
	PG_RETURN_VOID();
}

Datum
stride_run_job(PG_FUNCTION_ARGS)
{
	int64		id;

	require_own_transaction(fcinfo);
	id = launch_called_job(fcinfo, flag_argument(fcinfo, 2) ? LAUNCH_NEXT : LAUNCH_START);

	/* It may be a completed one whose history has been purged. */
	if (execution_find(id) != NULL)
		wait_for_execution(id, -1);
	PG_RETURN_VOID();
}
