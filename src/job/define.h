/*
 * define.h
 *		Creating, replacing, finding and dropping jobs.
 */
#ifndef STRIDE_JOB_DEFINE_H
#define STRIDE_JOB_DEFINE_H

#include "definition/definition.h"
#include "repository/jobs.h"

/* "arguments" are those of define_job.  Returns the job. */
extern Job *job_define(Jsonb *arguments);
extern void job_drop(const Job *job);

/* These raise an error unless the current role has the rights of the job's owner. */
extern Job *require_job(const char *name, JobLock lock);
extern void require_job_owner(const Job *job);

extern JobDefinition *job_load_definition(int64 definition_id);

#endif							/* STRIDE_JOB_DEFINE_H */
