/*
 * census_blocks.h
 *		The entries that a census has for each page of a heap.
 */
#ifndef STRIDE_READER_MARK_CENSUS_BLOCKS_H
#define STRIDE_READER_MARK_CENSUS_BLOCKS_H

#include "reader/mark/row_entries.h"
#include "repository/censuses.h"

typedef struct CensusCursor CensusCursor;

extern CensusCursor *census_cursor_open(const Census *census, Oid heap);

/* Pages must ascend.  The entries have no keys. */
extern void census_cursor_read(CensusCursor *cursor, BlockNumber page, PageEntries *entries);

/* The same, and gives the page new entries.  Returns false, without the former ones, if they are the same. */
extern bool census_cursor_replace(CensusCursor *cursor, BlockNumber page, const PageEntries *entries, PageEntries *former);

extern void census_cursor_close(CensusCursor *cursor);

#endif							/* STRIDE_READER_MARK_CENSUS_BLOCKS_H */
