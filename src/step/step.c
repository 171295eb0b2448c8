/*
 * step.c
 *		One attempt at a step, from its first record to its last.
 *
 * Every step is stored as one or more partitions.  The worker that runs the
 * step claims them one by one, and so do any helpers that the launcher can
 * spare; no helper is ever needed to finish.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/transaction.h"
#include "definition/transitions.h"
#include "shmem/slots.h"
#include "step/crash_safety.h"
#include "step/listeners.h"
#include "step/lock_wait.h"
#include "step/retry.h"
#include "step/session.h"
#include "step/step.h"
#include "step/team.h"
#include "step/transaction.h"

/* A step plans again when a first chunk shows that its functions use other tables.  That may take a few rounds. */
#define MAX_PLANS 4

/* What this file knows of an attempt, beyond what its kind sees. */
typedef struct StepState
{
	StepRun		run;
	const StepAttempt *resumed;
	const ParkedStep *parked;	/* until it has gone back to its partition */
	bool		is_planned;
	bool		changed_kind;	/* since the attempt that it resumes */
	Outcome		outcome;
} StepState;

/* Runs an action within a new StepRun.  Nothing that it allocates is kept but the outcome. */
static void
work_in_step(StepState *state, JobRun *job, const StepDefinition *definition,
			 const StepAttempt *attempt, Action action)
{
	MemoryContext caller;

	state->run = (StepRun) {
		.job = job, .outer = running_step ? running_step : job->job_step,
		.definition = definition, .type = step_type_of(definition), .id = attempt->id,
		.first_id = attempt->first_id, .total = -1, .history = job->history,
		.has_external_effects = attempt->has_external_effects,
		.context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride step", ALLOCSET_DEFAULT_SIZES),
	};
	caller = MemoryContextSwitchTo(state->run.context);
	state->run.params = state->run.own_params = bindings_copy(job->params);
	my_slot->step_id = attempt->id;
	my_slot->chunk_size = 0;
	state->run.footprint = footprint_create();
	footprint_watch(state->run.footprint);
	PG_TRY();
	{
		run_within(job, &state->run, action, state);
	}
	PG_FINALLY();
	{
		my_slot->step_id = state->run.outer ? state->run.outer->id : 0;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	state->outcome = outcome_copy(&state->outcome);
	MemoryContextDelete(state->run.context);
}

static bool
is_cancel(const ErrorData *error)
{
	return error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED && !error_is_timeout(error);
}

Outcome
outcome_of_error(JobRun *job, ErrorData *error)
{
	/* The steps that it has not got back into must end too, and only a sweep records that. */
	if (is_returning_to_step)
		ReThrowError(error);
	if (error->sqlerrcode == ERRCODE_STRIDE_STOPPED && stop_is_due(job))
		return (Outcome) {STRIDE_STOPPED};
	if (is_cancel(error))
	{
		if (stop_is_due(job))
			return (Outcome) {STRIDE_STOPPED};
		bookkeeping_begin();
		execution_hold(job->execution->id, "cancelled by an operator");
		bookkeeping_commit(COMMIT_ASYNC);
	}
	return (Outcome) {STRIDE_FAILED, NULL, error};
}

static void
run_claimed_partition(void *arg)
{
	StepState  *state = arg;

	state->outcome = (Outcome) {state->run.type->run(&state->run)};
}

static void
run_partition(StepState *state)
{
	StepRun    *step = &state->run;
	Partition  *partition = step->partition;
	ErrorData  *error = try_at_top_level(run_claimed_partition, state);

	if (error != NULL)
	{
		if (partition->params != NULL)
			error_add_context(error, psprintf("partition %s", json_to_string(partition->params)));
		state->outcome = outcome_of_error(step->job, error);
	}
	meter_take(&step->meter, &partition->counters);
	meter_switch(&step->meter, ACTIVITY_NONE);
	step->can_hand_back = step->can_park = step->reader_needs_process = step->was_parked = false;
	step->tries = (Tries) {0};
	step->parked_within = NULL;
	if (state->outcome.status == STRIDE_STARTING)
		step_hand_back_partition(step);
	else if (state->outcome.status != STRIDE_COMPLETED)
	{
		bookkeeping_begin();
		partition_end(partition, &state->outcome);

		/*
		 * After one range has failed, no other begins.  A partitioner's rows and
		 * a split's flows are independent, so only an operator's cancel stops them.
		 */
		if ((partition->params == NULL && !step->type->always_plans) || is_cancel(error))
			partitions_stop_unclaimed(step->id);
		bookkeeping_commit(COMMIT_ASYNC);
	}
	if (step->params != step->own_params)
	{
		step->params = step->own_params;
		step->listeners = NULL;
	}

	/* An error may have left the worker idle. */
	if (state->outcome.status == STRIDE_FAILED)
		step_end_idle(step);
}

/* Even if the job is to stop, since the partition must record that. */
static void
return_to_partition(StepState *state)
{
	StepRun    *step = &state->run;
	const ParkedStep *parked = state->parked;

	state->parked = NULL;
	step->workers = parked->workers;
	step->is_shared = parked->is_shared;
	step->tries = parked->tries;
	if (parked->partition != 0)
	{
		bookkeeping_begin();
		step->partition = partition_find(step->id, parked->partition);
		bookkeeping_commit(COMMIT_ASYNC);
	}
	is_returning_to_step = parked[1].id != 0;
	if (step->partition == NULL)
		return;
	if (is_returning_to_step)
		step->parked_within = &parked[1];
	else
		step->meter.spent.n[COUNT_WAIT_US] = my_slot->parked_us;
	step->was_parked = true;
	run_partition(state);
	step->partition = NULL;
}

static void
take_partitions(StepState *state)
{
	StepRun    *step = &state->run;
	MemoryContext context = AllocSetContextCreate(step->context, "pg_stride partition", ALLOCSET_DEFAULT_SIZES);
	int			last_number = 0;

	MemoryContextSwitchTo(context);
	if (state->parked != NULL)
		return_to_partition(state);
	while (!stop_is_due(step->job) && !helper_must_leave(step->id))
	{
		bookkeeping_begin();
		step->partition = partition_claim(step->id, last_number);

		/* One that has been handed back may have a lower number. */
		if (step->partition == NULL && (step->is_shared || state->outcome.status == STRIDE_STARTING) && last_number > 0)
			step->partition = partition_claim(step->id, 0);
		if (step->partition != NULL)
			slot_set_unfinished(true);
		bookkeeping_commit(COMMIT_ASYNC);
		if (step->partition == NULL)
			break;

		/* A leader that was parked while it waited for its helpers has no slot yet. */
		step_end_idle(step);
		last_number = step->partition->number;
		run_partition(state);
		step->partition = NULL;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(step->context);
	MemoryContextDelete(context);
}

static void
plan_in_transaction(void *arg)
{
	StepRun    *step = arg;

	step_transaction_begin(step);
	step_yield(step, YIELD_FOR_TABLES, NULL);
	meter_switch(&step->meter, ACTIVITY_READ);
	partitions_store(step->id, step->job->execution->job_id,
					 step->type->plan ? step->type->plan(step) : list_make1(partition_create(NULL, NULL)));
	step_set_planned(step->id, step->total);
	step_transaction_commit(step);
}

/* A job may park, and come back, while it waits for a table here.  Returns false if it is to stop. */
static bool
make_plan(StepState *state)
{
	StepRun    *step = &state->run;
	bool		is_made;

	if (state->parked != NULL)
		step->tries = state->parked->tries;
	state->parked = NULL;
	is_returning_to_step = false;
	step->can_park = true;
	is_made = step_end_idle(step) && run_with_retry(step, plan_in_transaction, step);
	step->can_park = false;
	step->tries = (Tries) {0};
	return is_made;
}

static Outcome
run_partitions(StepState *state)
{
	StepRun    *step = &state->run;
	Outcome		outcome;

	if (!state->is_planned && !make_plan(state))
		return (Outcome) {STRIDE_STOPPED};
	step->workers = 0;
	step->is_shared = false;
	do
		take_partitions(state);
	while (step->is_shared && step_await_helpers(step));

	bookkeeping_begin();
	if ((outcome = partitions_outcome(step->id)).status != STRIDE_COMPLETED)
		partitions_stop_unclaimed(step->id);
	bookkeeping_commit(COMMIT_ASYNC);
	return outcome;
}

/* A checkpoint that no longer fits does not matter if nothing was done under it. */
static bool
can_start_afresh(StepState *state)
{
	bool		discarded;

	if (state->outcome.error == NULL || state->outcome.error->sqlerrcode != ERRCODE_STRIDE_BAD_CHECKPOINT)
		return false;
	bookkeeping_begin();
	if (step_has_changed_nothing(state->run.id))
		step_forget_counts(state->run.id);
	discarded = step_discard_plan(state->run.id);
	bookkeeping_commit(COMMIT_ASYNC);
	return discarded;
}

static void
check_resumable(StepState *state)
{
	const StepAttempt *resumed = state->resumed;

	bookkeeping_begin();
	check_unlogged_survived(resumed);

	/* The user may have corrected its tables or its SQL.  If it has committed nothing, it can plan anew. */
	if (state->is_planned && (state->changed_kind || state->run.type->plans_from_data) && step_discard_plan(state->run.id))
		state->is_planned = false;
	if (state->is_planned && state->changed_kind)
		report_unfit_checkpoint(psprintf("The step was begun as a %s step.", resumed->kind));
	bookkeeping_commit(COMMIT_ASYNC);
}

static void
notify_before_step(void *step)
{
	notify_in_transaction(step, EVENT_BEFORE_STEP, NULL);
}

static void
run_body(void *arg)
{
	StepState  *state = arg;
	StepRun    *step = &state->run;

	session_prepare(step->job, step);
	step_note_settings(step);
	if (state->resumed != NULL)
		check_resumable(state);
	state->outcome = (Outcome) {STRIDE_STOPPED};
	if (state->parked == NULL && !run_with_retry(step, notify_before_step, step))
		return;
	state->outcome = run_partitions(state);
	for (int plans = 1; plans < MAX_PLANS && can_start_afresh(state); plans++)
	{
		state->is_planned = false;
		state->outcome = run_partitions(state);
	}
}

static void
record_end(StepState *state)
{
	Outcome    *outcome = &state->outcome;
	const Transition *transition;
	bool		stops_flow;

	if (outcome->status == STRIDE_COMPLETED)
		outcome->exit_code = step_exit_code(state->run.id);
	transition = outcome->status == STRIDE_STOPPED ? NULL :
		find_transition(state->run.definition, outcome_exit_code(outcome), outcome->status == STRIDE_FAILED);
	stops_flow = transition != NULL && transition->kind == TRANSITION_STOP;
	step_end(state->run.id, outcome, stops_flow);

	/* The hold commits with the step's end, or else a resume after a crash would go past the stop. */
	if (stops_flow)
		execution_hold(state->run.job->execution->id, "stopped by a transition");
}

/* In one transaction, so that the listener runs once for an end that is recorded. */
static void
notify_and_record_end(void *arg)
{
	StepState  *state = arg;
	StepRun    *step = &state->run;
	Jsonb	   *fields;

	step_transaction_begin(step);
	if (state->outcome.status == STRIDE_COMPLETED)
		state->outcome.exit_code = step_exit_code(step->id);
	fields = json_merge(outcome_fields(&state->outcome), step_counts(step->id));
	notify_step_listeners(step, EVENT_AFTER_STEP, fields);
	if (state->outcome.status == STRIDE_COMPLETED)
		notify_step_listeners(step, EVENT_ON_COMPLETION, fields);
	record_end(state);
	step_transaction_commit_durably(step);
}

/* The steps within a split or a job step have left their own settings behind. */
static void
end_with_listener(void *arg)
{
	StepState  *state = arg;

	session_prepare(state->run.job, &state->run);
	if (!run_with_retry(&state->run, notify_and_record_end, state))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_STOPPED),
				 errmsg("job was stopped before the listener for after_step could be tried again")));
}

static void
name_step_in_error(const StepRun *step, ErrorData *error)
{
	if (error != NULL)
		error_add_context(error, describe_step(step->job->definition, step->definition));
}

static void
finish(StepState *state)
{
	StepRun    *step = &state->run;

	name_step_in_error(step, state->outcome.error);
	step->can_park = false;
	step->tries = (Tries) {0};

	/* The cancel of an immediate stop has done its work, or has come too late. */
	if (my_slot->stop)
		QueryCancelPending = false;
	if (step_listens(step, EVENT_AFTER_STEP) || step_listens(step, EVENT_ON_COMPLETION))
	{
		ErrorData  *error = try_at_top_level(end_with_listener, state);

		if (error == NULL)
			return;
		name_step_in_error(step, error);
		if (state->outcome.status == STRIDE_COMPLETED)
			state->outcome = outcome_of_error(step->job, error);
		else
			log_secondary_error(error);
	}
	bookkeeping_begin();
	record_end(state);
	bookkeeping_commit(COMMIT_DURABLE);
}

static void
lead(void *arg)
{
	StepState  *state = arg;
	ErrorData  *error = try_at_top_level(run_body, state);

	if (error != NULL)
		state->outcome = outcome_of_error(state->run.job, error);
	finish(state);
}

static bool
has_external_effects(const StepDefinition *definition, const StepType *type)
{
	return json_bool(definition->options, "external_effects",
					 type->has_external_effects != NULL && type->has_external_effects(definition));
}

Outcome
step_run(JobRun *job, const StepDefinition *definition,
		 const StepAttempt *resumed, int64 visit, StepAttempt **attempt)
{
	const StepType *type = step_type_of(definition);
	StepState	state = {.resumed = resumed, .changed_kind = resumed != NULL && step_type_named(resumed->kind) != type};

	bookkeeping_begin();
	*attempt = step_insert(job->execution, definition->name, type->kind,
						   has_external_effects(definition, type), resumed);
	if (visit != 0)
		step_set_visit(*attempt, visit);
	state.is_planned = resumed != NULL && (*attempt)->is_planned && (!type->always_plans || state.changed_kind);
	if (state.is_planned)
		partitions_inherit((*attempt)->id, resumed->id);

	/* After a crash it must be known that the effects may have begun. */
	bookkeeping_commit((*attempt)->has_external_effects ? COMMIT_DURABLE : COMMIT_ASYNC);

	work_in_step(&state, job, definition, *attempt, lead);
	return state.outcome;
}

Outcome
step_continue(JobRun *job, const StepDefinition *definition, const StepAttempt *attempt,
			  const ParkedStep *parked)
{
	StepState	state = {.parked = parked, .is_planned = attempt->is_planned};

	work_in_step(&state, job, definition, attempt, lead);
	return state.outcome;
}

static void
help(void *arg)
{
	StepState  *state = arg;

	state->run.is_shared = true;
	session_prepare(state->run.job, &state->run);
	step_note_settings(&state->run);
	take_partitions(state);

	/* Each partition has recorded its own outcome, whose memory has gone. */
	state->outcome = (Outcome) {STRIDE_COMPLETED};
}

void
step_help(JobRun *job, const StepDefinition *definition, const StepAttempt *attempt,
		  const ParkedStep *parked)
{
	work_in_step(&(StepState) {.parked = parked}, job, definition, attempt, help);
}
