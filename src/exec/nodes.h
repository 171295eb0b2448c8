/*
 * nodes.h
 *		The plan nodes that can be made faster.
 */
#ifndef STRIDE_EXEC_NODES_H
#define STRIDE_EXEC_NODES_H

#include "executor/executor.h"
#include "utils/rel.h"

/* These take a plan that has been started.  The first returns false if it does not scan the items. */
extern bool item_scan_take_over(PlanState *plan);
extern void ordered_lookup_take_over(PlanState *plan);
extern void index_upkeep_take_over(PlanState *plan);

/* The plan must scan the items. */
extern void place_lookup_take_over(PlanState *plan);

/* The plan must run once, forward. */
extern void index_walk_take_over(PlanState *plan);

/* Hooks into the planner. */
extern void partition_lookup_install(void);

/* The executor opens a target's indexes only when it writes the first row. */
static inline void
open_indexes(ResultRelInfo *table)
{
	if (table->ri_RelationDesc->rd_rel->relhasindex && table->ri_IndexRelationDescs == NULL)
		ExecOpenIndices(table, false);
}

#endif							/* STRIDE_EXEC_NODES_H */
