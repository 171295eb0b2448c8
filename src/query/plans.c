/*
 * plans.c
 *		Questions about plans.
 */
#include "postgres.h"

#include "compat.h"
#include "query/item_relation.h"
#include "query/plans.h"

List *
child_plans(const Plan *plan)
{
	List	   *children = NIL;

	if (IsA(plan, Append))
		return ((const Append *) plan)->appendplans;
	if (IsA(plan, MergeAppend))
		return ((const MergeAppend *) plan)->mergeplans;
	if (IsA(plan, SubqueryScan))
		return list_make1(((const SubqueryScan *) plan)->subplan);
	if (plan->lefttree != NULL)
		children = lappend(children, plan->lefttree);
	if (plan->righttree != NULL)
		children = lappend(children, plan->righttree);
	return children;
}

bool
plan_contains(const Plan *plan, NodeTag tag)
{
	if (nodeTag(plan) == tag)
		return true;
	foreach_ptr(Plan, child, child_plans(plan))
	{
		if (plan_contains(child, tag))
			return true;
	}
	return false;
}

bool
plan_is_local(const PlannedStmt *plan)
{
	return !plan_contains(plan->planTree, T_ForeignScan) &&
		!plan_contains(plan->planTree, T_CustomScan);
}

bool
plan_has_join(const Plan *plan)
{
	return plan_contains(plan, T_NestLoop) || plan_contains(plan, T_HashJoin) || plan_contains(plan, T_MergeJoin);
}

bool
plan_may_repeat_rows(const Plan *plan)
{
	return plan_has_join(plan) || plan_contains(plan, T_ProjectSet);
}

bool
plan_blocks_on_input(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Sort:
		case T_Hash:
		case T_CteScan:
		case T_FunctionScan:
		case T_SetOp:
		case T_WindowAgg:		/* a key range cannot be pushed below these two */
		case T_Limit:
			return true;
		case T_Agg:
			if (((const Agg *) plan)->aggstrategy != AGG_SORTED)
				return true;
			break;
		case T_NestLoop:
			/* The inner side runs once for a row, not once for a page. */
			return plan_blocks_on_input(plan->lefttree);
		default:
			break;
	}
	foreach_ptr(Plan, child, child_plans(plan))
	{
		if (plan_blocks_on_input(child))
			return true;
	}
	return false;
}

bool
plan_streams_items(const Plan *plan)
{
	if (IsA(plan, SubqueryScan))
		return plan_streams_items(((const SubqueryScan *) plan)->subplan);

	/* A processor with WHERE but no FROM joins the items to a lone row, which may come first. */
	if (IsA(plan, NestLoop) && IsA(plan->lefttree, Result) && plan->lefttree->lefttree == NULL)
		return plan_streams_items(plan->righttree);
	if (IsA(plan, Result) || IsA(plan, ProjectSet) || IsA(plan, NestLoop))
		return plan->lefttree != NULL && plan_streams_items(plan->lefttree);
	return is_item_scan(plan);
}
