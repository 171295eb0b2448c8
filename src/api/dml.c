/*
 * dml.c
 *		SQL functions that run one statement as a job.
 */
#include "postgres.h"

#include "api/calls.h"
#include "api/wait.h"
#include "job/dml_job.h"

PG_FUNCTION_INFO_V1(stride_start_dml);
PG_FUNCTION_INFO_V1(stride_run_dml);

static int64
launch_statement(FunctionCallInfo fcinfo, const char *function)
{
	begin_call(function);
	required_argument(fcinfo, 0, "sql");
	return dml_job_launch(call_arguments(fcinfo));
}

Datum
stride_start_dml(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(launch_statement(fcinfo, "stride.start_dml()"));
}

Datum
stride_run_dml(PG_FUNCTION_ARGS)
{
	require_own_transaction(fcinfo, "stride.run_dml()");
	wait_for_execution(launch_statement(fcinfo, "stride.run_dml()"), -1);
	PG_RETURN_VOID();
}
