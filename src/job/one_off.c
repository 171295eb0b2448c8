/*
 * one_off.c
 *		Jobs of one step, which a single call defines and launches.
 *
 * Making the call again is how its user goes on after a stop or a failure, so
 * the danger is a call that starts from the top over rows already changed.  A
 * call is therefore compared with each unfinished one-off run of its role.  It
 * takes up the one that has its name or does the same work, and is refused if
 * it would repeat part of another.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_control.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/role.h"
#include "job/abandon.h"
#include "job/caller_settings.h"
#include "job/define.h"
#include "job/launch.h"
#include "job/one_off.h"
#include "pg_stride.h"
#include "repository/one_offs.h"
#include "repository/steps.h"
#include "repository/store.h"

#define DIGEST_DIGITS		20
#define TITLE_CHARACTERS	32

typedef struct Call
{
	const OneOff *one_off;
	const char *name;			/* NULL if the caller gave none */
	Work	   *work;
	LaunchOptions options;
} Call;

typedef struct Description
{
	const OneOff *one_off;
	Jsonb	   *step;
	const char *search_path;
	Work	   *work;
} Description;

static void
call_describe(void *arg)
{
	Description *description = arg;
	RoleScope	scope;

	role_scope_begin(&scope, GetUserId(), description->search_path);
	description->one_off->describe(description->work, description->step);
	role_scope_end(&scope);
}

/*
 * This is rolled back to release its locks.  An error in the step only leaves
 * the description incomplete, since defining the job will report it with its place.
 */
static Work *
describe(const OneOff *one_off, Jsonb *step, const char *search_path)
{
	Description description = {one_off, step, search_path, palloc0(sizeof(Work))};
	ErrorData  *error = try_and_undo(call_describe, &description);

	if (error != NULL && (error_is_interruption(error->sqlerrcode) || error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
						  error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED))
		ReThrowError(error);
	return description.work;
}

/* A job that 0.1.0 stored has an empty description, so one is made from its definition. */
static Work *
work_of(const Call *call, const Job *job)
{
	Jsonb	   *body;
	Jsonb	   *step;

	if (JB_ROOT_COUNT(job->work) > 0)
		return work_from_json(job->work);
	body = job_definition_body(job->definition_id);
	step = linitial(json_children(body, "steps"));
	if (strcmp(json_text(step, "name"), call->one_off->kind) != 0)
		return palloc0(sizeof(Work));
	return describe(call->one_off, step, json_text(body, "search_path"));
}

/*
 * Two sessions that make the same call at once must arrive at one name.  Names
 * are public, so the digest is salted with the cluster's secret, or it would
 * confirm a guess at the statement.  A job that a dump has brought from another
 * cluster keeps its name, and its record of loaded files.
 */
static char *
default_name(const Call *call)
{
	const Work *work = call->work;
	const char *identity = work->meaning ? work->meaning : work->spelling ? work->spelling : call->one_off->title;
	char	   *name = one_off_find_unnamed(GetUserId(), work->meaning);
	char		salt[2 * MOCK_AUTH_NONCE_LEN + 1] = "";

	if (name != NULL)
		return name;
	hex_encode(GetMockAuthenticationNonce(), MOCK_AUTH_NONCE_LEN, salt);
	return psprintf("%s_%.*s", call->one_off->kind, DIGEST_DIGITS,
					work_digest(psprintf("%s %u %s", salt, GetUserId(), identity)));
}

/* The start of a text on one line.  The job's id makes it unique, so that it can serve as a name. */
static char *
make_title(const char *text, int64 job_id)
{
	StringInfoData line;
	int			length;

	initStringInfo(&line);
	for (const char *c = text; *c != '\0'; c++)
		if (!scanner_isspace(*c))
			appendStringInfoChar(&line, *c);
		else if (line.len > 0 && c[1] != '\0' && !scanner_isspace(c[1]))
			appendStringInfoChar(&line, ' ');
	length = pg_mbcharcliplen(line.data, line.len, TITLE_CHARACTERS);
	return psprintf("%.*s%s #%lld", length, line.data, length < line.len ? "..." : "", (long long) job_id);
}

/* The one-off job of this name, which cannot be purged meanwhile, or NULL. */
static Job *
find_own_job(const char *name)
{
	Job		   *job = job_find(name, JOB_UNLOCKED);

	if (job != NULL && (job->owner != GetUserId() || job->work == NULL))
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 job->owner != GetUserId() ? errmsg("job \"%s\" belongs to another role", name) :
				 errmsg("job \"%s\" is not a one-off job", name),
				 errhint("Choose another name with the option \"name\".")));
	return job ? job_find(job->name, JOB_KEPT) : NULL;
}

static Instance *
find_unfinished_run(const Job *job)
{
	Execution  *last = job ? execution_find_latest(job->id, false) : NULL;

	if (last == NULL || status_is_closed(last->status))
		return NULL;
	return instance_find(last->instance_id);
}

/* A run that has been asked to stop may yet commit a chunk. */
static bool
has_changed_rows(const Instance *run)
{
	return run->status == STRIDE_STOPPING || instance_has_written(run->id);
}

static void
refuse_to_repeat(const Job *job, const Instance *run, const char *table)
{
	long long	id = run->last_execution_id;

	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_UNFINISHED),
			 table ? errmsg("an unfinished run has already changed part of table \"%s\"", table) :
			 errmsg("an unfinished run already does this work"),
			 errdetail("Execution %lld of job \"%s\" is %s.  Starting from the top would do its rows again.",
					   id, job_shown_name(job), status_name(run->status)),
			 errhint("To go on from where it is, add name => %s to this call.  "
					 "To start from the top, first give it up with stride.abandon_job(%lld).",
					 quote_literal_cstr(job->name), id)));
}

static void
refuse_to_repeat_others(const Call *call, List *unfinished, const Job *own)
{
	foreach_ptr(Job, job, unfinished)
	{
		Instance   *run = own && job->id == own->id ? NULL : find_unfinished_run(job);
		const Work *work = run ? work_of(call, job) : NULL;
		const char *table;

		if (run == NULL)
			continue;
		if (run->status == STRIDE_STARTING || run->status == STRIDE_STARTED)
		{
			/* Under other settings, such as another tenant's, the same statement is other work. */
			if (work_is_same(call->work, work) &&
				caller_settings_conflict(call->options.caller_settings, run->caller_settings) == NULL)
				refuse_to_repeat(job, run, NULL);
		}
		else if ((table = work_repeats(call->work, work)) != NULL && has_changed_rows(run))
			refuse_to_repeat(job, run, table);
	}
}

static Job *
choose_job(const Call *call, List *unfinished)
{
	if (call->name != NULL)
		return find_own_job(call->name);
	foreach_ptr(Job, job, unfinished)
	{
		if (work_is_same(call->work, work_of(call, job)))
			return find_own_job(job->name);
	}
	return find_own_job(default_name(call));
}

/*
 * Repeating a call shows that its user wants to go on after a stop or a kill.
 * It does not show that they know of a restore or a promotion, or have checked
 * what an interrupted step did outside the database, so those holds remain.
 */
static bool
call_lifts_hold(const Call *call, const Instance *run)
{
	StepAttempt *step = step_find_last(run->id, call->one_off->kind);

	return strcmp(execution_find(run->last_execution_id)->origin, store_origin()) == 0 &&
		(run->status == STRIDE_STOPPED || step == NULL || !step->has_external_effects);
}

/*
 * May the call take up a job's unfinished run?  Returns false if the run is of
 * other work but has changed nothing, so that the call can replace it.
 */
static bool
check_takes_up(const Call *call, const Job *job, const Instance *run)
{
	const Work *work = work_of(call, job);
	const char *setting = caller_settings_conflict(call->options.caller_settings, run->caller_settings);
	bool		is_same = work_is_same(call->work, work);
	bool		is_running = status_is_running(run->status);
	long long	id = run->last_execution_id;

	if (is_same && setting == NULL)
		return true;
	if (!is_running && !has_changed_rows(run))
		return false;
	if (setting != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_UNFINISHED),
				 errmsg("unfinished run of job \"%s\" was launched with another value of \"%s\"",
						job_shown_name(job), setting),
				 errdetail("Execution %lld is %s.", id, status_name(run->status)),
				 is_running ? errhint("Wait for it with CALL stride.wait(%lld), or give this call a name of its own.", id) :
				 errhint("Finish it with stride.restart_job(%lld), or give it up with stride.abandon_job(%lld).", id, id)));
	if (is_running)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_RUNNING),
				 errmsg("job \"%s\" is running with other work", job_shown_name(job)),
				 errhint("Stop it with stride.stop_job(%lld), and wait for it to end.", id)));
	if (call->name == NULL)
		refuse_to_repeat(job, run, NULL);
	if (work->writes != NIL && call->work->writes != NIL && !work_shares_target(call->work, work))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_UNFINISHED),
				 errmsg("unfinished run of job \"%s\" writes to another table", job_shown_name(job)),
				 errhint("Choose another name, or give that run up with stride.abandon_job(%lld).", id)));
	return true;
}

Job *
one_off_define(const OneOff *one_off, const char *name)
{
	static const char *const of_job[] = {"max_runtime", "stop_at"};
	Datum		options = JsonbPGetDatum(one_off->step);
	JsonBuilder job;

	for (int i = 0; i < (int) lengthof(of_job); i++)
		options = DirectFunctionCall2(jsonb_delete, options, CStringGetTextDatum(of_job[i]));
	json_begin(&job);
	json_put_text(&job, "name", name);
	json_put_member(&job, one_off->step, "max_runtime");
	json_put_children(&job, "steps", list_make1(json_with_text(DatumGetJsonbP(options), "name", one_off->kind)));
	return job_define(json_finish(&job));
}

static int64
join(const Job *job, const Instance *run)
{
	ereport(NOTICE,
			(errmsg("job \"%s\" is already running, as execution %lld", job_shown_name(job),
					(long long) run->last_execution_id),
			 errdetail("The options of this call are ignored.")));
	return run->last_execution_id;
}

/* The statement may have been corrected, and a later call without a name finds the job by its recorded work. */
static int64
resume(const Call *call, const Job *job, Instance *run)
{
	job = one_off_define(call->one_off, job->name);
	one_off_record(job->id, work_to_json(call->work), job->title);
	return instance_restart(job, run, &call->options);
}

/* Returns 0 if another session has just begun a run of the same job. */
static int64
begin(const Call *call, const Job *existing)
{
	const char *name = existing ? existing->name : call->name ? call->name : default_name(call);
	Job		   *job = one_off_define(call->one_off, name);
	bool		gets_title = existing == NULL && call->name == NULL;

	one_off_lock(job->id);
	if (find_unfinished_run(job) != NULL)
		return 0;
	one_off_record(job->id, work_to_json(call->work),
				   gets_title ? make_title(call->one_off->title, job->id) : job->title);
	return job_launch(job, json_empty_object(), &call->options);
}

/* Returns 0 if another session has changed the job's runs meanwhile. */
static int64
try_launch(const Call *call)
{
	List	   *unfinished = one_offs_unfinished(GetUserId(), call->work->meaning, call->work->spelling);
	Job		   *job = choose_job(call, unfinished);
	Instance   *run = find_unfinished_run(job);
	bool		takes_up = run != NULL && check_takes_up(call, job, run);
	Instance   *locked;

	if (run != NULL && status_is_running(run->status))
		return join(job, run);
	if (run == NULL || !has_changed_rows(run))
		refuse_to_repeat_others(call, unfinished, job);
	if (run == NULL)
		return begin(call, job);

	locked = instance_lock(run->id);
	if (locked == NULL || locked->last_execution_id != run->last_execution_id || locked->status != run->status)
		return 0;
	if (run->held != NULL && !call_lifts_hold(call, run))
		refuse_if_held(job, run);
	if (takes_up)
		return resume(call, job, locked);
	instance_abandon(job, locked);
	return begin(call, job);
}

int64
one_off_launch(const OneOff *one_off)
{
	Call		call = {
		one_off, json_text(one_off->step, "name"),
		describe(one_off, one_off->step, pstrdup(namespace_search_path)),
		{LAUNCH_AGAIN, .stop_at = stop_at_option(one_off->step), .caller_settings = caller_settings_capture()}
	};
	int64		id;

	while ((id = try_launch(&call)) == 0)
		CHECK_FOR_INTERRUPTS();
	return id;
}
