/*
 * list_builder.c
 *		Storing a step's rows in blocks, as they come.
 *
 * Rows are gathered into a batch, which becomes one block.  For passes, a batch
 * is a window of pages, and becomes a block for each pass.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "pg_stride.h"
#include "rows/list_builder.h"

#define MAX_BLOCK_BYTES		((Size) 1024 * 1024)
#define MAX_WINDOW_BYTES	((Size) 16 * 1024 * 1024)

/* A block holds at most this share of the rows before it, so that a short list can be divided too. */
#define BLOCK_GROWTH_DIVISOR 16

struct ListBuilder
{
	TupleDesc	columns;
	BlockFormat *format;
	PassPlan	passes;
	int64		id;
	const ItemEnvironment *environment;
	int64		stored_rows;

	MemoryContext batch_context;
	Chunk	   *batch;
	int			batch_pages;
	BlockNumber last_page;
};

static void
begin_batch(ListBuilder *builder)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->batch_context);

	MemoryContextReset(builder->batch_context);
	builder->batch = builder->passes.count > 1 ? chunk_create(MAX_CHUNK_ITEMS, MAX_WINDOW_BYTES) :
		chunk_create((int) Min(builder->stored_rows / BLOCK_GROWTH_DIVISOR + 1, MAX_CHUNK_ITEMS), MAX_BLOCK_BYTES);
	builder->batch_pages = 0;
	MemoryContextSwitchTo(caller);
}

ListBuilder *
list_builder_create(TupleDesc columns, PassPlan passes, const ItemEnvironment *environment)
{
	ListBuilder *builder = palloc(sizeof(ListBuilder));

	*builder = (ListBuilder) {columns, block_format_create(columns), passes, materialized_next_id(),
		environment, .last_page = InvalidBlockNumber};

	/* Its first block is kept, so that batches do not ask the system for their memory anew. */
	builder->batch_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride list",
												   4 * MAX_BLOCK_BYTES, MAX_BLOCK_BYTES, 4 * MAX_BLOCK_BYTES);
	begin_batch(builder);
	return builder;
}

static void
store_block(ListBuilder *builder, const int *order, int rows, int64 window_end)
{
	ResultBlock block = {builder->stored_rows, builder->stored_rows + rows, window_end};
	const ItemEnvironment *environment = builder->environment;
	ListTally  *tally = environment->list_tally;

	if (rows == 0)
		return;
	block_encode(builder->format, builder->batch->items, order, &block);
	if (tally != NULL)
	{
		tally->rows += rows;
		tally->bytes += VARSIZE(block.packed) + VARSIZE(block.fields);
		if (tally->is_cut_short)
			return;
	}
	materialized_add_block(builder->id, environment->job_id, environment->instance_id, &block);
	builder->stored_rows += rows;
}

static void
store_batch(ListBuilder *builder)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->batch_context);
	int64		end_row = builder->stored_rows + builder->batch->count;
	ListTally  *tally = builder->environment->list_tally;

	if (tally != NULL)
		tally->is_cut_short = builder->stored_rows >= (builder->passes.count <= 1 ? tally->wanted_rows : 1);
	if (builder->passes.count <= 1)
		store_block(builder, NULL, builder->batch->count, end_row);
	else
	{
		int			ends[MAX_PASSES];
		int		   *order = sort_into_passes(builder->batch, builder->passes, ends);

		if (tally != NULL)
			tally->first_pass_rows += ends[0];
		for (int pass = 0, start = 0; pass < builder->passes.count; start = ends[pass++])
			store_block(builder, order + start, ends[pass] - start, end_row);
	}
	MemoryContextSwitchTo(caller);
}

/* A window ends between pages. */
static bool
begins_batch(ListBuilder *builder, const Datum *values, const bool *isnull, bool tied)
{
	BlockNumber page;

	if (builder->passes.count <= 1)
		return !tied && chunk_is_full(builder->batch);
	page = page_of_entry(builder->passes, values, isnull);
	if (page == builder->last_page)
		return false;
	builder->last_page = page;
	return ++builder->batch_pages > builder->passes.window_pages || chunk_is_full(builder->batch);
}

void
list_builder_add(ListBuilder *builder, const Datum *values, const bool *isnull, bool tied)
{
	if (begins_batch(builder, values, isnull, tied))
	{
		store_batch(builder);
		begin_batch(builder);
	}
	chunk_add_copy(builder->batch, builder->columns, values, isnull)->tied = tied;
}

const ChunkItem *
list_builder_last(const ListBuilder *builder)
{
	return builder->batch->count > 0 ? &builder->batch->items[builder->batch->count - 1] : NULL;
}

int64
list_builder_finish(ListBuilder *builder, int64 *rows)
{
	store_batch(builder);
	MemoryContextDelete(builder->batch_context);
	*rows = builder->stored_rows;
	return builder->id;
}
