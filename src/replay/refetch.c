/*
 * refetch.c
 *		Reading a skipped item again, for a replay.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/values.h"
#include "file/json_text.h"
#include "pg_stride.h"
#include "replay/refetch.h"

typedef struct ItemMaking
{
	ItemMaker	make;
	Reader	   *reader;
	const SkippedItem *skipped;
	Datum	   *values;
	bool	   *isnull;
} ItemMaking;

void
report_unfit_skip(const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
			 errmsg("cannot read a skipped item again with the step's current reader"),
			 errdetail("%s", detail),
			 errhint("Put back what changed, and replay again.")));
}

static void
make_item(void *arg)
{
	ItemMaking *making = arg;

	making->make(making->reader, making->skipped, making->values, making->isnull);
}

void
refetch_each(Reader *reader, Refetch *refetches, int count, Chunk *chunk, ItemMaker make)
{
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	int			width = reader->desc->natts;
	ItemMaking	making = {make, reader, NULL, palloc0(width * sizeof(Datum)), palloc(width * sizeof(bool))};

	for (int i = 0; i < count; i++)
	{
		ErrorData  *error;

		making.skipped = &refetches[i].skipped;
		error = raise_if_interruption(try_in_subtransaction(make_item, &making));
		refetches[i].first_item = chunk->count;
		if (error == NULL)
			chunk_add_values(chunk, width, making.values, making.isnull);
		else
			chunk_add_unreadable(chunk, error);
		refetches[i].end_item = chunk->count;
	}
	MemoryContextSwitchTo(caller);
}

/* JSON would lose a JSON null, the bounds of an array, and the sign of a zero. */
static bool
changes_as_json(Oid type)
{
	return type == JSONOID || type == JSONBOID || type == FLOAT4OID || type == FLOAT8OID ||
		type_is_array(type) || get_typtype(type) == TYPTYPE_COMPOSITE || type >= FirstNormalObjectId;
}

/* The locator holds the text of those values. */
static void
locate_by_value(Reader *reader, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	const ChunkItem *item = &chunk->items[ordinal];
	JsonBuilder texts;
	JsonBuilder locator;
	bool		has_texts = false;

	json_begin(&texts);
	for (int i = 0; i < reader->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(reader->desc, i);

		if (item->isnull[i] || !changes_as_json(column->atttypid))
			continue;
		json_put_text(&texts, NameStr(column->attname), value_to_text(item->values[i], column->atttypid));
		has_texts = true;
	}
	if (!has_texts)
		return;
	json_begin(&locator);
	json_put_child(&locator, "texts", json_finish(&texts));
	origin->locator = json_finish(&locator);
}

static void
item_from_record(Reader *reader, const SkippedItem *skipped, Datum *values, bool *isnull)
{
	Jsonb	   *texts = json_child(skipped->locator, "texts");

	for (int i = 0; i < reader->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(reader->desc, i);
		const char *name = NameStr(column->attname);
		const char *text = json_text(json_has_key(texts, name) ? texts : skipped->item, name);

		if (!json_has_key(skipped->item, name))
			report_unfit_skip(psprintf("The item was stored without a column \"%s\".", name));
		isnull[i] = text == NULL;
		if (text != NULL)
			values[i] = value_from_text(text, getBaseType(column->atttypid), column->atttypmod);
	}
}

void
locate_with_hidden(Reader *reader, TupleDesc columns, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	const ChunkItem *item = &chunk->items[ordinal];
	JsonBuilder hidden;

	locate_by_value(reader, chunk, ordinal, origin);
	if (columns->natts == reader->desc->natts)
		return;
	json_begin(&hidden);
	for (int i = reader->desc->natts; i < columns->natts; i++)
		json_put_text(&hidden, NameStr(TupleDescAttr(columns, i)->attname),
					  item->isnull[i] ? NULL : value_to_text(item->values[i], TupleDescAttr(columns, i)->atttypid));
	origin->locator = json_with_child(origin->locator, LOCATOR_HIDDEN, json_finish(&hidden));
}

/* A stand-in for a reader, which shows its hidden columns too. */
typedef struct WideReader
{
	Reader		base;
	Reader	   *reader;
} WideReader;

static void
make_wide_item(Reader *wide, const SkippedItem *skipped, Datum *values, bool *isnull)
{
	Reader	   *reader = ((WideReader *) wide)->reader;

	item_from_record(reader, skipped, values, isnull);
	for (int i = reader->desc->natts; i < wide->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(wide->desc, i);
		const char *text = json_text(json_child(skipped->locator, LOCATOR_HIDDEN), NameStr(column->attname));

		isnull[i] = text == NULL;
		if (text != NULL)
			values[i] = value_from_text(text, getBaseType(column->atttypid), -1);
	}
}

void
refetch_with_hidden(Reader *reader, TupleDesc columns, Refetch *refetches, int count, Chunk *chunk)
{
	WideReader	wide = {.base.desc = columns, .reader = reader};

	refetch_each(&wide.base, refetches, count, chunk, make_wide_item);
}

void
reader_locate(Reader *reader, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	if (reader->methods->locate != NULL)
		reader->methods->locate(reader, chunk, ordinal, origin);
	else
		locate_by_value(reader, chunk, ordinal, origin);
}

static void
amend_item(void *arg)
{
	ItemMaking *making = arg;
	TupleDesc	desc = making->reader->desc;
	Jsonb	   *amendment = making->skipped->amendment;

	foreach_ptr(char, name, json_keys(amendment))
	{
		int			i = column_index(desc, name);
		Jsonb	   *value = json_child(amendment, name);
		Form_pg_attribute column;
		char	   *text;

		if (i < 0)
			ereport(ERROR,
					(errcode(ERRCODE_DATA_EXCEPTION),
					 errmsg("amended item has a column \"%s\" that the reader lacks", name)));
		column = TupleDescAttr(desc, i);
		text = value ? json_span_literal(json_span(json_to_string(value)), getBaseType(column->atttypid)) : NULL;
		making->isnull[i] = text == NULL;
		if (text != NULL)
			making->values[i] = value_from_text(text, column->atttypid, column->atttypmod);
	}
}

static int
compare_ordinals(const ListCell *a, const ListCell *b)
{
	return ((const Rejection *) lfirst(a))->ordinal - ((const Rejection *) lfirst(b))->ordinal;
}

/* If a line still cannot be read but its amendment has every column, the item is made from that alone. */
static bool
replace_unreadable(const Reader *reader, const SkippedItem *skipped, Chunk *chunk, ChunkItem *item)
{
	int			width = reader->desc->natts;

	if (skipped->raw_line == NULL || JB_ROOT_COUNT(skipped->amendment) < width)
		return false;
	item->values = palloc0(width * sizeof(Datum));
	item->isnull = palloc0(width * sizeof(bool));
	foreach_ptr(Rejection, rejection, chunk->rejections)
	{
		if (rejection->ordinal != item->ordinal)
			continue;
		chunk->rejections = list_delete_ptr(chunk->rejections, rejection);
		break;
	}
	return true;
}

static void
apply_amendment(Reader *reader, const SkippedItem *skipped, Chunk *chunk, ChunkItem *item)
{
	ErrorData  *error;

	if (item->values == NULL && !replace_unreadable(reader, skipped, chunk, item))
		return;
	error = try_in_subtransaction(amend_item, &(ItemMaking) {NULL, reader, skipped, item->values, item->isnull});
	if (raise_if_interruption(error) == NULL)
		return;
	item->values = NULL;
	chunk_reject_item(chunk, item->ordinal, error);
}

static void
apply_amendments(Reader *reader, const Refetch *refetches, int count, Chunk *chunk)
{
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);

	for (const Refetch *refetch = refetches; refetch < refetches + count; refetch++)
		for (int i = refetch->first_item; refetch->skipped.amendment != NULL && i < refetch->end_item; i++)
			apply_amendment(reader, &refetch->skipped, chunk, &chunk->items[i]);
	list_sort(chunk->rejections, compare_ordinals);
	MemoryContextSwitchTo(caller);
}

void
reader_refetch(Reader *reader, Refetch *refetches, int count, Chunk *chunk)
{
	if (reader->methods->refetch != NULL)
		reader->methods->refetch(reader, refetches, count, chunk);
	else
		refetch_each(reader, refetches, count, chunk, item_from_record);
	apply_amendments(reader, refetches, count, chunk);
}
