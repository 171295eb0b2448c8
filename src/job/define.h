/*
 * define.h
 *		Creating, replacing, finding, altering and dropping jobs.
 */
#ifndef STRIDE_JOB_DEFINE_H
#define STRIDE_JOB_DEFINE_H

#include "repository/instances.h"
#include "repository/jobs.h"
#include "step/type.h"

/* "arguments" are those of define_job.  Returns the job. */
extern Job *job_define(Jsonb *arguments);

/* In alter.c.  The job is locked exclusively.  What is NULL stays as it is. */
extern void job_alter(Job *job, const char *owner, const char *name);
extern void job_drop(const Job *job);

/* These raise an error unless the current role has the rights of the job's owner. */
extern Job *require_job(const char *name, JobLock lock);
extern void require_job_owner(const Job *job);

/* For messages: the title of a one-off job that was given no name, and otherwise the name. */
extern const char *job_shown_name(const Job *job);

extern JobDefinition *job_load_definition(int64 definition_id);

/* Fills in a JobRun from its execution, but for the parameters, and returns its instance. */
extern Instance *job_run_load(JobRun *job);

/* Raises an error if the server would not let a worker connect as that role. */
extern void check_can_own_jobs(Oid role);

#endif							/* STRIDE_JOB_DEFINE_H */
