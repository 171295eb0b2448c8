/*
 * kinds.h
 *		The kinds of step.
 */
#ifndef STRIDE_STEP_KINDS_KINDS_H
#define STRIDE_STEP_KINDS_KINDS_H

#include "step/type.h"

/* These two are in chunk/step.c. */
extern const StepType chunk_step_type;
extern const StepType dml_step_type;

extern const StepType tasklet_step_type;
extern const StepType command_step_type;
extern const StepType decider_step_type;
extern const StepType split_step_type;
extern const StepType job_step_type;

/* Raises an error if the job would run itself, through the jobs that there are. */
extern void refuse_job_cycles(const JobDefinition *job, Oid owner);

#endif							/* STRIDE_STEP_KINDS_KINDS_H */
