/*
 * blame.h
 *		Pinning an error on the item that caused it.
 */
#ifndef STRIDE_BLAME_H
#define STRIDE_BLAME_H

#include "base/errors.h"

typedef enum Phase
{
	PHASE_READ,
	PHASE_PROCESS,
	PHASE_WRITE
} Phase;

typedef struct Rejection
{
	int			ordinal;
	Phase		phase;
	ErrorData  *error;
} Rejection;

/* What one attempt at some items has learned about bad ones. */
typedef struct Blame
{
	/* Ordinal of the item in hand, or -1: a guess at whom an error belongs to. */
	int			suspect;

	/*
	 * Says whether an item with this error may be rejected and left out, in
	 * place of raising the error.  NULL if none may.
	 */
	bool		(*may_reject) (int sqlerrcode, const void *policy);
	const void *policy;

	/* A rejection will undo this attempt, so writing on after one is wasted. */
	bool		rejection_undoes;

	/* Once a unique key has been violated, it pays to look for each before inserting. */
	int64		duplicates_met;

	List	   *rejections;
	MemoryContext context;		/* of the rejections and their errors */
} Blame;

static inline bool
blame_will_undo(const Blame *blame)
{
	return blame->rejection_undoes && blame->rejections != NIL;
}

/*
 * Rejects an item, or raises its error if that is not allowed.  "error" must
 * live in blame->context.
 */
extern void blame_reject(Blame *blame, int ordinal, Phase phase, ErrorData *error);

/*
 * Runs an action that works through items and keeps blame->suspect current.
 * After each item that it fails on, it is called again, to go on with the
 * next.  The caller vouches that undoing a call undoes nothing of value.
 */
extern void blame_screen(Blame *blame, Phase phase, Action action, void *arg);

#endif							/* STRIDE_BLAME_H */
