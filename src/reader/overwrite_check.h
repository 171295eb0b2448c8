/*
 * overwrite_check.h
 *		Telling whether a row has changed since a stored item was computed.
 */
#ifndef STRIDE_READER_OVERWRITE_CHECK_H
#define STRIDE_READER_OVERWRITE_CHECK_H

#include "reader/reader.h"
#include "rows/row_identity.h"

/* The columns of one row that an item's write would overwrite. */
typedef struct OverwriteCheck
{
	char	   *name;			/* of the stored column that has their hash */
	Oid			table;
	bool		minds_absence;	/* a row that is gone would be put back, or may only have left its ctid */
	Statement  *statement;		/* gives an item's index and a hash, for each row that it matches */
} OverwriteCheck;

/* Does the step replace values of, or delete from, a table that its reader reads? */
extern bool needs_overwrite_checks(const Footprint *footprint);

/* Refuses a step that only computes after the reader which rows of those tables it overwrites. */
extern void check_written_rows_are_known(const ItemEnvironment *environment);

/* The checks on those tables.  "keys" are the items' ShownKeys.  It refuses items that do not say which row they are for. */
extern List *overwrite_checks(const ItemEnvironment *environment, TupleDesc items, List *keys);

/* The checks on the other tables in which the writers' statements replace values. */
extern List *unread_table_checks(const ItemEnvironment *environment, TupleDesc items);

/* Is this the name of a check? */
extern bool is_overwrite_check(const char *column);

/* For each item, the hash of its rows as they are now.  It is null if they have been deleted. */
extern NullableDatum *current_hashes(const OverwriteCheck *check, ItemList *items);

extern ErrorData *changed_row_error(const OverwriteCheck *check);

#endif							/* STRIDE_READER_OVERWRITE_CHECK_H */
