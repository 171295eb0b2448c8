/*
 * processor.c
 *		A query over one "item", run for a whole list of items at once.
 *
 * It is planned for a few items, so a join looks each up in an index.  For a
 * large chunk, hashing the table may be several times faster, or slower.  The
 * planner cannot tell, since it does not know whether the keys come in order.
 * So both plans are timed.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "base/values.h"
#include "chunk/processor.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "query/plans.h"
#include "query/tree.h"

#define RESULT_ALIAS	"stride result"

/* The plans are compared from this size of chunk on, and the second is made for the larger one. */
#define MIN_TIMED_ITEMS		2000
#define LARGE_CHUNK_ITEMS	50000

/* A hash join that takes less than this gains little from being run less often. */
#define SLOW_HASHING_US		5000

/* Its time is forgotten bit by bit, so that one stall does not rule it out. */
#define HASHING_TIME_DECAY	0.99

typedef struct ProcessorRun
{
	Processor  *processor;
	Statement  *statement;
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
			strcmp(relation->relname, PROCESSOR_ITEM) != 0)
			continue;
		if (OidIsValid(RangeVarGetRelid(relation, NoLock, true)))
			ereport(ERROR,
					(errcode(ERRCODE_AMBIGUOUS_ALIAS),
					 errmsg("\"%s\" in FROM could be the item or the table of that name", PROCESSOR_ITEM),
					 errhint("The item needs no FROM entry.  To read the table, give it an alias.")));
		*place = make_subquery(make_select(list_make1(make_target(make_column(PROCESSOR_ITEM, NULL), NULL)),
										   NIL),
							   PROCESSOR_ITEM, false);
	}
}

/* "select" has the items in its FROM list; their index is added to its columns. */
static Processor *
create_from_select(SelectStmt *select, const char *text, Bindings *params)
{
	Processor  *processor = palloc0(sizeof(Processor));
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
										  lappend(make_items_from(items, PROCESSOR_ITEM),
												  make_subquery(query, RESULT_ALIAS, true))),
							  text, params);
}

Processor *
processor_create_for_values(SelectStmt *query, const char *text, Bindings *params, TupleDesc items)
{
	if (query->fromClause != NIL || query->targetList == NIL)
		return processor_create(query, text, params, items);
	query->fromClause = make_items_from(items, PROCESSOR_ITEM);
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
process_remaining(void *arg)
{
	ProcessorRun *run = arg;

	statement_run_on(run->statement, &run->remaining, keep_result, run);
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
restore_order(ProcessorRun *run)
{
	Chunk	   *output = run->output;
	ChunkItem **order;
	ChunkItem  *sorted;

	if (run->in_order)
		return;
	order = palloc(output->count * sizeof(ChunkItem *));
	sorted = palloc(output->count * sizeof(ChunkItem));
	for (int i = 0; i < output->count; i++)
		order[i] = &output->items[i];
	qsort(order, output->count, sizeof(ChunkItem *), compare_results);
	for (int i = 0; i < output->count; i++)
		sorted[i] = *order[i];
	output->items = sorted;
	run->in_order = true;
}

/* NULL unless the planner would hash for a large chunk. */
static Statement *
plan_hashing(Processor *processor)
{
	Statement  *usual = processor->statement;
	MemoryContext caller;
	Statement  *hashing;

	if (processor->has_effects || !plan_has_join(statement_plan(usual)->planTree))
		return NULL;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(processor));
	hashing = statement_create((Node *) usual->raw, usual->text, usual->bindings, STATEMENT_LOOKS_UP);
	MemoryContextSwitchTo(caller);
	hashing->expected_items = LARGE_CHUNK_ITEMS;
	return plan_contains(statement_plan(hashing)->planTree, T_HashJoin) ? hashing : NULL;
}

static void
process_by_lookups(ProcessorRun *run)
{
	Processor  *processor = run->processor;
	ItemErrors *item_errors = run->remaining.item_errors;

	if (item_errors->may_reject != NULL && !processor->has_effects &&
		plan_streams_items(statement_plan(processor->statement)->planTree))
		run_rejecting_items(item_errors, PHASE_PROCESS, process_after_rejections, run);
	else
		process_remaining(run);
	restore_order(run);
}

static bool
has_several_results(const Chunk *output)
{
	for (int i = 1; i < output->count; i++)
		if (output->items[i].ordinal == output->items[i - 1].ordinal)
			return true;
	return false;
}

/*
 * Returns false, and is not tried again, if the lookups could give another
 * outcome.  An error may come from a row that no item joins to, or from the size
 * of the hash table; and the results of one item may come in another order.
 */
static bool
process_by_hashing(ProcessorRun *run)
{
	Processor  *processor = run->processor;
	ErrorData  *error;

	run->statement = processor->hashing;
	processor->hashing = NULL;
	error = try_in_subtransaction(process_remaining, run);
	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_INSUFFICIENT_RESOURCES)
		raise_if_interruption(error);
	if (error == NULL)
		restore_order(run);
	if (error == NULL && !has_several_results(run->output))
	{
		processor->hashing = run->statement;
		return true;
	}
	run->statement = processor->statement;
	run->remaining.item_errors->suspect = -1;
	run->output = chunk_create(run->remaining.count, MAX_CHUNK_BYTES);
	return false;
}

ItemList
processor_run(Processor *processor, ItemList *items)
{
	ProcessorRun run = {processor, processor->statement, *items, chunk_create(Max(items->count, 1), MAX_CHUNK_BYTES), true};
	TimestampTz start = GetCurrentTimestamp();
	bool		has_hashed = processor->hashing != NULL && items->count >= MIN_TIMED_ITEMS &&
		processor->hashing_us < processor->lookup_us * items->count && process_by_hashing(&run);
	double		elapsed_us;

	if (!has_hashed)
		process_by_lookups(&run);

	elapsed_us = (double) Max(GetCurrentTimestamp() - start, 1);
	if (has_hashed)
		processor->hashing_us = elapsed_us;
	else if (items->count >= MIN_TIMED_ITEMS)
	{
		if (processor->lookup_us == 0)
			processor->hashing = plan_hashing(processor);
		processor->lookup_us = elapsed_us / items->count;
		processor->hashing_us *= HASHING_TIME_DECAY;
	}
	return (ItemList) {processor->desc, run.output->items, run.output->count, items->item_errors, items->places};
}

bool
processor_wants_larger_chunks(const Processor *processor)
{
	return processor->hashing != NULL && processor->hashing_us > SLOW_HASHING_US &&
		processor->hashing_us < processor->lookup_us * LARGE_CHUNK_ITEMS;
}
