/*
 * stray_rows.c
 *		Finding the rows that were written with keys that had been sealed.
 *
 * This reads the pages themselves, so it needs neither an index nor a privilege.
 * It also sees dead versions, which tell of a row that has been updated since.
 * Once those are pruned, the WAL may still have the row as it was inserted.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "reader/mark/clock_stamp.h"
#include "reader/mark/heap_wal.h"
#include "reader/mark/stray_rows.h"

/* What is known of a transaction that has written a row. */
typedef struct Writer
{
	TransactionId xid;
	bool		is_earlier;		/* it ended before the search's first horizon */
	const Seal *seal;			/* the highest that it must keep; NULL unless it is to be judged */
} Writer;

typedef struct HeapSearch
{
	StraySearch *search;
	StrayVisitor visit;
	void	   *arg;
	const ChangedHeap *heap;
	AttrNumber	column;
	bool		updates_move_key;	/* so that an updated row is due again */
	TransactionId first_inserter;	/* of a row with a sealed key */
	int64		sealed_inserts;
	int64		lost_versions;	/* new versions with sealed keys, less the old ones that they replaced */

	/* Neighbouring rows mostly have the same ones. */
	Writer		inserter;
	Writer		updater;
} HeapSearch;

typedef struct WalSearch
{
	HeapSearch	scan;
	HTAB	   *heaps;
	MemoryContext context;
} WalSearch;

static const Seal *
highest_seal_before(const StraySearch *search, int64 xid)
{
	const Seal *highest = NULL;

	foreach_ptr(Seal, seal, search->seals)
	{
		if (horizon_precedes(seal->horizon, xid) &&
			(highest == NULL || rising_key_compare(search->key, seal->through, highest->through) > 0))
			highest = seal;
	}
	return highest;
}

static bool
is_unseen(TransactionId xid, bool has_committed)
{
	return IsolationUsesXactSnapshot() ? XidInMVCCSnapshot(xid, GetTransactionSnapshot()) :
		!has_committed && TransactionIdIsInProgress(xid);
}

/* One that is still running is left to a later search. */
static void
look_up_writer(StraySearch *search, Writer *writer, TransactionId xid, bool has_committed)
{
	int64		full_xid;

	if (writer->xid == xid)
		return;
	*writer = (Writer) {xid};

	/* One that began after "until" would be taken for one of the epoch before. */
	if (TransactionIdFollowsOrEquals(xid, (TransactionId) search->until->next_xid) &&
		TransactionIdPrecedes(xid, ReadNextTransactionId()))
		return;
	full_xid = horizon_widen(search->until, xid);
	if (!horizon_precedes(search->since, full_xid))
	{
		writer->is_earlier = true;
		return;
	}

	/* A snapshot lacks the subtransactions of a transaction that has many. */
	if (!horizon_precedes(search->until, full_xid) && is_unseen(xid, has_committed))
		horizon_add_running(search->until, full_xid);
	if (horizon_precedes(search->until, full_xid))
		search->oldest_writer = Min(search->oldest_writer, full_xid);
	else if (has_committed || TransactionIdDidCommit(xid))
		writer->seal = highest_seal_before(search, full_xid);
}

/* Returns false for a null.  The TOAST data of a dead version may be gone. */
static bool
get_key(const HeapSearch *scan, HeapTuple row, Datum *value)
{
	TupleDesc	desc = RelationGetDescr(scan->heap->relation);
	bool		isnull;

	*value = heap_getattr(row, scan->column, desc, &isnull);
	return !isnull && !(TupleDescCompactAttr(desc, scan->column - 1)->attlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(*value)));
}

static bool
has_sealed_key(const HeapSearch *scan, HeapTuple row, const Seal *seal, Datum *value)
{
	return seal != NULL && get_key(scan, row, value) && rising_key_compare(scan->search->key, *value, seal->through) <= 0;
}

/* A later ALTER may take its id out of the catalog.  But its rows come first, unless others have filled a gap. */
static bool
is_rewriter(HeapSearch *scan, TransactionId xid)
{
	if (scan->heap->history != HEAP_IS_REWRITTEN)
		return false;
	if (!TransactionIdIsValid(scan->first_inserter))
		scan->first_inserter = xid;
	return xid == scan->first_inserter || list_member_int(scan->heap->alterers, (int) xid);
}

/* Freezing keeps the xmin, but once the ids have wrapped around, it may be one of any epoch. */
static void
examine_insert(HeapSearch *scan, HeapTuple row)
{
	StraySearch *search = scan->search;
	HeapTupleHeader header = row->t_data;
	TransactionId xmin = HeapTupleHeaderGetRawXmin(header);
	Datum		value;

	look_up_writer(search, &scan->inserter, xmin, HeapTupleHeaderXminCommitted(header));
	if (scan->inserter.is_earlier && scan->heap->history == HEAP_IS_NEW &&
		has_sealed_key(scan, row, search->seal_of_heaps, &value))
		scan->visit(STRAY_ATTACHED, xmin, value, scan->arg);
	if (!has_sealed_key(scan, row, scan->inserter.seal, &value))
		return;
	if (header->t_infomask & HEAP_UPDATED)
		scan->lost_versions++;
	else if (HeapTupleHeaderXminFrozen(header) && horizon_widen(search->until, xmin) > PG_UINT32_MAX)
		search->lacks_origins = true;
	else if (!is_rewriter(scan, xmin))
	{
		scan->sealed_inserts++;
		scan->visit(STRAY_INSERTED, xmin, value, scan->arg);
	}
}

/* An update that takes an unread row behind the mark may give it a key that the census has. */
static void
examine_update(HeapSearch *scan, HeapTuple row)
{
	const Writer *updater = &scan->updater;
	HeapTupleData next = {.t_self = row->t_data->t_ctid};
	Buffer		buffer;
	Datum		value;
	bool		was_sealed;

	look_up_writer(scan->search, &scan->updater, HeapTupleHeaderGetUpdateXid(row->t_data), false);
	if (updater->seal == NULL)
		return;
	was_sealed = has_sealed_key(scan, row, updater->seal, &value);
	if (HeapTupleHeaderIndicatesMovedPartitions(row->t_data))
	{
		scan->visit(MOVED_ROW, updater->xid, 0, scan->arg);
		if (!was_sealed)
			scan->visit(MOVED_UNSEALED_ROW, updater->xid, 0, scan->arg);
		return;
	}
	scan->lost_versions -= was_sealed && !scan->updates_move_key;
	if (!was_sealed && !scan->search->has_new_column && ItemPointerGetBlockNumber(&next.t_self) < scan->heap->pages &&
		heap_fetch(scan->heap->relation, SnapshotAny, &next, &buffer, false))
	{
		if (HeapTupleHeaderGetRawXmin(next.t_data) == updater->xid && has_sealed_key(scan, &next, updater->seal, &value))
			scan->visit(STRAY_ARRIVED, updater->xid, value, scan->arg);
		ReleaseBuffer(buffer);
	}
}

/* A visitor may run SQL, so it works on a copy. */
static void
examine_page(HeapSearch *scan, BlockNumber number, BufferAccessStrategy ring)
{
	Buffer		buffer = ReadBufferExtended(scan->heap->relation, MAIN_FORKNUM, number, RBM_NORMAL, ring);
	PGAlignedBlock copy;
	Page		page = copy.data;
	OffsetNumber last;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	memcpy(page, BufferGetPage(buffer), BLCKSZ);
	UnlockReleaseBuffer(buffer);
	last = PageGetMaxOffsetNumber(page);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId		item = PageGetItemId(page, offset);
		HeapTupleData row = {ItemIdGetLength(item)};

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&row.t_self, number, offset);

		/* INSERT ... ON CONFLICT takes a row back by clearing its xmin. */
		if (HeapTupleHeaderXminInvalid(row.t_data) || !TransactionIdIsValid(HeapTupleHeaderGetRawXmin(row.t_data)))
			continue;
		examine_insert(scan, &row);
		if (row_has_next_version(&row))
			examine_update(scan, &row);
	}
}

static void
examine_heap(HeapSearch *scan, BufferAccessStrategy ring)
{
	const RisingKey *key = scan->search->key;
	Oid			table = RelationGetRelid(scan->heap->relation);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride stray rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	scan->column = rising_key_column_in(key, scan->heap->relation);
	scan->updates_move_key = key->type == TIMESTAMPTZOID &&
		triggers_stamp((TableColumn) {table, scan->column}, TRIGGER_TYPE_UPDATE) == STAMP_CLOCK;
	for (BlockNumber page = 0; (page = changed_pages_next(scan->heap, page)) != InvalidBlockNumber; page++)
	{
		CHECK_FOR_INTERRUPTS();
		examine_page(scan, page, ring);
		MemoryContextReset(context);
	}
	scan->search->lacks_origins |= scan->lost_versions > 0;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

void
stray_rows_in_pages(StraySearch *search, StrayVisitor visit, void *arg)
{
	BufferAccessStrategy ring = GetAccessStrategy(BAS_BULKREAD);

	foreach_ptr(ChangedHeap, heap, search->heaps)
	{
		HeapSearch	scan = {search, visit, arg, heap};

		if (heap->changed != NULL)
			examine_heap(&scan, ring);
		heap->sealed_inserts = scan.sealed_inserts;
	}
	FreeAccessStrategy(ring);
}

/* The partition that a row left may be gone by now, so a move out of any table counts. */
static void
examine_record(XLogReaderState *record, void *arg)
{
	WalSearch  *wal = arg;
	HeapSearch *scan = &wal->scan;
	const ChangedHeap *heap = changed_heap_of_block(wal->heaps, XLogRecGetBlock(record, 0));
	MemoryContext caller;

	if (heap_record_moves_row(record))
		scan->visit(MOVED_ROW, XLogRecGetXid(record), 0, scan->arg);
	if (heap == NULL || heap->history == HEAP_IS_REWRITTEN)
		return;
	look_up_writer(scan->search, &scan->inserter, XLogRecGetXid(record), false);
	if (scan->inserter.seal == NULL)
		return;
	caller = MemoryContextSwitchTo(wal->context);
	if (heap != scan->heap)
		scan->column = rising_key_column_in(scan->search->key, heap->relation);
	scan->heap = heap;
	foreach_ptr(HeapTupleData, row, heap_record_inserted_rows(record))
	{
		Datum		value;

		if (has_sealed_key(scan, row, scan->inserter.seal, &value))
			scan->visit(STRAY_INSERTED, scan->inserter.xid, value, scan->arg);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(wal->context);
}

bool
stray_rows_in_wal(StraySearch *search, XLogRecPtr start, StrayVisitor visit, void *arg)
{
	WalSearch	wal = {
		{search, visit, arg}, changed_heaps_index(search->heaps),
		AllocSetContextCreate(CurrentMemoryContext, "pg_stride logged rows", ALLOCSET_DEFAULT_SIZES)
	};
	bool		is_complete = heap_wal_read(start, examine_record, &wal);

	if (!is_complete)
		heap_wal_read_since_checkpoint(examine_record, &wal);
	MemoryContextDelete(wal.context);
	hash_destroy(wal.heaps);
	return is_complete;
}
