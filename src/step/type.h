/*
 * type.h
 *		What each kind of step provides.
 */
#ifndef STRIDE_STEP_TYPE_H
#define STRIDE_STEP_TYPE_H

#include "step/run.h"

typedef struct Rehearsal Rehearsal;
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

	/* Optional: does the start of its work for a dry run, in a transaction that will be rolled back. */
	void		(*rehearse) (Rehearsal *rehearsal, StepRun *step);

	/* May it do what a rollback or a crash does not undo?  NULL means no. */
	bool		(*has_external_effects) (const StepDefinition *definition);

	/* Its partitions hold no progress, since the steps within them do, so each attempt plans anew. */
	bool		always_plans;

	/* plan() looks at the tables, so a restart plans anew unless a chunk has been committed. */
	bool		plans_from_data;

	/* It runs each statement once, so compiling one may pay. */
	bool		allows_jit;

	/* It can skip items, and replay them. */
	bool		has_items;

	/* Its reader and writer are made from one statement, so an item only names a row. */
	bool		splits_statement;
};

/* From the table in kinds/kinds.c.  For an unknown kind, the first returns NULL and the second fails. */
extern const StepType *step_type_named(const char *kind);
extern const StepType *step_type_of(const StepDefinition *step);

#endif							/* STRIDE_STEP_TYPE_H */
