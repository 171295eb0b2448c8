/*
 * Views.  Each goes through stride.jobs, so that a role that bypasses row
 * security still sees only its own jobs here.
 */

CREATE FUNCTION stride.workers_since() RETURNS timestamptz
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'stride_workers_since';
COMMENT ON FUNCTION stride.workers_since() IS
	'internal: resumes as resume() does, and returns a time since which every live worker has started';

CREATE VIEW stride.jobs WITH (security_invoker) AS
SELECT j.id, coalesce(j.title, j.name) AS name, j.owner,
	   d.body ->> 'params' AS params,
	   ARRAY(SELECT step ->> 'name' FROM jsonb_array_elements(d.body -> 'steps') step) AS steps,
	   coalesce((d.body -> 'restartable')::boolean, true) AS restartable,
	   j.max_concurrent,
	   (d.body ->> 'max_runtime')::interval AS max_runtime,
	   d.body ->> 'search_path' AS search_path,
	   d.body AS definition,
	   j.created_at, d.created_at AS updated_at
FROM stride.job j
LEFT JOIN stride.job_definition d ON d.id = j.definition_id
WHERE pg_has_role(j.owner, 'USAGE') AND stride.workers_since() IS NOT NULL;
COMMENT ON VIEW stride.jobs IS 'jobs and their current definitions';

CREATE VIEW stride.job_instances WITH (security_invoker) AS
SELECT i.id, j.name AS job_name, i.params, i.run,
	   coalesce(e.status, i.purged_status) AS status,
	   i.last_execution_id, i.context, i.created_at
FROM stride.job_instance i
JOIN stride.jobs j ON j.id = i.job_id
LEFT JOIN stride.job_execution e ON e.id = i.last_execution_id;
COMMENT ON VIEW stride.job_instances IS 'one row for a job and its identifying parameters';

CREATE VIEW stride.job_executions WITH (security_invoker) AS
SELECT e.id, j.name AS job_name, e.instance_id, e.status, e.exit_code, e.params,
	   j.owner AS run_as, e.created_at, e.started_at, e.ended_at, e.held,
	   e.error ->> 'sqlstate' AS error_sqlstate,
	   e.error ->> 'message' AS error_message,
	   e.error ->> 'detail' AS error_detail,
	   e.error ->> 'hint' AS error_hint,
	   e.error ->> 'context' AS error_context,
	   e.resumed_by, e.parent_id, e.replay_of
FROM stride.job_execution e
JOIN stride.jobs j ON j.id = e.job_id;
COMMENT ON VIEW stride.job_executions IS 'one row for each attempt at a job instance';

-- A dump may hold running steps, restored after their job was marked as failed.
CREATE VIEW stride.step_executions WITH (security_invoker) AS
SELECT s.id, s.job_execution_id, j.name AS job_name, s.step_name,
	   CASE WHEN s.ended_at IS NULL AND e.ended_at IS NOT NULL THEN e.status ELSE s.status END AS status,
	   s.exit_code,
	   c.read_count, c.write_count, c.filter_count,
	   c.read_skip_count, c.process_skip_count, c.write_skip_count,
	   c.affected_count, c.commit_count, c.rollback_count, c.retry_count,
	   s.context, s.started_at, coalesce(s.ended_at, e.ended_at) AS ended_at,
	   s.error ->> 'sqlstate' AS error_sqlstate,
	   s.error ->> 'message' AS error_message,
	   s.error ->> 'detail' AS error_detail,
	   s.error ->> 'hint' AS error_hint,
	   s.error ->> 'context' AS error_context,
	   c.read_time, c.write_time, c.wait_time, c.wal_bytes
FROM stride.step_execution s
JOIN stride.jobs j ON j.id = s.job_id
LEFT JOIN stride.job_execution e ON e.id = s.job_execution_id
LEFT JOIN LATERAL (
	SELECT coalesce(sum(read_count), 0)::bigint AS read_count,
		   coalesce(sum(write_count), 0)::bigint AS write_count,
		   coalesce(sum(filter_count), 0)::bigint AS filter_count,
		   coalesce(sum(read_skip_count), 0)::bigint AS read_skip_count,
		   coalesce(sum(process_skip_count), 0)::bigint AS process_skip_count,
		   coalesce(sum(write_skip_count), 0)::bigint AS write_skip_count,
		   coalesce(sum(affected_count), 0)::bigint AS affected_count,
		   coalesce(sum(commit_count), 0)::bigint AS commit_count,
		   coalesce(sum(rollback_count), 0)::bigint AS rollback_count,
		   coalesce(sum(retry_count), 0)::bigint AS retry_count,
		   coalesce(sum(read_us), 0) * interval '1 microsecond' AS read_time,
		   coalesce(sum(write_us), 0) * interval '1 microsecond' AS write_time,
		   coalesce(sum(wait_us), 0) * interval '1 microsecond' AS wait_time,
		   coalesce(sum(wal_bytes), 0)::bigint AS wal_bytes
	FROM stride.partition_execution p
	WHERE p.step_execution_id = s.id) c ON true;
COMMENT ON VIEW stride.step_executions IS
	'one row for each attempt at a step, with the totals of its committed work';

CREATE VIEW stride.partition_executions WITH (security_invoker) AS
SELECT p.step_execution_id, s.job_execution_id, s.job_name, s.step_name, p.number,
	   CASE WHEN p.ended_at IS NULL AND s.ended_at IS NOT NULL THEN s.status ELSE p.status END AS status,
	   p.params, p.bounds, p.checkpoint,
	   p.read_count, p.write_count, p.filter_count,
	   p.read_skip_count, p.process_skip_count, p.write_skip_count,
	   p.affected_count, p.commit_count, p.rollback_count, p.retry_count,
	   p.context, p.started_at, p.ended_at,
	   p.error ->> 'sqlstate' AS error_sqlstate,
	   p.error ->> 'message' AS error_message
FROM stride.partition_execution p
JOIN stride.step_executions s ON s.id = p.step_execution_id;
COMMENT ON VIEW stride.partition_executions IS 'the parts of each step attempt, with their checkpoints';

CREATE VIEW stride.skipped_items WITH (security_invoker) AS
SELECT k.id, s.job_execution_id, j.name AS job_name, s.step_name, k.phase, k.item,
	   k.file, k.line_number, k.raw_line, k.sqlstate, k.message, k.detail, k.skipped_at,
	   k.replay_execution_id, k.replay_outcome, k.replay_sqlstate, k.replay_message, k.replay_detail,
	   k.amended_line, k.amended_item
FROM stride.skipped_item k
JOIN stride.step_execution s ON s.id = k.step_execution_id
JOIN stride.jobs j ON j.id = s.job_id;
COMMENT ON VIEW stride.skipped_items IS 'items that steps left out, each with its error';

CREATE FUNCTION stride.worker_activity(
	OUT pid integer, OUT step_execution_id bigint, OUT chunk_size integer, OUT waiting_for text)
RETURNS SETOF record LANGUAGE c PARALLEL RESTRICTED ROWS 10
AS 'MODULE_PATHNAME', 'stride_worker_activity';
COMMENT ON FUNCTION stride.worker_activity() IS 'internal: what the workers of the caller''s jobs are doing';

CREATE VIEW stride.progress WITH (security_invoker) AS
SELECT e.id AS job_execution_id, j.name AS job_name, s.step_name, w.pid, w.workers,
	   n.done, n.total,
	   round(100 * f.fraction, 1) AS percent,
	   '[' || rpad(repeat('#', floor(10 * f.fraction)::integer), 10, '-') || ']' AS bar,
	   round(f.rate)::bigint AS rows_per_second,
	   ceil((n.total - n.done) / nullif(f.rate, 0)) * interval '1 second' AS eta,
	   w.chunk_size,
	   CASE WHEN e.status <> 'STARTING' THEN w.waiting_for
			WHEN j.max_concurrent <= (SELECT count(*) FROM stride.job_execution other
									  WHERE other.ended_at IS NULL AND other.job_id = e.job_id
										AND other.status <> 'STARTING') THEN 'max_concurrent'
			ELSE 'worker slot' END AS waiting_for,
	   w.blocked_by
FROM stride.job_execution e
JOIN stride.jobs j ON j.id = e.job_id
LEFT JOIN stride.step_execution s ON s.job_execution_id = e.id AND s.ended_at IS NULL
LEFT JOIN LATERAL (
	SELECT min(pid) AS pid, count(*)::integer AS workers, max(chunk_size) AS chunk_size,
		   min(waiting_for) AS waiting_for,
		   min((pg_blocking_pids(pid))[1]) FILTER (WHERE waiting_for = 'lock') AS blocked_by
	FROM stride.worker_activity() a
	WHERE a.step_execution_id = s.id) w ON true
LEFT JOIN LATERAL (
	SELECT sum(read_count + read_skip_count)::bigint AS items
	FROM stride.partition_execution p WHERE p.step_execution_id = s.id) p ON true
CROSS JOIN LATERAL (
	SELECT s.read_before + p.items AS done,
		   CASE WHEN s.total IS NOT NULL THEN greatest(s.total, s.read_before + p.items) END AS total) n
CROSS JOIN LATERAL (
	SELECT n.done::numeric / nullif(n.total, 0) AS fraction,
		   p.items / nullif(extract(epoch FROM clock_timestamp() - s.started_at), 0) AS rate) f
WHERE e.ended_at IS NULL AND (s.id IS NOT NULL OR e.status = 'STARTING');
COMMENT ON VIEW stride.progress IS 'one row for each running step, and for each launch that waits for a worker';


/*
 * Summaries of the above, which fit a terminal.
 */

CREATE VIEW stride.running WITH (security_invoker) AS
SELECT e.id, e.job_name, p.step_name,
	   date_trunc('second', clock_timestamp() - coalesce(e.started_at, e.created_at)) AS elapsed,
	   p.done, p.percent, p.eta, p.waiting_for
FROM stride.job_executions e
LEFT JOIN stride.progress p ON p.job_execution_id = e.id
WHERE e.ended_at IS NULL
ORDER BY e.id, p.step_name;
COMMENT ON VIEW stride.running IS 'what is running or queued, in brief';

CREATE FUNCTION stride.fold_line(line text) RETURNS text IMMUTABLE STRICT PARALLEL SAFE
RETURN rtrim(regexp_replace(line, '(\S.{0,33}(?=\s|$)|\S{34})\s*', E'\\1\n  ', 'gn'), E'\n ');
COMMENT ON FUNCTION stride.fold_line(text) IS 'internal: breaks text into lines of 36 characters, with a hanging indent';

CREATE VIEW stride.history WITH (security_invoker) AS
SELECT e.id, e.job_name, to_char(e.started_at, 'Mon DD HH24:MI') AS started,
	   (e.ended_at - e.started_at)::interval(1) AS took, e.status,
	   concat_ws(E'\n',
		   (SELECT string_agg(stride.fold_line(concat_ws(' ',
					   s.step_name || ': ' || coalesce(s.exit_code, s.status),
					   'read=' || nullif(s.read_count, 0),
					   'written=' || nullif(s.write_count, 0),
					   'skipped=' || nullif(s.read_skip_count + s.process_skip_count + s.write_skip_count, 0),
					   'affected=' || nullif(s.affected_count, s.write_count))), E'\n' ORDER BY s.id)
			FROM stride.step_executions s WHERE s.job_execution_id = e.id),
		   stride.fold_line('error ' || e.error_sqlstate || ': ' || left(e.error_message, 200)),
		   stride.fold_line('held: ' || e.held),
		   'resumed as ' || e.resumed_by) AS summary
FROM stride.job_executions e
ORDER BY e.id DESC;
COMMENT ON VIEW stride.history IS 'executions in brief, newest first: how each step ended, and why';
