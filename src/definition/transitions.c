/*
 * transitions.c
 *		The graph of a job's steps.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "base/json.h"
#include "base/status.h"
#include "compat.h"
#include "definition/transitions.h"

static bool
pattern_matches(const char *pattern, const char *text)
{
	const char *after_star = NULL;
	const char *star_covers = NULL;

	while (*text != '\0')
	{
		if (*pattern == '*')
		{
			after_star = ++pattern;
			star_covers = text;
		}
		else if (*pattern == '?' || *pattern == *text)
			text += *pattern++ == '?' ? pg_encoding_mblen_bounded(GetDatabaseEncoding(), text) : 1;
		else if (after_star != NULL)
		{
			star_covers += pg_encoding_mblen_bounded(GetDatabaseEncoding(), star_covers);
			text = star_covers;
			pattern = after_star;
		}
		else
			return false;
	}
	return pattern[strspn(pattern, "*")] == '\0';
}

static bool
is_catch_all(const Transition *transition)
{
	return transition->pattern[strspn(transition->pattern, "*")] == '\0';
}

/* The pattern "*" does not let the job go on after a failure, or an error could go unnoticed. */
const Transition *
find_transition(const StepDefinition *step, const char *exit_code, bool failed)
{
	foreach_ptr(Transition, transition, step->transitions)
	{
		bool		goes_on = transition->kind == TRANSITION_NEXT || transition->kind == TRANSITION_END;

		if (pattern_matches(transition->pattern, exit_code) &&
			!(failed && goes_on && is_catch_all(transition)))
			return transition;
	}
	return NULL;
}

static List *
successors(const StepDefinition *step)
{
	List	   *next = NIL;
	bool		falls_through = true;

	foreach_ptr(Transition, transition, step->transitions)
	{
		if (transition->target != NULL)
			next = lappend(next, transition->target);
		else if (transition->kind == TRANSITION_STOP && step->following != NULL)
			next = lappend(next, step->following);
		falls_through &= !is_catch_all(transition);
	}
	return falls_through && step->following ? lappend(next, step->following) : next;
}

static List *
steps_after(const StepDefinition *start)
{
	List	   *reached = successors(start);

	for (int i = 0; i < list_length(reached); i++)
		reached = list_concat_unique_ptr(reached, successors(list_nth(reached, i)));
	return reached;
}

bool
step_leads_to(const StepDefinition *from, const StepDefinition *to)
{
	return list_member_ptr(steps_after(from), to);
}

static List *
flow_of(const JobDefinition *job, const StepDefinition *step)
{
	foreach_ptr(StepDefinition, split, job->steps)
	{
		foreach_ptr(List, flow, split->flows)
		{
			if (list_member_ptr(flow, step))
				return flow;
		}
	}
	return job->flow;
}

static StepDefinition *
require_step(const JobDefinition *job, const char *name)
{
	StepDefinition *step = definition_find_step(job, name);

	if (step == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("transition names step \"%s\", which the job does not have", name),
				 errhint("Names of steps are case-sensitive.")));
	return step;
}

static TransitionKind
parse_outcome(const char *outcome, const StepDefinition *from)
{
	if (pg_strcasecmp(outcome, "end") == 0)
		return TRANSITION_END;
	if (pg_strcasecmp(outcome, "fail") == 0)
		return TRANSITION_FAIL;
	if (pg_strcasecmp(outcome, "stop") == 0)
		return TRANSITION_STOP;
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("transition from step \"%s\" has unrecognized outcome \"%s\"", from->name, outcome),
			 errhint("The outcomes are \"end\", \"fail\" and \"stop\".")));
}

static void
parse_exit_code(const JobDefinition *job, const StepDefinition *from, Transition *transition, Jsonb *source)
{
	if ((transition->exit_code = json_text(source, "exit_code")) == NULL)
		return;
	check_exit_code(transition->exit_code);
	if (transition->kind == TRANSITION_NEXT || flow_of(job, from) != job->flow)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("transition from step \"%s\" has \"exit_code\" but does not end the job", from->name),
				 errhint("It takes an outcome, and a step that is not within a split.")));
}

static void
parse_transition(JobDefinition *job, Jsonb *source)
{
	StepDefinition *from = require_step(job, json_required_text(source, "step"));
	const char *next = json_text(source, "next");
	const char *outcome = json_text(source, "outcome");
	const char *restart_at = json_text(source, "restart_at");
	Transition *transition = palloc0(sizeof(Transition));

	if ((next == NULL) == (outcome == NULL))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("transition from step \"%s\" must have either \"next\" or \"outcome\"", from->name),
				 errhint("To stop and later go on at a step, use outcome => 'stop' with restart_at.")));
	transition->pattern = json_required_text(source, "on_exit");
	transition->kind = next ? TRANSITION_NEXT : parse_outcome(outcome, from);
	if (restart_at != NULL && transition->kind != TRANSITION_STOP)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("transition from step \"%s\" has \"restart_at\" but does not stop", from->name),
				 errhint("Give it outcome => 'stop'.")));
	if (next != NULL || restart_at != NULL)
	{
		transition->target = require_step(job, next ? next : restart_at);
		if (!list_member_ptr(flow_of(job, from), transition->target))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("transition from step \"%s\" to step \"%s\" crosses the edge of a split",
							from->name, transition->target->name),
					 errhint("Make the transition from or to the split itself.")));
	}
	parse_exit_code(job, from, transition, source);
	from->transitions = lappend(from->transitions, transition);
}

/* Refuses a step that the flow never reaches, unless it is from job XML, which allows that. */
static void
check_reachable(List *flow)
{
	List	   *reached = steps_after(linitial(flow));

	foreach_ptr(StepDefinition, step, flow)
	{
		if (step != linitial(flow) && !list_member_ptr(reached, step) &&
			!json_bool(step->options, "by_transition_only", false))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("step \"%s\" is unreachable", step->name),
					 errhint("Add a transition to it, or remove it.")));
		foreach_ptr(List, branch, step->flows)
			check_reachable(branch);
	}
}

void
parse_transitions(JobDefinition *job, List *transitions)
{
	if (transitions == NIL)
		return;
	foreach_ptr(Jsonb, transition, transitions)
		parse_transition(job, transition);
	check_reachable(job->flow);
}
