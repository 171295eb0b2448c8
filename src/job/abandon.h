/*
 * abandon.h
 *		Giving up unfinished work: a whole instance, or the steps that a restart goes back over.
 */
#ifndef STRIDE_JOB_ABANDON_H
#define STRIDE_JOB_ABANDON_H

#include "repository/instances.h"
#include "repository/jobs.h"

/* The instance has failed or stopped, and is locked. */
extern void instance_abandon(const Job *job, const Instance *instance);

/* Makes such an instance's next execution run a step, and those after it, from their start. */
extern void instance_go_back(const Job *job, const Instance *instance, const char *step_name);

/* Cleans up after the steps of an instance that closes.  A failure is only a warning. */
extern void abandon_unfinished_steps(int64 instance_id, Oid owner);

#endif							/* STRIDE_JOB_ABANDON_H */
