/*
 * tables.h
 *		Noticing the tables that a crash does not treat as it does ours.
 */
#ifndef STRIDE_TABLES_H
#define STRIDE_TABLES_H

#include "query/statement.h"
#include "repository/steps.h"
#include "step/run.h"

/* Called as a step begins.  The second says whether note_used_tables() is due again. */
extern void watch_tables(void);
extern bool met_unnoted_table(void);

/* Looks for a write to a distributed table before it is made, for the next note. */
extern void foresee_writes(Statement *statement);

/*
 * Records the unlogged tables that the current transaction has used, as an
 * object from name to whether it was written.  If it has written a foreign
 * table, the step has external effects.
 */
extern void note_used_tables(StepRun *step);

/* Only the second, for a transaction that has done no more than analyze. */
extern void note_foreign_writes(StepRun *step);

/* Fails if a crash has emptied a table that an earlier attempt's work is in. */
extern void check_unlogged_survived(const StepAttempt *attempt);

#endif							/* STRIDE_TABLES_H */
