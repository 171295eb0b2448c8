/*
 * flow.h
 *		Which step runs next.
 */
#ifndef STRIDE_JOB_FLOW_H
#define STRIDE_JOB_FLOW_H

#include "repository/steps.h"
#include "step/run.h"

/*
 * Walks a flow from its first step, passing over what is done.  Attempts with
 * ids below "not_before" belong to an earlier round of an enclosing loop.
 */
extern Outcome flow_run(JobRun *job, List *flow, int64 not_before);

/* Walks the job's flow from the step in which it was parked. */
extern Outcome flow_continue(JobRun *job, const StepAttempt *parked);

#endif							/* STRIDE_JOB_FLOW_H */
