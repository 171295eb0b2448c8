-- Splits and job steps.
\i lib/trace.sql
SELECT no_plan();

-- Each branch waits for the other to have begun.
CREATE SEQUENCE arrivals;
SELECT $$SELECT nextval('arrivals'); SELECT wait_until('SELECT last_value = 2 FROM arrivals', '20 s')$$ AS meet \gset
SELECT stride.define_job('together', ARRAY[
	stride.split('s', ARRAY[stride.flow(ARRAY[step('a', :'meet'), step('b')]), step('c', :'meet')]), step('d')]);
SELECT stride.start_job('together') AS id \gset
SELECT is(outcome(:id, sorted => true), 'COMPLETED: a b c d', 'flows run side by side');
SELECT is((SELECT mark FROM trace ORDER BY id DESC LIMIT 1), 'd', 'and the next step waits for all');

CALL reset('{b}');
SELECT stride.define_job('partly', ARRAY[
	stride.split('s', ARRAY[stride.flow(ARRAY[step('a'), step('b')]), stride.split('inner', ARRAY[step('c'), step('d')])]), step('e')]);
SELECT stride.start_job('partly') AS id \gset
SELECT is(outcome(:id, true), 'FAILED: a c d', 'a failed flow fails the split, and cancels no other');
SELECT is((execution(:id)).error_message, 'b is broken');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: b e', 'a restart does only what is left');

CALL reset('{a,e}');
SELECT stride.define_job('handled', ARRAY[stride.split('s', ARRAY[stride.flow(ARRAY[step('a'), step('h')]), step('c')]), step('e')],
	transitions => ARRAY[stride.transition('a', 'FAILED', 'h')]);
SELECT stride.start_job('handled') AS id \gset
SELECT is(outcome(:id, true), 'FAILED: c h');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a e', 'a handled failure within a completed split is retried');

CALL reset('{b}');
SELECT stride.define_job('moved', ARRAY[step('a'), step('b')]);
SELECT stride.start_job('moved') AS id \gset
SELECT is(outcome(:id), 'FAILED: a');
CALL reset();
SELECT stride.define_job('moved', ARRAY[stride.split('s', ARRAY[step('a'), step('b')])]);
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: b', 'a completed step stays so when it moves into a split');

CALL reset();
SELECT stride.define_job('looped', ARRAY[stride.split('s', ARRAY[step('a'), step('b')]), stride.decider('d', $$times('a') < 2$$)],
	transitions => ARRAY[stride.transition('d', 'true', 's')]);
SELECT stride.start_job('looped') AS id \gset
SELECT is(outcome(:id, true), 'COMPLETED: a a b b', 'a split in a loop runs whole each time');

CALL reset();
SELECT $$SELECT mark(current_setting('work_mem'))$$ AS show \gset
SELECT stride.define_job('settings', ARRAY[stride.split('s',
	ARRAY[stride.tasklet('a', :'show'), stride.tasklet('b', :'show', settings => '{"work_mem": "6MB"}')],
	settings => '{"work_mem": "5MB"}')]);
SELECT stride.start_job('settings') AS id \gset
SELECT is(outcome(:id, true), 'COMPLETED: 5MB 6MB', 'a split''s settings are defaults for its steps');

-- Job steps.
CALL reset('{second}');
CREATE SCHEMA elsewhere;
SET search_path = elsewhere, public;
SELECT stride.define_job('child', params => 'day int, region text, n int', steps => ARRAY[
	stride.tasklet('first', $$SELECT mark(concat_ws('/', params.day, params.region, params.n))$$),
	step('second', $$SELECT stride.set_exit_code('EMPTY')$$)]);
RESET search_path;
SELECT stride.define_job('parent', params => 'day int, unshared int DEFAULT 0', steps => ARRAY[
		stride.job_step('call', 'child', '{"region": "eu"}', params_query => 'SELECT params.day + 1 AS n',
			listeners => jsonb_build_object('after_step', 'SELECT mark(current_schema)')),
		step('unless_empty')],
	transitions => ARRAY[stride.transition('call', 'EMPTY', outcome => 'end')]);
SELECT stride.start_job('parent', '{"day": 1}') AS id \gset
SELECT is(outcome(:id), 'FAILED: 1/eu/2 public', 'the child gets shared, given and computed parameters');
SELECT is((execution(:id)).error_message, 'second is broken', 'its error is the parent''s');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: second public', 'a restart resumes the child, whose exit code leads the flow');
SELECT is((SELECT status FROM stride.job_executions WHERE parent_id = :id), 'COMPLETED');

CALL reset();
SELECT stride.start_job('parent', '{"day": 1, "unshared": 1}') AS id \gset
SELECT is(outcome(:id), 'FAILED: public', 'a child that has already completed is not silently passed over');
SELECT is((execution(:id)).error_sqlstate, 'ST002');
CALL reset();
SELECT stride.define_job('repeats', params => 'day int', steps => ARRAY[
	stride.job_step('once', 'child', '{"region": "eu", "n": 2}', again => false),
	stride.job_step('again', 'child', '{"region": "eu", "n": 2}', again => true)]);
SELECT stride.start_job('repeats', '{"day": 1}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: 1/eu/2 second', '"again" says what is meant');

CALL reset();
SELECT stride.define_job('slow', ARRAY[step('slow', 'SELECT pg_sleep(0.3)')]);
SELECT stride.define_job('twice', ARRAY[stride.split('s', ARRAY[stride.job_step('a', 'slow'), stride.job_step('b', 'slow')])]);
SELECT stride.start_job('twice') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: slow slow', 'two flows take turns with one job');

CALL reset('{gated}');
SELECT stride.define_job('gated', ARRAY[step('gated', 'SELECT pg_advisory_xact_lock(1)')]);
SELECT stride.define_job('of_gated', ARRAY[stride.job_step('call', 'gated'), step('after')]);
SELECT stride.start_job('of_gated') AS id \gset
SELECT is(outcome(:id), 'FAILED');
CALL reset();
SELECT pg_advisory_lock(1), stride.restart_job(id) FROM stride.job_executions WHERE parent_id = :id;
SELECT wait_until($$SELECT waiting_for = 'lock' FROM stride.running$$);
SELECT stride.restart_job(:id) AS id \gset
SELECT wait_until(format($$SELECT NOT EXISTS (SELECT FROM stride.running
	WHERE id = %s AND waiting_for IS DISTINCT FROM 'child job')$$, :id));
SELECT pg_advisory_unlock(1);
SELECT is(outcome(:id), 'COMPLETED: gated after', 'a restart waits for a child that was restarted by itself');

-- Each look at the child runs params_query, and is rolled back; sequences keep what it saw.
CREATE SEQUENCE looks;
CREATE SEQUENCE bytes;
SELECT stride.define_job('bulky', ARRAY[stride.tasklet('s', 'SELECT pg_sleep(3600) --' || repeat('x', 500000))]);
SELECT stride.define_job('of_bulky', ARRAY[stride.job_step('call', 'bulky', params_query =>
	$$SELECT FROM pg_backend_memory_contexts HAVING setval('bytes', sum(total_bytes)::bigint) > 0 AND nextval('looks') > 0$$)]);
SELECT stride.start_job('bulky') AS child \gset
SELECT await_sleepers(1);
SELECT stride.start_job('of_bulky') AS id \gset
SELECT wait_until('SELECT last_value > 2 FROM looks');
SELECT (SELECT last_value FROM bytes) AS bytes, last_value AS looks FROM looks \gset
SELECT wait_until('SELECT last_value > 8 + ' || :looks || ' FROM looks');
SELECT cmp_ok(last_value - :bytes, '<', 2000000::bigint, 'waiting for a child does not leak memory') FROM bytes;
SELECT stride.stop_job(:id), stride.stop_job(:child, immediate => true);
SELECT final_status(:id), final_status(:child) \gset

SELECT throws_like($$SELECT stride.define_job('self', ARRAY[stride.job_step('a', 'self')])$$, '%would contain itself');
SELECT throws_like($$SELECT stride.define_job('slow', ARRAY[stride.job_step('a', 'twice')])$$, '%would contain itself');
SELECT throws_like($$SELECT stride.define_job('x', ARRAY[stride.job_step('a', 'absent')])$$, '%"absent" does not exist');
SELECT throws_like($$SELECT stride.define_job('x', ARRAY[stride.job_step('a', 'child', '{"typo": 1}')])$$, '%"typo"%');
CREATE ROLE other LOGIN;
SET ROLE other;
SELECT stride.define_job('theirs', ARRAY[stride.tasklet('a', 'SELECT 1')]);
RESET ROLE;
SELECT throws_like($$SELECT stride.define_job('x', ARRAY[stride.job_step('a', 'theirs')])$$, '%has another owner%');

-- A stop reaches every branch and child.
CREATE FUNCTION spin(name text, seconds float8) RETURNS jsonb
RETURN stride.tasklet(name, format('SELECT count(pg_sleep(%s)) > 0 FROM broken', seconds), repeat => true);
CREATE PROCEDURE define_spinners(seconds float8) LANGUAGE sql AS $$
	SELECT stride.define_job('spinner', ARRAY[stride.split('s', ARRAY[spin('x', seconds), spin('y', seconds)])]);
	SELECT stride.define_job('family', ARRAY[
		stride.split('s', ARRAY[spin('a', seconds), stride.job_step('b', 'spinner')]), step('last')]);
$$;
CALL reset('{spin}');
CALL define_spinners(0.1);
SELECT stride.start_job('family') AS id \gset
SELECT await_sleepers(3), stride.stop_job(:id);
SELECT is(outcome(:id), 'STOPPED');
SELECT is(array_agg(step_name || ' ' || status ORDER BY step_name), '{a STOPPED,b STOPPED,s STOPPED,s STOPPED,x STOPPED,y STOPPED}',
	'a stop reaches every branch and child')
FROM stride.step_executions WHERE job_execution_id >= :id;
CALL define_spinners(1000);
SELECT stride.restart_job(:id) AS id \gset
SELECT await_sleepers(3), stride.stop_job(:id, immediate => true);
SELECT is(outcome(:id), 'STOPPED', 'and so does an immediate one');
SELECT is((SELECT status FROM stride.job_executions WHERE parent_id = :id), 'STOPPED');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: last');

CALL reset('{spin}');
SELECT stride.define_job('timed', ARRAY[spin('a', 0.02)], max_runtime => '0.1 s');
SELECT stride.define_job('of_timed', ARRAY[stride.split('s', ARRAY[step('a'), stride.job_step('b', 'timed')])]);
SELECT stride.start_next('of_timed') AS id \gset
SELECT is(outcome(:id), 'STOPPED: a', 'a child that runs out of time stops its parent');
SELECT is((execution(:id)).held, NULL, 'for the scheduler to go on with');

-- The pause lasts until the outer job's day, not the inner job's, has left the gate.
CREATE TABLE elsewhere.gate AS SELECT 1 AS day;
CREATE TABLE counted AS SELECT id, 0 AS n FROM generate_series(1, 20) id;
ALTER TABLE counted ADD PRIMARY KEY (id);
SELECT stride.define_job('paced', params => 'day int', steps => ARRAY[
	stride.dml('count', 'UPDATE counted SET n = params.day', chunk_size => 1, workers => 2)]);
SET search_path = elsewhere, public;
SELECT stride.define_job('pacing', params => 'day int, own int DEFAULT 1', steps => ARRAY[
	stride.tasklet('note', $$SELECT stride.context_set('day', params.day, 'job')$$),
	stride.job_step('call', 'paced', '{"day": 2}')]);
RESET search_path;
BEGIN;
SELECT stride.start_job('pacing', '{"day": 1}') AS id \gset
SELECT stride.tune(:id, pause_while => $$SELECT true FROM gate WHERE day = ALL (ARRAY[
	params.day, params.own, stride.param('day')::int, stride.context_get('day', 'job')::int])$$);
COMMIT;
SELECT lives_ok($$SELECT wait_until('SELECT count(*) = 2 FROM stride.worker_activity() WHERE waiting_for = ''pause_while''', '30 s')$$,
	'a tuned pause_while keeps its job''s parameters, context and search_path within a job step, also in a helper');
DELETE FROM elsewhere.gate;
SELECT is(final_status(:id), 'COMPLETED');
SELECT is(sum(n), 40::bigint, 'while the inner job keeps its own') FROM counted;

SELECT * FROM finish();
