/*
 * What is running now.  See 20_views.sql for who sees what.
 */

CREATE FUNCTION stride.worker_activity(
	OUT pid integer, OUT step_execution_id bigint, OUT chunk_size integer, OUT waiting_for text,
	OUT missing_workers integer, OUT blocker integer)
RETURNS SETOF record LANGUAGE c PARALLEL RESTRICTED ROWS 10
AS 'MODULE_PATHNAME', 'stride_worker_activity';
COMMENT ON FUNCTION stride.worker_activity() IS 'internal: what the workers of the jobs that the caller sees are doing';

CREATE FUNCTION stride.main_activity(reading numeric, writing numeric, waiting numeric) RETURNS text IMMUTABLE
RETURN CASE greatest(reading, writing, waiting) WHEN reading THEN 'reading' WHEN writing THEN 'writing' ELSE 'waiting' END
	|| ' takes ' || round(100 * greatest(reading, writing, waiting) / nullif(reading + writing + waiting, 0))::text
	|| '% of its time';
COMMENT ON FUNCTION stride.main_activity IS 'internal: which of three times is the longest, in words';

/*
 * The queue may be long while the statistics say that it is empty.  So what all
 * launches share is worked out once, and OFFSET 0 has each look up its own job.
 */
CREATE VIEW stride.progress WITH (security_barrier) AS
WITH started AS MATERIALIZED (
	SELECT job_id, count(*) AS executions FROM stride.job_execution
	WHERE ended_at IS NULL AND status <> 'STARTING' GROUP BY job_id
), worker AS MATERIALIZED (
	SELECT step_execution_id, min(pid) AS pid, count(pid)::integer AS workers, max(chunk_size) AS chunk_size,
		   min(waiting_for) AS waiting_for, sum(missing_workers) AS missing_workers,
		   coalesce(min((pg_blocking_pids(pid))[1]) FILTER (WHERE waiting_for = 'lock'), min(blocker)) AS blocked_by
	FROM stride.worker_activity() GROUP BY step_execution_id
)
SELECT e.id AS job_execution_id, j.name AS job_name, s.step_name, w.pid, coalesce(w.workers, 0) AS workers,
	   n.done, n.total,
	   round(100 * f.fraction, 1) AS percent,
	   '[' || rpad(repeat('#', floor(10 * f.fraction)::integer), 10, '-') || ']' AS bar,
	   round(f.rate)::bigint AS rows_per_second,
	   ceil((n.total - n.done) / nullif(f.rate, 0)) * interval '1 second' AS eta,
	   w.chunk_size, n.waiting_for, w.blocked_by,
	   clock_timestamp() - coalesce(e.started_at, e.created_at) AS elapsed,
	   p.read_us * interval '1 microsecond' AS read_time,
	   p.write_us * interval '1 microsecond' AS write_time,
	   p.wait_us * interval '1 microsecond' AS wait_time,
	   p.wal_bytes, p.retry_count, p.skip_count,
	   nullif(concat_ws('; ',
		   'waiting for ' || n.waiting_for || coalesce(' held by process ' || w.blocked_by, ''),
		   stride.main_activity(p.read_us, p.write_us, p.wait_us),
		   'workers without a slot: ' || nullif(w.missing_workers, 0),
		   'retries: ' || nullif(p.retry_count, 0),
		   'skipped items: ' || nullif(p.skip_count, 0)), '') AS bottleneck
FROM stride.job_execution e
CROSS JOIN LATERAL (
	SELECT v.name, j.max_concurrent FROM stride.job j, stride.job_as_seen(j) v WHERE j.id = e.job_id OFFSET 0) j
LEFT JOIN stride.step_execution s ON s.job_execution_id = e.id AND s.ended_at IS NULL
LEFT JOIN started ON started.job_id = e.job_id
LEFT JOIN worker w ON w.step_execution_id = s.id
CROSS JOIN LATERAL (
	SELECT sum(read_count + read_skip_count)::bigint AS items,
		   sum(read_us) AS read_us, sum(write_us) AS write_us, sum(wait_us) AS wait_us,
		   sum(wal_bytes)::bigint AS wal_bytes, sum(retry_count)::bigint AS retry_count,
		   sum(read_skip_count + process_skip_count + write_skip_count)::bigint AS skip_count
	FROM stride.partition_execution p WHERE p.step_execution_id = s.id) p
CROSS JOIN LATERAL (
	SELECT s.read_before + p.items AS done,
		   CASE WHEN s.total IS NOT NULL THEN greatest(s.total, s.read_before + p.items) END AS total,
		   CASE WHEN e.status <> 'STARTING' THEN w.waiting_for
				WHEN j.max_concurrent <= started.executions THEN 'max_concurrent'
				ELSE 'worker slot' END AS waiting_for) n
CROSS JOIN LATERAL (
	SELECT n.done::numeric / nullif(n.total, 0) AS fraction,
		   p.items / nullif(extract(epoch FROM clock_timestamp() - s.started_at), 0) AS rate) f
WHERE e.ended_at IS NULL AND (s.id IS NOT NULL OR e.status = 'STARTING') AND NOT stride.has_lost_workers(e);
COMMENT ON VIEW stride.progress IS 'one row for each running step, and for each launch that waits for a worker';

