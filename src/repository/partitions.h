/*
 * partitions.h
 *		The stored parts of a step, with their checkpoints and counters.
 */
#ifndef STRIDE_REPOSITORY_PARTITIONS_H
#define STRIDE_REPOSITORY_PARTITIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "base/status.h"

typedef enum Counter
{
	COUNT_READ,
	COUNT_WRITE,
	COUNT_FILTER,
	COUNT_READ_SKIP,			/* these three are in the order of Phase */
	COUNT_PROCESS_SKIP,
	COUNT_WRITE_SKIP,
	COUNT_EXEMPT_SKIP,
	COUNT_AFFECTED,
	COUNT_COMMIT,
	COUNT_ROLLBACK,
	COUNT_RETRY,
	COUNT_READ_US,				/* microseconds */
	COUNT_WRITE_US,
	COUNT_WAIT_US,
	COUNT_WAL_BYTES
} Counter;

#define COUNTER_COUNT (COUNT_WAL_BYTES + 1)

typedef struct Counters
{
	int64		n[COUNTER_COUNT];
} Counters;

extern const char *const counter_columns[COUNTER_COUNT];

extern void counters_add(Counters *sum, const Counters *more);

static inline int64
counters_skips(const Counters *counts)
{
	return counts->n[COUNT_READ_SKIP] + counts->n[COUNT_PROCESS_SKIP] + counts->n[COUNT_WRITE_SKIP];
}

/* Those that count against the skip limit. */
static inline int64
counters_counted_skips(const Counters *counts)
{
	return counters_skips(counts) - counts->n[COUNT_EXEMPT_SKIP];
}

typedef struct Partition
{
	int64		step_id;
	int			number;			/* from 1 */
	Jsonb	   *params;			/* its row of the partitioner, or NULL */
	Jsonb	   *bounds;
	Jsonb	   *checkpoint;		/* as it was when claimed */
	Counters	counters;		/* committed, but for rollbacks, retries, times and WAL */
	bool		has_context;	/* of its own, rather than the step's */
} Partition;

extern Partition *partition_create(Jsonb *params, Jsonb *bounds);

extern void partitions_store(int64 step_id, int64 job_id, List *partitions);

/* Stores more parts (their bounds) for a step that has been planned. */
extern void partitions_add(int64 step_id, List *bounds);

/* How many wait for a worker, up to MAX_STEP_WORKERS. */
extern int	partitions_count_unclaimed(int64 step_id);

/* Gives a new attempt the unfinished partitions of an earlier one. */
extern void partitions_inherit(int64 step_id, int64 earlier_step_id);

/* Marks the next partition after a number as started; NULL if there is none. */
extern Partition *partition_claim(int64 step_id, int after);
extern Partition *partition_find(int64 step_id, int number);

/*
 * Those that no attempt has completed, each from the attempt that made its
 * checkpoint: of a step, or all if that is NULL, from a visit on.
 */
extern List *partitions_unfinished(int64 instance_id, const char *step_name, int64 visit);

/* Has the step too few for so many workers, and could what remains of this one become several? */
extern bool partition_should_be_cut(const Partition *partition, int workers);

/* Once for every chunk, without SQL.  A NULL checkpoint keeps the stored one. */
extern void checkpoint_save(Partition *partition, const Counters *counters, Jsonb *checkpoint, bool completes);

extern void partition_set_bounds(const Partition *partition, Jsonb *bounds);

/* Ends a partition that did not complete.  With STRIDE_STARTING, another worker may claim it; STRIDE_STARTED keeps the claim. */
extern void partition_end(const Partition *partition, const Outcome *outcome);

/* Stops those that no worker has claimed. */
extern void partitions_stop_unclaimed(int64 step_id);

/* The worst status of a step's partitions, and the first error. */
extern Outcome partitions_outcome(int64 step_id);

#endif							/* STRIDE_REPOSITORY_PARTITIONS_H */
