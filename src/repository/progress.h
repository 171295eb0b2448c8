/*
 * progress.h
 *		An execution's progress, in words.
 */
#ifndef STRIDE_REPOSITORY_PROGRESS_H
#define STRIDE_REPOSITORY_PROGRESS_H

#include "nodes/pg_list.h"

/* A line for each of its rows in the progress view. */
extern List *progress_lines(int64 execution_id);

/* A sentence for each step that has begun, or NULL if none has. */
extern char *progress_of_instance(int64 instance_id);

#endif							/* STRIDE_REPOSITORY_PROGRESS_H */
