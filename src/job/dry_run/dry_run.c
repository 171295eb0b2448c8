/*
 * dry_run.c
 *		Rehearsing a job in the caller's session, and undoing all of it.
 *
 * The steps run within one subtransaction, so that each sees what those before
 * it did.  Records of an instance and its steps are made in there too, for the
 * contexts that they hold.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "base/json.h"
#include "base/role.h"
#include "chunk/skipping.h"
#include "job/arguments.h"
#include "job/define.h"
#include "job/dry_run/dry_run.h"
#include "job/dry_run/irreversible.h"
#include "job/launch.h"
#include "job/one_off.h"
#include "pg_stride.h"
#include "repository/steps.h"
#include "step/lock_wait.h"
#include "step/session.h"

typedef struct DryRun
{
	const Job  *job;			/* NULL until a statement's has been defined */
	Jsonb	   *params;
	Jsonb	   *statement_options;
	JobRun		run;
	List	   *rehearsals;
} DryRun;

/* NULL for a step that is to run. */
static const char *
reason_not_to_rehearse(const StepDefinition *step)
{
	if (step_declares_effects(step))
		return "It has external effects.";
	if (!step_is_transactional(step))
		return "It runs outside a transaction.";
	if (step->flows != NIL)
		return "Its steps are rehearsed one after the other.";
	return step_type_of(step)->rehearse ? NULL : "A step of this kind does not run in a dry run.";
}

static void
rehearse_running_step(void *arg)
{
	Rehearsal  *rehearsal = arg;
	int			guc_level = NewGUCNestLevel();

	if (!running_step->type->allows_jit)
		role_scope_set("jit", "off");
	session_apply_in_scope(rehearsal->step);
	running_step->type->rehearse(rehearsal, running_step);
	check_deferred_constraints();
	AtEOXact_GUC(false, guc_level);
}

static void
run_step(void *arg)
{
	Rehearsal  *rehearsal = arg;
	const StepDefinition *definition = rehearsal->step;
	StepRun    *step = palloc(sizeof(StepRun));

	if ((rehearsal->note = reason_not_to_rehearse(definition)) != NULL)
		return;
	*step = (StepRun) {
		.job = running_job, .definition = definition, .type = step_type_of(definition), .context = CurrentMemoryContext,
		.id = step_insert(running_job->execution, definition->name, definition->kind, false, NULL)->id,
		.partition = partition_create(NULL, NULL), .params = running_job->params, .own_params = running_job->params
	};
	step->first_id = step->id;
	step->footprint = watch_reversible_footprint();
	run_within(step->job, step, rehearse_running_step, rehearsal);
	rehearsal->has_run = true;
}

static Rehearsal *
rehearse_step(const StepDefinition *step)
{
	Rehearsal  *rehearsal = palloc(sizeof(Rehearsal));
	ErrorData  *error;

	*rehearsal = (Rehearsal) {.step = step, .scale = -1};
	if ((error = try_in_subtransaction(run_step, rehearsal)) == NULL)
		return rehearsal;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error->sqlerrcode == ERRCODE_STRIDE_IRREVERSIBLE)
		rehearsal->note = psprintf("It was given up, since %s.", error->message);
	else
		rehearsal->error = error;
	return rehearsal;
}

/* Its run is negative and our own, so that no launch or other dry run waits for us on the table's unique index. */
static int64
make_instance(const Job *job)
{
	Instance	instance = {
		.job_id = job->id, .run = -MyProcPid, .params = json_empty_object(),
		.defaults = json_empty_object(), .settings = json_empty_object()
	};

	instance_insert(&instance);
	return instance.id;
}

static void
rehearse_steps(void *arg)
{
	DryRun	   *dry = arg;

	dry->rehearsals = NIL;
	foreach_ptr(StepDefinition, step, dry->run.definition->steps)
		dry->rehearsals = lappend(dry->rehearsals, rehearse_step(step));
}

static void
run_job(void *arg)
{
	DryRun	   *dry = arg;
	JobRun	   *run = &dry->run;
	const Job  *job = dry->job ? dry->job :
		one_off_define(statement_as_one_off(dry->statement_options), psprintf("dry run in process %d", MyProcPid));
	RoleScope	scope;

	check_owner_can_connect(job);
	run->definition = job_load_definition(job->definition_id);
	run->launched_at = GetCurrentTransactionStartTimestamp();
	run->execution = palloc0(sizeof(Execution));
	run->execution->job_id = job->id;
	run->execution->instance_id = make_instance(job);

	role_scope_begin(&scope, job->owner, run->definition->search_path);
	run->execution->params = arguments_values(run->definition, arguments_resolve(run->definition, dry->params, job), NULL);
	validate_arguments(run->definition, run->execution->params);
	run->params = parameter_bindings(run->definition, run->execution->params);

	run_within(run, NULL, rehearse_steps, dry);
	role_scope_end(&scope);
}

static void
run_job_reversibly(void *arg)
{
	run_reversibly(run_job, arg);
}

static List *
dry_run(DryRun *dry)
{
	ErrorData  *error = rehearse_yielding(run_job_reversibly, dry);

	if (error != NULL)
		ReThrowError(error);
	return dry->rehearsals;
}

List *
dry_run_job(const Job *job, Jsonb *params)
{
	return dry_run(&(DryRun) {job, params});
}

List *
dry_run_statement(Jsonb *options)
{
	return dry_run(&(DryRun) {NULL, json_empty_object(), options});
}
