/*
 * partitioner.h
 *		A query whose rows become a step's partitions.
 */
#ifndef STRIDE_STEP_PARTITIONER_H
#define STRIDE_STEP_PARTITIONER_H

#include "step/run.h"

/* The job's parameters, and a null one for each column of the partitioner. */
extern Bindings *partitioner_bindings(const StepDefinition *step, Bindings *job_params);

/* Gives the step those parameters, with the values of one row if there is one. */
extern void bind_partition_values(StepRun *step, Jsonb *values);

/* Fails if the step has gained or lost its partitioner since step->partition was made. */
extern void check_partitioner_unchanged(const StepRun *step);

/* Runs it, and returns each row as an object (Jsonb). */
extern List *partitioner_run(const StepDefinition *step, Bindings *job_params);

#endif							/* STRIDE_STEP_PARTITIONER_H */
