/*
 * marks.h
 *		Where incremental steps stand.
 *
 * A mark belongs to a job, a step's name, and the values of the parameters that
 * the step's reader uses.  It outlives instances and definitions, and goes only
 * with its job.  The row's "value" is for a reader with one key; a reader of
 * files has a row for each in stride.loaded_file.
 */
#ifndef STRIDE_REPOSITORY_MARKS_H
#define STRIDE_REPOSITORY_MARKS_H

#include "utils/jsonb.h"

/* Returns the mark's id, after creating it if need be.  "params" is an object of texts. */
extern int64 mark_ensure(int64 job_id, const char *step_name, Jsonb *params);

extern void marks_delete_job(int64 job_id);

#endif							/* STRIDE_REPOSITORY_MARKS_H */
