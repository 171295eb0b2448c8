/*
 * listeners.c
 *		Running the SQL that listens for an event.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "query/script.h"
#include "step/listeners.h"
#include "step/transaction.h"

/* A step's scripts, kept for their plans. */
typedef struct Listeners
{
	Bindings   *bindings;
	List	   *scripts[EVENT_COUNT];
} Listeners;

typedef struct ErrorEvent
{
	StepRun    *step;
	Event		event;
	const ErrorData *error;
} ErrorEvent;

static const struct
{
	const char *name;
	Oid			type;
}			event_fields[] = {
	{"name", TEXTOID}, {"job_name", TEXTOID}, {"job_execution_id", INT8OID}, {"step_name", TEXTOID},
	{"status", TEXTOID}, {"exit_code", TEXTOID},
	{"read_count", INT8OID}, {"write_count", INT8OID}, {"filter_count", INT8OID}, {"skip_count", INT8OID},
	{"phase", TEXTOID}, {"item", JSONBOID}, {"line_number", INT8OID}, {"raw_line", TEXTOID},
	{"sqlstate", TEXTOID}, {"message", TEXTOID}, {"detail", TEXTOID},
};

Jsonb	   *current_event;

Bindings *
event_bindings(const Bindings *params)
{
	TupleDesc	desc = CreateTemplateTupleDesc(lengthof(event_fields));

	for (int i = 0; i < desc->natts; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), event_fields[i].name, event_fields[i].type, -1, 0);
	return bindings_extend(params, "event", desc);
}

static List *
make_scripts(List *texts, Bindings *bindings)
{
	List	   *scripts = NIL;

	foreach_ptr(char, text, texts)
		scripts = lappend(scripts, script_create(text, bindings, NULL, 0));
	return scripts;
}

static void
run_scripts(List *scripts, const JobRun *job, const char *step_name, Event event, Jsonb *fields)
{
	ErrorContextCallback scope;
	JsonBuilder subject;
	Jsonb	   *outer_event = current_event;	/* a listener may call abandon_job(), which has its own */

	json_begin(&subject);
	json_put_text(&subject, "name", event_names[event]);
	json_put_text(&subject, "job_name", job->definition->name);
	json_put_int(&subject, "job_execution_id", job->execution->id);
	json_put_text(&subject, "step_name", step_name);

	error_scope_begin(&scope, psprintf("listener for %s", event_names[event]));
	current_event = json_merge(json_finish(&subject), fields);
	PG_TRY();
	{
		bindings_set_from_object(((Script *) linitial(scripts))->bindings, current_event);
		foreach_ptr(Script, script, scripts)
			script_run(script, NULL);
	}
	PG_FINALLY();
	{
		current_event = outer_event;
	}
	PG_END_TRY();
	error_scope_end(&scope);
}

void
notify_job_listeners(JobRun *job, Event event, Jsonb *fields)
{
	if (job->definition->listeners[event] != NIL)
		run_scripts(make_scripts(job->definition->listeners[event], event_bindings(job->params)),
					job, NULL, event, fields);
}

void
notify_step_listeners(StepRun *step, Event event, Jsonb *fields)
{
	MemoryContext caller;

	if (!step_listens(step, event))
		return;

	/* The scripts last as long as the parameters, which a partitioner changes. */
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(step->params));
	if (step->listeners == NULL)
	{
		Listeners  *listeners = palloc0(sizeof(Listeners));

		listeners->bindings = event_bindings(step->params);
		step->listeners = listeners;
	}
	if (step->listeners->scripts[event] == NIL)
		step->listeners->scripts[event] = make_scripts(step->definition->listeners[event],
													   step->listeners->bindings);
	MemoryContextSwitchTo(caller);
	run_scripts(step->listeners->scripts[event], step->job, step->definition->name, event, fields);
}

void
notify_of_abandon(JobRun *job, List *steps)
{
	Jsonb	   *fields = outcome_fields(&(Outcome) {STRIDE_ABANDONED});

	foreach_ptr(StepDefinition, step, steps)
		run_scripts(make_scripts(step->listeners[EVENT_ON_ABANDON], event_bindings(job->params)),
					job, step->name, EVENT_ON_ABANDON, fields);
	notify_job_listeners(job, EVENT_ON_ABANDON, fields);
}

void
notify_in_transaction(StepRun *step, Event event, Jsonb *fields)
{
	if (!step_listens(step, event))
		return;
	step_transaction_begin(step);
	notify_step_listeners(step, event, fields);
	step_transaction_commit(step);
}

static void
notify_with_error(void *arg)
{
	ErrorEvent *call = arg;

	notify_in_transaction(call->step, call->event, error_to_json(call->error));
}

void
notify_of_error(StepRun *step, Event event, const ErrorData *error)
{
	log_secondary_error(try_at_top_level(notify_with_error, &(ErrorEvent) {step, event, error}));
}

Jsonb *
outcome_fields(const Outcome *outcome)
{
	JsonBuilder fields;

	json_begin(&fields);
	json_put_text(&fields, "status", status_name(outcome->status));
	json_put_text(&fields, "exit_code", outcome_exit_code(outcome));
	return json_merge(json_finish(&fields), error_to_json(outcome->error));
}

Jsonb *
count_fields(const Counters *counts)
{
	JsonBuilder fields;

	json_begin(&fields);
	for (Counter counter = COUNT_READ; counter <= COUNT_FILTER; counter++)
		json_put_int(&fields, counter_columns[counter], counts->n[counter]);
	json_put_int(&fields, "skip_count", counters_skips(counts));
	return json_finish(&fields);
}
