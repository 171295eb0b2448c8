-- Transient errors are retried, in a new transaction, before anything is skipped.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE target (id int CHECK (id <> 0));
CREATE SEQUENCE calls;
CREATE FUNCTION ids(VARIADIC ids int[]) RETURNS jsonb LANGUAGE sql
RETURN stride.cursor_reader(format('SELECT id FROM unnest(%L::int[]) id', ids));

-- Fails the first so many times that it sees a bad id.
CREATE FUNCTION flaky(id int, bad int[], times int, code text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	IF id = ANY (bad) AND nextval('calls') <= times THEN
		RAISE 'not now' USING errcode = code;
	END IF;
	RETURN id;
END $$;
CREATE FUNCTION flaky_writer(bad int[], times int, code text) RETURNS jsonb LANGUAGE sql
RETURN stride.sql_writer(format('INSERT INTO target SELECT flaky(id, %L, %s, %L) FROM items', bad, times, code));
CREATE PROCEDURE try(step jsonb) LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM target;
	PERFORM setval('calls', 1, false);
	CALL run(step);
END $$;
CREATE VIEW result AS
SELECT concat_ws(' ', outcome(), 'retries=' || retry_count, 'calls=' || last_value,
				 'stored=' || list('SELECT id FROM target ORDER BY id')) AS result
FROM last_step, calls;

CALL try(stride.chunk('s', ids(1, 2), flaky_writer('{2}', 1, '40001')));
SELECT is(result, 'COMPLETED read=2 write=2 retries=1 calls=2 stored=1,2', 'a serialization failure') FROM result;
SELECT is(rollback_count, 1::bigint, 'costs a rollback') FROM last_step;
CALL try(stride.chunk('s', ids(1, 2), flaky_writer('{2}', 1, '40P01'), retry_limit => 0));
SELECT is(result, 'FAILED 40P01 retries=0 calls=1 stored=', 'a limit of 0 is no retry') FROM result;
CALL try(stride.chunk('s', ids(1), flaky_writer('{1}', 1, '55P03'), retry => '{!lock_not_available}'));
SELECT is(outcome(), 'FAILED 55P03', 'a conflict can be excluded');
CALL try(stride.chunk('s', ids(1), flaky_writer('{1}', 1, 'U0001'), retry_limit => 3));
SELECT is(outcome(), 'FAILED U0001', 'other errors are not retried');
CALL try(stride.chunk('s', ids(1), stride.table_writer('target'), $$SELECT flaky(item.id, '{1}', 2, 'U0001') AS id$$,
					  retry_limit => 3, retry => '{U0001}'));
SELECT is(result, 'COMPLETED read=1 write=1 retries=2 calls=3 stored=1', 'unless listed') FROM result;
CALL try(stride.chunk('s', ids(1), flaky_writer('{1}', 99, 'P0001'), retry_limit => 4, retry => '{P0001}', backoff => '20 ms'));
SELECT is(result, format('FAILED P0001 retries=4 calls=%s stored=', 5 + (NOT :'fast_paths'::bool)::int),
		  'a limit of 4 is five tries, and without the fast paths one more to find the item') FROM result;
SELECT cmp_ok(ended_at - started_at, '>=', interval '300 ms', 'with a wait that doubles') FROM last_step;
CALL try(stride.chunk('s', ids(1), flaky_writer('{1}', 1, '57014'), retry => '{others,57014}'));
SELECT is(outcome(), 'FAILED 57014', 'a cancel is never retried');

CALL try(stride.chunk('s', ids(1, 2, 3, 4, 5, 6), flaky_writer('{2,4}', 99, 'P0001'), chunk_size => 1,
					  retry_limit => 5, retry => '{P0001}', backoff => '0', skip_limit => 2));
SELECT is(result, 'COMPLETED read=6 write=4 write_skip=2 retries=10 calls=12 stored=1,3,5,6', 'retry comes before skip') FROM result;
CALL try(stride.chunk('s', ids(1, 2, 3, 4), flaky_writer('{3}', 4, 'P0001'), retry_limit => 2, retry => '{P0001}', skip_limit => 2));
SELECT is(outcome(), 'COMPLETED read=4 write=4', 'an item that is found has retries of its own');
CALL try(stride.chunk('s', ids(0, 2, 3), flaky_writer('{2}', 1, '40P01'), skip_limit => 2, skip => '{others}'));
SELECT is(result, 'COMPLETED read=3 write=2 write_skip=1 retries=1 calls=2 stored=2,3', 'a deadlock while a bad row is isolated') FROM result;
SELECT is(list('SELECT item FROM skips'), '{"id": 0}', 'which is recorded once');

CALL try(stride.tasklet('s', $$INSERT INTO target VALUES (1); SELECT flaky(1, '{1}', 2, '40001')$$));
SELECT is(result, 'COMPLETED retries=2 calls=3 stored=1', 'a tasklet is retried whole') FROM result;
CALL try(stride.tasklet('s', $$INSERT INTO target VALUES (1); SELECT flaky(1, '{1}', 1, '40001')$$, transactional => false));
SELECT is(result, 'FAILED 40001 retries=0 calls=1 stored=1', 'one that commits as it goes is not') FROM result;

-- A real lock, held until the step has timed out on it.
DELETE FROM target;
SELECT stride.define_job('blocked', ARRAY[stride.chunk('s', ids(1, 2), stride.sql_writer(
	'SELECT nextval(''calls''), pg_advisory_xact_lock(1); INSERT INTO target TABLE items'), lock_timeout => '10 ms')]);
SELECT setval('calls', 1, false) AS reset, pg_advisory_lock(1) AS locked, stride.start_job('blocked') AS id \gset
SELECT wait_until('SELECT last_value >= 2 FROM calls'), pg_advisory_unlock(1) AS unlocked \gset
SELECT is(final_status(:id) || ' ' || list('TABLE target'), 'COMPLETED 1,2', 'a lock timeout');

SELECT stride.define_job('patient', ARRAY[stride.chunk('s', ids(1), flaky_writer('{1}', 99, '40001'), backoff => '1 hour')]);
SELECT stride.start_job('patient') AS id \gset
SELECT wait_until($$SELECT waiting_for = 'retry' FROM stride.progress$$) \gset
SELECT is(xact_start, NULL, 'the wait is outside a transaction') FROM pg_stat_activity JOIN stride.progress USING (pid);
SELECT stride.stop_job(:id) \gset
SELECT is(final_status(:id), 'STOPPED', 'and a stop ends it');

SELECT * FROM finish();
