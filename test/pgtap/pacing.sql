-- The size of chunks, the throttles, and tuning a live run.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE t AS SELECT id FROM generate_series(1, 20000) id;
ALTER TABLE t ADD PRIMARY KEY (id);
CREATE TABLE chunks (n serial, size int, began timestamptz DEFAULT now());

-- Reads so many rows, and notes each chunk after running some SQL on it.
CREATE FUNCTION noting(rows int, options jsonb DEFAULT '{}', work text DEFAULT 'SELECT', columns text DEFAULT 'id')
RETURNS jsonb LANGUAGE sql AS $$
	DELETE FROM chunks;
	SELECT stride.chunk('note', stride.paging_reader(format('SELECT %s FROM t WHERE id <= %s', columns, rows), 'id'),
		stride.sql_writer(work || '; INSERT INTO chunks (size) SELECT count(*) FROM items')) || options;
$$;

CREATE FUNCTION start(step jsonb) RETURNS bigint LANGUAGE sql AS $$
	SELECT stride.define_job('job' || nextval('job_number'), ARRAY[step]);
	SELECT stride.start_job('job' || currval('job_number'));
$$;

CREATE FUNCTION await_reason(reason text) RETURNS text LANGUAGE sql
RETURN lives_ok(format('SELECT wait_until(%L)', format(
	'SELECT waiting_for = %L AND xact_start IS NULL AND backend_xmin IS NULL
	   AND NOT EXISTS (SELECT FROM pg_locks l WHERE l.pid = p.pid AND locktype = ''relation'')
	 FROM stride.progress p JOIN pg_stat_activity USING (pid)', reason)),
	'waits for ' || reason || ', with no transaction');

CREATE FUNCTION seconds() RETURNS numeric LANGUAGE sql
RETURN (SELECT extract(epoch FROM ended_at - started_at) FROM last_step);

CALL run(noting(20000));
SELECT is_empty('SELECT FROM (SELECT size, lag(size) OVER (ORDER BY n) FROM chunks) c WHERE size > 2 * lag',
	'a chunk is at most twice the one before');
SELECT cmp_ok(max(size), '>', 200, 'and chunks do grow') FROM chunks;

-- A chunk of 200 ms has 20 of these items; a stall may be taken for a fixed cost for a chunk or two.
CALL run(noting(260, work => 'SELECT pg_sleep(0.01 * count(*)) FROM items'));
SELECT cmp_ok(percentile_disc(0.5) WITHIN GROUP (ORDER BY size), '<=', 40, 'slow items make small chunks') FROM chunks;

CALL run(noting(300, columns => $$id, repeat('x', 100000 + id) AS wide$$));
SELECT cmp_ok(max(size), '<=', 11, 'wide rows fill a chunk at 1 MB') FROM chunks;
CALL run(noting(40, '{"chunk_size": 1000}', columns => $$id, repeat('x', 1100000 + id) AS wide$$));
SELECT is(list('SELECT size FROM chunks ORDER BY n'), '31,9', 'and one of a fixed size at 32 MB');

CALL run(noting(60, '{"timeout": "1s"}', 'SELECT pg_sleep(3600) FROM items HAVING count(*) > 59'));
SELECT is(outcome(), 'COMPLETED read=60 write=60', 'a chunk that times out is tried smaller');
CALL run(noting(60, '{"timeout": "100ms", "chunk_size": 60}', 'SELECT pg_sleep(3600) FROM items HAVING count(*) > 59'));
SELECT is(outcome(), 'FAILED 57014', 'unless its size is fixed');
CALL run(noting(60, '{"timeout": "100ms"}', 'SELECT pg_sleep(3600)'));
SELECT is(outcome(), 'FAILED 57014', 'or one item is too slow');

-- Half of this timeout is time for 15 items, where 200 ms would be for 20.
CALL run(noting(100, '{"timeout": "300ms"}', 'SELECT pg_sleep(0.01 * count(*)) FROM items'));
SELECT is_empty('SELECT FROM chunks WHERE n > (SELECT min(n) FROM chunks) AND size > 15', 'chunks aim at half the timeout');

CREATE FUNCTION conflict() RETURNS void LANGUAGE plpgsql AS 'BEGIN RAISE serialization_failure; END';
CALL run(noting(60, work => 'SELECT conflict() FROM items HAVING count(*) > 10'));
SELECT is(outcome(), 'COMPLETED read=60 write=60', 'conflicts shrink a chunk');
CALL run(noting(60, '{"chunk_size": 50}', 'SELECT conflict() FROM items HAVING count(*) > 20'));
SELECT is(outcome(), 'COMPLETED read=60 write=60', 'even a fixed one, if they persist');

CALL run(noting(500, '{"max_rows_per_second": 500}'));
SELECT cmp_ok(seconds(), '>=', 0.79, 'max_rows_per_second holds a step back');
SELECT cmp_ok(max(size), '<=', 100, 'evenly') FROM chunks;
CALL run(noting(600, '{"max_rows_per_second": 500, "workers": 3, "chunk_size": 10}'));
SELECT cmp_ok(seconds(), '>=', 1.0, 'workers share the rate');
CALL run(noting(5000, '{"max_rows_per_second": 5200, "chunk_size": 5}'));
SELECT cmp_ok(seconds(), '>=', 0.95, 'waits of under a millisecond add up');

-- Each item writes about 1 kB of WAL.
CREATE TABLE ballast (filler text);
\set heavy 'INSERT INTO ballast SELECT repeat(md5(id::text), 30) FROM items'
CALL run(noting(1000, '{"max_wal_rate": 1000000, "chunk_size": 50}', :'heavy'));
SELECT ok(wal_bytes BETWEEN 960000 AND 2000000, 'a step counts its WAL') FROM last_step;
SELECT cmp_ok(seconds(), '>=', 0.85 * wal_bytes / 1000000, 'and max_wal_rate holds it back') FROM last_step;
SELECT ok(wait_time > '0' AND read_time + write_time + wait_time <= ended_at - started_at, 'which is time spent waiting') FROM last_step;
SELECT start(noting(1000, '{"max_wal_rate": 1}', :'heavy')) AS id \gset
SELECT await_reason('max_wal_rate');
SELECT stride.tune(:id, max_wal_rate => 0);
SELECT is(final_status(:id), 'COMPLETED', 'tune lifts it');

CALL run(noting(10, work => 'SELECT pg_sleep(0.3)'));
SELECT ok(write_time >= '0.3 s' AND wait_time = '0', 'a slow writer shows in write_time') FROM last_step;
CALL run(noting(10, columns => 'id, pg_sleep(0.03)::text AS slept'));
SELECT ok(read_time >= '0.3 s' AND read_time + write_time <= ended_at - started_at, 'a slow reader in read_time') FROM last_step;

SELECT start(noting(1000, '{"max_rows_per_second": 0.001, "chunk_size": 10}')) AS id \gset
SELECT await_reason('max_rows_per_second');
SELECT stride.tune(:id, max_rows_per_second => 0, pause_while => 'true');
SELECT await_reason('pause_while');
SELECT stride.tune(:id, chunk_size => 45, pause_while => 'SELECT sum(size) >= 100 FROM chunks');
SELECT wait_until('SELECT done = 100 FROM stride.progress');
SELECT is(list('SELECT size FROM chunks ORDER BY n'), '10,45,45', 'tune changes the size and the throttles');

BEGIN;
SELECT stride.tune(:id, chunk_size => 1, pause_while => '');
ROLLBACK;
SELECT throws_ok(format('SELECT stride.tune(%s, %s)', :id, argument), state, NULL, 'tune refuses ' || argument)
FROM (VALUES ('chunk_size => -1', '22023'), ('max_rows_per_second => -1', '22023'), ('max_wal_rate => -1', '22023'),
			 ($$max_rows_per_second => 'NaN'$$, '22023'),
			 ($$max_replica_lag => '-1s'$$, '22023'), ($$pause_while => 'TABLE missing'$$, '42P01')) v (argument, state);
SELECT stride.tune(:id, pause_while => '');
CALL await(:id);
SELECT is(list('SELECT DISTINCT size FROM chunks WHERE n > (SELECT min(n) FROM chunks)'), '45',
	'a tuning stays until it is replaced by one that commits');
SELECT throws_ok(format('SELECT stride.tune(%s, chunk_size => 1)', :id), 'ST006', NULL, 'only a live run can be tuned');

SELECT start(noting(2000, '{"pause_while": "true", "chunk_size": 1, "workers": 3}')) AS id \gset
SELECT wait_until($$SELECT count(*) = 3 FROM stride.worker_activity() WHERE waiting_for = 'pause_while'$$);
SELECT stride.tune(:id, chunk_size => 0, pause_while => 'false');
CALL await(:id);
SELECT cmp_ok(count(*), '<', 1000::bigint, 'tune reaches every worker, and size 0 is adaptive') FROM chunks;

SELECT stride.define_job('two', ARRAY[noting(10, '{"name": "a", "pause_while": "true"}'), noting(10, '{"name": "b", "pause_while": "true"}')]);
SELECT stride.start_job('two') AS id \gset
SELECT stride.tune(:id, chunk_size => 5, pause_while => '');
CALL await(:id);
SELECT is(list('SELECT size FROM chunks'), '5,5,5,5', 'tune holds for the later steps too');

SELECT stride.define_job('inner', ARRAY[noting(12, '{"chunk_size": 2, "max_rows_per_second": 0.001}')]);
SELECT start(stride.job_step('call', 'inner')) AS id \gset
SELECT wait_until($$SELECT count(*) = 1 FROM stride.progress WHERE waiting_for = 'max_rows_per_second'$$);
SELECT stride.tune(:id, chunk_size => 5, max_rows_per_second => 0);
SELECT wait_until('SELECT sum(size) = 12 FROM chunks', '20 s');
SELECT is(list('SELECT size FROM chunks ORDER BY n'), '2,5,5', 'and for the jobs that its job steps run');
CALL await(:id);

CALL run(noting(10, '{"pause_while": "SELECT true WHERE false"}'));
SELECT is(outcome(), 'COMPLETED read=10 write=10', 'no row does not pause');
CALL run(noting(10, '{"pause_while": "SELECT 1 / count(*) > 0 FROM chunks"}'));
SELECT is(outcome(), 'FAILED 22012', 'an error in pause_while fails the step');
SELECT matches(error_context, 'pause_while', 'and says where it arose') FROM last_job;

SELECT * FROM finish();
