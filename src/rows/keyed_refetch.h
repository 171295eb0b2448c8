/*
 * keyed_refetch.h
 *		Finding a skipped row again by its key.
 */
#ifndef STRIDE_ROWS_KEYED_REFETCH_H
#define STRIDE_ROWS_KEYED_REFETCH_H

#include "replay/refetch.h"
#include "rows/key_lookup.h"

typedef struct KeyedRefetch KeyedRefetch;

/*
 * "locks" may be NULL.  With "whole_keys", all rows of a key are skipped
 * together, and so come back together.
 */
extern KeyedRefetch *keyed_refetch_create(const KeyedQuery *keyed, const RowLocks *locks, bool whole_keys);

/* The chunk must hold all rows of the key of that item. */
extern Jsonb *keyed_locator(KeyedRefetch *refetch, const Chunk *chunk, int ordinal);

/* Was the locator made under this key? */
extern bool is_keyed_locator(KeyedRefetch *refetch, Jsonb *locator);

extern void keyed_refetch(KeyedRefetch *refetch, Refetch *refetches, int count, Chunk *chunk);

#endif							/* STRIDE_ROWS_KEYED_REFETCH_H */
