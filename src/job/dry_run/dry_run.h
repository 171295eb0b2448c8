/*
 * dry_run.h
 *		Rehearsing a job in the caller's session, and undoing all of it.
 */
#ifndef STRIDE_JOB_DRY_RUN_DRY_RUN_H
#define STRIDE_JOB_DRY_RUN_DRY_RUN_H

#include "repository/jobs.h"
#include "step/rehearsal.h"

/* These return a Rehearsal for each step. */
extern List *dry_run_job(const Job *job, Jsonb *params);
extern List *dry_run_statement(Jsonb *options);

#endif							/* STRIDE_JOB_DRY_RUN_DRY_RUN_H */
