/*
 * interruptions.c
 *		What the tables say of an execution that has lost its workers.
 */
#include "postgres.h"

#include "base/errors.h"
#include "repository/interruptions.h"
#include "repository/store.h"

/* The execution $1, and the unfinished executions of job steps within it. */
#define WITH_FAMILY \
	"WITH RECURSIVE family (id) AS (SELECT $1 UNION ALL" \
	"  SELECT e.id FROM stride.job_execution e, family" \
	"  WHERE e.ended_at IS NULL AND e.parent_id = family.id) "

char *
interrupted_hold(int64 execution_id)
{
	return row_text(STORE(WITH_FAMILY
						  "SELECT min(held) AS held FROM stride.job_execution "
						  "WHERE id = ANY (ARRAY(TABLE family))", ARG_INT(execution_id)),
					0, "held");
}

char *
interrupted_external_step(int64 execution_id)
{
	return row_text(STORE(WITH_FAMILY
						  "SELECT min(step_name) AS name FROM stride.step_execution "
						  "WHERE job_execution_id = ANY (ARRAY(TABLE family))"
						  "  AND ended_at IS NULL AND external_effects", ARG_INT(execution_id)),
					0, "name");
}

/*
 * A step that runs again at every restart must not hide a crash that repeats.
 * So a step's commits count only if it resumed unfinished work, is a replay,
 * had never completed, or began a new round of a loop; and within a split that
 * is itself being repeated, no round is new.
 */
bool
execution_made_progress(int64 execution_id)
{
	return STORE(WITH_FAMILY
				 "SELECT FROM stride.step_execution s "
				 "WHERE job_execution_id = ANY (ARRAY(TABLE family))"
				 "  AND (status = 'COMPLETED' OR EXISTS (SELECT FROM stride.partition_execution"
				 "       WHERE step_execution_id = s.id AND commit_count > 0))"
				 "  AND (s.resumes IS NOT NULL OR s.is_replay OR NOT EXISTS (SELECT FROM stride.step_execution"
				 "       WHERE instance_id = s.instance_id AND step_name = s.step_name"
				 "         AND id < s.id AND status = 'COMPLETED')"
				 "    OR (s.visit IS NULL AND NOT EXISTS (SELECT FROM stride.step_execution"
				 "       WHERE job_execution_id = s.job_execution_id AND kind = 'split'"
				 "         AND visit IS NOT NULL AND resumes IS NULL))) LIMIT 1",
				 ARG_INT(execution_id))->count > 0;
}

void
end_interrupted_execution(int64 execution_id, const Outcome *outcome, const char *held)
{
	Rows	   *family;

	family = STORE(WITH_FAMILY ", steps AS ("
				   "  UPDATE stride.step_execution SET status = $2, exit_code = $2, error = $3, ended_at = now()"
				   "  WHERE job_execution_id = ANY (ARRAY(TABLE family)) AND ended_at IS NULL RETURNING id"
				   "), partitions AS ("
				   "  UPDATE stride.partition_execution SET ended_at = now(),"
				   "    status = CASE status WHEN 'STARTING' THEN 'STOPPED' ELSE $2 END"
				   "  WHERE step_execution_id = ANY (ARRAY(TABLE steps)) AND ended_at IS NULL) "
				   "TABLE family",
				   ARG_INT(execution_id), arg_text(status_name(outcome->status)),
				   arg_json(error_to_json(outcome->error)));
	for (uint64 row = 0; row < family->count; row++)
		execution_end(row_int(family, row, "id"), outcome, held);
}

List *
prepared_transactions(void)
{
	Rows	   *rows = store_run("SELECT transaction FROM pg_prepared_xacts "
								 "WHERE database = current_database()", NULL, 0);
	List	   *xids = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		xids = lappend_oid(xids, DatumGetTransactionId(row_datum(rows, row, "transaction")));
	return xids;
}
