/*
 * checked.c
 *		Checks the items of a held result against the rows that they overwrite.
 *
 * The hashes are held beside the result, and taken anew whenever its query runs.
 * So a restart sees the data and the SQL as they have been corrected.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/values.h"
#include "reader/stale_items.h"
#include "replay/refetch.h"
#include "rows/held_result.h"

typedef struct CheckedReader
{
	Reader		base;
	Reader	   *source;
	int			width;			/* of its items, with their key */
	TupleDesc	columns;		/* those, and then the hashes */
	ItemChecks	checks;
	HeldResult *hashes;			/* a row for each of the source's */
	int			pending_rows;
} CheckedReader;

typedef struct Hashing
{
	CheckedReader *reader;
	TupleTableSlot *row;
	MemoryContext scratch;
	Chunk	   *batch;			/* in that, or NULL */
} Hashing;

static Reader *
source_of(Reader *base)
{
	return ((CheckedReader *) base)->source;
}

static List *
checked_divide(Reader *base, int workers)
{
	return source_of(base)->methods->divide(source_of(base), workers);
}

static List *
checked_divide_rest(Reader *base, int workers)
{
	Reader	   *source = source_of(base);

	return source->methods->divide_rest ? source->methods->divide_rest(source, workers) : NIL;
}

static void
hash_batch(Hashing *hashing)
{
	MemoryContext caller = MemoryContextSwitchTo(hashing->scratch);
	List	   *hashes = hash_overwritten_rows(&hashing->reader->checks, hashing->batch);
	TupleTableSlot *row = hashing->row;

	for (int n = 0; n < hashing->batch->count; n++)
	{
		ExecClearTuple(row);
		for (int i = 0; i < list_length(hashes); i++)
		{
			row->tts_values[i] = ((NullableDatum *) list_nth(hashes, i))[n].value;
			row->tts_isnull[i] = ((NullableDatum *) list_nth(hashes, i))[n].isnull;
		}
		held_result_add_row(ExecStoreVirtualTuple(row), hashing->reader->hashes);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(hashing->scratch);
	hashing->batch = NULL;
}

static bool
add_to_batch(TupleTableSlot *row, void *arg)
{
	Hashing    *hashing = arg;
	MemoryContext caller = MemoryContextSwitchTo(hashing->scratch);

	if (hashing->batch == NULL)
		hashing->batch = chunk_create(ROWS_PER_HASHING, BYTES_PER_HASHING);
	chunk_add_row(hashing->batch, row);
	MemoryContextSwitchTo(caller);
	if (chunk_is_full(hashing->batch))
		hash_batch(hashing);
	return true;
}

static void
checked_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	CheckedReader *reader = (CheckedReader *) base;
	TupleDesc	columns = CreateTemplateTupleDesc(list_length(reader->checks.checks));
	Hashing		hashing = {reader,
	.scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_stride hashing", ALLOCSET_DEFAULT_SIZES)};

	foreach_ptr(OverwriteCheck, check, reader->checks.checks)
		TupleDescInitEntry(columns, (AttrNumber) (check->column - reader->width + 1), check->name, INT8OID, -1, 0);
	hashing.row = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);

	reader->source->methods->seek(reader->source, bounds, position);
	base->total = reader->source->total;
	reader->checks.read_at = GetCurrentTransactionStartTimestamp();
	held_result_clear(reader->hashes);
	held_result_scan(reader->source->held, add_to_batch, &hashing);
	if (hashing.batch != NULL)
		hash_batch(&hashing);
	MemoryContextDelete(hashing.scratch);
}

static bool
add_until_full(TupleTableSlot *row, void *chunk)
{
	chunk_add_row(chunk, row);
	return !chunk_is_full(chunk);
}

/* Each item becomes a copy with its hashes.  The source's checkpoint is to be made of the items that it gave. */
static void
checked_read(Reader *base, Chunk *chunk)
{
	CheckedReader *reader = (CheckedReader *) base;
	int			count = list_length(reader->checks.checks);
	Chunk	   *given;
	Chunk	   *hashes;

	reader->source->methods->read(reader->source, chunk);
	if (chunk->count == 0)
		return;
	hashes = chunk_create(chunk->count, SIZE_MAX);
	held_result_scan(reader->hashes, add_until_full, hashes);
	Assert(hashes->count == chunk->count);

	given = memcpy(chunk_allocate(chunk, sizeof(Chunk)), chunk, sizeof(Chunk));
	given->items = memcpy(MemoryContextAllocHuge(chunk->context, chunk->count * sizeof(ChunkItem)), chunk->items,
						  chunk->count * sizeof(ChunkItem));
	chunk->reader_data = given;
	for (int n = 0; n < chunk->count; n++)
	{
		ChunkItem  *item = &chunk->items[n];

		item->values = memcpy(chunk_allocate(chunk, reader->columns->natts * sizeof(Datum)), item->values,
							  reader->width * sizeof(Datum));
		item->isnull = memcpy(chunk_allocate(chunk, reader->columns->natts * sizeof(bool)), item->isnull,
							  reader->width * sizeof(bool));
		memcpy(item->values + reader->width, hashes->items[n].values, count * sizeof(Datum));
		memcpy(item->isnull + reader->width, hashes->items[n].isnull, count * sizeof(bool));
	}
	settle_stale_items(&reader->checks, chunk);
}

static Chunk *
as_read(Chunk *chunk)
{
	return chunk->count > 0 && chunk->reader_data != NULL ? chunk->reader_data : chunk;
}

static Jsonb *
checked_checkpoint(Reader *base, Chunk *chunk, int count)
{
	((CheckedReader *) base)->pending_rows = count;
	return source_of(base)->methods->checkpoint(source_of(base), as_read(chunk), count);
}

static void
checked_advance(Reader *base)
{
	CheckedReader *reader = (CheckedReader *) base;

	reader->source->methods->advance(reader->source);
	held_result_discard(reader->hashes, reader->pending_rows);
}

static char *
checked_describe(Reader *base, Chunk *chunk)
{
	return source_of(base)->methods->describe(source_of(base), chunk);
}

static void
checked_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	if (source_of(base)->methods->refetch != NULL)
		reader_locate(source_of(base), chunk, ordinal, origin);
	else
		locate_with_hidden(base, ((CheckedReader *) base)->columns, chunk, ordinal, origin);
}

/* An item that has a key is read anew.  Any other comes from its record, and is checked if that has hashes. */
static void
checked_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	CheckedReader *reader = (CheckedReader *) base;

	if (reader->source->methods->refetch != NULL)
	{
		reader_refetch(reader->source, refetches, count, chunk);
		return;
	}
	refetch_with_hidden(base, reader->columns, refetches, count, chunk);
	for (int n = 0; n < count; n++)
	{
		ChunkItem  *item = &chunk->items[refetches[n].first_item];

		if (item->values == NULL || json_has_key(refetches[n].skipped.locator, LOCATOR_HIDDEN))
			continue;
		for (int i = reader->width; i < reader->columns->natts; i++)
		{
			item->values[i] = NOT_CHECKED;
			item->isnull[i] = false;
		}
	}
	settle_stale_items(&reader->checks, chunk);
}

static const ReaderMethods checked_reader_methods = {
	.divide = checked_divide,
	.divide_rest = checked_divide_rest,
	.seek = checked_seek,
	.read = checked_read,
	.checkpoint = checked_checkpoint,
	.advance = checked_advance,
	.describe = checked_describe,
	.locate = checked_locate,
	.refetch = checked_refetch,
};

Reader *
checked_reader_create(Reader *source, TupleDesc columns, int shown_columns, const ItemChecks *checks)
{
	CheckedReader *reader = palloc(sizeof(CheckedReader));
	List	   *names = NIL;

	foreach_ptr(OverwriteCheck, check, checks->checks)
	{
		check->column = columns->natts + list_length(names);
		names = lappend(names, check->name);
	}
	*reader = (CheckedReader) {*source, source, columns->natts, with_hash_columns(columns, names), *checks,
	held_result_create()};

	/* Columns that were added for the checks stay out of the source's checkpoints. */
	source->desc = reader->base.desc = leading_columns(source->desc, shown_columns);
	reader->base.methods = &checked_reader_methods;
	reader->base.has_gone_items = checks->recompute != NULL;
	reader->base.needs_snapshot = true;
	return &reader->base;
}
