/*
 * identity_list.c
 *		Listing the rows of a reader's query by their identity.
 *
 * A join may give several rows for one identity.  They are sorted together, so
 * that the list can leave out all but the first.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parse_target.h"

#include "base/values.h"
#include "query/tree.h"
#include "reader/identity_list.h"
#include "rows/list_query.h"

#define PARTITION_COLUMN "stride partition"

static Node *
show_system_column(SelectStmt *source, const RangeTblEntry *table, const char *column, const char *name)
{
	source->targetList = lappend(source->targetList, make_target(make_column(table->eref->aliasname, column), name));
	return make_column(SOURCE_ALIAS, name);
}

static List *
sort_by_identity(const RowIdentity *identity, bool within_query)
{
	List	   *sort_list = NIL;

	for (int i = 0; i < identity->rows->keyset->count; i++)
	{
		Node	   *column = identity->rows->keyset->columns[i].expression;

		sort_list = lappend(sort_list, make_sort(within_query ?
												 make_integer(column_index(identity->rows->desc, FigureColname(column)) + 1) :
												 make_integer(i + 1)));
	}
	return sort_list;
}

Reader *
identity_list_create(const ReaderQuery *query, const RowIdentity *identity, ListLayout layout,
					 const ItemEnvironment *environment)
{
	const Keyset *keyset = identity->rows->keyset;
	SelectStmt *source = copyObject(identity->rows->query);
	bool		is_plain = is_plain_scan(query);
	ListQuery	list_query = {.distinct_columns = keyset->count};
	List	   *targets = NIL;
	List	   *sort_list = NIL;
	SelectStmt *select;
	RowList    *list;
	int			width;

	for (int i = 0; i < keyset->count; i++)
		targets = lappend(targets, make_target(copyObject(keyset->columns[i].expression), NULL));
	if (layout.has_places)
	{
		Node	   *place = show_system_column(source, identity->table, "ctid", PLACE_COLUMN);
		Node	   *partition = show_system_column(source, identity->table, "tableoid", PARTITION_COLUMN);

		targets = list_concat(targets, list_make2(make_target(place, NULL), make_target(partition, NULL)));
		if (layout.goes_by_page && !is_plain)
			sort_list = list_make2(make_sort(copyObject(partition)), make_sort(copyObject(place)));
	}
	width = list_length(targets);
	if (layout.goes_by_page)
		list_query.needs_page_order = is_plain;
	else if (query->keyed == NULL && source->sortClause != NIL)
		source->sortClause = list_concat(source->sortClause, is_plain ? NIL : sort_by_identity(identity, true));
	else if (!is_plain)
		sort_list = sort_by_identity(identity, false);

	if (query->keyed != NULL)
	{
		select = keyed_select(query->keyed, source, KEY_ONLY, NULL);
		list_query.ties = query->keyed->keyset;
	}
	else
		select = make_select(NIL, list_make1(make_subquery(source, SOURCE_ALIAS, false)));
	select->targetList = list_concat(targets, select->targetList);
	select->sortClause = list_concat(select->sortClause, sort_list);
	list_query.statement = statement_create((Node *) select, query->text, query->params, 0);

	list = list_of_query(IDENTITY_LIST, list_query, width, keyset->count, environment);
	if (layout.passes > 1)
		list->passes = plan_passes(identity->table->relid, layout.passes, keyset->count, environment->workers);
	list->base.way = layout.passes > 1 ? "The rows are listed first, and updated in passes over each page." :
		layout.goes_by_page ? "The rows are listed first, and read in the order of their pages." :
		"The rows are listed first, since they could otherwise move past the step's position.";
	return &list->base;
}
