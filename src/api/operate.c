/*
 * operate.c
 *		SQL functions that launch and control executions.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/calls.h"
#include "base/json.h"
#include "base/role.h"
#include "definition/parse.h"
#include "job/abandon.h"
#include "job/arguments.h"
#include "job/catch_up.h"
#include "job/define.h"
#include "query/script.h"
#include "replay/execution.h"
#include "repository/history.h"
#include "repository/steps.h"
#include "shmem/on_commit.h"

PG_FUNCTION_INFO_V1(stride_start_job);
PG_FUNCTION_INFO_V1(stride_start_next);
PG_FUNCTION_INFO_V1(stride_catch_up);
PG_FUNCTION_INFO_V1(stride_restart_job);
PG_FUNCTION_INFO_V1(stride_replay_skipped);
PG_FUNCTION_INFO_V1(stride_stop_job);
PG_FUNCTION_INFO_V1(stride_abandon_job);
PG_FUNCTION_INFO_V1(stride_trust_checkpoint);
PG_FUNCTION_INFO_V1(stride_tune);
PG_FUNCTION_INFO_V1(stride_purge);

Datum
stride_start_job(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(launch_called_job(fcinfo, LAUNCH_START));
}

Datum
stride_start_next(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(launch_called_job(fcinfo, flag_argument(fcinfo, 2) ? LAUNCH_AGAIN : LAUNCH_NEXT));
}

Datum
stride_catch_up(PG_FUNCTION_ARGS)
{
	int64		id;

	begin_call(fcinfo);
	id = catch_up_begin(require_job(name_argument(fcinfo, 0), JOB_KEPT), call_arguments(fcinfo));
	if (id == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(id);
}

/* Locks the failed or stopped instance that an execution belongs to. */
static Instance *
lock_unfinished_instance(FunctionCallInfo fcinfo, Job **job)
{
	Execution  *execution = require_execution(id_argument(fcinfo, 0), job);
	Instance   *instance;

	*job = require_job((*job)->name, JOB_KEPT);
	if (execution->replay_of != 0)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("execution %lld is a replay, not an attempt at its instance", (long long) execution->id),
				 errhint("A replay that has ended needs no closing.  Its instance ran as execution %lld.",
						 (long long) execution->replay_of)));

	/* Look before locking, since a running job may hold the row for long. */
	if ((instance = instance_find(execution->instance_id)) != NULL)
		refuse_unless_unfinished(*job, instance);
	if ((instance = instance_lock(execution->instance_id)) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("job execution %lld has just been deleted", (long long) execution->id)));
	refuse_unless_unfinished(*job, instance);
	return instance;
}

Datum
stride_replay_skipped(PG_FUNCTION_ARGS)
{
	Job		   *job;
	Execution  *execution;

	begin_call(fcinfo);
	execution = require_execution(id_argument(fcinfo, 0), &job);
	PG_RETURN_INT64(replay_launch(require_job(job->name, JOB_KEPT), execution, stop_at_option(call_arguments(fcinfo))));
}

Datum
stride_restart_job(PG_FUNCTION_ARGS)
{
	Job		   *job;
	Instance   *instance;
	Jsonb	   *arguments = call_arguments(fcinfo);
	const char *from_step = json_text(arguments, "from_step");

	begin_call(fcinfo);
	if (require_execution(id_argument(fcinfo, 0), &job)->replay_of != 0 && from_step == NULL)
		return stride_replay_skipped(fcinfo);
	instance = lock_unfinished_instance(fcinfo, &job);
	if (from_step != NULL)
		instance_go_back(job, instance, from_step);
	PG_RETURN_INT64(instance_restart(job, instance, &(LaunchOptions) {.stop_at = stop_at_option(arguments)}));
}

Datum
stride_abandon_job(PG_FUNCTION_ARGS)
{
	Job		   *job;
	Instance   *instance;

	begin_call(fcinfo);
	instance = lock_unfinished_instance(fcinfo, &job);
	instance_abandon(job, instance);
	PG_RETURN_VOID();
}

Datum
stride_trust_checkpoint(PG_FUNCTION_ARGS)
{
	Job		   *job;

	begin_call(fcinfo);
	steps_forget_basis(lock_unfinished_instance(fcinfo, &job)->id);
	PG_RETURN_VOID();
}

/* The caller may know only the first execution's id, so that stands for its successors too. */
static Execution *
lock_running_execution(int64 id, const Job *job)
{
	Execution  *execution;

	while ((execution = execution_lock(id)) != NULL && execution_successor(execution) != 0)
		id = execution_successor(execution);
	if (execution == NULL || !status_is_running(execution->status))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_NOT_RUNNING),
				 errmsg("execution %lld of job \"%s\" is not running", (long long) id, job->name),
				 execution ? errdetail("It is %s.", status_name(execution->status)) : 0));
	return execution;
}

/* A started execution becomes STOPPING.  Only its worker marks it STOPPED, once it will commit nothing more. */
Datum
stride_stop_job(PG_FUNCTION_ARGS)
{
	Job		   *job;
	Execution  *execution;

	begin_call(fcinfo);
	execution = require_any_execution(id_argument(fcinfo, 0), &job);

	/* Such a role could end the workers anyway, with pg_terminate_backend(). */
	if (!has_privs_of_role(GetUserId(), ROLE_PG_SIGNAL_BACKEND) || superuser_arg(job->owner))
		require_job_owner(job);
	execution = lock_running_execution(execution->id, job);
	execution_set_stopped_by(execution->id, GetUserNameFromId(GetOuterUserId(), false));
	if (execution->status == STRIDE_STARTING)
	{
		execution_end(execution->id, &(Outcome) {STRIDE_STOPPED}, HELD_BY_OPERATOR);
		post_on_commit(&(Request) {REQUEST_WITHDRAW, MyDatabaseId, .execution.id = execution->id});
	}
	else
		execution_request_stop(execution->id);
	signal_on_commit(&(WorkerSignal) {flag_argument(fcinfo, 1) ? SIGNAL_CANCEL : SIGNAL_STOP,
					 MyDatabaseId, InvalidOid, execution->id});
	PG_RETURN_VOID();
}

static void
check_tuning(const Job *job, const Execution *execution, Jsonb *tuning)
{
	Pacing		pacing = {0};
	JobDefinition *definition;
	RoleScope	scope;

	pacing_parse(&pacing, tuning);

	/* If its owner has been dropped, there is no role to check the query as, and the execution is about to fail. */
	if (pacing.pause_while == NULL || !OidIsValid(job->owner))
		return;
	definition = job_load_definition(execution->definition_id);
	role_scope_begin(&scope, job->owner, definition->search_path);
	value_query_create(pacing.pause_while, "pause_while", parameter_bindings(definition, NULL), BOOLOID);
	role_scope_end(&scope);
}

Datum
stride_tune(PG_FUNCTION_ARGS)
{
	Jsonb	   *tuning = call_arguments(fcinfo);
	Job		   *job;
	Execution  *execution;

	begin_call(fcinfo);
	execution = require_execution(id_argument(fcinfo, 0), &job);
	execution = lock_running_execution(execution->id, job);
	check_tuning(job, execution, tuning);
	execution_tune(execution->id, tuning);
	signal_on_commit(&(WorkerSignal) {SIGNAL_TUNE, MyDatabaseId, InvalidOid, execution->id});
	PG_RETURN_VOID();
}

Datum
stride_purge(PG_FUNCTION_ARGS)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz before = DatumGetTimestampTz(DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(now),
																 required_argument(fcinfo, 0, "older_than")));

	begin_call(fcinfo);
	if (before > now)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("older_than must not be negative"),
				 errhint("Write an age such as '90 days', without a sign or \"ago\".")));
	PG_RETURN_INT64(history_purge(before, GetUserId(), 0));
}
