/*
 * one_offs.c
 *		What is stored of one-off jobs besides their definitions.
 */
#include "postgres.h"

#include "repository/instances.h"
#include "repository/jobs.h"
#include "repository/one_offs.h"
#include "repository/replays.h"
#include "repository/store.h"

void
one_off_lock(int64 job_id)
{
	STORE("SELECT FROM stride.job WHERE id = $1 FOR NO KEY UPDATE", ARG_INT(job_id));
}

void
one_off_record(int64 job_id, Jsonb *work, const char *title)
{
	STORE("UPDATE stride.job SET work = $2, title = $3 WHERE id = $1", ARG_INT(job_id), arg_json(work), arg_text(title));
}

/* "+ 0" keeps the planner from walking the primary key. */
char *
one_off_find_unnamed(Oid owner, const char *meaning)
{
	Rows	   *rows = STORE("SELECT name FROM stride.job "
							 "WHERE title IS NOT NULL AND work -> 'meaning' = to_jsonb($2) AND owner = $1 "
							 "ORDER BY id + 0 DESC LIMIT 1", ARG_OID(owner), arg_text(meaning));

	return rows->count > 0 ? row_text(rows, 0, "name") : NULL;
}

/* Only instances that are not closed, or have skips to replay, have their caller's settings. */
List *
one_offs_unfinished(Oid owner, const char *meaning, const char *spelling)
{
	return jobs_from_rows(STORE("SELECT j.* FROM stride.job_instance i"
								"  JOIN stride.job j ON j.id = i.job_id"
								"  JOIN stride.job_execution e ON e.id = i.last_execution_id "
								"WHERE i.caller_settings IS NOT NULL AND j.owner = $1 AND j.work IS NOT NULL"
								"  AND (e.status IN ('STOPPING', 'STOPPED', 'FAILED') OR (e.ended_at IS NULL AND"
								"       (j.work = '{}' OR j.work ->> 'meaning' = $2 OR j.work ->> 'spelling' = $3))) "
								"ORDER BY e.id + 0 DESC",
								ARG_OID(owner), arg_text(meaning), arg_text(spelling)));
}

bool
instance_has_written(int64 instance_id)
{
	return STORE("SELECT FROM stride.step_execution s JOIN stride.partition_execution p ON p.step_execution_id = s.id "
				 "WHERE s.instance_id = $1 AND (p.write_count > 0 OR p.affected_count > 0 OR s.external_effects) LIMIT 1",
				 ARG_INT(instance_id))->count > 0;
}

void
forget_caller_settings(int64 instance_id)
{
	Instance   *instance = instance_find(instance_id);

	if (instance != NULL && instance->caller_settings != NULL &&
		(instance->status == STRIDE_ABANDONED ||
		 (instance->status == STRIDE_COMPLETED && skips_outstanding(instance_id) == 0)))
		STORE("UPDATE stride.job_instance SET caller_settings = NULL WHERE id = $1", ARG_INT(instance_id));
}
