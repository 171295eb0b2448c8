-- A chunk does not keep other sessions waiting: not while it waits for a lock, nor when its rows turn out slow.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0);
CREATE PROCEDURE fill(rows int) LANGUAGE sql AS 'TRUNCATE t; INSERT INTO t SELECT generate_series(1, rows); ANALYZE t';
CREATE FUNCTION adding(options jsonb DEFAULT '{}', amount text DEFAULT '1') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.paging_reader('SELECT id FROM t', 'id'),
	stride.sql_writer(format('UPDATE t SET n = n + %s FROM items WHERE t.id = items.id', amount))) || options;

CREATE FUNCTION await_blocker(name text) RETURNS void LANGUAGE sql
RETURN wait_until(format($$SELECT waiting_for = 'lock' AND blocked_by = %s AND backend_xid IS NULL AND backend_xmin IS NULL
	FROM stride.progress JOIN pg_stat_activity USING (pid)$$, session_pid(name)));
CREATE VIEW worker_locks AS
SELECT l.* FROM pg_locks l JOIN stride.progress USING (pid) WHERE granted AND locktype <> 'virtualxid';

CALL fill(20000);
SELECT in_session('app', 'BEGIN; UPDATE t SET n = n + 10 WHERE id = 15000') \gset
SELECT start(adding('{"retry_limit": 0}')) AS id \gset
SELECT lives_ok($$SELECT await_blocker('app')$$, 'progress names the session that holds a row');
SELECT is(done, 14999::bigint, 'the rows before it are done') FROM stride.progress;
SELECT is_empty('TABLE worker_locks', 'the worker holds no lock');
SELECT lives_ok($$SELECT in_session('app', 'SET LOCAL lock_timeout = 1; UPDATE t SET n = n WHERE id IN (14999, 15001); COMMIT')$$,
	'so the session can take the rows on both sides');
CALL await(:id);
SELECT is(outcome() || ' ' || list('SELECT DISTINCT n FROM t ORDER BY n'), 'COMPLETED read=20000 write=20000 1,11',
	'the step then goes on, and loses no update');
SELECT is(rollback_count + retry_count, 0::bigint, 'yielding is no failure') FROM last_step;
SELECT cmp_ok(wait_time, '>=', interval '200 ms', 'and counts as waiting') FROM last_step;

CALL fill(3000);
SELECT in_session('app', 'BEGIN; UPDATE t SET n = n WHERE id = 1500') \gset
SELECT stride.start_dml('UPDATE t SET n = n + 1', chunk_size => 1000, skip_limit => 5, skip => '{others}') AS id \gset
SELECT await_blocker('app') \gset
SELECT stride.stop_job(:id) \gset
SELECT is(final_status(:id), 'STOPPED', 'a step that waits can be stopped');
SELECT in_session('app', 'COMMIT') \gset
CALL restart();
SELECT is(list('SELECT DISTINCT n FROM t') || list('SELECT id FROM skips'), '1', 'a locked row is not skipped');

CALL fill(300);
SELECT start(adding('{"pause_while": "true"}')) AS id \gset
SELECT wait_until($$SELECT waiting_for = 'pause_while' FROM stride.progress$$) \gset
SELECT in_session('app', 'BEGIN; LOCK t IN SHARE MODE'), stride.tune(:id, pause_while => '') \gset
SELECT await_blocker('app'), wait_until('SELECT count(*) = 0 FROM worker_locks'), in_session('app', 'COMMIT') \gset
SELECT is(final_status(:id), 'COMPLETED', 'a lock on the table is waited for');

CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
INSERT INTO parent SELECT id FROM t;
SELECT in_session('app', 'BEGIN; DO $$BEGIN PERFORM FROM parent WHERE id = 50 FOR UPDATE; END$$') \gset
SELECT start(stride.chunk('s', stride.paging_reader('SELECT id FROM t', 'id'), stride.table_writer('child'))) AS id \gset
SELECT await_blocker('app') \gset
SELECT is(count(*), 49::bigint, 'a deferred check yields too') FROM child;
SELECT in_session('app', 'COMMIT'), final_status(:id) \gset

-- A busy machine may make the first chunk smaller, so this looks at its first row, and not at what has been committed.
SELECT in_session('app', 'BEGIN; UPDATE t SET n = n WHERE id = 2') \gset
SELECT start(adding('{"lock_timeout": "0"}')) AS id \gset
SELECT wait_until($$SELECT clock_timestamp() - waitstart > '2.5 s'
	FROM stride.progress JOIN pg_locks USING (pid) WHERE NOT granted$$) \gset
SELECT is_empty('SELECT FROM t WHERE id = 1 FOR UPDATE SKIP LOCKED',
	'a step with a lock_timeout of its own waits as any transaction does, holding its rows');
SELECT in_session('app', 'COMMIT'), final_status(:id) \gset

-- Each of ten rows is let go 100 ms after the worker has begun to wait for it.
CALL fill(10);
SELECT count(in_session('holder' || id, 'BEGIN; UPDATE t SET n = n WHERE id = ' || id)) FROM generate_series(1, 10) id \gset
SELECT start(adding('{"chunk_size": 10}')) AS id \gset
DO $$
BEGIN
	FOR i IN 1 .. 10 LOOP
		PERFORM wait_until(format('SELECT blocked_by = %s FROM stride.progress', session_pid('holder' || i)));
		PERFORM pg_sleep(0.1);
		PERFORM in_session('holder' || i, 'COMMIT');
		COMMIT;
	END LOOP;
END $$;
CALL await(:id);
SELECT cmp_ok(commit_count, '>', 1::bigint, 'short waits add up, and end a chunk') FROM last_step;
SELECT is(list('SELECT DISTINCT n FROM t'), '1', 'each row is still changed once');

-- A chunk that has more than a few of the rows past 5000 would never end.
CALL fill(5020);
CALL run(stride.chunk('s', stride.paging_reader('SELECT id FROM t', 'id'), stride.sql_writer($$
	UPDATE t SET n = n + 1 FROM items WHERE t.id = items.id;
	SELECT pg_sleep(CASE WHEN count(*) > 8 THEN 3600 ELSE 0.05 * count(*) END) FROM items WHERE id > 5000$$)));
SELECT is(outcome() || ' ' || list('SELECT DISTINCT n FROM t'), 'COMPLETED read=5020 write=5020 1',
	'a chunk that runs far past its aim is given up and tried smaller');

-- Every chunk takes longer than one may, whatever its size.
CALL fill(12);
CALL run(adding(amount => '(SELECT 1 FROM pg_sleep(0.2))') || '{"settings": {"deadlock_timeout": "100ms"}}');
SELECT is(outcome(), 'COMPLETED read=12 write=12', 'a high fixed cost does not keep a step from ending');
SELECT cmp_ok(commit_count, '<', 12::bigint, 'nor hold it to one item a chunk') FROM last_step;

SELECT * FROM finish();
