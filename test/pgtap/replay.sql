-- What a replay runs, what it records, and when it is refused.
SELECT no_plan();
SET client_min_messages = error;

CREATE TABLE source AS SELECT g AS id, CASE WHEN g % 10 = 0 THEN -g ELSE g END AS n FROM generate_series(1, 100) g;
ALTER TABLE source ADD PRIMARY KEY (id);
CREATE TABLE target (id int, n int CHECK (n > 0));
CREATE TABLE events (event text);
\i lib/replay.sql

CREATE FUNCTION define(name text, options jsonb DEFAULT '{}', processor text DEFAULT NULL) RETURNS void
LANGUAGE sql AS $$
	SELECT stride.define_job(name, params => 'factor int DEFAULT 1', steps => ARRAY[
		stride.tasklet('first', $q$INSERT INTO events VALUES ('first')$q$, allow_start_if_complete => true),
		stride.chunk('load', stride.paging_reader('SELECT id, n * params.factor AS n FROM source', 'id'),
					 stride.table_writer('target'), processor, chunk_size => 4, skip_limit => 10) || options],
		listeners => jsonb_build_object('after_job', $q$INSERT INTO events VALUES ('after_job')$q$));
$$;

SELECT define('basic');
CALL stride.run_job('basic', '{"factor": 2}');
SELECT latest('basic') AS original \gset
UPDATE source SET n = -n WHERE id IN (10, 20, 30, 40, 50, 60);
UPDATE source SET n = 0 WHERE id = 70;
DELETE FROM source WHERE id = 80;
TRUNCATE target, events;

CALL replay('basic');
SELECT bag_eq('TABLE target', 'SELECT g, 2 * g FROM generate_series(10, 60, 10) g',
			  'only the skipped rows are written, as they are now, with the instance''s parameters');
SELECT is(outcomes('basic'), 'failed 3, gone 1, processed 6', 'what became of each is recorded');
SELECT is(ARRAY[detail, replay_detail, replay_sqlstate, replay_execution_id::text],
		  ARRAY['Failing row contains (70, -140).', 'Failing row contains (70, 0).', '23514', latest('basic')::text],
		  'an item that fails again has both errors')
FROM stride.skipped_items WHERE item ->> 'id' = '70';
SELECT results_eq(
	$$SELECT step_name, exit_code, read_count::int, write_count::int, write_skip_count::int
	  FROM stride.step_executions WHERE job_execution_id = latest('basic')$$,
	$$VALUES ('load', 'COMPLETED WITH SKIPS', 9, 6, 3)$$, 'only the step with skips runs, and its counts add up');
SELECT is_empty('TABLE events', 'other steps and the job''s listeners do not run');
SELECT is(replay_of, :original::bigint, 'the replay names the execution') FROM stride.job_executions WHERE id = latest('basic');
SELECT is(last_execution_id, :original::bigint, 'and is not an attempt at the instance') FROM stride.job_instances;

SELECT define('basic', '{"skip_limit": null}', 'SELECT item.id, abs(item.n) AS n WHERE item.id <> 90');
TRUNCATE target;
CALL replay('basic');
SELECT bag_eq('TABLE target', 'VALUES (100, 200)', 'a second replay takes what failed again, with the current definition');
SELECT is(outcomes('basic'), 'failed 1, gone 1, processed 8', 'and goes past a failure even without a skip limit');
UPDATE source SET n = 7 WHERE id = 70;
CALL replay('basic');
CALL replay('basic');
SELECT bag_eq('TABLE target', 'VALUES (100, 200), (70, 14)', 'each item is applied once');
SELECT is(exit_code, 'COMPLETED', 'a replay with nothing to do completes') FROM stride.job_executions WHERE id = latest('basic');

-- A failed instance, and a replay that fails
TRUNCATE source, target;
INSERT INTO source SELECT g, CASE WHEN g % 5 = 0 THEN -g ELSE g END FROM generate_series(1, 100) g;
SELECT define('failed');
SELECT stride.start_job('failed') AS original \gset
SELECT is(final_status(:original), 'FAILED', 'a job exceeds its skip limit');
UPDATE source SET n = abs(n);
SELECT define('failed', processor => 'SELECT item.* WHERE item.id <> 30 OR current_setting(''no.such'') = ''''');
SELECT stride.replay_skipped(:original) AS id \gset
SELECT is(final_status(:id), 'FAILED', 'an error that cannot be skipped fails a replay');
SELECT is(outcomes('failed'), 'pending 6, processed 4', 'and keeps the chunks before it');
SELECT throws_ok(format('SELECT stride.abandon_job(%s)', :id), '42809', NULL, 'a replay cannot abandon its instance');
SELECT define('failed');
BEGIN;
SELECT stride.restart_job(:id) AS id \gset
SELECT throws_ok(format('SELECT stride.replay_skipped(%s)', :original), 'ST001', NULL, 'one replay runs at a time');
SELECT throws_ok(format('SELECT stride.restart_job(%s)', :original), 'ST001', NULL, 'and no restart beside it');
COMMIT;
SELECT is(final_status(:id), 'COMPLETED', 'restarting a replay replays again');
SELECT is(status, 'FAILED', 'the instance is still failed') FROM stride.job_instances WHERE job_name = 'failed';
BEGIN;
SELECT stride.restart_job(:original) AS id \gset
SELECT throws_ok(format('SELECT stride.replay_skipped(%s)', :original), 'ST001', NULL, 'no replay runs beside a restart');
COMMIT;
SELECT is(final_status(:id), 'COMPLETED', 'the instance can be restarted afterwards');
SELECT bag_eq('TABLE target', 'TABLE source', 'and every row has been written once');

-- A step that ran twice
TRUNCATE target;
UPDATE source SET n = -1 WHERE id = 1;
SELECT stride.define_job('twice', ARRAY[
	stride.tasklet('clear', 'TRUNCATE target', allow_start_if_complete => true),
	stride.chunk('load', stride.paging_reader('TABLE source', 'id'), stride.table_writer('target'),
				 skip_limit => 1, allow_start_if_complete => true),
	stride.tasklet('fail', 'SELECT 1 / 0')]);
SELECT stride.start_job('twice') AS id \gset
SELECT final_status(:id) AS status \gset
SELECT stride.restart_job(:id) AS id \gset
SELECT final_status(:id) AS status \gset
UPDATE source SET n = 1 WHERE id = 1;
CALL replay('twice');
SELECT bag_eq('TABLE target', 'TABLE source', 'of a step that starts over at each restart, only the last run is replayed');

-- Refusals
CREATE ROLE stranger;
SET ROLE stranger;
SELECT throws_ok(format('SELECT stride.replay_skipped(%s)', :id), '42501', NULL, 'another role cannot replay');
RESET ROLE;
SELECT stride.abandon_job(:id);
SELECT throws_ok(format('SELECT stride.replay_skipped(%s)', :id), 'ST003', NULL, 'an abandoned instance is closed');
SELECT throws_ok('SELECT stride.replay_skipped(NULL)', '22004', NULL, 'a null id is an error');

UPDATE source SET n = -1 WHERE id = 1;
SELECT define('changed');
CALL stride.run_job('changed');
SELECT define('changed', jsonb_build_object('reader', stride.paging_reader('TABLE source', 'n')));
SELECT stride.replay_skipped(latest('changed')) AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a replay under another key fails');
SELECT is(error_sqlstate, 'ST010', 'and says why') FROM stride.job_executions WHERE id = :id;
SELECT define('changed', '{"name": "renamed"}');
SELECT throws_ok(format('SELECT stride.replay_skipped(%s)', :id), '0A000', 'cannot replay the skipped items of step "load"',
				 'a step that is gone is refused');

SELECT * FROM finish();
