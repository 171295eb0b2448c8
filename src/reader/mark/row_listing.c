/*
 * row_listing.c
 *		Choosing the rows that a pass of a census is to record.
 *
 * No row is recorded before its key is sealed.  Its entry would stay if the row then
 * left that key, and could hide a late row.  So a pass only notes the pages that
 * have unsealed rows, and a later one comes back to them.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/values.h"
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
	Datum		lowest;			/* of the unsealed keys */
	MemoryContext lowest_context;

	/* Of one page. */
	HeapTupleData rows[MaxHeapTuplesPerPage];
	bool		was_seen[MaxHeapTuplesPerPage];
	Datum		keys[MaxHeapTuplesPerPage];
} HeapListing;

static bool
is_due(const char *key, const void *arg)
{
	const RowListing *listing = arg;

	return rising_key_compare(listing->key, value_from_text(key, listing->key->type, -1), listing->next_sealed) <= 0;
}

void
row_listing_recall(const RowListing *listing, bool takes_all)
{
	foreach_ptr(UnsealedPages, unsealed, unsealed_pages_take(listing->census, takes_all ? NULL : is_due, listing))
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
	scan->unsealed.lowest = value_to_text(scan->lowest, scan->listing->key->type);
	unsealed_pages_add(scan->listing->census, &scan->unsealed);
	scan->unsealed.count = 0;
}

static void
note_unsealed(HeapListing *scan, BlockNumber page, Datum key)
{
	UnsealedPages *unsealed = &scan->unsealed;
	bool		is_new_page = unsealed->count == 0 || unsealed->pages[unsealed->count - 1] != page;

	if (is_new_page && unsealed->count == lengthof(unsealed->pages))
		store_unsealed(scan);
	if (unsealed->count == 0 || rising_key_compare(scan->listing->key, key, scan->lowest) < 0)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(scan->heap->relation), scan->column - 1);
		MemoryContext caller = MemoryContextSwitchTo(scan->lowest_context);

		MemoryContextReset(scan->lowest_context);
		scan->lowest = datumCopy(key, column->attbyval, column->attlen);
		MemoryContextSwitchTo(caller);
	}
	if (is_new_page)
		unsealed->pages[unsealed->count++] = page;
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
		{RelationGetRelid(heap->relation)},
		.lowest_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride unsealed key", ALLOCSET_SMALL_SIZES)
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
	if (scan.unsealed.count > 0)
		store_unsealed(&scan);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scan.lowest_context);
	MemoryContextDelete(context);
	FreeAccessStrategy(scan.ring);
}
