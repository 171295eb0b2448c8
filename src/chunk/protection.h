/*
 * protection.h
 *		What each of a step's transactions does to stay right while the world moves.
 */
#ifndef STRIDE_CHUNK_PROTECTION_H
#define STRIDE_CHUNK_PROTECTION_H

#include "chunk/pipeline.h"
#include "step/run.h"

/*
 * After step_transaction_open(): locks the step's tables and takes the snapshot.
 * If they have been altered, it rolls back and returns false, and the pipeline
 * must be opened again.
 */
extern bool protect_transaction(StepRun *step, Pipeline *pipeline);

/* The same for a transaction that it opens itself, and that writes no items. */
extern bool begin_reading(StepRun *step, Pipeline *pipeline);

/* The same at read committed, so that the reader sees all that has committed while it waited. */
extern bool begin_polling(StepRun *step, Pipeline *pipeline);

/* A pass over a whole table takes as long as it takes, whatever a chunk may.  A stop ends it. */
extern void allow_for_listing(void);

/* Does the next chunk need repeatable read? */
extern bool chunk_needs_snapshot(Pipeline *pipeline);

/*
 * Before the first "count" items of a chunk commit.  Returns false if what it has
 * shown of the step means that it must be done again.
 */
extern bool chunk_may_commit(StepRun *step, Pipeline *pipeline, const Chunk *chunk, int count);

/* After the commit, outside a transaction. */
extern void note_chunk_committed(StepRun *step, Pipeline *pipeline);

/* For a chunk that failed as it went without locks: later ones will take them. */
extern void go_back_to_locks(Pipeline *pipeline);

/* Did it fail only because we chose repeatable read for it? */
extern bool lost_to_other_writer(const StepRun *step, const Pipeline *pipeline, const ErrorData *error);

#endif							/* STRIDE_CHUNK_PROTECTION_H */
