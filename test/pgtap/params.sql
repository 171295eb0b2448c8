-- Parameters are typed values, and the identifying ones name an instance.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE EXTENSION hstore;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (x int, y text);
CREATE TABLE seen (turn serial, v text);
CREATE FUNCTION last_seen() RETURNS text LANGUAGE sql RETURN (SELECT v FROM seen ORDER BY turn DESC LIMIT 1);
CREATE PROCEDURE define(name text, params text, expression text, non_identifying text[] DEFAULT NULL) LANGUAGE sql AS $$
	SELECT stride.define_job(name, ARRAY[stride.tasklet('s', 'INSERT INTO seen (v) SELECT ' || expression)], params, non_identifying)
$$;

CALL define('typed', 'd date, n numeric(4, 1) DEFAULT 1000 / 8, t text DEFAULT NULL, a int[] DEFAULT ''{}'', "Odd" jsonb DEFAULT NULL,
			 p pair DEFAULT NULL, k positive DEFAULT 1, c varchar(3) DEFAULT ''abc'', h hstore DEFAULT ''a=>1''',
			'(params.d + 1, params.n, params.t, params.a[2], params."Odd" -> ''k'', (params.p).y, params.h -> ''a'')');
CALL stride.run_job('typed', '{"d": "2027-01-31"}');
SELECT is(last_seen(), '(2027-02-01,125.0,,,,,1)', 'values and defaults have their types');
CALL stride.run_job('typed', '{"d": "2027-01-31", "n": "2.26", "t": "''); DROP TABLE seen; --", "a": [4, 5], "Odd": {"k": 6}, "p": {"y": "z"}, "h": "a=>2"}');
SELECT is(last_seen(), '(2027-02-01,2.3,"''); DROP TABLE seen; --",5,6,z,2)', 'and text stays text');

SELECT throws_like(format('SELECT stride.start_job(%L, %L)', 'typed', params), message, params) FROM (VALUES
	('{}', 'job "typed" needs a value for parameter "d"'),
	('{"d": "2027-01-01", "dd": 1}', 'job "typed" has no parameter "dd"'),
	('{"d": "soon"}', 'invalid value for parameter "d" of job "typed"%'),
	('{"d": "2027-01-01", "n": 1000}', 'invalid value for parameter "n"%overflow'),
	('{"d": "2027-01-01", "k": 0}', 'invalid value for parameter "k"%'),
	('{"d": "2027-01-01", "k": 1.5}', 'invalid value for parameter "k"%'),
	('{"d": "2027-01-01", "c": "abcd"}', 'invalid value for parameter "c"%too long%'),
	('{"d": "2027-01-01", "t": [1]}', 'invalid value for parameter "t"%'),
	('{"d": "2027-01-01", "a": 1}', 'invalid value for parameter "a"%'),
	('["2027-01-01"]', 'parameters must be a JSON object')) c (params, message);
SELECT is((SELECT count(*) FROM stride.job_instance) + (SELECT count(*) FROM stride.job_execution), 4::bigint, 'a refused launch leaves no row');

CREATE FUNCTION called() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN stride.param(''n''); END';
SELECT stride.define_job('everywhere', params => 'n int', steps => ARRAY[
	stride.tasklet('do', 'DO $$BEGIN INSERT INTO seen (v) VALUES (stride.param(''n'')); END$$'),
	stride.chunk('chunk', stride.paging_reader('SELECT generate_series(1, params.n) AS id', 'id'),
				 stride.sql_writer('INSERT INTO seen (v) SELECT concat(last_seen(), sum(x), params.n, called()) FROM items'),
				 'SELECT item.id * params.n AS x')]) \gset
CALL stride.run_job('everywhere', '{"n": 2}');
SELECT is(last_seen(), '2622', 'the reader, processor, writer, DO blocks and functions see them');
SELECT throws_ok($$SELECT stride.param('n')$$, '55000', NULL, 'there are none outside a job');

-- Identity.
CREATE FUNCTION same_instance(declared text, a jsonb, b jsonb) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
	same bool;
BEGIN
	CALL define('probe', declared, '1');
	same := stride.start_next('probe', a) = stride.start_next('probe', b);
	RAISE sqlstate 'U0000';
EXCEPTION WHEN sqlstate 'U0000' THEN
	RETURN same;
END $$;
SELECT is(same_instance(declared, a::jsonb, b::jsonb), same, format('%s: %s and %s', declared, a, b)) FROM (VALUES
	('x numeric', '{"x": 1.0}', '{"x": "1.00"}', true),
	('x text', '{"x": "1.0"}', '{"x": "1.00"}', false),
	('x text', '{"x": "a"}', '{"x": "A"}', false),
	('x text', '{"x": ""}', '{"x": null}', false),
	('x date', '{"x": "2027-01-02"}', '{"x": "Jan 2, 2027"}', true),
	('x timestamptz', '{"x": "2027-01-02 12:00Z"}', '{"x": "2027-01-02 13:00+01"}', true),
	('x timestamptz', '{"x": "2027-01-02 12:00Z"}', '{"x": "2027-01-02 12:00:00.000001Z"}', false),
	('x interval', '{"x": "1 day"}', '{"x": "24 hours"}', true),
	('x float8', '{"x": 0.3}', '{"x": 0.30000000000000004}', false),
	('x int[]', '{"x": [1, 2]}', '{"x": "{1,2}"}', true),
	('x int, y int', '{"x": 1, "y": 2}', '{"x": 2, "y": 1}', false),
	('x int DEFAULT 5', '{}', '{"x": 5}', true),
	('x timestamptz DEFAULT clock_timestamp()', '{}', '{}', true)) c (declared, a, b, same);

CALL define('named', 'name text', 'params.name', '{name}');
CALL stride.run_job('named', '{"name": "foo"}');
SELECT throws_ok($$SELECT stride.start_job('named', '{"name": "bar"}')$$, 'ST002', NULL, 'a non-identifying value makes no new instance');

CALL define('pair', 'a int DEFAULT NULL, b int DEFAULT NULL', '(params.a, params.b)');
CALL await(stride.start_next('pair', '{"a": 1}'));
CALL await(stride.start_next('pair', '{"b": 2}'));
SELECT is(last_seen(), '(,2)', 'nothing carries over from the run before');

-- A default identifies as a given value does.
CREATE TABLE calendar AS SELECT date '2027-01-01' AS today;
CALL define('daily', 'day date DEFAULT (SELECT today FROM calendar)', 'params.day');
CALL stride.run_job('daily', next => true);
CALL stride.run_job('daily', next => true);
SELECT throws_ok($$SELECT stride.start_job('daily', '{"day": "2027-01-01"}')$$, 'ST002', NULL, 'given or not, it names one instance');
UPDATE calendar SET today = today + 1;
CALL stride.run_job('daily');
CALL stride.run_job('daily', next => true);
SELECT is(list($$SELECT params ->> 'day' FROM stride.job_instances WHERE job_name = 'daily' ORDER BY id$$),
	'2027-01-01,2027-01-02', 'so each day runs once');
CALL define('word', $$day date DEFAULT 'today', at timestamptz DEFAULT now()$$, 'params.day', '{at}');
CALL stride.run_job('word', next => true);
CALL stride.run_job('word', next => true);
SELECT is(count(*), count(DISTINCT params), 'also where a word stands for the day') FROM stride.job_instances WHERE job_name = 'word';
CALL define('stamped', 'day date, at timestamptz DEFAULT now()', 'params.day');
CALL stride.run_job('stamped', '{"day": "2027-01-01"}');
CALL define('stamped', 'day date, at timestamptz DEFAULT now()', 'params.day', '{at}');
SELECT throws_ok($$SELECT stride.start_job('stamped', '{"day": "2027-01-01"}')$$, 'ST002', NULL,
	'an instance stays completed when its default no longer identifies');
CALL define('derived', 'a int DEFAULT 1, b int DEFAULT params.a + 1', 'params.b');
CALL stride.run_job('derived', next => true);
CALL stride.run_job('derived', next => true);
SELECT is(count(*), 2::bigint, 'defaults that never change leave start_next to run the job again') FROM stride.job_instances WHERE job_name = 'derived';

CREATE TABLE divisor AS SELECT 0 AS n;
CALL define('cut', 'before timestamptz DEFAULT now()', '1 / n FROM divisor');
BEGIN;
SELECT stride.start_next('cut') AS id \gset
SELECT stride.define_job('cut', ARRAY[stride.tasklet('s', 'SELECT 1 / n FROM divisor')], 'before timestamptz DEFAULT clock_timestamp()') \gset
SELECT is(stride.start_next('cut'), :id::bigint, 'start_next joins an instance whose cut-off came from the clock');
COMMIT;
SELECT final_status(:id) \gset
UPDATE divisor SET n = 1;
CALL stride.run_job('cut', next => true);
SELECT is(ARRAY[count(*), count(DISTINCT params), count(DISTINCT instance_id)], '{2,1,1}', 'and carries it on, with that cut-off')
FROM stride.job_executions WHERE job_name = 'cut';
CALL stride.run_job('cut', next => true);
SELECT is(count(DISTINCT params), 2::bigint, 'after which the next has its own') FROM stride.job_instances WHERE job_name = 'cut';

-- An instance keeps its defaults and its time zone.
CALL define('kept', 'at timestamptz DEFAULT clock_timestamp(), divisor int', 'concat(params.at, '' '', 1 / params.divisor)', '{divisor}');
SET TimeZone = 'Asia/Kolkata';
CALL await(stride.start_job('kept', '{"divisor": 0}'));
SELECT (params ->> 'at')::timestamptz AS at FROM last_job \gset
SET TimeZone = 'America/Lima';
CALL restart();
SELECT is(outcome(), 'FAILED 22012', 'restart_job keeps all the values');
CALL stride.run_job('kept', '{"divisor": 1}');
SELECT is(last_seen(), :'at' || ' 1', 'start_job may change a non-identifying one; the default and the time zone stay');
RESET TimeZone;

SELECT stride.define_job('checked', ARRAY[stride.tasklet('s', 'SELECT')], 'n int', validator => 'params.n > 0'),
	   stride.define_job('told', ARRAY[stride.tasklet('s', 'SELECT')], 'n int', validator => $$SELECT 'n is odd' WHERE params.n % 2 = 1$$) \gset
SELECT throws_ok($$SELECT stride.start_job('checked', '{"n": 0}')$$, '22023', 'parameters of job "checked" are not valid');
SELECT throws_like($$SELECT stride.start_job('told', '{"n": 1}')$$, '%n is odd', 'a validator can give its reason');
SELECT is_empty($$SELECT FROM stride.job_instances WHERE job_name IN ('checked', 'told')$$, 'which leaves no instance');
CALL await(stride.start_job('told', '{"n": 2}'));
SELECT is(status, 'COMPLETED', 'or none') FROM last_job;

-- The last default sees the memory that the values before it have taken.
SELECT stride.define_job('wide', ARRAY[stride.tasklet('s', 'SELECT')],
	'big text, ' || string_agg(format('p%s int DEFAULT 0, ', n), '') ||
	'used numeric DEFAULT (SELECT sum(total_bytes) FROM pg_backend_memory_contexts)')
FROM generate_series(1, 100) n \gset
CALL stride.run_job('wide', jsonb_build_object('big', repeat('x', 1000000)));
SELECT cmp_ok((params ->> 'used')::numeric, '<', 60e6, 'a large value is not copied for each later parameter')
FROM stride.job_executions WHERE job_name = 'wide';

SELECT * FROM finish();
