/*
 * type.h
 *		What each kind of step provides.
 */
#ifndef STRIDE_STEP_TYPE_H
#define STRIDE_STEP_TYPE_H

#include "step/run.h"

typedef struct StepCheck StepCheck;

struct StepType
{
	const char *kind;

	/* Refuses, at definition, what can be seen to be wrong. */
	void		(*check) (StepCheck *check);

	/*
	 * Runs once for a step's work, in a transaction, and returns the
	 * Partitions to store.  Without it, a step has one empty partition.
	 */
	List	   *(*plan) (StepRun *step);

	/*
	 * Runs step->partition.  It is called outside a transaction, and raises an
	 * error to fail.  Returns STRIDE_STOPPED, or STRIDE_COMPLETED once
	 * step_save_progress() has recorded that with the last of the work; or
	 * STRIDE_STARTING, to hand the partition back.  A step has one worker
	 * until this calls step_recruit().
	 */
	Status		(*run) (StepRun *step);

	/*
	 * Optional: no attempt will go on with step->partition, which is unfinished.
	 * It is called in a transaction, as the job's owner, and may not be in a worker.
	 */
	void		(*abandon) (StepRun *step);

	/* May it do what a rollback or a crash does not undo?  NULL means no. */
	bool		(*has_external_effects) (const StepDefinition *definition);

	/* Its partitions keep their own progress, so each attempt plans anew. */
	bool		always_plans;

	/* What plan() stores depends on the tables of the moment, and only its chunks count as work done. */
	bool		plans_from_data;

	/* It runs each statement once, so compiling one may pay. */
	bool		allows_jit;
};

#endif							/* STRIDE_STEP_TYPE_H */
