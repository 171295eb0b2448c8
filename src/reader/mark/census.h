/*
 * census.h
 *		Finding the rows behind a mark that were not there when it passed.
 */
#ifndef STRIDE_READER_MARK_CENSUS_H
#define STRIDE_READER_MARK_CENSUS_H

#include "reader/mark/row_listing.h"
#include "repository/censuses.h"
#include "repository/marks.h"

/* What the last pass left for the next. */
typedef struct CensusState
{
	List	   *naming;
	Jsonb	   *files;
	Jsonb	   *pages;			/* how many each heap had */
	ListingStart start;			/* with no horizon if there was no pass, or the columns are no longer where they were */
} CensusState;

extern CensusState census_state(const RisingKey *key, const Census *census);

/* Are the table's heaps those of the last pass, and no shorter? */
extern bool census_has_same_heaps(const CensusState *state, List *heaps);

/* The rest need censuses_lock().  This brings the census up to date, and saves it. */
extern void census_update(const RisingKey *key, Census *census);

/*
 * Fails if the reader has such a row up to the mark's "sealed".  Then it raises
 * that to "through", up to which all rows must be in by now, and saves the mark.
 */
extern void census_check(const RisingKey *key, Mark *mark, const char *through);

/* The same, but takes the rows that the table has now for read. */
extern void census_accept(const RisingKey *key, Mark *mark, const char *through);

#endif							/* STRIDE_READER_MARK_CENSUS_H */
