/*
 * census_rows.h
 *		A table's rows, as the entries of a census.
 */
#ifndef STRIDE_READER_MARK_CENSUS_ROWS_H
#define STRIDE_READER_MARK_CENSUS_ROWS_H

#include "utils/snapshot.h"

#include "reader/mark/census_blocks.h"
#include "reader/mark/changed_pages.h"
#include "reader/mark/rising_key.h"

/* What a row is known by besides its key: the names of the other columns of the primary key. */
typedef struct RowNaming
{
	List	   *columns;
	List	   *partition_columns;	/* those that the table is partitioned by, which are not among the first */
} RowNaming;

extern RowNaming row_naming_of(const RisingKey *key);

typedef struct RowListing
{
	const RisingKey *key;
	RowNaming	naming;
	List	   *heaps;			/* ChangedHeaps, with their pages found */
	PlaceRanges places;			/* if there are any, it lists all rows in them, and no others */
	Snapshot	snapshot;
	const Horizon *before;		/* the snapshot was taken */
	const Horizon *after;
	const Horizon *seen;		/* without places, earlier transactions are left out in a heap that is the same */

	/* Is lowered to the oldest transaction from before "before" that has written a row, and is still to end. */
	int64		oldest_writer;

	/* Is set if the table has no primary key.  Then the rows that have one key are numbered. */
	bool		counts_copies;
} RowListing;

typedef struct CensusRows CensusRows;

/* Of a key that is a number or a time. */
extern int64 census_place_of(const RowListing *listing, Datum key);

/* Replaces the changed pages by those that have the rows in the listing's places. */
extern void census_rows_locate(RowListing *listing);

/* Reads the pages, and sorts what the snapshot sees in them. */
extern CensusRows *census_rows_list(RowListing *listing);

/* Entries come in order.  Several may have one position. */
extern bool census_rows_next(CensusRows *rows, CensusEntry *entry);

/* The key of the row that has this bit in the last entry.  It lasts until the next. */
extern Datum census_rows_key(const CensusRows *rows, int bit);

extern void census_rows_end(CensusRows *rows);

#endif							/* STRIDE_READER_MARK_CENSUS_ROWS_H */
