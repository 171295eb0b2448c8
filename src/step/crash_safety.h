/*
 * crash_safety.h
 *		Noticing the tables that a crash does not treat as it does ours.
 */
#ifndef STRIDE_STEP_CRASH_SAFETY_H
#define STRIDE_STEP_CRASH_SAFETY_H

#include "query/statement.h"
#include "repository/steps.h"
#include "step/run.h"

/* Shows the next note which tables a statement will write, without running it. */
extern void foresee_writes(Statement *statement);

/*
 * Records the unlogged tables that the current transaction has used, as an
 * object from name to whether it was written.  If it has written a foreign
 * table, the step has external effects.
 */
extern void note_used_tables(StepRun *step);

/*
 * The same where it is due, for a transaction that is about to commit.  Returns
 * false if it has rolled that back instead, to record unforeseen external effects first.
 */
extern bool note_tables_for_commit(StepRun *step, bool is_first);

/* Notes only the external effects, for a transaction that has just foreseen writes. */
extern void note_foreign_writes(StepRun *step);

/* Fails if a crash has emptied a table that an earlier attempt's work is in. */
extern void check_unlogged_survived(const StepAttempt *attempt);

#endif							/* STRIDE_STEP_CRASH_SAFETY_H */
