/*
 * catch_up.c
 *		The SQL function that runs the missing instances of a dated job.
 */
#include "postgres.h"

#include "api/calls.h"
#include "job/catch_up.h"
#include "job/define.h"

PG_FUNCTION_INFO_V1(stride_catch_up);

Datum
stride_catch_up(PG_FUNCTION_ARGS)
{
	int64		id;

	begin_call("stride.catch_up()");
	id = catch_up_begin(require_job(name_argument(fcinfo, 0), JOB_KEPT), call_arguments(fcinfo));
	if (id == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(id);
}
