/*
 * one_off.h
 *		Jobs of one step, which a single call defines and launches.
 */
#ifndef STRIDE_JOB_ONE_OFF_H
#define STRIDE_JOB_ONE_OFF_H

#include "job/work.h"
#include "repository/jobs.h"

typedef struct OneOff
{
	const char *kind;			/* names its step, and begins a default name */
	Jsonb	   *step;			/* as a constructor would return it, with the job's name, max_runtime and stop_at */
	const char *title;			/* the start of this is shown if the job has no name */

	/* Says what a step of this kind does.  It is called under the step's search path. */
	void		(*describe) (Work *work, Jsonb *step);
} OneOff;

/* In one_off_kinds.c.  "arguments" are those of start_dml() and start_load(). */
extern OneOff *statement_as_one_off(Jsonb *arguments);
extern OneOff *load_as_one_off(Jsonb *arguments);

/* Starts, joins or resumes the job, and returns its execution. */
extern int64 one_off_launch(const OneOff *one_off);

/* Only defines the job, under the given name. */
extern Job *one_off_define(const OneOff *one_off, const char *name);

#endif							/* STRIDE_JOB_ONE_OFF_H */
