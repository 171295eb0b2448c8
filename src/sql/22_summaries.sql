/*
 * Summaries of the other views, which fit a terminal.
 */

-- Not a join with progress, which would be run again for each launch in the queue.
CREATE VIEW stride.running WITH (security_barrier) AS
SELECT job_execution_id AS id, job_name, step_name, date_trunc('second', elapsed) AS elapsed,
	   done, percent, eta, waiting_for
FROM stride.progress
UNION ALL
SELECT e.id, v.name, NULL, date_trunc('second', clock_timestamp() - e.started_at), NULL, NULL, NULL, NULL
FROM stride.job_execution e
JOIN stride.job j ON j.id = e.job_id
CROSS JOIN stride.job_as_seen(j) v
WHERE e.ended_at IS NULL AND e.status <> 'STARTING' AND NOT stride.has_lost_workers(e)
  AND NOT EXISTS (SELECT FROM stride.step_execution s WHERE s.job_execution_id = e.id AND s.ended_at IS NULL)
ORDER BY id, step_name;
COMMENT ON VIEW stride.running IS 'what is running or queued, in brief';

CREATE FUNCTION stride.fold_line(line text) RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN rtrim(regexp_replace(line, '(\S.{0,33}(?=\s|$)|\S{34})\s*', E'\\1\n  ', 'gn'), E'\n ');
COMMENT ON FUNCTION stride.fold_line(text) IS 'internal: breaks text into lines of 36 characters, with a hanging indent';

CREATE VIEW stride.history WITH (security_barrier) AS
SELECT e.id, v.name AS job_name, to_char(e.started_at, 'Mon DD HH24:MI') AS started,
	   (e.ended_at - e.started_at)::interval(1) AS took,
	   stride.status_within(e, e.status, e.ended_at) AS status,
	   concat_ws(E'\n',
		   (SELECT string_agg(stride.fold_line(concat_ws(' ',
					   s.step_name || ': ' || coalesce(s.exit_code, s.status),
					   'read=' || nullif(s.read_count, 0),
					   'written=' || nullif(s.write_count, 0),
					   'skipped=' || nullif(s.read_skip_count + s.process_skip_count + s.write_skip_count, 0),
					   'affected=' || nullif(s.affected_count, s.write_count))), E'\n' ORDER BY s.id)
			FROM stride.step_executions s WHERE s.job_execution_id = e.id),
		   stride.fold_line('error ' || (e.error ->> 'sqlstate') ||
							CASE WHEN v.is_own THEN ': ' || left(e.error ->> 'message', 200) ELSE '' END),
		   stride.fold_line('held: ' || e.held),
		   'resumed as ' || e.resumed_by) AS summary
FROM stride.job_execution e
JOIN stride.job j ON j.id = e.job_id
CROSS JOIN stride.job_as_seen(j) v
ORDER BY e.id DESC;
COMMENT ON VIEW stride.history IS 'executions in brief, newest first: how each step ended, and why';

