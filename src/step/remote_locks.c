/*
 * remote_locks.c
 *		Noticing that a step's transaction takes locks on another server.
 *
 * What a function or a trigger does there shows only as its statement starts.
 * The step's tables are noted at the commit, which a blocked chunk never reaches.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"

#include "compat.h"
#include "query/remote_write.h"
#include "step/remote_locks.h"
#include "step/run.h"
#include "step/watchdog.h"

static ExecutorStart_hook_type next_executor_start;

static bool
plan_locks_remotely(const PlannedStmt *plan)
{
	foreach_ptr(RangeTblEntry, entry, plan->rtable)
	{
		if (entry->relkind == RELKIND_FOREIGN_TABLE && entry->rellockmode >= RowShareLock)
			return true;
	}
	return plan_writes_remotely(plan);
}

static void
start_executor(QueryDesc *query, int flags)
{
	if (running_step != NULL && !(flags & EXEC_FLAG_EXPLAIN_ONLY) && plan_locks_remotely(query->plannedstmt))
	{
		running_step->has_locked_elsewhere = true;
		watchdog_assume_waiter();
	}
	next_executor_start(query, flags);
}

void
watch_for_remote_locks(void)
{
	if (next_executor_start != NULL)
		return;
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
}
