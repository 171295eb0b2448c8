/*
 * row_identity.c
 *		What the rows of a reader's query are known by, however they change.
 *
 * A table's row is known by its primary key, and a group by the columns that it
 * is grouped by.  A key made of anything else can change, and take its row to
 * the other side of the reader's position.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "base/values.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "rows/row_identity.h"
#include "rows/table_keys.h"

#define ADDED_COLUMN "stride id %d"

ReaderQuery *
reader_query_create(SelectStmt *raw, const char *text, List *key, Bindings *params)
{
	ReaderQuery *query = palloc(sizeof(ReaderQuery));
	Statement  *all;

	*query = (ReaderQuery) {raw, text, params, .key = copyObject(key)};
	if (key != NIL)
	{
		query->keyed = keyed_query_create(raw, text, key, params);
		query->desc = query->keyed->desc;
		query->analyzed = query->keyed->analyzed;
		return query;
	}
	all = statement_create((Node *) make_select(list_make1(make_target(make_column(SOURCE_ALIAS, NULL), NULL)),
												list_make1(make_subquery(copyObject(raw), SOURCE_ALIAS, false))),
						   text, params, 0);
	query->desc = leading_columns(statement_columns(all), statement_columns(all)->natts);
	query->analyzed = linitial(statement_queries(all));
	return query;
}

const ReaderQuery *
without_limit(const ReaderQuery *query)
{
	SelectStmt *raw;

	if (query->raw->limitCount == NULL && query->raw->limitOffset == NULL)
		return query;
	raw = copyObject(query->raw);
	raw->limitCount = raw->limitOffset = NULL;
	raw->limitOption = LIMIT_OPTION_COUNT;
	return reader_query_create(raw, query->text, copyObject(query->key), query->params);
}

Query *
own_query(const ReaderQuery *query)
{
	return linitial_node(RangeTblEntry, query->analyzed->rtable)->subquery;
}

static void trace_expression(RowOrder *order, List *queries, Node *expression, bool is_grouped);

static bool
is_grouping_column(const Query *query, const TargetEntry *column)
{
	return column->ressortgroupref != 0 &&
		(get_sortgroupref_clause_noerr(column->ressortgroupref, query->groupClause) != NULL ||
		 get_sortgroupref_clause_noerr(column->ressortgroupref, query->distinctClause) != NULL);
}

/* "queries" has the one that the column is of, and then those around it. */
static void
trace_result_column(RowOrder *order, List *queries, AttrNumber number, bool is_grouped)
{
	Query	   *query = linitial(queries);
	TargetEntry *column = get_tle_by_resno(query->targetList, number);

	if (query->setOperations == NULL)
	{
		trace_expression(order, queries, (Node *) column->expr, is_grouped || is_grouping_column(query, column));
		return;
	}
	order->is_obscure = true;
	foreach_ptr(RangeTblEntry, branch, query->rtable)
	{
		if (branch->rtekind == RTE_SUBQUERY)
			trace_result_column(order, lcons(branch->subquery, list_copy(queries)), number, is_grouped);
	}
}

static void
add_table_column(RowOrder *order, RangeTblEntry *entry, AttrNumber number, bool is_grouped)
{
	TableColumn *column = palloc(sizeof(TableColumn));
	List	   *row_key = table_row_key(entry->relid);

	*column = (TableColumn) {entry->relid, number};
	order->columns = lappend(order->columns, column);
	order->entries = list_append_unique_ptr(order->entries, entry);
	order->has_groups |= is_grouped;
	order->can_change |= !is_grouped && (number < 0 || (row_key != NIL && !list_member_int(row_key, number)));
}

static void
trace_with_query(RowOrder *order, List *queries, const RangeTblEntry *entry, AttrNumber number, bool is_grouped)
{
	List	   *outer = list_copy_tail(queries, (int) entry->ctelevelsup);

	foreach_ptr(CommonTableExpr, cte, linitial_node(Query, outer)->cteList)
	{
		if (strcmp(cte->ctename, entry->ctename) != 0)
			continue;
		order->is_obscure |= cte->cterefcount > 1 || cte->cterecursive;
		if (cte->cterecursive)
			order->can_change = true;
		else
			trace_result_column(order, lcons(cte->ctequery, outer), number, is_grouped);
		return;
	}
}

static void
note_volatility(RowOrder *order, Node *expression)
{
	bool		is_volatile = contain_volatile_functions(expression);

	order->is_volatile |= is_volatile;
	order->is_random |= is_volatile && !calls_unknown_code(expression);
}

static void
trace_column(RowOrder *order, List *queries, const Var *column, bool is_grouped)
{
	RangeTblEntry *entry = rt_fetch(column->varno, linitial_node(Query, queries)->rtable);

	check_stack_depth();
	if (column->varattno == InvalidAttrNumber)
		order->can_change = order->is_obscure = true;
	else if (entry->rtekind == RTE_RELATION)
		add_table_column(order, entry, column->varattno, is_grouped);
	else if (entry->rtekind == RTE_JOIN)
		trace_expression(order, queries, list_nth(entry->joinaliasvars, column->varattno - 1), is_grouped);
	else if (list_length(rte_group_expressions(entry)) > 0)
		trace_expression(order, queries, list_nth(rte_group_expressions(entry), column->varattno - 1), true);
	else if (entry->rtekind == RTE_SUBQUERY)
		trace_result_column(order, lcons(entry->subquery, list_copy(queries)), column->varattno, is_grouped);
	else if (entry->rtekind == RTE_CTE)
		trace_with_query(order, queries, entry, column->varattno, is_grouped);
	else
	{
		order->is_obscure = true;
		note_volatility(order, (Node *) entry->functions);
	}
}

static void
trace_expression(RowOrder *order, List *queries, Node *expression, bool is_grouped)
{
	bool		is_aggregate = contain_aggs_of_level(expression, 0);

	if (!is_grouped && (is_aggregate || contain_windowfuncs(expression) || checkExprHasSubLink(expression)))
		order->can_change = true;
	order->has_groups |= is_aggregate;
	order->has_lookups |= is_aggregate || contain_windowfuncs(expression) || checkExprHasSubLink(expression) ||
		may_read_unnamed_tables(list_make1(expression));
	order->is_computed |= contain_windowfuncs(expression) || expression_returns_set(expression) ||
		contain_volatile_functions(expression);
	note_volatility(order, expression);
	for (int level = 0; level < list_length(queries); level++)
	{
		foreach_ptr(Var, column, pull_vars_of_level(expression, level))
			trace_column(order, list_copy_tail(queries, level), column, is_grouped);
	}
}

RowOrder
row_order_of(const ReaderQuery *query)
{
	Query	   *own = own_query(query);
	RowOrder	order = {0};

	if (query->keyed != NULL)
		trace_expression(&order, list_make1(query->analyzed), keyed_query_key_targets(query->keyed), false);
	foreach_ptr(SortGroupClause, sort, query->keyed ? NIL : own->sortClause)
		trace_result_column(&order, list_make2(own, query->analyzed),
							get_sortgroupclause_tle(sort, own->targetList)->resno, false);
	return order;
}

static RangeTblEntry *
first_table_entry(const Query *query)
{
	foreach_ptr(RangeTblEntry, entry, query->rtable)
	{
		const Query *subquery = subquery_of(query, entry);
		RangeTblEntry *inner = subquery != NULL && subquery->setOperations == NULL ? first_table_entry(subquery) : NULL;

		if (inner != NULL || (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW))
			return inner ? inner : entry;
	}
	return NULL;
}

RangeTblEntry *
source_entry_of(const ReaderQuery *query, const RowOrder *order)
{
	return order->entries ? linitial(order->entries) : first_table_entry(query->analyzed);
}

static bool
has_one_table(const Query *own)
{
	return list_length(own->rtable) == 1 && linitial_node(RangeTblEntry, own->rtable)->rtekind == RTE_RELATION;
}

bool
is_plain_scan(const ReaderQuery *query)
{
	Query	   *own = own_query(query);

	return has_one_table(own) && !own->hasSubLinks && !own->hasWindowFuncs && own->distinctClause == NIL;
}

bool
merges_into_join(const ReaderQuery *query)
{
	Query	   *own = own_query(query);

	return is_plain_scan(query) && !own->hasTargetSRFs && own->sortClause == NIL && own->cteList == NIL &&
		!contain_volatile_functions((Node *) own->targetList);
}

bool
sums_up_rows(const ReaderQuery *query)
{
	foreach_ptr(Query, part, query_find((Node *) query->analyzed, T_Query))
	{
		if (part->hasAggs || part->hasWindowFuncs || part->hasDistinctOn)
			return true;
	}
	return false;
}

RowOrder
columns_behind(const ReaderQuery *query, int index)
{
	RowOrder	behind = {0};

	trace_result_column(&behind, list_make1(query->analyzed), (AttrNumber) (index + 1), false);
	return behind;
}

bool
shows_column(const ReaderQuery *query, int index, const RangeTblEntry *entry, AttrNumber number)
{
	Node	   *column = (Node *) list_nth_node(TargetEntry, query->analyzed->targetList, index)->expr;
	TableColumn origin;

	return trace_through_with_queries(query->analyzed, column, &origin) && origin.table == entry->relid &&
		origin.column == number && list_member_ptr(columns_behind(query, index).entries, entry);
}

/* The query's column that shows a table's column unchanged, or -1. */
static int
find_shown(const ReaderQuery *query, const RangeTblEntry *entry, AttrNumber number)
{
	for (int i = 0; i < query->desc->natts; i++)
		if (shows_column(query, i, entry, number))
			return i;
	return -1;
}

static ShownKey *
find_shown_key(const ReaderQuery *query, const RangeTblEntry *entry)
{
	ShownKey   *key = palloc(sizeof(ShownKey));
	ListCell   *cell;

	*key = (ShownKey) {entry->relid, table_row_key(entry->relid)};
	foreach(cell, key->table_columns)
		key->columns = lappend_int(key->columns, find_shown(query, entry, (AttrNumber) lfirst_int(cell)));
	return key->columns == NIL || list_member_int(key->columns, -1) ? NULL : key;
}

List *
shown_keys(const ReaderQuery *query)
{
	List	   *keys = NIL;

	foreach_ptr(RangeTblEntry, entry, query_find((Node *) query->analyzed, T_RangeTblEntry))
	{
		ShownKey   *key = entry->rtekind == RTE_RELATION ? find_shown_key(query, entry) : NULL;

		if (key != NULL)
			keys = lappend(keys, key);
	}
	return keys;
}

static bool
has_one_row_per_key(const Query *own)
{
	return has_one_table(own) && !own->hasTargetSRFs;
}

/* A limit may let other rows through each time that it runs.  That of a lateral subquery applies to one outer row, and does not count. */
static bool
limits_rows(const Query *query)
{
	foreach_ptr(RangeTblEntry, entry, query->rtable)
	{
		if (entry->rtekind == RTE_SUBQUERY && !entry->lateral && entry->subquery != NULL && limits_rows(entry->subquery))
			return true;
	}
	foreach_ptr(CommonTableExpr, cte, query->cteList)
	{
		if (limits_rows((Query *) cte->ctequery))
			return true;
	}
	return query->limitCount != NULL || query->limitOffset != NULL;
}

static bool
merges_rows(const Query *query)
{
	return query->hasAggs || query->groupClause || query->groupingSets || query->havingQual ||
		query->distinctClause || query->setOperations;
}

/* Can a column of that table be added to the select list, and leave the rows as they are? */
static bool
can_add_columns(const Query *own, RangeTblEntry *entry)
{
	return list_member_ptr(own->rtable, entry) && !merges_rows(own) && !has_aliased_join(own) &&
		pg_class_aclcheck(entry->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

bool
can_show_columns_of(const ReaderQuery *query, RangeTblEntry *entry)
{
	return can_add_columns(own_query(query), entry) && !ranks_own_rows(own_query(query));
}

void
show_table_column(SelectStmt *raw, const RangeTblEntry *entry, AttrNumber number, const char *label)
{
	const char *name = number < 0 ? get_attname(entry->relid, number, false) : strVal(list_nth(entry->eref->colnames, number - 1));

	raw->targetList = lappend(raw->targetList, make_target(make_column(entry->eref->aliasname, name), label));
}

/* Returns its index among the result columns.  "added" counts those added so far. */
static int
add_column(const ReaderQuery *query, SelectStmt *raw, const RangeTblEntry *entry, AttrNumber number, int *added)
{
	show_table_column(raw, entry, number, psprintf(ADDED_COLUMN, *added));
	return query->desc->natts + (*added)++;
}

ReaderQuery *
with_row_keys(const ReaderQuery *query, List **keys)
{
	SelectStmt *raw = copyObject(query->raw);
	int			added = 0;
	ListCell   *cell;

	foreach_ptr(RangeTblEntry, entry, own_query(query)->rtable)
	{
		ShownKey   *key = palloc(sizeof(ShownKey));

		if (entry->rtekind != RTE_RELATION || !table_has_places(entry->relid) ||
			!can_add_columns(own_query(query), entry) || find_shown_key(query, entry) != NULL)
			continue;
		*key = (ShownKey) {entry->relid, table_row_key(entry->relid)};
		if (key->table_columns == NIL)
			key->table_columns = list_make2_int(SelfItemPointerAttributeNumber, TableOidAttributeNumber);
		foreach(cell, key->table_columns)
			key->columns = lappend_int(key->columns, add_column(query, raw, entry, (AttrNumber) lfirst_int(cell), &added));
		*keys = lappend(*keys, key);
	}
	return reader_query_create(raw, query->text, copyObject(query->key), query->params);
}

bool
adds_place_of(const ReaderQuery *query, RangeTblEntry *entry)
{
	return table_row_key(entry->relid) == NIL && table_has_places(entry->relid) && can_add_columns(own_query(query), entry);
}

bool
has_added_keys(TupleDesc columns)
{
	return column_index(columns, psprintf(ADDED_COLUMN, 0)) >= 0;
}

/* Returns the numbers of the result columns that hold the tables' primary keys, or NIL. */
static List *
show_row_keys(const ReaderQuery *query, List *entries, SelectStmt *raw)
{
	int			added = 0;
	List	   *columns = NIL;
	ListCell   *cell;

	foreach_ptr(RangeTblEntry, entry, entries)
	{
		List	   *row_key = table_row_key(entry->relid);

		if (row_key == NIL)
			return NIL;
		foreach(cell, row_key)
		{
			int			shown = find_shown(query, entry, (AttrNumber) lfirst_int(cell));

			if (shown < 0 && !can_add_columns(own_query(query), entry))
				return NIL;
			columns = lappend_int(columns, shown >= 0 ? shown :
								  add_column(query, raw, entry, (AttrNumber) lfirst_int(cell), &added));
		}
	}
	return columns;
}

static List *
shown_grouping_columns(const Query *own)
{
	List	   *columns = NIL;

	foreach_ptr(SortGroupClause, clause, own->groupingSets ? NIL : own->groupClause ? own->groupClause : own->distinctClause)
	{
		TargetEntry *column = get_sortgroupclause_tle(clause, own->targetList);

		if (column->resjunk || !OidIsValid(clause->sortop))
			return NIL;
		columns = lappend_int(columns, column->resno - 1);
	}
	return columns;
}

RowIdentity *
identity_by_columns(const ReaderQuery *query, SelectStmt *raw, List *columns)
{
	RowIdentity *identity = palloc0(sizeof(RowIdentity));
	List	   *sort_list = NIL;
	bool		are_shown = true;

	identity->item_columns = palloc(list_length(columns) * sizeof(int));
	for (int i = 0; i < list_length(columns); i++)
	{
		identity->item_columns[i] = list_nth_int(columns, i);
		are_shown &= identity->item_columns[i] < query->desc->natts;
		sort_list = lappend(sort_list, make_sort(make_integer(identity->item_columns[i] + 1)));
	}
	identity->rows = keyed_query_create(raw, query->text, sort_list, query->params);
	if (!are_shown)
		identity->item_columns = NULL;
	return identity;
}

RowIdentity *
identity_by_key(const ReaderQuery *query)
{
	RowIdentity *identity = palloc0(sizeof(RowIdentity));

	identity->rows = query->keyed;
	identity->item_columns = palloc(query->keyed->keyset->count * sizeof(int));
	for (int i = 0; i < query->keyed->keyset->count; i++)
		identity->item_columns[i] = query->desc->natts + i;
	return identity;
}

RowIdentity *
row_identity_of(const ReaderQuery *query, const RowOrder *order)
{
	Query	   *own = own_query(query);
	RangeTblEntry *first = first_table_entry(own);
	List	   *entries = order->entries != NIL || first == NULL ? order->entries : list_make1(first);
	SelectStmt *raw = copyObject(query->raw);
	List	   *columns;

	if ((first == NULL && order->entries == NIL) || limits_rows(own))
		return NULL;

	/* The rows of one identity are read together, so the order must not part them. */
	if (!order->has_groups && !order->is_obscure && !merges_rows(own) &&
		(!order->is_computed || has_one_row_per_key(own)) &&
		(columns = show_row_keys(query, entries, raw)) != NIL)
	{
		RowIdentity *identity = identity_by_columns(query, raw, columns);

		identity->is_primary_key = true;
		if (list_length(entries) == 1 && can_add_columns(own, linitial(entries)))
			identity->table = linitial(entries);
		return identity;
	}
	if (query->keyed != NULL && !order->can_change)
		return identity_by_key(query);
	columns = shown_grouping_columns(own);
	return columns != NIL ? identity_by_columns(query, query->raw, columns) : NULL;
}
