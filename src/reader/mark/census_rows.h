/*
 * census_rows.h
 *		A table's rows, as the entries of a census.
 */
#ifndef STRIDE_READER_MARK_CENSUS_ROWS_H
#define STRIDE_READER_MARK_CENSUS_ROWS_H

#include "reader/mark/census_blocks.h"
#include "reader/mark/row_listing.h"

typedef struct CensusRows CensusRows;

/* Replaces the changed pages by those that have the rows in the listing's places.  The key is an integer or a time. */
extern void census_rows_locate(RowListing *listing);

/* Reads the pages, and sorts the listed rows. */
extern CensusRows *census_rows_list(RowListing *listing);

/* Are the rows that have one key numbered, for want of a primary key? */
extern bool census_rows_are_counted(const CensusRows *rows);

/* Entries come in order.  Several may have one position. */
extern bool census_rows_next(CensusRows *rows, CensusEntry *entry);

/* The key of the row that has this bit in the last entry.  It lasts until the next. */
extern Datum census_rows_key(const CensusRows *rows, int bit);

extern void census_rows_end(CensusRows *rows);

#endif							/* STRIDE_READER_MARK_CENSUS_ROWS_H */
