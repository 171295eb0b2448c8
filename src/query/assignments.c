/*
 * assignments.c
 *		What a SET list computes its values from.
 *
 * "SET n = n + 1" keeps another session's change, and "SET at = now()" cannot be
 * outdated.  Any other value may come from an earlier read.  A statement in a
 * function or a trigger shows only as it runs, so there we ask its plan.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "query/assignments.h"
#include "query/plans.h"

typedef struct Assignment
{
	/* The target, or each of its partitions, and for each the numbers of the columns that are set. */
	List	   *relations;
	List	   *column_lists;
	int			index;			/* of this assignment in those lists */
	const Plan *node;			/* that computes the expression; NULL if it has no input from below */

	bool		has_other_value;
} Assignment;

static bool
is_old_value(const Assignment *assignment, const Var *column)
{
	for (int i = 0; i < list_length(assignment->column_lists); i++)
	{
		if (list_nth_int(assignment->relations, i) == column->varno)
			return column->varattno == list_nth_int(list_nth(assignment->column_lists, i), assignment->index);
	}
	return false;
}

static bool keeps_old_value(Node *expression, Assignment *assignment);

static bool
column_keeps_old_value(const Var *column, Assignment *assignment)
{
	const Plan *node = assignment->node;
	bool		keeps;

	if (node == NULL || (column->varno != OUTER_VAR && column->varno != INNER_VAR) || child_plans(node) == NIL)
	{
		keeps = is_old_value(assignment, column);
		assignment->has_other_value |= !keeps;
		return keeps;
	}
	assignment->node = column->varno == INNER_VAR ? innerPlan(node) : linitial(child_plans(node));
	keeps = keeps_old_value(list_nth(assignment->node->targetlist, column->varattno - 1), assignment);
	assignment->node = node;
	return keeps;
}

/*
 * A choice discards the old value if one of its branches does, as in
 * "SET n = coalesce($1, n)".  Any of its other parts may then be an item's value.
 */
static bool
keeps_old_value(Node *expression, Assignment *assignment)
{
	switch (expression ? nodeTag(expression) : T_Invalid)
	{
		case T_Invalid:
			return false;
		case T_Var:
			return column_keeps_old_value((Var *) expression, assignment);
		case T_Const:
		case T_Param:
			assignment->has_other_value = true;
			return false;
		case T_CoalesceExpr:
			assignment->has_other_value = true;
			return keeps_old_value(linitial(((CoalesceExpr *) expression)->args), assignment);
		case T_CaseExpr:
			assignment->has_other_value = true;
			foreach_ptr(CaseWhen, branch, ((CaseExpr *) expression)->args)
			{
				if (!keeps_old_value((Node *) branch->result, assignment))
					return false;
			}
			return keeps_old_value((Node *) ((CaseExpr *) expression)->defresult, assignment);
		case T_SubLink:
			return keeps_old_value((Node *) pull_vars_of_level(expression, 0), assignment);
		default:
			return expression_tree_walker(expression, keeps_old_value, assignment);
	}
}

bool
assignment_keeps_old_value(const Query *query, const TargetEntry *assignment)
{
	return keeps_old_value((Node *) assignment->expr,
						   &(Assignment) {list_make1_int(query->resultRelation), list_make1(list_make1_int(assignment->resno))});
}

static bool
list_copies_values(const ModifyTable *write, List *values, List *column_lists, const Plan *node)
{
	for (int i = 0; i < list_length(linitial(column_lists)); i++)
	{
		Assignment	assignment = {write->resultRelations, column_lists, i, node};

		if (!keeps_old_value(list_nth(values, i), &assignment) && assignment.has_other_value)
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
		return list_copies_values(write, outerPlan(node)->targetlist, write->updateColnosLists, outerPlan(node));
	foreach_ptr(MergeAction, action, write->mergeActionLists ? linitial(write->mergeActionLists) : NIL)
	{
		if (action->commandType == CMD_UPDATE &&
			list_copies_values(write, action->targetList, list_make1(action->updateColnos), NULL))
			return true;
	}
	return list_copies_values(write, write->onConflictSet, list_make1(write->onConflictCols), NULL);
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
