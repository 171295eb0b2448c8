/*
 * table_use.h
 *		One place where a statement names a table, and what it does there.
 */
#ifndef STRIDE_EFFECTS_TABLE_USE_H
#define STRIDE_EFFECTS_TABLE_USE_H

#include "nodes/parsenodes.h"

#include "compat.h"

typedef enum TableUser
{
	USED_OUTSIDE_CHUNKS,		/* by a tasklet, a throttle, or a listener of the step */
	USED_TO_FIND_ROWS,			/* by a reader whose writer reads the rows anew */
	USED_BY_READER,
	USED_BY_READERS_FUNCTION,
	USED_BY_STATEMENT,			/* of the processor or a writer */
	USED_BY_FUNCTION,			/* or trigger, that such a statement sets off */
	USED_BY_FOREIGN_KEY,
	USED_BY_LISTENER			/* of a chunk; it has no items whose values it could write */
} TableUser;

/* Columns are kept by name, since their numbers differ between partitions. */
typedef struct TableUse
{
	Oid			table;
	List	   *ancestors;		/* OIDs of the tables that it is a partition or child of */
	TableUser	user;

	/* Where it is named; both are NULL if it was seen only as it ran. */
	Query	   *query;
	RangeTblEntry *entry;

	bool		is_target;
	bool		inserts;
	bool		deletes;
	bool		copies_values;	/* a function's statement replaces columns with values that may be an item's */
	bool		is_locked;		/* read with FOR UPDATE or the like */
	bool		has_later_snapshot; /* so it sees what the calling statement has written */

	List	   *read_columns;	/* WHOLE_ROW stands for all */
	List	   *assigned_columns;	/* with those generated from them */
	List	   *replaced_columns;	/* assigned, and not known to be computed from their old value */
	List	   *copied_columns; /* those of them that a statement computes from other rows or items */

	/* The same columns as the server lists them. */
	Bitmapset  *read_numbers;
	Bitmapset  *assigned_numbers;
} TableUse;

#define WHOLE_ROW "*"

extern bool is_table_entry(const RangeTblEntry *entry);
extern TableUse *table_use_create(const RangeTblEntry *entry, const RTEPermissionInfo *rights, TableUser user);

/* A TableUse for each table in rewritten queries. */
extern List *table_uses_of(Node *queries, TableUser user);

/* Could the two have rows in common? */
extern bool use_covers_table(const TableUse *use, Oid table);
extern bool uses_overlap(const TableUse *a, const TableUse *b);

extern bool columns_overlap(List *a, List *b);

/* Could the change alter what the read returns? */
extern bool read_sees_change(const TableUse *read, const TableUse *change);

static inline bool
use_overwrites(const TableUse *use)
{
	return use->deletes || use->assigned_columns != NIL;
}

/* Has the table, or one below it, a user's trigger with all these TRIGGER_TYPE bits? */
extern bool has_user_trigger(Oid id, int type);

#endif							/* STRIDE_EFFECTS_TABLE_USE_H */
