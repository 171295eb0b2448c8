/*
 * row_listing.c
 *		Choosing the rows that a pass of a census is to record.
 *
 * A row is recorded in the pass that seals its key.  An entry that was made earlier
 * would stay if the row then left that key, and could hide a late row.  So a pass
 * only notes the pages that have unsealed rows, and a later one comes back to them.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "reader/mark/row_listing.h"

typedef struct HeapListing
{
	RowListing *listing;
	const ChangedHeap *heap;
	AttrNumber	column;
	bool		takes_all;		/* whether or not they have been seen */
	BufferAccessStrategy ring;
	UnsealedPages unsealed;

	/* Of one page. */
	HeapTupleData rows[MaxHeapTuplesPerPage];
	bool		was_seen[MaxHeapTuplesPerPage];
	Datum		keys[MaxHeapTuplesPerPage];
} HeapListing;

void
row_listing_recall(const RowListing *listing)
{
	foreach_ptr(UnsealedPages, unsealed, unsealed_pages_take(listing->census, rising_key_rank(listing->key, listing->next_sealed)))
	{
		foreach_ptr(ChangedHeap, heap, listing->heaps)
		{
			for (int i = 0; RelationGetRelid(heap->relation) == unsealed->heap && i < unsealed->count; i++)
				changed_pages_recall(heap, unsealed->pages[i]);
		}
	}
}

static void
store_unsealed(HeapListing *scan)
{
	if (scan->unsealed.count > 0)
		unsealed_pages_add(scan->listing->census, &scan->unsealed);
	scan->unsealed.count = 0;
	scan->unsealed.lowest_rank = PG_INT64_MAX;
}

static void
note_unsealed(HeapListing *scan, BlockNumber page, Datum key)
{
	UnsealedPages *unsealed = &scan->unsealed;

	if (unsealed->count == 0 || unsealed->pages[unsealed->count - 1] != page)
	{
		if (unsealed->count == lengthof(unsealed->pages))
			store_unsealed(scan);
		unsealed->pages[unsealed->count++] = page;
	}
	unsealed->lowest_rank = Min(unsealed->lowest_rank, rising_key_rank(scan->listing->key, key));
}

/* The caller has the page locked. */
static inline bool
is_visible(RowListing *listing, HeapTuple row, Buffer buffer)
{
	TransactionId xmin = HeapTupleHeaderGetRawXmin(row->t_data);

	if (PageIsAllVisible(BufferGetPage(buffer)) || HeapTupleSatisfiesVisibility(row, listing->snapshot, buffer))
		return true;
	if (TransactionIdIsNormal(HeapTupleHeaderGetXmin(row->t_data)) &&
		TransactionIdPrecedes(xmin, (TransactionId) listing->before->next_xid) && XidInMVCCSnapshot(xmin, listing->snapshot))
		listing->oldest_writer = Min(listing->oldest_writer, horizon_widen(listing->before, xmin));
	return false;
}

/* A scan would prune the page, and would not show the rows of open transactions. */
static int
find_candidates(HeapListing *scan, Buffer buffer)
{
	RowListing *listing = scan->listing;
	Page		page = BufferGetPage(buffer);
	BlockNumber number = BufferGetBlockNumber(buffer);
	bool		is_recalled = changed_page_is_recalled(scan->heap, number);
	int			count = 0;
	OffsetNumber last;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	last = PageGetMaxOffsetNumber(page);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId		item = PageGetItemId(page, offset);
		HeapTuple	row = &scan->rows[count];

		if (!ItemIdIsNormal(item))
			continue;
		row->t_len = ItemIdGetLength(item);
		row->t_data = (HeapTupleHeader) PageGetItem(page, item);
		row->t_tableOid = RelationGetRelid(scan->heap->relation);
		ItemPointerSet(&row->t_self, number, offset);
		if (!is_visible(listing, row, buffer))
			continue;
		scan->was_seen[count] = !scan->takes_all &&
			!horizon_precedes(listing->seen, horizon_widen(listing->after, HeapTupleHeaderGetRawXmin(row->t_data)));
		count += is_recalled || !scan->was_seen[count];
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return count;
}

/* A comparison may fetch from TOAST, so the page is only pinned meanwhile. */
static int
choose_by_key(HeapListing *scan, BlockNumber page, int candidates)
{
	const RowListing *listing = scan->listing;
	int			count = 0;

	for (int i = 0; i < candidates; i++)
	{
		bool		isnull;
		Datum		key = heap_getattr(&scan->rows[i], scan->column, RelationGetDescr(scan->heap->relation), &isnull);

		if (isnull || (scan->was_seen[i] && rising_key_compare(listing->key, key, listing->sealed) <= 0))
			continue;
		if (rising_key_compare(listing->key, key, listing->next_sealed) <= 0)
		{
			scan->rows[count] = scan->rows[i];
			scan->keys[count++] = key;
		}
		else if (listing->scope != LIST_PLACES)
			note_unsealed(scan, page, key);
	}
	return count;
}

void
row_listing_read(RowListing *listing, const ChangedHeap *heap, PageVisitor visit, void *arg)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride census page", ALLOCSET_DEFAULT_SIZES);
	HeapListing scan = {
		listing, heap, rising_key_column_in(listing->key, heap->relation),
		listing->scope != LIST_CHANGES || heap->history != HEAP_IS_SAME, GetAccessStrategy(BAS_BULKREAD),
		{RelationGetRelid(heap->relation), PG_INT64_MAX}
	};
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (BlockNumber page = 0; (page = changed_pages_next(heap, page)) != InvalidBlockNumber; page++)
	{
		Buffer		buffer = ReadBufferExtended(heap->relation, MAIN_FORKNUM, page, RBM_NORMAL, scan.ring);

		visit(scan.rows, scan.keys, choose_by_key(&scan, page, find_candidates(&scan, buffer)), arg);
		ReleaseBuffer(buffer);
		MemoryContextReset(context);
		CHECK_FOR_INTERRUPTS();
	}
	store_unsealed(&scan);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	FreeAccessStrategy(scan.ring);
}
