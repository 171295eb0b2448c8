/*
 * partitions.c
 *		The stored parts of a step.
 */
#include "postgres.h"

#include "base/errors.h"
#include "pg_stride.h"
#include "repository/partitions.h"
#include "repository/store.h"

#define PARTITION_COLUMNS "*, context IS NOT NULL AS has_context"

const char *const counter_columns[COUNTER_COUNT] = {
	"read_count", "write_count", "filter_count",
	"read_skip_count", "process_skip_count", "write_skip_count", "exempt_skip_count",
	"affected_count", "commit_count", "rollback_count", "retry_count",
	"read_us", "write_us", "wait_us", "wal_bytes"
};

void
counters_add(Counters *sum, const Counters *more)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		sum->n[i] += more->n[i];
}

Partition *
partition_create(Jsonb *params, Jsonb *bounds)
{
	Partition  *partition = palloc0(sizeof(Partition));

	partition->params = params;
	partition->bounds = bounds;
	return partition;
}

/* Unless a partition is the step's only one, it gets a context of its own, which starts as its partitioner's row. */
void
partitions_store(int64 step_id, int64 job_id, List *partitions)
{
	int			number = 0;

	foreach_ptr(Partition, partition, partitions)
		STORE("INSERT INTO stride.partition_execution"
			  "  (step_execution_id, number, job_id, params, bounds, context) "
			  "VALUES ($1, $2, $3, $4, $5, coalesce($4, CASE WHEN $6 THEN jsonb '{}' END))",
			  ARG_INT(step_id), ARG_INT(++number), ARG_INT(job_id), arg_json(partition->params),
			  arg_json(partition->bounds), ARG_BOOL(list_length(partitions) > 1));
}

/* A restart copies only the unfinished partitions, so a new number must be above those of the earlier attempts too. */
void
partitions_add(int64 step_id, List *bounds)
{
	Rows	   *step = STORE("SELECT job_id, instance_id, step_name, coalesce(resumes, id) AS first_id "
							 "FROM stride.step_execution WHERE id = $1 FOR NO KEY UPDATE", ARG_INT(step_id));
	int64		number = row_int(STORE("SELECT max(number) FROM stride.step_execution s "
									   "JOIN stride.partition_execution ON step_execution_id = s.id "
									   "WHERE instance_id = $1 AND step_name = $2 AND s.id >= $3",
									   ARG_INT(row_int(step, 0, "instance_id")),
									   arg_text(row_text(step, 0, "step_name")),
									   ARG_INT(row_int(step, 0, "first_id"))),
								 0, "max");

	foreach_ptr(Jsonb, part, bounds)
		STORE("INSERT INTO stride.partition_execution (step_execution_id, number, job_id, bounds, context) "
			  "VALUES ($1, $2, $3, $4, '{}')",
			  ARG_INT(step_id), ARG_INT(++number), ARG_INT(row_int(step, 0, "job_id")), arg_json(part));
}

int
partitions_count_unclaimed(int64 step_id)
{
	return (int) STORE("SELECT FROM stride.partition_execution "
					   "WHERE step_execution_id = $1 AND status = 'STARTING' LIMIT $2",
					   ARG_INT(step_id), ARG_INT(MAX_STEP_WORKERS))->count;
}

/* A step's only partition is not cut once it has state in the step's context, since each piece would go on from that. */
bool
partition_should_be_cut(const Partition *partition, int workers)
{
	return STORE("SELECT FROM stride.step_execution WHERE id = $1 AND ($2 OR context = '{}') AND $3 > ("
				 "  SELECT count(*) FROM stride.partition_execution"
				 "  WHERE step_execution_id = $1 AND status IN ('STARTING', 'STARTED'))",
				 ARG_INT(partition->step_id), ARG_BOOL(partition->has_context), ARG_INT(workers))->count > 0;
}

void
partitions_inherit(int64 step_id, int64 earlier_step_id)
{
	STORE("INSERT INTO stride.partition_execution"
		  "  (step_execution_id, number, job_id, params, bounds, checkpoint, context) "
		  "SELECT $1, number, job_id, params, bounds, checkpoint, context "
		  "FROM stride.partition_execution "
		  "WHERE step_execution_id = $2 AND status <> 'COMPLETED'",
		  ARG_INT(step_id), ARG_INT(earlier_step_id));
}

static Partition *
partition_from_row(const Rows *rows, uint64 row)
{
	Partition  *partition = partition_create(row_json(rows, row, "params"), row_json(rows, row, "bounds"));

	partition->step_id = row_int(rows, row, "step_execution_id");
	partition->number = (int) row_int(rows, row, "number");
	partition->checkpoint = row_json(rows, row, "checkpoint");
	partition->has_context = row_bool(rows, row, "has_context");
	for (int i = 0; i < COUNTER_COUNT; i++)
		partition->counters.n[i] = row_int(rows, row, counter_columns[i]);
	return partition;
}

Partition *
partition_claim(int64 step_id, int after)
{
	Rows	   *rows = STORE("UPDATE stride.partition_execution "
							 "SET status = 'STARTED', started_at = coalesce(started_at, clock_timestamp()) "
							 "WHERE step_execution_id = $1 AND number = ("
							 "  SELECT number FROM stride.partition_execution"
							 "  WHERE step_execution_id = $1 AND number > $2 AND status = 'STARTING'"
							 "  ORDER BY number LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) "
							 "RETURNING " PARTITION_COLUMNS,
							 ARG_INT(step_id), ARG_INT(after));

	return rows->count > 0 ? partition_from_row(rows, 0) : NULL;
}

Partition *
partition_find(int64 step_id, int number)
{
	return partition_from_row(STORE("SELECT " PARTITION_COLUMNS " FROM stride.partition_execution "
									"WHERE step_execution_id = $1 AND number = $2", ARG_INT(step_id), ARG_INT(number)), 0);
}

/*
 * A later attempt that committed nothing has a copy of the checkpoint, but may
 * have run under a definition that the checkpoint does not fit.  So each row is
 * taken from the last attempt that committed.
 */
List *
partitions_unfinished(int64 instance_id, const char *step_name, int64 visit)
{
	Rows	   *rows = STORE("SELECT " PARTITION_COLUMNS " FROM ("
							 "  SELECT DISTINCT ON (coalesce(s.resumes, s.id), p.number) p.*"
							 "  FROM stride.step_execution s"
							 "  JOIN stride.partition_execution p ON p.step_execution_id = s.id"
							 "  WHERE s.instance_id = $1 AND NOT s.is_replay AND NOT s.is_discarded"
							 "    AND s.step_name = coalesce($2, s.step_name) AND coalesce(s.visit, s.id) >= $3"
							 "  ORDER BY coalesce(s.resumes, s.id), p.number, p.status = 'COMPLETED' DESC,"
							 "    CASE WHEN p.commit_count > 0 THEN s.id END DESC NULLS LAST,"
							 "    p.checkpoint IS NULL, s.id) p "
							 "WHERE status <> 'COMPLETED' ORDER BY step_execution_id, number",
							 ARG_INT(instance_id), arg_text(step_name), ARG_INT(visit));
	List	   *partitions = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		partitions = lappend(partitions, partition_from_row(rows, row));
	return partitions;
}

void
partition_set_bounds(const Partition *partition, Jsonb *bounds)
{
	STORE("UPDATE stride.partition_execution SET bounds = $3 WHERE step_execution_id = $1 AND number = $2",
		  ARG_INT(partition->step_id), ARG_INT(partition->number), arg_json(bounds));
}

/* An error may come after the commit that completed the partition, and must not mark it as failed. */
void
partition_end(const Partition *partition, const Outcome *outcome)
{
	const int64 *n = partition->counters.n;

	STORE("UPDATE stride.partition_execution SET status = $3, error = $4, rollback_count = $5,"
		  "  retry_count = $6, read_us = $7, write_us = $8, wait_us = $9, wal_bytes = $10,"
		  "  ended_at = CASE WHEN $3 NOT IN ('STARTING', 'STARTED') THEN clock_timestamp() END "
		  "WHERE step_execution_id = $1 AND number = $2 AND status <> 'COMPLETED'",
		  ARG_INT(partition->step_id), ARG_INT(partition->number),
		  arg_text(status_name(outcome->status)), arg_json(error_to_json(outcome->error)),
		  ARG_INT(n[COUNT_ROLLBACK]), ARG_INT(n[COUNT_RETRY]), ARG_INT(n[COUNT_READ_US]),
		  ARG_INT(n[COUNT_WRITE_US]), ARG_INT(n[COUNT_WAIT_US]), ARG_INT(n[COUNT_WAL_BYTES]));
}

/*
 * Workers that end together each hold their own row, so waiting for a locked one
 * could deadlock.  The leader ends last, and stops any row that was skipped.
 */
void
partitions_stop_unclaimed(int64 step_id)
{
	STORE("UPDATE stride.partition_execution SET status = 'STOPPED', ended_at = clock_timestamp() "
		  "WHERE step_execution_id = $1 AND number IN ("
		  "  SELECT number FROM stride.partition_execution"
		  "  WHERE step_execution_id = $1 AND status = 'STARTING' FOR NO KEY UPDATE SKIP LOCKED)", ARG_INT(step_id));
}

Outcome
partitions_outcome(int64 step_id)
{
	Rows	   *rows = STORE("SELECT status, error FROM stride.partition_execution "
							 "WHERE step_execution_id = $1 AND status <> 'COMPLETED' "
							 "ORDER BY status <> 'FAILED', ended_at LIMIT 1", ARG_INT(step_id));

	if (rows->count == 0)
		return (Outcome) {STRIDE_COMPLETED};
	if (status_from_name(row_text(rows, 0, "status")) != STRIDE_FAILED)
		return (Outcome) {STRIDE_STOPPED};
	return (Outcome) {STRIDE_FAILED, NULL, error_from_json(row_json(rows, 0, "error"))};
}
