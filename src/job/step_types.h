/*
 * step_types.h
 *		The kinds of step.
 */
#ifndef STRIDE_JOB_STEP_TYPES_H
#define STRIDE_JOB_STEP_TYPES_H

#include "step/type.h"

extern const StepType *step_type_of(const StepDefinition *step);

#endif							/* STRIDE_JOB_STEP_TYPES_H */
