/*
 * key_lookup.h
 *		Reading the rows that a keyed query has now for some keys.
 */
#ifndef STRIDE_ROWS_KEY_LOOKUP_H
#define STRIDE_ROWS_KEY_LOOKUP_H

#include "chunk/buffer.h"
#include "rows/row_locks.h"

typedef struct KeyLookup KeyLookup;

/* Where the rows of each wanted key are among the chunk's items. */
typedef struct KeyMatch
{
	int			first;
	int			end;
	bool		is_repeat;		/* an earlier wanted key is equal, and has the same rows */
} KeyMatch;

/* "locks" may be NULL. */
extern KeyLookup *key_lookup_create(const KeyedQuery *keyed, const RowLocks *locks);

/*
 * Fills an empty chunk with items and their keys, in the order of the wanted
 * keys.  Returns NULL if they take more than "max_bytes".
 */
extern KeyMatch *key_lookup_run(KeyLookup *lookup, const Key *keys, int count, Size max_bytes, Chunk *chunk);

/*
 * As key_lookup_run(), by a join in which the keys' places serve as hints.  The
 * keys must be primary keys, and the query one that the planner can merge.
 */
extern KeyMatch *key_lookup_join(KeyLookup *lookup, const Key *keys, const RowPlace *places, int count, Size max_bytes,
								 Chunk *chunk);

/* The keys that items have in these of their columns. */
extern Key *keys_of_items(const ChunkItem *items, int count, const int *columns, int width);

#endif							/* STRIDE_ROWS_KEY_LOOKUP_H */
