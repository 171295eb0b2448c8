/*
 * overwrite_check.h
 *		Telling whether a row has changed since a stored item was computed.
 */
#ifndef STRIDE_READER_OVERWRITE_CHECK_H
#define STRIDE_READER_OVERWRITE_CHECK_H

#include "effects/footprint.h"
#include "rows/row_identity.h"

/* The columns of one row that an item's write would overwrite. */
typedef struct OverwriteCheck
{
	char	   *name;			/* of the stored column that has their hash */
	Oid			table;
	Node	   *hash;			/* a raw subquery over the item; null if the row is gone */
} OverwriteCheck;

/* Does the step replace values of, or delete from, a table that its reader reads? */
extern bool needs_overwrite_checks(const Footprint *footprint);

/* The ShownKeys by which the writers find the rows that they overwrite.  NIL unless all of them show it. */
extern List *written_row_keys(const Footprint *footprint, Oid table, TupleDesc items);

/* "keys" are the items' ShownKeys.  It refuses items that do not say which row they are for. */
extern List *overwrite_checks(const Footprint *footprint, TupleDesc items, List *keys);

/* Is this the name of a check? */
extern bool is_overwrite_check(const char *column);

/* A statement over the items that gives the hash of each check, as the rows are now. */
extern Statement *current_hashes_create(List *checks, TupleDesc items, Bindings *params);

extern ErrorData *changed_row_error(const OverwriteCheck *check);

#endif							/* STRIDE_READER_OVERWRITE_CHECK_H */
