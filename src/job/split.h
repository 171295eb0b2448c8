/*
 * split.h
 *		Steps that run flows side by side.
 */
#ifndef STRIDE_SPLIT_H
#define STRIDE_SPLIT_H

#include "step/run.h"

extern const StepType split_step_type;

#endif							/* STRIDE_SPLIT_H */
