/*
 * processor.c
 *		A query over one "item", run for a whole list of items at once.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "base/values.h"
#include "chunk/processor.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/plans.h"
#include "query/tree.h"

#define ITEM_ALIAS		"item"
#define RESULT_ALIAS	"stride result"

typedef struct ProcessorRun
{
	Processor  *processor;
	ItemList	remaining;
	Chunk	   *output;
	bool		in_order;
} ProcessorRun;

/* "FROM item" is not needed, but it is what many will write. */
static void
resolve_item_in_from(SelectStmt *query)
{
	foreach_ptr(NodePtr, place, tree_from_entries(query->fromClause))
	{
		RangeVar   *relation = (RangeVar *) *place;

		if (!IsA(relation, RangeVar) || relation->schemaname != NULL || relation->alias != NULL ||
			strcmp(relation->relname, ITEM_ALIAS) != 0)
			continue;
		if (OidIsValid(RangeVarGetRelid(relation, NoLock, true)))
			ereport(ERROR,
					(errcode(ERRCODE_AMBIGUOUS_ALIAS),
					 errmsg("\"%s\" in FROM could be the item or the table of that name", ITEM_ALIAS),
					 errhint("The item needs no FROM entry.  To read the table, give it an alias.")));
		*place = make_subquery(make_select(list_make1(make_target(make_column(ITEM_ALIAS, NULL), NULL)),
										   NIL),
							   ITEM_ALIAS, false);
	}
}

/* "select" has the items in its FROM list; their index is added to its columns. */
static Processor *
create_from_select(SelectStmt *select, const char *text, Bindings *params)
{
	Processor  *processor = palloc(sizeof(Processor));
	TupleDesc	columns;

	select->targetList = lappend(select->targetList, make_target(make_item_index(), NULL));
	processor->statement = statement_create((Node *) select, text, params, 0);
	columns = statement_columns(processor->statement);
	processor->desc = leading_columns(columns, columns->natts - 1);
	processor->has_effects = calls_unknown_code((Node *) statement_queries(processor->statement));
	return processor;
}

Processor *
processor_create(SelectStmt *query, const char *text, Bindings *params, TupleDesc items)
{
	resolve_item_in_from(query);
	return create_from_select(make_select(list_make1(make_target(make_column(RESULT_ALIAS, NULL), NULL)),
										  lappend(make_items_from(items, ITEM_ALIAS),
												  make_subquery(query, RESULT_ALIAS, true))),
							  text, params);
}

Processor *
processor_create_for_values(SelectStmt *query, const char *text, Bindings *params, TupleDesc items)
{
	if (query->fromClause != NIL || query->targetList == NIL)
		return processor_create(query, text, params, items);
	query->fromClause = make_items_from(items, ITEM_ALIAS);
	return create_from_select(query, text, params);
}

static bool
keep_result(TupleTableSlot *row, void *arg)
{
	ProcessorRun *run = arg;
	ChunkItem  *result = chunk_add_row(run->output, row);
	int			index = DatumGetInt32(result->values[run->processor->desc->natts]);

	result->ordinal = run->remaining.items[index].ordinal;
	if (run->output->count > 1 && result[-1].ordinal > result->ordinal)
		run->in_order = false;
	return true;
}

static void
process_remaining(ProcessorRun *run)
{
	statement_run_on(run->processor->statement, &run->remaining, keep_result, run);
}

/* Goes on after the item that was rejected last, keeping what the earlier ones gave. */
static void
process_after_rejections(void *arg)
{
	ProcessorRun *run = arg;
	ItemList   *remaining = &run->remaining;
	List	   *rejections = remaining->item_errors->rejections;

	if (rejections != NIL)
	{
		int			rejected = ((Rejection *) llast(rejections))->ordinal;

		while (remaining->count > 0 && remaining->items->ordinal <= rejected)
		{
			remaining->items++;
			remaining->count--;
		}
		while (run->output->count > 0 &&
			   run->output->items[run->output->count - 1].ordinal == rejected)
			run->output->count--;
	}
	process_remaining(run);
}

static int
compare_results(const void *a, const void *b)
{
	const ChunkItem *left = *(ChunkItem *const *) a;
	const ChunkItem *right = *(ChunkItem *const *) b;

	if (left->ordinal != right->ordinal)
		return left->ordinal < right->ordinal ? -1 : 1;
	return left < right ? -1 : 1;
}

/* A hash or merge join may have changed the order. */
static void
restore_order(Chunk *output)
{
	ChunkItem **order = palloc(output->count * sizeof(ChunkItem *));
	ChunkItem  *sorted = palloc(output->count * sizeof(ChunkItem));

	for (int i = 0; i < output->count; i++)
		order[i] = &output->items[i];
	qsort(order, output->count, sizeof(ChunkItem *), compare_results);
	for (int i = 0; i < output->count; i++)
		sorted[i] = *order[i];
	output->items = sorted;
}

ItemList
processor_run(Processor *processor, ItemList *items)
{
	ProcessorRun run = {processor, *items, chunk_create(Max(items->count, 1), MAX_CHUNK_BYTES), true};
	ItemErrors	   *item_errors = items->item_errors;

	if (item_errors->may_reject != NULL && !processor->has_effects &&
		plan_streams_items(statement_plan(processor->statement)->planTree))
		run_rejecting_items(item_errors, PHASE_PROCESS, process_after_rejections, &run);
	else
		process_remaining(&run);
	if (!run.in_order)
		restore_order(run.output);
	return (ItemList) {processor->desc, run.output->items, run.output->count, item_errors, items->places};
}
