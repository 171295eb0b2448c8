/*
 * job_step.c
 *		Steps that run another job.
 *
 * The child is an execution of its own, run by the parent's worker, so it
 * needs no slot and every stop reaches it.  Since a worker is connected as one
 * role, both jobs must have the same owner.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/transaction.h"
#include "base/values.h"
#include "job/arguments.h"
#include "job/define.h"
#include "job/execution.h"
#include "job/launch.h"
#include "query/tree.h"
#include "repository/steps.h"
#include "shmem/slots.h"
#include "step/check.h"
#include "step/kinds/kinds.h"
#include "step/retry.h"
#include "step/transaction.h"

#define POLL_MS 100

typedef struct Child
{
	StepRun    *step;
	Job		   *job;
	Execution  *execution;		/* NULL if it has completed and been purged */
	bool		is_entered;		/* in our slot, and so ours to run */
} Child;

static Job *
require_child_job(const char *name, JobLock lock)
{
	Job		   *job = require_job(name, lock);

	if (job->owner != GetUserId())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("job \"%s\" has another owner than the job that would run it", name),
				 errhint("Define both as one role, or launch it from a tasklet with stride.start_job().")));
	return job;
}

/* "cleared" lists each job with a depth at which it has passed, or shared children would take exponential time. */
static void
refuse_cycle(const char *outermost, const char *name, int depth, List **cleared)
{
	String	   *place = makeString(psprintf("%d %s", depth, name));
	Job		   *job;

	if (strcmp(name, outermost) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				 errmsg("job \"%s\" would contain itself", outermost),
				 errhint("To repeat steps, add a transition that leads back to them.")));
	check_nesting(depth, "job steps");
	if (list_member(*cleared, place) || (job = job_find(name, JOB_UNLOCKED)) == NULL)
		return;
	foreach_ptr(StepDefinition, step, job_load_definition(job->definition_id)->steps)
	{
		if (step_type_of(step) == &job_step_type)
			refuse_cycle(outermost, json_text(step->options, "job"), depth + 1, cleared);
	}
	*cleared = lappend(*cleared, place);
}

static Statement *
prepare_params_query(const StepDefinition *step, Bindings *params)
{
	const char *text = json_text(step->options, "params_query");

	return statement_create((Node *) parse_query(text, "params_query"), text, params, 0);
}

static void
check_child(void *arg)
{
	StepCheck  *check = arg;
	Jsonb	   *options = check->step->options;
	Job		   *job = require_child_job(json_text(options, "job"), JOB_UNLOCKED);

	if (json_member(options, "params") != NULL)
		check_argument_names(job_load_definition(job->definition_id), json_child(options, "params"));
	if (json_member(options, "params_query") != NULL)
		statement_columns(prepare_params_query(check->step, check->params));
}

static void
refuse_cycle_through(const JobDefinition *job, const StepDefinition *step, Oid owner)
{
	List	   *cleared = NIL;

	/* Two sessions could otherwise each define half of a cycle, unseen by the other. */
	jobs_lock_nesting(owner);
	refuse_cycle(job->name, json_required_text(step->options, "job"), 1, &cleared);
}

void
refuse_job_cycles(const JobDefinition *job, Oid owner)
{
	foreach_ptr(StepDefinition, step, job->steps)
	{
		if (step_type_of(step) == &job_step_type)
			refuse_cycle_through(job, step, owner);
	}
}

static void
job_step_check(StepCheck *check)
{
	refuse_cycle_through(check->job, check->step, GetUserId());
	check_attempt(check, check_child, check);
	check->earlier_code = true;
}

typedef struct ComputedParams
{
	MemoryContext context;
	Jsonb	   *values;
} ComputedParams;

static bool
keep_params(TupleTableSlot *row, void *arg)
{
	ComputedParams *computed = arg;
	MemoryContext caller = MemoryContextSwitchTo(computed->context);

	computed->values = slot_to_object(row);
	MemoryContextSwitchTo(caller);
	return false;
}

/* The parent's parameters that the child also has, overridden by the step's own. */
static Jsonb *
child_params(const Child *child)
{
	StepRun    *step = child->step;
	Jsonb	   *options = step->definition->options;
	ComputedParams computed = {CurrentMemoryContext};

	if (json_member(options, "params_query") != NULL)
		statement_run(prepare_params_query(step->definition, step->params), keep_params, &computed);
	return json_merge(json_merge(declared_values(job_load_definition(child->job->definition_id),
												 step->job->execution->params),
								 json_child(options, "params")),
					  computed.values);
}

static bool
has_completed(const Execution *execution)
{
	return execution == NULL || execution->status == STRIDE_COMPLETED;
}

/* A job that was to run, and silently did not, would pass for done. */
static int64
launch(Child *child, int64 parent_id)
{
	const StepDefinition *step = child->step->definition;
	bool		again = json_bool(step->options, "again", step->allow_start_if_complete);
	int64		id = job_launch(child->job, child_params(child),
								&(LaunchOptions) {again ? LAUNCH_AGAIN : LAUNCH_NEXT, parent_id});

	if (has_completed(execution_find(id)) && json_member(step->options, "again") == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_COMPLETED),
				 errmsg("job \"%s\" has already completed with these parameters", child->job->name),
				 errdetail("That was execution %lld.", (long long) id),
				 errhint("Give the step again => true to run it once more, or again => false to pass over it.")));
	return id;
}

/* With a parent that resumes after a crash, the child resumes too: with the definition it had. */
static int64
restart(const Child *child, Instance *instance, int64 parent_id)
{
	Execution  *last = execution_find(instance->last_execution_id);
	Job			job = *child->job;
	LaunchOptions options = {.parent_id = parent_id};
	int64		id;

	if (last == NULL || last->error == NULL || last->error->sqlerrcode != ERRCODE_STRIDE_INTERRUPTED ||
		!execution_resumes(parent_id, last->parent_id))
		return instance_restart(&job, instance, &options);
	job.definition_id = last->definition_id;
	id = instance_restart(&job, instance, &options);
	execution_set_resumed_by(last->id, id);
	return id;
}

static int64
launch_or_restart(Child *child)
{
	int64		parent_id = child->step->job->execution->id;
	int64		instance_id = json_int(child->step->partition->checkpoint, "instance", 0);
	Instance   *instance = instance_id ? instance_lock(instance_id) : NULL;

	if (instance == NULL || instance->status == STRIDE_ABANDONED || instance->job_id != child->job->id)
		return launch(child, parent_id);
	if (instance->status == STRIDE_COMPLETED || status_is_running(instance->status))
		return instance->last_execution_id;
	return restart(child, instance, parent_id);
}

static void
leave_child(Child *child)
{
	if (child->is_entered)
		slot_leave_execution();
	child->is_entered = false;
}

/* A run by another worker is waited for.  A queued one is refused, since it might need our slot. */
static bool
enter_child(const Child *child)
{
	const Execution *execution = child->execution;

	if (execution_has_worker(execution->id))
		return false;
	if (execution->parent_id != child->step->job->execution->id || execution->status != STRIDE_STARTING)
		refuse_unless_unfinished(child->job, instance_find(execution->instance_id));
	return slot_enter_execution((ExecutionRef) {execution->id, child->job->id}, child->job->max_concurrent);
}

/* The checkpoint names the child's instance, so that a restart goes on with the same one. */
static void
create_child(void *arg)
{
	Child	   *child = arg;
	StepRun    *step = child->step;

	leave_child(child);
	step_transaction_begin(step);
	child->job = require_child_job(json_text(step->definition->options, "job"), JOB_KEPT);
	child->execution = execution_find(launch_or_restart(child));

	/* Entered before it is visible, so that no stop can miss it. */
	child->is_entered = !has_completed(child->execution) && enter_child(child);
	if (child->is_entered)
		step_save_progress(step, json_with_int(NULL, "instance", child->execution->instance_id), false);
	if (child->is_entered || has_completed(child->execution))
		step_transaction_commit(step);
	else
		transaction_abort();
}

/* Until the child is ours to run, or has completed.  Returns false if the job is to stop first. */
static bool
await_child(Child *child)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride child", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool		is_ready = false;

	while (run_with_retry(child->step, create_child, child))
	{
		is_ready = child->is_entered || has_completed(child->execution);
		child->step->can_park = !is_ready;
		if (is_ready || !step_sleep(child->step, POLL_MS, "child job"))
			break;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	return is_ready;
}

static Outcome
run_entered_child(const Child *child)
{
	const ParkedStep *parked = child->step->parked_within;
	Outcome		outcome = parked ? execution_continue(parked) : execution_run(child->execution->id);
	Execution  *ended;

	bookkeeping_begin();
	ended = execution_find(child->execution->id);
	outcome.exit_code = ended->exit_code;
	if (ended->held != NULL)
		execution_hold(child->step->job->execution->id, ended->held);
	bookkeeping_commit(COMMIT_ASYNC);
	return outcome;
}

/* The slot has kept it while the worker was parked. */
static void
return_to_child(Child *child)
{
	child->is_entered = true;
	bookkeeping_begin();
	child->execution = execution_find(step_find(child->step->parked_within->id)->job_execution_id);
	bookkeeping_commit(COMMIT_ASYNC);
}

static Outcome
run_child(Child *child)
{
	if (child->step->parked_within != NULL)
		return_to_child(child);
	else if ((child->step->was_parked && !step_end_idle(child->step)) || !await_child(child))
		return (Outcome) {STRIDE_STOPPED};
	if (child->is_entered)
		return run_entered_child(child);
	return (Outcome) {STRIDE_COMPLETED, child->execution ? child->execution->exit_code : NULL};
}

static Status
job_step_run(StepRun *step)
{
	Child	   *child = palloc0(sizeof(Child));
	Outcome		outcome;

	child->step = step;
	PG_TRY();
	{
		outcome = run_child(child);
	}
	PG_FINALLY();
	{
		leave_child(child);
	}
	PG_END_TRY();

	if (outcome.status == STRIDE_FAILED)
		ReThrowError(outcome.error);
	if (outcome.status == STRIDE_COMPLETED)
		step_complete_partition(step, outcome.exit_code);
	return outcome.status;
}

const StepType job_step_type = {
	.kind = "job_step",
	.check = job_step_check,
	.run = job_step_run,
};
