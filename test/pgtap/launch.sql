-- Which launches, stops and restarts are allowed, and what they do.
\ir ../lib/steps.sql
SELECT no_plan();

-- The job waits while this session holds the lock, and fails while "broken" has a row.
CREATE TABLE broken ();
CREATE TABLE done (id int);
\set work 'SELECT pg_advisory_xact_lock_shared(1); SELECT 1 / (1 - count(*)) FROM broken'
SELECT stride.define_job('j', ARRAY[stride.tasklet('s', :'work')], 'n int DEFAULT 0'),
	   stride.define_job('once', ARRAY[stride.tasklet('s', :'work')], restartable => false) \gset
CREATE FUNCTION refused(call text, code char(5), description text) RETURNS text LANGUAGE sql
RETURN throws_ok('SELECT stride.' || call, code, NULL, description);
CREATE FUNCTION until_blocked() RETURNS void LANGUAGE sql
RETURN wait_until($$SELECT bool_or(waiting_for = 'lock') FROM stride.progress$$);

SELECT refused($$start_job('nope')$$, '42704', 'an unknown job');
SELECT refused(f || argument, code, f || argument)
FROM unnest('{start_next,stop_job,restart_job,abandon_job}'::text[]) f,
	 (VALUES ('(NULL)', '22004'), ('(''999'')', '42704')) a (argument, code);
BEGIN;
SELECT stride.start_job('j') \gset
ROLLBACK;
SELECT is_empty('TABLE stride.job_instances', 'a rollback starts nothing');

-- Running.
SELECT pg_advisory_lock(1), stride.start_job('j', '{"n": 1}') AS id \gset
SELECT until_blocked() \gset
SELECT refused($$start_job('j', '{"n": 1}')$$, 'ST001', 'a running instance cannot be started');
SELECT refused('restart_job(' || :id || ')', 'ST001', 'restarted');
SELECT refused('abandon_job(' || :id || ')', 'ST001', 'or abandoned');
SELECT refused($$drop_job('j')$$, '55006', 'nor its job dropped');
SELECT is(array_agg(DISTINCT stride.start_next('j', '{"n": 1}', again => g = 5)), ARRAY[:id::bigint], 'five ticks join the one execution')
FROM generate_series(1, 5) g;
SELECT pg_advisory_unlock(1) \gset

-- Completed.
CALL stride.wait(:id);
SELECT refused($$start_job('j', '{"n": 1}')$$, 'ST002', 'a completed instance cannot be started');
SELECT refused('restart_job(' || :id || ')', 'ST002', 'restarted');
SELECT refused('stop_job(' || :id || ')', 'ST006', 'or stopped');
SELECT is(stride.start_next('j', '{"n": 1}'), :id::bigint, 'start_next returns it');
CALL await(stride.start_next('j', '{"n": 1}', again => true));
CALL await(stride.start_next('j'));
CALL await(stride.start_next('j'));
SELECT is(list($$SELECT concat(params -> 'n', '#', run) FROM stride.job_instances ORDER BY id$$), '1#1,1#2,0#1,0#2',
		  'unless told "again", or given no identifying parameter');

-- Failed.
INSERT INTO broken DEFAULT VALUES;
CALL await(stride.start_job('j', '{"n": 2}'));
SELECT id FROM last_job \gset
CALL await(stride.start_job('j', '{"n": 2}'));
CALL await(stride.start_next('j', '{"n": 2}'));
CALL await(stride.restart_job(:id));
SELECT is(list('SELECT status FROM attempts'), 'FAILED,FAILED,FAILED,FAILED', 'each kind of launch restarts a failed instance');

-- Catching the error of a wait would put it in a transaction, so another session waits.
\set error `psql -X -d :DBNAME -c "CALL stride.wait('j')" 2>&1 || true`
SELECT matches(:'error'::text, 'ERROR:  division by zero', 'wait raises the job''s own error');
SELECT pg_advisory_lock(1), stride.start_job('j', '{"n": 3}') AS waited \gset
\set error `psql -X -d :DBNAME -v VERBOSITY=sqlstate -c "CALL stride.wait(:waited, '10 ms')" 2>&1 || true`
SELECT matches(:'error'::text, 'ST009', 'or times out');
\set error `psql -X -d :DBNAME -c "SET statement_timeout = 500" -c "CALL stride.wait(:waited)" 2>&1 || true`
SELECT until_blocked() \gset
SELECT matches(:'error' || status, 'statement timeout.*STARTED$', 'a cancelled wait leaves the job running') FROM last_job;
SELECT stride.stop_job(:waited, immediate => true) \gset
\set error `psql -X -d :DBNAME -v VERBOSITY=sqlstate -c "CALL stride.wait(:waited)" 2>&1 || true`
SELECT matches(:'error' || outcome(), 'ST008STOPPED$', 'an immediate stop cancels the work in flight');
SELECT pg_advisory_unlock(1) \gset
SELECT throws_ok($$CALL stride.run_job('j', '{"n": 9}')$$, '25001', NULL, 'run_job fails at once inside a transaction');

SELECT stride.abandon_job(:id) \gset
SELECT refused($$start_job('j', '{"n": 2}')$$, 'ST003', 'an abandoned instance cannot be started');
SELECT refused($$start_next('j', '{"n": 2}')$$, 'ST003', 'scheduled');
SELECT refused('restart_job(' || :id || ')', 'ST003', 'or restarted');
CALL await(stride.start_job('once'));
SELECT refused($$start_job('once')$$, 'ST005', 'a job that is not restartable');
SELECT refused('restart_job(' || id || ')', 'ST005', 'even by restart_job') FROM last_job;
DELETE FROM broken;
CALL await(stride.start_next('once'));
SELECT is(outcome(), 'COMPLETED', 'begins anew at the next tick');

-- Stopped.
SELECT refused($$start_next('j', '{"n": 3}')$$, 'ST004', 'a scheduler does not undo a stop');
CALL await(stride.start_job('j', '{"n": 3}'));
SELECT is(list('SELECT status FROM attempts ORDER BY id'), 'STOPPED,COMPLETED', 'start_job does');
SELECT stride.stop_job(stride.start_job('j', '{"n": 4}')) \gset
SELECT is(status || (SELECT count(*) FROM attempts), 'STOPPED0', 'a job stopped before it starts runs no step') FROM last_job;

SELECT stride.define_job('copy', params => 'n int', steps => ARRAY[stride.chunk('s',
	stride.cursor_reader('SELECT generate_series(1, 60) AS id', 'id'),
	stride.sql_writer('SELECT pg_advisory_xact_lock_shared(1), pg_sleep(0.001); INSERT INTO done TABLE items'), chunk_size => 2)]) \gset
SELECT pg_advisory_lock(1), stride.start_job('copy', '{"n": 0}') AS id \gset
SELECT until_blocked(), stride.stop_job(:id) \gset
SELECT is(status, 'STOPPING', 'STOPPED waits for the worker') FROM last_job;
SELECT refused('restart_job(' || :id || ')', 'ST001', 'and so does a restart');
SELECT pg_advisory_unlock(1) \gset
CALL await(:id);
SELECT is(outcome(), 'STOPPED read=2 write=2', 'the chunk in flight commits');

SELECT setseed(0.75) \gset
CREATE TABLE stop (status text, counted bigint, stored bigint, repeated bool);
DO $$
BEGIN
	FOR n IN 1..100 LOOP
		IF (SELECT status = 'COMPLETED' FROM last_job) THEN
			DELETE FROM done;
			PERFORM stride.start_job('copy', jsonb_build_object('n', n));
		ELSE
			PERFORM stride.restart_job(id) FROM last_job;
		END IF;
		COMMIT;
		PERFORM pg_sleep(random() * 0.06);
		BEGIN
			PERFORM stride.stop_job(id, immediate => n % 2 = 0) FROM last_job;
		EXCEPTION WHEN sqlstate 'ST006' THEN
		END;
		COMMIT;
		PERFORM final_status(id) FROM last_job;
		INSERT INTO stop SELECT (SELECT status FROM last_job), (SELECT coalesce(sum(write_count), 0) FROM attempts),
			count(*), count(*) <> coalesce(max(id), 0) FROM done;
	END LOOP;
END $$;
SELECT is_empty($$SELECT * FROM stop WHERE status NOT IN ('STOPPED', 'COMPLETED') OR counted <> stored OR repeated
					OR status = 'COMPLETED' AND stored <> 60$$, 'a hundred stops at random moments');

CREATE TABLE tally AS SELECT id, 0 AS n FROM generate_series(1, 3) id;
ALTER TABLE tally ADD PRIMARY KEY (id);
\set count_up 'UPDATE tally SET n = n + 1 + 0 / (id - 3)'
SELECT stride.start_dml(:'count_up', skip_limit => 1) AS id \gset
SELECT final_status(:id) \gset
SELECT stride.replay_skipped(:id) AS replay, stride.start_dml(:'count_up', skip_limit => 1) AS id \gset
SELECT final_status(:replay), final_status(:id) \gset
SELECT is(max(n), 2, 'a statement that is sent again does not take a replay for its own run') FROM tally;

SELECT * FROM finish();
