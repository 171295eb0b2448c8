-- restart_job with from_step.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE log (turn serial, line text);
CREATE TABLE broken AS SELECT;
CREATE FUNCTION say(name text) RETURNS jsonb LANGUAGE sql
RETURN stride.tasklet(name, format('INSERT INTO log (line) VALUES (%L)', name));
CREATE FUNCTION said() RETURNS text LANGUAGE sql AS
$$WITH d AS (DELETE FROM log RETURNING *) SELECT coalesce(string_agg(line, ',' ORDER BY turn), '') FROM d$$;
CREATE PROCEDURE go_back(step text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint := stride.restart_job((SELECT id FROM last_job), from_step => step);
BEGIN
	CALL await(id);
END $$;

-- Item 2 is skipped, and item 4 fails the step, while "broken" has a row.
CREATE FUNCTION counting() RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('count', stride.cursor_reader('SELECT generate_series(1, 4) AS n'), chunk_size => 1, skip_limit => 1,
	writer => stride.sql_writer('INSERT INTO log (line) SELECT n + 0 / (n % 2 + 1 - (SELECT count(*) FROM broken)) FROM items'));

CALL run(say('a'), say('b'), stride.split('both', ARRAY[say('inner')]), counting(), say('z'));
SELECT is(said(), 'a,b,inner,1,3', 'the job fails part of the way through a step');
SELECT throws_ok(format('SELECT stride.restart_job(%s, from_step => %L)', id, step), state, NULL, description)
FROM last_job, (VALUES ('y', '42704', 'from_step must be a step'), ('z', '55000', 'that has run'),
					   ('inner', '0A000', 'outside any split')) v (step, state, description);
CALL go_back('b');
SELECT is(said(), 'b,inner,1,3', 'the named step and those after it run from their start');
DELETE FROM broken;
CALL restart();
SELECT is(said(), '4,z', 'a later restart goes on from the new attempts');
SELECT stride.replay_skipped(id) AS id FROM last_job \gset
CALL await(:id);
SELECT is(said(), '2', 'and a replay takes only their skipped items');

INSERT INTO broken DEFAULT VALUES;
CALL run(say('a'), counting());
DELETE FROM broken;
SELECT said() \gset
CALL go_back('count');
SELECT is(said() || ' ' || exit_code, '1,2,3,4 COMPLETED', 'the step that failed can start over') FROM last_job;

CREATE TABLE queue AS SELECT generate_series(1, 4) AS n;
CREATE FUNCTION take_all() RETURNS SETOF int LANGUAGE sql AS 'DELETE FROM queue RETURNING n';
CALL run(stride.chunk('drain', stride.cursor_reader('SELECT n FROM take_all() n', materialize => true),
	stride.sql_writer('SELECT 1 / (n - 3) FROM items'), chunk_size => 1));
SELECT throws_like(format('SELECT stride.restart_job(%s, from_step => ''drain'')', id), '%reader has changed data',
	'items that exist nowhere else are not thrown away') FROM last_job;

SELECT * FROM finish();
