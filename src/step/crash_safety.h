/*
 * crash_safety.h
 *		Noticing the tables that a crash does not treat as it does ours.
 */
#ifndef STRIDE_STEP_CRASH_SAFETY_H
#define STRIDE_STEP_CRASH_SAFETY_H

#include "query/statement.h"
#include "repository/steps.h"
#include "step/run.h"

/* Is note_used_tables() due again? */
extern bool met_unnoted_table(const StepRun *step);

/* Shows the next note which tables a statement will write, without running it. */
extern void foresee_writes(Statement *statement);

/*
 * Records the unlogged tables that the current transaction has used, as an
 * object from name to whether it was written.  If it has written a foreign
 * table, the step has external effects.
 */
extern void note_used_tables(StepRun *step);

/* Notes only the external effects, for a transaction that has just foreseen writes. */
extern void note_foreign_writes(StepRun *step);

/* Fails if a crash has emptied a table that an earlier attempt's work is in. */
extern void check_unlogged_survived(const StepAttempt *attempt);

#endif							/* STRIDE_STEP_CRASH_SAFETY_H */
