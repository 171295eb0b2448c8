/*
 * isolation.h
 *		How a step's chunks keep from overwriting a change that they have not seen.
 */
#ifndef STRIDE_EFFECTS_ISOLATION_H
#define STRIDE_EFFECTS_ISOLATION_H

#include "effects/footprint.h"
#include "reader/reader.h"

typedef enum Protection
{
	PROTECT_NOTHING,			/* the step overwrites no table that it reads */
	PROTECT_BY_LOCKS,			/* the reader locks all such rows that it reads */
	PROTECT_BY_SNAPSHOT			/* repeatable read fails a chunk that meets a newer row */
} Protection;

typedef struct ChunkIsolation
{
	Protection	protection;

	/*
	 * Locking the rows costs a fifth of an update, whereas repeatable read costs
	 * nothing until it meets a change.  So a chunk may try that first.
	 */
	bool		may_try_snapshot;

	/* What a chunk reads depends on what the others write, so they must not overlap. */
	bool		needs_turns;
} ChunkIsolation;

/* Without "passes_items", one statement makes the reads and the writes. */
extern ChunkIsolation choose_isolation(const Footprint *footprint, const Reader *reader, bool passes_items);

/* Refuses a step that no choice protects.  With "loads_data", what the reader has read cannot be outdated. */
extern void check_remote_overwrites(const Footprint *footprint, const Reader *reader, Protection protection, bool passes_items,
									bool loads_data);

/* Under repeatable read, fails if a table has been replaced since the snapshot.  Those in "locked" cannot have been. */
extern void check_tables_unaltered(const Footprint *footprint, List *locked);

#endif							/* STRIDE_EFFECTS_ISOLATION_H */
