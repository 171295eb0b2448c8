/*
 * define.c
 *		Creating, replacing and finding jobs.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "base/json.h"
#include "base/role.h"
#include "definition/parse.h"
#include "job/arguments.h"
#include "job/define.h"
#include "pg_stride.h"
#include "query/script.h"
#include "query/tree.h"
#include "shmem/on_commit.h"
#include "step/check.h"
#include "step/kinds/kinds.h"
#include "step/listeners.h"

void
require_job_owner(const Job *job)
{
	if (!has_privs_of_role(GetUserId(), job->owner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for this job"),
				 errhint("Only a job's owner, and members of that role, can use or replace it.")));
}

void
check_can_own_jobs(Oid role)
{
	HeapTuple	tuple = SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(role));
	Form_pg_authid form = HeapTupleIsValid(tuple) ? (Form_pg_authid) GETSTRUCT(tuple) : NULL;

	if (WORKERS_NEED_LOGIN && form != NULL && !form->rolcanlogin)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				 errmsg("role \"%s\" cannot run jobs, since it is not permitted to log in", NameStr(form->rolname)),
				 errdetail("A job's workers connect as its owner, which needs LOGIN before PostgreSQL 17."),
				 errhint("Run ALTER ROLE %s LOGIN.  It needs no password and no entry in pg_hba.conf.",
						 quote_identifier(NameStr(form->rolname)))));
}

Job *
require_job(const char *name, JobLock lock)
{
	Job		   *job = job_find(name, JOB_UNLOCKED);

	/* Check before locking, or anyone could block a job's owner. */
	if (job != NULL)
		require_job_owner(job);
	if (job != NULL && lock != JOB_UNLOCKED && (job = job_find(name, lock)) != NULL)
		require_job_owner(job);
	if (job == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("job \"%s\" does not exist", name),
				 errhint("The view stride.jobs lists your jobs.")));
	return job;
}

const char *
job_shown_name(const Job *job)
{
	return job->title ? job->title : job->name;
}

JobDefinition *
job_load_definition(int64 definition_id)
{
	return definition_parse(job_definition_body(definition_id));
}

Instance *
job_run_load(JobRun *job)
{
	Instance   *instance = instance_find(job->execution->instance_id);

	job->definition = job_load_definition(job->execution->definition_id);
	job->settings = instance->settings;
	job->launched_at = instance->created_at;
	return instance;
}

static void
check_validator(StepCheck *check)
{
	const char *validator = check->job->validator;
	ErrorContextCallback scope;

	error_scope_begin(&scope, "validator");
	if (is_utility_text(validator))
		script_create(validator, check->params, NULL, 0);
	else
		check_value_query(check, validator, "validator", InvalidOid);
	error_scope_end(&scope);
}

typedef struct StepCheckCall
{
	StepCheck  *check;
	Bindings   *params;
} StepCheckCall;

static void
check_one_step(void *arg)
{
	StepCheckCall *call = arg;

	check_step(call->check, call->params);
}

static void
check_definition(const JobDefinition *job)
{
	Bindings   *params = parameter_bindings(job, NULL);
	StepCheck	check = {.job = job, .params = params};

	initStringInfo(&check.earlier_ddl);
	check_defaults(job);
	if (job->validator != NULL)
		check_validator(&check);
	check_listeners(&check, job->listeners, EVENT_BEFORE_JOB, EVENT_BEFORE_JOB);
	foreach_ptr(StepDefinition, step, job->steps)
	{
		ErrorData  *error;

		check.step = step;
		if ((error = try_in_subtransaction(check_one_step, &(StepCheckCall) {&check, params})) != NULL)
			rethrow_naming_step(error, step);
	}
	check.params = params;
	foreach_ptr(StepDefinition, step, job->steps)
		check_listeners(&check, step->listeners, EVENT_ON_ABANDON, EVENT_ON_ABANDON);
	check_listeners(&check, job->listeners, EVENT_AFTER_JOB, EVENT_ON_ABANDON);
}

/* As with CREATE OR REPLACE, a member who replaces a job does not become its owner. */
Job *
job_define(Jsonb *arguments)
{
	Jsonb	   *body = json_merge(json_with_text(NULL, "search_path", namespace_search_path), arguments);
	JobDefinition *definition = definition_parse(body);

	/* Start over if another session has created the job meanwhile. */
	for (;;)
	{
		Job		   *job = job_find(definition->name, JOB_UNLOCKED);
		RoleScope	scope;
		Oid			owner;

		if (job != NULL)
			job = require_job(definition->name, JOB_KEPT);
		owner = job != NULL && OidIsValid(job->owner) ? job->owner : GetUserId();
		check_can_own_jobs(owner);

		/* Analysis can run code, and must run it with no more than the job's rights. */
		role_scope_begin(&scope, owner, definition->search_path);
		check_definition(definition);
		role_scope_end(&scope);

		if (job != NULL)
			job_replace(job, body, definition->max_concurrent);
		if (job != NULL || job_insert(definition->name, GetUserId(), body, definition->max_concurrent))
			break;
	}
	post_on_commit(&(Request) {REQUEST_NOTE_JOB_DATABASE, MyDatabaseId});
	return job_find(definition->name, JOB_UNLOCKED);
}
