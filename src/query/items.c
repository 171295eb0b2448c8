/*
 * items.c
 *		The items of a chunk: showing them to a statement, and rejecting bad ones.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#include "base/json.h"
#include "base/values.h"
#include "query/items.h"

static ItemList *published;

typedef struct ItemConversion
{
	TupleDesc	desc;
	const ChunkItem *item;
	Jsonb	   *object;
} ItemConversion;

void
reject_item(ItemErrors *item_errors, int ordinal, Phase phase, ErrorData *error)
{
	MemoryContext caller;
	Rejection  *rejection;

	item_errors->suspect = ordinal;
	if (ordinal < 0 || item_errors->may_reject == NULL ||
		!item_errors->may_reject(error->sqlerrcode, item_errors->policy))
		ReThrowError(error);

	caller = MemoryContextSwitchTo(item_errors->context);
	rejection = palloc(sizeof(Rejection));
	*rejection = (Rejection) {ordinal, phase, error};
	item_errors->rejections = lappend(item_errors->rejections, rejection);
	MemoryContextSwitchTo(caller);
}

void
run_rejecting_items(ItemErrors *item_errors, Phase phase, Action action, void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(item_errors->context);
	ErrorData  *error;

	item_errors->suspect = -1;
	while ((error = try_in_subtransaction(action, arg)) != NULL)
	{
		reject_item(item_errors, item_errors->suspect, phase, error);
		item_errors->suspect = -1;
	}
	MemoryContextSwitchTo(caller);
}

static void
convert_item(void *arg)
{
	ItemConversion *call = arg;

	call->object = row_to_object(call->desc, call->item->values, call->item->isnull);
}

static bool
is_json_column(TupleDesc desc, int index)
{
	Oid			type = TupleDescAttr(desc, index)->atttypid;

	return type == JSONOID || type == JSONARRAYOID;
}

static Jsonb *
convert_with_json_as_text(TupleDesc desc, const ChunkItem *item)
{
	TupleDesc	as_text = CreateTupleDescCopy(desc);
	Datum	   *values = palloc(desc->natts * sizeof(Datum));

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		values[i] = item->values[i];
		if (!is_json_column(desc, i) || item->isnull[i])
			continue;
		TupleDescInitEntry(as_text, (AttrNumber) (i + 1), NameStr(column->attname), TEXTOID, -1, 0);
		values[i] = CStringGetTextDatum(value_to_text(values[i], column->atttypid));
	}
	return row_to_object(leading_columns(as_text, desc->natts), values, item->isnull);
}

/* A json value that jsonb cannot hold, such as "\u0000", is given as its text. */
Jsonb *
item_to_object(TupleDesc desc, const ChunkItem *item)
{
	ItemConversion call = {desc, item};
	bool		has_json = false;

	for (int i = 0; i < desc->natts; i++)
		has_json |= is_json_column(desc, i);
	if (has_json)
		raise_if_interruption(try_in_subtransaction(convert_item, &call));
	else
		convert_item(&call);
	return call.object ? call.object : convert_with_json_as_text(desc, item);
}

/* For messages. */
char *
item_to_string(TupleDesc desc, const ChunkItem *item)
{
	return clip_for_message(json_to_string(item_to_object(desc, item)));
}

ItemList *
published_items(void)
{
	return published;
}

void
check_item_layout(const ItemList *list, TupleDesc desc)
{
	int			width = list->desc->natts;
	bool		fits = desc->natts == width ||
		(desc->natts == width + 1 && TupleDescAttr(desc, width)->atttypid == INT4OID);

	for (int i = 0; fits && i < width; i++)
		fits = TupleDescAttr(desc, i)->atttypid == TupleDescAttr(list->desc, i)->atttypid;
	if (!fits)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("column definition list does not match the chunk's items"),
				 errhint("Use stride.items() to read items by column name.")));
}

uint64
statement_run_on(Statement *statement, ItemList *items, RowCallback callback, void *arg)
{
	ItemList   *previous = published;
	volatile uint64 processed = 0;

	published = items;
	PG_TRY();
	{
		processed = statement_run(statement, callback, arg);
	}
	PG_FINALLY();
	{
		published = previous;
	}
	PG_END_TRY();
	return processed;
}

bool
items_agree_in(TupleDesc desc, List *columns, const ChunkItem *a, const ChunkItem *b)
{
	for (int i = 0; i < list_length(columns); i++)
	{
		int			index = list_nth_int(columns, i);
		Form_pg_attribute column = TupleDescAttr(desc, index);

		if (a->isnull[index] != b->isnull[index] ||
			(!a->isnull[index] &&
			 !datum_image_eq(a->values[index], b->values[index], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}
