-- The table writer does what INSERT ... SELECT does, and in bulk where it can.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE ROLE clerk LOGIN;
CREATE EXTENSION postgres_fdw;
CREATE EXTENSION pg_walinspect;
SELECT format('CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (dbname %L, host %L, port %L)',
			  current_database(), current_setting('unix_socket_directories'), current_setting('port')) \gexec
CREATE USER MAPPING FOR CURRENT_USER SERVER here;

CREATE TABLE source AS
SELECT id, CASE id WHEN 7 THEN (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 500) g)
			WHEN 9 THEN NULL ELSE 'v' || id END AS v, id * 1.005 AS n
FROM generate_series(1, 30) id;
CREATE TABLE parent AS SELECT id FROM source;
ALTER TABLE parent ADD PRIMARY KEY (id);
GRANT SELECT ON source TO clerk;
CREATE DOMAIN low AS int CHECK (VALUE < 20);

-- These run under the search path of the side that they serve.
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO log SELECT concat_ws(' ', TG_WHEN, TG_LEVEL, NEW.id, count(*)) FROM t;
	RETURN CASE WHEN NEW.id % 4 <> 0 THEN NEW END;
END $$;
CREATE FUNCTION note_all() RETURNS trigger LANGUAGE plpgsql AS
'BEGIN INSERT INTO log SELECT string_agg(id::text, '' '' ORDER BY id) FROM added; RETURN NULL; END';
CREATE FUNCTION rows_so_far() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM t); END';

CREATE TABLE feature (turn serial, name text, ddl text, in_bulk bool, on_conflict text, as_clerk bool DEFAULT false);
\set plain 'CREATE TABLE t (id int, v text, n numeric)'
\set parted 'CREATE TABLE t (id int, v text, n numeric, PRIMARY KEY (id)) PARTITION BY RANGE (id); CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (12);'

-- "in_bulk" is null where the statement fails.
INSERT INTO feature (name, ddl, in_bulk) VALUES
	('a plain table', :'plain', true),
	('indexes', :'plain' || '; ALTER TABLE t ADD PRIMARY KEY (id); CREATE INDEX ON t (md5(v)) WHERE id > 3; CREATE INDEX ON t USING brin (n)', true),
	('other columns, in another order', 'CREATE TABLE t (n numeric, gone int, x text DEFAULT ''x'', v text, y int, id int); ALTER TABLE t DROP gone', true),
	('serial and identity', 'CREATE TABLE t (id int, v text, n numeric, s serial, i int GENERATED ALWAYS AS IDENTITY)', true),
	('a generated column', 'CREATE TABLE t (id int, v text, n numeric, g int GENERATED ALWAYS AS (length(v)) STORED); CREATE INDEX ON t (g)', true),
	('a default that reads the table', 'CREATE TABLE t (id int, v text, n numeric, c int DEFAULT rows_so_far())', false),
	('casts', 'CREATE TABLE t (id text, v varchar, n numeric(4, 1))', true),
	('too long a value', 'CREATE TABLE t (id int, v varchar(9), n numeric)', NULL),
	('a domain', 'CREATE TABLE t (id low, v text, n numeric)', NULL),
	('constraints', 'CREATE TABLE t (id int NOT NULL CHECK (id > 0) UNIQUE DEFERRABLE, v text, n numeric, EXCLUDE (n WITH =))', true),
	('NOT NULL', 'CREATE TABLE t (id int, v text NOT NULL, n numeric)', NULL),
	('CHECK', 'CREATE TABLE t (id int CHECK (id < 30), v text, n numeric)', NULL),
	('a check that reads the table', 'CREATE TABLE t (id int CHECK (rows_so_far() < 20), v text, n numeric)', NULL),
	('UNIQUE', :'plain' || '; CREATE UNIQUE INDEX ON t ((id / 2))', NULL),
	('EXCLUDE', 'CREATE TABLE t (id int, v text, n numeric, EXCLUDE USING gist (int4range(id, id + 2) WITH &&))', NULL),
	('foreign keys', 'CREATE TABLE t (id int PRIMARY KEY REFERENCES parent, v text, n numeric, up int DEFAULT 30 REFERENCES t)', true),
	('a broken foreign key', 'CREATE TABLE t (id int, v text, n numeric, up int DEFAULT 0 REFERENCES parent)', NULL),
	('a BEFORE trigger', :'plain' || '; CREATE TRIGGER a BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()', false),
	('an AFTER trigger', :'plain' || '; CREATE TRIGGER a AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id > 5) EXECUTE FUNCTION note()', true),
	('statement triggers', :'plain' || '; CREATE TRIGGER a BEFORE INSERT ON t EXECUTE FUNCTION note();
		CREATE TRIGGER b AFTER INSERT ON t REFERENCING NEW TABLE AS added EXECUTE FUNCTION note_all()', true),
	('a DO ALSO rule', :'plain' || '; CREATE RULE r AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (NEW.id)', false),
	('a DO INSTEAD rule', :'plain' || '; CREATE RULE r AS ON INSERT TO t WHERE NEW.id > 9 DO INSTEAD INSERT INTO log VALUES (NEW.id)', false),
	('a rule that does nothing', :'plain' || '; CREATE RULE r AS ON INSERT TO t DO INSTEAD NOTHING', false),
	('partitions', :'parted' || 'CREATE TABLE p2 (n numeric, v text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION p2 DEFAULT', true),
	('partitions with an AFTER trigger', :'parted' || 'CREATE TABLE p2 PARTITION OF t DEFAULT;
		CREATE TRIGGER a AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()', true),
	('a partition with a BEFORE trigger', :'parted' || 'CREATE TABLE p2 PARTITION OF t DEFAULT;
		CREATE TRIGGER a BEFORE INSERT ON p2 FOR EACH ROW EXECUTE FUNCTION note()', false),
	('partitions with a transition table', :'parted' || 'CREATE TABLE p2 PARTITION OF t DEFAULT;
		CREATE TRIGGER b AFTER INSERT ON t REFERENCING NEW TABLE AS added EXECUTE FUNCTION note_all()', false),
	('no partition for a row', :'parted', NULL),
	('a partition''s own bounds', 'CREATE TABLE top (id int, v text, n numeric) PARTITION BY RANGE (id);
		CREATE TABLE t PARTITION OF top FOR VALUES FROM (0) TO (12)', NULL),
	('inheritance', :'plain' || '; CREATE TABLE child () INHERITS (t)', true),
	('a view', 'CREATE TABLE b (k int, v text, n numeric); CREATE VIEW t AS SELECT k AS id, v, n FROM b', true),
	('a view''s check option', 'CREATE TABLE b (id int, v text, n numeric); CREATE VIEW t AS SELECT * FROM b WHERE id < 9 WITH CHECK OPTION', NULL),
	('an INSTEAD OF trigger', 'CREATE VIEW t AS TABLE public.source; CREATE TRIGGER a INSTEAD OF INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()', false),
	('a foreign table', 'CREATE FOREIGN TABLE t (id int, v text, n numeric) SERVER here OPTIONS (table_name ''remote'')', false);
INSERT INTO feature (name, ddl, in_bulk, on_conflict)
SELECT 'ON CONFLICT ' || clause, :'plain' || '; ALTER TABLE t ADD PRIMARY KEY (id); INSERT INTO t VALUES (3, ''old'')', false, clause
FROM unnest(ARRAY['DO NOTHING', '(id) DO UPDATE SET v = t.v || excluded.v']) clause;
INSERT INTO feature (name, ddl, in_bulk, as_clerk) VALUES
	('no privilege', :'plain', NULL, true),
	('column privileges', :'plain' || '; GRANT INSERT (id, v, n) ON t TO clerk', true, true),
	('too few of them', :'plain' || '; GRANT INSERT (id, v) ON t TO clerk', NULL, true),
	('row security', :'plain' || '; GRANT INSERT ON t TO clerk; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
		CREATE POLICY p ON t WITH CHECK (id IN (SELECT id FROM public.source))', true, true),
	('a row against the policy', :'plain' || '; GRANT INSERT ON t TO clerk; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
		CREATE POLICY p ON t WITH CHECK (id < 30)', NULL, true);

CREATE PROCEDURE enter(side text, f feature) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('CREATE SCHEMA %1$I; GRANT USAGE ON SCHEMA %1$I TO clerk; SET search_path = %1$I, public', side || f.turn);
	CREATE TABLE log (line text);
	EXECUTE f.ddl;
	IF f.ddl LIKE '%remote%' THEN
		CREATE TABLE remote (LIKE source);
		EXECUTE format('ALTER FOREIGN TABLE t OPTIONS (schema_name %L)', side || f.turn);
	END IF;
	COMMIT;
	IF f.as_clerk THEN
		SET ROLE clerk;
	END IF;
END $$;

-- The rows, the triggers' log in its order, and what an index finds.
CREATE FUNCTION state(error text) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET role = none AS $$
BEGIN
	RETURN concat_ws('|', error, md5(list('SELECT t FROM t ORDER BY t')), list('TABLE log'), list('SELECT id FROM t ORDER BY id'));
END $$;

CREATE TABLE result (name text, by_statement text, by_writer text, in_bulk bool, wal pg_lsn[]);
DO $$
DECLARE
	f feature;
	error text;
	expected text;
	began pg_lsn;
BEGIN
	FOR f IN SELECT * FROM feature ORDER BY turn LOOP
		CALL enter('statement', f);
		error := NULL;
		BEGIN
			EXECUTE concat('INSERT INTO t (id, v, n) SELECT * FROM source ORDER BY id', ' ON CONFLICT ' || f.on_conflict);
		EXCEPTION WHEN others THEN
			error := SQLSTATE || SQLERRM;
		END;
		RESET ROLE;
		expected := state(error);

		CALL enter('writer', f);
		began := pg_current_wal_insert_lsn();
		BEGIN
			PERFORM stride.define_job(f.name, ARRAY[stride.chunk('s', stride.paging_reader('TABLE source', 'id'),
				stride.table_writer('t', f.on_conflict), chunk_size => 30)]);
			error := NULL;
		EXCEPTION WHEN others THEN
			error := SQLSTATE || replace(SQLERRM, 'step "s": ', '');
		END;
		IF error IS NULL THEN
			CALL await(stride.start_job(f.name));
			SELECT error_sqlstate || error_message INTO error FROM last_job;
		END IF;
		RESET ROLE;
		INSERT INTO result VALUES (f.name, expected, state(error), f.in_bulk, ARRAY[began, pg_current_wal_flush_lsn()]);
	END LOOP;
END $$;
RESET search_path;

SELECT is(by_writer, by_statement, name) FROM result;
SELECT is_empty($$SELECT name FROM result WHERE (in_bulk IS NULL) = (by_statement ~ '^[0-9a-f]{32}\|')$$,
				'the statement fails where it is meant to');
\if :fast_paths
SELECT is_empty($$SELECT name FROM result WHERE in_bulk <> EXISTS (
					SELECT FROM pg_get_wal_records_info(wal[1], wal[2])
					WHERE record_type LIKE 'MULTI_INSERT%'
					  AND substring(block_ref FROM '/(\d+) fork')::oid >= 'source'::regclass::oid) AND in_bulk IS NOT NULL$$,
				'the WAL shows which tables were written in bulk');
\endif

-- More rows than a buffer holds, and a table that changes between chunks.
CREATE TABLE "Odd Name" (id int PRIMARY KEY, "Odd ""Column""" text);
CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW."Odd ""Column""" := ''marked''; RETURN NEW; END';
CALL run(stride.chunk('s', stride.cursor_reader('SELECT id, ''x'' AS "Odd ""Column""" FROM generate_series(1, 5000) id'),
	stride.table_writer('public."Odd Name"'), chunk_size => 2500, listeners => jsonb_build_object('after_chunk',
		'CREATE OR REPLACE TRIGGER m BEFORE INSERT ON "Odd Name" FOR EACH ROW EXECUTE FUNCTION mark()')));
SELECT results_eq('SELECT "Odd ""Column""", count(*) FROM "Odd Name" GROUP BY 1 ORDER BY 1',
				  $$VALUES ('marked', 2500::bigint), ('x', 2500)$$, 'a trigger added during the step fires');

CREATE TABLE price (id int PRIMARY KEY, v text, kept text DEFAULT 'kept');
INSERT INTO price VALUES (1, 'old', 'mine');
CALL run(stride.chunk('s', stride.cursor_reader('SELECT id, v FROM source WHERE id < 3'), stride.table_writer('price', 'nothing')));
SELECT is(list('SELECT p FROM price p ORDER BY id') || ' ' || affected_count, '(1,old,mine),(2,v2,kept) 1', 'on_conflict => nothing') FROM last_step;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT id, v FROM source WHERE id < 3'), stride.table_writer('price', 'update')));
SELECT is(list('SELECT p FROM price p ORDER BY id'), '(1,v1,mine),(2,v2,kept)', 'on_conflict => update');

SELECT throws_like($$SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.cursor_reader('TABLE price'), stride.table_writer('price', 'skip'))])$$,
	'%unrecognized on_conflict "skip"', 'another word is refused by name');
CALL run(stride.chunk('s', stride.cursor_reader('SELECT 3 AS id'), stride.table_writer('price'::regclass)));
SELECT is(list('SELECT id FROM price ORDER BY id'), '1,2,3', 'the target may be a regclass');

SELECT * FROM finish();
