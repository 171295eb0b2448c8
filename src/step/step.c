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

/* A first chunk may show what its functions read, and the next what they write. */
#define MAX_PLANS 4

typedef struct StepLife
{
	StepRun		run;
	const StepAttempt *resumed;
	const ParkedStep *parked;	/* until it has gone back to its partition */
	bool		is_planned;
	bool		changed_kind;	/* since the attempt that it resumes */
	Outcome		outcome;
} StepLife;

/* Runs an action within a new StepRun.  Nothing that it allocates is kept but the outcome. */
static void
work_in_step(StepLife *life, JobRun *job, const StepDefinition *definition, const StepType *type,
			 const StepAttempt *attempt, Action action)
{
	MemoryContext caller;

	life->run = (StepRun) {
		.job = job, .outer = running_step ? running_step : job->job_step,
		.definition = definition, .type = type, .id = attempt->id,
		.first_id = attempt->first_id, .total = -1, .history = job->history,
		.has_external_effects = attempt->has_external_effects,
		.context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride step", ALLOCSET_DEFAULT_SIZES),
	};
	caller = MemoryContextSwitchTo(life->run.context);
	life->run.params = life->run.own_params = bindings_copy(job->params);
	my_slot->step_id = attempt->id;
	my_slot->chunk_size = 0;
	life->run.footprint = footprint_create();
	footprint_watch(life->run.footprint);
	PG_TRY();
	{
		run_within(job, &life->run, action, life);
	}
	PG_FINALLY();
	{
		my_slot->step_id = life->run.outer ? life->run.outer->id : 0;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	life->outcome = outcome_copy(&life->outcome);
	MemoryContextDelete(life->run.context);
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
	StepLife   *life = arg;

	life->outcome = (Outcome) {life->run.type->run(&life->run)};
}

static void
run_partition(StepLife *life)
{
	StepRun    *step = &life->run;
	Partition  *partition = step->partition;
	ErrorData  *error = try_at_top_level(run_claimed_partition, life);

	if (error != NULL)
	{
		if (partition->params != NULL)
			error_add_context(error, psprintf("partition %s", json_to_string(partition->params)));
		life->outcome = outcome_of_error(step->job, error);
	}
	meter_take(&step->meter, &partition->counters);
	meter_switch(&step->meter, ACTIVITY_NONE);
	step->can_hand_back = step->can_park = step->was_parked = false;
	step->parked_within = NULL;
	if (life->outcome.status == STRIDE_STARTING)
		step_hand_back_partition(step);
	else if (life->outcome.status != STRIDE_COMPLETED)
	{
		bookkeeping_begin();
		partition_end(partition, &life->outcome);

		/*
		 * Ranges are one piece of work; a partitioner's rows and a split's
		 * flows are each their own, but an operator's cancel is meant for all.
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
	if (life->outcome.status == STRIDE_FAILED)
		step_end_idle(step);
}

/* Even if the job is to stop, since the partition must record that. */
static void
return_to_partition(StepLife *life)
{
	StepRun    *step = &life->run;
	const ParkedStep *parked = life->parked;

	life->parked = NULL;
	step->workers = parked->workers;
	step->is_shared = parked->is_shared;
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
	run_partition(life);
	step->partition = NULL;
}

static void
take_partitions(StepLife *life)
{
	StepRun    *step = &life->run;
	MemoryContext context = AllocSetContextCreate(step->context, "pg_stride partition", ALLOCSET_DEFAULT_SIZES);
	int			last_number = 0;

	MemoryContextSwitchTo(context);
	if (life->parked != NULL)
		return_to_partition(life);
	while (!stop_is_due(step->job) && !helper_must_leave(step->id))
	{
		bookkeeping_begin();
		step->partition = partition_claim(step->id, last_number);

		/* One that has been handed back may have a lower number. */
		if (step->partition == NULL && (step->is_shared || life->outcome.status == STRIDE_STARTING) && last_number > 0)
			step->partition = partition_claim(step->id, 0);
		if (step->partition != NULL)
			slot_set_unfinished(true);
		bookkeeping_commit(COMMIT_ASYNC);
		if (step->partition == NULL)
			break;

		/* A leader that was parked while it waited for its helpers has no slot yet. */
		step_end_idle(step);
		last_number = step->partition->number;
		run_partition(life);
		step->partition = NULL;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(step->context);
	MemoryContextDelete(context);
}

static void
store_plan(StepLife *life, List *partitions)
{
	partitions_store(life->run.id, life->run.job->execution->job_id, partitions);
	step_set_planned(life->run.id, life->run.total);
}

static void
plan_in_transaction(void *arg)
{
	StepLife   *life = arg;
	StepRun    *step = &life->run;

	step_transaction_begin(step, false);
	watchdog_yield(step_yield_policy(step, YIELD_FOR_TABLES), NULL);
	meter_switch(&step->meter, ACTIVITY_READ);
	store_plan(life, step->type->plan ? step->type->plan(step) : list_make1(partition_create(NULL, NULL)));
	step_transaction_commit(step);
}

/* A job may park, and come back, while it waits for a table here.  Returns false if it is to stop. */
static bool
make_plan(StepLife *life)
{
	StepRun    *step = &life->run;
	bool		is_made;

	life->parked = NULL;
	is_returning_to_step = false;
	step->can_park = true;
	is_made = step_end_idle(step) && run_with_retry(step, plan_in_transaction, life);
	step->can_park = false;
	return is_made;
}

static Outcome
run_partitions(StepLife *life)
{
	StepRun    *step = &life->run;
	Outcome		outcome;

	if (!life->is_planned && !make_plan(life))
		return (Outcome) {STRIDE_STOPPED};
	step->workers = 0;
	step->is_shared = false;
	do
		take_partitions(life);
	while (step->is_shared && step_await_helpers(step));

	bookkeeping_begin();
	if ((outcome = partitions_outcome(step->id)).status != STRIDE_COMPLETED)
		partitions_stop_unclaimed(step->id);
	bookkeeping_commit(COMMIT_ASYNC);
	return outcome;
}

/* A checkpoint that no longer fits does not matter if nothing was done under it. */
static bool
can_start_afresh(StepLife *life)
{
	bool		discarded;

	if (life->outcome.error == NULL || life->outcome.error->sqlerrcode != ERRCODE_STRIDE_BAD_CHECKPOINT)
		return false;
	bookkeeping_begin();
	discarded = step_discard_plan(life->run.id);
	bookkeeping_commit(COMMIT_ASYNC);
	return discarded;
}

static void
check_resumable(StepLife *life)
{
	const StepAttempt *resumed = life->resumed;

	bookkeeping_begin();
	check_unlogged_survived(resumed);

	/* Its tables or its SQL may have been put right, and with nothing committed it loses nothing by starting over. */
	if (life->is_planned && (life->changed_kind || life->run.type->plans_from_data) && step_discard_plan(life->run.id))
		life->is_planned = false;
	if (life->is_planned && life->changed_kind)
		report_unfit_checkpoint(psprintf("The step was begun as a %s step.", resumed->kind));
	bookkeeping_commit(COMMIT_ASYNC);
}

static void
notify_before_step(void *arg)
{
	StepRun    *step = arg;

	step_transaction_begin(step, false);
	notify_step_listeners(step, EVENT_BEFORE_STEP, NULL);
	step_transaction_commit(step);
}

static void
run_body(void *arg)
{
	StepLife   *life = arg;
	StepRun    *step = &life->run;

	session_prepare(step->job, step);
	step_note_settings(step);
	if (life->resumed != NULL)
		check_resumable(life);
	life->outcome = (Outcome) {STRIDE_STOPPED};
	if (life->parked == NULL && step_listens(step, EVENT_BEFORE_STEP) && !run_with_retry(step, notify_before_step, step))
		return;
	life->outcome = run_partitions(life);
	for (int plans = 1; plans < MAX_PLANS && can_start_afresh(life); plans++)
	{
		life->is_planned = false;
		life->outcome = run_partitions(life);
	}
}

static void
record_end(StepLife *life)
{
	Outcome    *outcome = &life->outcome;
	const Transition *transition;
	bool		stops_flow;

	if (outcome->status == STRIDE_COMPLETED)
		outcome->exit_code = step_exit_code(life->run.id);
	transition = outcome->status == STRIDE_STOPPED ? NULL :
		find_transition(life->run.definition, outcome_exit_code(outcome), outcome->status == STRIDE_FAILED);
	stops_flow = transition != NULL && transition->kind == TRANSITION_STOP;
	step_end(life->run.id, outcome, stops_flow);

	/* Held with the step's end, or a resume after a crash would go past the stop. */
	if (stops_flow)
		execution_hold(life->run.job->execution->id, "stopped by a transition");
}

/* In one transaction, so that the listener runs once for an end that is recorded. */
static void
notify_and_record_end(void *arg)
{
	StepLife   *life = arg;
	StepRun    *step = &life->run;
	Jsonb	   *fields;

	step_transaction_begin(step, false);
	if (life->outcome.status == STRIDE_COMPLETED)
		life->outcome.exit_code = step_exit_code(step->id);
	fields = json_merge(outcome_fields(&life->outcome), step_counts(step->id));
	notify_step_listeners(step, EVENT_AFTER_STEP, fields);
	if (life->outcome.status == STRIDE_COMPLETED)
		notify_step_listeners(step, EVENT_ON_COMPLETION, fields);
	record_end(life);
	step_transaction_commit_durably(step);
}

/* The steps within a split or a job step have left their own settings behind. */
static void
end_with_listener(void *arg)
{
	StepLife   *life = arg;

	session_prepare(life->run.job, &life->run);
	if (!run_with_retry(&life->run, notify_and_record_end, life))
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
finish(StepLife *life)
{
	StepRun    *step = &life->run;

	name_step_in_error(step, life->outcome.error);

	/* The cancel of an immediate stop has done its work, or has come too late. */
	if (my_slot->stop)
		QueryCancelPending = false;
	if (step_listens(step, EVENT_AFTER_STEP) || step_listens(step, EVENT_ON_COMPLETION))
	{
		ErrorData  *error = try_at_top_level(end_with_listener, life);

		if (error == NULL)
			return;
		name_step_in_error(step, error);
		if (life->outcome.status == STRIDE_COMPLETED)
			life->outcome = outcome_of_error(step->job, error);
		else
			log_secondary_error(error);
	}
	bookkeeping_begin();
	record_end(life);
	bookkeeping_commit(COMMIT_DURABLE);
}

static void
lead(void *arg)
{
	StepLife   *life = arg;
	ErrorData  *error = try_at_top_level(run_body, life);

	if (error != NULL)
		life->outcome = outcome_of_error(life->run.job, error);
	finish(life);
}

static bool
has_external_effects(const StepDefinition *definition, const StepType *type)
{
	return json_bool(definition->options, "external_effects",
					 type->has_external_effects != NULL && type->has_external_effects(definition));
}

Outcome
step_run(JobRun *job, const StepDefinition *definition, const StepType *type,
		 const StepAttempt *resumed, int64 visit, StepAttempt **attempt)
{
	StepLife	life = {.resumed = resumed, .changed_kind = resumed != NULL && strcmp(resumed->kind, type->kind) != 0};

	bookkeeping_begin();
	*attempt = step_insert(job->execution, definition->name, type->kind,
						   has_external_effects(definition, type), resumed);
	if (visit != 0)
		step_set_visit(*attempt, visit);
	life.is_planned = resumed != NULL && (*attempt)->is_planned && (!type->always_plans || life.changed_kind);
	if (life.is_planned)
		partitions_inherit((*attempt)->id, resumed->id);

	/* After a crash it must be known that the effects may have begun. */
	bookkeeping_commit((*attempt)->has_external_effects ? COMMIT_DURABLE : COMMIT_ASYNC);

	work_in_step(&life, job, definition, type, *attempt, lead);
	return life.outcome;
}

Outcome
step_continue(JobRun *job, const StepDefinition *definition, const StepType *type, const StepAttempt *attempt,
			  const ParkedStep *parked)
{
	StepLife	life = {.parked = parked, .is_planned = attempt->is_planned};

	work_in_step(&life, job, definition, type, attempt, lead);
	return life.outcome;
}

static void
help(void *arg)
{
	StepLife   *life = arg;

	life->run.is_shared = true;
	session_prepare(life->run.job, &life->run);
	step_note_settings(&life->run);
	take_partitions(life);

	/* Each partition has recorded its own outcome, whose memory has gone. */
	life->outcome = (Outcome) {STRIDE_COMPLETED};
}

void
step_help(JobRun *job, const StepDefinition *definition, const StepType *type, const StepAttempt *attempt,
		  const ParkedStep *parked)
{
	work_in_step(&(StepLife) {.parked = parked}, job, definition, type, attempt, help);
}
