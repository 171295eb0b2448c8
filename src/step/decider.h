/*
 * decider.h
 *		Steps whose exit code is the value of a query.
 */
#ifndef STRIDE_DECIDER_H
#define STRIDE_DECIDER_H

#include "step/run.h"

extern const StepType decider_step_type;

#endif							/* STRIDE_DECIDER_H */
