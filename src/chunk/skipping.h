/*
 * skipping.h
 *		Writing the good items of a chunk, and pinning errors on the bad ones.
 */
#ifndef STRIDE_CHUNK_SKIPPING_H
#define STRIDE_CHUNK_SKIPPING_H

#include "chunk/pipeline.h"
#include "step/run.h"

/* What a worker has learned from the chunks so far.  Starts zeroed. */
typedef struct SkipHistory
{
	int			failures;
	double		usual_gap;		/* items between two failures */
	int64		since_failure;
	int64		duplicates_met;
	double		ms_per_item;
	bool		knows_side_effects;
	bool		has_side_effects;	/* in the pipeline, such as locks */
} SkipHistory;

typedef struct Skipping
{
	/* Set by the caller; the rest starts zeroed. */
	StepRun    *step;
	Pipeline   *pipeline;
	SkipHistory *history;
	Chunk	   *chunk;
	int			end;			/* how many of its items to take */
	int			retries;		/* of this chunk, so far */
	TimestampTz deadline;		/* take no more items after this; 0 for none */

	/* Only find the first item that fails.  The caller will roll back. */
	bool		diagnosing;

	/* The results.  What became of the settled items is in step->added. */
	int			settled;		/* how many items have been written or skipped */
	Rejection **verdicts;		/* why each item is bad, by ordinal; NULL if none is */
	Rejection  *failure;		/* the item that the step is to fail on */
	int64		skips_allowed;	/* at least, when it last looked */

	/* Kept current for whoever catches an error. */
	ItemErrors	item_errors;
	Phase		phase;

	ChunkItem  *unmarked;		/* room for the items of an attempt that have no verdict */
	int			bad_groups;
	int			subtransactions;
	bool		errors_have_items;	/* the pipeline has run on no items without an error */
	bool		fires_deferred; /* a window fires deferred triggers for good, rather than on trial */
} Skipping;

/* The readable items of a group that has an unreadable one count as read. */
static inline Phase
skip_phase(const ChunkItem *item, const Rejection *verdict)
{
	if (item->values == NULL)
		return PHASE_READ;
	return verdict->phase == PHASE_READ ? PHASE_PROCESS : verdict->phase;
}

extern bool policy_drops_items(const FaultPolicy *policy);

/* Raises the error that a commit would, and leaves the checks pending. */
extern void check_deferred_constraints(void);

/* Writes the chunk, or its first part.  Raises any error that no item can be skipped for. */
extern void run_with_skipping(Skipping *skipping);

#endif							/* STRIDE_CHUNK_SKIPPING_H */
