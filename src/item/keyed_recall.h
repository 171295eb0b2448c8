/*
 * keyed_recall.h
 *		Finding a skipped row again by its key.
 */
#ifndef STRIDE_KEYED_RECALL_H
#define STRIDE_KEYED_RECALL_H

#include "item/recall.h"
#include "item/source_guard.h"

typedef struct KeyedRecall KeyedRecall;

/* With "whole_keys", all rows of a key are skipped together, and so come back together. */
extern KeyedRecall *keyed_recall_create(const KeyedQuery *keyed, bool whole_keys);

/* The chunk must hold all rows of the key of that item. */
extern Jsonb *keyed_locator(KeyedRecall *recall, const Chunk *chunk, int ordinal);

/* False unless both come from keyed_locator(). */
extern bool locators_share_key(Jsonb *a, Jsonb *b);

/* "guard" may be NULL.  "is_indexed" says that a query for one key is cheap. */
extern void keyed_recall(KeyedRecall *recall, const SourceGuard *guard, bool is_indexed,
						 Recall *recalls, int count, Chunk *chunk);

#endif							/* STRIDE_KEYED_RECALL_H */
