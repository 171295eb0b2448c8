/*
 * pacer.h
 *		How large a step's chunks are, and when the next may start.
 */
#ifndef STRIDE_PACER_H
#define STRIDE_PACER_H

#include "item/chunk.h"
#include "step/run.h"

typedef struct Pacer Pacer;

/* One for each worker on a step, in the step's memory context. */
extern Pacer *step_pacer(StepRun *step);

/* Waits, outside a transaction, for the throttles.  False if the job is to stop. */
extern bool pacer_wait(Pacer *pacer);

/* An empty chunk of the size that is due. */
extern Chunk *pacer_make_chunk(Pacer *pacer);
extern bool pacer_is_adaptive(const Pacer *pacer);

extern void pacer_note_commit(Pacer *pacer, const Chunk *chunk, int committed, bool was_cut_short,
							  double elapsed_ms);

/* After a chunk of so many items has failed.  False if it cannot be smaller. */
extern bool pacer_shrink(Pacer *pacer, int failed_items);

#endif							/* STRIDE_PACER_H */
