/*
 * key_probe.h
 *		Finding a key violation before the row is stored.
 */
#ifndef STRIDE_KEY_PROBE_H
#define STRIDE_KEY_PROBE_H

#include "nodes/execnodes.h"

/* Returns the error that storing the row would raise, allocated in "context". */
extern ErrorData *probe_unique_keys(ResultRelInfo *table, TupleTableSlot *row, EState *estate,
									MemoryContext context);

#endif							/* STRIDE_KEY_PROBE_H */
