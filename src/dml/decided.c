/*
 * decided.c
 *		Taking from an UPDATE or DELETE what must be computed only once.
 *
 * Columns of other tables, and subqueries and functions that could see the
 * statement's own writes, become values in the list.  All else stays, and is
 * computed from the row as the chunk finds it, much as the server does for a row
 * that changes under a single statement.
 *
 * The raw statement is changed, but only the analyzed one says what a name
 * means.  A node of one is matched to the other by its place in the text.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "dml/decided.h"
#include "dml/repeats.h"
#include "query/analysis.h"
#include "query/tree.h"

#define VALUE_COLUMN	"stride value %d"
#define ROW_ALIAS		"stride row"

typedef struct Decision
{
	const Query *query;
	List	   *changes;
	bool		decides_all;

	/* Places in the text. */
	Bitmapset  *other_columns;
	Bitmapset  *computed_once;	/* subqueries and calls */
	Bitmapset  *volatile_calls;
	List	   *own_columns;	/* Vars of the target, at any depth */

	List	   *values;
	Bitmapset  *relied_on;		/* numbers of the target's columns; 0 for the whole row */
} Decision;

static Bitmapset *
add_location(Bitmapset *locations, int location)
{
	return location < 0 ? locations : bms_add_member(locations, location);
}

static bool
has_location(const Bitmapset *locations, int location)
{
	return location >= 0 && bms_is_member(location, locations);
}

/* A subquery on tables that the statement does not change runs for each chunk, so a purge spares a row that is back in use. */
static bool
subquery_can_stay(const Decision *decision, SubLink *link)
{
	if (decision->decides_all || varies_by_itself((Query *) link->subselect) ||
		may_read_unnamed_tables(list_make1(link->subselect)))
		return false;
	foreach_ptr(Var, column, pull_vars_of_level((Node *) link, 0))
	{
		if (column->varno != decision->query->resultRelation)
			return false;
	}
	foreach_ptr(RangeTblEntry, entry, query_find(link->subselect, T_RangeTblEntry))
	{
		if (entry->rtekind == RTE_CTE)
			return false;
	}
	foreach_ptr(TableUse, read, table_uses_of(link->subselect, USED_BY_STATEMENT))
	{
		foreach_ptr(TableUse, change, decision->changes)
		{
			if (read_sees_change(read, change))
				return false;
		}
	}
	return true;
}

/*
 * Once some function has been seen to read the target, all of the user's are
 * computed once, even immutable ones.  So is a call that takes a record, since
 * its result can be stored and the record cannot.
 */
static void
survey_call(Decision *decision, Oid function, List *arguments, int location)
{
	char		volatility = func_volatile(function);
	bool		is_computed = function >= FirstNormalObjectId && (volatility == PROVOLATILE_STABLE || decision->decides_all);

	foreach_ptr(Node, argument, arguments)
		is_computed |= IsA(argument, Var) && exprType(argument) == RECORDOID;
	if (volatility == PROVOLATILE_VOLATILE)
		decision->volatile_calls = add_location(decision->volatile_calls, location);
	else if (is_computed)
		decision->computed_once = add_location(decision->computed_once, location);
}

/* It does not enter subqueries. */
static bool
survey_expression(Node *node, Decision *decision)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varno != decision->query->resultRelation)
		decision->other_columns = add_location(decision->other_columns, ((Var *) node)->location);
	else if (IsA(node, SubLink) && !subquery_can_stay(decision, (SubLink *) node))
		decision->computed_once = add_location(decision->computed_once, ((SubLink *) node)->location);
	else if (IsA(node, FuncExpr))
		survey_call(decision, ((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args, ((FuncExpr *) node)->location);
	else if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		survey_call(decision, get_opcode(((OpExpr *) node)->opno), NIL, ((OpExpr *) node)->location);
	else if (IsA(node, ScalarArrayOpExpr))
		survey_call(decision, get_opcode(((ScalarArrayOpExpr *) node)->opno), NIL, ((ScalarArrayOpExpr *) node)->location);
	return expression_tree_walker(node, survey_expression, decision);
}

/* A function may also be called as an operator, a cast or a field. */
static bool
is_computed_once(Node *node, Decision *decision)
{
	switch (node ? nodeTag(node) : T_Invalid)
	{
		case T_SubLink:
			return has_location(decision->computed_once, ((SubLink *) node)->location);
		case T_FuncCall:
			return has_location(decision->computed_once, ((FuncCall *) node)->location);
		case T_A_Expr:
			return has_location(decision->computed_once, ((A_Expr *) node)->location);
		case T_TypeCast:
			return has_location(decision->computed_once, ((TypeCast *) node)->location);
		case T_ColumnRef:
			return has_location(decision->computed_once, ((ColumnRef *) node)->location);
		case T_A_Indirection:
			return is_computed_once(((A_Indirection *) node)->arg, decision);
		default:
			return false;
	}
}

static bool
has_part_computed_once(Node *node, Decision *decision)
{
	return node != NULL &&
		(is_computed_once(node, decision) || raw_expression_tree_walker(node, has_part_computed_once, decision));
}

/* The target's columns that a raw expression names. */
static Bitmapset *
own_columns_in(const Decision *decision, Node *expression)
{
	Bitmapset  *columns = NULL;

	foreach_ptr(ColumnRef, ref, expression_find(expression, T_ColumnRef))
	{
		foreach_ptr(Var, column, decision->own_columns)
		{
			if (ref->location >= 0 && column->location == ref->location)
				columns = bms_add_member(columns, column->varattno);
		}
	}
	return columns;
}

/* Raw trees have no mutator, but each node that is replaced is at least as large as a ColumnRef. */
static void
replace_by_value(Node *node, Decision *decision)
{
	char	   *name = psprintf(VALUE_COLUMN, list_length(decision->values) + 1);

	StaticAssertStmt(sizeof(ColumnRef) <= Min(Min(sizeof(A_Indirection), sizeof(TypeCast)), Min(sizeof(BoolExpr), sizeof(CoalesceExpr))),
					 "a ColumnRef does not fit"); /* the other kinds are larger */
	if (is_star(node))
		refuse_statement("that reads its own target, and uses \"*\" for another table's columns", "Name the columns.");
	decision->relied_on = bms_join(decision->relied_on, own_columns_in(decision, node));
	decision->values = lappend(decision->values, make_target(copyObject(node), name));
	memcpy(node, make_column(DECIDED_ALIAS, name), sizeof(ColumnRef));
}

/* CASE, COALESCE, AND and OR go whole, since they may be what keeps a subquery from failing. */
static bool
replace_parts(Node *node, Decision *decision)
{
	if (node == NULL)
		return false;
	if (is_computed_once(node, decision) ||
		(IsA(node, ColumnRef) && has_location(decision->other_columns, ((ColumnRef *) node)->location)) ||
		((IsA(node, CaseExpr) || IsA(node, CoalesceExpr) || IsA(node, BoolExpr)) &&
		 has_part_computed_once(node, decision)))
	{
		replace_by_value(node, decision);
		return false;
	}
	if (IsA(node, SubLink))
		return replace_parts(((SubLink *) node)->testexpr, decision);
	return raw_expression_tree_walker(node, replace_parts, decision);
}

/* "SET (a, b) = ..." becomes an assignment for each column. */
static Node *
single_value(const MultiAssignRef *ref)
{
	SubLink    *link = (SubLink *) copyObject(ref->source);
	RangeSubselect *row;

	if (IsA(link, RowExpr))
		return list_length(((RowExpr *) link)->args) == ref->ncolumns ? list_nth(((RowExpr *) link)->args, ref->colno - 1) : NULL;
	row = (RangeSubselect *) make_subquery((SelectStmt *) link->subselect, ROW_ALIAS, false);
	for (int i = 1; i <= ref->ncolumns; i++)
		row->alias->colnames = lappend(row->alias->colnames, makeString(psprintf(VALUE_COLUMN, i)));
	link->subselect = (Node *) make_select(list_make1(make_target(make_column(ROW_ALIAS, psprintf(VALUE_COLUMN, ref->colno)), NULL)),
										   list_make1(row));
	return (Node *) link;
}

static void
decide_assignments(List *assignments, Decision *decision)
{
	foreach_ptr(ResTarget, assignment, assignments)
	{
		if (IsA(assignment->val, MultiAssignRef) && (assignment->val = single_value((MultiAssignRef *) assignment->val)) == NULL)
			refuse_statement("that reads its own target, and assigns a whole row", "Assign each column by itself.");
		replace_parts((Node *) assignment, decision);
	}
}

static bool
has_volatile_call(const Decision *decision, Node *condition)
{
	foreach_ptr(FuncCall, call, expression_find(condition, T_FuncCall))
	{
		if (has_location(decision->volatile_calls, call->location))
			return true;
	}
	return false;
}

/* Every listed row has met every condition.  Only those that its own changes could undo are tested again. */
static Node *
decide_conditions(Node *conditions, Decision *decision)
{
	Node	   *kept = NULL;

	foreach_ptr(Node, condition, conjuncts_of(conditions))
	{
		int			earlier_values = list_length(decision->values);

		if (has_volatile_call(decision, condition))
			continue;
		replace_parts(condition, decision);
		if (!bms_is_empty(own_columns_in(decision, condition)) || expression_find(condition, T_SubLink) != NIL)
			kept = make_and(kept, condition);
		else
			decision->values = list_truncate(decision->values, earlier_values);
	}
	return kept;
}

/* The columns whose change makes a row's stored values stale: those that an update replaces, or all that a delete reads. */
static List *
names_relied_on(const DmlStatement *statement, const Source *target)
{
	List	   *names = NIL;

	foreach_ptr(TableUse, use, statement->uses)
	{
		if (use_covers_table(use, target->entry->relid))
			names = list_concat(names, statement->query->commandType == CMD_DELETE ? use->read_columns : use->replaced_columns);
	}
	return names;
}

DecidedStatement
decide_statement(const DmlStatement *statement, const Source *target, List *changes, bool decides_all)
{
	const Query *query = statement->rewritten;
	Node	   *expressions = (Node *) list_make2(query->targetList, query->jointree->quals);
	Decision	decision = {query, changes, decides_all};
	DecidedStatement decided = {copyObject(statement->raw->stmt), .is_whole = decides_all};
	StatementParts parts = statement_parts(decided.raw);
	List	   *names = names_relied_on(statement, target);

	survey_expression(expressions, &decision);
	foreach_ptr(Var, column, pull_vars_of_level(expressions, 0))
	{
		if (column->varno == query->resultRelation && column->varattno >= 0)
			decision.own_columns = lappend(decision.own_columns, column);
	}
	*parts.with = NULL;
	*parts.where = decide_conditions(*parts.where, &decision);
	if (IsA(decided.raw, UpdateStmt))
		decide_assignments(((UpdateStmt *) decided.raw)->targetList, &decision);
	decided.values = decision.values;

	for (int number = 1; number <= list_length(target->entry->eref->colnames); number++)
	{
		char	   *name = source_column_name(target, (AttrNumber) number);

		if (name[0] != '\0' &&
			(bms_is_member(number, decision.relied_on) || bms_is_member(0, decision.relied_on) ||
			 columns_overlap(names, list_make1(get_attname(target->entry->relid, (AttrNumber) number, false)))))
			decided.relied_on = lappend(decided.relied_on, source_column(target, name));
	}
	return decided;
}
