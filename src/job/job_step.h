/*
 * job_step.h
 *		Steps that run another job.
 */
#ifndef STRIDE_JOB_STEP_H
#define STRIDE_JOB_STEP_H

#include "step/run.h"

extern const StepType job_step_type;

#endif							/* STRIDE_JOB_STEP_H */
