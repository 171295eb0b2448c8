-- The listener that cleans up when an instance is abandoned.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE log (line text);
CREATE ROLE owner LOGIN;
GRANT ALL ON log TO owner;
GRANT CREATE ON SCHEMA public TO owner;
CREATE FUNCTION define_migration(on_abandon text) RETURNS void LANGUAGE sql
RETURN stride.define_job('migrate', params => 'n int', listeners => jsonb_build_object('on_abandon', on_abandon), steps => ARRAY[
	stride.tasklet('prepare', 'CREATE TABLE shadow (); SELECT stride.context_set(''made'', true, ''job'')'),
	stride.tasklet('fail', 'SELECT 1 / (params.n - 7)')]);
SET ROLE owner;
SELECT define_migration('DROP TABLE shadow; DROP TABLE missing') \gset
RESET ROLE;
SELECT stride.start_job('migrate', '{"n": 7}') AS id \gset
CALL await(:id);
SELECT throws_ok(format('SELECT stride.abandon_job(%s)', :id), '42P01', NULL, 'an error in on_abandon is the caller''s');
SELECT is(status || ' ' || to_regclass('shadow'), 'FAILED shadow', 'and nothing has changed') FROM last_job;
SELECT define_migration($$DROP TABLE shadow;
	INSERT INTO log (line) VALUES (concat_ws(' ', current_user, params.n, event.status, stride.context_get('made', 'job')))$$) \gset
SELECT stride.abandon_job(:id) \gset
SELECT is(concat(status, to_regclass('shadow')), 'ABANDONED', 'the corrected listener cleans up') FROM last_job;
SELECT is(list('TABLE log'), 'owner 7 ABANDONED true', 'as the owner, with the parameters and the context');

CREATE FUNCTION undone(step jsonb) RETURNS jsonb LANGUAGE sql
RETURN step || '{"listeners": {"on_abandon": "INSERT INTO log VALUES (event.step_name)"}}';
TRUNCATE log;
SELECT stride.define_job('steps', listeners => $${"on_abandon": "INSERT INTO log VALUES ('job')"}$$, steps => ARRAY[
	undone(stride.tasklet('whole', 'CREATE TABLE made ()')),
	stride.tasklet('silent', 'SELECT'),
	undone(stride.chunk('half', stride.cursor_reader('SELECT generate_series(1, 2) AS n'),
						stride.sql_writer('SELECT 1 / (n - 2) FROM items'), chunk_size => 1)),
	undone(stride.tasklet('unreached', 'SELECT'))]), stride.start_job('steps') AS id \gset
CALL await(:id);
SELECT stride.restart_job(:id, from_step => 'whole') AS id \gset
CALL await(:id);
SELECT stride.abandon_job(:id) \gset
SELECT is(list('TABLE log'), 'half,whole,job', 'steps that did work are undone, the last first, even after going back');

TRUNCATE log;
SELECT stride.start_next('steps') AS id \gset
CALL await(:id);
SELECT stride.abandon_job(:id) \gset
SELECT is(list('TABLE log') || ' ' || error_sqlstate, 'job 42P07', 'a step that found its table there does not drop it') FROM last_job;

TRUNCATE log;
SELECT stride.start_next('steps') AS id \gset
CALL await(:id);
CALL run(stride.tasklet('s', 'SELECT', listeners => jsonb_build_object('before_step',
	format($$SELECT stride.abandon_job(%s); INSERT INTO log VALUES (stride.event() ->> 'name')$$, :id))));
SELECT is(list('TABLE log'), 'job,before_step', 'a listener that abandons a job keeps its own event');

SELECT * FROM finish();
