/*
 * key_probe.h
 *		Checking a row's keys before it is stored.
 */
#ifndef STRIDE_EXEC_KEY_PROBE_H
#define STRIDE_EXEC_KEY_PROBE_H

#include "nodes/execnodes.h"

typedef struct KeyProbe KeyProbe;

/* A bit for each of a table's first triggers, by its place in ri_TrigDesc. */
typedef uint64 TriggerSet;
#define TRIGGER_SET_SIZE 64

/* These return a List of probes, for those of a table's keys that can be probed. */
extern List *unique_key_probes(ResultRelInfo *table);
extern List *foreign_key_probes(ResultRelInfo *table, bool runs_user_triggers);

/*
 * Returns the probe whose key the row violates, or NULL.  Adds to "satisfied"
 * the triggers that need not fire for the row.
 */
extern KeyProbe *key_probes_run(List *probes, TupleTableSlot *row, TriggerSet *satisfied);

/* The error that storing the row would raise, allocated in "context". */
extern ErrorData *key_probe_error(const KeyProbe *probe, MemoryContext context);

extern void key_probes_end(List *probes);

#endif							/* STRIDE_EXEC_KEY_PROBE_H */
