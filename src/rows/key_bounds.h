/*
 * key_bounds.h
 *		Ranges of a keyed query, as they are stored.
 */
#ifndef STRIDE_ROWS_KEY_BOUNDS_H
#define STRIDE_ROWS_KEY_BOUNDS_H

#include "base/json.h"
#include "rows/keyed_query.h"

/* Bounds (Jsonb) for about so many parts, which end at the last key there is now. */
extern List *key_bounds_divide(const KeyedQuery *keyed, int parts);
extern List *key_bounds_of_range(const KeyedQuery *keyed, const KeyRange *range, int parts);

/* Bounds of all rows, whose upper end the reader will keep in its position. */
extern Jsonb *key_bounds_without_end(const KeyedQuery *keyed);

/* Fails unless the bounds were made for the same key. */
extern void key_bounds_check(const KeyedQuery *keyed, Jsonb *bounds);

/* A key with no values is left out, and loads as that. */
extern void key_put(JsonBuilder *builder, const char *name, const Keyset *keyset, Key key);
extern Key	key_load(Jsonb *object, const char *name, const Keyset *keyset, MemoryContext context);

#endif							/* STRIDE_ROWS_KEY_BOUNDS_H */
