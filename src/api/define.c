/*
 * define.c
 *		SQL functions that define jobs.
 */
#include "postgres.h"

#include "api/calls.h"
#include "base/json.h"
#include "job/define.h"
#include "repository/one_offs.h"

PG_FUNCTION_INFO_V1(stride_construct);
PG_FUNCTION_INFO_V1(stride_define_job);
PG_FUNCTION_INFO_V1(stride_alter_job);
PG_FUNCTION_INFO_V1(stride_drop_job);

/* Every constructor of a step, reader, writer or transition. */
Datum
stride_construct(PG_FUNCTION_ARGS)
{
	PG_RETURN_JSONB_P(call_arguments(fcinfo));
}

Datum
stride_define_job(PG_FUNCTION_ARGS)
{
	Job		   *job;

	begin_call(fcinfo);
	job = job_define(call_arguments(fcinfo));

	/* A one-off job becomes an ordinary one, so that it is no longer purged with its history. */
	if (job->work != NULL)
		one_off_record(job->id, NULL, NULL);
	PG_RETURN_VOID();
}

Datum
stride_alter_job(PG_FUNCTION_ARGS)
{
	Jsonb	   *arguments = call_arguments(fcinfo);

	begin_call(fcinfo);
	job_alter(require_job(name_argument(fcinfo, 0), JOB_EXCLUSIVE), json_text(arguments, "owner"),
			  json_text(arguments, "rename_to"));
	PG_RETURN_VOID();
}

Datum
stride_drop_job(PG_FUNCTION_ARGS)
{
	const char *name = name_argument(fcinfo, 0);

	begin_call(fcinfo);
	if (!flag_argument(fcinfo, 1) || job_find(name, JOB_UNLOCKED) != NULL)
		job_drop(require_job(name, JOB_EXCLUSIVE));
	PG_RETURN_VOID();
}
