/*
 * retry.h
 *		Trying a step's transaction again.
 */
#ifndef STRIDE_STEP_RETRY_H
#define STRIDE_STEP_RETRY_H

#include "step/run.h"

extern bool error_is_retryable(const FaultPolicy *policy, int sqlerrcode);

/* Is another try due, after "retries" of them in a row? */
extern bool retry_is_due(const FaultPolicy *policy, int sqlerrcode, int retries);

/* A collision with another transaction, which a smaller one is likelier to avoid. */
extern bool error_is_conflict(int sqlerrcode);

/* Counts a transaction that failed, and tells the listeners. */
extern void note_rollback(StepRun *step, const ErrorData *error);

/* Counts and waits for the next try, outside a transaction.  False if stopped. */
extern bool wait_to_retry(StepRun *step, const ErrorData *error);

/*
 * After a transaction was given up for a session that waited for it: leaves that
 * session time to take the locks.  Too many in a row that could be no smaller
 * are an error.  False if stopped.
 */
extern bool give_way_to_waiter(StepRun *step, bool is_smallest);

/*
 * Runs an action that makes its own transaction, until it succeeds.  Returns
 * false if the job was stopped meanwhile, and raises the error that ends it.
 */
extern bool run_with_retry(StepRun *step, Action action, void *arg);

/* The same, but the action runs again only if it has yielded. */
extern bool run_without_retry(StepRun *step, Action action, void *arg);

#endif							/* STRIDE_STEP_RETRY_H */
