/*
 * dry_run.c
 *		The SQL function that rehearses a job or a statement.
 */
#include "postgres.h"

#include <math.h>

#include "funcapi.h"
#include "utils/memutils.h"

#include "api/calls.h"
#include "base/json.h"
#include "base/values.h"
#include "job/define.h"
#include "job/dry_run/dry_run.h"

PG_FUNCTION_INFO_V1(stride_dry_run);

/* The arguments from this one on are options of a statement. */
#define FIRST_OPTION_ARGUMENT 2

/* No statement is a single word, so one word is taken for a job's name even if there is no such job. */
static bool
is_statement(const char *text)
{
	return strpbrk(text, " \t\r\n") != NULL && job_find(text, JOB_UNLOCKED) == NULL;
}

static List *
rehearse_as_called(FunctionCallInfo fcinfo)
{
	const char *name = name_argument(fcinfo, 0);
	Jsonb	   *params = params_argument(fcinfo, 1);
	const Job  *job;

	if (is_statement(name))
	{
		if (JB_ROOT_COUNT(params) > 0)
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_OBJECT),
					 errmsg("job \"%s\" does not exist", name),
					 errhint("Only a job has parameters; a statement has none.")));
		return dry_run_statement(json_with_text(call_arguments(fcinfo), "sql", name));
	}

	job = require_job(name, JOB_KEPT);
	for (int i = FIRST_OPTION_ARGUMENT; i < PG_NARGS(); i++)
		if (!PG_ARGISNULL(i))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("dry run of a job takes only its parameters"),
					 errhint("The other arguments are for a statement; a job's steps have their own options.")));
	return dry_run_job(job, params);
}

static void
put_outcome(JsonBuilder *row, const Rehearsal *rehearsal)
{
	const int64 *counts = rehearsal->counts.n;

	json_put_children(row, "sample", rehearsal->sample);
	json_put_int(row, "read_count", counts[COUNT_READ]);
	json_put_int(row, "write_count", counts[COUNT_WRITE]);
	json_put_int(row, "skip_count", counters_skips(&rehearsal->counts));
	json_put_int(row, "affected_count", counts[COUNT_AFFECTED]);
	if (rehearsal->scale < 0)
		return;
	json_put_int(row, "projected_rows", llround(rehearsal->scale * (double) counts[COUNT_READ]));
	json_put_int(row, "projected_affected", llround(rehearsal->scale * (double) counts[COUNT_AFFECTED]));
	json_put_text(row, "projected_time", psprintf("%.6f seconds", rehearsal->projected.seconds));
	json_put_int(row, "projected_wal_bytes", llround(rehearsal->projected.wal_bytes));
	if (rehearsal->projected.growth_bytes >= 0)
		json_put_int(row, "projected_growth_bytes", llround(rehearsal->projected.growth_bytes));
}

/* An object with the result's columns as its members. */
static Jsonb *
describe_rehearsal(const Rehearsal *rehearsal)
{
	JsonBuilder row;

	json_begin(&row);
	json_put_text(&row, "step_name", rehearsal->step->name);
	json_put_text(&row, "kind", rehearsal->step->kind);
	json_put_bool(&row, "rehearsed", rehearsal->has_run);
	json_put_text(&row, "note", rehearsal->note);
	json_put_text(&row, "way", rehearsal->way);
	if (rehearsal->error != NULL)
	{
		json_put_text(&row, "error_sqlstate", pstrdup(unpack_sql_state(rehearsal->error->sqlerrcode)));
		json_put_text(&row, "error_message", rehearsal->error->message);
	}
	if (rehearsal->plans.text != NULL)
	{
		json_put_text(&row, "plan", rehearsal->plans.text);
		json_put_texts(&row, "indexes", rehearsal->index_names);
		json_put_bool(&row, "bulk_insert", rehearsal->plans.inserts_in_bulk);
	}
	if (rehearsal->has_run)
		put_outcome(&row, rehearsal);
	return json_finish(&row);
}

Datum
stride_dry_run(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride dry run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;

	begin_call(fcinfo);
	InitMaterializedSRF(fcinfo, MAT_SRF_BLESS);
	caller = MemoryContextSwitchTo(context);
	foreach_ptr(Rehearsal, rehearsal, rehearse_as_called(fcinfo))
	{
		Datum	   *values = palloc(result->setDesc->natts * sizeof(Datum));
		bool	   *isnull = palloc(result->setDesc->natts * sizeof(bool));

		row_from_object(result->setDesc, describe_rehearsal(rehearsal), values, isnull);
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}

	/* That also drops the steps' plans and closes their files. */
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return (Datum) 0;
}
