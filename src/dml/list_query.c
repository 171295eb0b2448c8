/*
 * list_query.c
 *		The query that lists the rows of a statement's source.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "base/values.h"
#include "dml/key.h"
#include "dml/list_query.h"
#include "query/tree.h"
#include "rows/list_query.h"
#include "rows/passes.h"
#include "rows/row_finder.h"
#include "rows/table_keys.h"

static Statement *
statement_of_plan(const DmlPlan *plan, SelectStmt *select)
{
	return statement_create((Node *) select, plan->statement->text, plan->statement->params, 0);
}

/* Only a delete can do without a key, since it leaves no row to be met again. */
bool
source_can_be_listed(const Source *source)
{
	Oid			table = source->entry->relid;

	/* The right to read some columns does not extend to ctid. */
	return pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK && table_has_places(table) &&
		(table_row_key(table) != NIL || (source_is_deleted_from(source) && !table_has_children(table))) &&
		!source_is_remote(source);
}

/* Rows that take numbers from a sequence get them in the order of the table, as from the one statement. */
int
passes_wanted(const DmlPlan *plan)
{
	foreach_ptr(TableUse, use, plan->key == NIL && source_is_target(plan->source) ? plan->statement->uses : NIL)
	{
		if (use->table == plan->source->entry->relid && use->assigned_columns != NIL)
			return numbers_rows(plan->statement) ? 1 : count_passes(use->table, use->assigned_columns);
	}
	return 1;
}

static List *
other_tables(const DmlStatement *statement)
{
	Node	   *raw = statement->raw->stmt;

	return IsA(raw, UpdateStmt) ? ((UpdateStmt *) raw)->fromClause : ((DeleteStmt *) raw)->usingClause;
}

/* The name of a target never means a WITH query, but in a FROM list it would. */
static RangeVar *
qualified_name(const Source *source)
{
	RangeVar   *name = copyObject(source->name);

	name->schemaname = get_namespace_name(get_rel_namespace(source->entry->relid));
	return name;
}

static bool
can_fail(const DmlPlan *plan, Node *condition)
{
	SelectStmt *select = select_from_source(plan->source, NIL, condition);

	return contain_leaked_vars(linitial_node(Query, statement_queries(statement_of_plan(plan, select)))->jointree->quals);
}

/*
 * The statement tests its conditions again, so the list may leave out any: a
 * volatile one must be tested once, and an error here could not be skipped.
 */
SelectStmt *
select_source_rows(const DmlPlan *plan, List *targets)
{
	const DmlStatement *statement = plan->statement;
	const Source *source = plan->source;
	SelectStmt *select = make_select(targets, list_make1(qualified_name(source)));
	List	   *own = own_conditions(statement, source);
	SelectStmt *others;

	foreach_ptr(Node, condition, own)
	{
		if (!plan->skips_items || !can_fail(plan, condition))
			select->whereClause = make_and(select->whereClause, condition);
	}
	if (plan->skips_items || !source_is_target(source) || list_length(source->levels) > 1 ||
		contain_volatile_functions((Node *) statement->rewritten->jointree))
		return select;

	others = make_select(NIL, other_tables(statement));
	foreach_ptr(Node, condition, conjuncts_of(*source->where))
	{
		if (!list_member_ptr(own, condition))
			others->whereClause = make_and(others->whereClause, condition);
	}
	if (others->fromClause != NIL || others->whereClause != NULL)
	{
		select->withClause = *statement_parts(statement->raw->stmt).with;
		select->whereClause = make_and(select->whereClause,
									   others->fromClause ? make_sublink(EXISTS_SUBLINK, others) : others->whereClause);
	}
	return select;
}

static SelectStmt *
select_decided_rows(const DmlPlan *plan, List *targets)
{
	SelectStmt *select = make_select(targets, lcons(qualified_name(plan->source), list_copy(other_tables(plan->statement))));

	select->withClause = *statement_parts(plan->statement->raw->stmt).with;
	select->whereClause = *plan->source->where;
	return select;
}

static List *
append_column(List *targets, const Source *source, const char *column, const char *name)
{
	return lappend(targets, make_target(source_column(source, column), name));
}

/* A list keeps its columns if a partitioned table is swapped in for a plain one, or the reverse. */
static bool
lists_partitions(const DmlPlan *plan)
{
	Jsonb	   *bounds = plan->environment->bounds;

	if (bounds == NULL || row_list_way(bounds) == NULL)
		return plan->source->entry->relkind == RELKIND_PARTITIONED_TABLE;
	return column_index(row_list_columns(bounds), PARTITION_COLUMN) >= 0;
}

static List *
entry_columns(const DmlPlan *plan, List *row_key)
{
	const Source *source = plan->source;
	List	   *targets = row_key ? NIL : append_column(NIL, source, "xmin", "stride xmin");
	ListCell   *cell;

	foreach(cell, row_key)
		targets = append_column(targets, source, source_column_name(source, (AttrNumber) lfirst_int(cell)),
								get_attname(source->entry->relid, (AttrNumber) lfirst_int(cell), false));
	targets = append_column(targets, source, "ctid", PLACE_COLUMN);
	if (lists_partitions(plan))
		targets = append_column(targets, source, "tableoid", PARTITION_COLUMN);
	return targets;
}

RowList *
list_source_rows(const DmlPlan *plan, const DecidedStatement *decided)
{
	const Source *source = plan->source;
	List	   *row_key = table_row_key(source->entry->relid);
	List	   *targets = entry_columns(plan, row_key);
	List	   *sort_list = key_sort_list(source, plan->key, true);
	ListQuery	query = {.distinct_columns = decided && other_tables(plan->statement) ? list_length(targets) : 0};
	SelectStmt *select;
	RowList    *list;
	int			width;

	if (decided != NULL)
		targets = lappend(list_concat(targets, decided->values), make_target(make_row_hash(decided->relied_on), HASH_COLUMN));
	width = list_length(targets);
	foreach_ptr(SortBy, sort, sort_list)
		targets = lappend(targets, make_target(sort->node, psprintf("stride key %d", list_length(targets))));
	select = decided ? select_decided_rows(plan, targets) : select_source_rows(plan, targets);

	/* A scan of one table is in the order of its pages anyway. */
	select->sortClause = list_copy(sort_list);
	if (list_length(select->fromClause) > 1 || tree_find((Node *) select, T_SubLink) != NIL)
		select->sortClause = list_concat(select->sortClause, list_make2(make_sort(source_column(source, "tableoid")),
																		make_sort(source_column(source, "ctid"))));
	query.needs_page_order = select->sortClause == NIL;
	query.statement = statement_of_plan(plan, select);
	if (sort_list != NIL)
		query.ties = keyset_create(sort_list, statement_columns(query.statement), plan->statement->params);

	list = list_of_query(decided == NULL ? LISTED_ROWS : decided->is_whole ? ALL_DECIDED_ROWS : DECIDED_ROWS, query,
						 width, row_key ? list_length(row_key) : 2, plan->environment);
	list->passes = plan_passes(source->entry->relid, passes_wanted(plan), list_length(row_key), plan->environment->workers);
	list->base.way = list->passes.count > 1 ? "The rows are listed first, and updated in passes over each page." :
		sort_list != NIL ? "The rows are listed first, in the order of the key." :
		"The rows are listed first, in the order of their pages.";
	return list;
}
