-- The work of the views that show the queue grows no faster than the queue.
SELECT no_plan();

-- Rows that the plan's nodes produced or filtered out, and pages that they read.
CREATE FUNCTION cost_of(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) ' || query INTO plan;
	RETURN (plan #> '{0,Plan,Shared Hit Blocks}')::numeric + (
		SELECT sum((node -> 'Actual Loops')::numeric * (1 + (node -> 'Actual Rows')::numeric +
			coalesce((node -> 'Rows Removed by Filter')::numeric, 0) + coalesce((node -> 'Rows Removed by Join Filter')::numeric, 0)))
		FROM jsonb_path_query(plan, 'strict $.** ? (exists (@."Actual Loops"))') node);
END $$;

CREATE VIEW cost AS
SELECT name, cost_of('TABLE stride.' || name) / (SELECT count(*) FROM stride.job_execution) AS per_launch
FROM unnest('{running, progress}'::text[]) name;

SELECT stride.define_job('single', ARRAY[stride.tasklet('s', 'SELECT pg_sleep(3600)')], params => 'n int', max_concurrent => 1);
SELECT stride.start_job('single', '{"n": 0}') AS first \gset
SELECT wait_until('SELECT count(pid) = 1 FROM stride.progress');

-- Statistics that say the queue is empty are the usual case, and the worst.
ANALYZE;
SELECT count(stride.start_job('single', jsonb_build_object('n', n))) AS n FROM generate_series(1, 10000) n \gset
SELECT is(count(*), 10000::bigint, 'every queued launch says why it waits') FROM stride.running WHERE waiting_for = 'max_concurrent';
SELECT cmp_ok(per_launch, '<', 100.0, name || ' costs little for each launch') FROM cost;
ANALYZE;
SELECT cmp_ok(per_launch, '<', 100.0, name || ' does so with fresh statistics too') FROM cost;

-- Each of another job, as one-off jobs are.  They are not committed, and so stay queued.
BEGIN;
SELECT count(stride.define_job('job ' || n, ARRAY[stride.tasklet('s', 'SELECT')], max_concurrent => 1)::text ||
			 stride.start_job('job ' || n)) AS n FROM generate_series(1, 1000) n \gset
SELECT max(per_launch) AS per_launch FROM cost \gset
ROLLBACK;
SELECT cmp_ok(:per_launch, '<', 100.0, 'and with as many jobs as launches');

SELECT count(stride.stop_job(id, immediate => true)) AS n FROM stride.running \gset
SELECT * FROM finish();
