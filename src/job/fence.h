/*
 * fence.h
 *		Keeping SQL from doing what a rollback does not undo.
 */
#ifndef STRIDE_FENCE_H
#define STRIDE_FENCE_H

#include "base/errors.h"

/* Raises ERRCODE_STRIDE_IRREVERSIBLE just before the action would do such a thing. */
extern void run_fenced(Action action, void *arg);

#endif							/* STRIDE_FENCE_H */
