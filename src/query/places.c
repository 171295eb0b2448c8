/*
 * places.c
 *		Looking for a row at the place where it was last seen.
 *
 * This takes no predicate locks, so under SERIALIZABLE it may only say where
 * a statement is to look.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "query/places.h"

PlaceReader
place_reader_begin(Relation table)
{
	return (PlaceReader) {table, table->rd_tableam == GetHeapamTableAmRoutine() ? RelationGetNumberOfBlocks(table) : 0,
	.row.t_tableOid = RelationGetRelid(table)};
}

/* Pruning here gives a page back the room that the last pass of an update left behind. */
bool
place_reader_find(PlaceReader *reader, const ItemPointerData *ctid, Snapshot snapshot)
{
	BlockNumber block = ItemPointerGetBlockNumber(ctid);
	OffsetNumber offset = ItemPointerGetOffsetNumber(ctid);
	bool		is_visible = false;
	Page		page;

	if (block >= reader->pages)
		return false;
	if (!BufferIsValid(reader->buffer) || ItemPointerGetBlockNumber(&reader->row.t_self) != block)
	{
		CHECK_FOR_INTERRUPTS();
		reader->buffer = ReleaseAndReadBuffer(reader->buffer, reader->heap, block);
		heap_page_prune_opt(reader->heap, reader->buffer);
	}
	reader->row.t_self = *ctid;
	page = BufferGetPage(reader->buffer);
	LockBuffer(reader->buffer, BUFFER_LOCK_SHARE);
	if (offset <= PageGetMaxOffsetNumber(page) && ItemIdIsNormal(PageGetItemId(page, offset)))
	{
		reader->row.t_data = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
		reader->row.t_len = ItemIdGetLength(PageGetItemId(page, offset));
		is_visible = PageIsAllVisible(page) || HeapTupleSatisfiesVisibility(&reader->row, snapshot, reader->buffer);
	}
	LockBuffer(reader->buffer, BUFFER_LOCK_UNLOCK);
	return is_visible;
}

void
place_reader_release(PlaceReader *reader)
{
	if (BufferIsValid(reader->buffer))
		ReleaseBuffer(reader->buffer);
	reader->buffer = InvalidBuffer;
}
