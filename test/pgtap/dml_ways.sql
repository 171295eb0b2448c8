-- Statements that ranges of a key do not suit still give the one statement's result.
SELECT no_plan();
SET client_min_messages = error;

CREATE SCHEMA plain;
CREATE SCHEMA chunked;
CREATE PROCEDURE make_tables() LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS t, s, log, numbered, p, tree, leaf CASCADE;
	CREATE TABLE t (id int PRIMARY KEY, g int, v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
	CREATE TABLE s (id int PRIMARY KEY, ref int, v int);
	CREATE TABLE log (id int, v bigint, day date);
	CREATE TABLE numbered (n serial, id int);
	CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
	CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (20);
	CREATE TABLE p2 PARTITION OF p DEFAULT;
	CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree ON DELETE SET NULL, v int);
	CREATE TABLE leaf (id int PRIMARY KEY, tree int REFERENCES tree ON DELETE CASCADE);
	INSERT INTO t SELECT n, n % 7, n * 13 % 41 + 5 FROM generate_series(1, 40) n;
	INSERT INTO s SELECT n * 2, n, n * 7 % 41 FROM generate_series(1, 30) n;
	INSERT INTO log SELECT n % 9, n % 3 FROM generate_series(1, 40) n;
	INSERT INTO p SELECT n, n * 3 % 11 FROM generate_series(1, 40) n;
	INSERT INTO tree SELECT n, nullif(n / 2, 0), n FROM generate_series(1, 30) n;
	INSERT INTO leaf SELECT n, n % 20 + 1 FROM generate_series(1, 25) n;
END $$;

CREATE FUNCTION contents() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT string_agg(x, ' ' ORDER BY x) FROM (
		SELECT 't' || t::text FROM t UNION ALL SELECT 's' || s::text FROM s UNION ALL SELECT 'log' || log::text FROM log
		UNION ALL SELECT 'n' || numbered::text FROM numbered UNION ALL SELECT 'p' || p::text FROM p
		UNION ALL SELECT 'tree' || tree::text FROM tree UNION ALL SELECT 'leaf' || leaf::text FROM leaf) rows (x));
END $$;

CREATE TABLE outcome (statement text, before text, expected text, got text);
CREATE PROCEDURE try(statement text, "over" text DEFAULT NULL, key text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
	result outcome := ROW(statement, NULL, NULL, NULL);
BEGIN
	SET search_path = plain, public;
	CALL make_tables();
	result.before := contents();
	EXECUTE statement;
	result.expected := contents();
	SET search_path = chunked, public;
	CALL make_tables();
	CALL stride.run_dml(statement, "over", key, chunk_size => 3, workers => 2);
	result.got := contents();
	INSERT INTO outcome SELECT result.*;
END $$;

-- Keys that the statement changes, and no key at all.
CALL try('UPDATE t SET id = id + 100');
CALL try('UPDATE t SET v = v + 10', key => 'twice');
CALL try('UPDATE p SET id = 100 - id');
CALL try('DELETE FROM log WHERE v > 0');
CALL try('DELETE FROM log a USING log b WHERE a.id = b.id AND a.v = b.v AND a.ctid > b.ctid');
CALL try('DELETE FROM log WHERE ctid NOT IN (SELECT min(ctid) FROM log GROUP BY id)');

-- Work across rows.
CALL try('INSERT INTO log SELECT generate_series(1, 9)');
CALL try('INSERT INTO log SELECT id FROM t ORDER BY v, id LIMIT 5 OFFSET 2');
CALL try($$INSERT INTO log SELECT count(*), NULL, '2027-01-02' FROM t$$);
CALL try('INSERT INTO log SELECT g, sum(v) FROM t GROUP BY ROLLUP (g)', key => 'g');
CALL try('INSERT INTO log SELECT DISTINCT g, g FROM t');
CALL try('INSERT INTO log SELECT id, row_number() OVER (ORDER BY v, id) FROM t');
CALL try('INSERT INTO log SELECT id FROM t UNION SELECT id FROM s');
CALL try('INSERT INTO log SELECT s.id, t.id FROM s FULL JOIN t USING (v)');
CALL try('WITH c AS (TABLE t) INSERT INTO log SELECT a.id, b.id FROM c a JOIN c b ON a.v = b.id');
CALL try('INSERT INTO numbered (id) SELECT id FROM t ORDER BY v DESC, id');
CALL try('INSERT INTO s SELECT g * 2 + 1, id FROM t ORDER BY v, id ON CONFLICT DO NOTHING');
CALL try('MERGE INTO s USING (SELECT g, sum(v) AS total FROM t GROUP BY g) x ON s.id = x.g
		  WHEN MATCHED THEN UPDATE SET v = total WHEN NOT MATCHED THEN INSERT VALUES (x.g, 0, total)');

-- A second read of the target.
CALL try('UPDATE t SET v = v - (SELECT min(v) FROM t)');
CALL try('UPDATE t SET v = t.v + x.v FROM t x WHERE x.id = t.id - 1');
CALL try('UPDATE t SET (g, v) = (SELECT count(*), max(v) FROM t x WHERE x.g = t.g AND x.id <= t.id)');
CALL try('UPDATE t SET v = CASE WHEN g > 0 THEN (SELECT sum(x.v) / t.g FROM t x) ELSE v END');
CALL try('UPDATE t SET v = 0 WHERE v > (SELECT avg(v) FROM t) AND EXISTS (SELECT FROM s WHERE s.id = t.id)');
CALL try('UPDATE p SET v = r.place FROM (SELECT id, rank() OVER (ORDER BY v) AS place FROM p) r WHERE r.id = p.id');
CALL try('DELETE FROM t WHERE id IN (SELECT id + 1 FROM t)');
CALL try('DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY v, id LIMIT 7)');
CALL try('INSERT INTO t SELECT id + 100, g, v FROM t');
CALL try('INSERT INTO p SELECT id + 100 FROM p1');
CALL try('UPDATE t SET v = t.v + 1 FROM s WHERE s.v = t.v', "over" => 's');

-- Foreign keys that change what the statement reads.
CALL try('DELETE FROM tree WHERE v < (SELECT count(*) FROM leaf)');
CALL try('DELETE FROM tree x WHERE NOT EXISTS (SELECT FROM leaf WHERE leaf.tree = x.id)');
CALL try('DELETE FROM tree WHERE id IN (SELECT leaf.tree FROM leaf ORDER BY id LIMIT 4)');

SELECT is(got, expected, statement) FROM outcome;
SELECT is_empty('SELECT statement FROM outcome WHERE before = expected', 'each statement has changed something');

-- What is computed once for all rows is computed once.
CREATE SEQUENCE public.calls;
CALL stride.run_dml($$UPDATE t SET v = (SELECT nextval('calls'))$$, chunk_size => 3);
SELECT results_eq('SELECT DISTINCT v FROM t', ARRAY[1], 'a volatile subquery');
CALL stride.run_dml('DELETE FROM t WHERE id IN (SELECT id FROM s WHERE id <= 40 ORDER BY random() LIMIT 9)', chunk_size => 3);
SELECT is((SELECT count(*) FROM t), 31::bigint, 'a random choice');
SELECT is_empty('TABLE stride.materialized_block', 'no list is left behind');

SELECT * FROM finish();
