/*
 * source_guard.h
 *		Protecting a step that writes the tables it reads.
 */
#ifndef STRIDE_SOURCE_GUARD_H
#define STRIDE_SOURCE_GUARD_H

#include "item/keyed_query.h"
#include "item/reader.h"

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

/* The query's column that leads a written table's primary key, or -1. */
extern int	source_guard_indexed_column(const SourceGuard *guard);

/* A column behind the key that one of these queries assigns, or NULL. */
extern TableColumn *assigned_key_column(const KeyedQuery *keyed, List *queries);
extern void refuse_assigned_key(const KeyedQuery *keyed, List *queries);

#endif							/* STRIDE_SOURCE_GUARD_H */
