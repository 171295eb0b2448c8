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
#include "pg_stride.h"
#include "query/monitoring.h"
#include "replay/execution.h"
#include "repository/history.h"
#include "repository/instances.h"
#include "repository/one_offs.h"
#include "repository/shrink.h"
#include "shmem/slots.h"
#include "step/listeners.h"
#include "step/session.h"
#include "step/step.h"

typedef struct ExecutionState
{
	JobRun		run;
	const ParkedStep *parked;	/* where it goes on, or NULL */
	Outcome		outcome;
} ExecutionState;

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
	ExecutionState *state = arg;
	JobRun	   *job = &state->run;

	bind_parameters(job);
	if (state->parked == NULL && job->definition->listeners[EVENT_BEFORE_JOB] != NIL)
	{
		begin_job_transaction();
		notify_job_listeners(job, EVENT_BEFORE_JOB, NULL);
		commit_job_transaction(COMMIT_ASYNC);
	}
	state->outcome = job->execution->replay_of != 0 ? replay_run(job, state->parked) :
		flow_run(job, job->definition->flow, 0, state->parked);
}

/* An operator's stop holds the job.  One by stop_at or max_runtime does not, so that the next launch goes on. */
static void
record_end(ExecutionState *state)
{
	/* Read it again, since a call of catch_up may have given it another plan while it ran. */
	const Execution *latest = execution_lock(state->run.execution->id);

	execution_end(state->run.execution->id, &state->outcome,
				  state->outcome.status == STRIDE_STOPPED && my_slot->stop ? HELD_BY_OPERATOR : NULL);

	/* A transition may have led on from a step that failed, whose unfinished work will now never be resumed. */
	if (state->outcome.status == STRIDE_COMPLETED && state->run.execution->replay_of == 0)
		abandon_unfinished_steps(state->run.execution->instance_id, GetUserId());
	forget_caller_settings(state->run.execution->instance_id);
	if (state->outcome.status == STRIDE_COMPLETED && latest->catch_up != NULL && latest->status != STRIDE_STOPPING)
		catch_up_go_on(latest);
}

/* In one transaction, so that the listener runs once for an end that is recorded. */
static void
notify_and_record_end(void *arg)
{
	ExecutionState *state = arg;

	session_prepare(&state->run, NULL);
	begin_job_transaction();
	notify_job_listeners(&state->run, EVENT_AFTER_JOB, outcome_fields(&state->outcome));
	record_end(state);
	commit_job_transaction(COMMIT_DURABLE);
}

/* Nobody asked for this stop, so it must not pass unnoticed. */
static void
fail_if_evicted(Outcome *outcome)
{
	ErrorData  *error = eviction_error();

	if (error != NULL && outcome->status == STRIDE_STOPPED)
		*outcome = (Outcome) {STRIDE_FAILED, NULL, error};
}

static void
finish(ExecutionState *state)
{
	JobRun	   *job = &state->run;

	if (my_slot->stop)
		QueryCancelPending = false;
	fail_if_evicted(&state->outcome);
	if (job->definition->listeners[EVENT_AFTER_JOB] != NIL && job->params != NULL)
	{
		ErrorData  *error = try_at_top_level(notify_and_record_end, state);

		if (error == NULL)
			return;
		if (state->outcome.status == STRIDE_COMPLETED)
			state->outcome = outcome_of_error(job, error);
		else
			log_secondary_error(error);
		fail_if_evicted(&state->outcome);
	}
	bookkeeping_begin();
	record_end(state);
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
	ExecutionState *state = arg;
	ErrorData  *error = try_at_top_level(run_body, state);

	if (error != NULL)
		state->outcome = outcome_of_error(&state->run, error);
	finish(state);
}

static void
trim_history(void *instance)
{
	bookkeeping_begin();
	history_trim(instance, stride_history_runs);
	bookkeeping_commit(COMMIT_ASYNC);
}

static void
shrink_tables(void *arg)
{
	shrink_busy_tables();
}

static void
run_claimed(ExecutionState *state, Instance *instance)
{
	state->run.job_step = running_step;
	run_within(&state->run, NULL, run_to_end, state);
	log_end(&state->run, &state->outcome);
	announce_change();

	/* A trim reads all the runs that it keeps, so it is done only now and then. */
	if (stride_history_runs > 0 && instance->series_run % Max(stride_history_runs / 20, 1) == 0)
		log_secondary_error(try_at_top_level(trim_history, instance));
	if (state->run.job_step == NULL)
		log_secondary_error(try_at_top_level(shrink_tables, NULL));
}

Outcome
execution_run(int64 id)
{
	ExecutionState state = {0};
	Instance   *instance = NULL;

	/* Durably, or a job that crashes the server would be started again and again. */
	bookkeeping_begin();
	if ((state.run.execution = execution_claim(id, GetAuthenticatedUserId())) != NULL)
	{
		instance = job_run_load(&state.run);
		set_deadline(&state.run, running_job);
	}
	bookkeeping_commit(COMMIT_DURABLE);
	if (instance == NULL)
		return (Outcome) {STRIDE_STOPPED};

	run_claimed(&state, instance);
	return state.outcome;
}

Outcome
execution_continue(const ParkedStep *parked)
{
	ExecutionState state = {.parked = parked};
	Instance   *instance;

	bookkeeping_begin();
	state.run.execution = execution_find(step_find(parked->id)->job_execution_id);
	instance = job_run_load(&state.run);
	bookkeeping_commit(COMMIT_ASYNC);
	run_claimed(&state, instance);
	return state.outcome;
}

static void
help_with_step(void *arg)
{
	const Help *help = arg;
	const StepDefinition *step;

	bind_parameters(running_job);
	step = definition_find_step(running_job->definition, help->attempt->name);
	step_help(running_job, step, help->attempt, help->parked);
}

void
execution_help(int64 step_id, const ParkedStep *parked)
{
	JobRun		job = {0};
	Help		help = {.parked = parked};

	bookkeeping_begin();
	help.attempt = step_find(step_id);
	job.execution = execution_find(help.attempt->job_execution_id);
	job_run_load(&job);
	bookkeeping_commit(COMMIT_ASYNC);

	run_within(&job, NULL, help_with_step, &help);
}
