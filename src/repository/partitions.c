/*
 * partitions.c
 *		The stored parts of a step.
 */
#include "postgres.h"

#include "base/errors.h"
#include "repository/partitions.h"
#include "repository/store.h"

const char *const counter_columns[COUNTER_COUNT] = {
	"read_count", "write_count", "filter_count",
	"read_skip_count", "process_skip_count", "write_skip_count", "exempt_skip_count",
	"affected_count", "commit_count", "rollback_count", "retry_count"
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

/* One of several has a context of its own, which starts as its values. */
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

int
partitions_inherit(int64 step_id, int64 earlier_step_id)
{
	return (int) STORE("INSERT INTO stride.partition_execution"
					   "  (step_execution_id, number, job_id, params, bounds, checkpoint, context) "
					   "SELECT $1, number, job_id, params, bounds, checkpoint, context "
					   "FROM stride.partition_execution "
					   "WHERE step_execution_id = $2 AND status <> 'COMPLETED'",
					   ARG_INT(step_id), ARG_INT(earlier_step_id))->count;
}

Partition *
partition_claim(int64 step_id, int after)
{
	Rows	   *rows = STORE("UPDATE stride.partition_execution "
							 "SET status = 'STARTED', started_at = clock_timestamp() "
							 "WHERE step_execution_id = $1 AND number = ("
							 "  SELECT number FROM stride.partition_execution"
							 "  WHERE step_execution_id = $1 AND number > $2 AND status = 'STARTING'"
							 "  ORDER BY number LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) "
							 "RETURNING number, params, bounds, checkpoint, context IS NOT NULL AS has_context",
							 ARG_INT(step_id), ARG_INT(after));
	Partition  *partition;

	if (rows->count == 0)
		return NULL;
	partition = partition_create(row_json(rows, 0, "params"), row_json(rows, 0, "bounds"));
	partition->step_id = step_id;
	partition->number = (int) row_int(rows, 0, "number");
	partition->checkpoint = row_json(rows, 0, "checkpoint");
	partition->has_context = row_bool(rows, 0, "has_context");
	return partition;
}

void
partition_set_bounds(const Partition *partition, Jsonb *bounds)
{
	STORE("UPDATE stride.partition_execution SET bounds = $3 WHERE step_execution_id = $1 AND number = $2",
		  ARG_INT(partition->step_id), ARG_INT(partition->number), arg_json(bounds));
}

/* An error may come after the commit that completed it, which then stands. */
void
partition_end(const Partition *partition, const Outcome *outcome)
{
	STORE("UPDATE stride.partition_execution SET status = $3, error = $4, rollback_count = $5,"
		  "  retry_count = $6, ended_at = clock_timestamp() "
		  "WHERE step_execution_id = $1 AND number = $2 AND status <> 'COMPLETED'",
		  ARG_INT(partition->step_id), ARG_INT(partition->number),
		  arg_text(status_name(outcome->status)), arg_json(error_to_json(outcome->error)),
		  ARG_INT(partition->counters.n[COUNT_ROLLBACK]), ARG_INT(partition->counters.n[COUNT_RETRY]));
}

void
partitions_stop_unclaimed(int64 step_id)
{
	STORE("UPDATE stride.partition_execution SET status = 'STOPPED', ended_at = clock_timestamp() "
		  "WHERE step_execution_id = $1 AND status = 'STARTING'", ARG_INT(step_id));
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
