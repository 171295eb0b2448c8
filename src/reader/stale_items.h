/*
 * stale_items.h
 *		Finding the items whose rows have changed since they were read.
 */
#ifndef STRIDE_READER_STALE_ITEMS_H
#define STRIDE_READER_STALE_ITEMS_H

#include "reader/confirmation.h"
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
	bool		suspects_all;	/* since some rows that they overwrite have no check */
	bool		can_suspect_all;	/* the step's own writes do not change what the reader gives */

	/* What may save a stale item from being an error.  Either may be NULL. */
	Recompute  *recompute;
	Confirmation *confirmation;
	TimestampTz read_at;		/* the time that the reader saw, and is to see again for those; or 0 */
} ItemChecks;

static inline bool
has_item_checks(const ItemChecks *checks)
{
	return checks->checks != NIL || checks->suspects_all;
}

/* For each check, an array of NullableDatum with the hash that each item is to expect.  It needs the items' snapshot. */
extern List *hash_overwritten_rows(const ItemChecks *checks, const Chunk *chunk);

/* The items' columns, and after them a bigint for the hash of each of these names. */
extern TupleDesc with_hash_columns(TupleDesc columns, List *names);

/* Computes stale items again or confirms them, or else rejects them.  Each check finds an item's hash at its "column". */
extern void settle_stale_items(const ItemChecks *checks, Chunk *chunk);

/* checked.c: applies the checks to a reader that holds its result.  Its items have "columns", and show the first. */
extern Reader *checked_reader_create(Reader *source, TupleDesc columns, int shown_columns, const ItemChecks *checks);

#endif							/* STRIDE_READER_STALE_ITEMS_H */
