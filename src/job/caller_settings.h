/*
 * caller_settings.h
 *		The settings that a one-off job takes over from its caller's session.
 */
#ifndef STRIDE_JOB_CALLER_SETTINGS_H
#define STRIDE_JOB_CALLER_SETTINGS_H

#include "utils/jsonb.h"

/* An object of those that this session has, and a worker would not. */
extern Jsonb *caller_settings_capture(void);

/*
 * The name of a setting that this session has given another value than a run
 * was launched with, so that the run would not have this call's result; or NULL.
 */
extern char *caller_settings_conflict(Jsonb *present, Jsonb *launched);

#endif							/* STRIDE_JOB_CALLER_SETTINGS_H */
