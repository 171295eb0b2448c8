/*
 * parse.c
 *		Parsing a job's definition into plain structs.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/refusals.h"
#include "definition/error_set.h"
#include "definition/parameters.h"
#include "definition/parse.h"
#include "definition/transitions.h"
#include "pg_stride.h"

#define DEFAULT_BACKOFF_MS 10

static List *parse_flow(JobDefinition *job, List *steps, Jsonb *inherited, int depth);

static int64
duration_option(Jsonb *options, const char *name, int64 absent)
{
	if (json_member(options, name) == NULL)
		return absent;
	return require_range(name, json_milliseconds(options, name, 0), 0, PG_INT32_MAX, " milliseconds");
}

static const char *
parse_name(Jsonb *source, const char *what)
{
	const char *name = json_text(source, "name");

	if (name == NULL || name[0] == '\0' || strlen(name) > MAX_NAME_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("name of a %s must have 1 to %d bytes", what, MAX_NAME_BYTES)));
	return name;
}

static Jsonb *
object_option(Jsonb *options, const char *name, const char *example)
{
	Jsonb	   *object = json_child(options, name);

	if (object != NULL && !JB_ROOT_IS_OBJECT(object))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be a JSON object", name),
				 errhint("Write it like %s.", example)));
	return object;
}

static void
parse_listeners(List **listeners, Jsonb *options, Event first_allowed)
{
	Jsonb	   *object = object_option(options, "listeners", "{\"after_step\": \"SELECT f()\"}");

	foreach_ptr(char, name, json_keys(object))
	{
		int			event = first_allowed;

		while (event < EVENT_COUNT && strcmp(event_names[event], name) != 0)
			event++;
		if (event == EVENT_COUNT)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("unrecognized event \"%s\" for a listener here", name),
					 errhint("The events are before_step, after_step, on_completion, before_chunk, after_chunk, "
							 "on_skip, on_retry, on_error and on_abandon, and for a job also before_job and after_job.")));

		/* A step's list starts as the job's, which must not change. */
		listeners[event] = list_copy(listeners[event]);
		foreach_ptr(char, sql, json_texts(object, name))
		{
			if (sql != NULL)
				listeners[event] = lappend(listeners[event], sql);
		}
	}
}

static int
parse_isolation(const char *name)
{
	char	   *words = name ? pstrdup(name) : NULL;

	if (name == NULL)
		return ISOLATION_UNSET;
	if (strchr(words, '_') != NULL)
		*strchr(words, '_') = ' ';
	if (pg_strcasecmp(words, "read committed") == 0)
		return XACT_READ_COMMITTED;
	if (pg_strcasecmp(words, "repeatable read") == 0)
		return XACT_REPEATABLE_READ;
	if (pg_strcasecmp(words, "serializable") == 0)
		return XACT_SERIALIZABLE;
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("unrecognized isolation level \"%s\"", name),
			 errhint("The levels are \"read committed\", \"repeatable read\" and \"serializable\".")));
}

List *
skip_set_with_defaults(List *skip)
{
	if (error_set_includes_any(skip))
		return skip;
	skip = error_set_add(skip, ERRCODE_DATA_EXCEPTION);
	skip = error_set_add(skip, ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION);
	return error_set_add(skip, ERRCODE_RAISE_EXCEPTION);
}

static void
parse_faults(FaultPolicy *faults, Jsonb *options)
{
	faults->skip_limit = json_int_between(options, "skip_limit", 0, PG_INT64_MAX, 0);
	faults->skip = error_set_parse(json_texts(options, "skip"));
	if (faults->skip_limit > 0 || faults->skip != NIL)
		faults->skip = skip_set_with_defaults(faults->skip);
	faults->no_rollback = error_set_parse(json_texts(options, "no_rollback"));
	faults->retry_limit = (int) json_int_between(options, "retry_limit", 0, PG_INT32_MAX, LIMIT_UNSET);
	faults->retry = error_set_parse(json_texts(options, "retry"));
	faults->retry = error_set_add(faults->retry, ERRCODE_T_R_SERIALIZATION_FAILURE);
	faults->retry = error_set_add(faults->retry, ERRCODE_T_R_DEADLOCK_DETECTED);
	faults->retry = error_set_add(faults->retry, ERRCODE_LOCK_NOT_AVAILABLE);
	faults->backoff_ms = duration_option(options, "backoff", DEFAULT_BACKOFF_MS);
}

static double
rate_option(Jsonb *options, const char *name, double absent)
{
	double		rate = json_float(options, name, absent);

	if (isnan(rate) || rate < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must not be negative", name)));
	return rate;
}

/* Changes only what the options give. */
void
pacing_parse(Pacing *pacing, Jsonb *options)
{
	pacing->chunk_size = (int) json_int_between(options, "chunk_size", 0, MAX_CHUNK_ITEMS,
											  pacing->chunk_size);
	pacing->max_replica_lag_ms = duration_option(options, "max_replica_lag", pacing->max_replica_lag_ms);
	pacing->max_rows_per_second = rate_option(options, "max_rows_per_second", pacing->max_rows_per_second);
	pacing->max_wal_rate = rate_option(options, "max_wal_rate", pacing->max_wal_rate);
	pacing->workers = (int) json_int_between(options, "workers", 1, MAX_STEP_WORKERS, pacing->workers);
	if (json_member(options, "pause_while") != NULL)
		pacing->pause_while = json_text(options, "pause_while");
	if (pacing->pause_while != NULL && pacing->pause_while[0] == '\0')
		pacing->pause_while = NULL;
}

/* A composite has an array of writers, and a classifier an object of them. */
static List *
writer_parts(Jsonb *writer)
{
	Jsonb	   *writers = json_child(writer, "writers");
	List	   *parts = NIL;

	if (writers == NULL || !JB_ROOT_IS_OBJECT(writers))
		return json_children(writer, "writers");
	foreach_ptr(char, label, json_keys(writers))
		parts = lappend(parts, json_child(writers, label));
	return parts;
}

static void
check_writer_nesting(Jsonb *writer, int depth)
{
	foreach_ptr(Jsonb, part, writer_parts(writer))
	{
		check_nesting(depth, "writers");
		check_writer_nesting(part, depth + 1);
	}
}

/* Only numbers and flags: whoever launches a job must not supply its SQL. */
static void
check_options_from_params(const JobDefinition *job, Jsonb *options)
{
	static const char *const allowed[] = {
		"chunk_size", "chunk_time", "skip_limit", "retry_limit", "start_limit", "allow_start_if_complete", "workers"
	};
	Jsonb	   *sources = object_option(options, "from_params", "{\"chunk_size\": \"size\"}");

	foreach_ptr(char, option, json_keys(sources))
	{
		const char *parameter = json_required_text(sources, option);
		bool		is_allowed = false;

		for (int i = 0; i < (int) lengthof(allowed); i++)
			is_allowed |= strcmp(allowed[i], option) == 0;
		if (!is_allowed)
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("option \"%s\" cannot come from a parameter", option),
					 errhint("Only a size, a limit, the number of workers or allow_start_if_complete can.")));
		if (definition_find_parameter(job, parameter) == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_PARAMETER),
					 errmsg("job has no parameter \"%s\"", parameter),
					 errhint("Declare it in the \"params\" argument.")));
	}
}

static void
parse_step_options(const JobDefinition *job, StepDefinition *step)
{
	Jsonb	   *options = step->options;

	check_options_from_params(job, options);
	step->allow_start_if_complete = json_bool(options, "allow_start_if_complete", false);
	step->start_limit = (int) json_int_between(options, "start_limit", 0, PG_INT32_MAX, 0);
	step->isolation = parse_isolation(json_text(options, "isolation"));
	step->timeout_ms = duration_option(options, "timeout", LIMIT_UNSET);
	step->lock_timeout_ms = duration_option(options, "lock_timeout", LIMIT_UNSET);
	step->settings = object_option(options, "settings", "{\"work_mem\": \"64MB\"}");
	memcpy(step->listeners, job->listeners, sizeof(step->listeners));
	step->listeners[EVENT_ON_ABANDON] = NIL;	/* the job's own runs only once */
	parse_listeners(step->listeners, options, EVENT_ON_ABANDON);
	parse_faults(&step->faults, options);

	/* These are only checked here.  pacing_parse() allows a size of 0, by which tune() makes chunks adaptive again. */
	(void) json_int_between(options, "chunk_size", 1, MAX_CHUNK_ITEMS, 0);
	(void) duration_option(options, "chunk_time", 0);
	pacing_parse(&step->pacing, options);
	step->workers = Max(step->pacing.workers, 1);
	step->partitioner = json_text(options, "partitioner");
	check_writer_nesting(json_child(options, "writer"), 1);
}

static void
parse_options_naming_step(const JobDefinition *job, StepDefinition *step)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		parse_step_options(job, step);
	}
	PG_CATCH();
	{
		rethrow_naming_step(take_error(context), step);
	}
	PG_END_TRY();
}

/* A split has no work of its own, so these are defaults for the steps within. */
static Jsonb *
session_options(Jsonb *options)
{
	static const char *const names[] = {"isolation", "timeout", "lock_timeout", "settings"};
	JsonBuilder kept;

	json_begin(&kept);
	for (int i = 0; i < (int) lengthof(names); i++)
		json_put_member(&kept, options, names[i]);
	return json_finish(&kept);
}

static void
parse_branches(JobDefinition *job, StepDefinition *split, int depth)
{
	Jsonb	   *inherited = session_options(split->options);

	check_nesting(depth, "splits");
	foreach_ptr(Jsonb, flow, json_children(split->options, "flows"))
	{
		/* A lone step is a flow too. */
		List	   *steps = json_has_key(flow, "steps") ? json_children(flow, "steps") : list_make1(flow);

		split->flows = lappend(split->flows, parse_flow(job, steps, inherited, depth + 1));
	}
	split->workers = Min(list_length(split->flows), MAX_STEP_WORKERS);
}

static StepDefinition *
parse_step(JobDefinition *job, Jsonb *source, int depth)
{
	StepDefinition *step = palloc0(sizeof(StepDefinition));

	step->options = source;
	step->kind = json_text(source, "kind");
	if (step->kind == NULL || json_has_key(source, "on_exit") || strstr(step->kind, "_reader") ||
		strstr(step->kind, "_writer") || strcmp(step->kind, "flow") == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("value given as step %d is not a step", list_length(job->steps) + 1),
				 errhint("Make one with a function such as stride.chunk() or stride.tasklet().")));
	step->name = parse_name(source, "step");
	if (definition_find_step(job, step->name) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("job has more than one step named \"%s\"", step->name)));
	job->steps = lappend(job->steps, step);
	if (list_length(job->steps) > MAX_STEPS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("job can have at most %d steps", MAX_STEPS),
				 errhint("Use a partitioner, a loop, or job steps.")));

	parse_options_naming_step(job, step);
	if (json_has_key(source, "flows"))
		parse_branches(job, step, depth);
	return step;
}

static List *
parse_flow(JobDefinition *job, List *steps, Jsonb *inherited, int depth)
{
	List	   *flow = NIL;

	if (steps == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("job or flow must have at least one step")));
	foreach_ptr(Jsonb, source, steps)
	{
		StepDefinition *step = parse_step(job, json_merge(inherited, source), depth);

		/* In job XML, the order of the steps says only which is first. */
		if (flow != NIL && !json_bool(step->options, "by_transition_only", false))
			((StepDefinition *) llast(flow))->following = step;
		flow = lappend(flow, step);
	}
	return flow;
}

JobDefinition *
definition_parse(Jsonb *body)
{
	JobDefinition *job = palloc0(sizeof(JobDefinition));

	if (VARSIZE(body) > MAX_DEFINITION_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("definition of a job can have at most %d MB", MAX_DEFINITION_BYTES / (1024 * 1024)),
				 errhint("Keep data in tables, and long code in functions.")));
	job->name = parse_name(body, "job");
	job->search_path = json_text(body, "search_path");
	parse_parameters(job, json_text(body, "params"), json_texts(body, "non_identifying"));
	job->validator = json_text(body, "validator");
	job->restartable = json_bool(body, "restartable", true);
	job->max_concurrent = (int) json_int_between(body, "max_concurrent", 1, PG_INT32_MAX, 0);
	job->max_runtime_ms = duration_option(body, "max_runtime", 0);
	parse_listeners(job->listeners, body, EVENT_BEFORE_JOB);
	job->flow = parse_flow(job, json_children(body, "steps"), NULL, 1);
	parse_transitions(job, json_children(body, "transitions"));
	return job;
}

void
definition_apply_params(JobDefinition *job, Jsonb *values)
{
	foreach_ptr(StepDefinition, step, job->steps)
	{
		Jsonb	   *sources = json_child(step->options, "from_params");
		JsonBuilder given;

		if (sources == NULL || step->flows != NIL)
			continue;
		json_begin(&given);
		foreach_ptr(char, option, json_keys(sources))
			json_put_text(&given, option, json_text(values, json_text(sources, option)));
		step->options = json_merge(step->options, json_finish(&given));
		parse_options_naming_step(job, step);
	}
}
