/*
 * irreversible.h
 *		Keeping SQL from doing what a rollback does not undo.
 */
#ifndef STRIDE_JOB_DRY_RUN_IRREVERSIBLE_H
#define STRIDE_JOB_DRY_RUN_IRREVERSIBLE_H

#include "base/errors.h"
#include "effects/footprint.h"

/* Raises ERRCODE_STRIDE_IRREVERSIBLE just before the action would do such a thing. */
extern void run_reversibly(Action action, void *arg);

/* Within that: a new footprint, which is watched from now on, and refuses such writes. */
extern Footprint *watch_reversible_footprint(void);

#endif							/* STRIDE_JOB_DRY_RUN_IRREVERSIBLE_H */
