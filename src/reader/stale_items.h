/*
 * stale_items.h
 *		Finding the items whose rows have changed since they were read.
 */
#ifndef STRIDE_READER_STALE_ITEMS_H
#define STRIDE_READER_STALE_ITEMS_H

#include "reader/overwrite_check.h"
#include "reader/recompute.h"

/* So many items are hashed by one statement. */
#define ROWS_PER_HASHING	10000
#define BYTES_PER_HASHING	((Size) 1024 * 1024)

/* In place of a hash, for an item that may overwrite its row in any case. */
#define NOT_CHECKED UInt64GetDatum(PG_UINT64_MAX)

typedef struct ItemChecks
{
	List	   *checks;			/* OverwriteChecks */
	TupleDesc	columns;		/* of the items */
	Recompute  *recompute;		/* NULL if a stale item is an error */
} ItemChecks;

/* Takes the hashes of one result's items, in their order.  It must run in the snapshot that they were read in. */
typedef struct ItemHasher ItemHasher;

extern ItemHasher *item_hasher_create(const ItemChecks *checks);

/* For each check, an array of NullableDatum with the hash that each item is to expect. */
extern List *item_hasher_run(ItemHasher *hasher, const Chunk *chunk);

/* The items' columns, and after them a bigint for the hash of each of these names. */
extern TupleDesc with_hash_columns(TupleDesc columns, List *names);

/* Computes stale items again, or else rejects them.  Each check finds an item's hash at its "column". */
extern void settle_stale_items(const ItemChecks *checks, Chunk *chunk);

/* checked.c: applies the checks to a reader that holds its result.  Its items have "columns", and show the first. */
extern Reader *checked_reader_create(Reader *source, TupleDesc columns, int shown_columns, const ItemChecks *checks);

#endif							/* STRIDE_READER_STALE_ITEMS_H */
