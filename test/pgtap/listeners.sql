-- Listeners, and the transaction of each.
\i lib/trace.sql
SELECT no_plan();

CREATE TABLE source AS SELECT generate_series(1, 4) AS id;
ALTER TABLE source ADD PRIMARY KEY (id);
CREATE TABLE target (id int CONSTRAINT not_three CHECK (id <> 3), xid xid8 DEFAULT pg_current_xact_id());
CREATE TABLE heard (id serial, event jsonb, xid xid8 DEFAULT pg_current_xact_id());

SELECT jsonb_object_agg(name, 'SELECT mark(event.name); INSERT INTO heard (event) VALUES (stride.event())') AS every
FROM unnest('{before_job,after_job,before_step,after_step,before_chunk,after_chunk,on_skip,on_retry,on_error}'::text[]) name \gset
CREATE FUNCTION copying(skip_limit int DEFAULT 0, listeners jsonb DEFAULT NULL) RETURNS jsonb
RETURN stride.chunk('copy', stride.paging_reader('SELECT id FROM source WHERE id < 4', 'id'), stride.table_writer('target'),
	chunk_size => 2, skip_limit => skip_limit, listeners => listeners);
CREATE FUNCTION last_heard(name text) RETURNS jsonb
RETURN (SELECT event FROM heard WHERE event ->> 'name' = name ORDER BY id DESC LIMIT 1);

SELECT stride.define_job('skips', ARRAY[copying(1)], listeners => :'every');
SELECT stride.start_job('skips') AS id \gset
SELECT is(outcome(:id),
	'COMPLETED: before_job before_step before_chunk after_chunk before_chunk on_skip after_chunk after_step after_job',
	'events come in order');
SELECT is((SELECT array_agg(event ->> 'name' ORDER BY id) FROM heard WHERE xid IN (SELECT xid FROM target)),
	'{before_chunk,after_chunk}', 'chunk listeners share the chunk''s transaction');
SELECT ok(last_heard('on_skip') @> '{"item": {"id": 3}, "phase": "write", "sqlstate": "23514", "step_name": "copy"}', 'on_skip has the item');
SELECT ok(last_heard('after_step') @> '{"status": "COMPLETED", "exit_code": "COMPLETED WITH SKIPS", "read_count": 3, "write_count": 2, "skip_count": 1}',
	'after_step has the totals');
SELECT ok(last_heard('after_job') @> jsonb_build_object('job_name', 'skips', 'job_execution_id', :id, 'exit_code', 'COMPLETED WITH SKIPS'),
	'after_job has the outcome');

CALL reset();
SELECT stride.define_job('fails', ARRAY[copying()], listeners => :'every');
SELECT stride.start_job('fails') AS id \gset
SELECT is(outcome(:id), 'FAILED: before_job before_step before_chunk after_chunk on_error after_step after_job',
	'what on_error writes survives the rollback, and what before_chunk wrote does not');
SELECT is(array_agg(last_heard(name) ->> 'sqlstate'), '{23514,23514,23514}', 'each is told the error')
FROM unnest('{on_error,after_step,after_job}'::text[]) name;

CALL reset();
CREATE SEQUENCE tries;
CREATE FUNCTION conflict_once() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF nextval('tries') % 2 = 1 THEN
		RAISE serialization_failure;
	END IF;
END $$;
SELECT stride.define_job('retries', ARRAY[step('a', 'SELECT conflict_once()')], listeners => :'every');
SELECT stride.start_job('retries') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: before_job before_step on_error on_retry before_chunk a after_chunk after_step after_job', 'a retry is heard');

CALL reset();
SELECT stride.define_job('order', params => 'p text DEFAULT ''job''', listeners => '{"after_step": "SELECT mark(params.p)"}',
	steps => ARRAY[stride.tasklet('a', $$SELECT mark('a')$$, transactional => false, listeners => jsonb_build_object(
		'before_chunk', $$SELECT mark('before')$$,
		'after_step', ARRAY[$$SELECT mark('one')$$, $$SELECT mark('two'), conflict_once()$$]))]);
SELECT stride.start_job('order') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: before a job one two', 'the job''s listeners come first, and a conflict in one is retried');

-- A listener's own error.
SELECT stride.define_job('each', ARRAY[step('a')], listeners => :'every');
CALL reset('{before_job}');
SELECT stride.start_job('each') AS id \gset
SELECT is(outcome(:id), 'FAILED: after_job', 'before_job fails the job');
SELECT matches((execution(:id)).error_context, 'listener for before_job');
CALL reset('{before_step}');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'FAILED: before_job on_error after_step after_job', 'before_step fails the step');
CALL reset('{after_chunk,on_error}');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'FAILED: before_job before_step after_step after_job', 'after_chunk rolls the chunk back');
SELECT is((execution(:id)).error_message, 'after_chunk is broken', 'on_error cannot replace the error');
CALL reset('{after_step}');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'FAILED: before_job before_step before_chunk a after_chunk on_error after_job', 'after_step fails the step');
CALL reset('{after_job}');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'FAILED: before_job before_step after_step', 'whose work is not repeated; after_job fails the job');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: before_job after_job');

-- A step that fails as it ends is no longer the running one.
SELECT stride.define_job('fails at the end', ARRAY[step('a')], listeners => jsonb_build_object('after_step', 'SELECT 1 / 0',
	'after_job', $f$DO $$BEGIN PERFORM stride.context_get('key'); EXCEPTION WHEN object_not_in_prerequisite_state THEN PERFORM mark('no step'); END$$ $f$));
CALL reset();
SELECT stride.start_job('fails at the end') AS id \gset
SELECT is(outcome(:id), 'FAILED: a no step', 'after_job runs outside the step that failed');

CALL reset();
SELECT stride.define_job('stopped', ARRAY[stride.tasklet('a', 'SELECT pg_sleep(1000)')],
	listeners => '{"after_step": "SELECT mark(event.status)", "after_job": "SELECT mark(event.status)"}');
SELECT stride.start_job('stopped') AS id \gset
SELECT await_sleepers(1), stride.stop_job(:id, immediate => true);
SELECT is(outcome(:id), 'STOPPED: STOPPED STOPPED', 'a stop is heard');

-- A backend numbers all its transactions, also those that write nothing.
CALL reset();
SELECT stride.define_job('unused', ARRAY[stride.chunk('c', stride.paging_reader('TABLE source', 'id'),
	stride.sql_writer($$SELECT mark(split_part(virtualxid, '/', 2)) FROM pg_locks, items
						WHERE locktype = 'virtualxid' AND pid = pg_backend_pid() AND id > 1$$),
	chunk_size => 1, listeners => '{"on_skip": "SELECT 1", "on_retry": "SELECT 1", "on_error": "SELECT 1"}')]);
SELECT stride.start_job('unused') AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT is(min(gap), 1::bigint, 'unused listeners add no transaction between chunks')
FROM (SELECT mark::bigint - lag(mark::bigint) OVER (ORDER BY mark::bigint) AS gap FROM trace) gaps;

SELECT throws_like($$SELECT stride.define_job('x', ARRAY[copying(0, '{"before_job": "SELECT 1"}')])$$, '%unrecognized event "before_job"%');
SELECT throws_like($$SELECT stride.define_job('x', ARRAY[copying(0, '["SELECT 1"]')])$$, '%must be a JSON object');
SELECT throws_ok($$SELECT stride.define_job('x', ARRAY[copying(0, '{"before_step": "SELECT absent"}')])$$, '42703');
SELECT throws_ok('SELECT stride.event()', '55000');

SELECT * FROM finish();
