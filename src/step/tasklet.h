/*
 * tasklet.h
 *		Steps that run SQL statements.
 */
#ifndef STRIDE_TASKLET_H
#define STRIDE_TASKLET_H

#include "step/run.h"

extern const StepType tasklet_step_type;

#endif							/* STRIDE_TASKLET_H */
