/*
 * optimism.h
 *		Which steps may write their source without locking it first.
 */
#ifndef STRIDE_EFFECTS_OPTIMISM_H
#define STRIDE_EFFECTS_OPTIMISM_H

#include "chunk/pipeline.h"

/* For a pipeline whose reader has been told of its writes. */
extern bool can_be_optimistic(const Pipeline *pipeline, const StepDefinition *step);

#endif							/* STRIDE_EFFECTS_OPTIMISM_H */
