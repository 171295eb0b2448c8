/*
 * assignments.c
 *		What a plan's SET lists compute their values from.
 *
 * A statement in a function or a trigger shows only as it runs, when its query
 * is gone.  "SET n = n + 1" keeps another session's change, and "SET at = now()"
 * cannot be outdated.  Any other value may come from an earlier read.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "query/plans.h"

typedef struct Assignment
{
	const ModifyTable *write;
	List	   *columns;		/* those of its SET list; NIL for an UPDATE, which has them for each partition */
	int			index;			/* in that list */
	const Plan *node;			/* that computes the expression; NULL if it has no input from below */

	bool		has_old_value;
	bool		has_other_value;
} Assignment;

static bool
is_old_value(const Assignment *assignment, const Var *column)
{
	const ModifyTable *write = assignment->write;

	for (int i = 0; i < list_length(write->resultRelations); i++)
	{
		if (list_nth_int(write->resultRelations, i) == column->varno)
			return column->varattno ==
				list_nth_int(assignment->columns ? assignment->columns : list_nth(write->updateColnosLists, i), assignment->index);
	}
	return false;
}

static bool
find_inputs(Node *expression, Assignment *assignment)
{
	const Plan *node = assignment->node;
	const Var  *column = (Var *) expression;

	if (expression == NULL)
		return false;
	if (!IsA(expression, Var))
	{
		assignment->has_other_value |= IsA(expression, Const) || IsA(expression, Param);
		return expression_tree_walker(expression, find_inputs, assignment);
	}
	if (node != NULL && (column->varno == OUTER_VAR || column->varno == INNER_VAR) && child_plans(node) != NIL)
	{
		assignment->node = column->varno == INNER_VAR ? innerPlan(node) : linitial(child_plans(node));
		find_inputs(list_nth(assignment->node->targetlist, column->varattno - 1), assignment);
		assignment->node = node;
	}
	else if (is_old_value(assignment, column))
		assignment->has_old_value = true;
	else
		assignment->has_other_value = true;
	return false;
}

static bool
list_copies_values(const ModifyTable *write, List *values, List *columns, const Plan *node)
{
	for (int i = 0; i < list_length(columns ? columns : linitial(write->updateColnosLists)); i++)
	{
		Assignment	assignment = {write, columns, i, node};

		find_inputs(list_nth(values, i), &assignment);
		if (assignment.has_other_value && !assignment.has_old_value)
			return true;
	}
	return false;
}

static bool
node_copies_values(const Plan *node)
{
	const ModifyTable *write = (const ModifyTable *) node;

	if (node == NULL || !IsA(node, ModifyTable))
		return false;
	if (write->operation == CMD_UPDATE)
		return list_copies_values(write, outerPlan(node)->targetlist, NIL, outerPlan(node));
	foreach_ptr(MergeAction, action, write->mergeActionLists ? linitial(write->mergeActionLists) : NIL)
	{
		if (action->commandType == CMD_UPDATE && list_copies_values(write, action->targetList, action->updateColnos, NULL))
			return true;
	}
	return write->onConflictCols != NIL && list_copies_values(write, write->onConflictSet, write->onConflictCols, NULL);
}

bool
plan_copies_values(const PlannedStmt *plan)
{
	foreach_ptr(Plan, subplan, plan->hasModifyingCTE ? plan->subplans : NIL)
	{
		if (node_copies_values(subplan))
			return true;
	}
	return node_copies_values(plan->planTree);
}
