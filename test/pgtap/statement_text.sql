-- The text that runs over SPI means what the job's SQL does.
\ir ../lib/steps.sql
SELECT no_plan();
SELECT setseed(0.25);

CREATE TABLE source AS SELECT id, 100 - id AS other, 'v' || id AS v FROM generate_series(1, 30) id;
ALTER TABLE source ADD PRIMARY KEY (id);
CREATE TABLE got (turn serial, id int, value text);

-- Constants that some settings would print in a way that is read back differently.
CREATE TABLE constant (value text);
INSERT INTO constant VALUES
	($$float8send('0.1234567890123456')$$), ($$float4send('16777215')$$),
	($$timestamptz_send('2024-03-04 05:06:07.89+05:30')$$), ($$date_send('2024-03-04')$$),
	($$date_send('0044-03-15 BC')$$), ($$interval_send('-1 mon +2 days -03:00')$$),
	($$interval_send('-1 day -01:00')$$), ($$textsend(E'it''s a \\ backslash')$$),
	($$array_send('{"NULL","a b"}'::text[])$$), ($$numeric_send(-1e-20)$$), ($$int8send(-9223372036854775807)$$);
CREATE TABLE trial (settings jsonb, differences bigint);
DO $$
DECLARE
	constants text := (SELECT string_agg(format('(%s)', value), ', ') FROM constant);
	settings jsonb;
	differences bigint;
BEGIN
	FOR i IN 1 .. 12 LOOP
		settings := jsonb_build_object(
			'DateStyle', pick('SQL, DMY', 'SQL, YMD', 'German, MDY', 'Postgres, DMY'),
			'TimeZone', pick('Asia/Kolkata', 'Asia/Shanghai', 'UTC'),
			'IntervalStyle', pick('sql_standard', 'iso_8601', 'postgres_verbose'),
			'extra_float_digits', pick('-15', '0'), 'standard_conforming_strings', pick('on', 'off'),
			'array_nulls', pick('on', 'off'), 'quote_all_identifiers', pick('on', 'off'));
		TRUNCATE got;
		CALL run(stride.chunk('s', stride.cursor_reader('SELECT 1 AS id'), stride.table_writer('got'), settings => settings,
							  processor => format($q$SELECT encode(c, 'hex') AS value FROM (VALUES %s) v (c)$q$, constants)));
		EXECUTE format($q$SELECT count(*) FROM (VALUES %s) v (c) WHERE encode(c, 'hex') NOT IN (SELECT value FROM got)$q$,
					   constants) INTO differences;
		INSERT INTO trial VALUES (settings, differences);
	END LOOP;
END $$;
SELECT is(list('SELECT DISTINCT differences FROM trial'), '0', 'constants keep their values under any settings');

TRUNCATE got;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT s.other AS id FROM source s ORDER BY s.id LIMIT 3'),
					  stride.table_writer('got')));
SELECT is(list('SELECT id FROM got ORDER BY turn'), '99,98,97', 'a sort column is not taken for an output column of its name');

-- A tree with parts of several texts must not reach pg_stat_statements, which squashes lists by their locations.
TRUNCATE got;
CALL run(stride.chunk('s', stride.cursor_reader('TABLE source', 'other IN (70, 71) DESC, id'), stride.table_writer('got'),
	processor => $$SELECT item.id AS id, CASE WHEN item.id > 0 AND item.other IN (70, 98, 99) THEN 'in' ELSE 'out' END AS value$$));
SELECT is(list('SELECT id || value FROM got ORDER BY turn LIMIT 5'), '29out,30in,1in,2in,3out', 'IN lists in a key and a processor');

TRUNCATE got;
SELECT stride.define_job('bound', params => 'text varchar(40)', steps => ARRAY[stride.chunk('s',
	stride.paging_reader('SELECT id, params.text AS value FROM source WHERE id = 1', 'id'), stride.table_writer('got'))]);
CALL stride.run_job('bound', jsonb_build_object('text', $$'; DROP TABLE got; -- $1$$));
SELECT is(list('SELECT value FROM got'), $$'; DROP TABLE got; -- $1$$, 'a parameter stays a value');
SELECT throws_ok($$SELECT stride.define_job('numbered', params => 'n int', steps => ARRAY[stride.tasklet('s', 'SELECT $1')])$$,
				 '42P02', NULL, 'and cannot be read by its number');

-- Copies "moving" in chunks of 10, and runs some DDL after the first.
CREATE PROCEDURE copy_around(ddl text) LANGUAGE plpgsql AS $$
BEGIN
	DROP SCHEMA IF EXISTS first CASCADE;
	CREATE SCHEMA first;
	DROP TABLE IF EXISTS rate, rate_old, got;
	CREATE TABLE rate AS SELECT 2 AS factor, 'old' AS value;
	CREATE TABLE got (id numeric, factor numeric, value text);
	CALL run(stride.chunk('s', stride.paging_reader('SELECT id FROM source', 'id'), stride.table_writer('got'),
		processor => 'SELECT 1.0 * factor AS id, * FROM rate', chunk_size => 10,
		listeners => jsonb_build_object('after_chunk', format(
			'DO $do$ BEGIN IF (SELECT count(*) = 10 FROM got) THEN %s; END IF; END $do$', ddl))));
END $$;
CREATE FUNCTION copied() RETURNS text LANGUAGE sql AS
$$SELECT status || ' ' || list('SELECT concat_ws('':'', id, value, count(*)) FROM got GROUP BY id, value ORDER BY id') FROM last_job$$;

CALL copy_around($$ALTER TABLE rate RENAME TO rate_old; CREATE TABLE public.rate AS SELECT 3 AS factor, 'new' AS value$$);
SELECT is(copied(), 'COMPLETED 2.0:old:10,3.0:new:20', 'a name means the table that has it now');
CALL copy_around($$CREATE TABLE first.rate AS SELECT 'new' AS value, 3 AS factor; SET search_path = first, public$$);
SELECT is(copied(), 'COMPLETED 2.0:old:10,3.0:new:20', '... also under a new search_path, with its columns in another order');

-- Statements that run again and again see their tables change.
CREATE TABLE live (id int, n int);
CREATE TABLE archive (LIKE live);
INSERT INTO live SELECT g, g FROM generate_series(1, 3) g;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT generate_series(1, 3) AS id'), chunk_size => 1,
	writer => stride.sql_writer('INSERT INTO archive SELECT live.* FROM live JOIN items USING (id)'),
	listeners => jsonb_build_object('after_chunk', $$ALTER TABLE live ADD IF NOT EXISTS note text DEFAULT 'kept';
													 ALTER TABLE archive ADD IF NOT EXISTS note text$$)));
SELECT is(list('SELECT note FROM archive ORDER BY id'), 'null,kept,kept', '"*" takes in a column that was added');

TRUNCATE archive;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT generate_series(1, 2) AS id'), chunk_size => 1,
	writer => stride.sql_writer('INSERT INTO archive (id, note) SELECT id, pg_typeof(n + 0.5) FROM live JOIN items USING (id)'),
	listeners => jsonb_build_object('after_chunk', 'ALTER TABLE live ALTER n TYPE float8')));
SELECT is(list('SELECT note FROM archive ORDER BY id'), 'numeric,double precision', 'an implied cast follows the column''s type');

-- A repeating tasklet reads the first column of its last statement.
CREATE PROCEDURE repeat_around(later_columns text) LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS answer;
	CREATE TABLE answer AS SELECT true AS more;
	TRUNCATE got;
	CALL run(stride.tasklet('s', 'INSERT INTO got DEFAULT VALUES; TABLE answer', repeat => true,
		listeners => jsonb_build_object('after_chunk', 'DROP TABLE answer; CREATE TABLE answer AS SELECT ' || later_columns)));
END $$;
CALL repeat_around('false AS added, count(*) < 3 AS more FROM got');
SELECT is(outcome() || ' ' || count(*), 'COMPLETED 4', 'a statement keeps the columns that it first had') FROM got;
CALL repeat_around('0 AS more');
SELECT is(error_message, 'statement no longer returns column "more" of type boolean', '... or fails, if a type has changed') FROM last_job;
CALL repeat_around('false AS renamed');
SELECT is(outcome(), 'FAILED 0A000', '... or a column is gone');

-- Queries that the server deparses with another meaning, or as text that it cannot read.
CREATE TABLE unfaithful (query text, by_job text);
INSERT INTO unfaithful VALUES
	('SELECT to_json(pair) FROM (SELECT a.v, b.v FROM source a JOIN source b ON b.id = a.id + 1 AND a.id = 1) pair'),
	('SELECT to_json(shared) FROM source a JOIN source b USING (id) AS shared WHERE id = 1'),
	('SELECT concat(a, b) FROM (SELECT g AS a, g AS b FROM generate_series(1, 2) g GROUP BY a, ROLLUP (b)) s'),
	($$SELECT 'x' || '-9223372036854775808 us'::interval$$);
DO $$
DECLARE
	each text;
BEGIN
	FOR each IN SELECT query FROM unfaithful LOOP
		TRUNCATE got;
		CALL run(stride.chunk('s', stride.cursor_reader(format('SELECT x::text AS value FROM (%s) q (x)', each)),
							  stride.table_writer('got')));
		UPDATE unfaithful SET by_job = list('SELECT value FROM got ORDER BY 1') WHERE query = each;
	END LOOP;
END $$;
SELECT is(by_job, list(format('SELECT x::text FROM (%s) q (x) ORDER BY 1', query)), query) FROM unfaithful;

CREATE SCHEMA closed;
CREATE TYPE closed.mood AS ENUM ('sad', 'glad');
CREATE TABLE moody AS SELECT id, 'sad'::closed.mood AS mood FROM source;
ALTER TABLE moody ADD PRIMARY KEY (id);
CREATE TABLE moody_copy (LIKE moody);
CREATE ROLE clerk LOGIN;
GRANT ALL ON moody, moody_copy TO clerk;
SET ROLE clerk;
SELECT throws_ok($$SELECT 'sad'::closed.mood$$, '42501', NULL, 'a role cannot name a type in a closed schema');
CALL run(stride.dml('update', $$UPDATE moody SET mood = 'glad' WHERE mood = 'sad' AND id > 10$$, chunk_size => 7),
		 stride.chunk('copy', stride.paging_reader($$SELECT * FROM moody WHERE mood = 'glad'$$, 'id'),
					  stride.table_writer('moody_copy'), chunk_size => 7));
RESET ROLE;
SELECT is(outcome() || ' ' || list('SELECT count(DISTINCT id) FROM moody_copy'), 'COMPLETED read=20 write=20 20',
		  '... but its jobs can use columns of that type');

TRUNCATE got;
CALL run(stride.chunk('s', stride.paging_reader('TABLE source', 'id'), chunk_size => 20, writer => stride.sql_writer(
	'CREATE TEMP TABLE staged ON COMMIT DROP AS SELECT id FROM items WHERE id IN (1, 2, 30); INSERT INTO got (id) TABLE staged')));
SELECT is(list('SELECT id FROM got ORDER BY id'), '1,2,30', 'CREATE TABLE AS reads the items');

-- Errors name their statement.
CALL run(stride.tasklet('s', 'SELECT 1; SELECT 1 / (id - 3) FROM source; SELECT 3'));
SELECT matches(error_context, '^SQL statement "SELECT 1 / \(id - 3\) FROM source"\n', 'a tasklet''s error names its statement') FROM last_job;
CALL run(stride.tasklet('s', 'DO $$BEGIN END$$; TABLE missing; SELECT 3'));
SELECT matches(error_context, '^SQL statement "TABLE missing"\n', '... also if it cannot be analyzed') FROM last_job;
CALL run(stride.tasklet('s', 'VACUUM source; VACUUM missing', transactional => false));
SELECT matches(error_context, '^SQL statement "VACUUM missing"\n', '... or runs outside a transaction') FROM last_job;

SELECT * FROM finish();
