/*
 * rehearsal.h
 *		What a dry run learns of one step.
 */
#ifndef STRIDE_STEP_REHEARSAL_H
#define STRIDE_STEP_REHEARSAL_H

#include "query/explain.h"
#include "step/type.h"

#define SAMPLE_ROWS 5

typedef struct Expense
{
	double		seconds;
	double		wal_bytes;
	double		growth_bytes;	/* of tables and indexes; negative if unknown */
} Expense;

struct Rehearsal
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
};

/* The clock and the WAL of this process now, and what it has spent since such a reading. */
extern Expense expense_so_far(void);
extern Expense expense_since(Expense start);

extern void rehearsal_add_plan(Rehearsal *rehearsal, const char *heading, Statement *statement);

/* A RowCallback that adds to the sample of the Rehearsal in "arg". */
extern bool rehearsal_add_row(TupleTableSlot *row, void *arg);

#endif							/* STRIDE_STEP_REHEARSAL_H */
