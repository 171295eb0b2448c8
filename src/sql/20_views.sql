/*
 * Views.  They read the tables with the extension owner's rights, since a
 * monitoring role sees rows that row security hides from it.  So each joins
 * stride.job_as_seen(), and shows a column that may hold a job's SQL or data
 * only WHEN v.is_own.
 *
 * A function in the caller's conditions could be shown the rows of other jobs
 * before they are filtered out.  Most views are security barriers for that
 * reason.  But a barrier makes ORDER BY ... LIMIT read the whole history, so
 * the two that are most read that way show their columns only WHEN v.is_seen;
 * all but ids and the end of an execution, which LISTEN tells anyone.
 */

CREATE FUNCTION stride.workers_since() RETURNS timestamptz
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'stride_workers_since';
COMMENT ON FUNCTION stride.workers_since() IS
	'internal: resumes as resume() does, and returns a time since which every live worker has started';

-- A title is the start of a statement.  The last condition is always true, and is there to be planned.
CREATE FUNCTION stride.job_as_seen(job stride.job) RETURNS TABLE (name text, is_own boolean, is_seen boolean)
STABLE ROWS 1
BEGIN ATOMIC
	SELECT CASE WHEN is_own THEN coalesce((job).title, (job).name) WHEN is_monitor THEN (job).name END,
		   is_own, is_own OR is_monitor
	FROM (SELECT pg_has_role((job).owner, 'USAGE') AS is_own, pg_has_role('pg_read_all_stats', 'USAGE') AS is_monitor) caller
	WHERE (is_own OR is_monitor) AND stride.workers_since() IS NOT NULL;
END;
COMMENT ON FUNCTION stride.job_as_seen IS 'internal: a row if the caller may see the job';

-- A snapshot may be older than the sweep that records an interruption.
CREATE FUNCTION stride.has_lost_workers(execution stride.job_execution) RETURNS boolean STABLE
RETURN (execution).ended_at IS NULL AND coalesce((execution).started_at < stride.workers_since(), false);
COMMENT ON FUNCTION stride.has_lost_workers IS 'internal: whether it was running when the server stopped';

-- A dump may hold running steps, restored after their job was marked as failed.
CREATE FUNCTION stride.status_within(execution stride.job_execution, status text, ended_at timestamptz)
RETURNS text STABLE
RETURN CASE WHEN ended_at IS NOT NULL THEN status
			WHEN (execution).ended_at IS NOT NULL THEN (execution).status
			WHEN stride.has_lost_workers(execution) THEN 'UNKNOWN' ELSE status END;
COMMENT ON FUNCTION stride.status_within IS 'internal: the status to show for an execution, or for a part of it';

-- A job's SQL can put anything into an exit code.
CREATE FUNCTION stride.exit_code_as_seen(code text, is_own boolean) RETURNS text IMMUTABLE
RETURN CASE WHEN is_own OR code IN ('COMPLETED', 'COMPLETED WITH SKIPS', 'FAILED', 'STOPPED') THEN code END;
COMMENT ON FUNCTION stride.exit_code_as_seen IS 'internal: an exit code, unless it is private';

CREATE VIEW stride.jobs WITH (security_barrier) AS
SELECT j.id, v.name, j.owner,
	   CASE WHEN v.is_own THEN d.body ->> 'params' END AS params,
	   ARRAY(SELECT step ->> 'name' FROM jsonb_array_elements(d.body -> 'steps') step) AS steps,
	   coalesce((d.body -> 'restartable')::boolean, true) AS restartable,
	   j.max_concurrent,
	   (d.body ->> 'max_runtime')::interval AS max_runtime,
	   CASE WHEN v.is_own THEN d.body ->> 'search_path' END AS search_path,
	   CASE WHEN v.is_own THEN d.body END AS definition,
	   j.created_at, d.created_at AS updated_at
FROM stride.job j
CROSS JOIN stride.job_as_seen(j) v
LEFT JOIN stride.job_definition d ON d.id = j.definition_id;
COMMENT ON VIEW stride.jobs IS 'jobs and their current definitions';

CREATE VIEW stride.job_instances WITH (security_barrier) AS
SELECT i.id, v.name AS job_name,
	   CASE WHEN v.is_own THEN i.params END AS params,
	   i.run,
	   CASE WHEN stride.has_lost_workers(e) THEN 'UNKNOWN' ELSE coalesce(e.status, i.purged_status) END AS status,
	   i.last_execution_id,
	   CASE WHEN v.is_own THEN i.context END AS context,
	   i.created_at
FROM stride.job_instance i
JOIN stride.job j ON j.id = i.job_id
CROSS JOIN stride.job_as_seen(j) v
LEFT JOIN stride.job_execution e ON e.id = i.last_execution_id;
COMMENT ON VIEW stride.job_instances IS 'one row for a job and its identifying parameters';

CREATE VIEW stride.job_executions AS
SELECT e.id, v.name AS job_name, e.instance_id,
	   CASE WHEN v.is_seen THEN stride.status_within(e, e.status, e.ended_at) END AS status,
	   CASE WHEN v.is_seen THEN stride.exit_code_as_seen(e.exit_code, v.is_own) END AS exit_code,
	   CASE WHEN v.is_own THEN e.params END AS params,
	   CASE WHEN v.is_seen THEN coalesce(e.former_owner, j.owner) END AS run_as,
	   CASE WHEN v.is_seen THEN e.created_at END AS created_at,
	   CASE WHEN v.is_seen THEN e.started_at END AS started_at,
	   e.ended_at,
	   CASE WHEN v.is_seen THEN e.held END AS held,
	   CASE WHEN v.is_seen THEN e.error ->> 'sqlstate' END AS error_sqlstate,
	   CASE WHEN v.is_own THEN e.error ->> 'message' END AS error_message,
	   CASE WHEN v.is_own THEN e.error ->> 'detail' END AS error_detail,
	   CASE WHEN v.is_own THEN e.error ->> 'hint' END AS error_hint,
	   CASE WHEN v.is_own THEN e.error ->> 'context' END AS error_context,
	   e.resumed_by, e.parent_id, e.replay_of,
	   CASE WHEN v.is_seen THEN e.launched_by END AS launched_by,
	   CASE WHEN v.is_seen THEN e.stopped_by END AS stopped_by
FROM stride.job_execution e
JOIN stride.job j ON j.id = e.job_id
CROSS JOIN stride.job_as_seen(j) v;
COMMENT ON VIEW stride.job_executions IS 'one row for each attempt at a job instance';

CREATE VIEW stride.step_executions AS
SELECT s.id, s.job_execution_id, v.name AS job_name,
	   CASE WHEN v.is_seen THEN s.step_name END AS step_name,
	   CASE WHEN v.is_seen THEN stride.status_within(e, s.status, s.ended_at) END AS status,
	   CASE WHEN v.is_seen THEN stride.exit_code_as_seen(s.exit_code, v.is_own) END AS exit_code,
	   c.read_count, c.write_count, c.filter_count,
	   c.read_skip_count, c.process_skip_count, c.write_skip_count,
	   c.affected_count, c.commit_count, c.rollback_count, c.retry_count,
	   CASE WHEN v.is_own THEN s.context END AS context,
	   CASE WHEN v.is_seen THEN s.started_at END AS started_at,
	   CASE WHEN v.is_seen THEN coalesce(s.ended_at, e.ended_at) END AS ended_at,
	   CASE WHEN v.is_seen THEN s.error ->> 'sqlstate' END AS error_sqlstate,
	   CASE WHEN v.is_own THEN s.error ->> 'message' END AS error_message,
	   CASE WHEN v.is_own THEN s.error ->> 'detail' END AS error_detail,
	   CASE WHEN v.is_own THEN s.error ->> 'hint' END AS error_hint,
	   CASE WHEN v.is_own THEN s.error ->> 'context' END AS error_context,
	   c.read_time, c.write_time, c.wait_time, c.wal_bytes
FROM stride.step_execution s
JOIN stride.job j ON j.id = s.job_id
CROSS JOIN stride.job_as_seen(j) v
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
	WHERE p.step_execution_id = s.id AND v.is_seen) c ON true;
COMMENT ON VIEW stride.step_executions IS
	'one row for each attempt at a step, with the totals of its committed work';

CREATE VIEW stride.partition_executions WITH (security_barrier) AS
SELECT p.step_execution_id, s.job_execution_id, v.name AS job_name, s.step_name, p.number,
	   CASE WHEN p.ended_at IS NULL AND s.ended_at IS NOT NULL THEN s.status
			ELSE stride.status_within(e, p.status, p.ended_at) END AS status,
	   CASE WHEN v.is_own THEN p.params END AS params,
	   CASE WHEN v.is_own THEN p.bounds END AS bounds,
	   CASE WHEN v.is_own THEN p.checkpoint END AS checkpoint,
	   p.read_count, p.write_count, p.filter_count,
	   p.read_skip_count, p.process_skip_count, p.write_skip_count,
	   p.affected_count, p.commit_count, p.rollback_count, p.retry_count,
	   CASE WHEN v.is_own THEN p.context END AS context,
	   p.started_at, p.ended_at,
	   p.error ->> 'sqlstate' AS error_sqlstate,
	   CASE WHEN v.is_own THEN p.error ->> 'message' END AS error_message
FROM stride.partition_execution p
JOIN stride.step_execution s ON s.id = p.step_execution_id
JOIN stride.job j ON j.id = s.job_id
CROSS JOIN stride.job_as_seen(j) v
LEFT JOIN stride.job_execution e ON e.id = s.job_execution_id;
COMMENT ON VIEW stride.partition_executions IS 'the parts of each step attempt, with their checkpoints';

CREATE VIEW stride.skipped_items WITH (security_barrier) AS
SELECT k.id, s.job_execution_id, v.name AS job_name, s.step_name, k.phase,
	   CASE WHEN v.is_own THEN k.item END AS item,
	   CASE WHEN v.is_own THEN k.file END AS file,
	   CASE WHEN v.is_own THEN k.line_number END AS line_number,
	   CASE WHEN v.is_own THEN k.raw_line END AS raw_line,
	   k.sqlstate,
	   CASE WHEN v.is_own THEN k.message END AS message,
	   CASE WHEN v.is_own THEN k.detail END AS detail,
	   k.skipped_at, k.replay_execution_id, k.replay_outcome, k.replay_sqlstate,
	   CASE WHEN v.is_own THEN k.replay_message END AS replay_message,
	   CASE WHEN v.is_own THEN k.replay_detail END AS replay_detail,
	   CASE WHEN v.is_own THEN k.amended_line END AS amended_line,
	   CASE WHEN v.is_own THEN k.amended_item END AS amended_item
FROM stride.skipped_item k
JOIN stride.step_execution s ON s.id = k.step_execution_id
JOIN stride.job j ON j.id = s.job_id
CROSS JOIN stride.job_as_seen(j) v;
COMMENT ON VIEW stride.skipped_items IS 'items that steps left out, each with its error';

