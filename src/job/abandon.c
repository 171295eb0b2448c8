/*
 * abandon.c
 *		Giving up unfinished work: a whole instance, or the steps that a restart goes back over.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "base/json.h"
#include "base/role.h"
#include "definition/transitions.h"
#include "job/abandon.h"
#include "job/arguments.h"
#include "job/define.h"
#include "repository/materialized.h"
#include "repository/one_offs.h"
#include "repository/steps.h"
#include "step/listeners.h"
#include "step/lock_wait.h"
#include "step/session.h"

/* Something to run as a job's owner, within one of its steps or none. */
typedef struct Cleanup
{
	Oid			owner;
	JobRun	   *job;
	StepRun    *step;
	Action		action;
	void	   *arg;
} Cleanup;

/* The job as an execution ran it, but for its parameters, which are bound as its owner. */
static JobRun *
load_job(int64 execution_id)
{
	JobRun	   *job = palloc0(sizeof(JobRun));

	job->execution = execution_find(execution_id);
	job_run_load(job);
	return job;
}

static void
run_cleanup(void *arg)
{
	Cleanup    *cleanup = arg;
	JobRun	   *job = cleanup->job;
	RoleScope	scope;

	PushActiveSnapshot(GetTransactionSnapshot());
	role_scope_begin(&scope, cleanup->owner, job->definition->search_path);
	session_apply_job_in_scope(job);
	job->params = parameter_bindings(job->definition, job->execution->params);
	run_within(job, cleanup->step, cleanup->action, cleanup->arg);
	role_scope_end(&scope);
	PopActiveSnapshot();
}

static void
call_abandon(void *arg)
{
	StepRun    *step = arg;

	session_apply_in_scope(step->definition);
	step->params = step->own_params = step->job->params;
	step->type->abandon(step);
}

static StepRun
load_step(int64 id)
{
	StepAttempt *attempt = step_find(id);
	JobRun	   *job = load_job(attempt->job_execution_id);
	const StepDefinition *definition = definition_find_step(job->definition, attempt->name);

	return (StepRun) {
		.job = job, .definition = definition, .type = step_type_of(definition), .id = id,
		.first_id = attempt->first_id, .context = CurrentMemoryContext
	};
}

/* An error must not keep the instance open for ever: what was to be cleaned up may be gone. */
static void
abandon_partitions(List *partitions, Oid owner)
{
	StepRun		step = {0};

	foreach_ptr(Partition, partition, OidIsValid(owner) ? partitions : NIL)
	{
		ErrorData  *error;

		if (step.type == NULL || step.id != partition->step_id)
			step = load_step(partition->step_id);
		step.partition = partition;
		if (step.type->abandon == NULL ||
			(error = try_in_subtransaction(run_cleanup, &(Cleanup) {owner, step.job, &step, call_abandon, &step})) == NULL)
			continue;
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg("could not clean up after step \"%s\": %s", step.definition->name, error->message),
				 error->hint ? errhint("%s", error->hint) : 0));
	}
}

void
abandon_unfinished_steps(int64 instance_id, Oid owner)
{
	abandon_partitions(partitions_unfinished(instance_id, NULL, 0), owner);
	materialized_delete_instance(instance_id);
}

static void
call_listeners(void *arg)
{
	notify_of_abandon(running_job, arg);
}

/* The last comes first.  A step that did nothing is left out: what its listener would drop may be somebody else's. */
static List *
steps_to_undo(const JobDefinition *job, int64 instance_id)
{
	List	   *steps = NIL;

	foreach_ptr(StepDefinition, step, job->steps)
	{
		if (step->listeners[EVENT_ON_ABANDON] != NIL && step_has_done_work(instance_id, step->name))
			steps = lcons(step, steps);
	}
	return steps;
}

/* The listeners are those of the current definition, so that one that fails can be corrected. */
void
instance_abandon(const Job *job, const Instance *instance)
{
	JobRun	   *run = load_job(instance->last_execution_id);
	List	   *steps;

	run->definition = job_load_definition(job->definition_id);
	steps = steps_to_undo(run->definition, instance->id);
	if ((steps != NIL || run->definition->listeners[EVENT_ON_ABANDON] != NIL) && OidIsValid(job->owner))
		run_ddl_yielding(run_cleanup, &(Cleanup) {job->owner, run, NULL, call_listeners, steps});
	execution_abandon(instance->last_execution_id);
	abandon_unfinished_steps(instance->id, job->owner);
	forget_caller_settings(instance->id);
}

/* If a step's reader has deleted rows, its stored result is their only copy, and going back would discard it. */
static void
refuse_to_lose_items(List *partitions, const StepDefinition *step)
{
	foreach_ptr(Partition, partition, partitions)
	{
		if (json_bool(partition->bounds, "has_effects", false))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("cannot go back over step \"%s\", whose reader has changed data", step->name),
					 errdetail("The items that it has read and not yet written would be lost."),
					 errhint("Leave out from_step, so that the step can finish.")));
	}
}

static void
discard_step(const Job *job, const Instance *instance, const StepDefinition *step, int64 visit)
{
	List	   *unfinished = partitions_unfinished(instance->id, step->name, visit);

	refuse_to_lose_items(unfinished, step);
	abandon_partitions(unfinished, job->owner);
	step_discard_attempts(instance->id, step->name, visit);
	foreach_ptr(List, flow, step->flows)
	{
		foreach_ptr(StepDefinition, inner, flow)
			discard_step(job, instance, inner, visit);
	}
}

void
instance_go_back(const Job *job, const Instance *instance, const char *step_name)
{
	JobDefinition *definition = job_load_definition(job->definition_id);
	StepDefinition *target = definition_find_step(definition, step_name);
	StepAttempt *last = step_find_last(instance->id, step_name);

	if (target == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("job \"%s\" has no step named \"%s\"", job->name, step_name)));
	if (!list_member_ptr(definition->flow, target))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot go back to step \"%s\", which is within a split", step_name),
				 errhint("Go back to the split itself.")));
	if (last == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot go back to step \"%s\", which the job has not reached", step_name),
				 errhint("Leave out from_step to go on where the job ended.")));
	foreach_ptr(StepDefinition, step, definition->flow)
	{
		if (step == target || step_leads_to(target, step))
			discard_step(job, instance, step, last->visit);
	}
}
