/*
 * written_rows.c
 *		Which rows of a table the writers overwrite for an item.
 *
 * Each column that a statement finds its target's rows by is followed back
 * through the statement and the processor, to a column of the reader.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "query/item_relation.h"
#include "query/tree.h"
#include "reader/written_rows.h"
#include "rows/table_keys.h"

/* Where a value comes from, if not from the item's column of that index.  A higher one says more. */
#define FROM_NOTHING		(-4)
#define FROM_COMPUTATION	(-3)
#define FROM_FUNCTION		(-2)
#define FROM_CONSTANT		(-1)

typedef struct Origin
{
	int			source;
	Node	   *constant;		/* for FROM_CONSTANT */
} Origin;

static Origin origin_of(List *queries, Node *expression, List *followed);

static Node *
operand(const OpExpr *test, int side)
{
	return strip_lossless_casts(strip_implicit_coercions(list_nth(test->args, side)));
}

/* By "=" or "IN (SELECT ...)".  "followed" has the conditions on the way here, which would lead back. */
static Origin
origin_of_table_column(List *queries, int entry, AttrNumber number, List *followed)
{
	Origin		best = {FROM_NOTHING};

	foreach_ptr(Node, condition, list_difference_ptr(join_tests(linitial(queries)), followed))
	{
		SubLink    *link = IsA(condition, SubLink) && ((SubLink *) condition)->subLinkType == ANY_SUBLINK ?
			(SubLink *) condition : NULL;
		OpExpr	   *test = (OpExpr *) (link ? link->testexpr : condition);

		if (!IsA(test, OpExpr) || list_length(test->args) != 2 || strcmp(get_opname(test->opno), "=") != 0)
			continue;
		for (int side = 0; side < 2; side++)
		{
			Var		   *column = (Var *) operand(test, side);
			Query	   *inner = link ? (Query *) link->subselect : NULL;
			Origin		origin;

			if (!IsA(column, Var) || column->varlevelsup > 0 || column->varno != entry || column->varattno != number)
				continue;
			origin = origin_of(inner ? lcons(inner, list_copy(queries)) : queries,
							   inner ? (Node *) linitial_node(TargetEntry, inner->targetList)->expr : operand(test, 1 - side),
							   lappend(list_copy(followed), condition));
			if (origin.source > best.source)
				best = origin;
		}
	}
	return best;
}

static Origin
origin_of_result(List *queries, Query *inner, AttrNumber number, List *followed)
{
	if (inner->setOperations != NULL)
		return (Origin) {FROM_FUNCTION};
	return origin_of(lcons(inner, list_copy(queries)),
					 (Node *) get_tle_by_resno(inner->returningList ? inner->returningList : inner->targetList, number)->expr,
					 followed);
}

/* The footprint does not keep the queries around a write in WITH, so "items" is known by its name. */
static Origin
origin_in_with_query(List *queries, const RangeTblEntry *entry, AttrNumber number, List *followed)
{
	List	   *outer = list_copy_tail(queries, (int) entry->ctelevelsup);

	if (strcmp(entry->ctename, ITEMS_RELATION) == 0)
		return (Origin) {number - 1};
	foreach_ptr(CommonTableExpr, cte, outer ? linitial_node(Query, outer)->cteList : NIL)
	{
		if (strcmp(cte->ctename, entry->ctename) == 0)
			return origin_of_result(outer, (Query *) cte->ctequery, number, followed);
	}
	return (Origin) {FROM_FUNCTION};
}

/* "queries" has the one that the expression is in, and then those around it. */
static Origin
origin_of(List *queries, Node *expression, List *followed)
{
	Var		   *column = (Var *) strip_lossless_casts(strip_implicit_coercions(expression));
	RangeTblEntry *entry;
	FuncExpr   *call;
	Origin		origin;

	if (!IsA(column, Var))
		return (Origin) {query_find(expression, T_Var) != NIL ? FROM_COMPUTATION : FROM_CONSTANT, expression};
	queries = list_copy_tail(queries, (int) column->varlevelsup);
	entry = rt_fetch(column->varno, linitial_node(Query, queries)->rtable);
	switch (column->varattno > 0 ? entry->rtekind : RTE_RESULT)
	{
		case RTE_RELATION:
			origin = origin_of_table_column(queries, column->varno, column->varattno, followed);
			return origin.source == FROM_NOTHING ? (Origin) {FROM_COMPUTATION} : origin;
		case RTE_JOIN:
			return origin_of(queries, list_nth(entry->joinaliasvars, column->varattno - 1), followed);
		case RTE_SUBQUERY:
			return origin_of_result(queries, entry->subquery, column->varattno, followed);
		case RTE_CTE:
			return origin_in_with_query(queries, entry, column->varattno, followed);
		case RTE_FUNCTION:
			call = (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
			return (Origin) {IsA(call, FuncExpr) && is_item_scan_function(call->funcid) ? column->varattno - 1 : FROM_FUNCTION};
		default:
			return list_length(rte_group_expressions(entry)) == 0 ? (Origin) {FROM_FUNCTION} :
				origin_of(queries, list_nth(rte_group_expressions(entry), column->varattno - 1), followed);
	}
}

/* An INSERT overwrites the row that has its values in the columns of ON CONFLICT. */
static Origin
origin_in_statement(const TableUse *write, AttrNumber number)
{
	Query	   *query = write->query;
	TargetEntry *inserted = get_tle_by_resno(query->targetList, number);

	if (query->onConflict == NULL)
		return origin_of_table_column(list_make1(query), query->resultRelation, number, NIL);
	return inserted != NULL && list_member_int(conflict_columns(query->onConflict, write->table), number) ?
		origin_of(list_make1(query), (Node *) inserted->expr, NIL) : (Origin) {FROM_NOTHING};
}

bool
picks_one_row(Oid table, List *columns)
{
	foreach_ptr(TableIndex, index, table_indexes(table))
	{
		if (index->identifies && list_difference_int(index->columns, columns) == NIL)
			return true;
	}
	return false;
}

/* Does it also match rows to items by another column, as by a range or by "lower(email) = ..."? */
static bool
joins_on_other_column(const TableUse *write, List *columns)
{
	foreach_ptr(Node, condition, write->query->onConflict ? NIL : join_tests(write->query))
	{
		bool		has_other_column = false;
		bool		is_join = query_find(condition, T_SubLink) != NIL;

		foreach_ptr(Var, column, pull_vars_of_level(condition, 0))
		{
			is_join |= column->varno != write->query->resultRelation;
			has_other_column |= column->varno == write->query->resultRelation && !list_member_int(columns, column->varattno) &&
				!bms_is_member(column->varattno - FirstLowInvalidHeapAttributeNumber, write->assigned_numbers);
		}
		if (is_join && has_other_column)
			return true;
	}
	return write->query->onConflict != NULL &&
		list_difference_int(conflict_columns(write->query->onConflict, write->table), columns) != NIL;
}

static void
keep_only_columns(ShownKey *key, List *wanted)
{
	for (int i = list_length(key->columns) - 1; i >= 0; i--)
	{
		if (list_member_int(wanted, list_nth_int(key->table_columns, i)))
			continue;
		key->table_columns = list_delete_nth_cell(key->table_columns, i);
		key->columns = list_delete_nth_cell(key->columns, i);
	}
	key->constants = NIL;
}

/* A condition on a column that the step assigns says what state a row is in, rather than which row it is. */
static void
add_constant(ShownKey *key, const Footprint *footprint, AttrNumber number, Node *value)
{
	if (footprint_assigns(footprint, key->table, number))
		return;
	if (query_find(value, T_SubLink) != NIL || contain_volatile_functions(value))
		key->is_partial = true;
	else
		key->constants = lappend(key->constants, makeTargetEntry((Expr *) value, number, NULL, false));
}

static WrittenRowsKind
find_written_key(const ItemEnvironment *environment, const TableUse *write, ShownKey *key)
{
	List	   *row_key = table_row_key(write->table);
	List	   *given = NIL;
	bool		has_computed = false;
	bool		has_unseen = false;

	for (AttrNumber number = 1; get_attname(write->table, number, true) != NULL; number++)
	{
		Origin		origin = origin_in_statement(write, number);

		if (origin.source >= 0 && environment->processor != NULL)
			origin = origin_of_result(NIL, environment->processor, (AttrNumber) (origin.source + 1), NIL);
		has_computed |= origin.source == FROM_COMPUTATION;
		has_unseen |= origin.source == FROM_FUNCTION;
		if (origin.source >= FROM_CONSTANT)
			given = lappend_int(given, number);
		if (origin.source == FROM_CONSTANT)
			add_constant(key, environment->footprint, number, origin.constant);
		else if (origin.source >= 0)
		{
			key->table_columns = lappend_int(key->table_columns, number);
			key->columns = lappend_int(key->columns, origin.source);
		}
	}

	/* Further conditions only leave some of those rows out. */
	if (row_key != NIL && list_difference_int(row_key, key->table_columns) == NIL)
	{
		keep_only_columns(key, row_key);
		key->is_partial = false;
	}
	if (key->columns != NIL && picks_one_row(key->table, given))
		return WRITTEN_BY_KEYS;
	key->is_partial |= joins_on_other_column(write, given);
	if (key->columns != NIL && !has_computed && !has_unseen)
		return WRITTEN_BY_KEYS;
	return has_computed && !has_unseen ? WRITTEN_BY_COMPUTED_KEY : WRITTEN_UNSEEN;
}

ShownKey *
written_key_of(const ItemEnvironment *environment, const TableUse *write, Oid table)
{
	ShownKey   *key = palloc(sizeof(ShownKey));

	*key = (ShownKey) {table};
	return write->table == table && find_written_key(environment, write, key) == WRITTEN_BY_KEYS ? key : NULL;
}

/* A statement is also recorded as it runs, then without its query. */
static bool
repeats_declared_write(const Footprint *footprint, const TableUse *write)
{
	foreach_ptr(TableUse, other, write->query == NULL && write->user == USED_BY_STATEMENT ? footprint->uses : NIL)
	{
		if (other->query != NULL && other->is_target && use_covers_table(other, write->table))
			return true;
	}
	return false;
}

WrittenRows
written_rows_of(const ItemEnvironment *environment, Oid table)
{
	WrittenRows rows = {WRITTEN_BY_KEYS};

	foreach_ptr(TableUse, write, footprint_writes_to(environment->footprint, table))
	{
		ShownKey   *key = palloc(sizeof(ShownKey));
		WrittenRowsKind kind = WRITTEN_UNSEEN;
		bool		is_known = false;

		if (!use_overwrites(write) || repeats_declared_write(environment->footprint, write))
			continue;
		*key = (ShownKey) {table};
		if (write->query != NULL && write->table == table)
			kind = find_written_key(environment, write, key);
		rows.kind = Max(rows.kind, kind);
		foreach_ptr(ShownKey, other, rows.keys)
			is_known |= equal(other->columns, key->columns) && equal(other->table_columns, key->table_columns) &&
				equal(other->constants, key->constants);
		if (kind == WRITTEN_BY_KEYS && !is_known)
			rows.keys = lappend(rows.keys, key);
	}
	return rows;
}
