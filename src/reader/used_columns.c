/*
 * used_columns.c
 *		Which of a reader's columns have a part in what the writers do.
 *
 * "SELECT *" gives many that nothing looks at.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "query/item_relation.h"
#include "query/tree.h"
#include "reader/used_columns.h"

/* In a processor's statement; the first entry has the rows with their indexes. */
#define ITEM_ENTRY 2

/* Their numbers, with 0 for the whole row. */
static List *
mentioned_columns(Query *query, int entry_index)
{
	List	   *numbers = NIL;

	foreach_ptr(Var, column, pull_vars_of_level((Node *) query, 0))
	{
		if (column->varno == entry_index)
			numbers = lappend_int(numbers, column->varattno);
	}
	return numbers;
}

static bool
has_column(List *numbers, int number)
{
	return list_member_int(numbers, number) || list_member_int(numbers, InvalidAttrNumber);
}

static bool
is_items(const RangeTblEntry *entry)
{
	Node	   *call = entry->rtekind == RTE_FUNCTION ? linitial_node(RangeTblFunction, entry->functions)->funcexpr : NULL;

	return (entry->rtekind == RTE_CTE && strcmp(entry->ctename, ITEMS_RELATION) == 0) ||
		(call != NULL && IsA(call, FuncExpr) && is_item_scan_function(((FuncExpr *) call)->funcid));
}

static List *
columns_of_writers(List *writers)
{
	List	   *parts = query_find((Node *) writers, T_Query);
	List	   *numbers = NIL;

	foreach_ptr(CommonTableExpr, cte, query_find((Node *) writers, T_CommonTableExpr))
	{
		if (strcmp(cte->ctename, ITEMS_RELATION) == 0)
			parts = list_difference_ptr(parts, query_find(cte->ctequery, T_Query));
	}
	foreach_ptr(Query, part, parts)
	{
		for (int i = 0; i < list_length(part->rtable); i++)
			if (is_items(list_nth(part->rtable, i)))
				numbers = list_concat(numbers, mentioned_columns(part, i + 1));
	}
	return numbers;
}

/* A subquery may refer to those before it, so they come after it. */
static void
drop_unwanted_results(Query *query, List *wanted)
{
	if (query->setOperations != NULL)
		return;
	foreach_ptr(TargetEntry, result, query->targetList)
	{
		if (IsA(result->expr, Var) && result->ressortgroupref == 0 && !has_column(wanted, result->resno))
			result->expr = NULL;
	}
	for (int i = list_length(query->rtable); i > 0; i--)
	{
		RangeTblEntry *entry = list_nth(query->rtable, i - 1);

		if (entry->rtekind == RTE_SUBQUERY)
			drop_unwanted_results(entry->subquery, mentioned_columns(query, i));
	}
}

bool
reaches_processor(const ItemEnvironment *environment, int index)
{
	return environment->processor == NULL || has_column(mentioned_columns(environment->processor, ITEM_ENTRY), index + 1);
}

bool
reaches_writers(const ItemEnvironment *environment, int index)
{
	List	   *numbers = environment->writers ? columns_of_writers(environment->writers) : list_make1_int(InvalidAttrNumber);
	Query	   *processor = copyObject(environment->processor);

	if (processor != NULL)
	{
		drop_unwanted_results(processor, numbers);
		numbers = mentioned_columns(processor, ITEM_ENTRY);
	}
	return has_column(numbers, index + 1);
}
