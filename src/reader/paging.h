/*
 * paging.h
 *		Reads a query's rows in the order of a key.
 */
#ifndef STRIDE_READER_PAGING_H
#define STRIDE_READER_PAGING_H

#include "reader/reader.h"
#include "rows/key_pages.h"

extern const ReaderMethods paging_reader_methods;

/* Its items carry their keys: see item_key(). */
extern Reader *paging_reader_create(KeyedQuery *keyed, PagingMode mode);

/* Is the query run once, rather than walked along an index? */
extern bool paging_reader_holds_result(Reader *reader);

#endif							/* STRIDE_READER_PAGING_H */
