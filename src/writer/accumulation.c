/*
 * accumulation.c
 *		Recognizing statements that add items up into totals.
 */
#include "postgres.h"

#include "access/relation.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "query/analysis.h"
#include "query/tree.h"
#include "writer/accumulation.h"

static bool
is_column(Node *value, int relation, AttrNumber column)
{
	value = strip_implicit_coercions(value);
	return IsA(value, Var) && ((Var *) value)->varno == relation && ((Var *) value)->varattno == column;
}

/* The operands of an operation that is associative and commutative, which a sum of floats is not; or NIL. */
static List *
free_operands(Node *value)
{
	Oid			function = IsA(value, OpExpr) ? ((OpExpr *) value)->opfuncid : InvalidOid;

	if (IsA(value, MinMaxExpr))
		return ((MinMaxExpr *) value)->args;
	if (function == F_INT2PL || function == F_INT4PL || function == F_INT8PL || function == F_NUMERIC_ADD)
		return ((OpExpr *) value)->args;
	return NIL;
}

static bool
accumulates(const Query *insert, const TargetEntry *assignment)
{
	List	   *operands = free_operands(strip_implicit_coercions((Node *) assignment->expr));
	bool		has_old = false;
	bool		has_new = false;

	foreach_ptr(Node, operand, operands)
	{
		has_old |= is_column(operand, insert->resultRelation, assignment->resno);
		has_new |= is_column(operand, insert->onConflict->exclRelIndex, assignment->resno);
	}
	return list_length(operands) == 2 && has_old && has_new;
}

/* Any other column keeps the value of whichever row came first. */
static bool
is_same_in_any_order(const Query *insert, const TargetEntry *inserted)
{
	foreach_ptr(InferenceElem, element, insert->onConflict->arbiterElems)
	{
		if (is_column(element->expr, insert->resultRelation, inserted->resno))
			return true;
	}
	return get_tle_by_resno(insert->onConflict->onConflictSet, inserted->resno) != NULL ||
		!contain_var_clause((Node *) inserted->expr);
}

static bool
upsert_accumulates(const Query *insert)
{
	Relation	table = relation_open(rt_fetch(insert->resultRelation, insert->rtable)->relid, NoLock);
	bool		is_free = insert->onConflict->action == ONCONFLICT_UPDATE && insert->onConflict->onConflictWhere == NULL &&
		insert->returningList == NIL && !has_user_triggers(table);

	relation_close(table, NoLock);
	foreach_ptr(TargetEntry, assignment, insert->onConflict->onConflictSet)
		is_free &= accumulates(insert, assignment);
	foreach_ptr(TargetEntry, inserted, insert->targetList)
		is_free &= is_same_in_any_order(insert, inserted);
	return is_free;
}

bool
upserts_only_accumulate(Statement *statement)
{
	foreach_ptr(Query, query, writing_queries(statement_queries(statement)))
	{
		if (query->onConflict != NULL && !upsert_accumulates(query))
			return false;
	}
	return true;
}

bool
groups_rows(const Statement *statement)
{
	foreach_ptr(SelectStmt, select, tree_find(statement->raw->stmt, T_SelectStmt))
	{
		if (select->groupClause != NIL)
			return true;
	}
	return false;
}
