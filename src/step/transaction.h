/*
 * transaction.h
 *		A step's transactions, and the progress that they record.
 */
#ifndef STRIDE_STEP_TRANSACTION_H
#define STRIDE_STEP_TRANSACTION_H

#include "step/run.h"

/* Of one transaction; 0 for none. */
extern int64 step_timeout_ms(const StepRun *step);

/* A transaction block with the step's isolation level and timeout, and a snapshot. */
extern void step_transaction_begin(StepRun *step);

/* The same without the snapshot, which the caller pushes once it has taken its locks. */
extern void step_transaction_open(StepRun *step, bool needs_repeatable_read);
extern void step_transaction_open_at(StepRun *step, int isolation);

/* Saves "added" and a checkpoint, which may be NULL to keep the last. */
extern void step_save_progress(StepRun *step, Jsonb *checkpoint, bool completes);
extern void step_transaction_commit(StepRun *step);

/* Makes durable all that has been committed, whatever the step's setting. */
extern void step_transaction_commit_durably(StepRun *step);

/* For work that has committed by itself.  The exit code may be NULL. */
extern void step_complete_partition(StepRun *step, const char *exit_code);

#endif							/* STRIDE_STEP_TRANSACTION_H */
