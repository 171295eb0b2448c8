/*
 * flow.c
 *		Which step runs next.
 *
 * A restart needs no stored position.  It walks the flow from the top: a
 * completed step is passed over and its old exit code chooses the way on, and
 * an unfinished one is resumed.  In a loop, a step's last attempt stands only
 * if it is later than the attempt that led to it; otherwise it is from the
 * round before, and the step runs again.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/transaction.h"
#include "definition/transitions.h"
#include "job/flow.h"
#include "job/step_types.h"
#include "pg_stride.h"
#include "step/step.h"
#include "step/tables.h"

typedef struct Walk
{
	JobRun	   *job;
	int64		not_before;
	const StepDefinition *step;
	const StepDefinition *previous;
	int64		previous_first_id;	/* of the attempt at "previous" */
	bool		passed_over;	/* the step was not run this time */
	bool		had_skips;
	Outcome		outcome;		/* of the step */
	ErrorData  *failure;		/* the last that a transition has handled */
} Walk;

static bool
is_from_earlier_round(const Walk *walk, const StepAttempt *attempt)
{
	if (attempt->id < walk->not_before)
		return true;
	if (walk->previous == NULL)
		return false;
	return attempt->first_id <= walk->previous_first_id && step_leads_to(walk->step, walk->previous);
}

static bool
can_pass_over(const Walk *walk, const StepAttempt *last)
{
	if (last == NULL || is_from_earlier_round(walk, last))
		return false;

	/* The stop has been taken; the restart goes on from where it said. */
	if (last->stopped_flow && find_transition(walk->step, last->exit_code, last->status == STRIDE_FAILED))
		return true;
	return last->status == STRIDE_COMPLETED && !walk->step->allow_start_if_complete;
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

	bookkeeping_begin();
	attempt = step_find_last(walk->job->execution->instance_id, walk->step->name);
	walk->passed_over = can_pass_over(walk, attempt);
	if (!walk->passed_over)
		check_start_limit(walk);
	else if (attempt->status == STRIDE_COMPLETED)
		check_unlogged_survived(attempt);
	bookkeeping_commit(COMMIT_ASYNC);

	if (walk->passed_over)
		walk->outcome = (Outcome) {attempt->status, attempt->exit_code};
	else
	{
		bool		resumes = attempt != NULL && attempt->status != STRIDE_COMPLETED;

		walk->outcome = step_run(walk->job, walk->step, step_type_of(walk->step),
								 resumes ? attempt : NULL, &attempt);
	}
	walk->previous = walk->step;
	walk->previous_first_id = attempt->first_id;
}

static ErrorData *
error_of_fail_transition(const Walk *walk)
{
	if (walk->failure != NULL)
		return walk->failure;
	return error_create(ERRCODE_STRIDE_FLOW_FAILED,
						psprintf("step \"%s\" ended with exit code \"%s\", which fails the job",
								 walk->step->name, outcome_exit_code(&walk->outcome)),
						NULL, NULL);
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
		walk->failure = outcome->error;
	walk->had_skips |= strcmp(outcome_exit_code(outcome), EXIT_CODE_WITH_SKIPS) == 0;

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
			next = failed ? walk->step : walk->step->following;
		if (failed)
			*outcome = (Outcome) {STRIDE_COMPLETED};
	}
	walk->step = next;
}

Outcome
flow_run(JobRun *job, List *flow, int64 not_before)
{
	Walk		walk = {job, not_before, linitial(flow)};

	while (walk.step != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (stop_is_due(job))
			return (Outcome) {STRIDE_STOPPED};
		visit_step(&walk);
		follow_transition(&walk);
	}
	if (walk.had_skips && strcmp(outcome_exit_code(&walk.outcome), status_name(STRIDE_COMPLETED)) == 0)
		walk.outcome.exit_code = EXIT_CODE_WITH_SKIPS;
	return walk.outcome;
}
