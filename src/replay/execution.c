/*
 * execution.c
 *		Executions that run an instance's skipped items again.
 *
 * A replay is no attempt at its instance, whose status stays as it is, and it
 * has no position to resume from: each one takes the items that still wait.
 */
#include "postgres.h"

#include "nodes/value.h"

#include "base/json.h"
#include "base/transaction.h"
#include "definition/parse.h"
#include "job/define.h"
#include "job/launch.h"
#include "replay/execution.h"
#include "repository/replays.h"
#include "step/step.h"
#include "writer/kinds.h"

/* Why a step's skipped items cannot be replayed, or NULL.  The step may be NULL. */
static const char *
find_obstacle(const StepDefinition *step)
{
	if (step == NULL || !step_type_of(step)->has_items)
		return "The job no longer has a chunk or dml step of that name.";
	if (writer_paths(json_child(step->options, "writer")) != NIL)
		return "The step writes a file, which has been closed, or will be continued by a restart.";
	return NULL;
}

/* An obstacle is an error if it leaves nothing to do. */
static void
report_obstacles(const JobDefinition *definition, int64 instance_id)
{
	List	   *names = replay_step_names(instance_id);
	int			level = ERROR;

	foreach_ptr(String, name, names)
	{
		if (find_obstacle(definition_find_step(definition, strVal(name))) == NULL)
			level = WARNING;
	}
	foreach_ptr(String, name, names)
	{
		const char *obstacle = find_obstacle(definition_find_step(definition, strVal(name)));

		if (obstacle != NULL)
			ereport(level,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot replay the skipped items of step \"%s\"", strVal(name)),
					 errdetail("%s", obstacle),
					 errhint("Run a new instance of the job, or take the items from stride.skipped_items.")));
	}
}

static void
refuse_unless_idle(const Job *job, const Instance *instance, int64 execution_id)
{
	if (instance == NULL || execution_find(execution_id) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("job execution %lld has just been deleted", (long long) execution_id)));
	if (instance->status != STRIDE_COMPLETED)
		refuse_unless_unfinished(job, instance);
	refuse_during_replay(job, instance);
}

int64
replay_launch(const Job *job, const Execution *execution, TimestampTz stop_at)
{
	Instance   *instance;

	/* Look before locking, since a running job may hold the row for long. */
	refuse_unless_idle(job, instance_find(execution->instance_id), execution->id);
	instance = instance_lock(execution->instance_id);
	refuse_unless_idle(job, instance, execution->id);

	report_obstacles(job_load_definition(job->definition_id), instance->id);
	return instance_replay(job, instance, execution->replay_of != 0 ? execution->replay_of : execution->id, stop_at);
}

/*
 * An item that fails again must not hold up the others, even if the step has
 * stopped skipping.  The job's own listeners speak of the job's start and end.
 */
void
replay_adapt_definition(JobDefinition *definition)
{
	definition->listeners[EVENT_BEFORE_JOB] = definition->listeners[EVENT_AFTER_JOB] = NIL;
	foreach_ptr(StepDefinition, step, definition->steps)
	{
		step->transitions = NIL;
		step->faults.skip_limit = PG_INT64_MAX;
		step->faults.skip = skip_set_with_defaults(step->faults.skip);
	}
}

Outcome
replay_run(JobRun *job, const ParkedStep *parked)
{
	StepAttempt *attempt = NULL;
	List	   *names;

	bookkeeping_begin();
	names = replay_step_names(job->execution->instance_id);
	if (parked != NULL)
	{
		attempt = step_find(parked->id);
		job->history = parked->history;
	}
	bookkeeping_commit(COMMIT_ASYNC);

	foreach_ptr(StepDefinition, step, job->definition->steps)
	{
		Outcome		outcome;

		if (parked != NULL ? strcmp(step->name, attempt->name) != 0 :
			!list_member(names, makeString(pstrdup(step->name))) || find_obstacle(step) != NULL)
			continue;
		if (parked != NULL)
			outcome = step_continue(job, step, attempt, parked);
		else if (stop_is_due(job))
			return (Outcome) {STRIDE_STOPPED};
		else
			outcome = step_run(job, step, NULL, 0, &attempt);
		if (outcome.status != STRIDE_COMPLETED)
			return outcome;
		job->history.had_skips |= strcmp(outcome_exit_code(&outcome), EXIT_CODE_WITH_SKIPS) == 0;
		parked = NULL;
	}
	return (Outcome) {STRIDE_COMPLETED, job->history.had_skips ? EXIT_CODE_WITH_SKIPS : NULL};
}
