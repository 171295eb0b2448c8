/*
 * parking.h
 *		Leaving an idle job without a worker for a while; see runtime/parking.c.
 */
#ifndef STRIDE_STEP_PARKING_H
#define STRIDE_STEP_PARKING_H

#include "step/run.h"

/*
 * For a step that is idle, and whose reader another process could open at its
 * checkpoint.  A new worker will not come before the throttles have been paid.
 */
extern void step_offer_to_park(const StepRun *step, int64 throttled_ms);

/* After each partition.  Exits if the worker has handed it back in order to park. */
extern void step_park_if_asked(const StepRun *step, bool has_handed_back);

#endif							/* STRIDE_STEP_PARKING_H */
