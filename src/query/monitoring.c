/*
 * monitoring.c
 *		Telling the server which statement a worker runs.
 *
 * SPI takes its statements for parts of a client's, and reports none of them.
 * A worker has no client, so a step's statement is the outermost that there is.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"

#include "query/monitoring.h"

static char *last_failed;

static void
remember_failure(const char *sql)
{
	if (last_failed != NULL)
		pfree(last_failed);
	last_failed = MemoryContextAllocExtended(TopMemoryContext, strlen(sql) + 1, MCXT_ALLOC_NO_OOM);
	if (last_failed != NULL)
		memcpy(last_failed, sql, strlen(sql) + 1);
}

static void
restore_activity(char *activity)
{
	debug_query_string = NULL;
	pgstat_report_activity(STATE_RUNNING, activity);
	pfree(activity);
}

void
run_and_report(const char *sql, Action action, void *arg)
{
	char	   *activity;

	if (MyBackendType != B_BG_WORKER || debug_query_string != NULL)
	{
		action(arg);
		return;
	}
	activity = pstrdup(MyBEEntry->st_activity_raw);
	debug_query_string = sql;
	pgstat_report_activity(STATE_RUNNING, sql);
	PG_TRY();
	{
		action(arg);
	}
	PG_CATCH();
	{
		remember_failure(sql);
		restore_activity(activity);
		PG_RE_THROW();
	}
	PG_END_TRY();
	restore_activity(activity);
}

/* The statement that failed last may have done so for a skipped item, so the error's context must name it too. */
const char *
failed_statement(const ErrorData *error)
{
	if (error == NULL || error->context == NULL || last_failed == NULL)
		return NULL;
	return strstr(error->context, last_failed) != NULL ? last_failed : NULL;
}
