/*
 * one_off.c
 *		SQL functions that run one statement, or load files, as a job.
 */
#include "postgres.h"

#include "api/calls.h"
#include "job/one_off.h"

PG_FUNCTION_INFO_V1(stride_start_dml);
PG_FUNCTION_INFO_V1(stride_run_dml);
PG_FUNCTION_INFO_V1(stride_start_load);
PG_FUNCTION_INFO_V1(stride_run_load);

static int64
launch_one_off(FunctionCallInfo fcinfo, OneOff *(*make) (Jsonb *arguments))
{
	begin_call(fcinfo);
	return one_off_launch(make(call_arguments(fcinfo)));
}

Datum
stride_start_dml(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(launch_one_off(fcinfo, statement_as_one_off));
}

Datum
stride_run_dml(PG_FUNCTION_ARGS)
{
	require_own_transaction(fcinfo);
	wait_for_execution(launch_one_off(fcinfo, statement_as_one_off), -1);
	PG_RETURN_VOID();
}

Datum
stride_start_load(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(launch_one_off(fcinfo, load_as_one_off));
}

Datum
stride_run_load(PG_FUNCTION_ARGS)
{
	require_own_transaction(fcinfo);
	wait_for_execution(launch_one_off(fcinfo, load_as_one_off), -1);
	PG_RETURN_VOID();
}
