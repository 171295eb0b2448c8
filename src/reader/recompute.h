/*
 * recompute.h
 *		Computing a stored item again, once the row that it would overwrite has changed.
 */
#ifndef STRIDE_READER_RECOMPUTE_H
#define STRIDE_READER_RECOMPUTE_H

#include "reader/own_output.h"

typedef struct Recompute Recompute;

/*
 * "keys" are the ShownKeys that tell apart the items of one identity.  With
 * "checks_all", every item is looked up, to leave out those that no longer qualify.
 */
extern Recompute *recompute_create(const RowIdentity *identity, List *keys, bool checks_all);

/* For a query that uses rows which the step changes. */
extern void recompute_minds_own_output(Recompute *recompute, ExposedValues exposed, const ItemEnvironment *environment);

/*
 * Gives stale items their new values, and clears their flags in "is_stale".  Those whose flags stay set have none.
 * The OverwriteChecks find the rows that items with those columns are for.
 */
extern void recompute_items(Recompute *recompute, List *checks, TupleDesc columns, Chunk *chunk, bool *is_stale);

#endif							/* STRIDE_READER_RECOMPUTE_H */
