-- The queries for postgres_exporter and the manual's alerts, as a member of pg_monitor; and why a job is slow.

\set queries `cat "$STRIDE_CHECKOUT/docs/prometheus/queries.yml"`
\set alerts `cat "$STRIDE_CHECKOUT/docs/prometheus/alerts.yml"`
\set manual `sed -n '/^### Alerts/,/^##[^#]/p' "$STRIDE_CHECKOUT/docs/operations.md"`

SELECT no_plan();

CREATE TABLE query AS
SELECT m[1] AS name, m[2] AS sql, ARRAY(SELECT c[1] FROM regexp_matches(m[3], '- (\w+):', 'g') c) AS columns
FROM regexp_matches(:'queries' || E'\n', '(\w+):\n  query: \|\n((?:    [^\n]*\n)+)  metrics:\n((?:    [^\n]*\n)+)', 'g') m;
CREATE TABLE manual_alert AS
SELECT place, m[1] AS sql FROM regexp_matches(:'manual', '\n-- [^\n]*\n([^;]*);', 'g') WITH ORDINALITY r (m, place);

CREATE FUNCTION rows_of(query text) RETURNS SETOF json LANGUAGE plpgsql AS
$$BEGIN RETURN QUERY EXECUTE format('SELECT to_json(r) FROM (%s) r', query); END$$;
CREATE VIEW sample AS
SELECT name || '_' || key AS metric, r ->> 'job_name' AS job, value FROM query, rows_of(sql) r, json_each_text(r);

CREATE ROLE alice LOGIN;
CREATE ROLE exporter IN ROLE pg_monitor;
CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 100) id;
ALTER TABLE t ADD PRIMARY KEY (id);
ANALYZE t;
CREATE TABLE divisor AS SELECT 0 AS n;
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;

SET ROLE alice;
SELECT stride.define_job(name, ARRAY[stride.tasklet('s', 'SELECT 1 / n FROM divisor')]), stride.start_job(name)
FROM unnest('{failing, mended}'::text[]) name;
SELECT stride.define_job('skipping', ARRAY[stride.dml('s', 'UPDATE t SET n = 0 / (id - 1)', skip_limit => 1)]),
	   stride.start_job('skipping');
SELECT wait_until('SELECT count(*) = 0 FROM stride.running');
UPDATE divisor SET n = 1;
CALL stride.run_job('mended');
SELECT stride.define_job('never', ARRAY[stride.tasklet('s', 'SELECT')]);
SELECT stride.define_job('pausing', params => 'n int', max_concurrent => 1, steps => ARRAY[
	stride.dml('s', 'UPDATE t SET n = 1', chunk_size => 10, pause_while => 'SELECT sum(n) >= 30 FROM t')]);
SELECT stride.start_job('pausing', jsonb_build_object('n', n)) FROM generate_series(1, 3) n;
SELECT stride.stop_job(max(id)) FROM stride.job_executions;
SELECT wait_until($$SELECT bool_or(waiting_for = 'pause_while' AND done = 30) FROM stride.progress$$);

RESET ROLE;
UPDATE stride.job_execution SET created_at = created_at - interval '7 hours' WHERE status = 'STARTING';

SET ROLE exporter;
SELECT is(count(*), 2::bigint, 'the file has two queries') FROM query;
SELECT is(ARRAY(SELECT json_object_keys(r) FROM (SELECT rows_of(sql) LIMIT 1) first (r)), columns,
	name || ' declares the columns that it returns') FROM query;
SELECT is_empty(format($$SELECT m[1] FROM regexp_matches(%L, 'pg_stride_\w+', 'g') m EXCEPT SELECT metric FROM sample$$, :'alerts'),
	'the alerts use only those metrics');
SELECT set_eq($$SELECT metric, job, value FROM sample WHERE metric ~ '_(running|queued|failed|held|with_skips|items_\w+|workers|blocked)$' AND value <> '0'$$,
	$$VALUES ('pg_stride_job_failed', 'failing', '1'), ('pg_stride_job_completed_with_skips', 'skipping', '1'),
			 ('pg_stride_job_running', 'pausing', '1'), ('pg_stride_job_queued', 'pausing', '1'), ('pg_stride_job_held', 'pausing', '1'),
			 ('pg_stride_step_items_done', 'pausing', '30'), ('pg_stride_step_items_expected', 'pausing', '100'),
			 ('pg_stride_step_workers', 'pausing', '1')$$, 'the counts are right');
SELECT set_eq($$SELECT job FROM sample WHERE metric = 'pg_stride_job_last_completion_time_seconds' AND value <> '0'$$,
	'{mended, skipping}'::text[], 'and so are the completions');
SELECT set_eq($$SELECT job FROM sample WHERE metric = 'pg_stride_job_queued_seconds' AND length(split_part(value, '.', 1)) = 5$$,
	'{pausing}'::text[], 'and the time in the queue');

SELECT results_eq($$
	SELECT string_agg(coalesce(r ->> 'job_name', r ->> 'name'), ' ' ORDER BY coalesce(r ->> 'job_name', r ->> 'name'))
	FROM manual_alert, rows_of(sql) r GROUP BY place ORDER BY place$$,
	ARRAY['failing pausing', 'pausing', 'skipping', 'failing never pausing'], 'each alert of the manual fires');

SELECT is(bottleneck, 'waiting for max_concurrent', 'one row says why a launch waits') FROM stride.progress WHERE step_name IS NULL;
SELECT lives_ok($$SELECT wait_until('SELECT bottleneck ~ ''^waiting for pause_while; \w+ takes \d+% of its time$''
	FROM stride.progress WHERE step_name IS NOT NULL')$$, 'and what holds a step back');

RESET ROLE;
SELECT count(stride.stop_job(id)) AS stopped FROM stride.running \gset
SELECT wait_until('SELECT count(*) = 0 FROM stride.running');

-- Each of these takes a second for its first item, in one place, and then pauses.
CREATE FUNCTION slowly(id int) RETURNS int LANGUAGE sql AS 'SELECT pg_sleep(1) WHERE id = 1; SELECT id';
CREATE TABLE reading (id int);
CREATE TABLE writing (id int);
SELECT stride.define_job(name, ARRAY[stride.chunk('s', stride.paging_reader(reader, 'id'), stride.sql_writer(writer),
			chunk_size => 1, pause_while => format('EXISTS (TABLE %I)', name))]),
	   stride.start_job(name)
FROM (VALUES ('reading', 'SELECT id, slowly(id) FROM t', 'INSERT INTO reading SELECT id FROM items'),
			 ('writing', 'SELECT id FROM t', 'INSERT INTO writing SELECT slowly(id) FROM items')) v (name, reader, writer);
SELECT wait_until('SELECT count(*) = 2 FROM stride.progress WHERE done = 1');
SELECT matches(bottleneck, job_name || ' takes \d+% of its time$', 'and that the time goes to ' || job_name) FROM stride.progress;
SELECT count(stride.stop_job(id, immediate => true)) AS stopped FROM stride.running \gset

SELECT * FROM finish();
