/*
 * row_listing.c
 *		Listing the rows of a table's changed pages.
 *
 * A scan would prune the pages, and would show neither old versions nor the work
 * of open transactions.  So this reads the pages itself.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/subtrans.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/json.h"
#include "compat.h"
#include "reader/mark/row_listing.h"

typedef struct PageRows
{
	int			count;
	HeapTupleData rows[MaxHeapTuplesPerPage];
	TransactionId writers[MaxHeapTuplesPerPage];
} PageRows;

/* Its pages are read again once, when it has ended. */
typedef struct OpenWriter
{
	int64		xid;
	XLogRecPtr	since;			/* it has no earlier WAL for the table; invalid if that is not known */
} OpenWriter;

static List *
add_writer(List *writers, OpenWriter writer)
{
	foreach_ptr(OpenWriter, known, writers)
	{
		if (known->xid == writer.xid)
		{
			known->since = Min(known->since, writer.since);
			return writers;
		}
	}
	return lappend(writers, memcpy(palloc(sizeof(OpenWriter)), &writer, sizeof(OpenWriter)));
}

Jsonb *
listing_start_store(ListingStart start)
{
	JsonBuilder writers;

	json_begin(&writers);
	foreach_ptr(OpenWriter, writer, start.writers)
		json_put_int(&writers, psprintf(INT64_FORMAT, writer->xid), (int64) writer->since);
	return json_with_child(horizon_store(start.horizon), "writers", json_finish(&writers));
}

ListingStart
listing_start_load(Jsonb *stored)
{
	ListingStart start = {stored != NULL ? horizon_load(stored) : NULL};
	Jsonb	   *writers = json_child(stored, "writers");

	foreach_ptr(char, xid, json_keys(writers))
		start.writers = add_writer(start.writers, (OpenWriter) {pg_strtoint64(xid), (XLogRecPtr) json_int(writers, xid, 0)});
	return start;
}

ListingStart
listing_start_merge(ListingStart a, ListingStart b)
{
	return (ListingStart) {a.horizon->lsn < b.horizon->lsn ? a.horizon : b.horizon, list_concat_copy(a.writers, b.writers)};
}

static XLogRecPtr
lsn_of(ListingStart start)
{
	return start.horizon != NULL ? start.horizon->lsn : InvalidXLogRecPtr;
}

RowListing *
row_listing_begin(const RisingKey *key, List *naming, Jsonb *files, ListingStart start)
{
	RowListing *listing = palloc(sizeof(RowListing));
	XLogRecPtr	wal_start = lsn_of(start);

	*listing = (RowListing) {key, naming, start};

	/* The locks come first, since a rewrite hides all rows from older snapshots. */
	listing->heaps = changed_heaps_open(key->column.table, start.horizon != NULL ? files : NULL, start.horizon);
	listing->horizon = horizon_now();
	listing->snapshot = RegisterSnapshot(GetLatestSnapshot());
	foreach_ptr(OpenWriter, writer, start.writers)
	{
		if (horizon_precedes(listing->horizon, writer->xid) && XidInMVCCSnapshot((TransactionId) writer->xid, listing->snapshot))
			listing->writers = add_writer(listing->writers, *writer);
		else
			wal_start = Min(wal_start, writer->since);
	}
	changed_pages_find(listing->heaps, start.horizon, wal_start);
	return listing;
}

ListingStart
row_listing_end(RowListing *listing)
{
	changed_heaps_close(listing->heaps);
	UnregisterSnapshot(listing->snapshot);
	return (ListingStart) {listing->horizon, listing->writers};
}

/* The last listing would have seen what it wrote before. */
static void
note_open_writer(RowListing *listing, TransactionId xid)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(listing));

	listing->writers = add_writer(listing->writers, (OpenWriter) {
		horizon_widen(listing->horizon, SubTransGetTopmostTransaction(xid)), lsn_of(listing->start)
	});
	listing->last_writer = xid;
	MemoryContextSwitchTo(caller);
}

/* The transaction that has updated or deleted the version, or has tried to; or InvalidTransactionId. */
static inline TransactionId
remover_of(HeapTuple row)
{
	uint16		flags = row->t_data->t_infomask;

	return (flags & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(flags) ? InvalidTransactionId : HeapTupleHeaderGetUpdateXid(row->t_data);
}

/* If the snapshot hides a transaction's change, a later listing must come back to the page. */
static inline bool
is_present(RowListing *listing, HeapTuple row, Buffer buffer)
{
	bool		is_visible = HeapTupleSatisfiesVisibility(row, listing->snapshot, buffer);
	TransactionId writer = is_visible ? remover_of(row) : HeapTupleHeaderGetXmin(row->t_data);

	if (TransactionIdIsNormal(writer) && writer != listing->last_writer && TransactionIdPrecedes(writer, (TransactionId) listing->horizon->next_xid) &&
		(XidInMVCCSnapshot(writer, listing->snapshot) || (is_visible && TransactionIdIsCurrentTransactionId(writer))))
		note_open_writer(listing, writer);
	return is_visible;
}

static bool
committed_between_snapshots(const RowListing *listing, TransactionId xid)
{
	return TransactionIdIsNormal(xid) && XidInMVCCSnapshot(xid, listing->earlier) && !XidInMVCCSnapshot(xid, listing->snapshot) &&
		!TransactionIdIsCurrentTransactionId(xid) && TransactionIdDidCommit(xid);
}

static inline bool
is_chosen(RowListing *listing, RowChoice choice, HeapTuple row, Buffer buffer, TransactionId *writer)
{
	if (choice <= ROWS_UNCHANGED)
		return (choice == ROWS_EARLIER || is_present(listing, row, buffer)) &&
			(choice == ROWS_PRESENT || HeapTupleSatisfiesVisibility(row, listing->earlier, buffer));
	if (choice == ROWS_WRITTEN)
		*writer = HeapTupleHeaderGetXmin(row->t_data);
	else
		*writer = row_has_next_version(row) ? remover_of(row) : InvalidTransactionId;
	if (!committed_between_snapshots(listing, *writer))
		return false;
	*writer = SubTransGetTopmostTransaction(*writer);
	return true;
}

static void
choose_rows(RowListing *listing, const ChangedHeap *heap, RowChoice choice, Buffer buffer, PageRows *chosen)
{
	Page		page = BufferGetPage(buffer);
	BlockNumber number = BufferGetBlockNumber(buffer);
	int			count = 0;
	OffsetNumber last;
	bool		takes_all;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	last = PageGetMaxOffsetNumber(page);
	takes_all = PageIsAllVisible(page) && choice <= ROWS_UNCHANGED;
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId		item = PageGetItemId(page, offset);
		HeapTuple	row = &chosen->rows[count];

		if (!ItemIdIsNormal(item))
			continue;
		row->t_len = ItemIdGetLength(item);
		row->t_data = (HeapTupleHeader) PageGetItem(page, item);
		row->t_tableOid = RelationGetRelid(heap->relation);
		ItemPointerSet(&row->t_self, number, offset);
		count += takes_all || is_chosen(listing, choice, row, buffer, &chosen->writers[count]);
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	chosen->count = count;
}

/* A value may have to be fetched from TOAST, so the page is only pinned while the entries are made. */
void
row_listing_read(RowListing *listing, const ChangedHeap *heap, RowChoice choice, PageVisitor visit, void *arg)
{
	EntryMaker *maker;
	BufferAccessStrategy ring;
	MemoryContext context;
	MemoryContext caller;
	PageRows	chosen;
	PageEntries entries;

	if (heap->changed == NULL)
		return;
	maker = entry_maker_create(listing->key, listing->naming, heap->relation);
	ring = GetAccessStrategy(BAS_BULKREAD);
	context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride listed page", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	for (BlockNumber page = 0; (page = changed_pages_next(heap, page)) != InvalidBlockNumber; page++)
	{
		Buffer		buffer = ReadBufferExtended(heap->relation, MAIN_FORKNUM, page, RBM_NORMAL, ring);

		choose_rows(listing, heap, choice, buffer, &chosen);
		page_entries_make(maker, chosen.rows, choice >= ROWS_WRITTEN ? chosen.writers : NULL, chosen.count, &entries);
		visit(page, &entries, arg);
		ReleaseBuffer(buffer);
		MemoryContextReset(context);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	FreeAccessStrategy(ring);
}
