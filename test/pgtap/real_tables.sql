-- Statements and readers on tables as applications have them, beside plain SQL.
SELECT no_plan();
SET client_min_messages = error;

CREATE SCHEMA types;
CREATE EXTENSION citext SCHEMA types;
CREATE EXTENSION ltree SCHEMA types;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (a int, b text);
DO $$
BEGIN
	CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
	-- A server built without ICU has no collation that ignores case.
	CREATE COLLATION caseless FROM "C";
END $$;

\ir ../lib/beside_plain_sql.sql

-- Keys of all kinds
SELECT format($f$CALL try(%L, %L, 'UPDATE t SET n = n + 1')$f$, 'key ' || type,
	format('ALTER TABLE t ALTER id TYPE %s USING %s', type, value))
FROM (VALUES ('types.citext', $$'K' || id$$), ('types.ltree', $$('a.' || id)::types.ltree$$), ('positive', 'id'),
	('pair', $$(id, 'x')::pair$$), ('int[]', 'ARRAY[id]'), ('char(9)', 'id'), ('float8', 'id / 3.0'),
	('text COLLATE caseless', $$'K' || id$$), ('bit(12)', 'id::bit(12)'), ('int4range', 'int4range(0, id)')) k (type, value) \gexec
CALL try('same column twice', 'ALTER TABLE t DROP CONSTRAINT t_pkey; CREATE UNIQUE INDEX ON t (id, id)', 'UPDATE t SET n = n + 1');

-- These hold only in the order of the rows, so for one worker.
CALL try('unique shift', 'CREATE UNIQUE INDEX ON t (n)', 'UPDATE t SET n = n - 1', courses => '{straight}');
CALL try('key shift', '', 'UPDATE t SET id = id - 1', courses => '{straight}');
CALL try('exclusion shift', 'ALTER TABLE t ADD EXCLUDE (n WITH =)', 'UPDATE t SET n = n - 1', courses => '{straight}');

-- A table that refers to itself
CALL try('set null', 'UPDATE t SET n = nullif(id / 2, 0); ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES t ON DELETE SET NULL',
	'DELETE FROM t WHERE n < 300');
CALL try('set null by id', 'UPDATE t SET n = nullif(id / 2, 0); ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES t ON DELETE SET NULL',
	'DELETE FROM t WHERE id % 3 = 0');
CALL try('update cascade', 'UPDATE t SET n = nullif(id / 2, 0); ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES t ON UPDATE CASCADE',
	'UPDATE t SET id = id + 1000, g = n');
CALL try('delete cascade', 'UPDATE t SET n = nullif(id / 2, 0); ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES t ON DELETE CASCADE',
	'WITH d AS (DELETE FROM t WHERE id > 50 RETURNING id, s) INSERT INTO dst SELECT * FROM d');

-- Own target
CALL try('cte shadows', '', 'WITH t AS (SELECT 3 AS g) UPDATE t SET n = 0 FROM t x WHERE x.g = t.g');
CALL try('attribute notation', $$CREATE FUNCTION top(t) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(n) FROM t); END'$$,
	'UPDATE t SET n = n + t.top');
CALL try('field notation', $$CREATE FUNCTION top(t) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(n) FROM t); END'$$,
	'UPDATE t SET n = n + (t).top');
CALL try('operator', $$CREATE FUNCTION plus(int, int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 + (SELECT max(n) FROM t); END';
	CREATE OPERATOR ### (leftarg = int, rightarg = int, function = plus)$$, 'UPDATE t SET n = n ### 1');
CALL try('declared immutable', $$CREATE FUNCTION top(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(n) FROM t); END'$$,
	'UPDATE t SET n = n + top(id)');
CALL try('function in subquery', $$CREATE FUNCTION top() RETURNS int STABLE LANGUAGE sql AS 'SELECT max(n) FROM t'$$,
	'UPDATE t SET n = n + (SELECT top())');
CALL try('volatile argument', $$CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'$$,
	'UPDATE t SET n = same((SELECT max(n) FROM t)) + n WHERE same(n) > (SELECT avg(n) FROM t)');
CALL try('row compare', '', 'UPDATE t SET n = -n WHERE (g, n) = (SELECT g, max(n) FROM t x WHERE x.g = t.g GROUP BY g)');
CALL try('any array', '', 'UPDATE t SET n = -n WHERE n = ANY (ARRAY(SELECT max(n) FROM t GROUP BY s))');
CALL try('subscript', '', 'UPDATE t SET tags[(SELECT min(n) FROM t)] = (SELECT max(tags[1]) + 1 FROM t), (n, g) = (SELECT max(n) + 1, 1 FROM t)');
CALL try('json', 'ALTER TABLE t ADD j json, ADD p point', $$UPDATE t SET j = to_json(x), p = point(x.n, 1) FROM t x WHERE x.id = t.id + 1$$);
CALL try('record', 'ALTER TABLE t ADD j jsonb', $$UPDATE t SET j = to_jsonb(x) FROM (SELECT id, n FROM t) x WHERE x.id = t.id + 1$$);
CALL try('generated', 'ALTER TABLE t ADD d int GENERATED ALWAYS AS (n * 2) STORED, ADD i int GENERATED ALWAYS AS IDENTITY',
	'UPDATE t SET n = x.d, i = DEFAULT FROM t x WHERE x.id = t.id - 1', courses => '{straight}');
CALL try('using join', '', 'UPDATE t SET n = m + x.n FROM t x JOIN (SELECT DISTINCT * FROM o) o USING (g) WHERE x.id = t.id - 1');
CALL try('collated value', 'ALTER TABLE t ALTER s TYPE text COLLATE caseless; UPDATE t SET s = upper(s) WHERE id % 100 > 50',
	'DELETE FROM t USING t x WHERE x.s = t.s AND x.id < t.id');
CALL try('explicit collation', $$UPDATE t SET s = upper(s) WHERE id % 100 > 50$$,
	'DELETE FROM t WHERE s = (SELECT s COLLATE caseless FROM t WHERE id = 3) OR s = (SELECT s FROM t WHERE id = 4) COLLATE caseless');
CALL try('guarded', '', 'UPDATE t SET n = 0 WHERE g = 0 OR n > (SELECT max(x.n) / t.g FROM t x)');
CALL try('in list', '', 'UPDATE t SET n = 0 FROM t x WHERE x.id = t.id + 1 AND t.g IN (x.g - 1, 9) AND t.n BETWEEN x.n - 5 AND x.n');
CALL try('toast', $$UPDATE t SET s = (SELECT string_agg(md5(i || s), '') FROM generate_series(1, 200) i) WHERE g = 0$$,
	'UPDATE t SET s = x.s FROM t x WHERE x.id = t.id - 1');
CALL try('view', 'CREATE VIEW v AS SELECT id AS k, n FROM t WHERE g > 1', 'UPDATE v SET n = n + 1');
CALL try('inherited', 'CREATE TABLE c () INHERITS (t); INSERT INTO c SELECT * FROM t', 'UPDATE t SET n = n + 1');
CALL try('only', 'CREATE TABLE c () INHERITS (t); INSERT INTO c SELECT * FROM t', 'DELETE FROM ONLY t WHERE g = 1');
CALL try('keyless only', 'ALTER TABLE t DROP CONSTRAINT t_pkey', 'DELETE FROM t a USING t b WHERE a.ctid > b.ctid AND a.s = b.s', courses => '{straight,replayed}');

-- Partitions
SELECT $$
	ALTER TABLE t RENAME TO old;
	CREATE TABLE t (LIKE old, PRIMARY KEY (id, g, s)) PARTITION BY LIST (g);
	CREATE TABLE p1 (x int, LIKE t) WITH (fillfactor = 10);
	ALTER TABLE p1 DROP x;
	ALTER TABLE t ATTACH PARTITION p1 FOR VALUES IN (0, 1, NULL);
	CREATE TABLE p2 PARTITION OF t FOR VALUES IN (2, 3) PARTITION BY HASH (id);
	CREATE TABLE p21 PARTITION OF p2 FOR VALUES WITH (modulus 2, remainder 0) WITH (fillfactor = 10);
	CREATE TABLE p22 PARTITION OF p2 FOR VALUES WITH (modulus 2, remainder 1) WITH (fillfactor = 10);
	CREATE TABLE p3 PARTITION OF t DEFAULT PARTITION BY RANGE (s);
	CREATE TABLE p31 PARTITION OF p3 FOR VALUES FROM (MINVALUE) TO ('s3') WITH (fillfactor = 10);
	CREATE TABLE p32 PARTITION OF p3 DEFAULT WITH (fillfactor = 10);
	INSERT INTO t TABLE old;
$$ AS parts \gset
CALL try('partitions', :'parts', 'UPDATE t AS "T x" SET n = n + 1');
CALL try('partitions move', :'parts', 'UPDATE t SET g = g + 1');
CALL try('partitions middle', :'parts', 'UPDATE p2 SET n = n + 1');
CALL try('partitions joined', :'parts', 'UPDATE t SET n = x.n FROM t x WHERE x.id = t.id - 1');
CALL try('partitions moved out', :'parts', 'WITH d AS (DELETE FROM work.t WHERE n % 3 = 0 RETURNING id, s) INSERT INTO dst TABLE d');
CALL try('partitions keyless', :'parts' || 'ALTER TABLE t DROP CONSTRAINT t_pkey1', 'DELETE FROM t USING t x WHERE x.s = t.s AND x.id < t.id');
CALL try('partitions function', :'parts' || $$CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'$$, 'UPDATE t SET n = same(n) + 1 FROM (SELECT DISTINCT g FROM o) o WHERE o.g = t.g');

-- Stored results
\set f 'CREATE FUNCTION f(int) RETURNS int STABLE LANGUAGE plpgsql AS ''BEGIN RETURN $1 % 3; END'''
CALL try('rollup of a function', :'f', $$INSERT INTO dst SELECT f(g) + 1, count(*) FROM t GROUP BY ROLLUP (f(g))$$);
CALL try('group by a function', :'f', $$INSERT INTO dst SELECT f(g) + g, count(*) FROM t GROUP BY g, f(g) HAVING f(g) > 0$$);
CALL try('rollup of a constant', '', $$INSERT INTO dst SELECT count(*), 'all'::text FROM t GROUP BY ROLLUP (2)$$);
CALL try('literals', '', $$INSERT INTO dst SELECT '5', s FROM t GROUP BY ROLLUP (s)$$);
CALL try('null literal', '', $$INSERT INTO dst SELECT NULL, s FROM t GROUP BY s$$);
CALL try('fields', 'ALTER TABLE dst ADD p pair', $$INSERT INTO dst (p.a, p.b) SELECT g, max(s) FROM t GROUP BY ROLLUP (g)$$);
CALL try('values', '', $$INSERT INTO dst SELECT * FROM (VALUES (1, 'a'), (2, 'b')) v$$);
CALL try('inner with', '', $$INSERT INTO dst WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 99) SELECT i, 'x' FROM r$$);
CALL try('identity', 'ALTER TABLE dst ADD i int GENERATED ALWAYS AS IDENTITY', $$INSERT INTO dst (a) SELECT n FROM t ORDER BY g DESC, id$$, courses => '{straight,interrupted}');
CALL try('identity by scan', 'ALTER TABLE dst ADD i int GENERATED ALWAYS AS IDENTITY', $$INSERT INTO dst (a) SELECT n FROM t$$, courses => '{straight}');
CALL try('self insert', '', $$INSERT INTO t SELECT id + 800, g, n FROM t ON CONFLICT (id) DO UPDATE SET n = t.n + 1$$);
CALL try('self upsert', '', $$INSERT INTO t SELECT id + 400, g, n FROM t ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n$$);
CALL try('merge self', '', $$MERGE INTO t USING (SELECT id + 400 AS id, n FROM t) x ON x.id = t.id WHEN MATCHED THEN UPDATE SET n = t.n + x.n WHEN NOT MATCHED THEN INSERT (id) VALUES (x.id)$$);
CALL try('merge dups', '', $$MERGE INTO dst USING (SELECT g FROM t UNION ALL SELECT g FROM o) x ON x.g = dst.a WHEN NOT MATCHED THEN INSERT VALUES (x.g)$$);
CALL try('merge other key', '', $$MERGE INTO dst USING (SELECT id FROM t UNION SELECT 0) x ON x.id = dst.a WHEN NOT MATCHED THEN INSERT VALUES (x.id + 100)$$);

-- Readers
CALL try_reader('key from unnest', '', 'SELECT id AS a, unnest(tags)::text AS b FROM t', 'b, a');
CALL try_reader('key from lateral', '', 'SELECT id AS a, b FROM t, LATERAL (SELECT unnest(tags)::text AS b) x', 'b, a');
CALL try_reader('order by unnest', '', 'SELECT id AS a, unnest(tags)::text AS b FROM t ORDER BY 2');
CALL try_reader('order by function column', '', 'SELECT id AS a, b::text FROM t, unnest(tags) b ORDER BY 2');
CALL try_reader('key from window', '', $$SELECT row_number() OVER (ORDER BY k, id)::int AS a, s AS b FROM t, generate_series(1, 2) k$$, 'a');
CALL try_reader('order by random', '', $$SELECT id AS a, s AS b FROM t, generate_series(1, 2) k ORDER BY random()$$);
CALL try_reader('key of joined table', '', $$SELECT id AS a, m::text AS b FROM t JOIN o USING (g)$$, 'b');
CALL try_reader('order by joined table', '', $$SELECT id AS a, m::text AS b FROM t JOIN o USING (g) ORDER BY m$$);
CALL try_reader('full join', 'INSERT INTO o SELECT i, i FROM generate_series(7, 200) i', $$SELECT id AS a, m::text AS b FROM t FULL JOIN o USING (g)$$);
CALL try_reader('nullable key', 'INSERT INTO o SELECT i, i FROM generate_series(7, 200) i', $$SELECT n AS a, m::text AS b FROM o LEFT JOIN t USING (g)$$, 'a');
CALL try_reader('limit with ties', '', $$SELECT t.g AS a, 'x' AS b FROM t JOIN o USING (g) ORDER BY t.g LIMIT 300$$);
CALL try_reader('limit', '', $$SELECT 1 AS a, 'x' AS b FROM t JOIN o USING (g) LIMIT 300$$);
CALL try_reader('distinct on', '', $$SELECT DISTINCT ON (s) n AS a, s AS b FROM t ORDER BY s, n DESC$$);
CALL try_reader('distinct on by key', '', $$SELECT DISTINCT ON (s) n AS a, s AS b FROM t ORDER BY s, n DESC$$, 'a');
CALL try_reader('union', '', $$SELECT id AS a, s AS b FROM t UNION ALL SELECT g, 'o' FROM o$$);
CALL try_reader('union in from', '', $$SELECT id AS a, k AS b FROM t, (SELECT 'x' AS k UNION ALL SELECT 'y') u ORDER BY k$$);
CALL try_reader('groups', '', $$SELECT sum(n)::int AS a, s AS b FROM t GROUP BY s$$, 'a');
CALL try_reader('inherited reader', 'CREATE TABLE c () INHERITS (t); INSERT INTO c SELECT * FROM t', $$SELECT n AS a, s AS b FROM t$$);
CALL try_reader('partitioned reader', :'parts', $$SELECT n AS a, s AS b FROM t$$, 'a');
CALL try_reader('renamed columns', '', $$SELECT z AS a, 'x' AS b FROM t AS x (k, y, z)$$, 'a');
CALL try_reader('ltree reader', $$ALTER TABLE t ALTER id TYPE types.ltree USING ('a.' || id)::types.ltree$$, $$SELECT n AS a, s AS b FROM t$$, 'a');
CALL try_reader('array reader', $$ALTER TABLE t ALTER id TYPE int[] USING ARRAY[id]$$, $$SELECT n AS a, s AS b FROM t$$, 'a');
CALL try_reader('pair reader', $$ALTER TABLE t ALTER id TYPE pair USING (id, NULL)::pair$$, $$SELECT n AS a, s AS b FROM t$$, 'a');

-- Privileges
CALL try('columns dml', 'GRANT SELECT (id, n), UPDATE (n) ON t TO clerk', 'UPDATE t SET n = n + 1', role => 'clerk');
CALL try('other key, primary key hidden', 'GRANT SELECT (g, n), UPDATE (n) ON t TO clerk', 'UPDATE t SET n = n + 1', stride.dml('s', 'UPDATE t SET n = n + 1', key => 'g'), role => 'clerk');
CALL try('other key, some columns', 'GRANT SELECT (id, g, n), UPDATE (n) ON t TO clerk', 'UPDATE t SET n = n + 1', stride.dml('s', 'UPDATE t SET n = n + 1', key => 'g'), role => 'clerk');
CALL try('columns reader', 'GRANT SELECT (n, s) ON t TO clerk', 'INSERT INTO dst SELECT n, s FROM t',
	stride.chunk('s', stride.paging_reader('SELECT n AS a, s AS b FROM t', 'a'), stride.table_writer('dst')), role => 'clerk');
CALL try('columns cursor', 'GRANT SELECT (id, n), UPDATE (n) ON t TO clerk', 'UPDATE t SET n = n + 1',
	stride.chunk('s', stride.cursor_reader('SELECT id, n FROM t'), stride.sql_writer('UPDATE t SET n = item.n + 1 FROM items item WHERE t.id = item.id')), role => 'clerk');
CALL try('columns blind', 'GRANT SELECT (id, g), UPDATE (n) ON t TO clerk', 'UPDATE t SET n = g',
	stride.chunk('s', stride.cursor_reader('SELECT id, g FROM t LIMIT 9999', materialize => true), stride.sql_writer('UPDATE t SET n = item.g FROM items item WHERE t.id = item.id')), role => 'clerk');
CALL try('policy', 'GRANT ALL ON t TO clerk; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY a ON t FOR SELECT USING (g < 5); CREATE POLICY b ON t FOR UPDATE USING (g > 1)',
	'UPDATE t SET n = n + 1', role => 'clerk');
CALL try('policy self', 'GRANT ALL ON t TO clerk; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY a ON t FOR SELECT USING (g < 5); CREATE POLICY b ON t FOR UPDATE USING (g > 1)',
	'UPDATE t SET n = x.n FROM t x WHERE x.id = t.id - 1', role => 'clerk');
CALL try('policy subquery', 'GRANT ALL ON t, o TO clerk; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY a ON t USING (g IN (SELECT g FROM o WHERE m > 20))',
	'DELETE FROM t WHERE n > (SELECT avg(n) FROM t)', role => 'clerk');
CALL try('parent only', :'parts' || 'GRANT ALL ON t TO clerk', 'UPDATE t SET n = n + 1', role => 'clerk');
CALL try('view only', 'CREATE VIEW v AS TABLE t; GRANT ALL ON v TO clerk', 'UPDATE v SET n = n + 1',
	stride.chunk('s', stride.cursor_reader('SELECT id, n FROM v'), stride.sql_writer('UPDATE v SET n = item.n + 1 FROM items item WHERE v.id = item.id')), role => 'clerk');
CALL try('view without key', 'CREATE VIEW v AS SELECT n AS k, g FROM t; GRANT ALL ON v TO clerk', 'UPDATE v SET g = g + 1',
	stride.chunk('s', stride.cursor_reader('SELECT k, g FROM v'), stride.sql_writer('UPDATE v SET g = item.g + 1 FROM items item WHERE v.k = item.k')), role => 'clerk');
CALL try('view by other key', 'CREATE VIEW v AS TABLE t; GRANT ALL ON v TO clerk', 'UPDATE v SET n = n + 1', stride.dml('s', 'UPDATE v SET n = n + 1', key => 'g'), role => 'clerk');
CALL try('merge by join column', 'INSERT INTO dst SELECT i FROM generate_series(1, 300) i', 'MERGE INTO dst USING t ON dst.a = t.n WHEN MATCHED THEN UPDATE SET b = s WHEN NOT MATCHED THEN INSERT VALUES (n)');
CALL try('with move by key', '', 'WITH d AS (UPDATE t SET n = 0 RETURNING id, s) INSERT INTO dst TABLE d', stride.dml('s', 'WITH d AS (UPDATE t SET n = 0 RETURNING id, s) INSERT INTO dst TABLE d', key => 'g'));

-- Partitioners, groups, and steps that write their source
\set w 'stride.sql_writer(''UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id'')'
\set p 'SELECT generate_series(0, 6) AS part'
CALL try('partitioner dml', '', 'UPDATE t SET n = n + 1',
	stride.dml('s', 'UPDATE t SET n = n + 1 WHERE g = params.part', partitioner => :'p'));
CALL try('partitioner self', '', 'UPDATE t SET n = n + (SELECT max(n) FROM t x WHERE x.g = t.g)',
	stride.dml('s', 'UPDATE t SET n = n + (SELECT max(n) FROM t x WHERE x.g = t.g) WHERE g = params.part', partitioner => :'p'));
CALL try('partitioner result', '', 'INSERT INTO dst SELECT sum(n), s FROM t GROUP BY g, s',
	stride.dml('s', 'INSERT INTO dst SELECT sum(n), s FROM t WHERE g = params.part GROUP BY s', partitioner => :'p'));
CALL try('partitioner chunk', '', 'UPDATE t SET n = n + 1',
	stride.chunk('s', stride.paging_reader('SELECT id, n FROM t WHERE g = params.part'), :w, partitioner => :'p'));
CALL try('passes chunk', '', 'UPDATE t SET n = n + 1',
	stride.chunk('s', stride.paging_reader('SELECT id, n FROM t'), :w));
CALL try('by changing key', '', 'UPDATE t SET n = n + 1',
	stride.chunk('s', stride.paging_reader('SELECT id, n FROM t', 'n'), :w));
CALL try('cursor limit', '', 'UPDATE t SET n = n + 1 WHERE id <= 500',
	stride.chunk('s', stride.cursor_reader('SELECT id, n FROM t ORDER BY id LIMIT 500'), :w));
CALL try('cursor lookup limit', '', 'UPDATE t SET n = n + 1',
	stride.chunk('s', stride.paging_reader('SELECT id, n FROM t, (SELECT 1 FROM o LIMIT 1) o', 'id'), :w));
CALL try('keyless lookup limit', '', 'UPDATE t SET n = n + 1',
	stride.chunk('s', stride.paging_reader('SELECT id, n FROM t, (SELECT 1 FROM o LIMIT 1) o'), :w));
CALL try('cursor window', '', 'UPDATE t SET n = x.n + 1 FROM (SELECT id, lag(n) OVER (ORDER BY id) n FROM t) x WHERE x.id = t.id',
	stride.chunk('s', stride.cursor_reader('SELECT id, lag(n) OVER (ORDER BY id) AS n FROM t'), :w));
CALL try('ltree window', $$ALTER TABLE t ALTER id TYPE types.ltree USING ('a.' || id)::types.ltree$$, 'UPDATE t SET n = x.n + 1 FROM (SELECT id, lag(n) OVER (ORDER BY id) n FROM t) x WHERE x.id OPERATOR(types.=) t.id',
	stride.chunk('s', stride.cursor_reader('SELECT id, lag(n) OVER (ORDER BY id) AS n FROM t'), stride.sql_writer('UPDATE t SET n = i.n + 1 FROM items i WHERE t.id OPERATOR(types.=) i.id')));
CALL try('view window', 'CREATE VIEW v AS TABLE t; GRANT ALL ON v TO clerk', 'UPDATE v SET n = x.n + 1 FROM (SELECT id, lag(n) OVER (ORDER BY id) n FROM v) x WHERE x.id = v.id',
	stride.chunk('s', stride.cursor_reader('SELECT id, lag(n) OVER (ORDER BY id) AS n FROM v'), stride.sql_writer('UPDATE v SET n = i.n + 1 FROM items i WHERE v.id = i.id')), 'clerk');
CALL try('cursor groups', '', 'UPDATE t SET n = x.n FROM (SELECT g, sum(n) n FROM t GROUP BY g) x WHERE x.g = t.g',
	stride.chunk('s', stride.cursor_reader('SELECT g, sum(n) AS n FROM t GROUP BY g'), stride.sql_writer('UPDATE t SET n = i.n FROM items i WHERE t.g = i.g')));
CALL try('cursor by unique other', 'CREATE UNIQUE INDEX ON t (n)', 'UPDATE t SET g = g + 1',
	stride.chunk('s', stride.cursor_reader('SELECT n, g FROM t'), stride.sql_writer('UPDATE t SET g = i.g + 1 FROM items i WHERE t.n = i.n')));
\set gw 'stride.sql_writer(''INSERT INTO dst SELECT count(*), s FROM items GROUP BY s'')'
CALL try('group_by key', '', 'INSERT INTO dst SELECT count(*), s FROM t GROUP BY s',
	stride.chunk('s', stride.paging_reader('SELECT s, n FROM t', 's, n'), :gw, group_by => 's'));
CALL try('group_by order', '', 'INSERT INTO dst SELECT count(*), s FROM t GROUP BY s',
	stride.chunk('s', stride.paging_reader('SELECT s, n FROM t ORDER BY s'), :gw, group_by => 's'));
CALL try('group_by cursor delete', '', 'INSERT INTO dst SELECT count(*), s FROM t GROUP BY s; DELETE FROM t',
	stride.chunk('s', stride.cursor_reader('SELECT s, id FROM t ORDER BY s'), stride.composite_writer(:gw, stride.sql_writer('DELETE FROM t USING items i WHERE i.id = t.id')), group_by => 's'));
CALL try('keyless cursor delete', 'ALTER TABLE t DROP CONSTRAINT t_pkey', 'DELETE FROM t WHERE g > 1',
	stride.chunk('s', stride.cursor_reader('SELECT id FROM t WHERE g > 1'), stride.sql_writer('DELETE FROM t USING items i WHERE i.id = t.id')));
CALL try('keyless delete', 'ALTER TABLE t DROP CONSTRAINT t_pkey', 'WITH d AS (DELETE FROM t WHERE g > 1 RETURNING n, s) INSERT INTO dst TABLE d');
CALL try('update in with', '', 'WITH d AS (UPDATE t SET n = n + 1 RETURNING n, s) INSERT INTO dst TABLE d');
CALL try('groups from with', '', 'WITH d AS (DELETE FROM t RETURNING n, g) INSERT INTO dst SELECT sum(n), g FROM d GROUP BY g',
	stride.dml('s', 'WITH d AS (DELETE FROM t RETURNING n, g) INSERT INTO dst SELECT sum(n), g FROM d GROUP BY g', key => 'g'));
CALL try('groups by key', '', 'INSERT INTO dst SELECT sum(n), s FROM t GROUP BY s',
	stride.dml('s', 'INSERT INTO dst SELECT sum(n), s FROM t GROUP BY s', key => 's'));
CALL try('over other', 'ALTER TABLE o ADD id serial PRIMARY KEY; DELETE FROM o WHERE id % 2 = 0', 'UPDATE t SET n = n + m FROM o WHERE o.g = t.g',
	stride.dml('s', 'UPDATE t SET n = n + m FROM o WHERE o.g = t.g', over => 'o'));
CALL try('upsert by other', 'ALTER TABLE dst ADD UNIQUE (a)', 'INSERT INTO dst SELECT n, s FROM t ON CONFLICT (a) DO UPDATE SET b = excluded.b');
CALL try('merge from a join', 'INSERT INTO dst SELECT generate_series(1, 99)', 'MERGE INTO dst USING t JOIN (SELECT DISTINCT g FROM o) o USING (g) ON dst.a = t.n WHEN MATCHED THEN UPDATE SET b = t.s');
CALL try('merge with cte', 'INSERT INTO dst SELECT generate_series(1, 99)', 'WITH x AS (TABLE t) MERGE INTO dst USING x ON dst.a = x.n WHEN MATCHED THEN DELETE');
CALL try('soft delete', $$CREATE FUNCTION soft() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET n = -n WHERE id = OLD.id; RETURN NULL; END'; CREATE TRIGGER soft BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION soft()$$, 'DELETE FROM t WHERE g = 1');
CALL try('after trigger own row', $$CREATE FUNCTION soft() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET s = NEW.n WHERE id = NEW.id; RETURN NULL; END'; CREATE TRIGGER soft AFTER UPDATE OF n ON t FOR EACH ROW EXECUTE FUNCTION soft()$$, 'UPDATE t SET n = n + 1');
CALL try('merge from a subquery', 'INSERT INTO dst SELECT generate_series(1, 99)',
	'MERGE INTO dst USING (SELECT n, s FROM t JOIN (SELECT DISTINCT g FROM o) o USING (g)) x ON dst.a = x.n WHEN MATCHED THEN UPDATE SET b = x.s');

CREATE TABLE public.refusals (name text PRIMARY KEY, reason text);
INSERT INTO refusals VALUES
	('set null', 'through foreign key'), ('update cascade', 'through foreign key'), ('delete cascade', 'through foreign key'),
	('view window', 'overwriting changes'), ('groups from with', 'another session'), ('merge from a join', 'another session'),
	('merge other key', 'cannot split'), ('view without key', 'overwriting changes'),
	('other key, some columns', 'another session could change'), ('view by other key', 'another session could change');
SELECT CASE WHEN reason IS NULL THEN is(got, expected, name || ', ' || course)
			ELSE matches(got, '^0A000 .*' || reason, name || ' is refused') END
FROM results LEFT JOIN refusals USING (name);
SELECT * FROM finish();
