/*
 * census.h
 *		Finding the rows behind a mark that were not there when it passed.
 */
#ifndef STRIDE_READER_MARK_CENSUS_H
#define STRIDE_READER_MARK_CENSUS_H

#include "reader/mark/rising_key.h"
#include "repository/marks.h"

/*
 * Fails if the reader has such a row up to the mark's "sealed".  Then it raises
 * that to "through", up to which all rows must be in by now, and saves the mark.
 * Needs censuses_lock().
 */
extern void census_check(const RisingKey *key, Mark *mark, const char *through);

/* The same, but takes the rows that the table has now for read. */
extern void census_accept(const RisingKey *key, Mark *mark, const char *through);

#endif							/* STRIDE_READER_MARK_CENSUS_H */
