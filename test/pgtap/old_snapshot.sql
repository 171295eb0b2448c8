-- While an old snapshot keeps every version of a step's own rows, its last chunks cost what the first did.
-- Once it has ended, the tables give the space back.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

-- Buffers that the worker has touched in the tables that a chunk updates, and in their indexes.
CREATE FUNCTION touched() RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(pg_stat_get_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = 'stride'::regnamespace
		AND relname ~ '^(job_instance|step_execution|partition_execution)');
CREATE FUNCTION counting(chunks int, increment int DEFAULT 1) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.cursor_reader(format('SELECT generate_series(1, %s)', chunks)), chunk_size => 1,
	writer => stride.sql_writer(format($w$
		SELECT stride.context_set('n', coalesce(stride.context_get('n', scope)::int, 0) + %s, scope)
		FROM unnest('{step,job}'::text[]) scope$w$, increment)));
CREATE FUNCTION skipping(chunks int, workers int) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.cursor_reader(format('SELECT generate_series(1, %s) AS n', chunks)), chunk_size => 1,
	writer => stride.sql_writer('SELECT 1 / (n - n) FROM items'), skip_limit => chunks, workers => workers);

CREATE PROCEDURE measure(step jsonb, chunks int, INOUT buffers numeric) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	buffers := touched();
	id := start(step);
	COMMIT;

	-- Without a look at the step's rows, which would count too.  A worker reports its statistics as it exits.
	PERFORM final_status(id);
	PERFORM wait_until($q$SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_stride worker'$q$);
	COMMIT;
	buffers := (touched() - buffers) / chunks;
END $$;

SELECT in_session('report', 'BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$BEGIN PERFORM FROM pg_class; END$$') \gset
CALL measure(counting(1000), 1000, NULL) \gset few_
CALL measure(counting(10000), 10000, NULL) \gset many_
SELECT is(context ->> 'n', '10000', 'the context has counted every chunk') FROM last_step;
SELECT cmp_ok(:few_buffers::numeric, '>', 3::numeric, 'the buffers are counted');
SELECT cmp_ok(:many_buffers::numeric, '<', 1.3 * :few_buffers, 'a chunk of a long step touches no more than one of a short step');

SELECT pg_relation_size('stride.partition_execution') AS partitions, pg_relation_size('stride.job_instance') AS instances \gset
CALL measure(counting(2000, increment => 0), 2000, NULL) \gset
SELECT cmp_ok(pg_relation_size('stride.partition_execution')::numeric - :partitions, '<', 2000 * 1.2 * pg_column_size(p)::bigint,
	'a chunk leaves one version of one row behind')
FROM stride.partition_execution p WHERE step_execution_id = (SELECT id FROM last_step);
SELECT cmp_ok(pg_relation_size('stride.job_instance') - :instances, '<=', 8192::bigint, 'and none for a context that it sets unchanged');

CALL measure(skipping(300, 1), 300, NULL) \gset few_
CALL measure(skipping(3000, 1), 3000, NULL) \gset many_
SELECT is(outcome(), 'COMPLETED read=3000 write_skip=3000', 'every chunk has skipped an item');
SELECT cmp_ok(:many_buffers::numeric, '<', 1.3 * :few_buffers, 'such a chunk costs no more in a long step either');
CALL measure(skipping(300, 2), 300, NULL) \gset few_
CALL measure(skipping(3000, 2), 3000, NULL) \gset many_
SELECT cmp_ok(:many_buffers::numeric, '<', 1.3 * :few_buffers, 'nor when workers share the skip limit');

-- The rows of all these jobs now lie far apart, and the last of them at the tables' ends.
CALL run(counting(5000));
CREATE VIEW pages AS
SELECT relname, pg_relation_size(oid) / current_setting('block_size')::int AS pages FROM pg_class
WHERE relnamespace = 'stride'::regnamespace AND relname IN ('job_instance', 'step_execution', 'partition_execution');
CREATE VIEW history AS
SELECT i::text AS instance, s::text AS step, p::text AS part
FROM stride.job_instance i JOIN stride.step_execution s ON s.instance_id = i.id
JOIN stride.partition_execution p ON p.step_execution_id = s.id;
CREATE TABLE history_before AS TABLE history;

-- As a role that could not vacuum the tables.
CREATE ROLE shrinker LOGIN;
SET ROLE shrinker;
SELECT stride.define_job('later', ARRAY[stride.tasklet('s', 'SELECT 1')]) \gset
RESET ROLE;
CREATE PROCEDURE run_later_jobs(most int, until_pages int DEFAULT 0) LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 1 .. most LOOP
		CALL await(stride.start_next('later'));
		WHILE EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'pg_stride worker' AND usename = 'shrinker') LOOP
			COMMIT;
			PERFORM pg_sleep(0.01);
		END LOOP;
		EXIT WHEN (SELECT max(pages) FROM pages) < until_pages;
	END LOOP;
END $$;

CALL run_later_jobs(2);
SELECT cmp_ok(pages, '>', 200::bigint, relname || ' has grown') FROM pages;
SELECT is(n, 0::bigint, 'the old snapshot still sees what it saw')
FROM dblink('report', 'SELECT count(*) FROM stride.partition_execution') t (n bigint);
SELECT in_session('report', 'COMMIT') \gset

-- Autovacuum would do the same, sooner or later.
VACUUM stride.job_instance, stride.step_execution, stride.partition_execution;
SELECT cmp_ok(pages, '>', 200::bigint, 'a vacuum alone does not shrink ' || relname) FROM pages;

-- What a job leaves alone: a table that is in use, and one that is not to be truncated.
CREATE VIEW last_rows AS
SELECT (SELECT max(ctid) FROM stride.job_instance) AS instance, (SELECT max(ctid) FROM stride.step_execution) AS step,
	(SELECT max(ctid) FROM stride.partition_execution) AS part;
CREATE TABLE last_rows_before AS TABLE last_rows;
ALTER TABLE stride.partition_execution SET (vacuum_truncate = off);
SELECT in_session('report', 'BEGIN; LOCK stride.job_instance, stride.step_execution IN ACCESS SHARE MODE') \gset
CALL run_later_jobs(2);
SELECT results_eq('TABLE last_rows', 'TABLE last_rows_before', 'no row is moved where that would gain nothing');
SELECT in_session('report', 'COMMIT') \gset
ALTER TABLE stride.partition_execution RESET (vacuum_truncate);

CALL run_later_jobs(50, 10);
SELECT cmp_ok(pages, '<', 10::bigint, 'later jobs shrink ' || relname) FROM pages;
SELECT is_empty('TABLE history_before EXCEPT TABLE history', 'and the history is as it was');

-- A step that outlasts the snapshot has its row at the end of the table, and must stay its only writer.
CREATE SEQUENCE chunk_number;
SELECT in_session('report', 'BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$BEGIN PERFORM FROM pg_class; END$$') \gset
SELECT start(stride.chunk('s', stride.cursor_reader('SELECT generate_series(1, 6000)'), chunk_size => 1,
	writer => stride.sql_writer($$SELECT CASE nextval('chunk_number') WHEN 5000 THEN stride.tune(id, max_rows_per_second => 0.001) END
		FROM stride.job_execution WHERE ended_at IS NULL$$))) AS id \gset
SELECT wait_until(format('SELECT waiting_for = %L FROM stride.progress WHERE job_execution_id = %s', 'max_rows_per_second', :id));
SELECT in_session('report', 'COMMIT') \gset
VACUUM stride.partition_execution;
SELECT part FROM last_rows \gset
CALL run_later_jobs(2);
SELECT is(part, :'part', 'the row of a running step is not moved') FROM last_rows;
SELECT cmp_ok(max(pages), '>', 128::bigint, 'so the table stays large') FROM pages;
SELECT stride.tune(:id, max_rows_per_second => 0) \gset
SELECT is(final_status(:id), 'COMPLETED', 'the step goes on');

-- Its last chunks ran under the snapshot of that wait, and a megabyte to spare is not worth the work.
CALL run_later_jobs(50, 128);
SELECT cmp_ok(max(pages), '<', 128::bigint, 'and the table shrinks after it') FROM pages;

SELECT * FROM finish();
