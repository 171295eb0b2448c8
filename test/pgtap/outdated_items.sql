-- An item that was read once, and cannot be read again by a primary key, overwrites no newer value in another table.
\ir ../lib/races.sql
SELECT no_plan();
SET client_min_messages = error;

-- The application keeps a copy of n in "parent".  "loose" has the rows of t, and no key.
ALTER TABLE t ADD seq serial;
CREATE TABLE loose (id int, n int, note text);
CREATE VIEW loose_view AS SELECT id, n FROM loose;
CREATE FUNCTION loose_rows() RETURNS TABLE (id int, n int) LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT l.id, l.n FROM loose l; END';
CREATE FUNCTION loose_cursor() RETURNS refcursor LANGUAGE plpgsql AS $$
DECLARE
	result refcursor;
BEGIN
	OPEN result FOR SELECT id, n FROM loose;
	RETURN result;
END $$;
CREATE OR REPLACE PROCEDURE fill() LANGUAGE sql AS $$
	TRUNCATE t, parent, loose;
	INSERT INTO t SELECT id, 0, 100 FROM generate_series(1, 4) id;
	INSERT INTO loose SELECT id, n FROM t;
	INSERT INTO parent SELECT id, 0 FROM t
$$;
CREATE FUNCTION result() RETURNS text LANGUAGE sql RETURN regexp_replace(outcome(), ' read=.*', '') || ' ' || totals();

\set by_statement 'UPDATE parent SET total = i.n FROM items i WHERE family = i.id'
\set by_function 'SELECT set_total(id, n) FROM items'
\set by_upsert 'INSERT INTO parent SELECT id, n FROM items ON CONFLICT (family) DO UPDATE SET total = excluded.total'

-- The second chunk waits for row 3.
\set change_target 'UPDATE parent SET total = 105 WHERE family = 3'
\set change_both 'UPDATE parent SET total = 105 WHERE family = 3; UPDATE t SET n = 105 WHERE id = 3; UPDATE loose SET n = 105 WHERE id = 3'

CREATE TABLE readers (name text, reader jsonb, can_recompute boolean);
INSERT INTO readers VALUES
	('a table without a key', stride.cursor_reader('SELECT id, n FROM loose'), false),
	('the same in order', stride.cursor_reader('SELECT id, n FROM loose', 'id'), false),
	('the same, paged without an index', stride.paging_reader('SELECT id, n FROM loose', 'id'), false),
	('a view of it', stride.cursor_reader('TABLE loose_view'), false),
	('values that are made up', stride.cursor_reader('SELECT id, n, random() AS r, now() AS at FROM loose'), false),
	('a function''s rows', stride.cursor_reader('SELECT * FROM loose_rows()'), false),
	('a procedure', stride.procedure_reader('SELECT loose_cursor()'), false),
	('a union', stride.cursor_reader('SELECT id, n FROM t WHERE id < 3 UNION ALL SELECT id, n FROM t WHERE id > 2'), false),
	('a window', stride.cursor_reader('SELECT id, max(n) OVER (PARTITION BY id) AS n FROM loose'), false),
	('a limit', stride.cursor_reader('SELECT id, n FROM t ORDER BY id LIMIT 4'), true),
	('a limit that hides the key', stride.cursor_reader('SELECT id + 0 AS id, n FROM t ORDER BY t.id LIMIT 4'), true),
	('a WITH query', stride.cursor_reader('WITH w AS (SELECT id, n FROM t) TABLE w'), true),
	('a lookup in a function', stride.cursor_reader('SELECT id, n_of(id) AS n FROM generate_series(1, 4) id'), false);
CREATE TABLE results (name text, have text, want text);

CREATE PROCEDURE try_readers(writer text, how text, change_target text, change_both text) LANGUAGE plpgsql AS $$
DECLARE
	r readers;
	cases readers[] := ARRAY(SELECT readers FROM readers);
BEGIN
	FOREACH r IN ARRAY cases LOOP
		CALL race(step(r.reader, writer), change_target);
		INSERT INTO results VALUES (format('%s, %s: a change to the target alone is replaced', r.name, how), result(),
			'COMPLETED 100,100,100,100');
		CALL race(step(r.reader, writer), change_both);
		INSERT INTO results VALUES (format('%s, %s: a change to both is kept', r.name, how), result(),
			CASE WHEN r.can_recompute THEN 'COMPLETED 100,100,105,100' ELSE 'FAILED 23S01 100,100,105,0' END);
	END LOOP;
END $$;
CALL try_readers(:'by_statement', 'by a statement', :'change_target', :'change_both');
UPDATE readers SET can_recompute = true WHERE name ~ 'paged';	-- it then lists its keys
CALL try_readers(:'by_function', 'by a function', :'change_target', :'change_both');
SELECT is(have, want, name)
FROM results;

CREATE FUNCTION n_of_item(wanted int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT i.n FROM stride.items(NULL::loose) i WHERE i.id = wanted);
END $$;
CALL race(step(stride.cursor_reader('SELECT id, sum(n)::int AS n, NULL::text AS note FROM loose GROUP BY id', 'id'),
	'UPDATE parent SET total = n_of_item(family) FROM items i WHERE family = i.id'), :'change_both');
SELECT is(result(), 'COMPLETED 100,100,105,100', 'a value that a function takes from the items is kept current too');

CALL race(step(stride.cursor_reader('SELECT id, n FROM loose'), :'by_statement'),
	'UPDATE parent SET total = 0 WHERE family = 1; UPDATE loose SET n = 105 WHERE id = 3');
SELECT is(result(), 'COMPLETED 100,100,100,100', 'a change to the source alone leaves the item as it was read');
CALL race(step(stride.cursor_reader('SELECT id, n FROM loose'), :'by_function'),
	$$UPDATE parent SET total = 0 WHERE family = 1; UPDATE loose SET note = 'moved'$$);
SELECT is(result(), 'COMPLETED 100,100,100,100', 'a row without a key that has only moved is found');
CALL race(step(stride.cursor_reader('SELECT id, n FROM t ORDER BY id LIMIT 3'), :'by_function'),
	'UPDATE parent SET total = 0 WHERE family = 1; DELETE FROM t WHERE id = 3');
SELECT is(result(), 'COMPLETED 100,100,0,0', 'a limit takes no other row in place of one that is deleted');
CALL race(step(stride.cursor_reader('SELECT id, n FROM t ORDER BY id LIMIT 4'), 'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id'),
	'UPDATE t SET n = n + 5 WHERE id IN (1, 3)');
SELECT is(values_of_t(), '106,101,106,101', 'nor does it keep an item from being computed again');
CALL race(step(stride.cursor_reader('SELECT id, n FROM loose', materialize => true), :'by_function'), :'change_both');
SELECT is(result(), 'COMPLETED 100,100,100,100', 'a copy that was asked for is written as it was');

CALL race(step(stride.paging_reader('SELECT id, n, seq FROM t', 'seq', incremental => true), :'by_statement'), :'change_both');
SELECT is(result(), 'COMPLETED 100,100,105,100', 'an incremental reader that has no index');

-- Items that repeat a key meet the step's own writes.
CREATE PROCEDURE race_repeats(reader text, writer text, change text) LANGUAGE plpgsql AS $$
BEGIN
	CALL race(step(stride.cursor_reader(reader), writer), 'UPDATE parent SET total = 0 WHERE family = 1; ' || change);
END $$;
\set repeats 'SELECT (id - 1) % 2 + 1 AS id, n + id + 0 * count(*) OVER () AS n FROM loose'
CALL race_repeats(:'repeats', :'by_upsert', '');
SELECT is(result(), 'COMPLETED 103,104,0,0', 'the last item for a key wins');
CALL race_repeats(:'repeats', :'by_upsert', 'UPDATE loose SET n = 105 WHERE id = 3');
SELECT is(result(), 'FAILED 23S01 101,102,0,0', 'unless it is outdated');

CALL run_filled(step(stride.cursor_reader('SELECT id, n FROM t WHERE random() < 2'), :'by_function'));
SELECT is(result(), 'FAILED 0A000 0,0,0,0', 'a random pick cannot be confirmed, and is refused');
CALL run_filled(step(stride.cursor_reader('SELECT id, n FROM loose ORDER BY random() LIMIT 4'), :'by_function'));
SELECT is(result(), 'COMPLETED 100,100,100,100', 'as written in the hint, it runs');

CREATE SEQUENCE calls;
CREATE FUNCTION send(int, bigint) RETURNS void LANGUAGE plpgsql AS $$BEGIN PERFORM nextval('calls'), set_total($1, $2); END$$;
CALL run_filled(step(stride.cursor_reader('SELECT id, n FROM loose'), 'SELECT send(id, n) FROM items') || '{"external_effects": true}');
CALL run_filled(step(stride.cursor_reader('SELECT id, n FROM t'), 'SELECT send(id, n) FROM items') || '{"external_effects": true}');
CALL run_filled(step(stride.paging_reader('SELECT id, n FROM t'), 'SELECT send(id, n) FROM items') || '{"external_effects": true}');
SELECT is(last_value, 12::bigint, 'a chunk with external effects is not done again for these checks') FROM calls;

-- The stored rows outlast a stop, and a rewrite that moves every row of the source.
CALL fill();
ALTER TABLE parent ADD CONSTRAINT not_yet CHECK (family < 3 OR total = 0);
CALL run(step(stride.cursor_reader('SELECT id, n, now() AS at FROM loose'), :'by_function'));
SELECT is(result(), 'FAILED 23514 100,100,0,0');
ALTER TABLE parent DROP CONSTRAINT not_yet;
DELETE FROM loose WHERE id < 3;
VACUUM FULL loose;
CALL restart();
SELECT is(result(), 'COMPLETED 100,100,100,100', 'a step resumes after VACUUM FULL of a source without a key');

-- Running this reader again takes longer than a chunk may.  Only the chunks that repeat a key need that.
CALL fill();
INSERT INTO loose SELECT CASE WHEN n % 150 = 0 THEN n - 145 ELSE n END, n FROM generate_series(5, 700) n;
CREATE FUNCTION slowly() RETURNS boolean LANGUAGE plpgsql STABLE AS 'BEGIN PERFORM pg_sleep(0.9); RETURN true; END';
CREATE VIEW slow_view AS SELECT id, n FROM loose WHERE (SELECT slowly());
CALL run(step(stride.cursor_reader('TABLE slow_view'),
			  'INSERT INTO parent SELECT DISTINCT ON (id) id, n FROM items ORDER BY id, n DESC
			   ON CONFLICT (family) DO UPDATE SET total = excluded.total') - 'chunk_size');
SELECT results_eq('SELECT status, read_count, commit_count FROM stride.step_executions ORDER BY id DESC LIMIT 1',
				  $$VALUES ('COMPLETED', 700::bigint, 3::bigint)$$, 'chunks grow although the reader is slow to confirm their items');

SELECT * FROM finish();
