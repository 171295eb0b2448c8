/*
 * execution.h
 *		Running one execution of a job, from its claim to its end.
 */
#ifndef STRIDE_JOB_EXECUTION_H
#define STRIDE_JOB_EXECUTION_H

#include "step/run.h"

/* One that is no longer ours to claim counts as stopped. */
extern Outcome execution_run(int64 id);

/* Works on a step of an execution that another worker is running.  "parked" is NULL for a new helper. */
extern void execution_help(int64 step_id, const ParkedStep *parked);

/* Goes on with the execution that was parked in that step. */
extern Outcome execution_continue(const ParkedStep *parked);

/*
 * In flow.c: walks a flow from its first step, passing over what is done.
 * Attempts with ids below "not_before" belong to an earlier round of an
 * enclosing loop.  With "parked", it goes on from that step instead.
 */
extern Outcome flow_run(JobRun *job, List *flow, int64 not_before, const ParkedStep *parked);

#endif							/* STRIDE_JOB_EXECUTION_H */
