/*
 * range_writer.c
 *		Runs a statement on the ranges of keys that it is given as items.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "step/dml/clock.h"
#include "step/dml/dml.h"
#include "step/dml/split.h"

/* The segment that lies between two values of the key's first column. */
#define USUAL_SEGMENT "[["

/* It has no condition, and stands for no rows. */
#define EMPTY_SEGMENT ""

typedef struct RangeWriter
{
	Writer		base;
	const Split *split;
	TimestampTz instant;
	Keyset	   *keyset;
	RangeStatement *ranged;

	/* For keys that lie far apart or have no index; NULL otherwise. */
	RangeStatement *led;
	int			lead_binding;

	/* Of the current call. */
	ItemList   *items;
	uint64		affected;

	/* Only in a preview. */
	RowCallback callback;
	void	   *callback_arg;
} RangeWriter;

static List *
all_columns_of(const RangeVar *table)
{
	return list_make1(make_target(make_column(table->alias ? table->alias->aliasname : table->relname, NULL), NULL));
}

static void
return_changed_rows(Node *statement)
{
	if (IsA(statement, UpdateStmt))
		set_returning_list((UpdateStmt *) statement, all_columns_of(((UpdateStmt *) statement)->relation));
	else if (IsA(statement, DeleteStmt))
		set_returning_list((DeleteStmt *) statement, all_columns_of(((DeleteStmt *) statement)->relation));
	else if (IsA(statement, InsertStmt))
		set_returning_list((InsertStmt *) statement, all_columns_of(((InsertStmt *) statement)->relation));
}

static Node *
build_ranged(Node *condition, void *arg)
{
	const RangeWriter *writer = arg;
	Node	   *statement;

	if (condition == NULL)
		condition = (Node *) makeSimpleA_Expr(AEXPR_DISTINCT, "=", make_integer(0), make_integer(0), -1);
	statement = statement_with_condition(writer->split->statement, writer->split->source, condition);
	if (writer->callback != NULL)
		return_changed_rows(((RawStmt *) statement)->stmt);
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
	KeyRange	range = {{items[0].values, items[0].isnull}, true,
		{items[count - 1].values, items[count - 1].isnull}};
	RangeStatement *statements = writer->ranged;

	if (can_lead(writer, items, count))
	{
		bindings_set(writer->keyset->bindings, writer->lead_binding,
					 column_array(split->keys, split->lead_column, items, count), false);
		statements = writer->led;
	}
	foreach_ptr(char, segment, keyset_bind_range(writer->keyset, &range))
		writer->affected += statement_run(range_statement_for(statements, segment),
										  writer->callback, writer->callback_arg);
}

/* A gap in the ordinals is an item that was left out, and so ends a range. */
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
		while (end < count && items[end].ordinal == items[end - 1].ordinal + 1)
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
	writer->keyset = keyset_create(key_sort_list(split, true), statement_columns(split->keys->ordered),
								   split->statement->params);
	writer->ranged = range_statement_create(writer->keyset, text, 0, build_ranged, writer);
	if (OidIsValid(array_type))
	{
		writer->lead_binding = bindings_add_hidden(writer->keyset->bindings, array_type);
		writer->led = range_statement_create(writer->keyset, text, 0, build_led, writer);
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

	preview.callback = callback;
	preview.callback_arg = arg;
	preview.ranged = range_statement_create(preview.keyset, text, 0, build_ranged, &preview);
	if (preview.led != NULL)
		preview.led = range_statement_create(preview.keyset, text, 0, build_led, &preview);
	range_writer_write(&preview.base, items);
}
