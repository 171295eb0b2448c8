/*
 * table_keys.h
 *		A table's indexes, and the key that its rows are known by.
 */
#ifndef STRIDE_ROWS_TABLE_KEYS_H
#define STRIDE_ROWS_TABLE_KEYS_H

#include "access/attnum.h"
#include "nodes/pg_list.h"

/* A valid B-tree index over all rows. */
typedef struct TableIndex
{
	List	   *columns;		/* numbers; 0 for an expression */
	bool		is_unique;
	bool		identifies;		/* unique, and of columns that cannot be null */
} TableIndex;

/* The primary key comes first. */
extern List *table_indexes(Oid id);

/*
 * The numbers of the columns of the primary key, or else of a unique index that
 * could be one.  NIL if there is none, or if it does not cover the table's children.
 */
extern List *table_row_key(Oid table);

/* Does a unique or exclusion constraint of the table, or of one below it, use any of these columns, given by name? */
extern bool columns_must_differ(Oid table, List *names);

extern bool may_select_column(Oid table, AttrNumber column);

/* By inheritance, rather than as partitions. */
extern bool table_has_children(Oid table);

/* Are all its rows in heaps of this server, where a ctid finds them? */
extern bool table_has_places(Oid table);

/* With those of its partitions and children. */
extern double table_pages(Oid table);

/* Would a walk along this column go through the table's pages more or less in order? */
extern bool column_follows_pages(Oid table, AttrNumber column);

#endif							/* STRIDE_ROWS_TABLE_KEYS_H */
