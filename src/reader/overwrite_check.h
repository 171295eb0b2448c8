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
	bool		is_by_place;	/* so a row that is gone may have been updated rather than deleted */
	Statement  *statement;		/* gives an item's index and a hash, for each row that it matches */
} OverwriteCheck;

/* Does the step replace values of, or delete from, a table that its reader reads? */
extern bool needs_overwrite_checks(const Footprint *footprint);

/* The ShownKeys by which the writers find the rows that they overwrite.  NIL unless all of them show it. */
extern List *written_row_keys(const Footprint *footprint, Oid table, TupleDesc items);

/* "keys" are the items' ShownKeys.  It refuses items that do not say which row they are for. */
extern List *overwrite_checks(const Footprint *footprint, TupleDesc items, List *keys, Bindings *params);

/* Is this the name of a check? */
extern bool is_overwrite_check(const char *column);

/* For each item, the hash of its rows as they are now.  It is null if they have been deleted. */
extern NullableDatum *current_hashes(const OverwriteCheck *check, ItemList *items);

extern ErrorData *changed_row_error(const OverwriteCheck *check);

#endif							/* STRIDE_READER_OVERWRITE_CHECK_H */
