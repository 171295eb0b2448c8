/*
 * progress.c
 *		An execution's progress, in words.
 */
#include "postgres.h"

#include "repository/progress.h"
#include "repository/store.h"

List *
progress_lines(int64 execution_id)
{
	Rows	   *rows = STORE("SELECT coalesce(step_name, job_name) || ': ' || coalesce(nullif(concat_ws(', ',"
							 "  bar || ' ' || percent || '%', nullif(done, 0) || coalesce(' of ' || total, ''),"
							 "  nullif(rows_per_second, 0) || ' rows/s', extract(epoch FROM eta)::bigint || ' s left',"
							 "  'waiting for ' || waiting_for), ''), 'running') AS line "
							 "FROM stride.progress WHERE job_execution_id = $1", ARG_INT(execution_id));
	List	   *lines = NIL;

	for (uint64 row = 0; row < rows->count; row++)
		lines = lappend(lines, row_text(rows, row, "line"));
	return lines;
}

char *
progress_of_instance(int64 instance_id)
{
	return row_text(STORE("SELECT string_agg(format('Step \"%s\" had %s.', step_name,"
						  "  CASE WHEN status = 'COMPLETED' THEN 'completed'"
						  "    WHEN done = 0 THEN CASE WHEN kind IN ('chunk', 'dml') THEN 'done no items' ELSE 'not finished' END"
						  "    ELSE concat('done ', done, ' of about ' || CASE WHEN total >= done THEN total END, ' items') END),"
						  "  '  ' ORDER BY id) AS text "
						  "FROM (SELECT DISTINCT ON (step_name) * FROM stride.step_execution"
						  "      WHERE instance_id = $1 AND NOT is_replay AND NOT is_discarded"
						  "      ORDER BY step_name DESC, id DESC) s,"
						  "  LATERAL (SELECT s.read_before + coalesce(sum(read_count + read_skip_count), 0) AS done"
						  "           FROM stride.partition_execution WHERE step_execution_id = s.id) p",
						  ARG_INT(instance_id)),
					0, "text");
}
