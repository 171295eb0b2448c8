/*
 * listeners.h
 *		Running the SQL that listens for an event.
 */
#ifndef STRIDE_STEP_LISTENERS_H
#define STRIDE_STEP_LISTENERS_H

#include "step/run.h"

/* What the running listener was called for, or NULL. */
extern Jsonb *current_event;

/* "params", and the fields of an event as event.name. */
extern Bindings *event_bindings(const Bindings *params);

static inline bool
step_listens(const StepRun *step, Event event)
{
	return step->definition->listeners[event] != NIL;
}

/* These run in the caller's transaction.  "fields" may be NULL. */
extern void notify_step_listeners(StepRun *step, Event event, Jsonb *fields);
extern void notify_job_listeners(JobRun *job, Event event, Jsonb *fields);

/* The on_abandon of these StepDefinitions, in the order given, and then the job's. */
extern void notify_of_abandon(JobRun *job, List *steps);

/* These run in a transaction of their own.  The second only logs a listener's error. */
extern void notify_in_transaction(StepRun *step, Event event, Jsonb *fields);
extern void notify_of_error(StepRun *step, Event event, const ErrorData *error);

extern Jsonb *outcome_fields(const Outcome *outcome);
extern Jsonb *count_fields(const Counters *counts);

#endif							/* STRIDE_STEP_LISTENERS_H */
