/*
 * throttle.h
 *		When the next chunk may start.
 */
#ifndef STRIDE_CHUNK_THROTTLE_H
#define STRIDE_CHUNK_THROTTLE_H

#include "chunk/tuning.h"

typedef struct Throttle Throttle;

/* In the step's memory context.  It follows the tuning as that changes. */
extern Throttle *throttle_create(StepRun *step, const Tuning *tuning);

/* Outside a transaction: if a throttle is closed, sleeps a little and returns true. */
extern bool throttle_holds_back(Throttle *throttle);

/* After each try at a chunk: charges the items that it committed, and all the WAL that it wrote. */
extern void throttle_charge(Throttle *throttle, int items, TimestampTz started);

/* How many items the rates allow in so long, so that a step goes evenly rather than in bursts. */
extern double throttle_items_within(const Throttle *throttle, int64 milliseconds);

/* How long the maximum rates will yet hold the next chunk back. */
extern int64 throttle_delay_ms(const Throttle *throttle);

#endif							/* STRIDE_CHUNK_THROTTLE_H */
