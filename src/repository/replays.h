/*
 * replays.h
 *		The skipped items that await a replay, and what became of them.
 */
#ifndef STRIDE_REPOSITORY_REPLAYS_H
#define STRIDE_REPOSITORY_REPLAYS_H

#include "repository/partitions.h"

/* Absent values are NULL or 0. */
typedef struct SkippedItem
{
	int64		id;
	Jsonb	   *item;
	Jsonb	   *locator;
	const char *file;
	int64		line_number;
	const char *raw_line;
	Jsonb	   *amendment;		/* columns that replace those read again */
} SkippedItem;

/* Some of the skips of one partition of one attempt at a step. */
typedef struct SkipRange
{
	int64		step_id;
	int			partition;
	int64		after_id;
	int64		last_id;
} SkipRange;

typedef enum ReplayOutcome
{
	REPLAY_PROCESSED,
	REPLAY_GONE,
	REPLAY_FAILED				/* it still awaits a replay */
} ReplayOutcome;

typedef struct ReplayResult
{
	ReplayOutcome outcome;
	const ErrorData *error;		/* if it failed */
} ReplayResult;

/* The id of an instance's replay that has not ended, or 0. */
extern int64 replay_running(int64 instance_id);

/* The number of an instance's skips that await a replay. */
extern int64 skips_outstanding(int64 instance_id);

/* The names of the steps that have skips to replay, as String nodes. */
extern List *replay_step_names(int64 instance_id);

/* A Partition, with its values, for each that has skips to replay; "total" gets their number. */
extern List *replay_partitions(int64 instance_id, const char *step_name, double *total);
extern SkipRange replay_range(Jsonb *bounds);

/* The bounds of the partition that skipped the items. */
extern Jsonb *replay_original_bounds(Jsonb *bounds);

/* The first SkippedItems of a range that await a replay, locked against any other. */
extern List *replay_lock_next(const SkipRange *range, int limit);

/* Gives one result to all in a range that await a replay. */
extern void replay_record(const SkipRange *range, int64 execution_id, ReplayResult result);

#endif							/* STRIDE_REPOSITORY_REPLAYS_H */
