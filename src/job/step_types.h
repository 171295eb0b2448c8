/*
 * step_types.h
 *		The kinds of step.
 */
#ifndef STRIDE_STEP_TYPES_H
#define STRIDE_STEP_TYPES_H

#include "step/run.h"

extern const StepType *step_type_of(const StepDefinition *step);

#endif							/* STRIDE_STEP_TYPES_H */
