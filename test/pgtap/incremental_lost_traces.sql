-- Rows behind the mark of an incremental reader, when neither the table nor the WAL shows that they were inserted.

\ir ../lib/steps.sql
\ir ../lib/sessions.sql
\ir ../lib/lost_traces.sql

SELECT * FROM no_plan();

CREATE PROCEDURE define(query text, key text, lag interval DEFAULT NULL, params text DEFAULT NULL, isolation text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM stride.drop_job('j', if_exists => true);
	PERFORM stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader(query, key, incremental => true, lag => lag),
													  stride.sql_writer('SELECT FROM items'), isolation => isolation)], params);
END $$;

-- Each table has 1,000 rows but for the seventh, which the sequence has a gap for.
CREATE PROCEDURE begin_case(columns text, key text, lag interval DEFAULT NULL, isolation text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS event;
	EXECUTE 'CREATE TABLE event (id serial, at timestamptz DEFAULT clock_timestamp(), state int DEFAULT 1, note int DEFAULT 0' || columns;
	IF columns ~ 'PARTITION' THEN
		CREATE TABLE event_1 PARTITION OF event DEFAULT;
	END IF;
	IF columns ~ 'LIST' THEN
		CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2);
	END IF;
	-- The clock can give two rows the same time.
	INSERT INTO event (at) SELECT now() - (1000 - i) * interval '1 microsecond' FROM generate_series(1, 1000) i;
	DELETE FROM event WHERE id = 7;
	CALL define('TABLE event', key, lag, isolation => isolation);
	COMMIT;
	CALL tick();
END $$;

\set behind 'has arrived behind'
\set fill_gap 'INSERT INTO event (id) VALUES (7)'
\set same_time 'INSERT INTO event (at) SELECT at FROM event WHERE id = 8'
\set by_state ', PRIMARY KEY (id, state)) PARTITION BY LIST (state)'
CREATE TABLE shape (columns text, key text, stray text, lag interval);
INSERT INTO shape VALUES
	(')', 'id', :'fill_gap'),
	(')', 'id', 'INSERT INTO event (id) VALUES (8)'),
	(')', 'at', :'same_time'),
	(', PRIMARY KEY (id))', 'id', 'INSERT INTO event (id) VALUES (-70)'),
	(')', 'at', $$INSERT INTO event (at) VALUES ('2001-01-01')$$),
	(', PRIMARY KEY (id))', 'at', :'same_time'),
	(', code uuid PRIMARY KEY DEFAULT gen_random_uuid())', 'at', :'same_time'),
	(', code uuid PRIMARY KEY DEFAULT gen_random_uuid())', 'id', 'INSERT INTO event (id) VALUES (8)'),
	(', PRIMARY KEY (id, at)) PARTITION BY RANGE (at)', 'id', 'INSERT INTO event (id) VALUES (8)'),
	(', PRIMARY KEY (id, at)) PARTITION BY RANGE (at)', 'at', :'same_time'),
	(:'by_state', 'id', 'INSERT INTO event (id, state) VALUES (8, 2)');
INSERT INTO shape SELECT format(', value %s GENERATED ALWAYS AS (%s) STORED NOT NULL UNIQUE)', type, value), 'value', :'fill_gap', '0'
FROM (VALUES ('smallint', 'id - 500'), ('numeric', 'id / 3.0'), ('text', $$'order ' || lpad(id::text, 5, '0')$$),
	('uuid', $$lpad(id::text, 32, '0')::uuid$$), ('date', $$'1999-01-01'::date + id$$)) t (type, value);
SELECT format('CALL begin_case(%L, %L, %L)', columns, key, lag), format('CALL lose_traces(%L)', way), 'CALL tick()',
	   format($$SELECT is(ending(), 'COMPLETED', %L)$$, format('by %s with %s: a %s makes no row seem new', key, columns, way)),
	   stray, format('CALL lose_traces(%L)', way), 'CALL tick()',
	   format($$SELECT matches(ending(), %L, '... and hides none')$$, :'behind'),
	   $$SELECT stride.set_mark('j', 's', value) FROM stride.marks$$, format('CALL lose_traces(%L)', way), 'CALL tick()',
	   $$SELECT matches(ending(), '^COMPLETED', '... until the mark is set')$$
FROM shape, unnest('{vacuum, rewrite}'::text[]) way \gexec

CALL begin_case(', PRIMARY KEY (id))', 'id', isolation => 'serializable');
:fill_gap;
CALL lose_traces();
CALL tick();
SELECT matches(ending(), 'key 7 has arrived', 'the isolation level of the step makes no difference');

CALL begin_case(', PRIMARY KEY (id))', 'id');
INSERT INTO event DEFAULT VALUES;
UPDATE event SET id = 7 WHERE id = 1001;
CALL lose_traces();
CALL tick();
SELECT matches(ending(), 'key 7 has arrived', 'an unread row that is taken behind the mark is noticed');

CALL begin_case(:'by_state', 'id');
UPDATE event SET state = 2 WHERE id % 2 = 0;
CALL tick();
UPDATE event SET state = 3 - state WHERE id % 3 = 0;
CALL lose_traces();
CALL tick();
SELECT is(ending(), 'COMPLETED', 'rows that have moved between partitions are not new');

INSERT INTO event (state) VALUES (2);
UPDATE event SET id = 11 WHERE id = 1001;
CALL tick();
SELECT matches(ending(), 'key 11 has arrived', 'but an unread row that an update gives the number of another is');
DELETE FROM event WHERE (id, state) = (11, 2);
CALL tick();

-- An update gives an unread row the key of a read one.  The WAL shows only that it was inserted with a good key.
CREATE PROCEDURE copy_key(key text) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO event (state) VALUES (2);
	EXECUTE format('UPDATE event SET %1$I = (SELECT %1$I FROM event WHERE id = 11) WHERE id = lastval()', key);
END $$;
SELECT format('CALL begin_case(%L, %L)', columns, key), format(index, key), 'UPDATE event SET state = 2 WHERE id IN (11, 500)', 'CALL tick()',
	   'UPDATE event SET state = 1 WHERE id = 11', 'CALL tick()',
	   format($$SELECT is(ending(), 'COMPLETED', %L)$$, format('by %s with %s, %s: updated rows are not new', key, columns, index)),
	   format('CALL copy_key(%L)', key), $$CALL lose_traces('prune', now())$$, 'CALL tick()',
	   format($$SELECT matches(ending(), %L, '... but the next run finds a row that has got the key of another')$$, :'behind')
FROM (VALUES (')', 'id'), (')', 'at'), (:'by_state', 'id'), (') PARTITION BY LIST (state)', 'at')) t (columns, key),
	unnest(ARRAY[NULL, 'CREATE INDEX ON event (%I DESC, note)', 'CREATE INDEX ON event USING brin (%I) WITH (pages_per_range = 1)',
				 'CREATE INDEX ON event USING hash (%I)', 'CREATE INDEX ON event (%I) WHERE state = 2']) index \gexec

CALL begin_case(')', 'at', '1 hour');
SELECT now() - interval '30 min' AS tie \gset
INSERT INTO event (at) VALUES ('2001-01-01');
SELECT format('INSERT INTO event (at) SELECT %L FROM generate_series(1, 400)', :'tie'), 'CALL tick()',
	   format('UPDATE event SET note = 1 WHERE at = %L AND id %% 3 = 0', :'tie'), 'CALL tick()',
	   'DELETE FROM event WHERE id = lastval()' FROM generate_series(1, 3) \gexec
SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('TABLE event', 'at', incremental => true, lag => '0'),
												 stride.sql_writer('SELECT FROM items'))]);
CALL tick();
CALL lose_traces();
CALL tick();
SELECT is(ending(), 'COMPLETED', 'without a primary key, rows with one key may arrive and change over several runs');
INSERT INTO event (at) VALUES (:'tie');
CALL lose_traces();
CALL tick();
SELECT matches(ending(), :'behind', '... but one more is late');

-- A row leaves its key before the mark gets there, and so makes no room for another.
CREATE PROCEDURE pass_unsealed_key(columns text, change text) LANGUAGE plpgsql AS $$
BEGIN
	CALL begin_case(columns, 'at', '1 hour');
	INSERT INTO event (at) VALUES ('2001-01-01'), (current_setting('test.at')::timestamptz);
	COMMIT;
	CALL tick();
	EXECUTE change;
	CALL tick();
	PERFORM stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('TABLE event', 'at', incremental => true, lag => '0'),
													  stride.sql_writer('SELECT FROM items'))]);
	COMMIT;
	CALL tick();
END $$;
SET test.at = :'tie';
SELECT format('CALL pass_unsealed_key(%L, %L)', columns, change), $$SELECT is(ending(), 'COMPLETED read=999 write=999')$$,
	   format(stray, :'tie'), 'CALL lose_traces()', 'CALL tick()', format('SELECT matches(ending(), %L, %L)', :'behind', change || ', ' || columns)
FROM (VALUES ($$UPDATE event SET at = 'infinity' WHERE id = 1002$$, 'UPDATE event SET at = %L WHERE id = 1002'),
	('DELETE FROM event WHERE id = 1002', 'INSERT INTO event (id, at) VALUES (1002, %L)')) t (change, stray),
	unnest(ARRAY[')', ', PRIMARY KEY (id))']) columns \gexec

-- A column that identifies rows is no state, though the table is partitioned by it.
SELECT format('CALL begin_case(%L, %L)', columns, 'at'), 'UPDATE event SET at = (SELECT at FROM event WHERE id = 8) WHERE id < 10',
	   $$SELECT stride.set_mark('j', 's', value) FROM stride.marks$$, 'UPDATE event SET state = 2 WHERE id = 8', 'CALL tick()',
	   format($$SELECT is(ending(), 'COMPLETED', %L)$$, columns || ': a row may move'),
	   $$WITH gone AS (DELETE FROM event WHERE at = (SELECT at FROM event WHERE id = 8) RETURNING at) INSERT INTO event (at) SELECT max(at) FROM gone$$,
	   'CALL lose_traces()', 'CALL tick()',
	   format($$SELECT matches(ending(), %L, '... but not take the place of another')$$, :'behind')
FROM unnest(ARRAY[', PRIMARY KEY (id)) PARTITION BY RANGE (id)', ', PRIMARY KEY (id, state)) PARTITION BY RANGE (state, id)',
	', code text PRIMARY KEY DEFAULT gen_random_uuid()) PARTITION BY RANGE (code)',
	', code text DEFAULT gen_random_uuid(), PRIMARY KEY (code, at)) PARTITION BY LIST (code)',
	', code text DEFAULT gen_random_uuid(), PRIMARY KEY (code, state)) PARTITION BY LIST (state)',
	', code uuid DEFAULT gen_random_uuid(), PRIMARY KEY (state, code)) PARTITION BY RANGE (state, code)']) columns \gexec

CALL begin_case(', code text DEFAULT gen_random_uuid(), PRIMARY KEY (code, state)) PARTITION BY LIST (state)', 'at');
CREATE TABLE event_3 PARTITION OF event FOR VALUES IN (3) PARTITION BY HASH (code);
CREATE TABLE event_30 PARTITION OF event_3 FOR VALUES WITH (modulus 1, remainder 0);
UPDATE event SET state = 3 WHERE id = 8;
CALL tick();
SELECT is(ending(), 'COMPLETED', 'a state may change though the other column partitions too');

CALL begin_case(', team uuid DEFAULT md5(''a'')::uuid, PRIMARY KEY (id, team)) PARTITION BY RANGE (team)', 'id');
UPDATE event SET team = gen_random_uuid() WHERE id = 8;
CALL tick();
SELECT is(ending(), 'COMPLETED', 'beside an id, a uuid may change');

CALL begin_case(', site int DEFAULT 1, PRIMARY KEY (site, state, at)) PARTITION BY LIST (state)', 'at', '1 hour');
INSERT INTO event (at, state) SELECT '2001-01-01', generate_series(1, 5000);
CALL tick();
INSERT INTO event (at, state) VALUES ('2001-01-01', 5001);
CALL lose_traces();
CALL tick();
SELECT matches(ending(), :'behind', 'rows that differ only in a partition column each have an entry');

CALL begin_case(', PRIMARY KEY (id))', 'at');
INSERT INTO event (at) VALUES ('infinity');
CALL tick();
SELECT list('SELECT xmin FROM stride.census_block ORDER BY first_page') AS blocks \gset
SELECT $$UPDATE event SET note = note + 1 WHERE at = 'infinity'$$, 'CALL tick()' FROM generate_series(1, 3) \gexec
SELECT is(list('SELECT xmin FROM stride.census_block ORDER BY first_page'), :'blocks', 'an update within a page leaves the census as it is');

CALL begin_case($$, code text GENERATED ALWAYS AS (CASE state WHEN 1 THEN 'a' ELSE 'z' END || (id + 10000)::text) STORED NOT NULL UNIQUE)$$, 'code', '0');
CALL define($$SELECT * FROM event WHERE code < 'p'$$, 'code', '0');
INSERT INTO event (state) VALUES (2);
CALL tick();
SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('TABLE event', 'code', incremental => true, lag => '0'),
												 stride.sql_writer('SELECT FROM items'))]);
CALL tick();
SELECT is(ending(), 'COMPLETED read=1 write=1', 'a row that was recorded ahead of the mark is read when the mark gets there');
CALL lose_traces();
CALL tick();
SELECT is(ending(), 'COMPLETED', '... and is not late afterwards');

CALL begin_case(:'by_state', 'at', '1 hour');
INSERT INTO event (at) SELECT '2001-01-01' FROM generate_series(1, 200000);
SELECT stride.set_mark('j', 's', '2000-01-01');
CALL tick();
UPDATE event SET state = 2 WHERE id % 2 = 0;
CALL tick();
SELECT is(ending(), 'COMPLETED', 'among very many rows with one key, none is taken for the twin of another');

CALL begin_case(', code serial UNIQUE)', 'id');
UPDATE event SET code = -code WHERE id = 5;
CALL tick();
SELECT is(ending(), 'COMPLETED', 'a unique column that is no primary key may change');

CALL begin_case(', PRIMARY KEY (id))', 'at');
CREATE TABLE event_heir () INHERITS (event);
CALL tick();
:same_time;
CALL lose_traces();
CALL tick();
SELECT matches(ending(), :'behind', 'the primary key of a table that has children counts');
DROP TABLE event_heir;

CALL begin_case(', PRIMARY KEY (id))', 'at', '1 hour');
SELECT in_session('writer', 'BEGIN; INSERT INTO event DEFAULT VALUES');
SELECT stride.set_mark('j', 's', '2001-01-01');
SELECT in_session('writer', 'COMMIT');
INSERT INTO event (at) VALUES ('2002-01-01');
CALL tick();
SELECT is(ending(), 'COMPLETED read=1 write=1', 'a row past a mark that was set beside a writer is not late');

CALL begin_case(', PRIMARY KEY (id))', 'id');
BEGIN;
SELECT pg_current_xact_id(), in_session('other', 'INSERT INTO event DEFAULT VALUES') \gset
SELECT stride.set_mark('j', 's', 1000);
:fill_gap;
COMMIT;
CALL tick();
SELECT matches(ending(), 'key 7 has arrived', 'a row that the transaction of set_mark writes afterwards is late');

-- The primary key changes.
SELECT $$CALL begin_case(', PRIMARY KEY (id))', 'at')$$, change, 'CALL tick()', 'CALL lose_traces()', 'CALL tick()',
	   format($$SELECT is(ending(), 'COMPLETED', %L)$$, change),
	   $$CALL begin_case(', PRIMARY KEY (id))', 'at')$$, :'same_time' || ' RETURNING set_config(''test.at'', at::text, false) IS NULL',
	   $$CALL lose_traces(at_time => current_setting('test.at')::timestamptz)$$, change, 'CALL tick()',
	   format($$SELECT matches(ending(), %L, '... hides no row')$$, :'behind')
FROM unnest(ARRAY['ALTER TABLE event ALTER id TYPE bigint', 'ALTER TABLE event RENAME id TO number',
	'ALTER TABLE event DROP CONSTRAINT event_pkey',
	'ALTER TABLE event DROP CONSTRAINT event_pkey, ADD code uuid PRIMARY KEY DEFAULT gen_random_uuid()']) change \gexec

-- Tenants.  The second brings old rows along.
CALL begin_case(', PRIMARY KEY (id))', 'at');
CALL define('SELECT * FROM event WHERE state = params.tenant AND note >= 0', 'at', params => 'tenant int');
UPDATE event SET note = -1 WHERE id = 1;
CALL tick('{"tenant": 1}');
INSERT INTO event (at, state) SELECT now() - n * interval '1 day', 2 FROM generate_series(1, 12000) n;
CALL tick('{"tenant": 2}');
SELECT is(ending(), 'COMPLETED read=12000 write=12000', 'a new tenant may have rows from before the marks of the others');
CALL lose_traces();
CALL tick('{"tenant": 2}');
SELECT is(ending(), 'COMPLETED', '... which are not late for it');
CALL tick('{"tenant": 1}');
SELECT is(ending(), 'COMPLETED', '... nor for them, and neither is a row that has come to meet the conditions');
SELECT is((SELECT count(*) FROM stride.census), 1::bigint, 'tenants share one census');
SELECT is_empty('TABLE stride.late_keys', '... which keeps no keys that all have seen');
:same_time;
CALL lose_traces();
CALL tick('{"tenant": 2}');
SELECT is(ending(), 'COMPLETED', 'one tenant passes over the late row of another');
CALL tick('{"tenant": 1}');
SELECT matches(ending(), :'behind', '... who still hears of it');

SELECT in_session('other', $$BEGIN; DO 'BEGIN PERFORM stride.set_mark(''j'', ''s'', NULL, ''{"tenant": 3}''); END'$$);
SELECT ok((SELECT rehearsed AND error_message IS NULL FROM stride.dry_run('j', '{"tenant": 2}')), 'a dry run does not wait for the census');
SELECT stride.start_next('j', '{"tenant": 2}', again => true) AS waiting \gset
DO $$BEGIN
	WHILE NOT EXISTS (SELECT FROM stride.progress WHERE waiting_for = 'lock') OR
		EXISTS (SELECT FROM pg_locks WHERE relation = to_regclass('event') AND pid <> session_pid('other')) LOOP
		PERFORM pg_sleep(0.01);
		COMMIT;
	END LOOP;
END$$;
SELECT lives_ok($$SELECT in_session('other', 'LOCK event NOWAIT')$$, 'a run that waits for the set_mark of another tenant holds no lock');
SELECT in_session('other', 'ROLLBACK');
CALL await(:waiting);

CREATE ROLE lost_traces_owner LOGIN;
GRANT USAGE ON SCHEMA stride TO lost_traces_owner;
SELECT stride.alter_job('j', owner => 'lost_traces_owner');
CREATE FUNCTION shown_to_owner() RETURNS text LANGUAGE sql SET role = lost_traces_owner AS $$
	SELECT concat_ws(' ', EXISTS (TABLE stride.census), EXISTS (TABLE stride.census_block), EXISTS (TABLE stride.late_keys))
$$;
SELECT is(shown_to_owner(), 'f f f', 'an owner does not see the keys of a table that it may not read');
GRANT SELECT ON event TO lost_traces_owner;
SELECT is(shown_to_owner(), 't t t', 'one that may read it can dump them');
ALTER TABLE event ENABLE ROW LEVEL SECURITY;
SELECT is(shown_to_owner(), 'f f f', '... unless row security applies');
SELECT stride.drop_job('j');
DROP OWNED BY lost_traces_owner;
DROP ROLE lost_traces_owner;

CALL begin_case(', PRIMARY KEY (id))', 'id');
CALL define('SELECT * FROM event WHERE state = params.tenant', 'id', params => 'tenant int');
UPDATE event SET state = 2 WHERE id = 1000;
SELECT format('CALL tick(%L)', jsonb_build_object('tenant', tenant)) FROM generate_series(1, 2) tenant \gexec
TRUNCATE event RESTART IDENTITY;
INSERT INTO event SELECT FROM generate_series(1, 20);
DELETE FROM event WHERE id = 8;
SELECT format($$SELECT stride.set_mark('j', 's', NULL, %L)$$, params), format('CALL tick(%L)', params)
FROM generate_series(1, 2) tenant, jsonb_build_object('tenant', tenant) params \gexec
INSERT INTO event (id) VALUES (8);
CALL lose_traces();
CALL tick('{"tenant": 1}');
SELECT matches(ending(), 'key 8 has arrived', 'the rows from before a TRUNCATE are forgotten');

-- Size.
CREATE VIEW census_size AS SELECT count(*) AS blocks, sum(length(entries)) AS bytes FROM stride.census_block;
CALL begin_case(', PRIMARY KEY (id))', 'id');
SELECT 'INSERT INTO event SELECT FROM generate_series(1, 2000)', 'CALL tick()' FROM generate_series(1, 10) \gexec
SELECT ok(blocks = 1 AND bytes < 1400, 'runs add to one block, where consecutive numbers take half a bit each') FROM census_size;
SELECT stride.set_mark('j', 's', NULL);
SELECT is(blocks, 0::bigint, 'a mark that is cleared needs no census') FROM census_size;

CALL begin_case(', PRIMARY KEY (id))', 'at');
SELECT 'DELETE FROM event', 'INSERT INTO event SELECT FROM generate_series(1, 4000)', 'ANALYZE event', 'CALL tick()'
FROM generate_series(1, 12) \gexec
SELECT cmp_ok(bytes, '<=', 4000 * 8::bigint, 'of 49,000 rows, those that were purged are forgotten') FROM census_size;
CALL lose_traces();
CALL tick();
SELECT is(ending(), 'COMPLETED', '... and the others are not');

-- Random changes all over a census of many blocks.  A run fails exactly if a key up to the mark has been added.
SELECT setseed(0.17);
CREATE TABLE known (value text);
CREATE PROCEDURE change_at_random(adds_stray boolean) LANGUAGE plpgsql AS $$
DECLARE
	mark int := (SELECT max(value)::int FROM known);
BEGIN
	INSERT INTO event (value) SELECT lpad((mark + n)::text, 8, '0') FROM generate_series(1, 3000) n WHERE random() < 0.8 OR n = 3000;
	DELETE FROM event WHERE random() < 0.2 AND value::int <= mark;
	INSERT INTO event (value)
	SELECT value FROM (SELECT lpad(generate_series(1, mark)::text, 8, '0') EXCEPT TABLE known ORDER BY 1) gap (value)
	WHERE adds_stray ORDER BY random() LIMIT 1;
	INSERT INTO known SELECT value FROM event EXCEPT TABLE known;
END $$;
SELECT statement FROM unnest(ARRAY['text', 'int']) type, unnest(ARRAY[
	'DROP TABLE event', 'TRUNCATE known', $$INSERT INTO known VALUES ('00000100')$$,
	format('CREATE TABLE event (value text, key %s GENERATED ALWAYS AS (value::%1$s) STORED PRIMARY KEY, note int DEFAULT 0, at date)', type),
	'INSERT INTO event TABLE known', $$CALL define('TABLE event', 'key', '0')$$, 'CALL tick()'] || ARRAY(
		SELECT unnest(ARRAY[format('CALL change_at_random(%L)', adds_stray), 'CALL lose_traces()', 'CALL tick()',
							format('SELECT matches(ending(), %L, %L)', CASE WHEN adds_stray THEN :'behind' ELSE '^COMPLETED' END,
								   format('%s key, round %s', type, round)),
							CASE WHEN adds_stray THEN $$SELECT stride.set_mark('j', 's', value) FROM stride.marks$$ END, 'CALL tick()'])
		FROM (SELECT round, random() < 0.4 FROM generate_series(1, 12) round) r (round, adds_stray))) statement \gexec

-- The same where rows have equal entries.  Each key has many rows, and some have several blocks of them.
CREATE PROCEDURE change_ties(adds_stray boolean) LANGUAGE plpgsql AS $$
DECLARE
	mark int := (SELECT max(key) FROM event);
	chosen int := (SELECT key FROM event ORDER BY random() LIMIT 1);
BEGIN
	UPDATE event SET state = 3 - state WHERE key % 5 = mark % 5 AND random() < 0.5 OR random() < 0.001;
	INSERT INTO event (key) SELECT mark + n FROM generate_series(1, 97) n, generate_series(0, (random() ^ 9 * 900)::int + 0 * n);

	-- The stray may take keys that a row has left, which the census must have forgotten.
	INSERT INTO event (key, code, state) SELECT mark + 1, code, 3 - state FROM event WHERE key = chosen AND adds_stray LIMIT 1;
	UPDATE event SET key = chosen WHERE id = currval('event_id_seq') AND adds_stray;
END $$;
SELECT statement
FROM unnest(ARRAY['', ', PRIMARY KEY (key, code, state)']) keys, unnest(ARRAY[
	'DROP TABLE event',
	format('CREATE TABLE event (id serial, key serial, code serial, state int DEFAULT 1, note int, at date%s) PARTITION BY LIST (state)', keys),
	'CREATE TABLE event_1 PARTITION OF event FOR VALUES IN (1)', 'CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2)',
	'CREATE INDEX ON event (key)', 'INSERT INTO event DEFAULT VALUES', $$CALL define('TABLE event', 'key', '0')$$, 'CALL tick()'] || ARRAY(
		SELECT unnest(ARRAY[format('CALL change_ties(%L)', adds_stray), $$CALL lose_traces('prune', now())$$, 'CALL tick()',
							format('SELECT matches(ending(), %L, %L)', CASE WHEN adds_stray THEN :'behind' ELSE '^COMPLETED' END,
								   format('ties%s, round %s', keys, round)),
							CASE WHEN adds_stray THEN $$DELETE FROM event WHERE id = currval('event_id_seq')$$ END, 'CALL tick()'])
		FROM (SELECT round, random() < 0.4 FROM generate_series(1, 10) round) r (round, adds_stray))) statement \gexec
SELECT bytes AS kept FROM census_size \gset
SELECT stride.set_mark('j', 's', NULL);
CALL tick();
SELECT is(bytes, :kept::bigint, 'rows that have moved are in the census once') FROM census_size;

SELECT * FROM finish();
