/*
 * sweep.c
 *		Finding a database's executions that have no worker.
 *
 * A queued execution is handed to the launcher again.  One that was running is
 * marked as failed, and then either resumed, as a new execution, or held for
 * an operator.  A sweep runs none of a job's own code.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/transaction.h"
#include "job/launch.h"
#include "repository/interruptions.h"
#include "repository/store.h"
#include "runtime/runtime.h"
#include "shmem/mailbox.h"
#include "shmem/slots.h"

/* A job that has crashed the server this often without progress is left alone. */
#define MAX_STALLS 3

typedef struct Interruption
{
	const char *cause;
	bool		may_resume;
	ErrorData  *last_words;
} Interruption;

static void
post_patiently(const Request *request)
{
	while (!launcher_try_post(request))
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 10, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* A NULL cause means that it only waits for a worker. */
static Interruption
find_interruption(const Execution *execution, const Job *job)
{
	const char *here = store_origin();
	bool		is_queued = execution->status == STRIDE_STARTING;
	ErrorData  *last_words = execution_last_words(execution->id);

	/* Up to the slash, an origin names the database; after it, the timeline and the backup. */
	if (strncmp(execution->origin, here, strcspn(here, "/") + 1) != 0)
		return (Interruption) {"its database was restored from a dump, copied or upgraded"};
	if (job == NULL || !OidIsValid(job->owner))
		return (Interruption) {"its owner has been dropped", false, last_words};
	if (strcmp(execution->origin, here) != 0)
		return (Interruption) {
			"a standby was promoted, or the server was recovered from a backup or to a point in time",
			stride_auto_resume == AUTO_RESUME_ALWAYS
		};
	if (last_words != NULL || (!is_queued && execution->started_at >= shared->created_at))
		return (Interruption) {is_queued ? "its worker could not start" : "its worker was terminated", false, last_words};
	if (is_queued && (stride_auto_resume != AUTO_RESUME_OFF || execution->created_at >= shared->created_at))
		return (Interruption) {NULL};
	return (Interruption) {"the server crashed or was restarted", stride_auto_resume != AUTO_RESUME_OFF};
}

/* Why an execution that could be resumed is held instead, or NULL. */
static const char *
reason_to_hold(const Execution *execution, int stalls)
{
	const char *external = interrupted_external_step(execution->id);
	const char *held = interrupted_hold(execution->id);

	if (held != NULL)
		return held;
	if (external != NULL)
		return psprintf("step \"%s\" has external effects, and may have done some of them", external);
	if (stalls > MAX_STALLS)
		return psprintf("%d automatic resumes have made no progress", MAX_STALLS);
	return NULL;
}

static int64
resume(const Job *job, const Execution *interrupted, int stalls)
{
	Execution	next = *interrupted;

	next.id = execution_next_id();
	next.stalls = stalls;
	if (next.replay_of == 0)
	{
		Instance   *instance = instance_lock(next.instance_id);

		instance->last_execution_id = next.id;
		instance_update(instance);
	}
	execution_set_resumed_by(interrupted->id, next.id);
	return execution_submit(job, &next);
}

static ErrorData *
describe_interruption(const Interruption *interruption, int64 resumed_by)
{
	ErrorData  *last_words = interruption->last_words;

	return error_create(last_words ? last_words->sqlerrcode : ERRCODE_STRIDE_INTERRUPTED,
						last_words ? psprintf("execution was interrupted: %s: %s", interruption->cause, last_words->message) :
						psprintf("execution was interrupted: %s", interruption->cause),
						resumed_by ? psprintf("It goes on as execution %lld.", (long long) resumed_by) : NULL,
						resumed_by ? NULL : "Go on with stride.restart_job(), or give it up with stride.abandon_job().");
}

static void
end_interrupted(const Job *job, const Execution *execution, const Interruption *interruption)
{
	Outcome		outcome = {STRIDE_FAILED};
	const char *held = interruption->cause;
	int64		resumed_by = 0;

	if (execution->status == STRIDE_STOPPING)
		outcome.status = STRIDE_STOPPED;
	else if (interruption->may_resume)
	{
		int			stalls = execution->status == STRIDE_STARTING ? execution->stalls :
			execution_made_progress(execution->id) ? 0 : execution->stalls + 1;

		held = reason_to_hold(execution, stalls);
		if (held == NULL && json_bool(job_definition_body(execution->definition_id), "restartable", true))
			resumed_by = resume(job, execution, stalls);
	}
	if (outcome.status == STRIDE_FAILED)
		outcome.error = describe_interruption(interruption, resumed_by);
	end_interrupted_execution(execution->id, &outcome, held);
	ereport(LOG,
			(errmsg("pg_stride execution %lld was interrupted: %s", (long long) execution->id, interruption->cause),
			 resumed_by ? errdetail("It goes on as execution %lld.", (long long) resumed_by) :
			 held ? errdetail("It is held: %s.", held) : 0));
}

static bool
lacks_worker(const Execution *execution)
{
	return execution != NULL && status_is_running(execution->status) && !execution_has_worker(execution->id);
}

/* A worker ends its execution before it leaves its slot, so lock first and look second. */
static void
sweep_execution(void *arg)
{
	int64		id = *(int64 *) arg;
	Execution  *execution;
	Request		request = {0};
	Durability	durability = COMMIT_ASYNC;

	bookkeeping_begin();
	if (lacks_worker(execution = execution_lock_unless_busy(id)))
	{
		const Job  *job = job_find_by_id(execution->job_id);
		Interruption interruption = find_interruption(execution, job);

		if (interruption.cause != NULL)
		{
			end_interrupted(job, execution, &interruption);
			durability = COMMIT_DURABLE;
		}
		else if (execution->deadline != 0 && GetCurrentTimestamp() >= execution->deadline)
		{
			execution_end(id, &(Outcome) {STRIDE_STOPPED}, NULL);
			request = (Request) {REQUEST_WITHDRAW, MyDatabaseId, .execution.id = id};
			durability = COMMIT_DURABLE;
		}
		else
			request = launch_request(job, execution);
	}

	/* One user's open transaction must not hold up the sweeps of all databases. */
	else if (execution == NULL && (execution = execution_find(id)) != NULL && lacks_worker(execution))
		request = (Request) {REQUEST_SWEEP_AFTER, MyDatabaseId};
	bookkeeping_commit(durability);
	if (OidIsValid(request.database))
		post_patiently(&request);
}

/* The signals of a prepared transaction are lost, so they are sent again from the tables. */
static void
repeat_signals(const Execution *execution)
{
	if (execution->status == STRIDE_STOPPING)
		signal_workers(&(WorkerSignal) {SIGNAL_STOP, MyDatabaseId, InvalidOid, execution->id});
	else if (execution->tuning != NULL)
		signal_workers(&(WorkerSignal) {SIGNAL_TUNE, MyDatabaseId, InvalidOid, execution->id});
}

/*
 * A worker finds out for itself that the extension is gone, but only when its
 * statement ends.  The slots are read first, or a worker of an installation
 * newer than the one we find would be taken for a leftover.
 */
static Oid
dismiss_leftover_workers(void)
{
	List	   *in_use = NIL;
	Oid			present;
	ListCell   *cell;

	LWLockAcquire(shared->lock, LW_SHARED);
	foreach_slot(slot)
		if (slot->state != SLOT_FREE && slot->work.database == MyDatabaseId && OidIsValid(slot->work.installation))
			in_use = list_append_unique_oid(in_use, slot->work.installation);
	LWLockRelease(shared->lock);

	bookkeeping_begin();
	present = store_pin_installation();
	bookkeeping_commit(COMMIT_ASYNC);
	foreach(cell, in_use)
		if (lfirst_oid(cell) != present)
			signal_workers(&(WorkerSignal) {SIGNAL_DISMISS, MyDatabaseId, .installation = lfirst_oid(cell)});
	return present;
}

static bool
versions_agree(void)
{
	bool		agree;

	bookkeeping_begin();
	agree = store_is_of_this_version();
	bookkeeping_commit(COMMIT_ASYNC);
	return agree;
}

/* Returns whether any job has lost its owner. */
static bool
disown_jobs(void)
{
	List	   *roles;
	ListCell   *role;

	bookkeeping_begin();
	roles = jobs_forget_dropped_owners();
	bookkeeping_commit(COMMIT_ASYNC);
	foreach(role, roles)
		signal_workers(&(WorkerSignal) {SIGNAL_TERMINATE, MyDatabaseId, lfirst_oid(role)});
	return roles != NIL;
}

static void
sweep_executions(void)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride sweep", ALLOCSET_DEFAULT_SIZES);
	List	   *running;
	List	   *prepared;
	ListCell   *xid;

	/* A transaction that ends between the two is then seen by one or the other. */
	bookkeeping_begin();
	prepared = prepared_transactions();
	running = executions_running(0);
	bookkeeping_commit(COMMIT_ASYNC);

	post_patiently(&(Request) {REQUEST_NOTE_JOB_DATABASE, MyDatabaseId});
	foreach(xid, prepared)
		post_patiently(&(Request) {REQUEST_SWEEP_AFTER, MyDatabaseId, .xid = lfirst_oid(xid)});

	MemoryContextSwitchTo(context);
	foreach_ptr(Execution, execution, running)
	{
		repeat_signals(execution);

		/* A job step's execution goes the way of its parent. */
		if (execution->parent_id == 0)
			log_secondary_error(raise_if_interruption(try_at_top_level(sweep_execution, &execution->id)));
		MemoryContextReset(context);
	}
}

void
sweep_database(void)
{
	if (!OidIsValid(dismiss_leftover_workers()))
		note_database_swept();
	else if (versions_agree())
	{
		disown_jobs();
		sweep_executions();
		note_database_swept();
	}
	else
	{
		/* Nothing will tell us of ALTER EXTENSION UPDATE. */
		post_patiently(&(Request) {REQUEST_SWEEP_LATER, MyDatabaseId});
	}
}

void
inspect_database(void)
{
	if (OidIsValid(dismiss_leftover_workers()) && versions_agree() && disown_jobs())
		sweep_executions();
}
