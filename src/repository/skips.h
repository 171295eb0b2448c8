/*
 * skips.h
 *		The stored records of skipped items.
 */
#ifndef STRIDE_REPOSITORY_SKIPS_H
#define STRIDE_REPOSITORY_SKIPS_H

#include "repository/partitions.h"

/* In SQL: the skips of a partition's row that count against the limit. */
#define COUNTED_SKIPS "read_skip_count + process_skip_count + write_skip_count - exempt_skip_count"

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

#endif							/* STRIDE_REPOSITORY_SKIPS_H */
