/*
 * row_locks.h
 *		Locking the rows that a reader reads.
 */
#ifndef STRIDE_ROWS_ROW_LOCKS_H
#define STRIDE_ROWS_ROW_LOCKS_H

#include "effects/footprint.h"
#include "rows/keyed_query.h"

typedef struct RowLocks
{
	List	   *tables;			/* OIDs of those that are locked because the step overwrites them, or rows that depend on them */
	SelectStmt *query;			/* the reader's, with locking clauses */
	bool		is_demanded;	/* repeatable read is no substitute, as for a clause of the reader's own */

	/* Other tables are read as of before the wait for a lock, so a join is run once to lock and once to read. */
	bool		runs_twice;
} RowLocks;

/*
 * "own_clauses" are the reader's LockingClauses.  With "assumes_writes", all its
 * tables count as overwritten.  NULL if no rows need locks, or they cannot have them.
 */
extern RowLocks *row_locks_create(const KeyedQuery *keyed, List *own_clauses, const Footprint *footprint,
								  bool assumes_writes);

/* A FOR SHARE clause if the step may be making a copy of this table that a trigger keeps up to date; else NIL. */
extern List *locks_for_live_copy(const KeyedQuery *keyed, Oid table, const Footprint *footprint);

/* Are they to be taken in this transaction?  "locks" may be NULL. */
extern bool row_locks_apply(const RowLocks *locks);

#endif							/* STRIDE_ROWS_ROW_LOCKS_H */
