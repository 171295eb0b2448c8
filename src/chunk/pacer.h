/*
 * pacer.h
 *		How large a step's chunks are, and how long one may take.
 */
#ifndef STRIDE_CHUNK_PACER_H
#define STRIDE_CHUNK_PACER_H

#include "chunk/buffer.h"
#include "chunk/throttle.h"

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

/* One for each worker on a step, in the step's memory context. */
typedef struct Pacer
{
	StepRun    *step;
	Tuning		tuning;
	Throttle   *throttle;

	/* The rest is pacer.c's own. */
	int64		target_ms;
	double		aim_ms;			/* the target, or more for a high fixed cost */
	int			size;			/* of the next chunk, before the caps */
	Size		bytes;			/* at which an adaptive chunk ends */
	bool		is_guess;		/* no chunk has yet shown what an item takes */
	int			locked_within;	/* one of so many next items is locked; or 0 */

	/* What a chunk takes whatever its size, and the last chunk that showed it. */
	double		fixed_ms;
	int			probe_items;
	double		probe_ms;

	/* What the last chunk took, if a smaller one was not to be had; or 0. */
	double		least_ms;
} Pacer;

extern Pacer *step_pacer(StepRun *step);

/* Outside a transaction: takes up what stride.tune() has changed, and says whether it has. */
extern bool pacer_retune(Pacer *pacer);

/* An empty chunk of the size that is due. */
extern Chunk *pacer_make_chunk(Pacer *pacer, bool syncs_files);
extern bool pacer_is_adaptive(const Pacer *pacer);

/* Has the watchdog give up the running chunk if it takes far too long from now, and could be smaller. */
extern void pacer_limit_time(const Pacer *pacer);

extern void pacer_note_commit(Pacer *pacer, const Chunk *chunk, int committed, bool was_cut_short,
							  double elapsed_ms);

/* If the limit on bytes has ended this chunk, the next may have twice as many. */
extern void pacer_allow_more_bytes(Pacer *pacer, const Chunk *chunk);

/* For a chunk whose items were grouped into so many rows.  The next may well write them all again, so it should be larger. */
extern void pacer_note_totals(Pacer *pacer, const Chunk *chunk, int64 totals);

/* After a chunk of so many items has failed, or 0 if it had not been read.  False if it cannot be smaller. */
extern bool pacer_shrink(Pacer *pacer, int failed_items);

/* The same, if one of the items is locked: chunks are halved until they have passed it. */
extern bool pacer_narrow(Pacer *pacer, int failed_items);

#endif							/* STRIDE_CHUNK_PACER_H */
