/*
 * source_guard.h
 *		Protecting a step that writes the tables it reads.
 */
#ifndef STRIDE_EFFECTS_SOURCE_GUARD_H
#define STRIDE_EFFECTS_SOURCE_GUARD_H

#include "reader/reader.h"
#include "rows/keyed_query.h"

typedef struct SourceGuard
{
	const KeyedQuery *keyed;
	List	   *tables;			/* OIDs, one for each mention in the query */
	List	   *families;		/* for each, an OID list of it and its partitions */
	List	   *written;		/* those of "tables" that the step writes */
	bool		writes_lookup;	/* it also writes another table, that the processor reads */
	SelectStmt *locking_query;	/* NULL if the written rows cannot be locked */
} SourceGuard;

extern SourceGuard *source_guard_create(const KeyedQuery *keyed);

/* Returns true if it has found a written table that it did not know of. */
extern bool source_guard_update(SourceGuard *guard, const WriteSet *writes);

/* The query's column that leads a written table's primary key, perhaps "alone" in it; or -1. */
extern int	source_guard_indexed_column(const SourceGuard *guard, bool alone);

/* Other tables are read as of before the wait for a lock, so such a query is run twice. */
static inline bool
source_guard_locks_first(const SourceGuard *guard)
{
	return guard->locking_query != NULL && list_length(guard->tables) > 1;
}

#endif							/* STRIDE_EFFECTS_SOURCE_GUARD_H */
