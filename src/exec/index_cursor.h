/*
 * index_cursor.h
 *		Looking up rising keys by stepping along an index.
 */
#ifndef STRIDE_EXEC_INDEX_CURSOR_H
#define STRIDE_EXEC_INDEX_CURSOR_H

#include "access/skey.h"
#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

typedef struct IndexCursor IndexCursor;

/* For searches like "search".  NULL unless that is for equality with a B-tree's first column. */
extern IndexCursor *index_cursor_create(Relation table, Relation index, const ScanKeyData *search,
										Snapshot snapshot);

/*
 * Returns false if the caller should search the index in the usual way.
 * Otherwise the cursor shows the key's entries, but perhaps not those that were
 * made since it was created.
 */
extern bool index_cursor_seek(IndexCursor *cursor, Datum key);

/* Is there another entry for the key, whether or not its row is visible? */
extern bool index_cursor_has_entry(const IndexCursor *cursor);

/* Fetches the key's next visible row; false if there is none. */
extern bool index_cursor_next_row(IndexCursor *cursor, TupleTableSlot *row);

extern void index_cursor_end(IndexCursor *cursor);

#endif							/* STRIDE_EXEC_INDEX_CURSOR_H */
