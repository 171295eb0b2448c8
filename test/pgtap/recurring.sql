-- Time windows, and the history of jobs that run again and again.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();
LOAD 'pg_stride';
SET client_min_messages = error;

CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t SELECT n, 0 FROM generate_series(1, 100) n;
CREATE TABLE gate AS SELECT true AS closed;

SELECT stride.define_job('raise', max_concurrent => 1, params => 'n int DEFAULT 0', steps => ARRAY[
	stride.dml('raise', 'UPDATE t SET v = v + 1', chunk_size => 10,
			   pause_while => 'SELECT closed AND (SELECT sum(v) >= 30 FROM t) FROM gate')]) \gset
SELECT stride.start_job('raise') AS first \gset
SELECT wait_until('SELECT sum(v) = 30 FROM t') \gset
SELECT stride.start_job('raise', '{"n": 1}', stop_at => now() + '1.2 s') AS later,
	   stride.start_next('raise', '{"n": 2}', stop_at => now() + '0.1 s') AS sooner,
	   stride.start_job('raise', '{"n": 3}', stop_at => 'infinity') AS never \gset
SELECT is(final_status(:sooner) || ' ' || final_status(:later), 'STOPPED STOPPED', 'queued launches stop, each at its moment');
SELECT ok(started_at IS NULL AND held IS NULL AND ended_at >= created_at + '1 s', 'without having started, and not held')
FROM stride.job_executions WHERE id = :later;
SELECT is(status, 'STARTING', 'the others go on waiting') FROM stride.job_executions WHERE id = :never;
SELECT stride.stop_job(:never), stride.stop_job(:first) \gset
SELECT final_status(:first) \gset

CALL await(stride.restart_job(:first, stop_at => now() + '0.3 s'));
SELECT is(concat(status, held), 'STOPPED', 'so does one that is running') FROM last_job;
UPDATE gate SET closed = false;
CALL await(stride.start_next('raise', stop_at => '-infinity'));
SELECT is(list('SELECT sum(v) FROM t'), '30', 'after its moment nothing is done');
CALL stride.run_job('raise', next => true, stop_at => now() + '1 hour');
SELECT is(list('SELECT DISTINCT v FROM t'), '1', 'the next window carries on');
CALL await(stride.start_dml('UPDATE t SET v = 5', pause_while => 'true', max_runtime => '1 day', stop_at => now() + '0.1 s'));
SELECT is(status, 'STOPPED', 'the earlier of stop_at and max_runtime counts') FROM last_job;
SELECT throws_ok(format('SELECT in_session(%L, %L)', 'caller', $$CALL stride.run_dml('UPDATE t SET v = 6', stop_at => now())$$),
	'ST008', NULL, 'run_dml reports the stop');
SELECT is(status || ' ' || list('SELECT DISTINCT v FROM t'), 'STOPPED 1', 'and has changed no row') FROM last_job;
CALL stride.run_dml('UPDATE t SET v = 6', stop_at => now() + '1 hour');
SELECT is(status || ' ' || list('SELECT DISTINCT v FROM t'), 'COMPLETED 6', 'it carries on in the next window') FROM last_job;
UPDATE t SET v = 1;

CALL stride.run_dml('DELETE FROM t');
CALL stride.run_dml('DELETE FROM t WHERE v = 1', name => 'named');
SELECT stride.purge('0') \gset
SELECT is(list('SELECT left(name, 8) FROM stride.jobs ORDER BY id'), 'raise,UPDATE t',
	'finished one-off jobs are purged with their history');
SELECT is_empty('SELECT job_id FROM stride.job_definition UNION SELECT job_id FROM stride.job_instance EXCEPT SELECT id FROM stride.job',
	'and leave nothing');

SELECT :'scratch' || '/window.csv' AS path \gset
COPY (VALUES (1, 0)) TO :'path' (FORMAT csv);
CALL await(stride.start_load('t', :'path', header => false, stop_at => now()));
SELECT is(status || ' ' || list('SELECT count(*) FROM t'), 'STOPPED 0', 'a load takes stop_at too') FROM last_job;
SELECT throws_ok(format('SELECT in_session(%L, %L)', 'caller', format($$CALL stride.run_load('t', %L, header => false, stop_at => now())$$, :'path')),
	'ST008', NULL, 'run_load reports the stop');
SELECT is(status || ' ' || list('SELECT count(*) FROM t'), 'STOPPED 0', 'and has loaded no row') FROM last_job;
CALL stride.run_load('t', :'path', header => false, stop_at => now() + '1 hour');
SELECT is(status || ' ' || list('SELECT count(*) FROM t'), 'COMPLETED 1', 'the load carries on in the next window') FROM last_job;

ALTER SYSTEM SET stride.history_runs = 11;
SELECT pg_reload_conf() \gset
CREATE PROCEDURE tick(job text, times int, item int DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 1 .. times LOOP
		DELETE FROM t;
		INSERT INTO t SELECT 1, item WHERE item IS NOT NULL;
		CALL stride.run_job(job, next => true);
	END LOOP;
	PERFORM wait_until($q$SELECT count(*) = 0 FROM pg_stat_activity
						  WHERE backend_type = 'pg_stride worker' AND datname = current_database()$q$);
END $$;
CREATE FUNCTION runs(job text) RETURNS text RETURN (
	SELECT format('idle=%s busy=%s skipped=%s instances=%s', count(*) FILTER (WHERE read_count = 0), sum(write_count),
				  sum(write_skip_count), (SELECT count(*) FROM stride.job_instances WHERE job_name = job))
	FROM stride.step_executions WHERE job_name = job);
SELECT stride.define_job(name, ARRAY[stride.chunk('s', stride.paging_reader('TABLE t', 'id'),
						 stride.sql_writer('SELECT 1 / v FROM items'), skip_limit => 1)], params)
FROM (VALUES ('plain', NULL), ('cut', 'before timestamptz DEFAULT now()'), ('numbered', $$n int DEFAULT nextval('job_number')$$)) j (name, params);

CALL tick('plain', 1, 0);
CALL tick('plain', 14, 1);
CALL tick('plain', 15);
SELECT is(runs('plain'), 'idle=2 busy=11 skipped=1 instances=14', 'the newest runs are kept, fewer idle ones, and any with items to replay');
SELECT job_execution_id AS skipping FROM stride.skipped_items \gset
CALL await(stride.replay_skipped(:skipping, stop_at => now()));
SELECT is(status, 'STOPPED', 'a replay takes stop_at') FROM last_job;
CALL tick('cut', 6);
SELECT is(runs('cut'), 'idle=2 busy=0 skipped=0 instances=2', 'also where each has its own cut-off');
CALL tick('numbered', 6);
SELECT is(runs('numbered'), 'idle=2 busy=0 skipped=0 instances=6', 'a value that could be launched again stays on record');
SELECT stride.define_job('tenants', params => 'tenant int', steps => ARRAY[stride.chunk('s',
	stride.paging_reader('SELECT id FROM t WHERE v = params.tenant', 'id', incremental => true, lag => '0'),
	stride.sql_writer('SELECT FROM items'))]);
SELECT format('CALL await(stride.start_next(%L, %L, again => true))', 'tenants', jsonb_build_object('tenant', n % 2))
FROM generate_series(1, 12) n \gexec
CALL tick('plain', 0);
SELECT is(runs('tenants'), 'idle=4 busy=0 skipped=0 instances=4', 'the ticks of each tenant are bounded too');
ALTER SYSTEM RESET stride.history_runs;
SELECT pg_reload_conf() \gset

SELECT * FROM finish();
