-- What cannot be split is refused, with the reason and the way forward.
SELECT no_plan();

CREATE TABLE t (id int PRIMARY KEY, g int, v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
CREATE TABLE s (id int PRIMARY KEY, ref int, v int);
CREATE TABLE log (id int, v bigint);
CREATE TABLE numbered (n serial, id int);
CREATE VIEW tv AS SELECT id, v, v AS same FROM t;
CREATE VIEW lucky AS SELECT id FROM s WHERE random() < 0.5;

-- "message | hint" of the refusal, or "accepted".
CREATE FUNCTION verdict(statement text, "over" text DEFAULT NULL, key text DEFAULT NULL, workers int DEFAULT NULL)
RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
	hint text;
BEGIN
	PERFORM stride.define_job('try ' || current_user,
		ARRAY[stride.dml('only', statement, "over", key, workers => workers)]);
	RETURN 'accepted';
EXCEPTION WHEN feature_not_supported THEN
	GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
	RETURN SQLERRM || ' | ' || hint;
END $$;

CREATE FUNCTION refused(statement text, pattern text, "over" text DEFAULT NULL, key text DEFAULT NULL)
RETURNS text LANGUAGE sql AS $$ SELECT matches(verdict($1, $3, $4), $2, 'refused: ' || $1) $$;
CREATE FUNCTION accepted(statement text, "over" text DEFAULT NULL, key text DEFAULT NULL)
RETURNS text LANGUAGE sql AS $$ SELECT is(verdict($1, $2, $3), 'accepted', 'accepted: ' || $1) $$;

-- Kinds of statement.
SELECT refused('SELECT * FROM t', 'must be UPDATE, DELETE, INSERT or MERGE.*tasklet');
SELECT refused('TRUNCATE t', 'must be UPDATE');
SELECT refused('INSERT INTO log VALUES (1), (2)', 'no table to range over');
SELECT refused('INSERT INTO log DEFAULT VALUES', 'no table to range over');
SELECT refused('INSERT INTO log SELECT generate_series(1, 9)', 'no table to range over.*cursor_reader');
SELECT refused('DELETE FROM t RETURNING *', 'RETURNING.*WITH changed');
SELECT refused('DELETE FROM t WHERE CURRENT OF c', 'CURRENT OF');
SELECT throws_ok($$SELECT verdict('DELETE FROM t; DELETE FROM s')$$, '42601', NULL, 'two statements');
SELECT throws_ok($$SELECT verdict('DELETE FROM missing')$$, '42P01', NULL, 'a missing table');

-- Keys.
SELECT refused('UPDATE log SET v = 1', 'no primary key.*"key"');
SELECT accepted('UPDATE log SET v = 1', key => 'id');
SELECT refused('UPDATE t SET id = id + 100', 'assigns its key column "id"');
SELECT accepted('UPDATE t SET id = id + 100', key => 'g');
SELECT refused('UPDATE t SET v = v + 1', 'assigns its key column "twice"', key => 'twice');
SELECT refused('UPDATE tv SET v = v + 1', 'assigns its key column "same"', key => 'same');
CREATE TABLE watched (LIKE s INCLUDING ALL);
CREATE FUNCTION let_through() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER let_through BEFORE INSERT OR UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION let_through();
SELECT refused('WITH u AS (UPDATE watched SET v = 1 RETURNING id) INSERT INTO log TABLE u', 'trigger could change its key', key => 'ref');
SELECT accepted('WITH u AS (UPDATE watched SET v = 1 RETURNING id) INSERT INTO log TABLE u');
SELECT throws_ok($$SELECT verdict('DELETE FROM t', key => 'nope')$$, '42703', NULL, 'a key that is no column');
SELECT throws_ok($$SELECT verdict('DELETE FROM t', key => 'id + 1')$$, '42P10', NULL, 'a key that is an expression');
SELECT refused('DELETE FROM t', 'over "s"', "over" => 's');
CREATE UNLOGGED TABLE heap WITH (fillfactor = 10) AS
	SELECT n AS id, repeat('x', 800) AS pad FROM generate_series(1, 4200) n;
SELECT refused('DELETE FROM heap', 'has no index.*Create an index on "id"', key => 'id');

-- Work across rows.
SELECT refused('INSERT INTO log SELECT id FROM t LIMIT 5', 'LIMIT');
SELECT refused('INSERT INTO log SELECT * FROM (SELECT id FROM t ORDER BY v OFFSET 5) x', 'OFFSET');
SELECT refused('INSERT INTO log SELECT count(*) FROM t', 'aggregates rows across ranges.*cursor_reader');
SELECT refused('INSERT INTO log SELECT g, sum(v) FROM t GROUP BY g', $$aggregates.*key => 'g'$$);
SELECT accepted('INSERT INTO log SELECT g, sum(v) FROM t GROUP BY g', key => 'g');
SELECT refused('INSERT INTO log SELECT g, sum(v) FROM t GROUP BY ROLLUP (g)', 'aggregates', key => 'g');
SELECT accepted('INSERT INTO log SELECT t.id, sum(s.v) FROM s JOIN t ON ref = t.id GROUP BY t.id');
SELECT refused('INSERT INTO log SELECT DISTINCT g FROM t', 'DISTINCT');
SELECT accepted('INSERT INTO log SELECT DISTINCT id, g FROM t');
SELECT refused('INSERT INTO log SELECT id, row_number() OVER () FROM t', 'window');
SELECT accepted('INSERT INTO log SELECT id, rank() OVER (PARTITION BY g ORDER BY v) FROM t', key => 'g');
SELECT refused('INSERT INTO log SELECT id FROM t UNION ALL SELECT id FROM s', 'UNION.*each branch');
SELECT refused('INSERT INTO log SELECT s.id FROM s LEFT JOIN t USING (v)', 'nullable side', "over" => 't');
SELECT refused('INSERT INTO log SELECT s.id FROM s FULL JOIN t USING (v)', 'nullable side');
SELECT accepted('INSERT INTO log SELECT s.id FROM s RIGHT JOIN t USING (v)');
SELECT refused('WITH c AS (TABLE t) INSERT INTO log SELECT a.id FROM c a, c b', 'no table to range over');

-- Order.
SELECT accepted('INSERT INTO log SELECT id FROM t ORDER BY v');
SELECT refused('INSERT INTO numbered (id) SELECT id FROM t ORDER BY v', 'ORDER BY');
SELECT accepted('INSERT INTO numbered (id) SELECT id FROM t ORDER BY v DESC', key => 'v DESC');
SELECT matches(verdict('INSERT INTO numbered (id) SELECT id FROM t ORDER BY id', workers => 2), 'one worker');
SELECT refused('INSERT INTO s SELECT g, id FROM t ORDER BY v ON CONFLICT DO NOTHING', 'ORDER BY');
CREATE FUNCTION next_number() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN nextval(''numbered_n_seq''); END';
SELECT refused('INSERT INTO log SELECT id, next_number() FROM t ORDER BY v', 'ORDER BY');
SELECT refused('INSERT INTO watched SELECT id FROM t ORDER BY v', 'ORDER BY');

-- A second read of the target.
SELECT refused('UPDATE t SET v = v - (SELECT min(v) FROM t)', 'reads its target "t" a second time');
SELECT refused('DELETE FROM t WHERE id IN (SELECT id + 1 FROM tv)', 'second time');
SELECT refused('INSERT INTO t SELECT id + 100 FROM t', 'second time');
SELECT refused('INSERT INTO s SELECT id FROM t WHERE id NOT IN (SELECT id FROM s)', 'ON CONFLICT DO NOTHING');
CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (100);
CREATE TABLE p2 PARTITION OF p DEFAULT;
SELECT refused('INSERT INTO p SELECT id + 1 FROM p1', 'second time');
SELECT accepted('INSERT INTO p2 SELECT id + 100 FROM p1');

-- What would run again for each range.
SELECT refused($$UPDATE t SET v = (SELECT nextval('numbered_n_seq'))$$, 'volatile function once');
SELECT refused('WITH r AS (SELECT random() x) UPDATE t SET v = x FROM r', 'volatile function once');
SELECT refused('UPDATE t SET v = x FROM random() x', 'volatile function once');
SELECT refused('DELETE FROM t WHERE id IN (TABLE lucky)', 'volatile function once');
SELECT accepted('UPDATE t SET v = random() * 9 WHERE random() < 0.5');
SELECT accepted('UPDATE t SET v = (SELECT random() * t.g)');
SELECT refused('DELETE FROM t WHERE id IN (SELECT id FROM s LIMIT 9)', 'no ORDER BY');
SELECT accepted('DELETE FROM t WHERE id IN (SELECT id FROM s ORDER BY id LIMIT 9)');
SELECT accepted('UPDATE t SET v = (SELECT v FROM s LIMIT 1)');
SELECT refused('DELETE FROM t USING s TABLESAMPLE bernoulli (5) WHERE s.id = t.id', 'TABLESAMPLE');
SELECT refused('WITH d AS (DELETE FROM log) INSERT INTO s SELECT id FROM t', 'writes in a WITH query');
SELECT accepted('WITH d AS (DELETE FROM t RETURNING id) INSERT INTO log TABLE d');
CREATE RULE also AS ON DELETE TO p DO ALSO INSERT INTO log VALUES (0);
SELECT refused('DELETE FROM p', 'rule');

-- A target's row must belong to one range.
SELECT accepted('UPDATE t SET v = s.v FROM s WHERE ref = t.id', "over" => 's');
SELECT refused('UPDATE t SET v = s.v FROM s WHERE ref = t.id', $$could join rows.*key => 'ref'$$, 's', 'id');
SELECT refused('UPDATE t SET v = t.v + 1 FROM s WHERE s.v = t.v', 'could join rows', "over" => 's');
SELECT refused('MERGE INTO t USING s ON twice = s.id WHEN MATCHED THEN UPDATE SET v = 1', 'could match rows');
SELECT refused('MERGE INTO t USING s ON t.id < s.id WHEN MATCHED THEN DELETE', 'could match rows');
SELECT refused('MERGE INTO numbered n USING s ON n.n = s.id WHEN NOT MATCHED THEN INSERT (id) VALUES (s.v)',
	'could match rows');
SELECT refused('MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE', 'over "t"', "over" => 't');
SELECT accepted('MERGE INTO log USING s ON log.v = s.id WHEN NOT MATCHED THEN INSERT (v) VALUES (s.id)');
SELECT refused('MERGE INTO t USING s ON t.id = s.id WHEN NOT MATCHED BY SOURCE THEN DELETE', 'BY SOURCE.*NOT EXISTS')
WHERE current_setting('server_version_num')::int >= 170000;

-- Foreign keys that change what the statement reads.
CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree ON DELETE SET NULL, v int);
CREATE TABLE leaf (id int PRIMARY KEY, tree int REFERENCES tree ON DELETE CASCADE);
SELECT refused('DELETE FROM tree WHERE parent IS NULL', 'through foreign key "tree_parent_fkey"');
SELECT accepted('DELETE FROM tree WHERE v = 1');
SELECT refused('DELETE FROM tree WHERE v < (SELECT count(*) FROM leaf)', 'through foreign key "leaf_tree_fkey"');
SELECT accepted('DELETE FROM tree x WHERE NOT EXISTS (SELECT FROM leaf WHERE leaf.tree = x.id)');
SELECT accepted('DELETE FROM tree WHERE id IN (SELECT leaf.tree FROM leaf)');
SELECT accepted('DELETE FROM tree USING leaf WHERE leaf.tree = tree.id AND leaf.id < 9');
SELECT accepted('DELETE FROM tree x WHERE EXISTS (SELECT FROM leaf WHERE leaf.tree = x.id LIMIT 1)');
SELECT refused('DELETE FROM tree x WHERE EXISTS (SELECT FROM leaf WHERE leaf.tree = x.id OR leaf.id = x.v)', 'through foreign key');
SELECT refused('DELETE FROM tree WHERE id IN (SELECT leaf.tree FROM leaf ORDER BY id LIMIT 2)', 'through foreign key');
SELECT refused('DELETE FROM tree USING (SELECT leaf.tree, rank() OVER (ORDER BY id) FROM leaf) x WHERE x.tree = id AND rank < 3',
	'through foreign key');

-- Row security.
CREATE ROLE dml_blind LOGIN;
GRANT ALL ON t TO dml_blind;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY reads ON t FOR SELECT USING (g = 1);
CREATE POLICY updates ON t FOR UPDATE USING (g < 3);
SET ROLE dml_blind;
SELECT verdict('UPDATE t SET v = 0') AS blind, verdict('UPDATE t SET v = v + 1') AS seeing \gset
RESET ROLE;
SELECT matches(:'blind'::text, 'row security', 'a range would hide rows from a statement that reads none');
SELECT is(:'seeing'::text, 'accepted', 'but not from one that reads a column');

SELECT * FROM finish();
