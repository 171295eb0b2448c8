/*
 * catch_up.c
 *		Running the missing instances of a dated job, one after another.
 *
 * Only one instance is launched at a time.  Its execution carries the plan,
 * which is the call's arguments and the number of the next value, and launches
 * the next in the transaction that records its completion.  So a series goes on
 * after a crash as any execution does, and ends where one fails or stops.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "definition/parameters.h"
#include "job/catch_up.h"
#include "job/define.h"
#include "job/launch.h"
#include "pg_stride.h"
#include "step/session.h"

/* The values of the parameter.  Dates are held as timestamps without time zone. */
typedef struct Series
{
	Oid			type;
	Datum		since;
	Timestamp	until;
	Datum		step;
} Series;

static Oid
parameter_type(const Job *job, const char *name)
{
	JobDefinition *definition = job_load_definition(job->definition_id);
	const Parameter *parameter = definition_find_parameter(definition, name);
	RoleScope	scope;
	TupleDesc	columns;
	Oid			type;

	if (parameter == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_PARAMETER),
				 errmsg("job \"%s\" has no parameter \"%s\"", job->name, name),
				 errhint("The view stride.jobs shows its parameters.")));
	role_scope_begin(&scope, job->owner, definition->search_path);
	columns = parameter_columns(definition);
	role_scope_end(&scope);
	type = getBaseType(TupleDescAttr(columns, column_index(columns, name))->atttypid);
	if (!parameter->is_identifying || (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot catch up by parameter \"%s\" of job \"%s\"", name, job->name),
				 errhint("It must be an identifying parameter of type date, timestamp or timestamptz.")));
	return type;
}

static Datum
read_bound(Jsonb *plan, const char *name, Oid type)
{
	Datum		value = value_from_text(json_required_text(plan, name), type, -1);

	if (type == DATEOID)
		value = DirectFunctionCall1(date_timestamp, value);
	if (TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be finite", name)));
	return value;
}

/* Each value is counted from the first, so that monthly steps from the 31st do not drift. */
static Timestamp
nth_value(const Series *series, int64 n)
{
	Datum		offset = DirectFunctionCall2(interval_mul, series->step, Float8GetDatum((double) n));

	return DatumGetTimestamp(DirectFunctionCall2(series->type == TIMESTAMPTZOID ? timestamptz_pl_interval :
												 timestamp_pl_interval, series->since, offset));
}

static Jsonb *
value_as_json(const Series *series, Timestamp value)
{
	Datum		datum = TimestampGetDatum(value);

	return value_to_json(series->type == DATEOID ? DirectFunctionCall1(timestamp_date, datum) : datum, series->type);
}

static Series
read_series(const Job *job, Jsonb *plan)
{
	Oid			type = parameter_type(job, json_required_text(plan, "param"));
	const char *step_text = json_text(plan, "step");
	Series		series = {
		type, read_bound(plan, "since", type), DatumGetTimestamp(read_bound(plan, "until", type)),
		value_from_text(step_text ? step_text : "1 day", INTERVALOID, -1)
	};
	const Interval *step = DatumGetIntervalP(series.step);

	if (type == DATEOID && step->time % USECS_PER_DAY != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("step must be whole days for a parameter of type date")));
	if (step->month < 0 || step->day < 0 || step->time < 0 || nth_value(&series, 1) == nth_value(&series, 0))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("step must be greater than zero")));
	return series;
}

/* Returns false if the execution has ended. */
static bool
hand_plan_to(int64 execution_id, Jsonb *plan)
{
	Execution  *execution = execution_lock(execution_id);

	if (execution == NULL || !status_is_running(execution->status))
		return false;
	execution_set_catch_up(execution_id, plan, 0);
	return true;
}

/* Sets "id" to the execution of one value.  Returns false if its instance is closed. */
static bool
launch_value(const Job *job, Jsonb *plan, const Series *series, int64 n, int64 *id)
{
	Jsonb	   *params = json_with_child(json_child(plan, "params"), json_text(plan, "param"),
										 value_as_json(series, nth_value(series, n)));

	/* A running execution may end before it is given the plan, and then the launch is repeated. */
	for (;;)
	{
		Execution  *execution;

		*id = job_launch(job, params, &(LaunchOptions) {LAUNCH_MISSING, .stop_at = stop_at_option(plan)});
		execution = execution_find(*id);
		if (execution == NULL || status_is_closed(execution->status))
			return false;
		if (hand_plan_to(*id, json_with_int(plan, "next", n + 1)))
			return true;
	}
}

/* Returns the execution of the first value that is not closed, or 0. */
static int64
launch_first_missing(const Job *job, Jsonb *plan)
{
	Series		series = read_series(job, plan);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride catch-up", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool		is_launched = false;
	int64		id = 0;

	for (int64 n = json_int(plan, "next", 0); !is_launched && nth_value(&series, n) <= series.until; n++)
	{
		is_launched = launch_value(job, plan, &series, n, &id);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return is_launched ? id : 0;
}

/* The bounds are stored as values, since a word such as 'today' would move. */
static Jsonb *
make_plan(const Job *job, Jsonb *arguments)
{
	Series		series = read_series(job, arguments);
	Jsonb	   *params = json_child(arguments, "params");
	const char *param = json_text(arguments, "param");
	JsonBuilder plan;
	int			count = 0;

	if (params != NULL && (!JB_ROOT_IS_OBJECT(params) || json_has_key(params, param)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("params must be a JSON object of the parameters other than \"%s\"", param)));
	while (nth_value(&series, count) <= series.until)
		if (++count > MAX_CATCH_UP_VALUES)
			ereport(ERROR,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("cannot catch up over more than %d values", MAX_CATCH_UP_VALUES),
					 errhint("Give a later value for \"since\".")));
	json_begin(&plan);
	json_put_child(&plan, "since", value_as_json(&series, DatumGetTimestamp(series.since)));
	json_put_child(&plan, "until", value_as_json(&series, series.until));
	json_put_child(&plan, "params", params ? params : json_empty_object());
	json_put_child(&plan, "settings", session_capture());
	return json_merge(arguments, json_finish(&plan));
}

static bool
is_same_series(Jsonb *plan, Jsonb *other)
{
	return json_equal(json_child(plan, "param"), json_child(other, "param")) &&
		json_equal(json_child(plan, "params"), json_child(other, "params"));
}

int64
catch_up_begin(const Job *job, Jsonb *arguments)
{
	Jsonb	   *plan;

	check_owner_can_connect(job);
	plan = make_plan(job, arguments);

	/* A series that is under way takes the new plan, so that two of its instances never run at once. */
	foreach_ptr(Execution, running, executions_running(job->id))
	{
		if (is_same_series(plan, running->catch_up) && hand_plan_to(running->id, plan))
			return running->id;
	}
	return launch_first_missing(job, plan);
}

static void
launch_next(void *arg)
{
	const Execution *completed = arg;
	Jsonb	   *settings = json_child(completed->catch_up, "settings");
	const Job  *job = job_find(job_find_by_id(completed->job_id)->name, JOB_KEPT);
	int			guc_level = NewGUCNestLevel();

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach_ptr(char, name, json_keys(settings))
		role_scope_set(name, json_text(settings, name));
	execution_set_catch_up(completed->id, NULL, launch_first_missing(job, completed->catch_up));
	PopActiveSnapshot();
	AtEOXact_GUC(false, guc_level);
}

/* A refusal of the next value must not undo the completion, so it is kept for stride.wait() to raise. */
void
catch_up_go_on(const Execution *completed)
{
	ErrorData  *error = try_in_subtransaction(launch_next, unconstify(Execution *, completed));

	if (error == NULL)
		return;
	log_secondary_error(error);
	execution_set_catch_up(completed->id, json_with_child(NULL, "error", error_to_json(error)), 0);
}

ErrorData *
catch_up_error(const Execution *execution)
{
	return error_from_json(json_child(execution->catch_up, "error"));
}
