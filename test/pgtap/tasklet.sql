-- Tasklets, steps in sequence, and the options that every step has.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE log (turn serial, line text);
CREATE TABLE queue AS SELECT generate_series(1, 10) AS id;
CREATE FUNCTION say(line text) RETURNS text LANGUAGE sql RETURN format('INSERT INTO log (line) VALUES (%s);', line);
CREATE FUNCTION said() RETURNS text LANGUAGE sql AS
$$WITH d AS (DELETE FROM log RETURNING *) SELECT coalesce(string_agg(line, ',' ORDER BY turn), '') FROM d$$;
\set fail 'SELECT 1 / count(*) FROM log WHERE turn < 0'

CALL run(stride.tasklet('s', say('1') || say('(SELECT count(*) + 1 FROM log)')));
SELECT is(concat_ws(' ', said(), affected_count, commit_count), '1,2 2 1', 'statements see those before them, and commit once') FROM last_step;
CALL run(stride.tasklet('s', say('1') || :'fail'));
SELECT is(outcome() || said(), 'FAILED 22012', 'or not at all');
CREATE FUNCTION make_table() RETURNS void LANGUAGE plpgsql AS 'BEGIN CREATE TABLE made (n int); END';
CALL run(stride.tasklet('s', 'SELECT make_table(); INSERT INTO made VALUES (1)'));
SELECT is(outcome(), 'COMPLETED', 'a statement may use a table that a query before it has made');
CREATE SCHEMA stage;
CALL run(stride.tasklet('s', 'SELECT * INTO stage.made FROM made; DELETE FROM made', settings => '{"search_path": "stage, public"}'));
SELECT is(((SELECT count(*) FROM public.made), (SELECT count(*) FROM stage.made))::text, '(1,0)', 'even one that hides another');
CALL run(stride.chunk('s', stride.cursor_reader('SELECT generate_series(1, 3) AS n'), chunk_size => 2,
	writer => stride.sql_writer('SELECT * INTO TEMP kept FROM items; INSERT INTO made TABLE kept; DROP TABLE kept')));
SELECT is(list('SELECT n FROM made ORDER BY n'), '1,1,2,3', 'a writer''s statements may too');
CREATE PROCEDURE twice(n int) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO log (line) VALUES (n);
	COMMIT;
	INSERT INTO log (line) VALUES (10 / n);
END $$;
CALL run(stride.tasklet('s', 'CALL twice(2)'));
SELECT is(outcome() || said(), 'FAILED 2D000', 'a procedure cannot commit in one');
CALL run(stride.tasklet('s', 'CALL twice(2); CALL twice(0)', transactional => false));
SELECT is(outcome() || ' ' || said(), 'FAILED 22012 2,5,0', 'unless it is not transactional');
SELECT stride.define_job('maintain', ARRAY[stride.tasklet('s',
	'VACUUM ANALYZE queue; CREATE INDEX CONCURRENTLY by_id ON queue (id); REINDEX INDEX CONCURRENTLY by_id', transactional => false)]) \gset
CALL stride.run_job('maintain');
SELECT ok(indisvalid, 'an index is built concurrently while the caller waits') FROM pg_index WHERE indexrelid = 'by_id'::regclass;

CALL run(stride.tasklet('s', 'SELECT stop_here() FROM queue WHERE id = 4 AND (SELECT min(id) FROM queue) = 4;
	DELETE FROM queue WHERE id IN (SELECT id FROM queue ORDER BY id LIMIT 3)', repeat => true));
SELECT is((status, affected_count, commit_count)::text, '(STOPPED,6,2)', 'a repeating tasklet stops between rounds') FROM last_step;
CALL restart();
SELECT is((status, affected_count, commit_count)::text, '(COMPLETED,4,3)', 'and goes on while it changes rows') FROM last_step;
CALL run(stride.tasklet('s', say('0') || 'SELECT count(*) < 3 FROM log', repeat => true));
SELECT is(said(), '0,0,0', 'or returns true');
CALL run(stride.tasklet('s', say('0') || 'SELECT 1 / (3 - count(*)) >= 0 FROM log', repeat => true));
SELECT is(outcome() || ' ' || said(), 'FAILED 22012 0,0', 'an error undoes only its round');

INSERT INTO queue SELECT generate_series(1, 10);
\set take 'DELETE FROM queue WHERE id IN (SELECT id FROM queue ORDER BY id LIMIT 3) RETURNING id'
CALL run(stride.tasklet('s', format('WITH gone AS (%s) SELECT max(id) < 6 FROM gone', :'take'), repeat => true));
SELECT is(count(*), 4::bigint, 'a query that returns a boolean decides, whatever it changed') FROM queue;
CREATE FUNCTION take_some() RETURNS int LANGUAGE sql AS :'take';
CALL run(stride.tasklet('s', 'SELECT take_some()', repeat => true));
SELECT is(outcome() || ' ' || count(*), 'FAILED 42804 4', 'a function''s count is not taken for false') FROM queue;
CALL run(stride.tasklet('s', format('WITH gone AS (%s) SELECT count(*) FROM gone', :'take'), repeat => true));
SELECT is(outcome() || ' ' || count(*), 'COMPLETED 0', 'a row changed in WITH counts') FROM queue;

INSERT INTO queue SELECT generate_series(1, 10);
CREATE FUNCTION keep_last() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN OLD.id < 10 THEN OLD END; END';
CREATE TRIGGER keep_last BEFORE DELETE ON queue FOR EACH ROW EXECUTE FUNCTION keep_last();
CALL run(stride.tasklet('s', format('WITH gone AS (%s) SELECT', replace(:'take', 'RETURNING id', '')), repeat => true));
SELECT is((status, commit_count, (SELECT count(*) FROM queue))::text, '(COMPLETED,4,1)',
	'also without RETURNING, but not if a trigger kept it') FROM last_step;
CREATE TABLE soft AS SELECT id, false AS gone FROM generate_series(1, 10) id;
CREATE RULE soft AS ON DELETE TO soft DO INSTEAD UPDATE soft SET gone = true WHERE id = OLD.id;
CALL run(stride.tasklet('s', 'DELETE FROM soft WHERE id IN (SELECT id FROM soft WHERE NOT gone LIMIT 3)', repeat => true));
SELECT is(outcome() || ' ' || count(*), 'COMPLETED 10', 'as does one changed by a rule') FROM soft WHERE gone;

DELETE FROM log;
CREATE DOMAIN flag AS boolean;
CALL run(stride.tasklet('s', say('0') || 'SELECT (count(*) < 3)::flag FROM log', repeat => true));
SELECT is(said(), '0,0,0', 'a domain over boolean is a boolean');
CALL run(stride.decider('s', 'true::flag'));
SELECT is(exit_code, 'true', 'also for a decider') FROM last_step;
CALL run(stride.tasklet('s', 'SELECT coalesce(take_some(), 1)::smallint', repeat => true));
SELECT is(outcome(), 'FAILED 42804', 'no type of number is taken for false');

CREATE FUNCTION steps(third text) RETURNS jsonb[] LANGUAGE sql RETURN ARRAY[
	stride.tasklet('a', say('1')), stride.tasklet('b', say('2'), allow_start_if_complete => true),
	stride.tasklet('c', third, start_limit => 2), stride.tasklet('d', say('4'))];
CALL run(VARIADIC steps(:'fail'));
SELECT is(status || ' ' || said(), 'FAILED 1,2', 'steps run in order, up to one that fails') FROM last_job;
CALL restart(VARIADIC steps(say('3')));
SELECT is(status || ' ' || said(), 'COMPLETED 2,3,4', 'a restart has the new definition, and repeats only what allows it') FROM last_job;
CALL run(VARIADIC steps(:'fail'));
CALL restart();
CALL restart();
SELECT is(error_sqlstate || (SELECT count(*) FROM attempts WHERE step_name = 'c'), 'ST0072', 'start_limit') FROM last_job;
DELETE FROM log;

\set show 'concat_ws('' '', current_setting(''transaction_isolation''), current_setting(''lock_timeout''), current_setting(''work_mem''))'
CALL run(stride.tasklet('a', say(:'show') || 'SET work_mem = 99', isolation => 'serializable', lock_timeout => '2 s', settings => '{"work_mem": "7MB"}'),
		 stride.chunk('b', stride.cursor_reader('SELECT 1'), stride.sql_writer(say(:'show')), isolation => 'REPEATABLE_READ'),
		 stride.tasklet('c', say(:'show')));
SELECT is(said(), 'serializable 2s 7MB,repeatable read 0 4MB,read committed 0 4MB', 'options and SET last for their step');
CALL run(stride.tasklet('s', say('1') || 'SELECT pg_sleep(60)', timeout => '50 ms'));
SELECT is(concat(outcome(), said(), held), 'FAILED 57014', 'a timeout fails the step, and does not hold the job') FROM last_job;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT generate_series(1, 12)'), stride.sql_writer('SELECT pg_sleep(0.1)'),
					  chunk_size => 1, timeout => '1 s'));
SELECT is(outcome(), 'COMPLETED read=12 write=12', 'it is for each transaction');

SELECT * FROM finish();
