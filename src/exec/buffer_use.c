/*
 * buffer_use.c
 *		How a worker that goes through many pages uses shared buffers.
 *
 * A long job would push all that other sessions use out of the cache.  Like a
 * large sequential scan or COPY, it keeps to a ring of buffers, once it has
 * gone through a quarter of them.  A ring outlives the chunks, each of which is
 * too small to go round it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/hio.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "exec/buffer_use.h"

typedef struct Ring
{
	BufferAccessStrategyType type;
	int64		pages;			/* gone through so far */
	BufferAccessStrategy strategy;
} Ring;

static Ring reading = {BAS_BULKREAD};
static Ring writing = {BAS_BULKWRITE};

static void
count_pages(Ring *ring, int64 pages)
{
	ring->pages += pages;
	if (ring->strategy == NULL && ring->pages > NBuffers / 4)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		ring->strategy = GetAccessStrategy(ring->type);
		MemoryContextSwitchTo(caller);
	}
}

/* Only a walk in the table's own order has no further use for a page. */
Buffer
read_page_of_walk(Relation table, BlockNumber block, BlockNumber previous)
{
	if (block != previous + 1 && block != previous - 1)
		return ReadBuffer(table, block);
	count_pages(&reading, 1);
	return ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, reading.strategy);
}

/* A state that was kept would extend the table by more than the last rows of a chunk fill. */
void
fill_pages(Relation table, TupleTableSlot **rows, int count, CommandId command)
{
	BulkInsertState state = GetBulkInsertState();
	BufferAccessStrategy own_ring = state->strategy;
	int			pages = 0;

	state->strategy = writing.strategy;
	table_multi_insert(table, rows, count, command, 0, state);
	state->strategy = own_ring;
	FreeBulkInsertState(state);

	for (int i = 1; i < count; i++)
		pages += ItemPointerGetBlockNumber(&rows[i]->tts_tid) != ItemPointerGetBlockNumber(&rows[i - 1]->tts_tid);
	count_pages(&writing, pages);
}
