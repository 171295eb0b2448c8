-- What can be seen of a job from outside.
SELECT no_plan();

CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 1000) id;
ALTER TABLE t ADD PRIMARY KEY (id);
ANALYZE t;
CREATE TABLE pause AS SELECT 250 AS after;

SELECT stride.define_job('watched', params => 'token text', steps => ARRAY[
	stride.chunk('add', stride.paging_reader('SELECT id FROM t', 'id'),
		stride.sql_writer('UPDATE t SET n = 1 FROM items i WHERE t.id = i.id'),
		chunk_size => 50, pause_while => '(SELECT sum(n) FROM t) >= (TABLE pause)')]);
SELECT stride.start_job('watched', '{"token": "private"}') AS id \gset
SELECT wait_until($$SELECT waiting_for = 'pause_while' FROM stride.progress$$);

SELECT results_eq('SELECT job_name, step_name, done, total, percent, bar, chunk_size FROM stride.progress',
	$$VALUES ('watched', 'add', 250::bigint, 1000::bigint, 25.0, '[##--------]', 50)$$,
	'progress shows the committed work');
SELECT results_eq('SELECT id, job_name, step_name, done, percent, elapsed = date_trunc(''second'', elapsed) FROM stride.running',
	format($$VALUES (%s::bigint, 'watched', 'add', 250::bigint, 25.0, true)$$, :id), 'and so does its summary');
SELECT ok(abs(extract(epoch FROM eta) * rows_per_second - 750) <= rows_per_second + extract(epoch FROM eta),
	'the time left follows from the rate') FROM stride.progress;
SELECT results_eq(
	$$SELECT backend_type, application_name, query FROM pg_stat_activity JOIN stride.progress USING (pid)$$,
	format($$VALUES ('pg_stride worker', 'pg_stride %1$s watched', 'pg_stride: step "add" of job "watched", execution %1$s')$$, :id),
	'pg_stat_activity names the job');
SELECT lives_ok($$SELECT wait_until('SELECT backend_xmin IS NULL AND backend_xid IS NULL
	FROM pg_stat_activity JOIN stride.progress USING (pid)')$$, 'a paused job holds no snapshot');
SELECT lives_ok($$SELECT wait_until('SELECT pg_stat_get_tuples_updated(''t''::regclass) = 250')$$,
	'autovacuum sees the changes while the job runs');

SELECT stride.stop_job(:id);
SELECT is(final_status(:id), 'STOPPED', 'a paused job stops');
SELECT is_empty('TABLE stride.progress', 'and leaves the view');
SELECT is_empty('TABLE stride.running', 'and its summary');
SELECT is(summary, E'add: STOPPED read=250 written=250\nheld: stopped by an operator', 'history says how far it came, and why it ended')
FROM stride.history;

UPDATE pause SET after = 500;
SELECT stride.restart_job(:id) AS id \gset
SELECT wait_until($$SELECT waiting_for = 'pause_while' FROM stride.progress$$);
SELECT is(percent, 50.0, 'a restart counts the earlier work') FROM stride.progress;

UPDATE pause SET after = 2000;
SELECT is(final_status(:id), 'COMPLETED', 'the job completes');

SELECT stride.define_job('locker', ARRAY[stride.tasklet('hold', 'UPDATE t SET n = 2 WHERE id = 1; SELECT pg_sleep(3600)')]);
SELECT stride.define_job('patient', ARRAY[
	stride.dml('all', 'UPDATE t SET n = 3', lock_timeout => '10ms', backoff => '200ms')]);
SELECT stride.start_job('locker') AS locker \gset
SELECT wait_until($$SELECT count(*) = 1 FROM pg_stat_activity JOIN stride.progress USING (pid) WHERE wait_event = 'PgSleep'$$);
SELECT stride.start_job('patient') AS id \gset
SELECT lives_ok($$SELECT wait_until('SELECT count(*) = 1 FROM pg_stat_activity JOIN stride.progress USING (pid)
	WHERE waiting_for = ''retry'' AND xact_start IS NULL')$$, 'after a lock timeout, a job waits outside any transaction');
SELECT stride.stop_job(:locker, immediate => true);
SELECT is(final_status(:id), 'COMPLETED', 'and then tries again');

SELECT stride.define_job('wordy', ARRAY[
	stride.tasklet('clear', 'DELETE FROM t WHERE id > 990'),
	stride.tasklet('parse', $$SELECT (repeat('x', 40) || min(n))::int FROM t$$)]);
SELECT stride.start_job('wordy') AS id \gset
SELECT final_status(:id) \gset
SELECT results_eq('SELECT id, status, summary FROM stride.history LIMIT 1', format($$VALUES (%s::bigint, 'FAILED',
'clear: COMPLETED affected=10
parse: FAILED
error 22P02: invalid input syntax
  for type integer:
  "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
  xxxxxxx3"')$$, :id), 'history begins with the latest execution, and folds its error');

SELECT stride.define_job('listening', ARRAY[stride.tasklet('s', 'SELECT 1')], listeners => '{"before_job": "SELECT pg_sleep(3600)"}');
SELECT stride.start_job('listening') AS id \gset
SELECT wait_until($$SELECT status = 'STARTED' FROM stride.history LIMIT 1$$);
SELECT results_eq('SELECT job_name, step_name FROM stride.running', $$VALUES ('listening', NULL)$$,
	'a job is shown as running also outside its steps');
SELECT stride.stop_job(:id, immediate => true);

SELECT lives_ok($$SELECT wait_until('SELECT count(*) = 0 FROM pg_stat_activity
	WHERE datname = current_database() AND backend_type LIKE ''pg_stride%''')$$, 'no connection stays behind');

SELECT * FROM finish();
