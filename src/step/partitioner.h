/*
 * partitioner.h
 *		A query whose rows become a step's partitions.
 */
#ifndef STRIDE_STEP_PARTITIONER_H
#define STRIDE_STEP_PARTITIONER_H

#include "definition/definition.h"
#include "query/bindings.h"

/* The job's parameters, and a null one for each column of the partitioner. */
extern Bindings *partitioner_bindings(const StepDefinition *step, Bindings *job_params);

/* Runs it, and returns each row as an object (Jsonb). */
extern List *partitioner_run(const StepDefinition *step, Bindings *job_params);

#endif							/* STRIDE_STEP_PARTITIONER_H */
