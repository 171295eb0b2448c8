/*
 * changed_rows.h
 *		The rows of some tables that a step changes in one transaction.
 */
#ifndef STRIDE_EFFECTS_CHANGED_ROWS_H
#define STRIDE_EFFECTS_CHANGED_ROWS_H

#include "executor/execdesc.h"

#include "effects/table_use.h"

/* Columns are given by name, since their numbers differ between partitions. */
typedef struct WatchedColumns
{
	Oid			table;
	List	   *key;
	List	   *values;
	bool		triggers_assign;	/* so an update may change columns that it does not name */
	bool		in_own_statements;	/* as well as in functions and triggers */
	bool		in_foreign_keys;	/* and in their actions */
	bool		minds_existence;	/* rows that are inserted or deleted count too */
} WatchedColumns;

/* Until the transaction ends.  The WatchedColumns must last as long. */
extern void changed_rows_watch(List *watches);

extern bool watch_follows(const WatchedColumns *columns, TableUser user);

/* For the executor hook, once a statement has been started. */
extern void changed_rows_follow(QueryDesc *query, TableUser user);

/* The rows that may have been changed so far.  One may be among them several times, the oldest version first. */
extern int64 changed_rows_count(void);

typedef enum RowVersion
{
	VERSION_AS_NOTED,
	VERSION_UNDER_NEW_KEY		/* the latest, if an update has changed the key */
} RowVersion;

/* Copies a row's key to the current memory context.  Returns false if the watched table has no such version. */
extern bool changed_row_key(const WatchedColumns *columns, int64 index, RowVersion version, Datum *values, bool *isnull);

/* Has this transaction given the row other values than it had then? */
extern bool changed_row_differs(const WatchedColumns *columns, int64 index);

/* Releases what those two keep open. */
extern void changed_rows_close(void);

#endif							/* STRIDE_EFFECTS_CHANGED_ROWS_H */
