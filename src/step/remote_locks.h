/*
 * remote_locks.h
 *		Noticing that a step's transaction takes locks on another server.
 */
#ifndef STRIDE_STEP_REMOTE_LOCKS_H
#define STRIDE_STEP_REMOTE_LOCKS_H

/* From now on, the watchdog is told of each statement of a step that may take them. */
extern void watch_for_remote_locks(void);

#endif							/* STRIDE_STEP_REMOTE_LOCKS_H */
