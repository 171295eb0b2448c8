-- No key loses or repeats a row, wherever a chunk ends or a job stops.
\ir ../lib/steps.sql
SELECT no_plan();
SELECT setseed(0.25);

CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE DOMAIN small AS int CHECK (VALUE < 100);
CREATE TYPE pair AS (x int, y int);
CREATE TABLE source AS
SELECT id, pick(1, 2, 3, NULL) AS a, pick(1, 2, NULL) AS b, md5(id::text)::uuid AS u,
	   pick('', ' ', 'a', 'A', 'a ', 'null', 'it''s', 'é', E'\\"', NULL) AS t,
	   timestamptz '2027-03-04 00:00Z' + id / 2 * interval '1 microsecond' AS ts,
	   date '2027-01-01' + id * 11 AS d,
	   pick(0.1::float8 + 0.2, 0.3, '-0', 0, 'NaN', 'Infinity', NULL) AS f,
	   pick(1.0, 1.00, 2, NULL) AS n, (id - 12) * interval '1 day -25 hours' AS span,
	   pick('sad'::mood, 'ok', 'glad', NULL) AS m, (id % 5)::small AS s, ARRAY[id % 3, NULL] AS arr,
	   pick((1, NULL)::pair, (NULL, NULL)::pair, (1, 2)::pair, NULL) AS p, id % 7 AS "Mixed Case"
FROM generate_series(1, 24) id;
CREATE TABLE seen (turn serial, id int);

CREATE FUNCTION copy_step(key text, size int, stop_if text, reader text DEFAULT 'paging_reader',
						  also text DEFAULT '') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('copy', chunk_size => size,
	reader => CASE reader WHEN 'paging_reader' THEN stride.paging_reader('TABLE source', key)
				ELSE stride.cursor_reader('TABLE source', key) END,
	writer => stride.sql_writer('INSERT INTO seen (id) SELECT id FROM items;' || also),
	listeners => jsonb_build_object('after_chunk', 'SELECT stop_here() WHERE ' || stop_if));

-- Says what is wrong with the rows seen, if anything.
CREATE FUNCTION fault(key text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	ranks text := format(E'SELECT rank() OVER (ORDER BY %s\n) AS place, turn FROM source JOIN seen USING (id)', key);
BEGIN
	RETURN CASE
		WHEN (SELECT status <> 'COMPLETED' FROM last_job) THEN (SELECT error_message FROM last_job)
		WHEN list('SELECT id FROM seen ORDER BY id') <> list('SELECT id FROM source ORDER BY id') THEN 'rows'
		WHEN list(ranks || ' ORDER BY turn') <> list(ranks || ' ORDER BY place') THEN 'order'
		WHEN (SELECT sum(read_count) FROM attempts) <> (SELECT count(*) FROM source) THEN 'counts' END;
END $$;

CREATE TABLE trial (label text, fault text, attempts int);
CREATE PROCEDURE try_key(key text, size int, stop_if text, indexed bool, reader text DEFAULT 'paging_reader',
						 also text DEFAULT '') LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM seen;
	DROP INDEX IF EXISTS by_key;
	IF indexed THEN
		EXECUTE format('CREATE INDEX by_key ON source (%s)', key);
	END IF;
	CALL run(copy_step(key, size, stop_if, reader, also));
	CALL restart_while_stopped();
	INSERT INTO trial SELECT concat_ws(' / ', key, size, reader, CASE WHEN indexed THEN 'indexed' END, nullif(also, '')),
							 fault(key), count(*) FROM attempts;
END $$;

SELECT format('CALL try_key(%L, 7, %L, %L)', key, 'true', indexed)
FROM (VALUES ('a', true), ('a DESC', false), ('a NULLS FIRST, b DESC NULLS LAST', true), ('u', true),
			 ('t', true), ('t DESC', false), ('t COLLATE "POSIX"', true), ('ts', true), ('f', true), ('n', true),
			 ('m', true), ('s', true), ('arr', true), ('p', true), ('"Mixed Case"', true),
			 ('lower(t), (id % 3) DESC', true), ('(a, b)', false), ('ROW(a, id) DESC', false),
			 ('a -- comment', false)) k (key, indexed) \gexec
SELECT ok(fault IS NULL AND attempts > 1, 'stopped after each chunk: ' || label || coalesce(': ' || fault, '')) FROM trial;

TRUNCATE trial;
SELECT format('CALL try_key(%L, %s, %L, %L, %L, %L)',
			  (SELECT string_agg(c || pick('', ' DESC') || pick('', ' NULLS FIRST', ' NULLS LAST'), ', ')
			   FROM (SELECT c FROM unnest('{a,b,t,f,m,s,ts}'::text[]) c ORDER BY random() LIMIT 1 + n % 4) k),
			  pick(1, 2, 3, 5, 11, 24, 100), format('(SELECT count(*) %% 5 = %s FROM seen)', n % 5), random() < 0.7,
			  pick('paging_reader', 'paging_reader', 'cursor_reader'),
			  pick('', 'UPDATE source SET u = u WHERE id IN (SELECT id FROM items)'))
FROM generate_series(1, 40) n \gexec
SELECT is_empty('SELECT * FROM trial WHERE fault IS NOT NULL', 'random keys, chunk sizes and stops');
SELECT cmp_ok(count(*), '>', 10::bigint, 'many of those were restarted') FROM trial WHERE attempts > 1;

-- A checkpoint is read back alike under any settings.
DROP INDEX IF EXISTS by_key;
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SET TimeZone = 'Asia/Kolkata';
TRUNCATE seen;
CALL run(copy_step('span DESC, d, ts', 5, 'true') || '{"settings": {"extra_float_digits": -3}}');
RESET ALL;
SET client_min_messages = warning;
CALL restart(copy_step('span DESC, d, ts', 5, 'true'));
CALL restart(copy_step('span DESC, d, ts', 5, 'false') ||
			 '{"settings": {"DateStyle": "Postgres, MDY", "TimeZone": "America/Lima", "IntervalStyle": "iso_8601"}}');
SELECT is(fault('span DESC, d, ts'), NULL, 'an interval key under other styles');
TRUNCATE seen;
CALL run(copy_step('ts, d', 5, 'true') || '{"settings": {"DateStyle": "SQL, DMY", "TimeZone": "Asia/Kolkata"}}');
CALL restart(copy_step('ts, d', 5, 'false') || '{"settings": {"DateStyle": "SQL, MDY", "TimeZone": "America/Lima"}}');
SELECT is(fault('ts, d'), NULL, 'microseconds and dates under another DateStyle and TimeZone');

-- A checkpoint means nothing under another key.
TRUNCATE seen;
CALL run(copy_step('id % 10, id', 5, 'true'));
CALL restart(copy_step('id % 10 DESC, id', 5, 'false'));
SELECT is(outcome(), 'FAILED ST010', 'another direction is refused');
CALL restart(copy_step('id % 7, id', 5, 'false'));
SELECT is(outcome(), 'FAILED ST010', 'another constant is refused');
CALL restart(copy_step('id % 10, -id', 5, 'false'));
SELECT is(outcome(), 'FAILED ST010', 'another operator is refused');
ALTER TABLE source ALTER id TYPE bigint;
CALL restart(copy_step('(ID%10) ASC, 1', 5, 'false'));
SELECT is(fault('id % 10, id'), NULL, 'the same key, spelled otherwise and widened, goes on');

-- The end is fixed at the first start.
TRUNCATE seen;
CREATE INDEX ON source (id);
CALL run(copy_step('id', 10, 'true', also => 'INSERT INTO source (id) SELECT id + 100 FROM items'));
CALL restart_while_stopped();
SELECT is(list('SELECT id FROM seen ORDER BY id'), list('SELECT generate_series(1, 24)'), 'new rows are not chased');

CREATE TABLE task AS SELECT id, false AS done, 0 AS n FROM generate_series(1, 10) id;
ALTER TABLE task ADD PRIMARY KEY (id), ADD twice int GENERATED ALWAYS AS (n * 2) STORED;
CREATE FUNCTION task_step(reader jsonb, size int DEFAULT 3) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('do', reader, stride.sql_writer('UPDATE task t SET done = true, n = t.n + 1 FROM items i WHERE t.id = i.id'),
					chunk_size => size, listeners => '{"after_chunk": "SELECT stop_here()"}');
CALL run(task_step(stride.paging_reader('SELECT id FROM task WHERE NOT done OR false; -- all', 'id')));
CALL restart_while_stopped();
SELECT is(list('SELECT DISTINCT n FROM task'), '1', 'a writer that changes the predicate of a paging reader');
UPDATE task SET done = false;
CALL run(task_step(stride.cursor_reader('SELECT id FROM task WHERE NOT done', 'id')));
CALL restart_while_stopped();
SELECT is(list('SELECT DISTINCT n FROM task'), '2', 'and of a cursor reader');

SELECT throws_like(format('SELECT stride.define_job(%L, ARRAY[task_step(stride.paging_reader(%L, %L))])', 'j', query, key),
				   message, 'refused: ' || query || ' by ' || key)
FROM (VALUES ('TABLE task', 'random()', '%volatile%'),
			 ('SELECT id, random() AS k FROM task', 'k', '%volatile%'),
			 ('TABLE task', 'id LIMIT 1', '%ORDER BY list%'),
			 ('TABLE task', 'other.id', '%not a column of the reader%'),
			 ('SELECT id, to_json(id) AS k FROM task', 'k', '%ordering operator%')) c (query, key, message);

-- A step may move its own key, and still meets each row once.
CREATE PROCEDURE move_key(query text, key text, INOUT visits text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	UPDATE task SET n = id;
	CALL run(task_step(stride.paging_reader(query, key)));
	CALL restart_while_stopped();
	visits := list('SELECT DISTINCT n - id FROM task');
END $$;
CALL move_key('TABLE task', 'n, id') \gset
SELECT is(:'visits'::text, '1', 'a key that the writer assigns');
CALL move_key('SELECT id, n + 1 AS k FROM task', 'k') \gset
SELECT is(:'visits'::text, '1', 'a key computed from what it assigns');
CALL move_key('TABLE task', 'twice') \gset
SELECT is(:'visits'::text, '1', 'a generated key');
CALL move_key('SELECT t.id, t.n AS k FROM task t', 't.n') \gset
SELECT is(:'visits'::text, '1', 'a key under another name');

CREATE TABLE queue AS SELECT id, id AS place, 0 AS visits FROM generate_series(1, 10) id;
ALTER TABLE queue ADD PRIMARY KEY (id);
CREATE INDEX ON queue (place);
CREATE FUNCTION postpone(id int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE queue q SET place = place + 4, visits = visits + 1 WHERE q.id = postpone.id;
EXCEPTION WHEN OTHERS THEN
END $$;
CREATE FUNCTION queue_step(writer text, query text DEFAULT 'TABLE queue', key text DEFAULT 'place') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('visit', stride.paging_reader(query, key), stride.sql_writer(writer), chunk_size => 3, skip_limit => 10);
CALL run(queue_step('SELECT postpone(id) FROM items'));
SELECT is(outcome() || ' ' || list('SELECT DISTINCT visits FROM queue'), 'COMPLETED read=10 write=10 1', 'a function that assigns the key');

CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.place := NEW.place + TG_ARGV[0]::int; RETURN NEW; END';
CREATE TRIGGER shift BEFORE UPDATE ON queue FOR EACH ROW EXECUTE FUNCTION shift(4);
\set visit 'UPDATE queue q SET visits = q.visits + 1 WHERE id IN (SELECT id FROM items)'
CALL run(queue_step(:'visit'));
SELECT is(outcome() || ' ' || list('SELECT DISTINCT visits FROM queue'), 'COMPLETED read=10 write=10 2', 'a trigger that moves it ahead');
CREATE OR REPLACE TRIGGER shift BEFORE UPDATE ON queue FOR EACH ROW EXECUTE FUNCTION shift(100);
CALL run(queue_step(:'visit'));
SELECT is(outcome() || ' ' || list('SELECT DISTINCT visits FROM queue'), 'COMPLETED read=10 write=10 3',
		  'one that moves it past the end, as a time stamp would');
CREATE OR REPLACE TRIGGER shift BEFORE UPDATE ON queue FOR EACH ROW EXECUTE FUNCTION shift(0);
CALL run(queue_step(:'visit', 'SELECT *, generate_series(1, 2) AS half FROM queue', 'place, half'));
SELECT is(outcome(), 'COMPLETED read=20 write=20', 'a row that gives two items');

SELECT * FROM finish();
