/*
 * alter.c
 *		Giving a job another owner or another name, and dropping it.
 *
 * An altered job keeps its instances, so what has completed does not run again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "base/json.h"
#include "compat.h"
#include "definition/parse.h"
#include "job/abandon.h"
#include "job/define.h"
#include "repository/history.h"
#include "step/kinds/kinds.h"

/* Queued counts as running. */
static void
refuse_while_running(const Job *job, const char *verb)
{
	List	   *running = executions_running(job->id);

	if (running != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("cannot %s job \"%s\" while it is running", verb, job->name),
				 errhint("Stop execution %lld with stride.stop_job(), and wait for it.",
						 (long long) ((Execution *) linitial(running))->id)));
}

/* The job will run as that role, so giving it away is as good as acting as that role. */
static void
change_owner(Job *job, const char *name)
{
	Oid			owner = get_role_oid(name, false);

	check_can_set_role(GetUserId(), owner);
	check_can_own_jobs(owner);
	if (owner != job->owner)
		job_set_owner(job, owner);
}

static void
change_name(Job *job, const char *name)
{
	Jsonb	   *body = json_with_text(job_definition_body(job->definition_id), "name", name);
	Job		   *holder = job_find(name, JOB_UNLOCKED);

	if (holder != NULL && holder->id != job->id)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("job \"%s\" already exists", name),
				 errhint("Choose another name, or drop that job.")));
	refuse_job_cycles(definition_parse(body), job->owner);
	job_replace(job, body, job->max_concurrent);
	job_set_name(job, name);
}

/* Only a warning, since one call cannot alter both a job and the job that runs it. */
static void
warn_of_callers(const Job *before, const Job *after)
{
	if (before->owner == after->owner && strcmp(before->name, after->name) == 0)
		return;
	foreach_ptr(Job, caller, jobs_that_run(before))
		ereport(WARNING,
				(errmsg("job \"%s\" has a step that runs job \"%s\"", caller->name, before->name),
				 errdetail("A job step finds its job by name, and needs it to have the same owner."),
				 errhint("Alter that job to match, or define it again.")));
}

void
job_alter(Job *job, const char *owner, const char *name)
{
	Job			before = *job;

	refuse_while_running(job, "alter");
	if (owner != NULL)
		change_owner(job, owner);
	if (name != NULL)
		change_name(job, name);
	warn_of_callers(&before, job);
}

void
job_drop(const Job *job)
{
	refuse_while_running(job, "drop");
	foreach_ptr(Instance, instance, instances_unfinished(job->id))
		abandon_unfinished_steps(instance->id, job->owner);
	history_drop_job(job->id);
}
