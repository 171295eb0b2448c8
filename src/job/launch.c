/*
 * launch.c
 *		Creating executions: which instance, and whether it may run.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "job/arguments.h"
#include "job/define.h"
#include "job/launch.h"
#include "repository/progress.h"
#include "repository/replays.h"
#include "shmem/on_commit.h"
#include "step/session.h"

typedef struct Launch
{
	const Job  *job;
	JobDefinition *definition;
	Arguments  *arguments;
	const LaunchOptions *options;
} Launch;

typedef enum LaunchAction
{
	USE_LAST_EXECUTION,
	RESTART_INSTANCE,
	BEGIN_INSTANCE
} LaunchAction;

void
check_owner_can_connect(const Job *job)
{
	const char *name = GetUserNameFromId(job->owner, true);

	if (name == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("owner of job \"%s\" has been dropped", job->name),
				 errhint("A superuser can give it another with stride.alter_job().")));
	check_can_own_jobs(job->owner);
	if (database_aclcheck(MyDatabaseId, job->owner, ACL_CONNECT) != ACLCHECK_OK)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("role \"%s\", which job \"%s\" runs as, cannot connect to this database", name, job->name),
				 errhint("Run GRANT CONNECT ON DATABASE %s TO %s.",
						 quote_identifier(get_database_name(MyDatabaseId)), quote_identifier(name))));
}

TimestampTz
stop_at_option(Jsonb *arguments)
{
	const char *text = json_text(arguments, "stop_at");
	TimestampTz moment = text ? DatumGetTimestampTz(value_from_text(text, TIMESTAMPTZOID, -1)) : DT_NOEND;

	/* 0 is the start of the year 2000, and stands for no deadline. */
	return TIMESTAMP_IS_NOEND(moment) ? 0 : Max(moment, 1);
}

Request
launch_request(const Job *job, const Execution *execution)
{
	return (Request) {
		REQUEST_LAUNCH, MyDatabaseId, job->owner, {execution->id, job->id}, job->max_concurrent,
		.deadline = execution->deadline
	};
}

/*
 * What a job launches, such as a job step, is put down to whoever launched that
 * job.  Within a SECURITY DEFINER function, it is the function's caller.
 */
static const char *
launching_role(void)
{
	if (running_job != NULL && running_job->execution != NULL)
		return running_job->execution->launched_by;
	return GetUserNameFromId(GetOuterUserId(), false);
}

int64
execution_submit(const Job *job, Execution *execution)
{
	Request		request = launch_request(job, execution);

	/* An automatic resume is a copy of a stored execution, and keeps that one's launched_by. */
	if (execution->origin == NULL)
		execution->launched_by = launching_role();
	execution_insert(execution);
	if (execution->parent_id == 0)
		post_on_commit(&request);
	return execution->id;
}

void
refuse_unless_unfinished(const Job *job, const Instance *instance)
{
	long long	last = instance->last_execution_id;

	if (status_is_running(instance->status))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_RUNNING),
				 errmsg("job \"%s\" is already running with these parameters", job->name),
				 errdetail("Execution %lld is %s.", last, status_name(instance->status)),
				 errhint("Wait for it with CALL stride.wait(%lld), or stop it.", last)));
	if (instance->status == STRIDE_COMPLETED)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_COMPLETED),
				 errmsg("job \"%s\" has already completed with these parameters", job->name),
				 errdetail("That was execution %lld.", last),
				 errhint("To run it once more, use stride.start_next() with again => true.")));
	if (instance->status == STRIDE_ABANDONED)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_ABANDONED),
				 errmsg("job \"%s\" has been abandoned with these parameters", job->name),
				 errdetail("That was execution %lld.", last),
				 errhint("To begin it anew, use stride.start_next() with again => true.")));
}

void
refuse_during_replay(const Job *job, const Instance *instance)
{
	long long	replay = replay_running(instance->id);

	if (replay != 0)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_RUNNING),
				 errmsg("skipped items of job \"%s\" with these parameters are being replayed", job->name),
				 errhint("Wait for that with CALL stride.wait(%lld), or stop it.", replay)));
}

static void
refuse_unless_restartable(const Launch *launch, const Instance *instance)
{
	refuse_unless_unfinished(launch->job, instance);
	refuse_during_replay(launch->job, instance);
	if (!launch->definition->restartable)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_NOT_RESTARTABLE),
				 errmsg("job \"%s\" is not restartable", launch->job->name),
				 errdetail("Execution %lld is %s.", (long long) instance->last_execution_id,
						   status_name(instance->status)),
				 errhint("To begin it anew, use stride.start_next() with again => true.")));
}

void
refuse_if_held(const Job *job, const Instance *instance)
{
	long long	last = instance->last_execution_id;

	if (instance->held != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_HELD),
				 errmsg("execution %lld of job \"%s\" is held: %s", last, job->name, instance->held),
				 errhint("Go on with stride.restart_job(%lld), or give it up with stride.abandon_job(%lld).",
						 last, last)));
}

/* What a launch does, given the newest instance that has its parameters. */
static LaunchAction
choose_action(const Launch *launch, const Instance *instance)
{
	LaunchMode	mode = launch->options->mode;
	bool		may_begin = mode == LAUNCH_AGAIN || (mode == LAUNCH_NEXT && !launch->arguments->gives_identity);

	if (instance == NULL)
		return BEGIN_INSTANCE;
	if (mode != LAUNCH_START && status_is_running(instance->status))
		return USE_LAST_EXECUTION;
	if (mode != LAUNCH_START && instance->status == STRIDE_COMPLETED)
		return may_begin ? BEGIN_INSTANCE : USE_LAST_EXECUTION;
	if (mode == LAUNCH_MISSING && instance->status == STRIDE_ABANDONED)
		return USE_LAST_EXECUTION;
	if (may_begin && instance->status == STRIDE_ABANDONED)
		return BEGIN_INSTANCE;

	/* A hold stops every launch, except that start_job goes on with an instance that was stopped. */
	if (mode != LAUNCH_START || instance->status == STRIDE_FAILED)
		refuse_if_held(launch->job, instance);
	if (may_begin && !launch->definition->restartable)
		return BEGIN_INSTANCE;
	refuse_unless_restartable(launch, instance);
	return RESTART_INSTANCE;
}

static Launch
begin_launch(const Job *job, const LaunchOptions *options)
{
	check_owner_can_connect(job);
	return (Launch) {job, job_load_definition(job->definition_id), NULL, options};
}

static void
resolve_arguments(Launch *launch, Jsonb *params)
{
	RoleScope	scope;

	role_scope_begin(&scope, launch->job->owner, launch->definition->search_path);
	launch->arguments = arguments_resolve(launch->definition, params, launch->job);
	role_scope_end(&scope);
}

static void
resolve_last_arguments(Launch *launch, const Instance *instance)
{
	resolve_arguments(launch, declared_values(launch->definition,
											  execution_find(instance->last_execution_id)->params));
}

/* Returns 0 if another session has just begun the same instance. */
static int64
create_execution(const Launch *launch, Instance *instance)
{
	Execution	execution = {
		.job_id = launch->job->id, .definition_id = launch->job->definition_id,
		.parent_id = launch->options->parent_id, .deadline = launch->options->stop_at,
		.params = arguments_values(launch->definition, launch->arguments, instance->defaults)
	};
	RoleScope	scope;

	role_scope_begin(&scope, launch->job->owner, launch->definition->search_path);
	validate_arguments(launch->definition, execution.params);
	role_scope_end(&scope);

	instance->last_execution_id = execution.id = execution_next_id();
	instance->defaults = json_merge(launch->arguments->defaults, instance->defaults);
	if (instance->id != 0)
		instance_update(instance);
	else if (!instance_insert(instance))
		return 0;
	execution.instance_id = instance->id;
	return execution_submit(launch->job, &execution);
}

static int64
begin_instance(const Launch *launch, const Instance *newest, const Instance *newest_in_series)
{
	return create_execution(launch, &(Instance) {
		.job_id = launch->job->id, .key = launch->arguments->key, .run = newest ? newest->run + 1 : 1,
		.series = launch->arguments->series, .series_run = newest_in_series ? newest_in_series->series_run + 1 : 1,
		.params = launch->arguments->identity, .settings = session_capture(),
		.caller_settings = launch->options->caller_settings
	});
}

/* The notice is for a caller who expects the work to start from the top. */
static int64
resume_instance(const Launch *launch, Instance *instance)
{
	long long	last = instance->last_execution_id;
	const char *progress = progress_of_instance(instance->id);
	int64		id = create_execution(launch, instance);

	ereport(NOTICE,
			(errmsg("resuming job \"%s\" where execution %lld ended", job_shown_name(launch->job), last),
			 progress ? errdetail_internal("%s", progress) : errdetail("No step had begun.")));
	return id;
}

static bool
is_unfinished(const Instance *instance)
{
	return instance != NULL && !status_is_closed(instance->status);
}

static bool
has_values(const Instance *instance, Jsonb *values)
{
	Jsonb	   *own = json_merge(instance->defaults, instance->params);

	foreach_ptr(char, name, json_keys(values))
	{
		if (json_member(values, name) == NULL ? json_member(own, name) != NULL :
			!json_equal(json_child(values, name), json_child(own, name)))
			return false;
	}
	return true;
}

/*
 * A default such as now() gives every launch other values, and so another key.
 * The launch still means the instance before it in its series, if that is
 * unfinished; otherwise no launch could ever go on with that one.
 */
static Instance *
find_instance(const Launch *launch, Instance *previous)
{
	const Arguments *arguments = launch->arguments;
	Instance   *exact = instance_find_newest(launch->job->id, &arguments->key);
	LaunchMode	mode = launch->options->mode;

	if (previous == NULL || is_unfinished(exact))
		return exact;

	/* Its key was made when other parameters identified an instance. */
	if (exact == NULL && has_values(previous, arguments->beyond_series))
		return previous;
	if (memcmp(&arguments->key, &arguments->series, UUID_LEN) == 0)
		return exact;
	if (mode == LAUNCH_MISSING)
		return previous;
	if (status_is_running(previous->status))
		return mode == LAUNCH_START ? exact : previous;
	return is_unfinished(previous) && (launch->definition->restartable || previous->held != NULL) ? previous : exact;
}

int64
job_launch(const Job *job, Jsonb *params, const LaunchOptions *options)
{
	Launch		launch = begin_launch(job, options);
	int64		id = 0;

	resolve_arguments(&launch, params);
	while (id == 0)
	{
		Instance   *previous = instance_find_newest_in_series(job->id, &launch.arguments->series);
		Instance   *instance = find_instance(&launch, previous);
		LaunchAction action = choose_action(&launch, instance);

		/* Only a restart locks: a running job may hold its instance's row for long. */
		CHECK_FOR_INTERRUPTS();
		if (action == USE_LAST_EXECUTION)
			id = instance->last_execution_id;
		else if (action == BEGIN_INSTANCE)
			id = begin_instance(&launch, instance, previous);
		else if ((instance = instance_lock(instance->id)) != NULL && choose_action(&launch, instance) == RESTART_INSTANCE)
			id = resume_instance(&launch, instance);
	}
	return id;
}

int64
instance_restart(const Job *job, Instance *instance, const LaunchOptions *options)
{
	Launch		launch = begin_launch(job, options);

	refuse_unless_restartable(&launch, instance);
	resolve_last_arguments(&launch, instance);
	return resume_instance(&launch, instance);
}

int64
instance_replay(const Job *job, const Instance *instance, int64 replay_of, TimestampTz stop_at)
{
	Launch		launch = begin_launch(job, &(LaunchOptions) {0});

	resolve_last_arguments(&launch, instance);
	return execution_submit(job, &(Execution) {
		.id = execution_next_id(), .job_id = job->id, .instance_id = instance->id,
		.definition_id = job->definition_id, .replay_of = replay_of, .deadline = stop_at,
		.params = arguments_values(launch.definition, launch.arguments, instance->defaults)
	});
}
