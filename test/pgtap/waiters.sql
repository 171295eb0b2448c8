-- A slow chunk gives up its locks when another session waits for them, and only then.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0);
CREATE TABLE other AS SELECT 0 AS n;
CREATE SEQUENCE tries;
CREATE SEQUENCE is_open MINVALUE 0;
CREATE PROCEDURE refill() LANGUAGE sql AS $$
	TRUNCATE t; INSERT INTO t SELECT generate_series(1, 12); SELECT setval('tries', 1, false), setval('is_open', 0)$$;
CREATE FUNCTION tries() RETURNS bigint RETURN (SELECT last_value * is_called::int FROM tries);

-- A chunk that has changed row 6 stays here until the test lets it go.  So no session gets that row unless it gives way.
CREATE FUNCTION linger() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF (SELECT n % 10 = 1 AND (SELECT last_value = 0 FROM is_open) FROM t WHERE id = 6) THEN
		PERFORM pg_advisory_xact_lock(6), nextval('tries');
		WHILE (SELECT last_value = 0 FROM is_open) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END IF;
END $$;
CREATE FUNCTION adding(options jsonb) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.paging_reader('SELECT id FROM t', 'id'), retry_limit => 0,
	writer => stride.sql_writer('UPDATE t SET n = n + 1 FROM items WHERE t.id = items.id; SELECT linger()')) || options;
CREATE FUNCTION await_lingering() RETURNS void LANGUAGE sql
RETURN wait_until($$SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 6 AND granted$$);
CREATE FUNCTION result() RETURNS text LANGUAGE sql
RETURN (SELECT status || ' ' || list('SELECT DISTINCT n FROM t ORDER BY n') || ' failures=' || rollback_count + retry_count FROM last_step);

CREATE PROCEDURE meet(step jsonb, application text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	CALL refill();
	id := start(step);
	COMMIT;
	PERFORM await_lingering(), in_session('app', application), setval('is_open', 1);
	CALL await(id);
END $$;

\set update 'UPDATE t SET n = n + 10 WHERE id = 6'
CALL meet(adding('{"chunk_size": 12}'), :'update');
SELECT is(result(), 'COMPLETED 1,11 failures=0', 'a chunk of a fixed size gives way');
CALL meet(adding('{"chunk_size": 1}'), :'update');
SELECT is(result(), 'COMPLETED 1,11 failures=0', 'so does a single item');
CALL meet(adding('{"complete_when": "count(*) = 12"}'), :'update');
SELECT is(result(), 'COMPLETED 1,11 failures=0', 'and a chunk that its items end');
CALL meet(adding('{"chunk_size": 1, "skip": ["others"], "skip_limit": 5}'), :'update');
SELECT is(result() || list('SELECT id FROM skips'), 'COMPLETED 1,11 failures=0', 'its item is not skipped for that');
CALL meet(adding('{"chunk_size": 1}'), 'ALTER TABLE t ADD note text');
SELECT is(result(), 'COMPLETED 1 failures=0', 'it gives way to DDL');
CALL meet(adding('{"chunk_size": 1}'), 'DO $$BEGIN PERFORM pg_advisory_xact_lock(6); END$$');
SELECT is(result(), 'COMPLETED 1 failures=0', 'and for an advisory lock');
CALL meet(stride.tasklet('s', repeat => true, retry_limit => 0, sql => $$
	UPDATE t SET n = n + 1 WHERE id = (SELECT min(id) FROM t WHERE n % 10 = 0); SELECT linger();
	SELECT count(*) > 0 FROM t WHERE n % 10 = 0$$), :'update');
SELECT is(result(), 'COMPLETED 1,11 failures=0', 'a round of a repeating tasklet gives way too');

CREATE FUNCTION await_long_wait(name text) RETURNS void LANGUAGE sql
RETURN wait_until(format($$SELECT clock_timestamp() - waitstart > '1.5 s' FROM pg_locks WHERE pid = %s AND NOT granted$$,
						 session_pid(name)));
CREATE FUNCTION finish_in(name text) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(*) FROM dblink_get_result(name) r (status text)) + (SELECT count(*) FROM dblink_get_result(name) r (status text));

CALL refill();
SELECT start(adding('{"chunk_size": 4}')) AS id \gset
SELECT await_lingering(), in_session('holder', 'BEGIN; UPDATE other SET n = 1'), dblink_send_query('app', 'UPDATE other SET n = 2') \gset
SELECT await_long_wait('app'), in_session('holder', 'COMMIT'), finish_in('app'), setval('is_open', 1), final_status(:id) \gset
SELECT is(tries() || ' ' || commit_count, '1 3', 'a chunk that is in nobody''s way runs on, at its size') FROM last_step;

CALL refill();
SELECT start(adding('{"chunk_size": 4, "external_effects": true}')) AS id \gset
SELECT await_lingering(), dblink_send_query('app', :'update') \gset
SELECT await_long_wait('app'), setval('is_open', 1), finish_in('app'), final_status(:id) \gset
SELECT is(tries() || ' ' || result(), '1 COMPLETED 1,11 failures=0', 'one with external effects is never done twice');

-- Row 6 is wanted every time.
CALL refill();
SELECT start(adding('{"chunk_size": 12, "settings": {"deadlock_timeout": "100ms"}}')) AS id \gset
DO $$
BEGIN
	WHILE (SELECT ended_at IS NULL FROM last_job) LOOP
		PERFORM FROM t WHERE id = 6 FOR UPDATE;
		COMMIT;
		PERFORM pg_sleep(0.02);
	END LOOP;
END $$;
SELECT is(outcome(), 'FAILED 55006 read=5 write=5', 'an item that can never finish unnoticed ends the step, after those before it');
SELECT matches(error_hint, 'lock_timeout', 'which says how to let it') FROM last_job;
SELECT setval('is_open', 1) \gset
CALL restart();
SELECT is(result(), 'COMPLETED 1 failures=0', 'and a restart goes on from there');

CALL refill();
SELECT in_session('app', 'BEGIN; UPDATE t SET n = n + 10 WHERE id = 12') \gset
SELECT start(stride.tasklet('s', 'UPDATE t SET n = n + 1 WHERE n % 10 = 0', repeat => true)) AS id \gset
SELECT wait_until($$SELECT waiting_for = 'lock' AND backend_xmin IS NULL FROM stride.progress JOIN pg_stat_activity USING (pid)$$) \gset
SELECT in_session('app', 'UPDATE t SET n = n + 10 WHERE id = 1; COMMIT'), final_status(:id) \gset
SELECT is(result(), 'COMPLETED 1,11 failures=0', 'a repeating tasklet waits for a row while it holds no other');

-- Two sessions take turns at row 6.  Each keeps it for longer than a chunk waits at first, and the step is too slow to slip in.
CREATE PROCEDURE take_turns(step jsonb) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	CALL refill();
	PERFORM setval('is_open', 1);
	COMMIT;
	PERFORM dblink_send_query(name, $turns$DO $do$BEGIN
		FOR turn IN 1..50 LOOP
			EXIT WHEN (SELECT last_value = 0 FROM is_open);
			PERFORM FROM t WHERE id = 6 FOR UPDATE;
			PERFORM nextval('tries'), pg_sleep(0.4);
			COMMIT;
			PERFORM pg_sleep(0.05);
		END LOOP;
	END$do$ $turns$) FROM unnest('{app, holder}'::text[]) name;
	PERFORM wait_until('SELECT tries() > 1');
	id := start(step);
	CALL await(id);
	PERFORM setval('is_open', 0), finish_in('app'), finish_in('holder');
END $$;
CALL take_turns(adding('{"chunk_size": 2, "listeners": {"before_chunk": "SELECT pg_sleep(0.03)"}}'));
SELECT is(result() || ' ' || (tries() < 100), 'COMPLETED 1 failures=0 true', 'a chunk gets its turn at a row that is never free');
CALL take_turns(stride.tasklet('s', 'SELECT pg_sleep(0.03); UPDATE t SET n = n + 1 WHERE n = 0', repeat => true));
SELECT is(result() || ' ' || (tries() < 100), 'COMPLETED 1 failures=0 true', 'and so does a repeating tasklet');

SELECT * FROM finish();
