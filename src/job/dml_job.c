/*
 * dml_job.c
 *		Jobs of one dml step, which their statement names.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "base/json.h"
#include "compat.h"
#include "job/define.h"
#include "job/dml_job.h"
#include "job/launch.h"
#include "repository/steps.h"
#include "repository/store.h"

#define STEP_NAME		"dml"
#define DIGEST_BYTES	10

/* Clients differ in the space and semicolons that they leave around a statement. */
static char *
trim_statement(const char *sql)
{
	size_t		length;

	while (scanner_isspace(*sql))
		sql++;
	length = strlen(sql);
	while (length > 0 && (scanner_isspace(sql[length - 1]) || sql[length - 1] == ';'))
		length--;
	return pnstrdup(sql, length);
}

static char *
name_for_statement(const char *sql)
{
	char	   *identity = psprintf("%s %s %s", quote_literal_cstr(GetUserNameFromId(GetUserId(), false)),
									quote_literal_cstr(namespace_search_path), trim_statement(sql));
	Datum		digest = DirectFunctionCall1(sha256_bytea, CStringGetTextDatum(identity));
	char		digits[2 * DIGEST_BYTES + 1] = {0};

	hex_encode(VARDATA_ANY(DatumGetPointer(digest)), DIGEST_BYTES, digits);
	return psprintf("dml_%s", digits);
}

Job *
dml_job_define(const char *name, Jsonb *options)
{
	JsonBuilder step;
	JsonBuilder job;

	json_begin(&step);
	json_put_text(&step, "kind", "dml");
	json_put_text(&step, "name", STEP_NAME);
	json_begin(&job);
	json_put_text(&job, "name", name);
	json_put_children(&job, "steps", list_make1(json_merge(options, json_finish(&step))));
	return job_define(json_finish(&job));
}

/*
 * Sending a statement again is how its user goes on after a stop or a kill.
 * It says nothing of a restore or a promotion, or of what was done elsewhere.
 */
static bool
hold_gives_way(const Execution *last)
{
	StepAttempt *step = step_find_last(last->instance_id, STEP_NAME);

	return strcmp(last->origin, store_origin()) == 0 &&
		(last->status == STRIDE_STOPPED || step == NULL || !step->has_external_effects);
}

int64
dml_job_launch(Jsonb *options)
{
	const char *name = name_for_statement(json_required_text(options, "sql"));
	Job		   *job = job_find(name, JOB_UNLOCKED);
	Execution  *last = job ? execution_find_latest(job->id, false) : NULL;

	if (job != NULL && job->owner != GetUserId())
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("job \"%s\", which this statement would run as, belongs to another role", name),
				 errhint("Add a comment to the statement, which gives it another name.")));
	if (last != NULL && status_is_running(last->status))
		return last->id;

	job = dml_job_define(name, options);
	if (last != NULL && last->held != NULL && hold_gives_way(last))
	{
		Instance   *instance = instance_lock(last->instance_id);

		if (instance != NULL && instance->last_execution_id == last->id &&
			(instance->status == STRIDE_STOPPED || instance->status == STRIDE_FAILED))
			return instance_restart(job, instance, 0);
	}
	return job_launch(job, json_empty_object(), LAUNCH_AGAIN, 0);
}
