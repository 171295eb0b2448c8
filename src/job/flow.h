/*
 * flow.h
 *		Which step runs next.
 */
#ifndef STRIDE_JOB_FLOW_H
#define STRIDE_JOB_FLOW_H

#include "step/run.h"

/*
 * Walks a flow from its first step, passing over what is done.  Attempts with
 * ids below "not_before" belong to an earlier round of an enclosing loop.
 * With "parked", it goes on from that step instead.
 */
extern Outcome flow_run(JobRun *job, List *flow, int64 not_before, const ParkedStep *parked);

#endif							/* STRIDE_JOB_FLOW_H */
