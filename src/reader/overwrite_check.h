/*
 * overwrite_check.h
 *		The statements that hash the values which an item will overwrite.
 */
#ifndef STRIDE_READER_OVERWRITE_CHECK_H
#define STRIDE_READER_OVERWRITE_CHECK_H

#include "reader/reader.h"
#include "rows/row_identity.h"

/* The columns of one row that an item's write would overwrite. */
typedef struct OverwriteCheck
{
	char	   *name;			/* of the stored column that has their hash */
	int			column;			/* the index of that column */
	Oid			table;
	bool		is_of_read_table;
	bool		minds_absence;	/* a row that is gone would be put back, or may only have left its ctid */
	Statement  *statement;		/* gives an item's index and a hash, for each row that it matches */
	SelectStmt *select;			/* its raw form */
	Statement  *places;			/* gives where those rows are; made when first wanted */
} OverwriteCheck;

/* Does the step replace values of, or delete from, a table that its reader reads? */
extern bool needs_overwrite_checks(const Footprint *footprint);

/* Refuses a step that only computes after the reader which rows of those tables it overwrites. */
extern void check_written_rows_are_known(const ItemEnvironment *environment);

/* Do the writers' statements copy values of the items over known rows of a table that the reader does not read? */
extern bool can_check_unread_tables(const ItemEnvironment *environment, TupleDesc items);

/* Does the step overwrite or delete rows that no check could find? */
extern bool needs_current_items(const ItemEnvironment *environment);

/*
 * The checks on the tables that the reader reads and, if "with_unread", on those others.  "keys" are the items'
 * ShownKeys.  It refuses items that do not say which row of a table that was read they are for.
 */
extern List *overwrite_checks(const ItemEnvironment *environment, TupleDesc items, List *keys, bool with_unread);

/* Is this the name of a check? */
extern bool is_overwrite_check(const char *column);

/* For each item, the hash of its rows as they are now.  It is null if they have been deleted. */
extern NullableDatum *current_hashes(const OverwriteCheck *check, ItemList *items);

/* The RowPlaces of the rows that the items would overwrite, as far as the owner may see those. */
extern List *overwritten_places(OverwriteCheck *check, ItemList *items);

/* "check" is NULL if the rows that the item would overwrite are not known. */
extern ErrorData *changed_row_error(const OverwriteCheck *check);

#endif							/* STRIDE_READER_OVERWRITE_CHECK_H */
