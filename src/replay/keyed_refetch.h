/*
 * keyed_refetch.h
 *		Finding a skipped row again by its key.
 */
#ifndef STRIDE_REPLAY_KEYED_REFETCH_H
#define STRIDE_REPLAY_KEYED_REFETCH_H

#include "effects/source_guard.h"
#include "replay/refetch.h"

typedef struct KeyedRefetch KeyedRefetch;

/* With "whole_keys", all rows of a key are skipped together, and so come back together. */
extern KeyedRefetch *keyed_refetch_create(const KeyedQuery *keyed, bool whole_keys);

/* The chunk must hold all rows of the key of that item. */
extern Jsonb *keyed_locator(KeyedRefetch *refetch, const Chunk *chunk, int ordinal);

/* False unless both come from keyed_locator(). */
extern bool locators_share_key(Jsonb *a, Jsonb *b);

/* "guard" may be NULL.  "is_indexed" says that a query for one key is cheap. */
extern void keyed_refetch(KeyedRefetch *refetch, const SourceGuard *guard, bool is_indexed,
						 Refetch *refetches, int count, Chunk *chunk);

#endif							/* STRIDE_REPLAY_KEYED_REFETCH_H */
