-- Purging, and what a long history costs.
SELECT no_plan();

CREATE FUNCTION statuses() RETURNS text RETURN (
	SELECT string_agg(concat_ws(' ', params ->> 'n', status), ', ' ORDER BY id) FROM stride.job_executions);

-- Instance 0 fails, a negative one runs until it is stopped, and the others complete with a skip.
SELECT stride.define_job('job', params => 'n int', steps => ARRAY[
	stride.tasklet('first', 'SELECT 1 / params.n, pg_sleep(CASE WHEN params.n < 0 THEN 3600 END)'),
	stride.chunk('second', stride.cursor_reader('SELECT 0 AS n'), stride.sql_writer('SELECT 1 / n FROM items'),
		skip_limit => 1)]);
SELECT stride.start_job('job', '{"n": 1}') AS completed, stride.start_job('job', '{"n": 0}') AS failed,
	stride.start_job('job', '{"n": -1}') AS running, stride.start_job('job', '{"n": -2}') AS abandoned \gset
SELECT stride.stop_job(:abandoned, immediate => true);
SELECT final_status(:completed), final_status(:failed), final_status(:abandoned) \gset
SELECT stride.abandon_job(:abandoned);
SELECT wait_until('SELECT count(step_name) = 1 FROM stride.progress');

SELECT is(stride.purge('1 hour'), 0::bigint, 'purge spares what is recent');
SELECT throws_ok($$SELECT stride.purge('90 days ago')$$, '22023', NULL, 'and takes no negative age, which would spare nothing');
SELECT is(stride.purge('0'), 2::bigint, 'purge counts what it deletes');
SELECT is(statuses(), '0 FAILED, -1 STARTED', 'it spares what is running or restartable');
SELECT is_empty($$SELECT FROM stride.skipped_item UNION ALL SELECT FROM stride.partition_execution
				  WHERE step_execution_id NOT IN (SELECT id FROM stride.step_executions)$$, 'and leaves no parts behind');
SELECT throws_ok($$SELECT stride.start_job('job', '{"n": 1}')$$, 'ST002', NULL, 'a purged instance does not run twice');
SELECT throws_ok($$SELECT stride.start_job('job', '{"n": -2}')$$, 'ST003', NULL, 'nor does an abandoned one');
SELECT is(stride.start_next('job', '{"n": 1}'), :completed::bigint, 'start_next runs nothing for it');
CALL stride.run_job('job', '{"n": 1}', next => true);
SELECT is(statuses(), '0 FAILED, -1 STARTED', 'nor does run_job');
SELECT stride.stop_job(:running, immediate => true);
SELECT final_status(:running) \gset
SELECT stride.drop_job('job');

SELECT stride.define_job('tick', ARRAY[stride.tasklet('only', 'SELECT 1')]);
CALL stride.run_job('tick', next => true);
SELECT stride.define_job('tick', ARRAY[stride.tasklet('only', 'SELECT 2')]);
CALL stride.run_job('tick', next => true);
CALL stride.run_job('tick', next => true);
SELECT is(stride.purge('0'), 3::bigint, 'the runs of a job without parameters are purged');
SELECT results_eq('SELECT run, status FROM stride.job_instances', $$VALUES (3, 'COMPLETED')$$, 'down to one instance');
SELECT is(count(*), 1::bigint, 'and one definition') FROM stride.job_definition;

CALL stride.run_job('tick', next => true);
UPDATE stride.job_execution SET ended_at = ended_at - interval '2 days' RETURNING id AS old \gset
ALTER SYSTEM SET stride.history_retention = '1d';
SELECT pg_reload_conf() \gset
CALL stride.run_job('tick', next => true);
ALTER SYSTEM RESET stride.history_retention;
SELECT wait_until(format('SELECT count(*) = 0 FROM stride.job_executions WHERE id = %s', :old));
SELECT pg_reload_conf() \gset
SELECT is(statuses(), 'COMPLETED', 'stride.history_retention deletes what is older, after a job');

-- The pages of the extension's tables and indexes that a statement asks for.
CREATE FUNCTION pages(statement text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
	so_far text := $q$SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
					  WHERE relnamespace = 'stride'::regnamespace$q$;
	before numeric;
	after numeric;
BEGIN
	EXECUTE so_far INTO before;
	EXECUTE statement;
	EXECUTE so_far INTO after;
	RETURN after - before;
END $$;

CREATE ROLE scheduler LOGIN;
SET ROLE scheduler;
SELECT stride.define_job('busy', ARRAY[stride.tasklet('only', 'SELECT 1')], params => 'n int DEFAULT NULL');
CALL stride.run_job('busy');
RESET ROLE;

-- Copies of that run.  Reading any one table of them takes several hundred pages.
INSERT INTO stride.job_instance
SELECT n, job_id, key, n, params, defaults, settings, context, n
FROM stride.job_instance, generate_series(1001, 31000) n WHERE job_id = (SELECT max(id) FROM stride.job);
INSERT INTO stride.job_execution (id, job_id, instance_id, definition_id, status, params, origin, ended_at)
SELECT n, job_id, n, definition_id, status, params, origin, ended_at
FROM stride.job_execution, generate_series(1001, 31000) n WHERE job_id = (SELECT max(id) FROM stride.job);
INSERT INTO stride.step_execution (id, job_id, instance_id, job_execution_id, step_name, kind, status, ended_at)
SELECT id, job_id, id, id, 'only', 'tasklet', status, ended_at FROM stride.job_execution WHERE id > 1000;
INSERT INTO stride.partition_execution (step_execution_id, number, job_id)
SELECT id, 1, job_id FROM stride.step_execution WHERE id > 1000;
INSERT INTO stride.skipped_item (job_id, step_execution_id, partition_number, phase, sqlstate, skipped_at)
SELECT job_id, id, 1, 'write', '22012', now() FROM stride.step_execution WHERE id > 1000;
ANALYZE;

SET ROLE scheduler;
SELECT cmp_ok(pages(statement), '<', 100::numeric, statement)
FROM unnest(ARRAY[
	$$SELECT stride.start_next('busy')$$,
	$$SELECT stride.start_job('busy', '{"n": 1}')$$,
	$$SELECT stride.purge('1 day')$$,
	$$TABLE stride.progress$$,
	$$TABLE stride.running$$,
	$$TABLE stride.history LIMIT 2$$,
	$$TABLE stride.jobs$$,
	$$SELECT * FROM stride.job_executions WHERE id = 2000$$,
	$$SELECT * FROM stride.job_executions WHERE job_name = 'busy' ORDER BY id DESC LIMIT 5$$,
	$$SELECT * FROM stride.job_executions WHERE ended_at IS NULL$$,
	$$SELECT * FROM stride.job_instances WHERE id = 2000$$,
	$$SELECT * FROM stride.step_executions WHERE job_execution_id = 2000$$,
	$$SELECT * FROM stride.partition_executions WHERE job_execution_id = 2000$$,
	$$SELECT * FROM stride.skipped_items WHERE job_execution_id = 2000$$]) statement;
SELECT cmp_ok(pages('TABLE stride.job_executions'), '>', 300::numeric, 'whereas the whole history is long');

-- Each instance is found by its keys, not by another pass over the history.
SELECT cmp_ok(pages($$SELECT stride.purge('0')$$), '<', 100 * 30000::numeric, 'a purge costs in proportion to what it deletes');
SELECT is_empty('SELECT FROM stride.job_executions WHERE id > 1000', 'and deletes it all');

SELECT * FROM finish();
