# Queries for postgres_exporter's --extend.query-path.  They need only pg_monitor.

pg_stride_job:
  query: |
    SELECT j.name AS job_name,
           count(*) FILTER (WHERE e.status IN ('STARTED', 'STOPPING')) AS running,
           count(*) FILTER (WHERE e.status = 'STARTING') AS queued,
           count(*) FILTER (WHERE e.is_last AND e.status = 'FAILED') AS failed,
           count(*) FILTER (WHERE e.is_last AND e.held IS NOT NULL) AS held,
           count(*) FILTER (WHERE e.exit_code = 'COMPLETED WITH SKIPS'
                              AND e.ended_at > now() - interval '1 day') AS completed_with_skips,
           coalesce(extract(epoch FROM now() - min(e.created_at) FILTER (WHERE e.status = 'STARTING')), 0)::float8
             AS queued_seconds,
           coalesce(extract(epoch FROM now() - min(e.started_at) FILTER (WHERE e.ended_at IS NULL)), 0)::float8
             AS running_seconds,
           coalesce(extract(epoch FROM max(e.ended_at) FILTER (WHERE e.status = 'COMPLETED')), 0)::float8
             AS last_completion_time_seconds
    FROM (SELECT DISTINCT name FROM stride.jobs) j
    LEFT JOIN (SELECT job_name, status, exit_code, held, created_at, started_at, ended_at,
                      replay_of IS NULL AND id = max(id) OVER (PARTITION BY instance_id, replay_of IS NULL) AS is_last
               FROM stride.job_executions
               WHERE ended_at IS NULL OR ended_at > now() - interval '7 days') e ON e.job_name = j.name
    GROUP BY j.name
  metrics:
    - job_name: {usage: LABEL, description: "The job"}
    - running: {usage: GAUGE, description: "Executions that are running"}
    - queued: {usage: GAUGE, description: "Executions that wait for a worker"}
    - failed: {usage: GAUGE, description: "Instances that failed in the last 7 days, and were neither restarted nor abandoned"}
    - held: {usage: GAUGE, description: "Instances of the last 7 days that wait for an operator"}
    - completed_with_skips: {usage: GAUGE, description: "Executions of the last day that left items out"}
    - queued_seconds: {usage: GAUGE, description: "How long the oldest queued execution has waited"}
    - running_seconds: {usage: GAUGE, description: "How long the oldest running execution has run"}
    - last_completion_time_seconds: {usage: GAUGE, description: "When it last completed, or 0 if not in the last 7 days"}

pg_stride_step:
  query: |
    SELECT job_name, job_execution_id::text AS execution, step_name,
           done AS items_done, total AS items_expected, workers,
           extract(epoch FROM eta)::float8 AS remaining_seconds,
           extract(epoch FROM read_time)::float8 AS read_seconds_total,
           extract(epoch FROM write_time)::float8 AS write_seconds_total,
           extract(epoch FROM wait_time)::float8 AS wait_seconds_total,
           wal_bytes AS wal_bytes_total, retry_count AS retries_total, skip_count AS skips_total,
           (waiting_for IS NOT DISTINCT FROM 'lock')::integer AS blocked,
           (waiting_for IS NOT DISTINCT FROM 'pause_while')::integer AS paused
    FROM stride.progress
    WHERE step_name IS NOT NULL
  metrics:
    - job_name: {usage: LABEL, description: "The job"}
    - execution: {usage: LABEL, description: "The id to give to stop_job or tune"}
    - step_name: {usage: LABEL, description: "The running step"}
    - items_done: {usage: GAUGE, description: "Items committed, earlier attempts included"}
    - items_expected: {usage: GAUGE, description: "The estimated total"}
    - workers: {usage: GAUGE, description: "Workers on the step"}
    - remaining_seconds: {usage: GAUGE, description: "The estimated time left"}
    - read_seconds_total: {usage: COUNTER, description: "Time spent reading"}
    - write_seconds_total: {usage: COUNTER, description: "Time spent writing"}
    - wait_seconds_total: {usage: COUNTER, description: "Time spent waiting"}
    - wal_bytes_total: {usage: COUNTER, description: "WAL written"}
    - retries_total: {usage: COUNTER, description: "Transactions tried again"}
    - skips_total: {usage: COUNTER, description: "Items skipped"}
    - blocked: {usage: GAUGE, description: "1 while it waits for a lock"}
    - paused: {usage: GAUGE, description: "1 while pause_while holds it back"}
