/*
 * replays.c
 *		The skipped items that await a replay, and what became of them.
 */
#include "postgres.h"

#include "nodes/value.h"

#include "base/json.h"
#include "repository/replays.h"
#include "repository/store.h"

#define AWAITS_REPLAY "(replay_outcome IS NULL OR replay_outcome = 'failed')"

/*
 * The attempts of instance $1 whose skips still matter.  A step that starts over
 * at a restart reads everything anew, which supersedes its earlier run.
 */
#define WITH_ATTEMPTS \
	"WITH own AS (" \
	"  SELECT id, step_name, coalesce(resumes, id) AS run, coalesce(visit, id) AS visit" \
	"  FROM stride.step_execution WHERE instance_id = $1 AND NOT is_replay AND NOT is_discarded" \
	"), ranked AS (SELECT *, max(run) OVER (PARTITION BY visit) AS last_run FROM own" \
	"), attempts AS (SELECT * FROM ranked WHERE run NOT IN (SELECT run FROM ranked WHERE run < last_run)) "

#define AWAITING_IN_RANGE \
	"step_execution_id = $1 AND partition_number = $2 AND id > $3 AND id <= $4 AND " AWAITS_REPLAY
#define RANGE_ARGS(range) \
	ARG_INT((range)->step_id), ARG_INT((range)->partition), ARG_INT((range)->after_id), ARG_INT((range)->last_id)

static const char *const outcome_names[] = {
	[REPLAY_PROCESSED] = "processed",
	[REPLAY_GONE] = "gone",
	[REPLAY_FAILED] = "failed",
};

/* "+ 0" keeps the planner from walking the primary key for the minimum. */
int64
replay_running(int64 instance_id)
{
	return row_int(STORE("SELECT min(id + 0) AS id FROM stride.job_execution "
						 "WHERE instance_id = $1 AND replay_of IS NOT NULL AND ended_at IS NULL",
						 ARG_INT(instance_id)),
				   0, "id");
}

int64
skips_outstanding(int64 instance_id)
{
	return row_int(STORE(WITH_ATTEMPTS "SELECT count(*) FROM stride.skipped_item "
						 "WHERE step_execution_id = ANY (ARRAY(SELECT id FROM attempts)) AND " AWAITS_REPLAY,
						 ARG_INT(instance_id)),
				   0, "count");
}

/* "OFFSET 0" keeps EXISTS one probe for each attempt, rather than a join with all skips. */
List *
replay_step_names(int64 instance_id)
{
	Rows	   *rows = STORE(WITH_ATTEMPTS "SELECT DISTINCT step_name FROM attempts s "
							 "WHERE EXISTS (SELECT FROM stride.skipped_item"
							 "              WHERE step_execution_id = s.id AND " AWAITS_REPLAY " OFFSET 0)",
							 ARG_INT(instance_id));
	List	   *names = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		names = lappend(names, makeString(row_text(rows, row, "step_name")));
	return names;
}

List *
replay_partitions(int64 instance_id, const char *step_name, double *total)
{
	Rows	   *rows = STORE(WITH_ATTEMPTS ", ranges AS ("
							 "  SELECT step_execution_id AS step, partition_number AS partition,"
							 "    min(id) - 1 AS after, max(id) AS last, count(*) AS items"
							 "  FROM stride.skipped_item WHERE " AWAITS_REPLAY
							 "    AND step_execution_id = ANY (ARRAY(SELECT id FROM attempts WHERE step_name = $2))"
							 "  GROUP BY 1, 2) "
							 "SELECT to_jsonb(ranges) AS bounds, items, (SELECT params FROM stride.partition_execution"
							 "  WHERE step_execution_id = step AND number = partition) "
							 "FROM ranges ORDER BY step, partition",
							 ARG_INT(instance_id), arg_text(step_name));
	List	   *partitions = NIL;

	*total = 0;
	for (uint64 row = 0; row < rows->count; row++)
	{
		partitions = lappend(partitions, partition_create(row_json(rows, row, "params"),
														  row_json(rows, row, "bounds")));
		*total += (double) row_int(rows, row, "items");
	}
	return partitions;
}

SkipRange
replay_range(Jsonb *bounds)
{
	return (SkipRange) {
		json_int(bounds, "step", 0), (int) json_int(bounds, "partition", 0),
		json_int(bounds, "after", 0), json_int(bounds, "last", 0)
	};
}

Jsonb *
replay_original_bounds(Jsonb *bounds)
{
	SkipRange	range = replay_range(bounds);

	return row_json(STORE("SELECT bounds FROM stride.partition_execution WHERE step_execution_id = $1 AND number = $2",
						  ARG_INT(range.step_id), ARG_INT(range.partition)),
					0, "bounds");
}

List *
replay_lock_next(const SkipRange *range, int limit)
{
	Rows	   *rows = STORE("SELECT id, item, amended_item, file, line_number, coalesce(amended_line, raw_line) AS raw_line,"
							 "  CASE WHEN amended_line IS NULL THEN locator ELSE locator - 'bytes' END AS locator "
							 "FROM stride.skipped_item "
							 "WHERE " AWAITING_IN_RANGE " ORDER BY id LIMIT $5 FOR NO KEY UPDATE",
							 RANGE_ARGS(range), ARG_INT(limit));
	List	   *items = NIL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		SkippedItem *item = palloc(sizeof(SkippedItem));

		*item = (SkippedItem) {
			row_int(rows, row, "id"), row_json(rows, row, "item"), row_json(rows, row, "locator"),
			row_text(rows, row, "file"), row_int(rows, row, "line_number"), row_text(rows, row, "raw_line"),
			row_json(rows, row, "amended_item")
		};
		items = lappend(items, item);
	}
	return items;
}

void
replay_record(const SkipRange *range, int64 execution_id, ReplayResult result)
{
	const ErrorData *error = result.error;

	STORE("UPDATE stride.skipped_item SET replay_execution_id = $5, replay_outcome = $6,"
		  "  replay_sqlstate = $7, replay_message = $8, replay_detail = $9 WHERE " AWAITING_IN_RANGE,
		  RANGE_ARGS(range), ARG_INT(execution_id), arg_text(outcome_names[result.outcome]),
		  arg_text(error ? unpack_sql_state(error->sqlerrcode) : NULL),
		  arg_text(error ? error->message : NULL), arg_text(error ? error->detail : NULL));
}
