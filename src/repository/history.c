/*
 * history.c
 *		Deleting jobs and their past.
 */
#include "postgres.h"

#include "utils/array.h"

#include "repository/history.h"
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
						 "), canaries AS ("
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

/* A launch that has yet to commit may use one unseen, but it holds a lock on its job. */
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

/*
 * An instance stays, with its last status, so that it never runs twice.  Only
 * one that a later run with the same parameters has superseded can go too.
 */
int64
history_purge(TimestampTz before, Oid role, int64 limit)
{
	StoreArg	instances =
		id_array(STORE("WITH closed AS ("
					   "  SELECT i.id, last.status FROM stride.job_execution last, LATERAL ("
					   "    SELECT id FROM stride.job_instance i"
					   "    WHERE i.id = last.instance_id AND i.last_execution_id = last.id"
					   "      AND ($2 = 0 OR (SELECT pg_has_role($2, owner, 'USAGE') FROM stride.job WHERE id = i.job_id))"
					   "      AND NOT EXISTS (SELECT FROM stride.job_execution e WHERE e.instance_id = i.id"
					   "                      AND (e.ended_at IS NULL OR e.ended_at >= $1) OFFSET 0)"
					   "    FOR NO KEY UPDATE SKIP LOCKED) i"
					   "  WHERE last.ended_at < $1 AND last.status IN ('COMPLETED', 'ABANDONED')"
					   "  ORDER BY last.ended_at LIMIT $3"
					   "), marked AS ("
					   "  UPDATE stride.job_instance i SET purged_status = closed.status, context = '{}'"
					   "  FROM closed WHERE i.id = closed.id RETURNING i.id) "
					   "SELECT ARRAY(TABLE marked) AS ids",
					   ARG_TIME(before), ARG_OID(role), arg_id(limit)));
	int64		deleted;

	if (ARR_NDIM(DatumGetArrayTypeP(instances.value)) == 0)
		return 0;
	deleted = delete_executions_of(instances);
	delete_unused_definitions(instances, before);
	STORE("DELETE FROM stride.job_instance old USING stride.job_instance purged "
		  "WHERE purged.id = ANY ($1) AND old.job_id = purged.job_id AND old.key = purged.key"
		  "  AND old.run = purged.run - 1 AND old.purged_status IS NOT NULL",
		  instances);
	return deleted;
}

void
history_drop_job(int64 job_id)
{
	delete_executions_of(id_array(STORE("WITH job AS (DELETE FROM stride.job WHERE id = $1),"
										"definitions AS (DELETE FROM stride.job_definition WHERE job_id = $1),"
										"instances AS (DELETE FROM stride.job_instance WHERE job_id = $1 RETURNING id) "
										"SELECT ARRAY(TABLE instances) AS ids", ARG_INT(job_id))));
}
