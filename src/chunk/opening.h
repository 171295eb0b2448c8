/*
 * opening.h
 *		Opening a step's pipeline, at first and whenever it has become outdated.
 */
#ifndef STRIDE_CHUNK_OPENING_H
#define STRIDE_CHUNK_OPENING_H

#include "chunk/pipeline.h"
#include "step/run.h"

/* Before a step is planned, perhaps for the second time.  Its footprint stays. */
extern void forget_plan(StepRun *step);

/* In a transaction: opens it anew, and returns the bounds (Jsonb) of the parts of its work. */
extern List *plan_pipeline(StepRun *step);

/* Outside a transaction: the pipeline for step->partition, which has bounds by then.  NULL if the job is to stop. */
extern Pipeline *pipeline_for_partition(StepRun *step);

/* Refuses a partitioner whose columns nothing uses. */
extern void check_partitions_differ(const StepDefinition *step, Bindings *params, const Pipeline *pipeline);

#endif							/* STRIDE_CHUNK_OPENING_H */
