/*
 * written_relations.c
 *		What one chunk does to each table and index that its step writes.
 *
 * The server's counters give only a total of WAL, which depends on the images
 * of pages that happened to be due.  The chunk's own records say which pages of
 * which relation it changed, and what that takes without the images.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heapam_xlog.h"
#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "utils/fmgrprotos.h"
#include "utils/hsearch.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/wal.h"
#include "job/dry_run/projection.h"

#define SAMPLED_ROWS_WRITTEN 256
#define SAMPLED_MAP_ENTRIES 256

/* A page with less room is taken to be full. */
#define LEAST_ROOM (BLCKSZ / 16)

typedef struct ChangedPage
{
	Oid			file;
	BlockNumber block;
} ChangedPage;

typedef struct PageEntry
{
	ChangedPage page;
	WrittenRelation *relation;	/* kept, since there may be thousands to search */
	bool		is_added;
} PageEntry;

typedef struct ChunkWal
{
	const WrittenRelations *written;
	HTAB	   *seen;			/* the pages that the chunk has changed */
	HTAB	   *imaged;			/* those that any record has an image of */
} ChunkWal;

static WrittenRelation *
find_by_file(List *relations, Oid file)
{
	foreach_ptr(WrittenRelation, relation, relations)
	{
		if (relation->file == file)
			return relation;
	}
	return NULL;
}

/* The server counts for the whole transaction, so its counts are subtracted before the chunk and added after it. */
static void
add_counts(WrittenRelation *relation, int sign)
{
	Datum		id = ObjectIdGetDatum(relation->id);
	int64		inserted = DatumGetInt64(DirectFunctionCall1(pg_stat_get_xact_tuples_inserted, id));
	int64		updated = DatumGetInt64(DirectFunctionCall1(pg_stat_get_xact_tuples_updated, id));
	int64		heap_only = DatumGetInt64(DirectFunctionCall1(pg_stat_get_xact_tuples_hot_updated, id));
	int64		fetched = DatumGetInt64(DirectFunctionCall1(pg_stat_get_xact_blocks_fetched, id));
	int64		hit = DatumGetInt64(DirectFunctionCall1(pg_stat_get_xact_blocks_hit, id));

	relation->read_pages += (double) (sign * (fetched - hit));
	relation->inserted_rows += (double) (sign * inserted);
	relation->updated_rows += (double) (sign * updated);
	relation->new_entries += (double) (sign * (inserted + updated - heap_only));
}

/* A purge leaves such room, and so does the server when it extends a table ahead of need. */
static double
count_free_pages(Relation table)
{
	uint64		pages = RelationGetNumberOfBlocks(table);
	uint64		step = pages / SAMPLED_MAP_ENTRIES + 1;
	double		reserved = (double) RelationGetTargetPageFreeSpace(table, HEAP_DEFAULT_FILLFACTOR);
	double		free_pages = 0;

	for (uint64 page = step / 2; page < pages; page += step)
	{
		double		room = (double) GetRecordedFreeSpace(table, (BlockNumber) page) - reserved;

		free_pages += room >= LEAST_ROOM ? (double) step * room / (BLCKSZ - reserved) : 0;
	}
	return free_pages;
}

/* With its indexes and its TOAST table.  A trigger may have dropped a table that it wrote. */
static void
add_relation(WrittenRelations *written, Oid id, Oid target, WrittenRelation *heap)
{
	Relation	relation = try_relation_open(id, AccessShareLock);
	WrittenRelation *added;
	ListCell   *cell;

	if (relation == NULL)
		return;
	if (RELKIND_HAS_STORAGE(relation->rd_rel->relkind) &&
		find_by_file(written->all, RelationGetRelFileNumber(relation)) == NULL)
	{
		added = palloc(sizeof(WrittenRelation));
		*added = (WrittenRelation) {
			.id = id, .file = RelationGetRelFileNumber(relation), .target = target, .heap = heap ? heap : added,
			.is_toast = relation->rd_rel->relkind == RELKIND_TOASTVALUE,
			.pages = RelationGetNumberOfBlocks(relation), .rows = relation->rd_rel->reltuples,
			.free_pages = heap ? 0 : count_free_pages(relation)
		};
		add_counts(added, -1);
		written->all = lappend(written->all, added);
		foreach(cell, heap ? NIL : RelationGetIndexList(relation))
			add_relation(written, lfirst_oid(cell), target, added);
		if (OidIsValid(relation->rd_rel->reltoastrelid))
			add_relation(written, relation->rd_rel->reltoastrelid, target, NULL);
	}
	relation_close(relation, NoLock);
}

WrittenRelations
written_relations_open(const Footprint *footprint)
{
	WrittenRelations written = {0};
	ListCell   *cell;

	foreach_ptr(TableUse, use, footprint->uses)
	{
		foreach(cell, use->is_target ? find_all_inheritors(use->table, AccessShareLock, NULL) : NIL)
			add_relation(&written, lfirst_oid(cell), use->table, NULL);
	}
	written.wal_start = GetXLogInsertRecPtr();
	written.other_read_pages = (double) -pgBufferUsage.shared_blks_read;
	return written;
}

static List *
add_place(List *places, const DecodedBkpBlock *block, OffsetNumber offset)
{
	ItemPointer place;

	if (list_length(places) == SAMPLED_ROWS_WRITTEN)
		return places;
	place = palloc(sizeof(ItemPointerData));
	ItemPointerSet(place, block->blkno, offset);
	return lappend(places, place);
}

static void
note_page(WrittenRelation *relation, const DecodedBkpBlock *block)
{
	relation->page_jumps += block->blkno != relation->last_page;
	relation->last_page = block->blkno;
}

static void
note_fitted_rows(XLogReaderState *record, WrittenRelation *heap, int count, OffsetNumber first)
{
	heap->fitted_rows += count;
	heap->fitted_places = add_place(heap->fitted_places, XLogRecGetBlock(record, 0), first);
}

/* A new version goes to the record's first page.  The old version's page comes second, unless it is the same. */
static void
note_rows(XLogReaderState *record, WrittenRelation *heap, bool is_added_page)
{
	uint8		operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const void *data = XLogRecGetData(record);

	if (XLogRecGetRmid(record) == RM_HEAP_ID && (operation == XLOG_HEAP_UPDATE || operation == XLOG_HEAP_HOT_UPDATE))
	{
		const xl_heap_update *update = data;
		bool		has_moved = XLogRecHasBlockRef(record, 1);
		const DecodedBkpBlock *old_page = XLogRecGetBlock(record, has_moved ? 1 : 0);

		note_page(heap, old_page);
		heap->updated_places = add_place(heap->updated_places, old_page, update->old_offnum);
		if (has_moved && !is_added_page)
			note_fitted_rows(record, heap, 1, update->new_offnum);
	}
	else if (XLogRecGetRmid(record) == RM_HEAP_ID && operation == XLOG_HEAP_INSERT && !is_added_page)
		note_fitted_rows(record, heap, 1, ((const xl_heap_insert *) data)->offnum);
	else if (XLogRecGetRmid(record) == RM_HEAP2_ID && operation == XLOG_HEAP2_MULTI_INSERT && !is_added_page)
	{
		const xl_heap_multi_insert *insert = data;

		note_fitted_rows(record, heap, insert->ntuples, insert->offsets[0]);
	}
}

/* A record counts for the relation of its first page. */
static void
count_record(XLogReaderState *record, List *relations, HTAB *seen)
{
	WrittenRelation *owner = NULL;
	double		bytes = XLogRecGetTotalLen(record);

	for (int i = 0; i <= XLogRecMaxBlockId(record); i++)
	{
		const DecodedBkpBlock *block = XLogRecGetBlock(record, i);
		WrittenRelation *relation;
		PageEntry  *entry;
		bool		was_seen;
		bool		is_new;

		if (!block->in_use)
			continue;
		entry = hash_search(seen, &(ChangedPage) {file_number(logged_file(block)), block->blkno}, HASH_ENTER, &was_seen);
		if (!was_seen)
			entry->relation = find_by_file(relations, entry->page.file);
		if ((relation = entry->relation) == NULL)
			continue;

		/* The file's size would not tell, since the server extends it ahead of need. */
		is_new = block->blkno >= relation->pages || (block->flags & BKPBLOCK_WILL_INIT);
		if (block->apply_image && !is_new)
			bytes -= block->bimg_len;
		if (!was_seen)
		{
			/* A page is added when the one before it is full. */
			if (is_new && relation->added_pages > 0)
				relation->rows_per_page = relation->added_rows / relation->added_pages;
			entry->is_added = is_new;
			relation->added_pages += is_new;
			relation->changed_pages += !is_new;
		}
		relation->added_rows += entry->is_added && i == 0;
		if (owner != NULL)
			continue;
		owner = relation;
		if (owner->heap == owner)
			note_rows(record, owner, entry->is_added || is_new);
		else
			note_page(owner, block);
	}
	if (owner == NULL)
		return;
	owner->records++;
	owner->record_bytes += bytes;
}

static void
note_images(XLogReaderState *record, HTAB *imaged)
{
	for (int i = 0; i <= XLogRecMaxBlockId(record); i++)
	{
		const DecodedBkpBlock *block = XLogRecGetBlock(record, i);

		if (block->in_use && block->apply_image)
			hash_search(imaged, &(ChangedPage) {file_number(logged_file(block)), block->blkno}, HASH_ENTER, NULL);
	}
}

static HTAB *
create_page_set(void)
{
	HASHCTL		layout = {.keysize = sizeof(ChangedPage), .entrysize = sizeof(PageEntry), .hcxt = CurrentMemoryContext};

	return hash_create("pg_stride changed pages", 1024, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void
note_record(XLogReaderState *record, void *arg)
{
	const ChunkWal *wal = arg;

	note_images(record, wal->imaged);
	if (record->ReadRecPtr >= wal->written->wal_start && TransactionIdIsCurrentTransactionId(XLogRecGetXid(record)))
		count_record(record, wal->written->all, wal->seen);
}

static void
read_records(const WrittenRelations *written, XLogRecPtr start, HTAB *imaged)
{
	ChunkWal	wal = {written, create_page_set(), imaged};

	wal_read(start, XactLastRecEnd, note_record, &wal);
	hash_destroy(wal.seen);
}

static void
sample_page_images(WrittenRelation *written, Relation relation, HTAB *imaged)
{
	XLogRecPtr	checkpoint = GetRedoRecPtr();

	for (int i = 0; i < SAMPLED_PAGES; i++)
	{
		ChangedPage sampled = {written->file, (BlockNumber) (written->pages * (i + 0.5) / SAMPLED_PAGES)};
		bool		is_due = hash_search(imaged, &sampled, HASH_FIND, NULL) != NULL;
		Buffer		buffer = ReadBuffer(relation, sampled.block);
		PageHeader	page = (PageHeader) BufferGetPage(buffer);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		written->page_fill[i] = 1 - (double) (page->pd_upper - page->pd_lower) / BLCKSZ;
		written->image_bytes += written->page_fill[i] * BLCKSZ / SAMPLED_PAGES;
		written->images_due += (double) (is_due || BufferGetLSNAtomic(buffer) <= checkpoint) / SAMPLED_PAGES;
		UnlockReleaseBuffer(buffer);
	}
}

/* A copy, or NULL. */
static HeapTuple
fetch_version(Relation relation, ItemPointerData place)
{
	HeapTupleData tuple = {.t_self = place};
	HeapTuple	copy;
	Buffer		buffer;

	if (!heap_fetch(relation, SnapshotAny, &tuple, &buffer, false))
		return NULL;
	copy = heap_copytuple(&tuple);
	ReleaseBuffer(buffer);
	return copy;
}

/* Within a page, the server leaves out the start and the end that two versions share, unless logical decoding needs them. */
static int
logged_data_length(Relation relation, HeapTuple before, HeapTuple after)
{
	const char *old_data = (char *) before->t_data + before->t_data->t_hoff;
	const char *new_data = (char *) after->t_data + after->t_data->t_hoff;
	int			old_end = (int) before->t_len - before->t_data->t_hoff;
	int			new_end = (int) after->t_len - after->t_data->t_hoff;
	int			start = 0;

	if (RelationIsLogicallyLogged(relation))
		return new_end;
	while (start < Min(old_end, new_end) && old_data[start] == new_data[start])
		start++;
	for (; start < Min(old_end, new_end) && old_data[old_end - 1] == new_data[new_end - 1]; old_end--)
		new_end--;
	return new_end - start;
}

static void
sample_rows(WrittenRelation *written, Relation relation)
{
	foreach_ptr(ItemPointerData, place, written->fitted_places)
	{
		HeapTuple	row = fetch_version(relation, *place);

		if (row != NULL)
			written->fitted_bytes += (double) (MAXALIGN(row->t_len) + sizeof(ItemIdData)) / list_length(written->fitted_places);
	}
	foreach_ptr(ItemPointerData, place, written->updated_places)
	{
		HeapTuple	before = fetch_version(relation, *place);
		HeapTuple	after = before ? fetch_version(relation, before->t_data->t_ctid) : NULL;

		if (after != NULL)
			written->in_page_data += (double) logged_data_length(relation, before, after) / list_length(written->updated_places);
	}
}

void
written_relations_measure(WrittenRelations *written, XLogRecPtr first_write)
{
	HTAB	   *imaged = create_page_set();

	written->other_read_pages += (double) pgBufferUsage.shared_blks_read;
	read_records(written, first_write, imaged);
	foreach_ptr(WrittenRelation, each, written->all)
	{
		Relation	relation = relation_open(each->id, AccessShareLock);
		double		extension = RelationGetNumberOfBlocks(relation) - each->pages;

		if (!RelationNeedsWAL(relation))
			each->added_pages = Max(extension, 0);
		add_counts(each, 1);
		written->other_read_pages -= each->read_pages;

		/* A trigger may have truncated it. */
		if (each->changed_pages > 0 && extension >= 0 && RelationGetRelFileNumber(relation) == each->file)
		{
			sample_page_images(each, relation, imaged);
			sample_rows(each, relation);
		}
		relation_close(relation, NoLock);
	}
	hash_destroy(imaged);
}
