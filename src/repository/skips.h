/*
 * skips.h
 *		The stored records of skipped items.
 */
#ifndef STRIDE_REPOSITORY_SKIPS_H
#define STRIDE_REPOSITORY_SKIPS_H

#include "repository/partitions.h"

/* In SQL: the skips of a partition's row, and those of them that count against the limit. */
#define ALL_SKIPS "read_skip_count + process_skip_count + write_skip_count"
#define COUNTED_SKIPS ALL_SKIPS " - exempt_skip_count"

/* Absent values are NULL or 0. */
typedef struct SkipRecord
{
	const char *phase;
	Jsonb	   *item;
	Jsonb	   *locator;
	const char *file;
	int64		line_number;
	const char *raw_line;
	const ErrorData *error;
} SkipRecord;

/* "count" is at least 1. */
extern void skips_store(const Partition *partition, int64 job_id, const SkipRecord *records, int count);

/* The committed skips that count against a step's limit, over all its attempts. */
extern int64 skips_used(int64 step_id);

/* Keeps the step's other workers from committing skips until we have ended. */
extern void skips_lock(int64 step_id);

/* What amending or dismissing one record needs to know of it. */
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

#endif							/* STRIDE_REPOSITORY_SKIPS_H */
