/*
 * execution.c
 *		Running one execution of a job, from its claim to its end.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/transaction.h"
#include "definition/parse.h"
#include "job/abandon.h"
#include "job/arguments.h"
#include "job/catch_up.h"
#include "job/define.h"
#include "job/execution.h"
#include "job/flow.h"
#include "job/step_types.h"
#include "pg_stride.h"
#include "query/monitoring.h"
#include "replay/execution.h"
#include "repository/history.h"
#include "repository/instances.h"
#include "repository/one_offs.h"
#include "shmem/slots.h"
#include "step/listeners.h"
#include "step/session.h"
#include "step/step.h"

typedef struct JobLife
{
	JobRun		run;
	const ParkedStep *parked;	/* where it goes on, or NULL */
	Outcome		outcome;
} JobLife;

typedef struct Help
{
	const StepAttempt *attempt;
	const ParkedStep *parked;
} Help;

static void
begin_job_transaction(void)
{
	transaction_begin(DefaultXactIsoLevel, StatementTimeout);
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit_job_transaction(Durability durability)
{
	PopActiveSnapshot();
	transaction_commit(durability);
}

/* In a bookkeeping transaction. */
static Instance *
load_job(JobRun *job)
{
	Instance   *instance = instance_find(job->execution->instance_id);

	job->definition = job_load_definition(job->execution->definition_id);
	job->settings = instance->settings;
	job->launched_at = instance->created_at;
	return instance;
}

static void
bind_parameters(JobRun *job)
{
	Bindings   *params;

	session_prepare(job, NULL);
	begin_job_transaction();
	definition_apply_params(job->definition, job->execution->params);
	if (job->execution->replay_of != 0)
		replay_adapt_definition(job->definition);
	params = parameter_bindings(job->definition, job->execution->params);
	commit_job_transaction(COMMIT_ASYNC);
	job->params = params;
}

/* 0 stands for no deadline. */
static TimestampTz
earlier_deadline(TimestampTz a, TimestampTz b)
{
	return a == 0 || (b != 0 && b < a) ? b : a;
}

/* The earliest of stop_at, max_runtime and, for a job step's execution, its parent's deadline. */
static void
set_deadline(JobRun *job, const JobRun *parent)
{
	Execution  *execution = job->execution;
	TimestampTz deadline = earlier_deadline(execution->deadline, parent ? parent->execution->deadline : 0);

	if (job->definition->max_runtime_ms > 0)
		deadline = earlier_deadline(deadline,
									TimestampTzPlusMilliseconds(execution->started_at, job->definition->max_runtime_ms));
	if (deadline != execution->deadline)
		execution_set_deadline(execution, deadline);
}

static void
run_body(void *arg)
{
	JobLife    *life = arg;
	JobRun	   *job = &life->run;

	bind_parameters(job);
	if (life->parked == NULL && job->definition->listeners[EVENT_BEFORE_JOB] != NIL)
	{
		begin_job_transaction();
		notify_job_listeners(job, EVENT_BEFORE_JOB, NULL);
		commit_job_transaction(COMMIT_ASYNC);
	}
	life->outcome = job->execution->replay_of != 0 ? replay_run(job) :
		flow_run(job, job->definition->flow, 0, life->parked);
}

/* Only a stop for lack of time leaves the job for the scheduler to go on with. */
static void
record_end(JobLife *life)
{
	/* A call of catch_up may have changed its plan until now. */
	const Execution *latest = execution_lock(life->run.execution->id);

	execution_end(life->run.execution->id, &life->outcome,
				  life->outcome.status == STRIDE_STOPPED && my_slot->stop ? HELD_BY_OPERATOR : NULL);

	/* The flow may have gone on from a step that failed. */
	if (life->outcome.status == STRIDE_COMPLETED && life->run.execution->replay_of == 0)
		abandon_unfinished_steps(life->run.execution->instance_id, GetUserId());
	forget_caller_settings(life->run.execution->instance_id);
	if (life->outcome.status == STRIDE_COMPLETED && latest->catch_up != NULL && latest->status != STRIDE_STOPPING)
		catch_up_go_on(latest);
}

/* In one transaction, so that the listener runs once for an end that is recorded. */
static void
notify_and_record_end(void *arg)
{
	JobLife    *life = arg;

	session_prepare(&life->run, NULL);
	begin_job_transaction();
	notify_job_listeners(&life->run, EVENT_AFTER_JOB, outcome_fields(&life->outcome));
	record_end(life);
	commit_job_transaction(COMMIT_DURABLE);
}

static void
finish(JobLife *life)
{
	JobRun	   *job = &life->run;

	if (my_slot->stop)
		QueryCancelPending = false;
	if (job->definition->listeners[EVENT_AFTER_JOB] != NIL && job->params != NULL)
	{
		ErrorData  *error = try_at_top_level(notify_and_record_end, life);

		if (error == NULL)
			return;
		if (life->outcome.status == STRIDE_COMPLETED)
			life->outcome = outcome_of_error(job, error);
		else
			log_secondary_error(error);
	}
	bookkeeping_begin();
	record_end(life);
	bookkeeping_commit(COMMIT_DURABLE);
}

static void
log_end(const JobRun *job, const Outcome *outcome)
{
	const ErrorData *error = outcome->error;

	/* This becomes the entry's STATEMENT line. */
	debug_query_string = failed_statement(error);
	ereport(LOG,
			(errmsg("pg_stride job \"%s\", execution %lld, ended %s", job->definition->name,
					(long long) job->execution->id, status_name(outcome->status)),
			 error ? errdetail_internal("%s: %s", unpack_sql_state(error->sqlerrcode), error->message) : 0));
	debug_query_string = NULL;
}

static void
run_to_end(void *arg)
{
	JobLife    *life = arg;
	ErrorData  *error = try_at_top_level(run_body, life);

	if (error != NULL)
		life->outcome = outcome_of_error(&life->run, error);
	finish(life);
}

static void
trim_history(void *instance)
{
	bookkeeping_begin();
	history_trim(instance, stride_history_runs);
	bookkeeping_commit(COMMIT_ASYNC);
}

static void
see_through(JobLife *life, Instance *instance)
{
	life->run.job_step = running_step;
	run_within(&life->run, NULL, run_to_end, life);
	log_end(&life->run, &life->outcome);
	announce_change();

	/* A trim reads all the runs that it keeps, so it is done only now and then. */
	if (stride_history_runs > 0 && instance->series_run % Max(stride_history_runs / 20, 1) == 0)
		log_secondary_error(try_at_top_level(trim_history, instance));
}

Outcome
execution_run(int64 id)
{
	JobLife		life = {0};
	Instance   *instance = NULL;

	/* Durably, or a job that crashes the server would be started again and again. */
	bookkeeping_begin();
	if ((life.run.execution = execution_claim(id, GetAuthenticatedUserId())) != NULL)
	{
		instance = load_job(&life.run);
		set_deadline(&life.run, running_job);
	}
	bookkeeping_commit(COMMIT_DURABLE);
	if (instance == NULL)
		return (Outcome) {STRIDE_STOPPED};

	see_through(&life, instance);
	return life.outcome;
}

Outcome
execution_continue(const ParkedStep *parked)
{
	JobLife		life = {.parked = parked};
	Instance   *instance;

	bookkeeping_begin();
	life.run.execution = execution_find(step_find(parked->id)->job_execution_id);
	instance = load_job(&life.run);
	bookkeeping_commit(COMMIT_ASYNC);
	see_through(&life, instance);
	return life.outcome;
}

static void
help_with_step(void *arg)
{
	const Help *help = arg;
	const StepDefinition *step;

	bind_parameters(running_job);
	step = definition_find_step(running_job->definition, help->attempt->name);
	step_help(running_job, step, step_type_of(step), help->attempt, help->parked);
}

void
execution_help(int64 step_id, const ParkedStep *parked)
{
	JobRun		job = {0};
	Help		help = {.parked = parked};

	bookkeeping_begin();
	help.attempt = step_find(step_id);
	job.execution = execution_find(help.attempt->job_execution_id);
	load_job(&job);
	bookkeeping_commit(COMMIT_ASYNC);

	run_within(&job, NULL, help_with_step, &help);
}
