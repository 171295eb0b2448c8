/*
 * plans.h
 *		Questions about plans.
 */
#ifndef STRIDE_QUERY_PLANS_H
#define STRIDE_QUERY_PLANS_H

#include "nodes/plannodes.h"

extern List *child_plans(const Plan *plan);
extern bool plan_contains(const Plan *plan, NodeTag tag);
extern bool plan_has_join(const Plan *plan);

/* Is it without foreign and custom scans, such as those of Citus? */
extern bool plan_is_local(const PlannedStmt *plan);

/* Could a join or a set-returning function give one row of a table several times? */
extern bool plan_may_repeat_rows(const Plan *plan);

/* Would each page of this ordered plan cost as much as the whole? */
extern bool plan_blocks_on_input(const Plan *plan);

/*
 * Does the plan finish with one item before it takes the next?  Then the item
 * taken last is the one that any result row or error belongs to.
 */
extern bool plan_streams_items(const Plan *plan);

#endif							/* STRIDE_QUERY_PLANS_H */
