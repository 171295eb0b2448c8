/*
 * ranges.c
 *		Running a statement range by range of a key.
 *
 * The reader gives keys.  It has none of the statement's conditions, except those
 * that spare it most of the table, so a chunk is bounded by the rows it scans.
 * The writer is the statement, with a condition for the range that they span.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"

#include "dml/key.h"
#include "dml/plan.h"
#include "query/tree.h"
#include "rows/key_pages.h"

/* Conditions are worth having if they make the scan this many times cheaper. */
#define CONDITION_ADVANTAGE 2

/* The segment that lies between two values of the key's first column. */
#define USUAL_SEGMENT "[["

/* It has no condition, and stands for no rows. */
#define EMPTY_SEGMENT ""

typedef enum ScanOrder
{
	ANY_ORDER,
	KEY_ORDER
} ScanOrder;

typedef struct RangeWriter
{
	Writer		base;
	const DmlPlan *plan;
	const KeyedQuery *keys;
	Keyset	   *keyset;
	RangeStatement *ranged;
	KeyRange	range;			/* being written */

	/* What the statement is to return, if anything, and to whom. */
	List	   *returning;
	RowCallback callback;
	void	   *callback_arg;
} RangeWriter;

static SelectStmt *
select_keys(const DmlPlan *plan, List *conditions)
{
	SelectStmt *select = select_from_source(plan->source, NIL, NULL);

	foreach_ptr(SortBy, sort, key_sort_list(plan->source, plan->key, true))
		select->targetList = lappend(select->targetList, make_target(sort->node, NULL));
	foreach_ptr(Node, condition, conditions)
		select->whereClause = make_and(select->whereClause, condition);
	return select;
}

static Plan *
scan_plan(const DmlPlan *plan, List *conditions, ScanOrder order)
{
	SelectStmt *select = select_keys(plan, conditions);

	if (order == KEY_ORDER)
		select->sortClause = key_sort_list(plan->source, plan->key, true);
	return statement_plan(statement_create((Node *) select, plan->statement->text, plan->statement->params,
										   order == KEY_ORDER ? STATEMENT_AVOID_SORT : 0))->planTree;
}

static Cost
scan_cost(const DmlPlan *plan, List *conditions, ScanOrder order)
{
	return scan_plan(plan, conditions, order)->total_cost;
}

/* Only conditions that make the scan cheaper go into the reader, since an error there cannot be skipped. */
static List *
useful_conditions(const DmlPlan *plan, ScanOrder order)
{
	List	   *conditions = plan->environment->checking ? NIL : own_conditions(plan->statement, plan->source);
	List	   *useful = conditions;
	Cost		cost;

	if (conditions == NIL)
		return NIL;
	cost = scan_cost(plan, conditions, order);
	if (cost * CONDITION_ADVANTAGE >= scan_cost(plan, NIL, order))
		return NIL;
	foreach_ptr(Node, condition, conditions)
	{
		List	   *others = list_delete_ptr(list_copy(useful), condition);

		if (others != NIL && scan_cost(plan, others, order) < cost * CONDITION_ADVANTAGE)
			useful = others;
	}
	return useful;
}

bool
ranges_are_wasteful(const DmlPlan *plan)
{
	List	   *conditions = own_conditions(plan->statement, plan->source);

	return conditions != NIL &&
		scan_cost(plan, conditions, ANY_ORDER) * CONDITION_ADVANTAGE < scan_cost(plan, conditions, KEY_ORDER);
}

bool
most_rows_qualify(const DmlPlan *plan)
{
	return 2 * scan_plan(plan, own_conditions(plan->statement, plan->source), ANY_ORDER)->plan_rows >
		scan_plan(plan, NIL, ANY_ORDER)->plan_rows;
}

static Node *
build_ranged(Node *condition, void *arg)
{
	const RangeWriter *writer = arg;
	Node	   *statement = statement_with_condition(writer->plan->statement, writer->plan->source,
													 condition ? condition : make_boolean(false), NIL);

	add_returning(statement, writer->returning);
	return statement;
}

static uint64
write_range(RangeWriter *writer, const ChunkItem *first, const ChunkItem *last)
{
	uint64		affected = 0;

	writer->range = (KeyRange) {item_key(writer->keys, ITEM_AND_KEY, first), true,
		item_key(writer->keys, ITEM_AND_KEY, last)};
	foreach_ptr(char, segment, keyset_bind_range(writer->keyset, &writer->range))
		affected += statement_run(range_statement_for(writer->ranged, segment), writer->callback, writer->callback_arg);
	return affected;
}

/* A gap in the ordinals is an item that was left out.  In a replay, rows that are done lie between any two keys. */
static bool
continues_range(const RangeWriter *writer, const ChunkItem *item)
{
	const ChunkItem *before = item - 1;

	return item->ordinal == before->ordinal + 1 && (item->tied || writer->plan->environment->replay_id == 0);
}

static uint64
range_writer_write(Writer *base, ItemList *items)
{
	RangeWriter *writer = (RangeWriter *) base;
	uint64		affected = 0;

	if (items->count == 0)
		statement_run(range_statement_for(writer->ranged, EMPTY_SEGMENT), NULL, NULL);
	for (int first = 0, end; first < items->count; first = end)
	{
		end = first + 1;
		while (end < items->count && continues_range(writer, &items->items[end]))
			end++;
		affected += write_range(writer, &items->items[first], &items->items[end - 1]);
	}
	return affected;
}

static void
range_writer_preview(Writer *base, ItemList *items, RowCallback callback, void *arg)
{
	RangeWriter preview = *(RangeWriter *) base;

	preview.returning = returning_all(preview.plan->statement);
	preview.callback = callback;
	preview.callback_arg = arg;
	preview.ranged = range_statement_create(preview.keyset, preview.plan->statement->text, STATEMENT_LOOKS_UP,
											build_ranged, &preview);
	range_writer_write(&preview.base, items);
}

static const WriterMethods range_writer_methods = {
	.kind = "dml",
	.write = range_writer_write,
	.preview = range_writer_preview,
};

/* A RowCallback. */
static bool
check_key_stayed(TupleTableSlot *row, void *arg)
{
	const RangeWriter *writer = arg;

	if (keyset_compare(writer->keyset, row_key(writer->keys, row), writer->range.upper) > 0)
		refuse_statement("whose trigger changes its key",
						 "A row that moves into a later range would be changed again.  Name other columns in \"key\".");
	return true;
}

static bool
trigger_may_move_key(const DmlPlan *plan)
{
	if (plan->statement->rewritten->commandType != CMD_UPDATE || !source_is_target(plan->source))
		return false;
	foreach_ptr(TableUse, use, plan->statement->uses)
	{
		if (use->is_target && has_user_trigger(use->table, TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_ROW))
			return true;
	}
	return false;
}

static Writer *
open_writer(const DmlPlan *plan, const KeyedQuery *keys)
{
	RangeWriter *writer = palloc0(sizeof(RangeWriter));

	writer->base.methods = &range_writer_methods;
	writer->plan = plan;
	writer->keys = keys;
	writer->keyset = keyset_create(key_sort_list(plan->source, plan->key, true), statement_columns(keys->ordered),
								   plan->statement->params);
	if (trigger_may_move_key(plan))
	{
		writer->returning = keys->query->targetList;
		writer->callback = check_key_stayed;
		writer->callback_arg = writer;
	}
	writer->ranged = range_statement_create(writer->keyset, plan->statement->text, STATEMENT_LOOKS_UP,
											build_ranged, writer);
	writer->base.statements = list_make1(range_statement_for(writer->ranged, USUAL_SEGMENT));
	return &writer->base;
}

DmlParts
ranges_open(const DmlPlan *plan)
{
	ScanOrder	order = !plan->environment->checking && ranges_are_wasteful(plan) ? ANY_ORDER : KEY_ORDER;
	KeyedQuery *keys = keyed_query_create(select_keys(plan, useful_conditions(plan, order)), plan->statement->text,
										  key_sort_list(plan->source, plan->key, false), plan->statement->params);
	Reader	   *reader = key_ranges_create(keys, READ_CURRENT_KEYS, NULL);

	reader->queries = list_make1(keys->analyzed);
	reader->way = "The statement runs range by range of the key.";
	return (DmlParts) {reader, open_writer(plan, keys)};
}
