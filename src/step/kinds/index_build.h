/*
 * index_build.h
 *		Finding the invalid index that an interrupted CREATE INDEX CONCURRENTLY has left.
 */
#ifndef STRIDE_STEP_KINDS_INDEX_BUILD_H
#define STRIDE_STEP_KINDS_INDEX_BUILD_H

#include "nodes/parsenodes.h"

#include "step/run.h"

/* For an action that runs such a statement: records its index in the running step's partition. */
extern void run_index_build(Action action, void *arg);

/* In a transaction: an index to drop before the statement is run, or InvalidOid. */
extern Oid	find_unfinished_index(const StepRun *step, const IndexStmt *create);

#endif							/* STRIDE_STEP_KINDS_INDEX_BUILD_H */
