-- Unusual keys, names and relations.
SELECT no_plan();

-- Compares a table after a statement run whole, and rolled back, with the same run in ranges.
CREATE PROCEDURE compare(statement text, result text, "over" text DEFAULT NULL, key text DEFAULT NULL,
						 INOUT verdict text DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
	contents text := format('SELECT string_agg(r::text, '' '' ORDER BY r::text) FROM %s r', result);
	expected text;
	actual text;
BEGIN
	EXECUTE statement;
	EXECUTE contents INTO expected;
	ROLLBACK;
	CALL stride.run_dml(statement, "over", key, chunk_size => 3, workers => 2);
	EXECUTE contents INTO actual;
	verdict := is(actual, expected, regexp_replace(statement, '\s+', ' ', 'g'));
END $$;

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE DOMAIN code AS varchar(9) CHECK (VALUE <> '');
CREATE TYPE pair AS (a int, b text);
CREATE TABLE odd (id code PRIMARY KEY, m mood, list int[], p pair, f float8, c char(4), v int);
INSERT INTO odd SELECT 'k' || n, (enum_range(NULL::mood))[n % 4], ARRAY[n % 3, n % 2], ROW(nullif(n % 4, 0), NULL)::pair,
	('{NaN,Infinity,-0,0,0.1}'::float8[])[n % 6], n % 7, 0
FROM generate_series(1, 30) n;
CREATE TABLE log (a text, b text);

CALL compare('UPDATE odd SET v = v + 1', 'odd');
CALL compare('UPDATE odd SET v = v + 2', 'odd', key => 'm');
CALL compare('UPDATE odd SET v = v + 3', 'odd', key => 'list');
CALL compare('UPDATE odd SET v = v + 4', 'odd', key => 'p');
CALL compare('UPDATE odd SET v = v + 5', 'odd', key => 'f DESC');
CALL compare('UPDATE odd o SET v = v + 6', 'odd', key => 'o.c, m, c');
CREATE TABLE keyless AS TABLE odd;
CALL compare('UPDATE keyless SET v = v + 1', 'keyless', key => 'list');
CALL compare('UPDATE keyless SET v = v + 2', 'keyless', key => 'm, f');
CALL compare('UPDATE keyless SET v = v + 3', 'keyless', key => 'p');

-- Names.
CREATE SCHEMA "Other Place";
CREATE TABLE "Other Place".odd ("The Key" int NOT NULL UNIQUE, "select" text);
INSERT INTO "Other Place".odd SELECT n, 'k' || n FROM generate_series(1, 20) n;
CALL compare('INSERT INTO log SELECT "The Key", m FROM "Other Place".odd, public.odd WHERE "select" = id', 'log');
CALL compare('INSERT INTO log SELECT "The Key", m FROM "Other Place".odd, odd o WHERE "select" = id', 'log', 'public.odd');
CALL compare('INSERT INTO log SELECT b, a FROM odd x (a, b)', 'log');
CALL compare('INSERT INTO log SELECT tableoid, ctid FROM odd', 'log');
CALL compare('INSERT INTO log WITH odd AS (SELECT * FROM odd WHERE f > 0) SELECT id, m FROM odd WHERE m > ''sad''', 'log');
CALL compare('INSERT INTO log SELECT n, id FROM generate_series(1, 2) n, LATERAL (SELECT * FROM odd WHERE list[1] = n) x', 'log');
CALL compare('WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 2)
	INSERT INTO log SELECT n, id FROM r JOIN odd ON list[1] = n', 'log');
CALL compare('MERGE INTO keyless k USING odd JOIN "Other Place".odd x ON "select" = odd.id ON k.id = odd.id
	WHEN MATCHED THEN UPDATE SET v = k.v + "The Key"', 'keyless', 'public.odd');
CALL compare('UPDATE odd SET (v, c) = (SELECT v + 1, ''x''), list[3] = 9', 'odd');

-- Inheritance, with one key in two tables.
CREATE TABLE parent (id int PRIMARY KEY, v int);
CREATE TABLE child () INHERITS (parent);
INSERT INTO parent SELECT n, 0 FROM generate_series(1, 20) n;
CALL compare('INSERT INTO child SELECT * FROM ONLY parent WHERE id > 5', 'parent');
CALL compare('UPDATE parent SET v = v + 1', 'parent');
CALL compare('DELETE FROM ONLY parent WHERE id % 2 = 0', 'parent');
CREATE TABLE second_parent (id int PRIMARY KEY, v int);
CREATE TABLE both_child () INHERITS (parent, second_parent);
INSERT INTO second_parent SELECT n, 0 FROM generate_series(1, 20) n;
CREATE INDEX ON both_child (id);
CALL compare('INSERT INTO both_child SELECT id + 1, v FROM second_parent', 'second_parent');

-- From PostgreSQL 18, a column can have nulls from before its NOT NULL constraint.
CREATE TABLE half_keyed (code int UNIQUE, v int);
INSERT INTO half_keyed SELECT nullif(n % 10, 0) + n * 10, n FROM generate_series(1, 40) n;
SELECT 'ALTER TABLE half_keyed ADD NOT NULL code NOT VALID' WHERE current_setting('server_version_num')::int >= 180000 \gexec
CALL compare('DELETE FROM half_keyed a WHERE EXISTS (SELECT FROM half_keyed b WHERE b.v = a.v + 1)', 'half_keyed');

-- Rows that move between partitions.
CREATE TABLE parted (id int, region int) PARTITION BY LIST (region);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES IN (0);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
CREATE INDEX ON parted (id);
INSERT INTO parted SELECT n, n % 3 FROM generate_series(1, 20) n;
CALL compare('UPDATE parted SET region = region - 1', 'parted', key => 'id');

-- Views.
CREATE VIEW joined AS SELECT p.v, p.id, o.m FROM ONLY parent p JOIN odd o ON o.id = 'k' || p.id;
CREATE FUNCTION write_through() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN UPDATE ONLY parent SET v = NEW.v WHERE id = OLD.id; RETURN NEW; END';
CREATE TRIGGER write_through INSTEAD OF UPDATE ON joined FOR EACH ROW EXECUTE FUNCTION write_through();
CALL compare('UPDATE joined SET v = v + 7 WHERE m <> ''sad''', 'parent');
CREATE MATERIALIZED VIEW tally AS SELECT m, count(*) FROM odd GROUP BY m;
CALL compare('INSERT INTO log TABLE tally', 'log', key => 'm');

-- Row security and column privileges, for a role that is not a superuser.
CREATE ROLE dml_tenant LOGIN;
GRANT SELECT (id, v), UPDATE (v) ON odd TO dml_tenant;
ALTER TABLE odd ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON odd USING (m = 'glad');
UPDATE odd SET v = 0;
SET ROLE dml_tenant;
CALL stride.run_dml('UPDATE odd SET v = 1', chunk_size => 2);
RESET ROLE;
SELECT results_eq('SELECT id FROM odd WHERE v = 1 ORDER BY 1', $$SELECT id FROM odd WHERE m = 'glad' ORDER BY 1$$,
	'it changes the rows that its role may');

-- A worker would take this name for another table.
CREATE TEMPORARY TABLE parent (id int PRIMARY KEY);
SELECT throws_ok($$SELECT stride.start_dml('DELETE FROM parent')$$, '0A000', NULL, 'a temporary table is refused');

SELECT * FROM finish();
