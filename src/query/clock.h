/*
 * clock.h
 *		Running SQL as if its transaction had begun at another time.
 */
#ifndef STRIDE_QUERY_CLOCK_H
#define STRIDE_QUERY_CLOCK_H

#include "datatype/timestamp.h"
#include "nodes/parsenodes.h"

#include "base/errors.h"

/* An "instant" of 0 leaves the clock as it is. */
extern void run_as_of(TimestampTz instant, Action action, void *arg);

/* Changes a rewritten query so that it chooses its rows as of that instant, but writes the real time. */
extern void choose_rows_as_of(Query *query, TimestampTz instant);

/*
 * Lets such a query switch to its instant, or with 0 forbids that, and returns
 * the one allowed before.  It also restores the real time, which an error, or
 * the planner evaluating half of a switch, may have left set back.
 */
extern TimestampTz allow_clock_switch(TimestampTz instant);

#endif							/* STRIDE_QUERY_CLOCK_H */
