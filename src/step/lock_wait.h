/*
 * lock_wait.h
 *		Waiting for a lock with no other lock held.
 */
#ifndef STRIDE_STEP_LOCK_WAIT_H
#define STRIDE_STEP_LOCK_WAIT_H

#include "step/run.h"
#include "step/watchdog.h"

/* False if the step is to wait for locks as any transaction does. */
extern bool step_may_yield(const StepRun *step);

/* watchdog_yield() as far as the step may, for a transaction that is done again if it is given up. */
extern void step_yield(const StepRun *step, YieldPolicy policy, const AwaitedLock *known);

/*
 * Outside a transaction, waits until a lock that was given up for is worth
 * another try.  Returns false earlier if the worker has been told anything,
 * and every few seconds.
 */
extern bool await_lock(StepRun *step, const AwaitedLock *lock);

/* Within any session's transaction: runs an action, which is undone and tried again whenever its DDL yields. */
extern void run_ddl_yielding(Action action, void *arg);

/* try_and_undo(), for a dry run.  It starts over after a wait for a lock, and fails rather than keep a session waiting. */
extern ErrorData *rehearse_yielding(Action action, void *arg);

#endif							/* STRIDE_STEP_LOCK_WAIT_H */
