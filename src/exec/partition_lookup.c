/*
 * partition_lookup.c
 *		Pricing a lookup by the partition key at what it costs.
 *
 * The planner charges such a lookup for every partition, though the executor
 * prunes all but one.  With many partitions it would then have each chunk scan
 * the whole table rather than look its items up.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "exec/nodes.h"
#include "pg_stride.h"
#include "query/statement.h"

static set_rel_pathlist_hook_type next_hook;

/* Only an equality can be merged or hashed. */
static bool
equates(const RestrictInfo *test, List *expressions)
{
	if (test->mergeopfamilies == NIL || !is_opclause(test->clause))
		return false;
	foreach_ptr(Node, operand, ((OpExpr *) test->clause)->args)
	{
		if (list_member(expressions, strip_implicit_coercions(operand)))
			return true;
	}
	return false;
}

static bool
names_one_partition(const RelOptInfo *table, List *tests)
{
	for (int column = 0; column < table->part_scheme->partnatts; column++)
	{
		bool		is_given = false;

		foreach_ptr(RestrictInfo, test, tests)
			is_given |= equates(test, table->partexprs[column]);
		if (!is_given)
			return false;
	}
	return true;
}

static void
reprice_lookups(PlannerInfo *root, RelOptInfo *table, Index position, RangeTblEntry *entry)
{
	if (next_hook != NULL)
		next_hook(root, table, position, entry);
	if (!stride_fast_paths || !statement_is_active() || table->part_scheme == NULL || !enable_partition_pruning)
		return;
	foreach_ptr(Path, path, table->pathlist)
	{
		int			partitions = IsA(path, AppendPath) ? list_length(((AppendPath *) path)->subpaths) : 0;

		if (partitions < 2 || path->param_info == NULL || !names_one_partition(table, path->param_info->ppi_clauses))
			continue;
		path->total_cost = path->startup_cost + (path->total_cost - path->startup_cost) / partitions;
		path->rows = clamp_row_est(path->rows / partitions);
	}
}

void
partition_lookup_install(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = reprice_lookups;
}
