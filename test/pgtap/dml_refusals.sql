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
SELECT refused('INSERT INTO log VALUES (1), (2)', 'no table to take its rows from.*tasklet');
SELECT refused('INSERT INTO log DEFAULT VALUES', 'no table to take its rows from');
SELECT refused('DELETE FROM t RETURNING *', 'RETURNING.*WITH changed');
SELECT refused('DELETE FROM t WHERE CURRENT OF c', 'CURRENT OF');
SELECT throws_ok($$SELECT verdict('DELETE FROM t; DELETE FROM s')$$, '42601', NULL, 'two statements');
SELECT throws_ok($$SELECT verdict('DELETE FROM missing')$$, '42P01', NULL, 'a missing table');
SELECT refused('WITH d AS (DELETE FROM log) INSERT INTO s SELECT id FROM t', 'writes in a WITH query');
SELECT accepted('WITH d AS (DELETE FROM t RETURNING id) INSERT INTO log TABLE d');
CREATE TABLE ruled (id int PRIMARY KEY);
CREATE RULE also AS ON DELETE TO ruled DO ALSO INSERT INTO log VALUES (0);
SELECT refused('DELETE FROM ruled', 'rule');

CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree ON DELETE SET NULL);
SELECT refused('DELETE FROM tree WHERE parent IS NULL', 'reads what it changes through foreign key');

-- An update needs something to know its rows by.
SELECT refused('UPDATE log SET v = 1', 'no primary key.*"key"');
SELECT accepted('UPDATE log SET v = 1', key => 'id');
SELECT refused('UPDATE log SET id = id + 1', 'assigns its key', key => 'id');
SELECT refused('UPDATE log SET v = v - (SELECT min(v) FROM log)', 'reads its target "log" a second time', key => 'id');
SELECT accepted('DELETE FROM log');
SELECT throws_ok($$SELECT verdict('DELETE FROM t', key => 'nope')$$, '42703', NULL, 'a key that is no column');
SELECT throws_ok($$SELECT verdict('DELETE FROM t', key => 'id + 1')$$, '42P10', NULL, 'a key that is an expression');
SELECT refused('DELETE FROM t', 'over "s"', "over" => 's');
CREATE UNLOGGED TABLE heap WITH (fillfactor = 10) AS
	SELECT n AS id, repeat('x', 800) AS pad FROM generate_series(1, 4200) n;
SELECT refused('UPDATE heap SET pad = NULL', 'has no index', key => 'id');

-- A view's rows cannot be listed.
SELECT accepted('UPDATE tv SET v = v + 1');
SELECT refused('UPDATE tv SET v = v + 1', 'assigns its key', key => 'same');
SELECT refused('DELETE FROM tv', 'another session could change', key => 'v');
SELECT refused('UPDATE tv SET v = v - (SELECT min(v) FROM t)', 'second time');
SELECT refused('DELETE FROM tv WHERE id IN (TABLE lucky)', 'volatile function once');

-- Stored rows must not overwrite what they were computed from.
SELECT refused('INSERT INTO s SELECT id, ref, v + 1 FROM s ON CONFLICT (id) DO UPDATE SET v = excluded.v', 'second time');
SELECT accepted('INSERT INTO s SELECT id + 1, ref FROM s ON CONFLICT (id) DO UPDATE SET v = 0');
SELECT refused('INSERT INTO s SELECT id FROM t ON CONFLICT (id) DO UPDATE SET v = (SELECT max(id) FROM s)', 'second time');

-- The rows that go to one row of a MERGE's target must share a chunk.
SELECT refused('MERGE INTO t USING s ON twice = s.id WHEN MATCHED THEN UPDATE SET v = 1', 'could match rows');
SELECT refused('MERGE INTO t USING s ON t.id < s.id WHEN MATCHED THEN DELETE', 'could match rows');
SELECT refused('MERGE INTO numbered n USING s ON n.n = s.id WHEN NOT MATCHED THEN INSERT (id) VALUES (s.v)',
	'could match rows');
SELECT refused('MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE', 'over "t"', "over" => 't');
SELECT accepted('MERGE INTO log USING s ON log.v = s.id WHEN NOT MATCHED THEN INSERT (v) VALUES (s.id)');
SELECT refused('MERGE INTO t USING s ON t.id = s.id WHEN NOT MATCHED BY SOURCE THEN DELETE', 'BY SOURCE.*NOT EXISTS')
WHERE current_setting('server_version_num')::int >= 170000;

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
