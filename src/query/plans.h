/*
 * plans.h
 *		Questions about plans.
 */
#ifndef STRIDE_QUERY_PLANS_H
#define STRIDE_QUERY_PLANS_H

#include "nodes/plannodes.h"

extern bool plan_contains(const Plan *plan, NodeTag tag);
extern bool plan_is_local(const PlannedStmt *plan);
extern bool plan_may_repeat_rows(const Plan *plan);
extern bool plan_blocks_on_input(const Plan *plan);
extern bool plan_streams_items(const Plan *plan);

#endif							/* STRIDE_QUERY_PLANS_H */
