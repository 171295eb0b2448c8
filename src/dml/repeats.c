/*
 * repeats.c
 *		The parts of a statement that would run once, and now run for each chunk.
 *
 * They must write nothing, and give the same result each time.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"

#include "dml/repeats.h"

#define VOLATILE_OBSTACLE "that calls a volatile function once for all rows"

typedef struct RepeatCheck
{
	List	   *ranged;			/* the Queries that the source's rows pass through */
	int			depth;
	Node	   *single_row;		/* the subquery of a scalar or EXISTS test, if just met */
	const char *obstacle;
} RepeatCheck;

/* Does it use a column of a query that is "first_level" or more levels up? */
static bool
is_correlated(Node *part, int first_level, const RepeatCheck *check)
{
	for (int level = first_level; level <= check->depth; level++)
		if (contain_vars_of_level(part, level))
			return true;
	return false;
}

static const char *
query_obstacle(Query *query, const RepeatCheck *check)
{
	if (list_member_ptr(check->ranged, query))
		return NULL;
	if (query->commandType != CMD_SELECT)
		return "that writes in a WITH query from which its rows do not come";
	if (is_correlated((Node *) query, 1, check))
		return NULL;
	if (contain_volatile_functions((Node *) query))
		return VOLATILE_OBSTACLE;
	if ((query->limitCount != NULL || query->limitOffset != NULL) && query->sortClause == NIL &&
		(Node *) query != check->single_row)
		return "with LIMIT or OFFSET in a subquery that has no ORDER BY";
	return NULL;
}

static bool check_node(Node *node, RepeatCheck *check);

static void
check_entry(RangeTblEntry *entry, RepeatCheck *check)
{
	Node	   *calls = entry->rtekind == RTE_FUNCTION ? (Node *) entry->functions :
		entry->rtekind == RTE_VALUES ? (Node *) entry->values_lists : NULL;

	if (calls != NULL && !is_correlated(calls, 0, check) && contain_volatile_functions(calls))
		check->obstacle = VOLATILE_OBSTACLE;
	if (entry->rtekind != RTE_RELATION)
		return;
	if (entry->tablesample != NULL && entry->tablesample->repeatable == NULL)
		check->obstacle = "with TABLESAMPLE";
	if (entry->relkind == RELKIND_VIEW)
	{
		Relation	view = relation_open(entry->relid, AccessShareLock);
		Query	   *definition = copyObject(get_view_query(view));

		relation_close(view, NoLock);

		/* A stored query may mention its own view, outside FROM. */
		foreach_ptr(RangeTblEntry, inner, definition->rtable)
		{
			if (inner->relid == entry->relid)
				inner->relkind = RELKIND_RELATION;
		}
		check_node((Node *) definition, check);
	}
}

static bool
check_node(Node *node, RepeatCheck *check)
{
	if (node == NULL || check->obstacle != NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		check_entry((RangeTblEntry *) node, check);
		return false;
	}
	if (IsA(node, Query))
	{
		check->obstacle = query_obstacle((Query *) node, check);
		check->depth++;
		query_tree_walker((Query *) node, check_node, check, QTW_EXAMINE_RTES_BEFORE);
		check->depth--;
		return false;
	}
	if (IsA(node, SubLink) && (((SubLink *) node)->subLinkType == EXPR_SUBLINK ||
							   ((SubLink *) node)->subLinkType == MULTIEXPR_SUBLINK ||
							   ((SubLink *) node)->subLinkType == EXISTS_SUBLINK))
		check->single_row = ((SubLink *) node)->subselect;
	return expression_tree_walker(node, check_node, check);
}

const char *
repeat_obstacle(const DmlStatement *statement, const Source *source)
{
	RepeatCheck check = {0};

	foreach_ptr(Level, level, source->levels)
		check.ranged = lappend(check.ranged, level->query);
	check_node((Node *) statement->query, &check);
	return check.obstacle;
}

bool
varies_by_itself(Query *subquery)
{
	RepeatCheck check = {.depth = 1};

	check_node((Node *) subquery, &check);
	return check.obstacle != NULL;
}
