/*
 * steps.c
 *		The stored attempts at steps.
 */
#include "postgres.h"

#include "base/errors.h"
#include "repository/skips.h"
#include "repository/steps.h"
#include "repository/store.h"

static StepAttempt *
attempt_from_rows(const Rows *rows)
{
	StepAttempt *attempt;

	if (rows->count == 0)
		return NULL;
	attempt = palloc(sizeof(StepAttempt));
	attempt->id = row_int(rows, 0, "id");
	attempt->first_id = row_int(rows, 0, "resumes") ? row_int(rows, 0, "resumes") : attempt->id;
	attempt->visit = row_int(rows, 0, "visit") ? row_int(rows, 0, "visit") : attempt->id;
	attempt->job_execution_id = row_int(rows, 0, "job_execution_id");
	attempt->name = row_text(rows, 0, "step_name");
	attempt->kind = row_text(rows, 0, "kind");
	attempt->status = status_from_name(row_text(rows, 0, "status"));
	attempt->exit_code = row_text(rows, 0, "exit_code");
	attempt->error = error_from_json(row_json(rows, 0, "error"));
	attempt->stopped_flow = row_bool(rows, 0, "stopped_flow");
	attempt->is_planned = row_bool(rows, 0, "is_planned");
	attempt->has_external_effects = row_bool(rows, 0, "external_effects");
	attempt->unlogged = row_json(rows, 0, "unlogged");
	return attempt;
}

static StoreArg
arg_total(double total)
{
	return (StoreArg) {INT8OID, Int64GetDatum((int64) Min(total, 1e18)), total < 0};
}

StepAttempt *
step_find(int64 id)
{
	return attempt_from_rows(STORE("SELECT * FROM stride.step_execution WHERE id = $1", ARG_INT(id)));
}

/* BETWEEN forces the index on the name.  By the primary key, the scan would pass other steps' attempts. */
StepAttempt *
step_find_before(int64 instance_id, const char *name, int64 id)
{
	return attempt_from_rows(STORE("SELECT * FROM stride.step_execution "
								   "WHERE instance_id = $1 AND step_name BETWEEN $2 AND $2"
								   "  AND id < $3 AND NOT is_replay AND NOT is_discarded "
								   "ORDER BY step_name DESC, id DESC LIMIT 1",
								   ARG_INT(instance_id), arg_text(name), ARG_INT(id)));
}

StepAttempt *
step_find_last(int64 instance_id, const char *name)
{
	return step_find_before(instance_id, name, PG_INT64_MAX);
}

int64
step_count_starts(int64 instance_id, const char *name)
{
	return row_int(STORE("SELECT count(*) FROM stride.step_execution "
						 "WHERE instance_id = $1 AND step_name = $2 AND NOT is_replay",
						 ARG_INT(instance_id), arg_text(name)),
				   0, "count");
}

bool
step_has_done_work(int64 instance_id, const char *name)
{
	return STORE("SELECT FROM stride.step_execution s WHERE instance_id = $1 AND step_name = $2"
				 "  AND (status = 'COMPLETED' OR EXISTS (SELECT FROM stride.partition_execution"
				 "                                       WHERE step_execution_id = s.id AND commit_count > 0)) "
				 "LIMIT 1",
				 ARG_INT(instance_id), arg_text(name))->count > 0;
}

StepAttempt *
step_insert(const Execution *execution, const char *name, const char *kind,
			bool has_external_effects, const StepAttempt *resumed)
{
	const char *sql = resumed == NULL ?
		"INSERT INTO stride.step_execution"
		"  (job_id, instance_id, job_execution_id, step_name, kind, external_effects, is_replay) "
		"VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING *" :
		"INSERT INTO stride.step_execution"
		"  (job_id, instance_id, job_execution_id, step_name, kind, external_effects, is_replay,"
		"   resumes, is_planned, chosen_exit_code, unlogged, tables, source_sql, total, context,"
		"   read_before, skipped_before, commits_before) "
		"SELECT $1, $2, $3, $4, $5, $6, $7,"
		"  coalesce(resumes, id), is_planned, chosen_exit_code, unlogged, tables, source_sql, total, context,"
		"  read_before + done.read, skipped_before + done.skipped, commits_before + done.commits "
		"FROM stride.step_execution, LATERAL ("
		"  SELECT coalesce(sum(read_count + read_skip_count), 0) AS read,"
		"    coalesce(sum(" COUNTED_SKIPS "), 0) AS skipped, coalesce(sum(commit_count), 0) AS commits"
		"  FROM stride.partition_execution WHERE step_execution_id = $8) done "
		"WHERE id = $8 RETURNING *";

	return attempt_from_rows(STORE(sql, ARG_INT(execution->job_id), ARG_INT(execution->instance_id),
								   ARG_INT(execution->id), arg_text(name), arg_text(kind),
								   ARG_BOOL(has_external_effects), ARG_BOOL(execution->replay_of != 0),
								   arg_id(resumed ? resumed->id : 0)));
}

void
step_discard_attempts(int64 instance_id, const char *name, int64 visit)
{
	STORE("UPDATE stride.step_execution SET is_discarded = true "
		  "WHERE instance_id = $1 AND step_name = $2 AND coalesce(visit, id) >= $3",
		  ARG_INT(instance_id), arg_text(name), ARG_INT(visit));
}

void
step_set_visit(StepAttempt *attempt, int64 visit)
{
	attempt->visit = visit;
	STORE("UPDATE stride.step_execution SET visit = $2 WHERE id = $1", ARG_INT(attempt->id), ARG_INT(visit));
}

void
step_set_planned(int64 id, double total)
{
	STORE("UPDATE stride.step_execution SET is_planned = true, total = $2 WHERE id = $1",
		  ARG_INT(id), arg_total(total));
}

void
step_set_total(int64 id, double total)
{
	STORE("UPDATE stride.step_execution SET total = $2 WHERE id = $1", ARG_INT(id), arg_total(total));
}

StepBasis
step_basis(int64 id)
{
	Rows	   *rows = STORE("SELECT tables, source_sql FROM stride.step_execution WHERE id = $1", ARG_INT(id));

	return (StepBasis) {row_json(rows, 0, "tables"), row_text(rows, 0, "source_sql")};
}

void
step_set_sql(int64 id, const char *sql)
{
	STORE("UPDATE stride.step_execution SET source_sql = $2 WHERE id = $1", ARG_INT(id), arg_text(sql));
}

void
step_note_tables(int64 id, Jsonb *tables)
{
	STORE("UPDATE stride.step_execution SET tables = coalesce(tables, '{}') || $2 WHERE id = $1",
		  ARG_INT(id), arg_json(tables));
}

void
steps_forget_basis(int64 instance_id)
{
	STORE("UPDATE stride.step_execution SET tables = NULL, source_sql = NULL "
		  "WHERE instance_id = $1 AND status <> 'COMPLETED'", ARG_INT(instance_id));
}

/* The partitions of step attempt $1, and of those that it goes on from. */
#define IN_ANY_ATTEMPT \
	"step_execution_id IN (SELECT other.id FROM stride.step_execution own JOIN stride.step_execution other" \
	"  USING (instance_id, step_name) WHERE own.id = $1 AND coalesce(other.resumes, other.id) = coalesce(own.resumes, own.id))"

/* If the reader has changed data, as by deleting from a queue, its stored result is the only copy and must stay. */
#define HAS_ONLY_COPY "bounds @> '{\"has_effects\": true}'"

bool
step_has_changed_nothing(int64 id)
{
	return STORE("SELECT FROM stride.step_execution, LATERAL ("
				 "  SELECT coalesce(sum(commit_count) FILTER (WHERE step_execution_id = $1), 0) AS own,"
				 "    coalesce(sum(commit_count) FILTER (WHERE checkpoint ? '" ONLY_FILTERED "'), 0) AS without_effect,"
				 "    bool_or(" HAS_ONLY_COPY ") AS has_only_copy"
				 "  FROM stride.partition_execution WHERE " IN_ANY_ATTEMPT ") commits "
				 "WHERE id = $1 AND commits_before + own = without_effect AND has_only_copy IS NOT TRUE",
				 ARG_INT(id))->count > 0;
}

void
step_forget_counts(int64 id)
{
	STORE("UPDATE stride.partition_execution SET read_count = 0, filter_count = 0, commit_count = 0 WHERE " IN_ANY_ATTEMPT,
		  ARG_INT(id));
	STORE("UPDATE stride.step_execution SET read_before = 0, commits_before = 0 WHERE id = $1", ARG_INT(id));
}

bool
step_discard_plan(int64 id)
{
	bool		untouched = STORE("UPDATE stride.step_execution SET is_planned = false, tables = NULL, source_sql = NULL "
								  "WHERE id = $1 AND commits_before = 0 AND NOT EXISTS ("
								  "  SELECT FROM stride.partition_execution"
								  "  WHERE step_execution_id = $1 AND (commit_count > 0 OR " HAS_ONLY_COPY "))",
								  ARG_INT(id))->count > 0;

	if (untouched)
		STORE("WITH parts AS (DELETE FROM stride.partition_execution WHERE step_execution_id = $1 RETURNING bounds) "
			  "DELETE FROM stride.materialized_block "
			  "WHERE result_id = ANY (ARRAY(SELECT DISTINCT (bounds ->> 'materialized')::bigint FROM parts))", ARG_INT(id));
	return untouched;
}

void
step_choose_exit_code(int64 id, const char *exit_code)
{
	check_exit_code(exit_code);
	STORE("UPDATE stride.step_execution SET chosen_exit_code = $2 WHERE id = $1",
		  ARG_INT(id), arg_text(exit_code));
}

char *
step_exit_code(int64 id)
{
	return row_text(STORE("SELECT coalesce(chosen_exit_code, CASE WHEN skipped_before > 0 OR EXISTS ("
						  "  SELECT FROM stride.partition_execution"
						  "  WHERE step_execution_id = $1 AND " COUNTED_SKIPS " > 0)"
						  "  THEN '" EXIT_CODE_WITH_SKIPS "' END) AS exit_code "
						  "FROM stride.step_execution WHERE id = $1", ARG_INT(id)),
					0, "exit_code");
}

void
step_end(int64 id, const Outcome *outcome, bool stops_flow)
{
	STORE("UPDATE stride.step_execution SET status = $2, exit_code = $3, error = $4,"
		  "  stopped_flow = $5, ended_at = clock_timestamp() WHERE id = $1",
		  ARG_INT(id), arg_text(status_name(outcome->status)), arg_text(outcome_exit_code(outcome)),
		  arg_json(error_to_json(outcome->error)), ARG_BOOL(stops_flow));
}

Jsonb *
step_counts(int64 id)
{
	return row_json(STORE("SELECT to_jsonb(totals) AS counts FROM ("
						  "  SELECT coalesce(sum(read_count), 0) AS read_count,"
						  "    coalesce(sum(write_count), 0) AS write_count,"
						  "    coalesce(sum(filter_count), 0) AS filter_count,"
						  "    coalesce(sum(" ALL_SKIPS "), 0) AS skip_count"
						  "  FROM stride.partition_execution WHERE step_execution_id = $1) totals",
						  ARG_INT(id)),
					0, "counts");
}

void
step_note_external_effects(int64 id)
{
	STORE("UPDATE stride.step_execution SET external_effects = true WHERE id = $1", ARG_INT(id));
}

void
step_note_unlogged(int64 id, int64 first_id, int64 job_id, Jsonb *tables)
{
	STORE("WITH marker AS (INSERT INTO stride.crash_canary VALUES ($2, $3) ON CONFLICT DO NOTHING) "
		  "UPDATE stride.step_execution SET unlogged = coalesce(unlogged, '{}') || $4 WHERE id = $1",
		  ARG_INT(id), ARG_INT(first_id), ARG_INT(job_id), arg_json(tables));
}

bool
step_unlogged_tables_survive(int64 first_id)
{
	return STORE("SELECT FROM stride.crash_canary WHERE step_execution_id = $1",
				 ARG_INT(first_id))->count > 0;
}
