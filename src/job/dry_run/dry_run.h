/*
 * dry_run.h
 *		Rehearsing a job in the caller's session, and undoing all of it.
 */
#ifndef STRIDE_JOB_DRY_RUN_DRY_RUN_H
#define STRIDE_JOB_DRY_RUN_DRY_RUN_H

#include "job/dry_run/projection.h"
#include "query/explain.h"
#include "repository/jobs.h"
#include "step/run.h"

#define SAMPLE_ROWS 5

typedef struct Rehearsal
{
	const StepDefinition *step;
	bool		has_run;
	const char *note;			/* what was left out, and why */
	ErrorData  *error;

	const char *way;
	PlanReport	plans;
	List	   *index_names;
	List	   *sample;			/* of objects (Jsonb) */
	Counters	counts;

	/* For the whole step; "scale" is that over the part that ran, or negative if unknown. */
	double		scale;
	Expense		projected;
} Rehearsal;

/* These return a Rehearsal for each step. */
extern List *dry_run_job(const Job *job, Jsonb *params);
extern List *dry_run_statement(Jsonb *options);

extern void rehearsal_add_plan(Rehearsal *rehearsal, const char *heading, Statement *statement);

/* A RowCallback that adds to the sample of the Rehearsal in "arg". */
extern bool rehearsal_add_row(TupleTableSlot *row, void *arg);

/*
 * These run the step in the caller's transaction, which must be rolled back,
 * and fill in the rehearsal as they go.
 */
extern void rehearse_chunk(Rehearsal *rehearsal, StepRun *step);
extern void rehearse_tasklet(Rehearsal *rehearsal, StepRun *step);
extern void rehearse_decider(Rehearsal *rehearsal, StepRun *step);

#endif							/* STRIDE_JOB_DRY_RUN_DRY_RUN_H */
