/*
 * changed_pages.c
 *		Finding the pages of a table that may have had rows written since some moment.
 *
 * The WAL names them, and is short on a quiet server.  The visibility map rules
 * out the others, and leaves few of a table that has been vacuumed.  Both miss
 * none, so we take the one that costs less.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/visibilitymap.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/json.h"
#include "compat.h"
#include "reader/mark/changed_pages.h"
#include "reader/mark/heap_wal.h"

/* As in visibilitymap.c. */
#define PAGES_PER_MAP_PAGE ((BlockNumber) ((BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * BITS_PER_BYTE / BITS_PER_HEAPBLOCK))
#define PAGES_PER_MAP_WORD (64 / BITS_PER_HEAPBLOCK)
#define ALL_VISIBLE_WORD UINT64CONST(0x5555555555555555)

/* Costs, in reads of a page of the table. */
#define MAP_LOOKUP_COST 0.0002
#define WAL_PAGE_COST 2.0
#define WAL_FLUSH_COST 100.0

typedef struct HeapOfFile
{
	RelFileLocator file;
	ChangedHeap *heap;
} HeapOfFile;

char *
changed_heap_name(const ChangedHeap *heap)
{
	return psprintf("%u", RelationGetRelid(heap->relation));
}

static uint32
heap_layout(Relation relation)
{
	uint32		hash = 0;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		hash = hash_combine(hash, TupleDescAttr(RelationGetDescr(relation), i)->atttypid);
	return hash;
}

static char *
heap_file(Relation relation)
{
	return psprintf("%c%u %u", relation->rd_rel->relpersistence, RelationGetRelFileNumber(relation), heap_layout(relation));
}

static List *
column_alterers(Relation relation, const Horizon *since)
{
	const Horizon *now = horizon_now();
	List	   *alterers = NIL;

	for (AttrNumber column = 1; column <= RelationGetNumberOfAttributes(relation); column++)
	{
		HeapTuple	row = SearchSysCache2(ATTNUM, ObjectIdGetDatum(RelationGetRelid(relation)), Int16GetDatum(column));
		TransactionId xmin;

		if (!HeapTupleIsValid(row))
			elog(ERROR, "cache lookup failed for attribute %d of relation %u", column, RelationGetRelid(relation));
		xmin = HeapTupleHeaderGetRawXmin(row->t_data);
		ReleaseSysCache(row);
		if (horizon_precedes(since, horizon_widen(now, xmin)))
			alterers = list_append_unique_int(alterers, (int) xmin);
	}
	return alterers;
}

/* Such a row shows that no ALTER TABLE has rewritten the heap. */
static bool
begins_with_earlier_row(Relation relation, const Horizon *since)
{
	Buffer		buffer;
	Page		page;
	TransactionId xmin = InvalidTransactionId;

	if (RelationGetNumberOfBlocks(relation) == 0)
		return false;
	LockBuffer(buffer = ReadBuffer(relation, 0), BUFFER_LOCK_SHARE);
	page = BufferGetPage(buffer);
	for (OffsetNumber offset = FirstOffsetNumber; !TransactionIdIsValid(xmin) && offset <= PageGetMaxOffsetNumber(page); offset++)
	{
		if (ItemIdIsNormal(PageGetItemId(page, offset)))
			xmin = HeapTupleHeaderGetRawXmin((HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset)));
	}
	UnlockReleaseBuffer(buffer);
	return TransactionIdIsValid(xmin) && !horizon_precedes(since, horizon_widen(horizon_now(), xmin));
}

static void
find_history(ChangedHeap *heap, const char *file, const Horizon *since)
{
	Relation	relation = heap->relation;
	char	   *layout = NULL;
	Oid			number = file != NULL ? (Oid) strtoul(file + 1, &layout, 10) : InvalidOid;

	if (file == NULL || number == RelationGetRelFileNumber(relation))
	{
		heap->history = file == NULL ? HEAP_IS_NEW : HEAP_IS_SAME;
		return;
	}
	heap->alterers = column_alterers(relation, since);
	if (file[0] != relation->rd_rel->relpersistence || (heap->alterers != NIL && !begins_with_earlier_row(relation, since)))
		heap->history = HEAP_IS_REWRITTEN;
	else
		heap->history = HEAP_IS_REFILED;

	/* An ALTER in the transaction of "since" is not seen above, and a row that is read with other types can crash us. */
	if (heap->history == HEAP_IS_REFILED && strtoul(layout, NULL, 10) == heap_layout(relation))
		heap->former_file = number;
}

/* The active snapshot decides whether a partition that is being detached still counts. */
List *
table_members(Oid table)
{
	List	   *members;

	PushActiveSnapshot(GetLatestSnapshot());
	members = find_all_inheritors(table, AccessShareLock, NULL);
	PopActiveSnapshot();
	return members;
}

List *
changed_heaps_open(Oid table, Jsonb *files, const Horizon *since)
{
	List	   *heaps = NIL;
	ListCell   *cell;

	foreach(cell, table_members(table))
	{
		Relation	relation = relation_open(lfirst_oid(cell), NoLock);
		ChangedHeap *heap;

		if (relation->rd_tableam != GetHeapamTableAmRoutine() || RELATION_IS_OTHER_TEMP(relation))
		{
			relation_close(relation, NoLock);
			continue;
		}
		heap = palloc(sizeof(ChangedHeap));
		*heap = (ChangedHeap) {relation};
		find_history(heap, json_text(files, changed_heap_name(heap)), since);
		heaps = lappend(heaps, heap);
	}
	return heaps;
}

Jsonb *
changed_heaps_files(List *heaps)
{
	JsonBuilder files;

	json_begin(&files);
	foreach_ptr(ChangedHeap, heap, heaps)
		json_put_text(&files, changed_heap_name(heap), heap_file(heap->relation));
	return json_finish(&files);
}

bool
changed_heaps_include(List *heaps, HeapHistory history)
{
	foreach_ptr(ChangedHeap, heap, heaps)
	{
		if (heap->history == history)
			return true;
	}
	return false;
}

static int64
deletes_of(const ChangedHeap *heap)
{
	return DatumGetInt64(DirectFunctionCall1(pg_stat_get_tuples_deleted, ObjectIdGetDatum(RelationGetRelid(heap->relation))));
}

Jsonb *
changed_heaps_deletes(List *heaps)
{
	JsonBuilder deletes;

	json_begin(&deletes);
	foreach_ptr(ChangedHeap, heap, heaps)
	{
		if (heap->relation->rd_rel->relispartition && deletes_of(heap) > 0)
			json_put_int(&deletes, changed_heap_name(heap), deletes_of(heap));
	}
	return json_finish(&deletes);
}

/* If the count has fallen, it has been reset. */
int64
changed_heap_deletes_since(const ChangedHeap *heap, Jsonb *deletes)
{
	int64		earlier = json_int(deletes, changed_heap_name(heap), 0);
	int64		now = deletes_of(heap);

	return now >= earlier ? now - earlier : now;
}

void
changed_heaps_close(List *heaps)
{
	foreach_ptr(ChangedHeap, heap, heaps)
		relation_close(heap->relation, NoLock);
}

static void
index_file(HTAB *index, ChangedHeap *heap, Oid number)
{
	RelFileLocator file = relation_file(heap->relation);

	file_number(file) = number;
	((HeapOfFile *) hash_search(index, &file, HASH_ENTER, NULL))->heap = heap;
}

HTAB *
changed_heaps_index(List *heaps)
{
	HASHCTL		layout = {.keysize = sizeof(RelFileLocator), .entrysize = sizeof(HeapOfFile), .hcxt = CurrentMemoryContext};
	HTAB	   *index = hash_create("pg_stride heaps by file", list_length(heaps), &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	foreach_ptr(ChangedHeap, heap, heaps)
	{
		index_file(index, heap, RelationGetRelFileNumber(heap->relation));
		if (OidIsValid(heap->former_file))
			index_file(index, heap, heap->former_file);
	}
	return index;
}

ChangedHeap *
changed_heap_of_block(HTAB *index, const DecodedBkpBlock *block)
{
	HeapOfFile *entry = block->in_use ? hash_search(index, &logged_file(block), HASH_FIND, NULL) : NULL;

	return entry != NULL ? entry->heap : NULL;
}

static void
note_page(ChangedHeap *heap, BlockNumber page)
{
	if (page >= heap->pages)
		return;
	if (heap->changed == NULL)
		heap->changed = palloc0(heap->pages / BITS_PER_BYTE + 1);
	heap->changed[page / BITS_PER_BYTE] |= 1 << (page % BITS_PER_BYTE);
}

BlockNumber
changed_pages_next(const ChangedHeap *heap, BlockNumber page)
{
	while (heap->changed != NULL && page < heap->pages)
	{
		int			bits = heap->changed[page / BITS_PER_BYTE] >> (page % BITS_PER_BYTE);

		if (bits & 1)
			return page;
		page += bits != 0 ? 1 : BITS_PER_BYTE - page % BITS_PER_BYTE;
	}
	return InvalidBlockNumber;
}

static void
note_pages(ChangedHeap *heap, BlockNumber first, BlockNumber count)
{
	for (BlockNumber i = 0; i < count; i++)
		note_page(heap, first + i);
}

/* Releases the page of the map, which may be InvalidBuffer. */
static bool
map_has_changed(Buffer map, XLogRecPtr since)
{
	bool		has_changed;

	if (!BufferIsValid(map))
		return false;
	LockBuffer(map, BUFFER_LOCK_SHARE);
	has_changed = PageGetLSN(BufferGetPage(map)) > since;
	UnlockReleaseBuffer(map);
	return has_changed;
}

/* The first place from this one on, within the page of the map, whose word has a page that is not all visible. */
static BlockNumber
end_of_visible_words(Buffer map, BlockNumber place)
{
	const uint64 *words = (const uint64 *) PageGetContents(BufferGetPage(map));

	while (place < PAGES_PER_MAP_PAGE && (words[place / PAGES_PER_MAP_WORD] & ALL_VISIBLE_WORD) == ALL_VISIBLE_WORD)
		place += PAGES_PER_MAP_WORD;
	return place;
}

/* A vacuum may have set a bit since, which moves the LSN of the map's page.  So that is read after the bits. */
static void
note_unless_long_visible(ChangedHeap *heap, BlockNumber first, BlockNumber count, XLogRecPtr since)
{
	Buffer		map = InvalidBuffer;

	for (BlockNumber place = 0; place < count; place++)
	{
		if (!VM_ALL_VISIBLE(heap->relation, first + place, &map))
			note_page(heap, first + place);
		else if (place % PAGES_PER_MAP_WORD == 0)
			place = Max(place + 1, end_of_visible_words(map, place)) - 1;
	}
	if (map_has_changed(map, since))
		note_pages(heap, first, count);
}

static void
find_by_map(ChangedHeap *heap, XLogRecPtr since)
{
	for (uint64 first = 0; first < heap->pages; first += PAGES_PER_MAP_PAGE)
	{
		CHECK_FOR_INTERRUPTS();
		note_unless_long_visible(heap, first, Min(PAGES_PER_MAP_PAGE, heap->pages - first), since);
	}
}

static void
note_record(XLogReaderState *record, void *index)
{
	for (int i = 0; i <= XLogRecMaxBlockId(record); i++)
	{
		const DecodedBkpBlock *block = XLogRecGetBlock(record, i);
		ChangedHeap *heap = changed_heap_of_block(index, block);

		if (heap != NULL)
			note_page(heap, block->blkno);
	}
}

/* About as many as find_by_map() would note. */
static double
pages_by_map(const ChangedHeap *heap, XLogRecPtr since)
{
	BlockNumber visible;
	double		pages;

	visibilitymap_count(heap->relation, &visible, NULL);
	pages = (double) heap->pages - visible;
	for (uint64 first = 0; first < heap->pages; first += PAGES_PER_MAP_PAGE)
	{
		Buffer		map = InvalidBuffer;

		(void) VM_ALL_VISIBLE(heap->relation, first, &map);
		if (map_has_changed(map, since))
			pages += PAGES_PER_MAP_PAGE;
	}
	return Min(pages, heap->pages);
}

static bool
wal_costs_less(List *heaps, XLogRecPtr start, XLogRecPtr since)
{
	double		wal_cost = WAL_FLUSH_COST + WAL_PAGE_COST * (double) (GetXLogInsertRecPtr() - start) / XLOG_BLCKSZ;
	double		map_cost = 0;

	foreach_ptr(ChangedHeap, heap, heaps)
	{
		if ((map_cost += MAP_LOOKUP_COST * heap->pages) > wal_cost)
			return true;
		map_cost += pages_by_map(heap, since);
	}
	return map_cost > wal_cost;
}

void
changed_pages_find(List *heaps, const Horizon *since, XLogRecPtr wal_start)
{
	List	   *logged = NIL;

	foreach_ptr(ChangedHeap, heap, heaps)
	{
		heap->pages = RelationGetNumberOfBlocks(heap->relation);
		if (heap->history == HEAP_IS_SAME && RelationNeedsWAL(heap->relation))
			logged = lappend(logged, heap);
		else
			note_pages(heap, 0, heap->pages);
	}
	if (logged != NIL && !XLogRecPtrIsInvalid(wal_start) && wal_costs_less(logged, wal_start, since->lsn) &&
		heap_wal_read(wal_start, note_record, changed_heaps_index(logged)))
		return;
	foreach_ptr(ChangedHeap, heap, logged)
		find_by_map(heap, since->lsn);
}
