-- DDL in a tasklet, while another session uses the table.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE TABLE t AS SELECT generate_series(1, 1000) AS id;

-- Stops an index build that waits for a writer, and restarts it.
CREATE PROCEDURE interrupt_build(statement text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	PERFORM in_session('app', 'BEGIN; INSERT INTO t VALUES (0)');
	id := start(stride.tasklet('s', statement, transactional => false));
	COMMIT;
	PERFORM wait_until($q$SELECT count(*) = 1 FROM pg_index WHERE indrelid = 't'::regclass AND NOT indisvalid$q$);
	PERFORM stride.stop_job(id, immediate => true);
	CALL await(id);
	PERFORM in_session('app', 'COMMIT');
END $$;
CREATE VIEW indexes AS
SELECT string_agg(indexrelid::regclass || ' ' || indisvalid, ',' ORDER BY indexrelid) AS indexes
FROM pg_index WHERE indrelid = 't'::regclass;

CALL interrupt_build('CREATE INDEX CONCURRENTLY IF NOT EXISTS first ON t (id)');
SELECT is(indexes, 'first false', 'a stopped build leaves an invalid index') FROM indexes;
SELECT stride.restart_job(id) AS id FROM last_job \gset
CALL stride.wait(:id);
SELECT is(indexes, 'first true', 'which a restart builds anew, in spite of IF NOT EXISTS') FROM indexes;

CALL interrupt_build('CREATE INDEX CONCURRENTLY IF NOT EXISTS first ON t (id); CREATE INDEX CONCURRENTLY second ON t (id)');
SELECT 'first'::regclass::oid AS first, stride.restart_job(id) AS id FROM last_job \gset
CALL stride.wait(:id);
SELECT is(indexes, 'first true,second true', 'or without it') FROM indexes;
SELECT is('first'::regclass::oid, :first::oid, 'a valid index is left alone');

DROP INDEX first, second;
CALL interrupt_build('CREATE INDEX CONCURRENTLY ON t (id)');
SELECT stride.restart_job(id) AS id FROM last_job \gset
CALL stride.wait(:id);
SELECT is(indexes, 't_id_idx true', 'an index without a name is built anew too') FROM indexes;

-- Duplicates fail these builds.  Waiting for a job here would hold a snapshot that the build waits for.
INSERT INTO t VALUES (1);
SELECT dblink_exec(session('app'), 'CREATE UNIQUE INDEX CONCURRENTLY ON t (id)', false) \gset
SELECT start(stride.tasklet('s', 'CREATE UNIQUE INDEX CONCURRENTLY ON t (id)', transactional => false,
	retry => '{unique_violation}', retry_limit => 2)) AS id \gset
SELECT dblink_exec('app', format('CALL stride.wait(%s)', :id), false) \gset
SELECT is(indexes || ' ' || retry_count, 't_id_idx true,t_id_idx1 false,t_id_idx2 false 2', 'retries of a failed build leave one index, not three')
FROM indexes, last_step;
DELETE FROM t WHERE id <= 1;
SELECT stride.restart_job(:id) AS id \gset
CALL stride.wait(:id);
SELECT is(indexes, 't_id_idx true,t_id_idx1 false,t_id_idx2 true', 'which a restart drops, but not that of another session') FROM indexes;

-- While DDL waits for a session that has the table open, another must get through.
CREATE FUNCTION await_stepping_aside(pid int) RETURNS void LANGUAGE sql
RETURN wait_until(format($$SELECT count(*) = 1 FROM pg_locks WHERE pid = %s AND locktype = 'virtualxid' AND NOT granted$$, pid));
CREATE TABLE other (id int);
CREATE PROCEDURE alter_under_reader(step jsonb) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	PERFORM in_session('app', 'BEGIN; LOCK t IN ACCESS SHARE MODE');
	id := start(step);
	COMMIT;
	PERFORM wait_until(format('SELECT blocked_by = %s FROM stride.progress', session_pid('app')));
	PERFORM await_stepping_aside(pid) FROM stride.progress;
	PERFORM in_session('second', 'BEGIN; LOCK t, other IN ROW EXCLUSIVE MODE NOWAIT; COMMIT');
	PERFORM in_session('app', 'COMMIT');
	CALL await(id);
END $$;
CALL alter_under_reader(stride.tasklet('s', 'ALTER TABLE other ADD a int; ALTER TABLE t ADD a int', retry_limit => 0));
SELECT is(outcome(), 'COMPLETED', 'DDL waits out of the queue, and without its earlier locks');
CALL alter_under_reader(stride.tasklet('s', 'INSERT INTO other VALUES (1); ALTER TABLE t ADD b int', transactional => false));
SELECT is(outcome() || ' ' || count(*), 'COMPLETED 1', 'outside a transaction, only that statement is repeated') FROM other;

SELECT stride.define_job('undo', ARRAY[stride.tasklet('s', 'SELECT 1 / (count(*) - 1) FROM other')],
	listeners => '{"on_abandon": "ALTER TABLE t DROP a"}'), stride.start_job('undo') AS id \gset
CALL await(:id);
SELECT in_session('app', 'BEGIN; LOCK t IN ACCESS SHARE MODE'),
	   dblink_send_query(session('operator'), format('SELECT stride.abandon_job(%s)', :id)) \gset
SELECT await_stepping_aside(session_pid('operator')) \gset
SELECT lives_ok($$SELECT in_session('second', 'BEGIN; LOCK t IN ROW EXCLUSIVE MODE NOWAIT; COMMIT')$$, 'so does DDL in on_abandon');
SELECT in_session('app', 'COMMIT') \gset
SELECT * FROM dblink_get_result('operator') r (done text) \gset
SELECT hasnt_column('t', 'a', 'which then has its turn');

SELECT * FROM finish();
