/*
 * hints.h
 *		Hints for our own names, used where they do not exist.
 */
#ifndef STRIDE_BASE_HINTS_H
#define STRIDE_BASE_HINTS_H

/* Marks the error of a function that works only inside a job. */
#define NOT_IN_JOB_HINT "It is for the SQL that a job runs."

extern void add_usage_hint(ErrorData *error);

#endif							/* STRIDE_BASE_HINTS_H */
