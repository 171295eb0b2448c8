/*
 * key_ranges.h
 *		Going through a query's rows by ranges of a key.
 */
#ifndef STRIDE_ROWS_KEY_RANGES_H
#define STRIDE_ROWS_KEY_RANGES_H

#include "reader/reader.h"
#include "rows/key_pages.h"
#include "rows/row_locks.h"

/* Its items carry their keys: see item_key().  "locks" may be NULL. */
extern Reader *key_ranges_create(KeyedQuery *keyed, PagingMode mode, const RowLocks *locks);

#endif							/* STRIDE_ROWS_KEY_RANGES_H */
