/*
 * heap_wal.h
 *		Reading back the WAL records that wrote rows.
 */
#ifndef STRIDE_READER_MARK_HEAP_WAL_H
#define STRIDE_READER_MARK_HEAP_WAL_H

#include "access/htup.h"
#include "nodes/pg_list.h"

#include "base/wal.h"

/*
 * Visits the inserts, updates and deletes of all tables, from "start" until now.
 * Returns false, perhaps after some of them, if the server no longer has that WAL.
 */
extern bool heap_wal_read(XLogRecPtr start, WalVisitor visit, void *arg);

/* The same for the transactions that got their ids since the last checkpoint, whose WAL the server always keeps. */
extern void heap_wal_read_since_checkpoint(WalVisitor visit, void *arg);

/* Is it the delete with which an UPDATE takes a row out of its partition? */
extern bool heap_record_moves_row(XLogReaderState *record);

/* The HeapTuples that it inserted into the page of its first block.  Their headers do not tell who did. */
extern List *heap_record_inserted_rows(XLogReaderState *record);

#endif							/* STRIDE_READER_MARK_HEAP_WAL_H */
