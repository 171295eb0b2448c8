/*
 * key_probe.h
 *		Finding a key violation before the row is stored.
 */
#ifndef STRIDE_KEY_PROBE_H
#define STRIDE_KEY_PROBE_H

#include "nodes/execnodes.h"

/* These return a List of probes, for those of a table's keys that can be probed. */
extern List *unique_key_probes(ResultRelInfo *table);
extern List *foreign_key_probes(Relation table);

/* Returns the error that storing the row would raise, allocated in "context"; or NULL. */
extern ErrorData *key_probes_run(List *probes, TupleTableSlot *row, MemoryContext context);
extern void key_probes_end(List *probes);

#endif							/* STRIDE_KEY_PROBE_H */
