/*
 * heap_wal.c
 *		Reading back the WAL records that wrote rows.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "storage/lwlock.h"

#include "base/errors.h"
#include "reader/mark/heap_wal.h"

typedef struct WalReading
{
	XLogRecPtr	start;
	WalVisitor	visit;
	void	   *arg;
	TransactionId first_xid;	/* if valid, older transactions are passed over */
} WalReading;

static int
operation_of(XLogReaderState *record)
{
	return XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
}

static bool
writes_rows(XLogReaderState *record)
{
	int			operation = operation_of(record);

	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		return operation == XLOG_HEAP2_MULTI_INSERT;
	return XLogRecGetRmid(record) == RM_HEAP_ID &&
		(operation == XLOG_HEAP_INSERT || operation == XLOG_HEAP_DELETE ||
		 operation == XLOG_HEAP_UPDATE || operation == XLOG_HEAP_HOT_UPDATE);
}

bool
heap_record_moves_row(XLogReaderState *record)
{
	return XLogRecGetRmid(record) == RM_HEAP_ID && operation_of(record) == XLOG_HEAP_DELETE &&
		(((xl_heap_delete *) XLogRecGetData(record))->flags & XLH_DELETE_IS_PARTITION_MOVE) != 0;
}

/* A record has a row's bytes from the end of the fixed header on. */
static HeapTuple
make_row(xl_heap_header header, const char *data, Size length)
{
	HeapTuple	row = palloc0(HEAPTUPLESIZE + SizeofHeapTupleHeader + length);

	row->t_len = SizeofHeapTupleHeader + length;
	row->t_data = (HeapTupleHeader) ((char *) row + HEAPTUPLESIZE);
	row->t_data->t_infomask2 = header.t_infomask2;
	row->t_data->t_infomask = header.t_infomask;
	row->t_data->t_hoff = header.t_hoff;
	memcpy((char *) row->t_data + SizeofHeapTupleHeader, data, length);
	return row;
}

/* An image of the page takes the place of the rows.  A page that is begun anew needs none. */
static List *
rows_in_image(XLogReaderState *record, const OffsetNumber *offsets, int count)
{
	Page		page = palloc(BLCKSZ);
	List	   *rows = NIL;

	if (!RestoreBlockImage(record, 0, page))
		elog(ERROR, "could not restore a page from WAL: %s", record->errormsg_buf);
	for (int i = 0; i < count; i++)
	{
		ItemId		item = PageGetItemId(page, offsets[i]);
		HeapTuple	row = palloc(sizeof(HeapTupleData));

		*row = (HeapTupleData) {.t_len = ItemIdGetLength(item), .t_data = (HeapTupleHeader) PageGetItem(page, item)};
		rows = lappend(rows, row);
	}
	return rows;
}

static List *
rows_of_insert(XLogReaderState *record)
{
	Size		length;
	const char *data = XLogRecGetBlockData(record, 0, &length);
	xl_heap_header header;

	if (data == NULL)
		return rows_in_image(record, &((xl_heap_insert *) XLogRecGetData(record))->offnum, 1);
	memcpy(&header, data, SizeOfHeapHeader);
	return list_make1(make_row(header, data + SizeOfHeapHeader, length - SizeOfHeapHeader));
}

static List *
rows_of_multi_insert(XLogReaderState *record)
{
	const xl_heap_multi_insert *insert = (xl_heap_multi_insert *) XLogRecGetData(record);
	const char *data = XLogRecGetBlockData(record, 0, NULL);
	List	   *rows = NIL;

	if (data == NULL)
		return rows_in_image(record, insert->offsets, insert->ntuples);
	for (int i = 0; i < insert->ntuples; i++)
	{
		const xl_multi_insert_tuple *row;

		data += (uintptr_t) data % ALIGNOF_SHORT;
		row = (const xl_multi_insert_tuple *) data;
		data += SizeOfMultiInsertTuple;
		rows = lappend(rows, make_row((xl_heap_header) {row->t_infomask2, row->t_infomask, row->t_hoff}, data, row->datalen));
		data += row->datalen;
	}
	return rows;
}

List *
heap_record_inserted_rows(XLogReaderState *record)
{
	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		return rows_of_multi_insert(record);
	return operation_of(record) == XLOG_HEAP_INSERT ? rows_of_insert(record) : NIL;
}

/* The insert position can lie behind the header of a page that is not begun, and so cannot be flushed. */
static XLogRecPtr
end_of_last_record(void)
{
	XLogRecPtr	next = GetXLogInsertRecPtr();

	if (next % XLOG_BLCKSZ == SizeOfXLogShortPHD || XLogSegmentOffset(next, wal_segment_size) == SizeOfXLogLongPHD)
		return next - next % XLOG_BLCKSZ;
	return next;
}

static void
visit_if_wanted(XLogReaderState *record, void *arg)
{
	const WalReading *reading = arg;

	if (writes_rows(record) && TransactionIdFollowsOrEquals(XLogRecGetXid(record), reading->first_xid))
		reading->visit(record, reading->arg);
}

static void
read_records(void *reading)
{
	wal_read(((WalReading *) reading)->start, end_of_last_record(), visit_if_wanted, reading);
}

/* Nothing keeps the files that this needs, so one may go while we read. */
static bool
read_from(XLogRecPtr start, TransactionId first_xid, WalVisitor visit, void *arg)
{
	ErrorData  *error;

	if (start / wal_segment_size <= XLogGetLastRemovedSegno())
		return false;
	error = try_in_subtransaction(read_records, &(WalReading) {start, visit, arg, first_xid});
	if (error != NULL && error->sqlerrcode != ERRCODE_UNDEFINED_FILE && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	return error == NULL;
}

bool
heap_wal_read(XLogRecPtr start, WalVisitor visit, void *arg)
{
	return read_from(start, InvalidTransactionId, visit, arg);
}

/* A checkpoint notes the next id after it has chosen its redo point, so no later id has a record before that. */
void
heap_wal_read_since_checkpoint(WalVisitor visit, void *arg)
{
	const ControlFileData *control;
	bool		is_intact;

	LWLockAcquire(ControlFileLock, LW_SHARED);
	control = get_controlfile(DataDir, &is_intact);
	LWLockRelease(ControlFileLock);
	if (!is_intact)
		elog(ERROR, "incorrect checksum in control file");
	(void) read_from(control->checkPointCopy.redo, XidFromFullTransactionId(control->checkPointCopy.nextXid), visit, arg);
}
