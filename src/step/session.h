/*
 * session.h
 *		The settings under which a job's SQL runs.
 */
#ifndef STRIDE_STEP_SESSION_H
#define STRIDE_STEP_SESSION_H

#include "step/run.h"

/* The settings that an instance keeps from the session that launched it. */
extern Jsonb *session_capture(void);

/*
 * Undoes what earlier SQL set in this worker, and applies the settings of the
 * job and of a step, which may be NULL.  It runs its own transaction.
 */
extern void session_prepare(const JobRun *job, const StepRun *step);

/* Applies the settings of a job's launch until the current role scope ends. */
extern void session_apply_job_in_scope(const JobRun *job);

/* Applies a step's own settings until the current role scope ends. */
extern void session_apply_in_scope(const StepDefinition *step);

#endif							/* STRIDE_STEP_SESSION_H */
