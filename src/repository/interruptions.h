/*
 * interruptions.h
 *		What the tables say of an execution that has lost its workers.
 */
#ifndef STRIDE_REPOSITORY_INTERRUPTIONS_H
#define STRIDE_REPOSITORY_INTERRUPTIONS_H

#include "repository/executions.h"

/* All of these cover the executions of its job steps too. */

/* Why it was already held, or NULL. */
extern char *interrupted_hold(int64 execution_id);

/* The name of an unfinished step that has external effects, or NULL. */
extern char *interrupted_external_step(int64 execution_id);

/* Did it commit any work that its instance had not done before? */
extern bool execution_made_progress(int64 execution_id);

/* Ends it, with all that was running within it. */
extern void end_interrupted_execution(int64 execution_id, const Outcome *outcome, const char *held);

/* The ids (TransactionId, as OIDs) of this database's prepared transactions. */
extern List *prepared_transactions(void);

#endif							/* STRIDE_REPOSITORY_INTERRUPTIONS_H */
