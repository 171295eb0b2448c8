/*
 * catch_up.h
 *		Running the missing instances of a dated job, one after another.
 */
#ifndef STRIDE_JOB_CATCH_UP_H
#define STRIDE_JOB_CATCH_UP_H

#include "repository/executions.h"
#include "repository/jobs.h"

/* "arguments" are those of stride.catch_up().  Returns the execution that runs first, or 0 if none is missing. */
extern int64 catch_up_begin(const Job *job, Jsonb *arguments);

/* In the transaction that records the completion of an execution that has a plan. */
extern void catch_up_go_on(const Execution *completed);

/* Why the series could not go on after a completed execution, or NULL. */
extern ErrorData *catch_up_error(const Execution *execution);

#endif							/* STRIDE_JOB_CATCH_UP_H */
