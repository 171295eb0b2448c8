/*
 * pacer.h
 *		How large a step's chunks are, and when the next may start.
 */
#ifndef STRIDE_CHUNK_PACER_H
#define STRIDE_CHUNK_PACER_H

#include "chunk/buffer.h"
#include "step/run.h"

/*
 * An adaptive chunk aims at this.  A session that waits for one of its rows
 * waits no longer than a slow query would take, and well within the second
 * after which deadlocks are looked for; yet a chunk's fixed cost, some tens of
 * microseconds, is lost in it.
 */
#define TARGET_CHUNK_MS		200

/* Small, since nothing is known yet of how slow an item is. */
#define FIRST_CHUNK_ITEMS	100

/* An adaptive chunk stays within the processor's cache; a fixed one only within reason. */
#define ADAPTIVE_CHUNK_BYTES	((Size) 1024 * 1024)
#define FIXED_CHUNK_BYTES		((Size) 32 * 1024 * 1024)

typedef struct Pacer Pacer;

/* One for each worker on a step, in the step's memory context. */
extern Pacer *step_pacer(StepRun *step);

/* Waits, outside a transaction, for the throttles.  False if the job is to stop. */
extern bool pacer_wait(Pacer *pacer);

/* An empty chunk of the size that is due. */
extern Chunk *pacer_make_chunk(Pacer *pacer, bool syncs_files);
extern bool pacer_is_adaptive(const Pacer *pacer);

extern void pacer_note_commit(Pacer *pacer, const Chunk *chunk, int committed, bool was_cut_short,
							  double elapsed_ms);

/* After a chunk of so many items has failed.  False if it cannot be smaller. */
extern bool pacer_shrink(Pacer *pacer, int failed_items);

#endif							/* STRIDE_CHUNK_PACER_H */
