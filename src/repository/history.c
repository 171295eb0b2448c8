/*
 * history.c
 *		Deleting jobs and their past.
 */
#include "postgres.h"

#include "repository/history.h"
#include "repository/marks.h"
#include "repository/replays.h"
#include "repository/skips.h"
#include "repository/store.h"

/* "instances" is a bigint[].  Returns the number of executions. */
static int64
delete_executions_of(StoreArg instances)
{
	return (int64) STORE("WITH steps AS ("
						 "  DELETE FROM stride.step_execution WHERE instance_id = ANY ($1) RETURNING id"
						 "), partitions AS ("
						 "  DELETE FROM stride.partition_execution"
						 "  WHERE step_execution_id = ANY (ARRAY(TABLE steps))"
						 "), skips AS ("
						 "  DELETE FROM stride.skipped_item WHERE step_execution_id = ANY (ARRAY(TABLE steps))"
						 "), results AS ("
						 "  DELETE FROM stride.materialized_block WHERE instance_id = ANY ($1)"
						 "), markers AS ("
						 "  DELETE FROM stride.crash_canary WHERE step_execution_id = ANY (ARRAY(TABLE steps))) "
						 "DELETE FROM stride.job_execution WHERE instance_id = ANY ($1)",
						 instances)->count;
}

static StoreArg
id_array(const Rows *rows)
{
	return (StoreArg) {INT8ARRAYOID, row_datum(rows, 0, "ids"), false};
}

/*
 * The definitions d of job j that were made before $2 and that nothing uses.
 * Here and below, OFFSET 0 keeps a test an index probe, rather than a join.
 */
#define UNUSED_DEFINITION \
	"d.job_id = j.id AND d.id <> j.definition_id AND d.created_at < $2 AND NOT EXISTS (" \
	"  SELECT FROM stride.job_execution e WHERE e.job_id = j.id AND e.definition_id = d.id OFFSET 0)"

/* An uncommitted launch may use a definition that looks unused, so jobs that a launch has locked are left out. */
static void
delete_unused_definitions(StoreArg instances, TimestampTz before)
{
	StoreArg	jobs =
		id_array(STORE("SELECT ARRAY(SELECT id FROM stride.job j"
					   "  WHERE id IN (SELECT job_id FROM stride.job_instance WHERE id = ANY ($1))"
					   "    AND EXISTS (SELECT FROM stride.job_definition d WHERE " UNUSED_DEFINITION ")"
					   "  FOR UPDATE SKIP LOCKED) AS ids", instances, ARG_TIME(before)));

	STORE("DELETE FROM stride.job_definition d USING stride.job j WHERE j.id = ANY ($1) AND " UNUSED_DEFINITION,
		  jobs, ARG_TIME(before));
}

/* A one-off job has no use once its history is gone.  As above, one that a launch has locked is left out. */
static void
drop_one_offs_without_history(StoreArg instances)
{
	StoreArg	locked =
		id_array(STORE("SELECT ARRAY(SELECT id FROM stride.job"
					   "  WHERE id IN (SELECT job_id FROM stride.job_instance WHERE id = ANY ($1)) AND work IS NOT NULL"
					   "  FOR UPDATE SKIP LOCKED) AS ids", instances));
	Rows	   *spent = STORE("SELECT job_id FROM unnest($1) j (job_id) WHERE NOT EXISTS ("
							  "  SELECT FROM stride.job_execution e WHERE e.job_id = j.job_id OFFSET 0) "
							  "AND NOT EXISTS (SELECT FROM stride.mark m WHERE m.job_id = j.job_id OFFSET 0)", locked);

	for (uint64 row = 0; row < spent->count; row++)
		history_drop_job(row_int(spent, row, "job_id"));
}

/*
 * A purged instance stays, with its last status, so that it never runs twice.
 * It can go once a later run has the same key, or if no launch will have its
 * key again: a default made that from the clock, to a fraction of a second.
 */
static void
delete_needless_instances(StoreArg instances)
{
	STORE("DELETE FROM stride.job_instance old USING stride.job_instance purged "
		  "WHERE purged.id = ANY ($1) AND old.job_id = purged.job_id AND old.key = purged.key"
		  "  AND old.run BETWEEN purged.run - 1 AND purged.run AND old.purged_status IS NOT NULL"
		  "  AND (EXISTS (SELECT FROM stride.job_instance later"
		  "         WHERE later.job_id = old.job_id AND later.key = old.key AND later.run > old.run OFFSET 0)"
		  "    OR EXISTS (SELECT FROM jsonb_each_text(old.params) p"
		  "         WHERE old.defaults ? p.key AND p.value ~ '^[0-9-]{10}T[0-9:]{8}[.]'))",
		  instances);
}

/* The instances are closed and locked.  Returns the number of executions deleted. */
static int64
purge_instances(StoreArg instances, TimestampTz before)
{
	int64		deleted;

	if (ARR_NDIM(DatumGetArrayTypeP(instances.value)) == 0)
		return 0;
	STORE("UPDATE stride.job_instance i SET context = '{}', caller_settings = NULL,"
		  "  purged_status = (SELECT status FROM stride.job_execution WHERE id = i.last_execution_id) "
		  "WHERE id = ANY ($1)", instances);
	deleted = delete_executions_of(instances);
	delete_unused_definitions(instances, before);
	drop_one_offs_without_history(instances);
	delete_needless_instances(instances);
	return deleted;
}

int64
history_purge(TimestampTz before, Oid role, int64 limit)
{
	Rows	   *closed =
		STORE("SELECT ARRAY(SELECT i.id FROM stride.job_execution last, LATERAL ("
			  "    SELECT id FROM stride.job_instance i"
			  "    WHERE i.id = last.instance_id AND i.last_execution_id = last.id"
			  "      AND ($2 = 0 OR (SELECT pg_has_role($2, owner, 'USAGE') FROM stride.job WHERE id = i.job_id))"
			  "      AND NOT EXISTS (SELECT FROM stride.job_execution e WHERE e.instance_id = i.id"
			  "                      AND (e.ended_at IS NULL OR e.ended_at >= $1) OFFSET 0)"
			  "    FOR NO KEY UPDATE SKIP LOCKED) i"
			  "  WHERE last.ended_at < $1 AND last.status IN ('COMPLETED', 'ABANDONED')"
			  "  ORDER BY last.ended_at LIMIT $3) AS ids",
			  ARG_TIME(before), ARG_OID(role), arg_id(limit));

	return purge_instances(id_array(closed), before);
}

/* Only so many runs are looked at, so that a long history is worked off a little at a time. */
void
history_trim(const Instance *instance, int kept)
{
	Rows	   *surplus =
		STORE("WITH runs AS ("
			  "  SELECT i.id, i.series_run, work.is_idle, work.has_skips FROM ("
			  "    SELECT * FROM stride.job_instance i WHERE job_id = $1 AND series = $2 AND ("
			  "      SELECT status IN ('COMPLETED', 'ABANDONED') FROM stride.job_execution WHERE id = i.last_execution_id)"
			  "    ORDER BY series_run DESC LIMIT $3 + $4 + 1000) i, LATERAL ("
			  "    SELECT coalesce(bool_or(s.kind IN ('chunk', 'dml')) AND bool_and(s.status = 'COMPLETED') AND"
			  "        sum(p.read_count + p.read_skip_count + p.affected_count) = 0, false) AS is_idle,"
			  "      sum(" ALL_SKIPS ") > 0 AS has_skips"
			  "    FROM stride.step_execution s JOIN stride.partition_execution p ON p.step_execution_id = s.id"
			  "    WHERE s.instance_id = i.id) work"
			  "), ranked AS ("
			  "  SELECT *, row_number() OVER (PARTITION BY is_idle ORDER BY series_run DESC) AS place FROM runs) "
			  "SELECT i.id, ranked.has_skips FROM ranked, LATERAL ("
			  "  SELECT id FROM stride.job_instance WHERE id = ranked.id AND purged_status IS NULL"
			  "  FOR NO KEY UPDATE SKIP LOCKED) i "
			  "WHERE place > CASE WHEN is_idle THEN $4 ELSE $3 END",
			  ARG_INT(instance->job_id), ARG_UUID(&instance->series),
			  ARG_INT(kept), ARG_INT((kept + 9) / 10));
	ArrayBuildState *ids = initArrayResult(INT8OID, CurrentMemoryContext, false);

	for (uint64 row = 0; row < surplus->count; row++)
	{
		int64		id = row_int(surplus, row, "id");

		if (!row_bool(surplus, row, "has_skips") || (skips_outstanding(id) == 0 && replay_running(id) == 0))
			accumArrayResult(ids, Int64GetDatum(id), false, INT8OID, CurrentMemoryContext);
	}
	purge_instances(arg_array(ids), GetCurrentTimestamp());
}

void
history_drop_job(int64 job_id)
{
	marks_delete_job(job_id);
	delete_executions_of(id_array(STORE("WITH job AS (DELETE FROM stride.job WHERE id = $1),"
										"definitions AS (DELETE FROM stride.job_definition WHERE job_id = $1),"
										"instances AS (DELETE FROM stride.job_instance WHERE job_id = $1 RETURNING id) "
										"SELECT ARRAY(TABLE instances) AS ids", ARG_INT(job_id))));
}
