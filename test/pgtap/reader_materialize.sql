-- Materialized results: one instant across restarts and workers, and their clean-up.
SELECT no_plan();

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN small AS int;
CREATE TABLE source AS
SELECT g AS id, CASE g % 4 WHEN 0 THEN NULL WHEN 1 THEN '' ELSE E'tab\t"é", \\N ' || g END AS label,
	   g / 7.0::float8 AS ratio, date '2026-01-01' + g AS day, g * interval '-1 day +1.000001 s' AS span,
	   timestamptz '2026-03-04 05:06:07.000008+09' AS at, 'glad'::mood, (g, NULL)::pair AS pair,
	   '[0:1]={1,NULL}'::int[] AS list, 'null'::jsonb AS doc, '\x00ff'::bytea AS bytes, g::small AS n,
	   1.50::numeric(6, 2) AS price
FROM generate_series(1, 3000) g;
UPDATE source SET label = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 40000) g) WHERE id = 77;
ALTER DOMAIN small ADD CHECK (VALUE < 10) NOT VALID;
CREATE TABLE original AS TABLE source;
CREATE TABLE target (LIKE source);
\set written 'SELECT t::text FROM target t'
\set expected 'SELECT o::text FROM original o'

CREATE FUNCTION define(name text, reader jsonb, options jsonb DEFAULT '{}') RETURNS void LANGUAGE sql AS $$
	SELECT stride.define_job(name, ARRAY[
		stride.chunk('s', reader, stride.table_writer('target'), chunk_size => 100) || options]);
$$;
CREATE PROCEDURE fail_midway(name text, reader jsonb, options jsonb DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
	execution bigint;
BEGIN
	TRUNCATE target;
	ALTER TABLE target ADD CONSTRAINT not_1500 CHECK (id <> 1500);
	PERFORM define(name, reader, options);
	execution := stride.start_job(name);
	COMMIT;
	PERFORM final_status(execution);
	ALTER TABLE target DROP CONSTRAINT not_1500;
END $$;
CREATE VIEW stored AS SELECT coalesce(sum(end_row - first_row), 0)::int AS rows FROM stride.materialized_block;
SELECT stride.cursor_reader('SELECT * FROM source ORDER BY id', materialize => true) AS reader \gset

CALL fail_midway('instant', :'reader', '{"settings": {"DateStyle": "SQL, DMY", "IntervalStyle": "sql_standard",
													 "extra_float_digits": "-5", "TimeZone": "Asia/Kolkata"}}');
SELECT is(count(*)::int, 1400, 'the step fails half way') FROM target;
SELECT ok(rows BETWEEN 1600 AND 1650, 'and only the blocks with rows still to do are kept') FROM stored;
SELECT define('instant', stride.cursor_reader('SELECT id FROM source', materialize => true));
SELECT stride.start_job('instant') AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a restart with other columns fails');
SELECT is(error_sqlstate, 'ST010', 'and says why') FROM stride.job_executions WHERE id = :id;
TRUNCATE source;
SELECT define('instant', :'reader');
CALL stride.run_job('instant');
SELECT bag_eq(:'written', :'expected', 'a restart reads the same instant, and all values are exact under other settings');
SELECT is(rows, 0, 'a completed step leaves nothing') FROM stored;
INSERT INTO source TABLE original;

-- Workers
CALL fail_midway('workers', stride.cursor_reader('TABLE source'), '{"workers": 2}');
SELECT cmp_ok(count(*)::int, '>=', 8, 'several workers divide a cursor')
FROM stride.partition_executions WHERE job_name = 'workers';
UPDATE source SET label = 'later';
SELECT define('workers', stride.cursor_reader('TABLE source'));
CALL stride.run_job('workers');
SELECT bag_eq(:'written', :'expected', 'they read one snapshot, which one worker can finish');
TRUNCATE source;
INSERT INTO source TABLE original;

CALL fail_midway('more_workers', stride.cursor_reader('TABLE source', 'id'));
SELECT is(rows, 0, 'one worker stores nothing unasked') FROM stored;
SELECT define('more_workers', stride.cursor_reader('TABLE source', 'id'), '{"workers": 2}');
CALL stride.run_job('more_workers');
SELECT bag_eq(:'written', :'expected', 'and its step can be restarted with more');

TRUNCATE target;
SELECT define('partitioned', stride.cursor_reader('SELECT * FROM source WHERE id % 3 = params.part', materialize => true),
			  '{"workers": 2, "partitioner": "SELECT generate_series(0, 3) AS part"}');
CALL stride.run_job('partitioned');
SELECT bag_eq(:'written', :'expected', 'each row of a partitioner has its own result, which may be empty');

CREATE TABLE totals (band int PRIMARY KEY, n int);
SELECT stride.define_job('groups', ARRAY[stride.chunk('s',
	stride.cursor_reader('SELECT id / 70 AS band FROM source', 'band'),
	stride.sql_writer('INSERT INTO totals SELECT band, count(*) FROM items GROUP BY 1'),
	group_by => 'band', chunk_size => 50, workers => 2)]);
CALL stride.run_job('groups');
SELECT bag_eq('TABLE totals', 'SELECT id / 70, count(*)::int FROM source GROUP BY 1', 'workers do not split a group');

CREATE TABLE numbers AS SELECT generate_series(1, 500) AS n, generate_series(1, 500) AS id;
SELECT stride.define_job('moves_key', ARRAY[stride.chunk('s',
	stride.cursor_reader('TABLE numbers', 'n', materialize => true),
	stride.sql_writer('UPDATE numbers SET n = i.n + 100 FROM items i WHERE numbers.id = i.id'), chunk_size => 50)]);
CALL stride.run_job('moves_key');
SELECT is_empty('SELECT FROM numbers WHERE n <> id + 100', 'a materialized step may assign its key');

-- Cleaning up
CALL fail_midway('abandoned', :'reader');
SELECT stride.abandon_job(id) FROM stride.job_executions WHERE job_name = 'abandoned';
SELECT is(rows, 0, 'abandoning an instance deletes its rows') FROM stored;

CALL fail_midway('dropped', :'reader');
SELECT stride.purge('0') AS purged \gset
SELECT cmp_ok(rows, '>', 0, 'purge keeps the rows of an instance that can be restarted') FROM stored;
CREATE ROLE stranger;
SET ROLE stranger;
SELECT is_empty('TABLE stride.materialized_block', 'another role cannot see them');
RESET ROLE;
SELECT stride.drop_job('dropped');
SELECT is(rows, 0, 'drop_job deletes them') FROM stored;

ALTER TABLE target ADD CHECK (id <> 1500) NOT VALID;
SELECT stride.define_job('passed_over', ARRAY[stride.chunk('s', :'reader', stride.table_writer('target'))],
						 transitions => ARRAY[stride.transition('s', 'FAILED', outcome => 'end')]);
CALL stride.run_job('passed_over');
SELECT is(rows, 0, 'so does a job that completes in spite of the step') FROM stored;

SELECT throws_ok($$SELECT define('bad', stride.cursor_reader('SELECT (1, 2) AS id', materialize => true))$$,
				 '0A000', NULL, 'a value that could not be read back is refused');

SELECT * FROM finish();
