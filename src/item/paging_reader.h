/*
 * paging_reader.h
 *		Reads a query's rows in the order of a key.
 */
#ifndef STRIDE_PAGING_READER_H
#define STRIDE_PAGING_READER_H

#include "item/key_pages.h"
#include "item/reader.h"

extern const ReaderMethods paging_reader_methods;

/* Its items carry their keys: see item_key(). */
extern Reader *paging_reader_create(KeyedQuery *keyed, PagingMode mode);

/* Is the query run once, rather than walked along an index? */
extern bool paging_reader_is_spooled(Reader *reader);

#endif							/* STRIDE_PAGING_READER_H */
