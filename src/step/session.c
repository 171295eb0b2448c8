/*
 * session.c
 *		The settings under which a job's SQL runs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "base/json.h"
#include "base/role.h"
#include "base/transaction.h"
#include "exec/fast_paths.h"
#include "step/session.h"
#include "step/type.h"

typedef void (*Setter) (const char *name, const char *value);

Jsonb *
session_capture(void)
{
	static const char *const kept[] = {"TimeZone", "DateStyle", "IntervalStyle"};
	JsonBuilder settings;

	json_begin(&settings);
	for (int i = 0; i < (int) lengthof(kept); i++)
		json_put_text(&settings, kept[i], pstrdup(GetConfigOption(kept[i], false, false)));
	return json_finish(&settings);
}

static void
set_for_session(const char *name, const char *value)
{
	SetConfigOption(name, value, superuser() ? PGC_SUSET : PGC_USERSET, PGC_S_SESSION);
}

static void
apply_object(Jsonb *settings, Setter set)
{
	foreach_ptr(char, name, json_keys(settings))
		set(name, json_text(settings, name));
}

static void
apply_step_settings(const StepDefinition *step, Setter set)
{
	if (step->lock_timeout_ms != LIMIT_UNSET)
		set("lock_timeout", psprintf("%lld", (long long) step->lock_timeout_ms));
	apply_object(step->settings, set);
}

void
session_apply_job_in_scope(const JobRun *job)
{
	apply_object(job->settings, role_scope_set);
}

void
session_apply_in_scope(const StepDefinition *step)
{
	fast_paths_install();
	apply_step_settings(step, role_scope_set);
}

static void
show_activity(const JobRun *job, const StepDefinition *step)
{
	const char *name = job->definition->name;
	char	   *activity = step ? describe_step(job->definition, step) : psprintf("job \"%s\"", name);

	set_for_session("application_name", psprintf("pg_stride %lld %s", (long long) job->execution->id, name));
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("pg_stride: %s, execution %lld", activity, (long long) job->execution->id));
}

void
session_prepare(const JobRun *job, const StepRun *step)
{
	fast_paths_install();
	bookkeeping_begin();
	SetPGVariable("session_authorization", NIL, false);
	set_for_session("role", "none");
	ResetAllOptions();
	show_activity(job, step ? step->definition : NULL);
	set_for_session("search_path", job->definition->search_path);
	apply_object(job->settings, set_for_session);
	if (step != NULL)
	{
		/* A crash loses a chunk's rows and its checkpoint together. */
		if (step_is_transactional(step->definition))
			set_for_session("synchronous_commit", "off");

		/* JIT would compile the same statements anew for every chunk. */
		if (!step->type->allows_jit)
			set_for_session("jit", "off");
		apply_step_settings(step->definition, set_for_session);
	}
	bookkeeping_commit(COMMIT_ASYNC);
}
