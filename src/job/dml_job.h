/*
 * dml_job.h
 *		Jobs of one dml step, which their statement names.
 */
#ifndef STRIDE_JOB_DML_JOB_H
#define STRIDE_JOB_DML_JOB_H

#include "repository/jobs.h"

/* "options" are the step's, less its name and kind. */
extern Job *dml_job_define(const char *name, Jsonb *options);

/* Joins, resumes or begins the statement's job; returns the execution's id. */
extern int64 dml_job_launch(Jsonb *options);

#endif							/* STRIDE_JOB_DML_JOB_H */
