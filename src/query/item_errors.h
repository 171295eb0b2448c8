/*
 * item_errors.h
 *		Pinning an error on the item that caused it.
 */
#ifndef STRIDE_QUERY_ITEM_ERRORS_H
#define STRIDE_QUERY_ITEM_ERRORS_H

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
typedef struct ItemErrors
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
} ItemErrors;

static inline bool
rejection_will_undo(const ItemErrors *item_errors)
{
	return item_errors->rejection_undoes && item_errors->rejections != NIL;
}

/*
 * Rejects an item, or raises its error if that is not allowed.  "error" must
 * live in item_errors->context.
 */
extern void reject_item(ItemErrors *item_errors, int ordinal, Phase phase, ErrorData *error);

/*
 * Runs an action that works through items and keeps item_errors->suspect current.
 * After each item that it fails on, it is called again, to go on with the
 * next.  The caller vouches that undoing a call undoes nothing of value.
 */
extern void run_rejecting_items(ItemErrors *item_errors, Phase phase, Action action, void *arg);

#endif							/* STRIDE_QUERY_ITEM_ERRORS_H */
