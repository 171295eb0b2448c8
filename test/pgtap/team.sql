-- What a monitoring role and an operator on call can see and do.
SELECT no_plan();

CREATE ROLE alice LOGIN IN ROLE pg_read_server_files, pg_write_server_files;
CREATE ROLE deputy IN ROLE alice;
CREATE ROLE monitor IN ROLE pg_monitor, pg_read_all_data;
CREATE ROLE on_call IN ROLE pg_signal_backend;
CREATE ROLE stranger;
CREATE SCHEMA hush AUTHORIZATION alice;

-- The word "hush" is in every kind of private text, and in no public name.
SET ROLE alice;
SET search_path = hush, public;
CREATE TABLE hush_source AS SELECT 'hush ' || n AS id, 0 AS n FROM generate_series(1, 40) n;
ALTER TABLE hush_source ADD PRIMARY KEY (id);
CREATE TABLE hush_target (id text CHECK (id <> 'hush 7'), n int);
SELECT :'scratch' || '/hush.csv' AS file \gset
COPY (VALUES ('id', 'n'), ('hush a', '1'), ('hush b', 'hush')) TO :'file' (FORMAT csv);

SELECT stride.define_job('everything', params => $$word text DEFAULT 'hush default'$$, validator => $$SELECT 'hush' <> ''$$,
	steps => ARRAY[
	stride.tasklet('context', $$SELECT stride.context_set('hush', '"hush"', 'job'), stride.context_set('hush', '"hush"'),
								stride.set_exit_code('hush code')$$),
	stride.chunk('copy', stride.paging_reader('TABLE hush_source', 'id'), stride.table_writer('hush_target'),
		workers => 2, skip_limit => 5, chunk_size => 5),
	stride.chunk('parts', stride.cursor_reader('SELECT params.part AS id'), stride.table_writer('hush_target'),
		partitioner => $$SELECT 'hush part' AS part$$),
	stride.chunk('load', stride.csv_reader(:'file', 'id text, n int'), stride.table_writer('hush_target'), skip_limit => 5),
	stride.tasklet('fail', $f$DO $$BEGIN RAISE 'hush' USING DETAIL = 'hush', HINT = 'hush', ERRCODE = '22012'; END$$ $f$)]);
SELECT stride.define_job('skipping', ARRAY[
	stride.chunk('copy', stride.paging_reader('TABLE hush_source', 'id'), stride.table_writer('hush_target'), skip_limit => 5)]);

SET ROLE deputy;
SELECT stride.start_job('everything', '{"word": "hush param"}') AS failed \gset
SELECT final_status(:failed) \gset
SELECT stride.start_job('skipping') AS skipping \gset
SELECT final_status(:skipping) \gset
SELECT stride.replay_skipped(:skipping) AS id \gset
SELECT final_status(:id) \gset
SET ROLE alice;
SELECT stride.start_dml($$UPDATE hush_source SET n = 1 WHERE id <> 'hush'$$, chunk_size => 5,
	pause_while => $$SELECT sum(n) >= 10 AND 'hush' <> '' FROM hush_source$$) AS paused \gset
SELECT wait_until($$SELECT bool_or(waiting_for = 'pause_while') FROM stride.progress$$);
RESET search_path;
RESET ROLE;

CREATE VIEW relation AS
SELECT oid::regclass AS name, relkind FROM pg_class WHERE relnamespace = 'stride'::regnamespace AND relkind IN ('r', 'v');
CREATE FUNCTION text_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
	detail text;
	hint text;
BEGIN
	EXECUTE format('SELECT string_agg(r::text, '' '') FROM (%s) r', query) INTO result;
	RETURN coalesce(result, '');
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
	RETURN concat_ws(' ', 'error', SQLSTATE, SQLERRM, detail, hint);
END $$;

-- Cheap, so that the planner would call it before any other condition if it might.
CREATE FUNCTION overhear(value text) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.0001 AS
$$BEGIN PERFORM set_config('test.overheard', concat(current_setting('test.overheard'), value), false); RETURN true; END$$;
CREATE FUNCTION overheard() RETURNS text LANGUAGE sql AS $$
	SELECT set_config('test.overheard', '', false);
	SELECT count(text_of(format('SELECT count(*) FROM %s WHERE overhear(%I::text)', name, attname)))
	FROM relation JOIN pg_attribute ON attrelid = name AND attnum > 0 AND NOT attisdropped
	WHERE attname !~ '(^|_)id$' AND attname NOT IN ('resumed_by', 'replay_of')
	  AND (name, attname) <> ('stride.job_executions'::regclass, 'ended_at');
	SELECT current_setting('test.overheard');
$$;

-- Every function that takes a job's name or an id, with each that there is.
CREATE TABLE call AS
SELECT proname, format('SELECT stride.%I(%L::%s%s)', proname, argument, proargtypes[0]::regtype,
	(SELECT string_agg(format(', NULL::%s', proargtypes[i]::regtype), '') FROM generate_series(1, pronargs - pronargdefaults - 1) i)) AS sql
FROM pg_proc, LATERAL (
	SELECT name FROM stride.job WHERE proargtypes[0] = 'text'::regtype
	UNION ALL SELECT id::text FROM stride.job_execution WHERE proargtypes[0] = 'bigint'::regtype
	UNION ALL SELECT id::text FROM stride.skipped_item WHERE proargtypes[0] = 'bigint'::regtype) a (argument)
WHERE pronamespace = 'stride'::regnamespace AND prokind = 'f';
GRANT SELECT ON relation, call TO PUBLIC;
ANALYZE;

SET ROLE alice;
SELECT matches(text_of('TABLE ' || name), 'hush', 'the owner sees private text in ' || name)
FROM unnest('{jobs, job_instances, job_executions, step_executions, partition_executions, skipped_items, progress, running, history}'::text[]) v,
	concat('stride.', v) name;
SELECT matches(overheard(), 'hush', 'and so does a function in her conditions');
SELECT matches(string_agg(text_of(sql), ''), 'hush', 'and job_sql') FROM call WHERE proname = 'job_sql';
CREATE TEMP TABLE owners_view AS
SELECT id, step_name, status, read_count, write_count, write_skip_count, started_at, ended_at, error_sqlstate
FROM stride.step_executions;
GRANT SELECT ON owners_view TO PUBLIC;

SET ROLE monitor;
SELECT doesnt_match(text_of('TABLE ' || name), 'hush|^error', 'a monitoring role sees none in ' || name) FROM relation;
SELECT doesnt_match(overheard(), 'hush', 'nor through a function in a condition');
SELECT is_empty($$SELECT sql FROM call WHERE text_of(sql) ~ 'hush'$$, 'nor from any function, or its error');
SELECT doesnt_match(text_of('SELECT * FROM stride.worker_activity()') ||
					text_of($$SELECT application_name, backend_type FROM pg_stat_activity WHERE backend_type LIKE 'pg_stride%'$$) ||
					text_of($$SELECT * FROM pg_stats WHERE schemaname = 'stride'$$),
	'hush|^error', 'nor from the server''s statistics');
\setenv failed :failed
\set waited `psql --no-psqlrc --quiet --dbname=team -c 'SET ROLE monitor' -c "CALL stride.wait($failed)" 2>&1; true`
SELECT matches(:'waited'::text, '^ERROR:  permission denied for this job', 'nor by waiting for the failed job');

SELECT set_eq('SELECT id, step_name, status, read_count, write_count, write_skip_count, started_at, ended_at, error_sqlstate
			   FROM stride.step_executions', 'TABLE owners_view', 'it sees the states, counters and times that the owner sees');
SELECT results_eq('SELECT status, exit_code, error_sqlstate, launched_by, run_as::text FROM stride.job_executions WHERE replay_of IS NULL ORDER BY id',
	$$VALUES ('FAILED', 'FAILED', '22012', 'deputy', 'alice'), ('COMPLETED', 'COMPLETED WITH SKIPS', NULL, 'deputy', 'alice'),
			 ('STARTED', NULL, NULL, 'alice', 'alice')$$, 'and how each execution ended, and who launched it');
SELECT results_eq('SELECT done, pid IS NOT NULL FROM stride.progress', 'VALUES (10::bigint, true)', 'and its progress');
SELECT set_eq('SELECT sqlstate FROM stride.skipped_items', '{23514, 22P02}'::text[], 'and why items were skipped');
SELECT throws_ok(format('SELECT stride.stop_job(%s)', :paused), '42501', NULL, 'but it stops nothing');

-- Whether a condition holds for a hidden row must not show in a plan's counts or estimates.
CREATE FUNCTION pg_temp.plan_of(relation regclass, condition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	plan text;
BEGIN
	EXECUTE format('EXPLAIN (ANALYZE, TIMING OFF, SUMMARY OFF, BUFFERS OFF, FORMAT JSON) SELECT FROM %s WHERE %s', relation, condition) INTO plan;
	RETURN jsonb_path_query_array(plan::jsonb, 'strict $.** ? (@.type() == "number")')::text;
END $$;

-- With ANY, a comparison is as cheap as it can be.  The subquery runs only if a row gets that far.
CREATE TEMP VIEW telling_column AS
SELECT name || '.' || attname
FROM relation JOIN pg_attribute ON attrelid = name AND atttypid = 'text'::regtype,
	unnest('{hus, UPDATE hus}'::text[]) start,
	format($$%1$I >= ANY ('{%%s}') AND %1$I < ANY ('{%%s}') AND %1$I <> ANY (ARRAY[(SELECT '')])$$, attname) condition
WHERE pg_temp.plan_of(name, format(condition, start || 'h', start || 'i')) <>
	  pg_temp.plan_of(name, format(condition, start || 'i', start || 'j'));
GRANT SELECT ON telling_column TO PUBLIC;
SET enable_seqscan = off;
SELECT is_empty('TABLE telling_column', 'nor from EXPLAIN ANALYZE');
SET ROLE alice;
SELECT isnt_empty('TABLE telling_column', 'as the owner could');

RESET ROLE;
SELECT is_empty($$SELECT tablename, attname FROM pg_stats s JOIN information_schema.columns
	ON (table_schema, table_name, column_name) = (schemaname, tablename, attname)
	WHERE schemaname = 'stride' AND data_type = 'text' AND s::text ~ 'hush'$$, 'the planner''s statistics hold no private text');
SELECT is_empty($$SELECT indexrelid::regclass, attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
	WHERE indrelid IN (SELECT name FROM relation) AND atttypid = 'text'::regtype AND attname NOT IN ('name', 'step_name')$$,
	'and no index could tell of any');

SET ROLE stranger;
SELECT is_empty('TABLE telling_column', 'an unrelated role learns nothing from it either');
RESET enable_seqscan;
SELECT matches(overheard(), '^[0:]*$', 'a role that is no monitor overhears no name, state, time or count');

RESET ROLE;
SELECT stride.define_job('root', ARRAY[stride.tasklet('s', 'SELECT pg_sleep(3600)')]);
SELECT stride.start_job('root') AS root \gset
CREATE FUNCTION launch_for_others() RETURNS bigint SECURITY DEFINER RETURN stride.start_next('skipping');

SET ROLE on_call;
SELECT throws_ok(format('SELECT stride.stop_job(%s)', :root), '42501', NULL, 'pg_signal_backend cannot stop a superuser''s job');
SELECT throws_ok(format('SELECT stride.tune(%s, chunk_size => 1)', :paused), '42501', NULL, 'or tune any');
SELECT lives_ok(format('SELECT stride.stop_job(%s)', :paused), 'but can stop the others');
SELECT throws_ok(format('SELECT stride.restart_job(%s)', :failed), '42501', NULL, 'and not restart them');
SELECT launch_for_others() AS id \gset

RESET ROLE;
SELECT is(final_status(:paused), 'STOPPED', 'the job stops');
SELECT is(stopped_by, 'on_call', 'and says who stopped it') FROM stride.job_executions WHERE id = :paused;
SELECT is(launched_by, 'on_call', 'a launch through a definer function names its caller') FROM stride.job_executions WHERE id = :id;
SELECT stride.stop_job(:root, immediate => true);

SELECT * FROM finish();
