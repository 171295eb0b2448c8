-- Transitions, deciders and loops.
\i lib/trace.sql
SELECT no_plan();

CREATE FUNCTION refusal(steps jsonb[], VARIADIC transitions jsonb[]) RETURNS text
RETURN format('SELECT stride.define_job(%L, %L, transitions => %L)', 'refused', steps, transitions);

SELECT throws_like(refusal(ARRAY[step('a')], stride.transition('a', '*', 'z')), '%"z", which the job does not have');
SELECT throws_like(refusal(ARRAY[step('a')], stride.transition('z', '*', 'a')), '%"z", which the job does not have');
SELECT throws_like(refusal(ARRAY[step('a'), step('b')], stride.transition('a', '*', outcome => 'end')), 'step "b" is unreachable');
SELECT throws_like(refusal(ARRAY[step('a')], stride.transition('a', '*')), '%either "next" or "outcome"');
SELECT throws_like(refusal(ARRAY[step('a')], stride.transition('a', '*', outcome => 'halt')), '%unrecognized outcome "halt"');
SELECT throws_like(refusal(ARRAY[step('a')], stride.transition('a', '*', outcome => 'end', restart_at => 'a')), '%does not stop');
SELECT throws_like(refusal(ARRAY[step('a')], stride.transition('a', 'X', 'a', exit_code => 'Y')), '%does not end the job');
SELECT throws_like(refusal(ARRAY[step('a'), stride.split('s', ARRAY[step('b')])], stride.transition('a', 'X', 'b')), '%crosses the edge of a split');
SELECT throws_like(refusal(ARRAY[stride.decider('d', 'SELECT 1, 2')], stride.transition('d', '*', outcome => 'end')), '%must give one value%');

-- Patterns: the first match wins, and no match goes on in order.
SELECT stride.define_job('route', params => 'code text', steps => ARRAY[
		stride.decider('d', 'params.code'), step('other'), step('one'), step('star')],
	transitions => ARRAY[
		stride.transition('d', 'A?', 'one'), stride.transition('d', 'A*', 'star'),
		stride.transition('d', 'ABC', outcome => 'fail'), stride.transition('d', '*x*y', 'one'),
		stride.transition('other', '*', outcome => 'end'), stride.transition('one', '*', outcome => 'end', exit_code => 'ONE')]);
SELECT stride.start_job('route', '{"code": "Aé"}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: one', '? is one character');
SELECT is((execution(:id)).exit_code, 'ONE', 'an end names the exit code');
CALL reset();
SELECT stride.start_job('route', '{"code": "ABC"}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: star', 'the first match wins');
CALL reset();
SELECT stride.start_job('route', '{"code": "xyxzy"}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: one', '* backtracks');
CALL reset();
SELECT stride.start_job('route', '{"code": "aB"}') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: other', 'with no match, the next step runs');
SELECT stride.start_job('route', '{"code": null}') AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a null answer fails');
SELECT is((execution(:id)).error_message, 'decider gave no answer');

-- Failures.
CALL reset('{a}');
SELECT stride.define_job('star', ARRAY[step('a'), step('b')], transitions => ARRAY[stride.transition('a', '*', 'b')]);
SELECT stride.start_job('star') AS id \gset
SELECT is(outcome(:id), 'FAILED', 'a bare * does not pass over a failure');

SELECT stride.define_job('hidden', ARRAY[
		stride.tasklet('a', $$SELECT mark('a')$$, listeners => jsonb_build_object(
			'before_step', $$SELECT stride.set_exit_code('FINE')$$, 'after_step', $$SELECT stride.set_exit_code('FINE')$$)),
		step('b')],
	listeners => jsonb_build_object('before_job', $$SELECT stride.set_exit_code('FINE')$$),
	transitions => ARRAY[stride.transition('a', 'FINE', 'b')]);
SELECT stride.start_job('hidden') AS id \gset
SELECT is(outcome(:id), 'FAILED', 'a custom exit code hides no failure');
SELECT is(ARRAY[(attempt(:id, 'a')).exit_code, (execution(:id)).exit_code], '{FAILED,FAILED}');

SELECT stride.define_job('handled', ARRAY[step('a'), step('b'), step('handler')], transitions => ARRAY[
	stride.transition('a', 'FAIL*', 'handler'), stride.transition('b', '*', outcome => 'end'),
	stride.transition('handler', '*', outcome => 'fail', exit_code => 'CLEANED UP')]);
SELECT stride.start_job('handled') AS id \gset
SELECT is(outcome(:id), 'FAILED: handler', 'a pattern that names the failure handles it');
SELECT is(ARRAY[(execution(:id)).error_message, (execution(:id)).exit_code], '{a is broken,CLEANED UP}', 'the job has the cause');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a b', 'a handled step is retried on restart');

CALL reset('{a}');
SELECT stride.define_job('forgiven', ARRAY[step('a'), step('b')], transitions => ARRAY[stride.transition('a', 'FAILED', outcome => 'end')]);
SELECT stride.start_job('forgiven') AS id \gset
SELECT is(outcome(:id), 'COMPLETED', '"end" completes the job after a failure');
SELECT is((attempt(:id, 'a')).status, 'FAILED', 'and the step stays failed');

-- Stops.
SELECT stride.define_job('stop_on_failure', ARRAY[step('a'), step('b')], transitions => ARRAY[stride.transition('a', 'FAILED', outcome => 'stop')]);
SELECT stride.start_job('stop_on_failure') AS id \gset
SELECT is(outcome(:id), 'STOPPED');
SELECT stride.define_job('restart_at', ARRAY[step('a'), step('b'), step('c')],
	transitions => ARRAY[stride.transition('a', 'FAILED', outcome => 'stop', restart_at => 'c')]);
SELECT stride.start_job('restart_at') AS other \gset
SELECT is(outcome(:other), 'STOPPED');
SELECT stride.restart_job(:other) AS other \gset
SELECT is(outcome(:other), 'COMPLETED: c', 'a restart goes on at restart_at');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a b', 'without restart_at, the failed step is tried again');

CALL reset('{b}');
SELECT stride.define_job('gate', ARRAY[step('a'), step('b')],
	transitions => ARRAY[stride.transition('a', '*', outcome => 'stop', exit_code => 'REVIEW')]);
SELECT stride.start_job('gate') AS id \gset
SELECT is(outcome(:id), 'STOPPED: a');
SELECT is((execution(:id)).exit_code, 'REVIEW');
SELECT throws_ok($$SELECT stride.start_next('gate')$$, 'ST004', NULL, 'a scheduler does not pass the stop');
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'FAILED: a', 'an operator does');
DELETE FROM broken;
SELECT stride.start_next('gate') AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a b', 'and it is not taken twice');

-- Deciders.
CALL reset('{first}');
SELECT stride.define_job('kept', ARRAY[stride.decider('d', 'SELECT EXISTS (TABLE broken)'), step('second'), step('first')],
	transitions => ARRAY[stride.transition('d', 'true', 'first')]);
SELECT stride.start_job('kept') AS id \gset
SELECT is(outcome(:id), 'FAILED');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: first', 'a decider''s answer is kept across a restart');

CALL reset('{x}');
SELECT stride.define_job('asked_again', ARRAY[
		stride.decider('d', 'SELECT EXISTS (TABLE broken)', allow_start_if_complete => true), step('a')],
	transitions => ARRAY[stride.transition('d', 'true', outcome => 'fail')]);
SELECT stride.start_job('asked_again') AS id \gset
SELECT is(outcome(:id), 'FAILED');
SELECT is((execution(:id)).error_sqlstate, 'ST012');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: a', 'unless it may start again');

-- Loops.
CALL reset('{a}');
SELECT stride.define_job('retry_loop', ARRAY[step('a'), step('handler'), stride.decider('d', $$times('handler') < 3$$)],
	transitions => ARRAY[stride.transition('a', 'FAILED', 'handler'), stride.transition('a', '*', outcome => 'end'),
		stride.transition('d', 'true', 'a'), stride.transition('d', 'false', outcome => 'fail')]);
SELECT stride.start_job('retry_loop') AS id \gset
SELECT is(outcome(:id), 'FAILED: handler handler handler', 'a loop through a failure runs its handler each time');

CALL reset('{end}');
SELECT stride.define_job('prepared_loop', ARRAY[
		stride.tasklet('prepare', $$SELECT mark('prepare')$$, allow_start_if_complete => true),
		step('post'), stride.decider('d', $$times('post') < 2$$), step('end')],
	transitions => ARRAY[stride.transition('d', 'true', 'prepare')]);
SELECT stride.start_job('prepared_loop') AS id \gset
SELECT is(outcome(:id), 'FAILED: prepare post prepare post');
SELECT stride.restart_job(:id) AS id \gset
SELECT final_status(:id) \gset
DELETE FROM broken;
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: prepare post prepare post prepare prepare end',
	'a step that starts again does not make a restart repeat its loop');

CALL reset();
SELECT stride.define_job('endless', ARRAY[stride.tasklet('a', $$SELECT mark('a')$$, start_limit => 3)],
	transitions => ARRAY[stride.transition('a', '*', 'a')]);
SELECT stride.start_job('endless') AS id \gset
SELECT is(outcome(:id), 'FAILED: a a a', 'start_limit bounds a loop');
SELECT is((execution(:id)).error_sqlstate, 'ST007');

SELECT * FROM finish();
