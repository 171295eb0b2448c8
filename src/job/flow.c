/*
 * flow.c
 *		Which step runs next.
 *
 * A restart needs no stored position.  It walks the flow from the top: a
 * completed step is passed over and its old exit code chooses the way on, and
 * an unfinished one is resumed.  In a loop, a step's last visit stands only if
 * it is later than the visit that led to it; otherwise it is from the round
 * before, and the step runs again.  An attempt that a restart makes belongs to
 * the visit that it repeats, so that the steps after it stay done.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/transaction.h"
#include "definition/transitions.h"
#include "job/define.h"
#include "job/execution.h"
#include "pg_stride.h"
#include "repository/steps.h"
#include "step/crash_safety.h"
#include "step/step.h"

typedef struct Walk
{
	JobRun	   *job;
	int64		not_before;
	const StepDefinition *step;
	const ParkedStep *parked;	/* where that step goes on, or NULL */
	const StepDefinition *previous;
	int64		previous_visit;
	bool		passed_over;	/* the step was not run this time */
	FlowHistory history;
	int64		attempt_id;		/* of the step */
	Outcome		outcome;		/* of the step */
	ErrorData  *failure;		/* the last that a transition has handled */
	MemoryContext failure_context;
} Walk;

static bool
is_from_earlier_round(const Walk *walk, const StepAttempt *attempt)
{
	if (attempt->id < walk->not_before)
		return true;
	if (walk->previous == NULL)
		return false;
	return attempt->visit <= walk->previous_visit && step_leads_to(walk->step, walk->previous);
}

/*
 * After a crash, a failure that a transition has handled is not tried again.  The
 * step might then succeed, and leave the work along that transition half done.
 */
static bool
failure_stands(const Walk *walk, const StepAttempt *last)
{
	return last->error->sqlerrcode != ERRCODE_STRIDE_INTERRUPTED &&
		execution_resumes(walk->job->execution->id, last->job_execution_id);
}

static bool
can_pass_over(const Walk *walk, const StepDefinition *step, const StepAttempt *last)
{
	const Transition *transition = last->status == STRIDE_FAILED || last->stopped_flow ?
		find_transition(step, last->exit_code, last->status == STRIDE_FAILED) : NULL;

	/* A "stop" transition is taken only once.  A step that failed is then tried again, unless there is a restart_at. */
	if (transition != NULL && transition->kind == TRANSITION_STOP)
		return last->stopped_flow && (last->status == STRIDE_COMPLETED || transition->target != NULL);
	if (transition != NULL && last->status == STRIDE_FAILED)
		return failure_stands(walk, last);
	if (last->status != STRIDE_COMPLETED || step->allow_start_if_complete)
		return false;

	/* A split may have completed around a step that is to run again. */
	foreach_ptr(List, flow, step->flows)
	{
		foreach_ptr(StepDefinition, inner, flow)
		{
			StepAttempt *attempt = step_find_last(walk->job->execution->instance_id, inner->name);

			if (attempt != NULL && attempt->id > last->first_id && !can_pass_over(walk, inner, attempt))
				return false;
		}
	}
	return true;
}

static void
check_start_limit(const Walk *walk)
{
	const StepDefinition *step = walk->step;

	if (step->start_limit > 0 &&
		step_count_starts(walk->job->execution->instance_id, step->name) >= step->start_limit)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_START_LIMIT),
				 errmsg("step \"%s\" has reached its start limit of %d", step->name, step->start_limit),
				 errhint("Raise its start_limit and restart the job, or abandon the instance.")));
}

static void
visit_step(Walk *walk)
{
	StepAttempt *attempt;
	int64		visit;

	bookkeeping_begin();
	attempt = step_find_last(walk->job->execution->instance_id, walk->step->name);
	visit = attempt != NULL && !is_from_earlier_round(walk, attempt) ? attempt->visit : 0;
	walk->passed_over = visit != 0 && can_pass_over(walk, walk->step, attempt);
	if (!walk->passed_over)
		check_start_limit(walk);
	else if (attempt->status == STRIDE_COMPLETED)
		check_unlogged_survived(attempt);
	bookkeeping_commit(COMMIT_ASYNC);

	if (walk->passed_over)
		walk->outcome = (Outcome) {attempt->status, attempt->exit_code, attempt->error};
	else
	{
		bool		resumes = attempt != NULL &&
			(attempt->status != STRIDE_COMPLETED || (visit != 0 && !walk->step->allow_start_if_complete));

		walk->outcome = step_run(walk->job, walk->step,
								 resumes ? attempt : NULL, visit, &attempt);
	}
	walk->previous = walk->step;
	walk->previous_visit = attempt->visit;
	walk->attempt_id = attempt->id;
}

static void
continue_step(Walk *walk)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->failure_context);
	StepAttempt *attempt;

	bookkeeping_begin();
	if (walk->history.failed_step != 0)
		walk->failure = step_find(walk->history.failed_step)->error;
	MemoryContextSwitchTo(caller);
	attempt = step_find(walk->parked->id);
	bookkeeping_commit(COMMIT_ASYNC);

	walk->previous = walk->step = definition_find_step(walk->job->definition, attempt->name);
	walk->outcome = step_continue(walk->job, walk->step, attempt, walk->parked);
	walk->previous_visit = attempt->visit;
	walk->attempt_id = attempt->id;
	walk->parked = NULL;
}

static ErrorData *
error_of_fail_transition(const Walk *walk)
{
	if (walk->failure != NULL)
		return walk->failure;
	return error_create(ERRCODE_STRIDE_FLOW_FAILED,
						psprintf("step \"%s\" ended with exit code \"%s\", which fails the job",
								 walk->step->name, outcome_exit_code(&walk->outcome)),
						NULL,
						walk->step->allow_start_if_complete ? NULL :
						"A restart keeps that exit code, unless the step is given allow_start_if_complete.");
}

static void
keep_failure(Walk *walk)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->failure_context);

	MemoryContextReset(walk->failure_context);
	walk->failure = outcome_copy(&walk->outcome).error;
	walk->history.failed_step = walk->attempt_id;
	MemoryContextSwitchTo(caller);
}

/* Moves to the next step; if there is none, the walk's outcome is the flow's. */
static void
follow_transition(Walk *walk)
{
	Outcome    *outcome = &walk->outcome;
	bool		failed = outcome->status == STRIDE_FAILED;
	const Transition *transition = outcome->status == STRIDE_STOPPED ? NULL :
		find_transition(walk->step, outcome_exit_code(outcome), failed);
	const StepDefinition *next = NULL;

	if (failed && outcome->error != NULL)
		keep_failure(walk);
	walk->history.had_skips |= strcmp(outcome_exit_code(outcome), EXIT_CODE_WITH_SKIPS) == 0;

	if (transition == NULL)
		next = outcome->status == STRIDE_COMPLETED ? walk->step->following : NULL;
	else if (transition->kind == TRANSITION_FAIL)
		*outcome = (Outcome) {STRIDE_FAILED, NULL, error_of_fail_transition(walk)};
	else if (transition->kind == TRANSITION_STOP && !walk->passed_over)
		*outcome = (Outcome) {STRIDE_STOPPED, NULL, outcome->error};
	else
	{
		next = transition->target;
		if (next == NULL && transition->kind == TRANSITION_STOP)
			next = walk->step->following;
		if (failed)
			*outcome = (Outcome) {STRIDE_COMPLETED};
	}
	if (next == NULL && transition != NULL && transition->exit_code != NULL &&
		(transition->kind != TRANSITION_STOP || !walk->passed_over))
		outcome->exit_code = transition->exit_code;
	walk->step = next;
}

Outcome
flow_run(JobRun *job, List *flow, int64 not_before, const ParkedStep *parked)
{
	Walk		walk = {job, not_before, linitial(flow), parked, .history = parked ? parked->history : (FlowHistory) {0}};
	MemoryContext visit_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride visit",
														ALLOCSET_DEFAULT_SIZES);

	walk.failure_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride failure", ALLOCSET_SMALL_SIZES);
	while (walk.step != NULL)
	{
		MemoryContext caller;

		CHECK_FOR_INTERRUPTS();

		/* A parked step must still record its own end. */
		if (walk.parked == NULL && stop_is_due(walk.job))
			return (Outcome) {STRIDE_STOPPED};
		MemoryContextReset(visit_context);
		caller = MemoryContextSwitchTo(visit_context);
		walk.job->history = walk.history;
		if (walk.parked != NULL)
			continue_step(&walk);
		else
			visit_step(&walk);
		follow_transition(&walk);
		MemoryContextSwitchTo(caller);
	}
	if (walk.history.had_skips && strcmp(outcome_exit_code(&walk.outcome), status_name(STRIDE_COMPLETED)) == 0)
		walk.outcome.exit_code = EXIT_CODE_WITH_SKIPS;
	return walk.outcome;
}
