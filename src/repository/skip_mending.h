/*
 * skip_mending.h
 *		Amending and dismissing the record of one skipped item.
 */
#ifndef STRIDE_REPOSITORY_SKIP_MENDING_H
#define STRIDE_REPOSITORY_SKIP_MENDING_H

#include "utils/jsonb.h"

typedef struct SkipState
{
	int64		id;
	int64		job_id;
	int64		instance_id;
	const char *step_kind;
	Jsonb	   *item;			/* NULL if it could not be read */
	bool		has_line;
	const char *outcome;		/* set by skip_lock(); NULL if it has none */
} SkipState;

/* NULL, or false, if it does not exist. */
extern SkipState *skip_find(int64 id);
extern bool skip_lock(SkipState *skip);

/* Either may be NULL.  The item's members add to those of earlier calls.  A dismissed item awaits a replay again. */
extern void skip_amend(const SkipState *skip, const char *line, Jsonb *item);
extern void skip_dismiss(const SkipState *skip);

#endif							/* STRIDE_REPOSITORY_SKIP_MENDING_H */
