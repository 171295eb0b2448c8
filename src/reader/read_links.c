/*
 * read_links.c
 *		Which of a reader's rows depend on a row of some table that it reads.
 *
 * A row of a joined table or of a subquery matters only where its conditions hold.
 * Any of its equalities with a column of the result therefore finds all the
 * result rows that it can affect, and perhaps more.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "query/tree.h"
#include "reader/own_output.h"
#include "reader/read_links.h"
#include "rows/table_keys.h"

#define LINK_COLUMN "stride link %d"

/* A column of one mention of a table. */
typedef struct EntryColumn
{
	RangeTblEntry *entry;
	AttrNumber	number;
} EntryColumn;

typedef struct LinkSearch
{
	const ReaderQuery *query;
	RangeTblEntry *entry;
	SelectStmt *raw;
	int			width;
	List	   *queries;		/* the one being searched, and then those around it */
	ShownKey   *link;
} LinkSearch;

static List *origins_of(List *queries, Node *expression);

/* A rank or a grand total also depends on rows that have other values. */
static List *
origins_in_result(List *outer, Query *query, AttrNumber number)
{
	List	   *queries = lcons(query, list_copy(outer));
	List	   *origins = NIL;

	if (ranks_own_rows(query) || query->groupingSets != NIL)
		return NIL;
	if (query->setOperations == NULL)
		return origins_of(queries, (Node *) get_tle_by_resno(query->targetList, number)->expr);
	foreach_ptr(RangeTblEntry, branch, query->rtable)
		origins = list_concat(origins, branch->rtekind == RTE_SUBQUERY ? origins_in_result(queries, branch->subquery, number) : NIL);
	return origins;
}

/* The EntryColumns that it shows unchanged; several for a UNION. */
static List *
origins_of(List *queries, Node *expression)
{
	Var		   *column = (Var *) strip_lossless_casts(strip_implicit_coercions(expression));
	RangeTblEntry *entry;
	EntryColumn *origin;
	Query	   *subquery;

	if (column == NULL || !IsA(column, Var) || column->varattno <= 0)
		return NIL;
	queries = list_copy_tail(queries, (int) column->varlevelsup);
	entry = rt_fetch(column->varno, linitial_node(Query, queries)->rtable);
	if (entry->rtekind == RTE_JOIN || list_length(rte_group_expressions(entry)) > 0)
		return origins_of(queries, list_nth(entry->rtekind == RTE_JOIN ? entry->joinaliasvars : rte_group_expressions(entry),
											column->varattno - 1));
	if ((subquery = subquery_of(linitial(queries), entry)) != NULL)
		return origins_in_result(queries, subquery, column->varattno);
	if (entry->rtekind != RTE_RELATION || column_is_virtual((TableColumn) {entry->relid, column->varattno}))
		return NIL;
	origin = palloc(sizeof(EntryColumn));
	*origin = (EntryColumn) {entry, column->varattno};
	return list_make1(origin);
}

static AttrNumber
column_of_entry(List *origins, const RangeTblEntry *entry)
{
	foreach_ptr(EntryColumn, origin, origins)
	{
		if (origin->entry == entry)
			return origin->number;
	}
	return InvalidAttrNumber;
}

static AttrNumber
column_shown_at(const ReaderQuery *query, int index, const RangeTblEntry *entry)
{
	return column_of_entry(origins_in_result(NIL, query->analyzed, (AttrNumber) (index + 1)), entry);
}

static int
index_that_shows(const ReaderQuery *query, const RangeTblEntry *entry, AttrNumber number)
{
	for (int i = 0; i < query->desc->natts; i++)
		if (column_shown_at(query, i, entry) == number)
			return i;
	return -1;
}

/* The table's value is looked up as it is stored.  A Datum holds an integer alike at any width. */
static bool
can_stand_for(const LinkSearch *search, AttrNumber number, Oid type)
{
	Oid			source = getBaseType(get_atttype(search->entry->relid, number));
	Oid			target = getBaseType(type);

	return IsBinaryCoercible(source, target) || (type_is_integer(source) && type_is_integer(target) && FLOAT8PASSBYVAL);
}

static void
add_to_link(LinkSearch *search, AttrNumber number, int index)
{
	search->link->table_columns = lappend_int(search->link->table_columns, number);
	search->link->columns = lappend_int(search->link->columns, index);
}

static void
link_to_other_column(LinkSearch *search, AttrNumber number, const EntryColumn *other)
{
	int			index = index_that_shows(search->query, other->entry, other->number);

	if (index >= 0)
	{
		if (can_stand_for(search, number, TupleDescAttr(search->query->desc, index)->atttypid))
			add_to_link(search, number, index);
	}
	else if (can_show_columns_of(search->query, other->entry) &&
			 can_stand_for(search, number, get_atttype(other->entry->relid, other->number)))
	{
		show_table_column(search->raw, other->entry, other->number, psprintf(LINK_COLUMN, search->width));
		add_to_link(search, number, search->width++);
	}
}

static bool
has_member(Node *join_tree, int entry_index)
{
	foreach_ptr(RangeTblRef, member, query_find(join_tree, T_RangeTblRef))
	{
		if (member->rtindex == entry_index)
			return true;
	}
	return false;
}

/* "restricted" is the part of the FROM list whose rows must meet the conditions. */
static void
search_conditions(LinkSearch *search, Node *conditions, Node *restricted)
{
	foreach_ptr(OpExpr, test, conjuncts_of(conditions))
	{
		for (int side = 0; side < 2 && IsA(test, OpExpr) && get_mergejoin_opfamilies(test->opno) != NIL; side++)
		{
			Var		   *column = (Var *) strip_lossless_casts(strip_implicit_coercions(list_nth(test->args, side)));
			AttrNumber	number = column_of_entry(origins_of(search->queries, (Node *) column), search->entry);
			List	   *others = origins_of(search->queries, list_nth(test->args, 1 - side));

			if (number != InvalidAttrNumber && column->varlevelsup == 0 && has_member(restricted, column->varno) &&
				list_length(others) == 1 && ((EntryColumn *) linitial(others))->entry != search->entry)
				link_to_other_column(search, number, linitial(others));
		}
	}
}

static bool
search_node(Node *node, LinkSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		search->queries = lcons(node, search->queries);
		query_tree_walker((Query *) node, search_node, search, 0);
		search->queries = list_delete_first(search->queries);
		return false;
	}
	expression_tree_walker(node, search_node, search);

	/* Further joins would only narrow the link, and cost the lookup its index. */
	if (search->link->columns != NIL)
		return false;
	if (IsA(node, FromExpr))
		search_conditions(search, ((FromExpr *) node)->quals, (Node *) ((FromExpr *) node)->fromlist);
	else if (IsA(node, JoinExpr) && ((JoinExpr *) node)->jointype != JOIN_FULL)
	{
		JoinExpr   *join = (JoinExpr *) node;

		search_conditions(search, join->quals, join->jointype == JOIN_LEFT ? join->rarg : join->jointype == JOIN_RIGHT ? join->larg : node);
	}
	return false;
}

/* Behind an outer join, a row that has been deleted no longer shows in the rows that it has affected. */
static bool
has_outer_join(const ReaderQuery *query)
{
	foreach_ptr(JoinExpr, join, query_find((Node *) query->analyzed, T_JoinExpr))
	{
		if (join->jointype != JOIN_INNER)
			return true;
	}
	return false;
}

static void
link_by_shown_columns(LinkSearch *search, List *indexes)
{
	ListCell   *cell;

	foreach(cell, indexes)
	{
		int			index = lfirst_int(cell);
		AttrNumber	number = index >= 0 && index < search->query->desc->natts ?
			column_shown_at(search->query, index, search->entry) : InvalidAttrNumber;

		if (number != InvalidAttrNumber && can_stand_for(search, number, TupleDescAttr(search->query->desc, index)->atttypid))
			add_to_link(search, number, index);
	}
}

ShownKey *
link_of_read(const ReaderQuery *query, RangeTblEntry *entry, List *identity, SelectStmt *raw, int width)
{
	LinkSearch	search = {query, entry, raw, width, NIL, palloc0(sizeof(ShownKey))};
	List	   *row_key = NIL;
	ListCell   *cell;

	search.link->table = entry->relid;
	if (!has_outer_join(query))
		link_by_shown_columns(&search, identity);
	search_node((Node *) query->analyzed, &search);
	foreach(cell, search.link->columns != NIL || has_outer_join(query) ? NIL : table_row_key(entry->relid))
		row_key = lappend_int(row_key, index_that_shows(query, entry, (AttrNumber) lfirst_int(cell)));
	link_by_shown_columns(&search, row_key);
	return search.link->columns != NIL ? search.link : NULL;
}
