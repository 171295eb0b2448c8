/*
 * hints.h
 *		Hints for our own names, used where they do not exist.
 */
#ifndef STRIDE_HINTS_H
#define STRIDE_HINTS_H

extern void add_usage_hint(ErrorData *error);

#endif							/* STRIDE_HINTS_H */
