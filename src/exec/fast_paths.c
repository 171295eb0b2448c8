/*
 * fast_paths.c
 *		Giving some nodes of a step's statements routines that do the same work faster.
 *
 * The server plans and starts every statement.  All of this folder is reached
 * from the hooks installed here, so stride.fast_paths turns all of it off.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/bulk_insert.h"
#include "exec/fast_paths.h"
#include "exec/nodes.h"
#include "pg_stride.h"

static ExecutorStart_hook_type next_executor_start;

/*
 * A utility statement can run its query in ways that the nodes do not allow
 * for, such as backward.  Planning has overwritten the queries of a statement
 * that has no kept plan.
 */
static bool
may_take_over(const Statement *statement)
{
	List	   *queries = statement->prepared.plan ? statement->prepared.source->query_list : NIL;

	return stride_fast_paths && list_length(queries) == 1 &&
		linitial_node(Query, queries)->commandType != CMD_UTILITY;
}

static void
take_over_nodes(QueryDesc *query, int flags)
{
	Statement  *statement = statement_of(query);
	MemoryContext caller;
	bool		walks;
	bool		reads_items;

	next_executor_start(query, flags);
	if (statement == NULL || !may_take_over(statement))
		return;

	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	walks = (statement->flags & STATEMENT_WALKS) != 0;
	reads_items = item_scan_take_over(query->planstate);
	if (walks)
		index_walk_take_over(query->planstate);
	if (walks || reads_items)
		ordered_lookup_take_over(query->planstate);
	if (reads_items)
		place_lookup_take_over(query->planstate);
	index_upkeep_take_over(query->planstate);
	if (bulk_insert_covers(statement, query->plannedstmt))
		bulk_insert_take_over(statement, query->planstate);
	MemoryContextSwitchTo(caller);
}

void
fast_paths_install(void)
{
	if (next_executor_start != NULL)
		return;
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = take_over_nodes;
	partition_lookup_install();
}

bool
would_insert_in_bulk(Statement *statement)
{
	PlannedStmt *plan = statement_plan(statement);

	return may_take_over(statement) && bulk_insert_covers(statement, plan);
}
