/*
 * executions.c
 *		The stored executions of jobs.
 */
#include "postgres.h"

#include "commands/async.h"

#include "base/errors.h"
#include "pg_stride.h"
#include "repository/executions.h"
#include "repository/store.h"

static Execution *
execution_from_row(const Rows *rows, uint64 row)
{
	Execution  *execution;

	if (row >= rows->count)
		return NULL;
	execution = palloc(sizeof(Execution));
	execution->id = row_int(rows, row, "id");
	execution->job_id = row_int(rows, row, "job_id");
	execution->instance_id = row_int(rows, row, "instance_id");
	execution->definition_id = row_int(rows, row, "definition_id");
	execution->status = status_from_name(row_text(rows, row, "status"));
	execution->exit_code = row_text(rows, row, "exit_code");
	execution->params = row_json(rows, row, "params");
	execution->tuning = row_json(rows, row, "tuning");
	execution->held = row_text(rows, row, "held");
	execution->error = error_from_json(row_json(rows, row, "error"));
	execution->origin = row_text(rows, row, "origin");
	execution->launched_by = row_text(rows, row, "launched_by");
	execution->parent_id = row_int(rows, row, "parent_id");
	execution->replay_of = row_int(rows, row, "replay_of");
	execution->resumed_by = row_int(rows, row, "resumed_by");
	execution->stalls = (int) row_int(rows, row, "stalls");
	execution->created_at = row_int(rows, row, "created_at");
	execution->started_at = row_int(rows, row, "started_at");
	execution->deadline = row_int(rows, row, "deadline");
	execution->catch_up = row_json(rows, row, "catch_up");
	execution->followed_by = row_int(rows, row, "followed_by");
	return execution;
}

int64
execution_next_id(void)
{
	return row_int(store_run("SELECT nextval('stride.job_execution_id_seq') AS id", NULL, 0), 0, "id");
}

void
execution_insert(const Execution *execution)
{
	STORE("INSERT INTO stride.job_execution (id, job_id, instance_id, definition_id, params, tuning,"
		  "  origin, parent_id, replay_of, stalls, deadline, catch_up, launched_by) "
		  "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
		  ARG_INT(execution->id), ARG_INT(execution->job_id), ARG_INT(execution->instance_id),
		  ARG_INT(execution->definition_id), arg_json(execution->params), arg_json(execution->tuning),
		  arg_text(store_origin()), arg_id(execution->parent_id), arg_id(execution->replay_of),
		  ARG_INT(execution->stalls), arg_time(execution->deadline), arg_json(execution->catch_up),
		  arg_text(execution->launched_by));
}

Execution *
execution_find(int64 id)
{
	return execution_from_row(store_fetch("job_execution", "job_execution_pkey", &ARG_INT(id), 1), 0);
}

Execution *
execution_lock(int64 id)
{
	return execution_from_row(STORE("SELECT * FROM stride.job_execution WHERE id = $1 FOR NO KEY UPDATE",
									ARG_INT(id)), 0);
}

Execution *
execution_lock_unless_busy(int64 id)
{
	return execution_from_row(STORE("SELECT * FROM stride.job_execution WHERE id = $1 "
									"FOR NO KEY UPDATE SKIP LOCKED", ARG_INT(id)), 0);
}

/* The row comparison forces the index on (job_id, id).  By the primary key, the scan would pass other jobs' history. */
Execution *
execution_find_latest(int64 job_id, bool with_replays)
{
	return execution_from_row(STORE("SELECT * FROM stride.job_execution "
									"WHERE (job_id, id) < ($1 + 1, 0) AND job_id >= $1"
									"  AND ($2 OR replay_of IS NULL) "
									"ORDER BY job_id DESC, id DESC LIMIT 1",
									ARG_INT(job_id), ARG_BOOL(with_replays)), 0);
}

Execution *
execution_claim(int64 id, Oid role)
{
	return execution_from_row(STORE("UPDATE stride.job_execution e "
									"SET status = 'STARTED', started_at = clock_timestamp() "
									"WHERE id = $1 AND status = 'STARTING' AND origin = $3"
									"  AND (SELECT owner FROM stride.job WHERE id = e.job_id) = $2 "
									"RETURNING *",
									ARG_INT(id), ARG_OID(role), arg_text(store_origin())), 0);
}

bool
execution_resumes(int64 id, int64 earlier_id)
{
	Execution  *earlier = execution_find(earlier_id);

	while (earlier != NULL && earlier->resumed_by != id)
		earlier = execution_find(earlier->resumed_by);
	return earlier != NULL;
}

void
execution_set_deadline(Execution *execution, TimestampTz deadline)
{
	execution->deadline = deadline;
	STORE("UPDATE stride.job_execution SET deadline = $2 WHERE id = $1",
		  ARG_INT(execution->id), arg_time(deadline));
}

/* "id + 0" keeps the planner from walking the whole history in the order of its key. */
List *
executions_running(int64 job_id)
{
	Rows	   *rows = STORE("SELECT * FROM stride.job_execution "
							 "WHERE ended_at IS NULL AND ($1 IS NULL OR job_id = $1) ORDER BY id + 0",
							 arg_id(job_id));
	List	   *executions = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		executions = lappend(executions, execution_from_row(rows, row));
	return executions;
}

void
execution_request_stop(int64 id)
{
	STORE("UPDATE stride.job_execution SET status = 'STOPPING', held = $2 WHERE id = $1",
		  ARG_INT(id), arg_text(HELD_BY_OPERATOR));
}

void
execution_set_stopped_by(int64 id, const char *role)
{
	STORE("UPDATE stride.job_execution SET stopped_by = coalesce(stopped_by, $2) WHERE id = $1",
		  ARG_INT(id), arg_text(role));
}

void
execution_hold(int64 id, const char *reason)
{
	STORE("WITH RECURSIVE line (id) AS (SELECT $1 UNION ALL"
		  "  SELECT parent_id FROM stride.job_execution JOIN line USING (id)) "
		  "UPDATE stride.job_execution SET held = coalesce(held, $2) WHERE id = ANY (ARRAY(TABLE line))",
		  ARG_INT(id), arg_text(reason));
}

void
execution_set_exit_code(int64 id, const char *exit_code)
{
	check_exit_code(exit_code);
	STORE("UPDATE stride.job_execution SET exit_code = $2 WHERE id = $1",
		  ARG_INT(id), arg_text(exit_code));
}

void
execution_tune(int64 id, Jsonb *tuning)
{
	STORE("UPDATE stride.job_execution SET tuning = coalesce(tuning, '{}') || $2 WHERE id = $1",
		  ARG_INT(id), arg_json(tuning));
}

void
execution_set_catch_up(int64 id, Jsonb *plan, int64 followed_by)
{
	STORE("UPDATE stride.job_execution SET catch_up = $2, followed_by = $3 WHERE id = $1",
		  ARG_INT(id), arg_json(plan), arg_id(followed_by));
}

void
execution_abandon(int64 id)
{
	STORE("UPDATE stride.job_execution SET status = 'ABANDONED', held = NULL WHERE id = $1", ARG_INT(id));
}

void
execution_set_resumed_by(int64 id, int64 resumed_by)
{
	STORE("UPDATE stride.job_execution SET resumed_by = $2 WHERE id = $1",
		  ARG_INT(id), ARG_INT(resumed_by));
}

void
execution_end(int64 id, const Outcome *outcome, const char *held)
{
	const char *status = status_name(outcome->status);

	STORE("UPDATE stride.job_execution SET status = $2, error = $4, ended_at = clock_timestamp(),"
		  "  exit_code = CASE $2 WHEN 'COMPLETED' THEN coalesce(exit_code, $3) ELSE $3 END,"
		  "  held = CASE WHEN $2 <> 'COMPLETED' THEN coalesce(held, $5) END "
		  "WHERE id = $1",
		  ARG_INT(id), arg_text(status), arg_text(outcome_exit_code(outcome)),
		  arg_json(error_to_json(outcome->error)), arg_text(held));

	/* Any role can listen, so this says no more than an id and a status. */
	Async_Notify(STRIDE_SCHEMA, psprintf("{\"id\": %lld, \"status\": \"%s\"}", (long long) id, status));
}
