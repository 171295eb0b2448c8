/*
 * range_writer.c
 *		Runs a statement on the ranges of keys that it is given as items.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "dml/clock.h"
#include "dml/dml.h"
#include "dml/split.h"

/* The segment that lies between two values of the key's first column. */
#define USUAL_SEGMENT "[["

/* It has no condition, and stands for no rows. */
#define EMPTY_SEGMENT ""

typedef struct RangeWriter
{
	Writer		base;
	const Split *split;
	TimestampTz instant;
	bool		is_replay;
	Keyset	   *keyset;
	RangeStatement *ranged;

	/* For keys that lie far apart or have no index; NULL otherwise. */
	RangeStatement *led;
	int			lead_binding;

	/* Of the current call. */
	ItemList   *items;
	KeyRange	range;
	uint64		affected;

	/* What the statement is to return, if anything, and to whom. */
	List	   *returning;
	RowCallback callback;
	void	   *callback_arg;
} RangeWriter;

static void
add_returning(Node *statement, List *targets)
{
	if (IsA(statement, UpdateStmt))
		set_returning_list((UpdateStmt *) statement, targets);
	else if (IsA(statement, DeleteStmt))
		set_returning_list((DeleteStmt *) statement, targets);
	else if (IsA(statement, InsertStmt))
		set_returning_list((InsertStmt *) statement, targets);
}

static Node *
build_ranged(Node *condition, void *arg)
{
	const RangeWriter *writer = arg;
	Node	   *statement;

	if (condition == NULL)
		condition = (Node *) makeSimpleA_Expr(AEXPR_DISTINCT, "=", make_integer(0), make_integer(0), -1);
	statement = statement_with_condition(writer->split->statement, writer->split->source, condition);
	if (writer->returning != NIL)
		add_returning(((RawStmt *) statement)->stmt, writer->returning);
	return statement;
}

static Node *
build_led(Node *condition, void *arg)
{
	RangeWriter *writer = arg;
	const Split *split = writer->split;
	A_Expr	   *test = (A_Expr *) make_any_test(split->keys, split->lead_column, writer->lead_binding);

	test->lexpr = copyObject(list_nth_node(ResTarget, split->keys->query->targetList, split->lead_column)->val);
	return build_ranged(make_and(condition, (Node *) test), writer);
}

/* "= ANY" would not find a null. */
static bool
can_lead(const RangeWriter *writer, const ChunkItem *items, int count)
{
	for (int i = 0; writer->led != NULL && i < count; i++)
		if (items[i].isnull[writer->split->lead_column])
			return false;
	return writer->led != NULL;
}

static void
write_range(RangeWriter *writer, const ChunkItem *items, int count)
{
	const Split *split = writer->split;
	RangeStatement *statements = writer->ranged;

	writer->range = (KeyRange) {item_key(split->keys, ITEM_AND_KEY, &items[0]), true,
		item_key(split->keys, ITEM_AND_KEY, &items[count - 1])};
	if (can_lead(writer, items, count))
	{
		bindings_set(writer->keyset->bindings, writer->lead_binding,
					 column_array(split->keys, split->lead_column, items, count), false);
		statements = writer->led;
	}
	foreach_ptr(char, segment, keyset_bind_range(writer->keyset, &writer->range))
		writer->affected += statement_run(range_statement_for(statements, segment),
										  writer->callback, writer->callback_arg);
}

/* A gap in the ordinals is an item that was left out.  In a replay, rows that are done lie between any two keys. */
static bool
continues_range(const RangeWriter *writer, const ChunkItem *item)
{
	const ChunkItem *before = item - 1;

	return item->ordinal == before->ordinal + 1 && (item->tied || !writer->is_replay);
}

static void
write_ranges(void *arg)
{
	RangeWriter *writer = arg;
	const ChunkItem *items = writer->items->items;
	int			count = writer->items->count;

	if (count == 0)
		statement_run(range_statement_for(writer->ranged, EMPTY_SEGMENT), NULL, NULL);
	for (int first = 0, end; first < count; first = end)
	{
		end = first + 1;
		while (end < count && continues_range(writer, &items[end]))
			end++;
		write_range(writer, items + first, end - first);
	}
}

static uint64
range_writer_write(Writer *base, ItemList *items)
{
	RangeWriter *writer = (RangeWriter *) base;

	writer->items = items;
	writer->affected = 0;
	watch_rereads(writer->split->statement);
	PG_TRY();
	{
		run_as_of(writer->instant, write_ranges, writer);
	}
	PG_FINALLY();
	{
		watch_rereads(NULL);
	}
	PG_END_TRY();
	return writer->affected;
}

/* A RowCallback. */
static bool
check_key_stayed(TupleTableSlot *row, void *arg)
{
	const RangeWriter *writer = arg;
	Key			key = row_key(writer->split->keys, row);

	if (keyset_compare(writer->keyset, key, writer->range.upper) > 0)
		refuse_split("whose trigger changes its key", MOVED_KEY_DETAIL, MOVED_KEY_HINT);
	return true;
}

static bool
trigger_may_move_key(const Split *split)
{
	const DmlStatement *statement = split->statement;

	return statement->rewritten->commandType == CMD_UPDATE &&
		split->source->name == ((UpdateStmt *) statement->raw->stmt)->relation &&
		fires_row_trigger(statement, TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_UPDATE);
}

static const WriterMethods range_writer_methods = {
	.kind = "dml",
	.write = range_writer_write,
};

Writer *
range_writer_create(const Split *split, const ItemEnvironment *environment)
{
	RangeWriter *writer = palloc0(sizeof(RangeWriter));
	const char *text = split->statement->text;
	Oid			array_type = split->lead_column < 0 ? InvalidOid :
		get_array_type(TupleDescAttr(split->keys->desc, split->lead_column)->atttypid);

	writer->base.methods = &range_writer_methods;
	writer->split = split;
	writer->instant = environment->launched_at;
	writer->is_replay = environment->replay_id != 0;
	writer->keyset = keyset_create(key_sort_list(split, true), statement_columns(split->keys->ordered),
								   split->statement->params);
	if (trigger_may_move_key(split))
	{
		writer->returning = list_truncate(list_copy(split->keys->query->targetList), list_length(split->key));
		writer->callback = check_key_stayed;
		writer->callback_arg = writer;
	}
	writer->ranged = range_statement_create(writer->keyset, text, STATEMENT_LOOKS_UP, build_ranged, writer);
	if (OidIsValid(array_type))
	{
		writer->lead_binding = bindings_add_hidden(writer->keyset->bindings, array_type);
		writer->led = range_statement_create(writer->keyset, text, STATEMENT_LOOKS_UP, build_led, writer);
	}
	writer->base.statements = list_make1(range_statement_for(writer->led ? writer->led : writer->ranged,
															 USUAL_SEGMENT));
	return &writer->base;
}

void
dml_preview(Pipeline *pipeline, ItemList *items, RowCallback callback, void *arg)
{
	RangeWriter preview = *(RangeWriter *) pipeline->writer;
	const char *text = preview.split->statement->text;
	const Query *query = preview.split->statement->query;

	preview.returning = list_make1(make_target(make_column(rt_fetch(query->resultRelation, query->rtable)->eref->aliasname,
														   NULL), NULL));
	preview.callback = callback;
	preview.callback_arg = arg;
	preview.ranged = range_statement_create(preview.keyset, text, STATEMENT_LOOKS_UP, build_ranged, &preview);
	if (preview.led != NULL)
		preview.led = range_statement_create(preview.keyset, text, STATEMENT_LOOKS_UP, build_led, &preview);
	range_writer_write(&preview.base, items);
}
