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
