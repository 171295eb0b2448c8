/*
 * alter.h
 *		Giving a job another owner or another name.
 */
#ifndef STRIDE_JOB_ALTER_H
#define STRIDE_JOB_ALTER_H

#include "repository/jobs.h"

/* The job is locked exclusively.  What is NULL stays as it is. */
extern void job_alter(Job *job, const char *owner, const char *name);

#endif							/* STRIDE_JOB_ALTER_H */
