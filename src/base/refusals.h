/*
 * refusals.h
 *		Errors for bad arguments and options.
 */
#ifndef STRIDE_BASE_REFUSALS_H
#define STRIDE_BASE_REFUSALS_H

#include "compat.h"

pg_noreturn extern void report_null_argument(const char *name);

/* "requirement" completes the sentence, as in "must be positive". */
pg_noreturn extern void report_invalid_option(const char *name, const char *requirement);

/* Returns the value of an option, or refuses it.  "unit" follows the numbers in the message. */
extern int64 require_range(const char *option, int64 value, int64 minimum, int64 maximum, const char *unit);

#endif							/* STRIDE_BASE_REFUSALS_H */
