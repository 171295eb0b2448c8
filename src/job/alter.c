/*
 * alter.c
 *		Giving a job another owner or another name.
 *
 * Its instances stay with it, so what has completed does not run again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "base/json.h"
#include "compat.h"
#include "definition/parse.h"
#include "job/alter.h"
#include "job/define.h"
#include "step/kinds/kinds.h"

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
	JsonBuilder renamed;
	Jsonb	   *body;
	JobDefinition *definition;
	Job		   *holder = job_find(name, JOB_UNLOCKED);

	if (holder != NULL && holder->id != job->id)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("job \"%s\" already exists", name),
				 errhint("Choose another name, or drop that job.")));
	json_begin(&renamed);
	json_put_text(&renamed, "name", name);
	body = json_merge(job_definition_body(job->definition_id), json_finish(&renamed));
	definition = definition_parse(body);
	refuse_job_cycles(definition, job->owner);
	job_replace(job, body, job->max_concurrent);
	job_set_name(job, name);
}

/* Both jobs of such a pair cannot be changed in one call, so this is no error. */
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
