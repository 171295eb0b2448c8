/*
 * load.c
 *		SQL functions that load files into a table, as a one-off job.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/calls.h"
#include "api/wait.h"
#include "base/json.h"
#include "file/kinds.h"
#include "job/one_off.h"
#include "query/parse.h"

PG_FUNCTION_INFO_V1(stride_start_load);
PG_FUNCTION_INFO_V1(stride_run_load);

/* The same files into the same table are the same work, so a call with corrected options resumes it. */
static void
describe_load(Work *work, Jsonb *step)
{
	const char *path = json_required_text(json_child(step, "reader"), "path");
	Oid			table = RangeVarGetRelid(parse_table_name(json_required_text(json_child(step, "writer"), "target")),
										 NoLock, false);

	work->meaning = work_digest(psprintf("load %s from %s",
										 quote_qualified_identifier(get_namespace_name(get_rel_namespace(table)),
																	get_rel_name(table)), path));
	work_add_insert(work, table);
	work_add_source(work, path);
}

static int64
launch_load(FunctionCallInfo fcinfo, const char *function)
{
	OneOff		one_off = {.kind = "load", .describe = describe_load};
	Jsonb	   *arguments;

	begin_call(function);
	one_off.title = psprintf("load %s", TextDatumGetCString(required_argument(fcinfo, 0, "target")));
	required_argument(fcinfo, 1, "path");
	arguments = call_arguments(fcinfo);
	one_off.step = load_step(arguments);
	return one_off_launch(&one_off, arguments);
}

Datum
stride_start_load(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(launch_load(fcinfo, "stride.start_load()"));
}

Datum
stride_run_load(PG_FUNCTION_ARGS)
{
	require_own_transaction(fcinfo, "stride.run_load()");
	wait_for_execution(launch_load(fcinfo, "stride.run_load()"), -1);
	PG_RETURN_VOID();
}
