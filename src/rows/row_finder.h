/*
 * row_finder.h
 *		Finding listed rows where they are now.
 */
#ifndef STRIDE_ROWS_ROW_FINDER_H
#define STRIDE_ROWS_ROW_FINDER_H

#include "nodes/lockoptions.h"

#include "query/items.h"

/*
 * An entry has a row's key, or without one its xmin; then the ctid that it had;
 * and then, for a partitioned table, the OID of its partition.
 */
typedef struct RowFinder RowFinder;

#define PARTITION_COLUMN "stride partition"

/* "key" has the numbers of the table's columns, and may be NIL. */
extern RowFinder *row_finder_create(Oid table, List *key, TupleDesc entries);

/* The entries whose rows are in one table or partition, each with its row's current ctid. */
typedef struct FoundRows
{
	Oid			table;
	ChunkItem  *items;
	int			count;
} FoundRows;

/*
 * Returns a list of FoundRows.  The ctids hold until the transaction changes
 * those rows: under read committed, the rows are locked for that.
 */
extern List *row_finder_find(RowFinder *finder, const ItemList *entries, LockTupleMode lock_mode);

extern bool row_finder_has_row(RowFinder *finder, ChunkItem *entry);

/* How many entries from the first on were listed in the same partition. */
extern int	entries_in_one_table(const RowFinder *finder, const ChunkItem *entries, int count);

/* The ctids, as a tid[]. */
extern Datum found_places(const RowFinder *finder, const FoundRows *found);

#endif							/* STRIDE_ROWS_ROW_FINDER_H */
