/*
 * in_step.c
 *		SQL functions for the SQL that a job runs.
 *
 * They reach only the job that this process is running, so they need no
 * permission checks and take no ids.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "api/calls.h"
#include "base/errors.h"
#include "base/values.h"
#include "pg_stride.h"
#include "reader/incremental.h"
#include "repository/contexts.h"
#include "repository/steps.h"
#include "step/listeners.h"

PG_FUNCTION_INFO_V1(stride_param);
PG_FUNCTION_INFO_V1(stride_context_get);
PG_FUNCTION_INFO_V1(stride_context_set);
PG_FUNCTION_INFO_V1(stride_set_exit_code);
PG_FUNCTION_INFO_V1(stride_add_counts);
PG_FUNCTION_INFO_V1(stride_stop_requested);
PG_FUNCTION_INFO_V1(stride_event);

static void
require_place(bool is_there, const char *function, const char *place)
{
	if (!is_there)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("%s can only be called from within %s", function, place),
				 errhint(NOT_IN_JOB_HINT)));
}

static void
require_execution_here(const char *function)
{
	require_place(running_job != NULL && running_job->execution != NULL, function, "a running job");
}

Datum
stride_param(PG_FUNCTION_ARGS)
{
	const char *name;
	char	   *value;

	require_place(running_job != NULL && running_job->params != NULL, "stride.param()", "a running job");
	name = name_argument(fcinfo, 0);
	value = bindings_param_text(running_step ? running_step->params : running_job->params, name);
	incremental_check_param(name);
	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(value));
}

static ContextRef
context_of_scope(const char *function, const char *scope)
{
	require_execution_here(function);
	if (pg_strcasecmp(scope, "job") == 0)
		return (ContextRef) {CONTEXT_JOB, running_job->execution->instance_id};
	if (pg_strcasecmp(scope, "step") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized scope \"%s\"", scope),
				 errhint("The scopes are \"step\" and \"job\".")));
	require_place(running_step != NULL, psprintf("%s with scope \"step\"", function), "a step");
	if (running_step->partition != NULL && running_step->partition->has_context)
		return (ContextRef) {CONTEXT_PARTITION, running_step->id, running_step->partition->number};
	return (ContextRef) {CONTEXT_STEP, running_step->id};
}

Datum
stride_context_get(PG_FUNCTION_ARGS)
{
	const char *key = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ContextRef	context = context_of_scope("stride.context_get()", text_to_cstring(PG_GETARG_TEXT_PP(1)));
	Jsonb	   *value = context_get(context, key);

	/* A partition also sees what its step had stored before it began. */
	if (value == NULL && context.scope == CONTEXT_PARTITION)
		value = context_get((ContextRef) {CONTEXT_STEP, context.id}, key);
	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(value);
}

/* A literal without a type is JSON text. */
static Jsonb *
json_argument(FunctionCallInfo fcinfo, int index)
{
	Oid			type = get_fn_expr_argtype(fcinfo->flinfo, index);
	ErrorContextCallback scope;
	Datum		json;

	if (PG_ARGISNULL(index))
		return NULL;
	if (type != UNKNOWNOID)
		return value_to_json(PG_GETARG_DATUM(index), type);
	error_scope_begin(&scope, "literal read as JSON; cast it to text to store a string");
	json = DirectFunctionCall1(jsonb_in, PG_GETARG_DATUM(index));
	error_scope_end(&scope);
	return DatumGetJsonbP(json);
}

Datum
stride_context_set(PG_FUNCTION_ARGS)
{
	context_set(context_of_scope("stride.context_set()", TextDatumGetCString(required_argument(fcinfo, 2, "scope"))),
				TextDatumGetCString(required_argument(fcinfo, 0, "key")),
				json_argument(fcinfo, 1));
	PG_RETURN_VOID();
}

Datum
stride_set_exit_code(PG_FUNCTION_ARGS)
{
	const char *code = TextDatumGetCString(required_argument(fcinfo, 0, "code"));

	require_execution_here("stride.set_exit_code()");
	if (running_step != NULL)
		step_choose_exit_code(running_step->id, code);
	else
		execution_set_exit_code(running_job->execution->id, code);
	PG_RETURN_VOID();
}

Datum
stride_add_counts(PG_FUNCTION_ARGS)
{
	require_place(running_step != NULL && running_step->partition != NULL, "stride.add_counts()",
				  "the work of a step");

	/* The arguments are in the order of the first counters. */
	for (Counter counter = COUNT_READ; counter <= COUNT_FILTER; counter++)
	{
		int64		amount = PG_ARGISNULL(counter) ? 0 : PG_GETARG_INT64(counter);

		if (amount < 0 || amount > PG_INT64_MAX / MAX_PARTITIONS)
			ereport(ERROR,
					(errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					 errmsg("count %lld is out of range", (long long) amount)));
		running_step->added.n[counter] += amount;
	}
	PG_RETURN_VOID();
}

Datum
stride_stop_requested(PG_FUNCTION_ARGS)
{
	require_execution_here("stride.stop_requested()");
	PG_RETURN_BOOL(note_stop_seen());
}

Datum
stride_event(PG_FUNCTION_ARGS)
{
	require_place(current_event != NULL, "stride.event()", "a listener");
	PG_RETURN_JSONB_P(current_event);
}
