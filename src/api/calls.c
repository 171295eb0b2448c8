/*
 * calls.c
 *		What the SQL-callable functions share.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/calls.h"
#include "base/json.h"
#include "base/refusals.h"
#include "base/values.h"
#include "job/define.h"
#include "pg_stride.h"
#include "runtime/runtime.h"

Jsonb *
call_arguments(FunctionCallInfo fcinfo)
{
	HeapTuple	function = SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
	JsonBuilder arguments;
	Oid		   *types;
	char	  **names;
	char	   *modes;

	if (!HeapTupleIsValid(function))
		elog(ERROR, "cache lookup failed for function %u", fcinfo->flinfo->fn_oid);
	get_func_arg_info(function, &types, &names, &modes);
	json_begin(&arguments);
	json_put_text(&arguments, "kind", pstrdup(NameStr(((Form_pg_proc) GETSTRUCT(function))->proname)));
	ReleaseSysCache(function);

	for (int i = 0; i < PG_NARGS(); i++)
	{
		Oid			type = IsPolymorphicType(types[i]) ? get_fn_expr_argtype(fcinfo->flinfo, i) : types[i];

		if (!PG_ARGISNULL(i))
			json_put_child(&arguments, names[i], value_to_json(PG_GETARG_DATUM(i), type));
	}
	return json_finish(&arguments);
}

char *
called_function(FunctionCallInfo fcinfo)
{
	return psprintf(STRIDE_SCHEMA ".%s()", get_func_name(fcinfo->flinfo->fn_oid));
}

void
begin_call(FunctionCallInfo fcinfo)
{
	PreventCommandIfReadOnly(called_function(fcinfo));
	runtime_join();
}

Datum
required_argument(FunctionCallInfo fcinfo, int index, const char *name)
{
	if (PG_ARGISNULL(index))
		report_null_argument(name);
	return PG_GETARG_DATUM(index);
}

char *
name_argument(FunctionCallInfo fcinfo, int index)
{
	return TextDatumGetCString(required_argument(fcinfo, index, "name"));
}

int64
id_argument(FunctionCallInfo fcinfo, int index)
{
	return DatumGetInt64(required_argument(fcinfo, index, "id"));
}

Jsonb *
params_argument(FunctionCallInfo fcinfo, int index)
{
	return PG_ARGISNULL(index) ? json_empty_object() : PG_GETARG_JSONB_P(index);
}

bool
flag_argument(FunctionCallInfo fcinfo, int index)
{
	return !PG_ARGISNULL(index) && PG_GETARG_BOOL(index);
}

Execution *
require_any_execution(int64 id, Job **job)
{
	Execution  *execution = execution_find(id);

	if (execution == NULL || (*job = job_find_by_id(execution->job_id)) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("job execution %lld does not exist", (long long) id),
				 errhint("The view stride.job_executions lists your executions.")));
	return execution;
}

Execution *
require_execution(int64 id, Job **job)
{
	Execution  *execution = require_any_execution(id, job);

	require_job_owner(*job);
	return execution;
}

int64
launch_called_job(FunctionCallInfo fcinfo, LaunchMode mode)
{
	begin_call(fcinfo);
	return job_launch(require_job(name_argument(fcinfo, 0), JOB_KEPT), params_argument(fcinfo, 1),
					  &(LaunchOptions) {mode, .stop_at = stop_at_option(call_arguments(fcinfo))});
}
