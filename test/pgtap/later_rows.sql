-- A step is refused if it turns out to change a row that another chunk would then read as an item.
\ir ../lib/steps.sql
SELECT no_plan();
SET client_min_messages = error;

CREATE TABLE t (id serial PRIMARY KEY, code text UNIQUE, family int, n int, seen int DEFAULT 0);
CREATE FUNCTION state() RETURNS text LANGUAGE sql RETURN outcome() || ' ' || list('SELECT n FROM t ORDER BY id');
CREATE PROCEDURE run_filled(step jsonb) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE t;
	INSERT INTO t (id, code, family, n) SELECT id, 'c' || id, (id - 1) / 2, 100 FROM generate_series(1, 6) id;
	COMMIT;
	CALL run(step);
END $$;
CREATE FUNCTION step(reader jsonb, writer text, processor text DEFAULT NULL) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', reader, stride.sql_writer(writer, assert_updates => false), processor, chunk_size => 2);
CREATE FUNCTION set_n(int, int) RETURNS void LANGUAGE plpgsql AS 'BEGIN UPDATE t SET n = $2 WHERE id = $1; END';

-- Runs a statement in a function for each item, with the item's id and n as $1 and $2.
CREATE FUNCTION act(statement text, id int, n int) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE statement USING id, n; END';
CREATE PROCEDURE for_each(statement text, query text DEFAULT 'SELECT id, n FROM t') LANGUAGE plpgsql AS $$
BEGIN
	CALL run_filled(step(stride.paging_reader(query, 'id'), format('SELECT act(%L, id, n) FROM items', statement)));
END $$;

\set rows 'SELECT id, n FROM t'
\set ahead 'SELECT set_n(id + 2, n + 1) FROM items'
\set own 'SELECT set_n(id, n + 1) FROM items'
\set refused 'FAILED 0A000 100,100,100,100,100,100'
\set all_done 'COMPLETED read=6 write=6 101,101,101,101,101,101'
\set unchanged 'COMPLETED read=6 write=6 100,100,100,100,100,100'

-- Readers.
CALL run_filled(step(stride.paging_reader(:'rows'), :'ahead'));
SELECT is(state(), :'refused', 'a function that changes a row that is still to come');
SELECT is(error_message, 'cannot keep the step from reading its own changes to table "t"', 'the table is named') FROM last_step;
SELECT alike(error_detail, '%the row with key (3)%', 'and the row') FROM last_step;
SELECT alike(error_hint, '%writer''s own SQL%FOR UPDATE.', 'and the ways out') FROM last_step;
CALL run_filled(step(stride.paging_reader(:'rows', 'id'), :'ahead'));
SELECT is(state(), :'refused', 'with a key');
CALL run_filled(step(stride.paging_reader('SELECT id + 0 AS id, n FROM t', 'id'), :'ahead'));
SELECT is(state(), :'refused', 'with a computed key');
CALL run_filled(step(stride.paging_reader('SELECT id, code, n FROM t', 'code'), :'ahead'));
SELECT is(state(), :'refused', 'with a key that can change');
CALL run_filled(step(stride.paging_reader(:'rows', 'id DESC'), 'SELECT set_n(id - 2, n + 1) FROM items'));
SELECT is(state(), :'refused', 'with a descending key');
CALL run_filled(step(stride.cursor_reader(:'rows'), :'ahead'));
SELECT is(state(), :'refused', 'with a cursor');
CALL run_filled(step(stride.cursor_reader(:'rows', 'id'), :'ahead'));
SELECT is(state(), :'refused', 'with a cursor that has a key');
CALL run_filled(step(stride.cursor_reader(:'rows', materialize => true), :'ahead'));
SELECT is(state(), :'refused', 'with a materialized cursor');
CREATE VIEW shown AS SELECT id, n, seen FROM t;
CALL run_filled(step(stride.paging_reader('SELECT id, n FROM shown', 'id'), :'ahead'));
SELECT is(state(), :'refused', 'through a view');
CALL run_filled(step(stride.paging_reader('SELECT id, t AS r FROM t', 'id'), 'SELECT set_n(id + 2, (r).n + 1) FROM items'));
SELECT is(state(), :'refused', 'with a whole row');
\set sums 'SELECT family AS id, sum(n)::int AS n FROM t GROUP BY 1'
CALL for_each('UPDATE t SET n = $2 WHERE family = $1 + 1', :'sums');
SELECT is(state(), :'refused', 'with groups');
CREATE TABLE rate AS SELECT family, family * 10 AS n FROM generate_series(0, 3) family;
CALL for_each('UPDATE t SET family = family + 1 WHERE id = $1 + 2', 'SELECT id, rate.n FROM t JOIN rate USING (family)');
SELECT is(state(), :'refused', 'in a column that chooses the row of another table');
\set stored 'SELECT id, least(n, (SELECT max(n) FROM t)) AS n FROM t'
CALL for_each('SELECT set_n($1 + 2, $2 + 1)', :'stored');
SELECT is(state(), :'refused', 'with stored values, which would be computed again');

-- The ways out.
CALL run_filled(step(stride.paging_reader('SELECT id + 2 AS id, n FROM t'), 'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id'));
SELECT is(state(), 'COMPLETED read=6 write=6 100,100,101,101,101,101', 'the writer''s own SQL may write that row');
CALL run_filled(step(stride.paging_reader(:'rows' || ' FOR UPDATE', 'id'), :'ahead'));
SELECT is(state(), 'COMPLETED read=6 write=6 100,100,101,101,102,102', 'FOR UPDATE takes each row as the chunk finds it');
SELECT setval('t_id_seq', 6);
CALL run_filled(step(stride.paging_reader(:'rows', 'id', incremental => true), :'ahead'));
SELECT is(state(), 'COMPLETED read=6 write=6 100,100,101,101,102,102', 'as does an incremental reader');

-- Statements.
CALL for_each('INSERT INTO t (id, n) VALUES ($1 + 2, $2 + 1) ON CONFLICT (id) DO UPDATE SET n = excluded.n');
SELECT is(state(), :'refused', 'an upsert');
CALL for_each($$INSERT INTO t (id, code) VALUES ($1, 'c5') ON CONFLICT (code) DO UPDATE SET n = $2 + 1 RETURNING id$$);
SELECT is(state(), :'refused', 'an upsert that finds the row by another key');
CALL for_each('MERGE INTO t USING (SELECT) s ON id = $1 + 2 WHEN MATCHED THEN UPDATE SET n = $2 + 1');
SELECT is(state(), :'refused', 'a MERGE');
CALL for_each('WITH u AS (UPDATE t SET n = $2 + 1 WHERE id = $1 + 2) SELECT');
SELECT is(state(), :'refused', 'an update in WITH');
CALL for_each('UPDATE shown SET n = $2 + 1 WHERE id = $1 + 2');
SELECT is(state(), :'refused', 'an update of a view');
CALL for_each('INSERT INTO shown VALUES ($1 + 2, $2 + 1) ON CONFLICT (id) DO UPDATE SET n = excluded.n');
SELECT is(state(), :'refused', 'an upsert into a view');
CREATE TABLE request (id int, n int);
CREATE RULE pass_on AS ON INSERT TO request DO ALSO UPDATE t SET n = NEW.n WHERE t.id = NEW.id;
CALL for_each('INSERT INTO request VALUES ($1 + 2, $2 + 1)');
SELECT is(state(), :'refused', 'an update by a rule');
CALL run_filled(step(stride.paging_reader(:'rows'),
	'DO $$BEGIN UPDATE t SET n = i.n + 1 FROM stride.items() AS i(id int, n int) WHERE t.id = i.id + 2; END$$'));
SELECT is(state(), :'refused', 'a DO block');
CALL run_filled(step(stride.paging_reader(:'rows'), 'SELECT FROM items', 'SELECT item.id FROM set_n(item.id + 2, item.n + 1)'));
SELECT is(state(), :'refused', 'a function in the processor');
CALL run_filled(step(stride.paging_reader(:'rows', 'id'), 'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id - 2 = i.id'));
SELECT is(state(), :'refused', 'a writer that does not show how it finds its rows');
CALL run_filled(step(stride.paging_reader(:'rows'), 'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id - 0 = i.id'));
SELECT is(state(), :'all_done', 'unless they are the items'' own');
CALL run_filled(stride.chunk('s', stride.paging_reader('SELECT id, family, n FROM t'),
	stride.sql_writer('UPDATE t SET n = i.n + 1 FROM items i WHERE t.family = i.family', assert_updates => false), chunk_size => 1));
SELECT is(state(), :'refused', 'a writer that finds other items'' rows as well');

-- Triggers.
\set write 'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id'
CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN UPDATE t SET n = NEW.n WHERE id = NEW.id + 2 AND NEW.id < 3; RETURN NULL; END';
CREATE TRIGGER pass_on AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION pass_on();
CALL run_filled(step(stride.paging_reader(:'rows'), :'write'));
SELECT is(state(), :'refused', 'a trigger');
CALL run_filled(step(stride.cursor_reader(:'rows'), :'write'));
SELECT is(state(), :'refused', 'a trigger, with a cursor');
CALL run_filled(stride.dml('s', 'UPDATE t SET n = n + 1', chunk_size => 2));
SELECT is(state(), :'refused', 'a trigger under a statement');
DROP TRIGGER pass_on ON t;
CREATE CONSTRAINT TRIGGER pass_on AFTER UPDATE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pass_on();
CALL run_filled(step(stride.paging_reader(:'rows'), :'write'));
SELECT is(state(), :'refused', 'a deferred trigger');
DROP TRIGGER pass_on ON t;

CREATE FUNCTION derive() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := NEW.n + NEW.seen - OLD.seen; RETURN NEW; END';
CREATE TRIGGER derive BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION derive();
CALL for_each('UPDATE t SET seen = $2 WHERE id = $1 + 2');
SELECT is(state(), :'refused', 'a column that a BEFORE trigger assigns');
CALL for_each('UPDATE t SET family = $2 WHERE id = $1 + 2');
SELECT is(state(), :'unchanged', 'but not one that it leaves as it was');
DROP TRIGGER derive ON t;
ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * n) STORED;
CALL for_each('UPDATE t SET n = $2 WHERE id = $1 + 2', 'SELECT id, twice AS n FROM t');
SELECT is(state(), :'refused', 'a generated column');
ALTER TABLE t DROP twice;

-- The refusal is not an item's error.
CREATE FUNCTION try_set_n(int, int) RETURNS void LANGUAGE plpgsql AS
	'BEGIN PERFORM set_n($1, $2); EXCEPTION WHEN OTHERS THEN NULL; END';
CALL run_filled(step(stride.paging_reader(:'rows'), 'SELECT try_set_n(id + 2, n + 1) FROM items'));
SELECT is(state(), :'refused', 'the function cannot catch it');
CALL run_filled(stride.chunk('s', stride.paging_reader(:'rows'), stride.sql_writer(:'ahead'), chunk_size => 2,
	skip => '{0A000}', skip_limit => 10));
SELECT is(state(), :'refused', 'and it cannot be skipped');

CALL for_each('UPDATE t SET n = $2 + 1 WHERE id = CASE $1 WHEN 4 THEN 6 ELSE $1 END');
SELECT is(state(), 'FAILED 0A000 read=2 write=2 101,101,100,100,100,100', 'a first offence after a chunk has committed');
CALL for_each('UPDATE t SET seen = 1 WHERE id = $1; SELECT set_n(6, $2 + 1) WHERE $1 = 4');
SELECT is(state(), 'FAILED 0A000 read=2 write=2 100,100,100,100,100,100', 'also if it is the first write to that column');
CALL restart();
SELECT is(state(), :'refused', 'and again after a restart');
CALL restart(step(stride.paging_reader(:'rows' || ' FOR UPDATE', 'id'), 'SELECT set_n(6, n + 1) FROM items WHERE id = 4'));
SELECT is(state(), 'COMPLETED read=4 write=4 100,100,100,100,100,101', 'until the reader is corrected');
CALL run_filled(stride.chunk('s', stride.paging_reader(:'rows', 'id'), stride.sql_writer('SELECT set_n(id + 1, n + 1) FROM items'),
	chunk_size => 6, complete_when => 'item.id % 2 = 0'));
SELECT is(state(), :'refused', 'a row that was read ahead is not the chunk''s own');

-- Harmless writes.
CALL run_filled(step(stride.paging_reader(:'rows'), :'own'));
SELECT is(state(), :'all_done', 'the item''s own row');
CALL run_filled(step(stride.cursor_reader(:'rows'), :'own'));
SELECT is(state(), :'all_done', 'with a cursor');
CALL run_filled(step(stride.paging_reader('SELECT id * 2 AS k, n FROM t', 'k'), 'SELECT set_n(k / 2, n + 1) FROM items'));
SELECT is(state(), :'all_done', 'if the items do not show its key');
CALL for_each('SELECT set_n($1, $2 + 1)', :'stored');
SELECT is(state(), :'all_done', 'with stored values');
CALL for_each('SELECT set_n($1, $2 + k) FROM generate_series(700, 1, -1) k');
SELECT is(state(), :'all_done', 'many times');
CALL for_each($$INSERT INTO t (id, code) VALUES (-$1, 'c' || $1) ON CONFLICT (code) DO UPDATE SET n = $2 + 1$$);
SELECT is(state(), :'all_done', 'by an upsert');
CALL for_each('UPDATE t SET n = $2 / 2 + 1 WHERE family = $1', :'sums');
SELECT is(state(), 'COMPLETED read=3 write=3 101,101,101,101,101,101', 'the rows of the item''s own group');
CALL for_each('UPDATE t SET n = $2 + 1 WHERE family = ($1 - 1) / 2');
SELECT is(state(), :'all_done', 'other rows of the same chunk');
CALL for_each('UPDATE t SET n = $2 + 1 WHERE id = $1 - 2');
SELECT is(state(), 'COMPLETED read=6 write=6 101,101,101,101,100,100', 'rows that the key shows to be done');
CALL for_each('UPDATE t SET seen = $2 WHERE id = $1 + 2; SELECT set_n($1, $2 + 1)');
SELECT is(state(), :'all_done', 'a column that the reader does not select');
CALL run_filled(step(stride.paging_reader('SELECT * FROM t'),
	$$SELECT act('UPDATE t SET seen = 1 WHERE id = $1 + 2', id, n), set_n(id, n + 1) FROM items$$, 'SELECT item.id, item.n'));
SELECT is(state(), :'all_done', 'or that the processor does not use');
CALL for_each('UPDATE t SET n = n, seen = 1 WHERE id = $1 + 2');
SELECT is(state(), :'unchanged', 'an assignment that changes nothing');
CALL for_each('MERGE INTO t USING (SELECT) s ON id >= $1 WHEN MATCHED AND id = $1 THEN UPDATE SET n = $2 + 1');
SELECT is(state(), :'all_done', 'rows that a MERGE matches and leaves alone');
CALL for_each('INSERT INTO t (id) SELECT generate_series($1, 6) ON CONFLICT (id) DO UPDATE SET n = $2 + 1 WHERE t.id = $1');
SELECT is(state(), :'all_done', 'or that an upsert does');
CALL for_each('UPDATE t SET n = n + $2 WHERE id = 6', 'SELECT id, n FROM t WHERE id < 6');
SELECT is(state(), 'COMPLETED read=5 write=5 100,100,100,100,100,600', 'a row that the reader does not select');
CALL for_each('UPDATE t SET n = 0 WHERE id = $1 + 2', 'SELECT id, n FROM t WHERE n > 0');
SELECT is(state(), 'COMPLETED read=4 write=4 100,100,0,0,100,100', 'or no longer does');
CALL for_each('DELETE FROM t WHERE id = $1 + 2; SELECT set_n($1, $2 + 1)');
SELECT is(state(), 'COMPLETED read=4 write=4 101,101,101,101', 'a delete');
CREATE FUNCTION repent(int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO t (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = 0;
	PERFORM set_n($1, 1), 1 / ($1 - $1);
EXCEPTION WHEN division_by_zero THEN
END $$;
CALL for_each('SELECT repent($1 + 2), set_n($1, $2 + 1)');
SELECT is(state(), :'all_done', 'a change that was rolled back');

-- Workers, and a partitioner.
CALL run_filled(stride.chunk('s', stride.paging_reader(:'rows', 'id'), stride.sql_writer(:'own'), chunk_size => 1, workers => 2));
SELECT is(state(), :'all_done', 'workers that write their own rows');
CALL run_filled(stride.chunk('s', stride.paging_reader(:'rows', 'id'), stride.sql_writer(:'ahead'), chunk_size => 1, workers => 2));
SELECT matches(state(), '^FAILED 0A000 .*100,100,100,100,100,100$', 'workers that write later ones');
CALL run_filled(stride.chunk('s', stride.paging_reader(:'rows', 'id'), stride.sql_writer('SELECT set_n(1, n + 1) FROM items WHERE id = 6'),
	chunk_size => 1, workers => 2));
SELECT matches(state(), '^FAILED 0A000 .*100,100,100,100,100,100$', 'or earlier ones, which another worker may not have reached');
CREATE FUNCTION by_family(query text, writer text) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.paging_reader(query, 'id'), stride.sql_writer(writer),
					partitioner => 'SELECT generate_series(0, 2) AS family');
CALL run_filled(by_family('SELECT id, n FROM t WHERE family = params.family', :'own'));
SELECT is(state(), :'all_done', 'partitions that write their own rows');
CALL run_filled(by_family('SELECT id, n FROM t WHERE family = params.family', :'ahead'));
SELECT matches(state(), '^FAILED 0A000 .*100,100,100,100,100,100$', 'or those of another');
CALL run_filled(by_family('SELECT id, n FROM (SELECT * FROM t WHERE family = params.family) s', :'ahead'));
SELECT matches(state(), '^FAILED 0A000 .*100,100,100,100,100,100$', 'wherever the reader has its condition');
CALL run_filled(by_family('SELECT id, n FROM t WHERE family = params.family AND id < 6', 'SELECT set_n(6, n + 1) FROM items'));
SELECT is(state(), 'COMPLETED read=5 write=5 100,100,100,100,100,101', 'or a row that none selects');

-- Other tables that the reader reads.  A row of "detail" belongs to one item, and one of "kin" to two.
CREATE TABLE detail (id int PRIMARY KEY, n int);
CREATE TABLE kin (family int PRIMARY KEY, n int);
CREATE TABLE line (id int, n int);
CREATE PROCEDURE with_others(statement text, query text) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE detail, kin, line;
	INSERT INTO detail SELECT generate_series(1, 6), 10;
	INSERT INTO kin SELECT generate_series(0, 2), 10;
	INSERT INTO line SELECT generate_series(1, 12) / 2, 10;
	CALL for_each(statement, query);
END $$;
\set passed 'COMPLETED read=6 write=6'
\set stopped 'FAILED 0A000'
\set details 'SELECT id, d.n FROM t JOIN detail d USING (id)'
CALL with_others('UPDATE detail SET n = $2 + 1 WHERE id = $1', :'details');
SELECT is(outcome() || ' ' || list('SELECT n FROM detail'), :'passed' || ' 11,11,11,11,11,11', 'the item''s own row of a joined table');
CALL with_others('UPDATE detail SET n = $2 + 1 WHERE id = $1 + 2', :'details');
SELECT is(outcome() || ' ' || list('SELECT n FROM detail'), :'stopped' || ' 10,10,10,10,10,10', 'that of a later item');
SELECT is(error_message, 'cannot keep the step from reading its own changes to table "detail"', 'that table is named') FROM last_step;
CALL with_others('UPDATE detail SET n = $2 + 1 WHERE id = $1 + 2', 'SELECT id, t.n FROM t JOIN detail d USING (id) WHERE d.n > 0');
SELECT is(outcome(), :'passed', 'unless it only chooses the rows');
CALL with_others('UPDATE kin SET n = $2 + 1 WHERE family = ($1 - 1) / 2', 'SELECT id, k.n FROM t JOIN kin k USING (family)');
SELECT is(outcome(), :'passed', 'a row that only items of this chunk share');
CALL with_others('UPDATE kin SET n = $2 + 1 WHERE family = $1 / 2', 'SELECT id, k.n FROM t, kin k WHERE k.family = t.id / 2');
SELECT is(outcome(), :'stopped', 'a row that a later item shares');
CALL with_others('UPDATE kin SET n = $2 + 1 WHERE family = 2', 'SELECT id, k.n FROM t JOIN detail USING (id) JOIN kin k USING (family)');
SELECT is(outcome(), :'stopped', 'in a third table');
CALL with_others('DELETE FROM detail WHERE id = $1 + 2', 'SELECT id, d.n FROM t LEFT JOIN detail d USING (id)');
SELECT is(outcome(), :'stopped', 'a row that is deleted behind an outer join');

\set totals 'SELECT id, (SELECT sum(l.n)::int FROM line l WHERE l.id = t.id) AS n FROM t'
CALL with_others('DELETE FROM line WHERE id = $1; INSERT INTO line VALUES ($1, $2)', :'totals');
SELECT is(outcome() || ' ' || list('SELECT n FROM line ORDER BY id'), :'passed' || ' 10,20,20,20,20,20,10', 'the item''s own rows in a subquery');
CALL with_others('DELETE FROM line WHERE id = $1 + 2', :'totals');
SELECT is(outcome(), :'stopped', 'a later item''s rows are deleted');
CALL with_others('INSERT INTO line VALUES ($1 + 2, $2)', :'totals');
SELECT is(list('SELECT max(n) FROM line GROUP BY id ORDER BY id'), '10,10,10,20,20,20,20,20,10',
	'if rows are only added, the values are stored');

-- The first statement keeps the values from being stored.
CREATE PROCEDURE adding(statement text, query text) LANGUAGE plpgsql
	AS $$BEGIN CALL with_others('UPDATE line SET n = n WHERE id = $1; ' || statement, query); END$$;
CALL adding('INSERT INTO line VALUES ($1 + 2, $2)', :'totals');
SELECT is(outcome(), :'stopped', 'a row is added for a later item');
CALL adding('INSERT INTO line SELECT * FROM detail WHERE id = $1 + 2 RETURNING ctid', :'totals');
SELECT is(outcome(), :'stopped', 'from a table of the same form');
CALL adding('MERGE INTO line USING (SELECT) s ON false WHEN NOT MATCHED THEN INSERT VALUES ($1 + 2, $2)', :'totals');
SELECT is(outcome(), :'stopped', 'by a MERGE');
CALL with_others('UPDATE line SET id = 6 WHERE id = $1', :'totals');
SELECT is(outcome(), :'stopped', 'or by moving a row to it');
CALL adding('INSERT INTO line VALUES ($1 + 100, $2)', :'totals');
SELECT is(outcome(), :'passed', 'a new row that no item uses');
CALL adding('INSERT INTO line VALUES (100, $2)', 'SELECT id, (SELECT count(*)::int FROM line) AS n FROM t');
SELECT is(outcome(), :'stopped', 'one that all use');
CALL adding('INSERT INTO line VALUES (100, $2)',
	'SELECT id, (SELECT n FROM detail d WHERE d.id = t.id) FROM t WHERE EXISTS (SELECT FROM line)');
SELECT is(outcome(), :'passed', 'or that only a condition does');
CALL with_others('DELETE FROM line WHERE id = $1 + 2', 'SELECT id, sum(n)::int AS n FROM line GROUP BY id');
SELECT is(outcome(), 'COMPLETED read=4 write=4', 'a group that is deleted whole');
CALL with_others('DELETE FROM line WHERE ctid = (SELECT min(ctid) FROM line WHERE id = $1 + 2)',
	'SELECT id, sum(n)::int AS n FROM line GROUP BY id');
SELECT is(outcome(), :'stopped', 'or in part');

\set both 'SELECT id, n FROM t WHERE id < 4 UNION ALL SELECT id, n FROM detail WHERE id >= 4'
CALL with_others('UPDATE detail SET n = $2 + 1 WHERE id = $1; SELECT set_n($1, $2 + 1)', :'both');
SELECT is(outcome(), :'passed', 'own rows in a UNION');
CALL with_others('UPDATE detail SET n = $2 + 1 WHERE id = $1 + 2', :'both');
SELECT is(outcome(), :'stopped', 'later ones in its second branch');
CREATE FUNCTION detail_of(int) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT n FROM detail WHERE id = $1); END';
CALL with_others('UPDATE detail SET n = $2 + 1 WHERE id = $1 + 2', 'SELECT id, detail_of(id) AS n FROM t');
SELECT is(outcome(), :'stopped', 'a table that a function of the reader reads');
CALL run_filled(step(stride.paging_reader(:'rows'), $$SELECT act('UPDATE detail SET n = $2 + 1 WHERE id = $1', id, n) FROM items$$,
	'SELECT item.id, detail_of(item.id) AS n'));
SELECT is(outcome() || ' ' || list('SELECT n FROM detail'), :'passed' || ' 11,11,11,11,11,11', 'unless the processor calls it');

ALTER TABLE t ADD parent int REFERENCES t ON DELETE SET NULL;
CREATE TABLE archived (id int, parent int);
CREATE PROCEDURE archive(offset_of_parent int) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE t, archived;
	INSERT INTO t (id, parent) SELECT id, nullif(greatest(id + offset_of_parent, 0), 0) FROM generate_series(1, 6) id;
	COMMIT;
	CALL run(step(stride.paging_reader('SELECT id, parent FROM t', 'id'),
		'INSERT INTO archived TABLE items; DELETE FROM t USING items i WHERE t.id = i.id'));
END $$;
CALL archive(-2);
SELECT is(outcome() || ' ' || (SELECT count(*) FROM archived), :'stopped' || ' 0', 'a foreign key that empties a column of a later row');
CALL archive(0);
SELECT is(outcome() || ' ' || list('SELECT parent FROM archived ORDER BY id'), :'passed' || ' 1,2,3,4,5,6', 'or of none');

DROP TABLE line;
CREATE TABLE line (id int, n int) PARTITION BY RANGE (id);
CREATE TABLE line_low PARTITION OF line FOR VALUES FROM (MINVALUE) TO (3);
CREATE TABLE line_high (n int, id int);
ALTER TABLE line ATTACH PARTITION line_high DEFAULT;
CALL adding('INSERT INTO line VALUES ($1, $2)', :'totals');
SELECT is(outcome(), :'passed', 'own rows are added to a partitioned table');
CALL adding('INSERT INTO line VALUES ($1 + 2, $2)', :'totals');
SELECT is(outcome(), :'stopped', 'those of a later item');
CALL with_others('UPDATE line SET id = 6 WHERE id = $1 AND id < 3', :'totals');
SELECT is(outcome(), :'stopped', 'a row moves to a later item''s partition');
CALL adding('MERGE INTO line USING (SELECT) s ON false WHEN NOT MATCHED THEN INSERT VALUES ($1 + 2, $2)', :'totals');
SELECT is(outcome(), :'stopped', 'a MERGE adds one');
CALL adding('MERGE INTO line USING (SELECT) s ON false WHEN NOT MATCHED AND $1 = 3 THEN INSERT VALUES (1, $2)',
	:'totals');
SELECT is(outcome(), :'stopped' || ' read=2 write=2', 'also to a partition that is laid out as its parent');

-- A partitioned table, one of whose partitions has its columns in another order.
DROP TABLE t CASCADE;
CREATE TABLE t (id int PRIMARY KEY, code text, family int, n int) PARTITION BY RANGE (id);
CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (3);
CREATE TABLE t_middle (n int, family int, code text, id int NOT NULL);
ALTER TABLE t ATTACH PARTITION t_middle FOR VALUES FROM (3) TO (5);
CREATE TABLE t_high PARTITION OF t FOR VALUES FROM (5) TO (MAXVALUE);
CALL for_each('SELECT set_n($1, $2 + 1)');
SELECT is(state(), :'all_done', 'own rows of a partitioned table');
CALL for_each('INSERT INTO t (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = $2 + 1');
SELECT is(state(), :'all_done', 'by an upsert');
CALL for_each('SELECT set_n($1 + 2, $2 + 1)');
SELECT is(state(), :'refused', 'a row of another partition');
CALL for_each('UPDATE t SET n = $2 + 1 WHERE id + 0 = $1 + 2');
SELECT is(state(), :'refused', 'by a statement that has all partitions as targets');
CALL for_each('UPDATE t_middle SET n = $2 + 1');
SELECT is(state(), :'refused', 'by one that names the partition');
CALL for_each('INSERT INTO t (id) VALUES ($1 + 2) ON CONFLICT (id) DO UPDATE SET n = $2 + 1');
SELECT is(state(), :'refused', 'by an upsert');
CALL for_each('INSERT INTO t (id) VALUES ($1 + 4) ON CONFLICT (id) DO UPDATE SET n = $2 + 1');
SELECT is(state(), :'refused', 'also into a partition that is laid out as its parent');
CALL for_each('MERGE INTO t USING (SELECT) s ON id = $1 + 2 WHEN MATCHED THEN UPDATE SET n = $2 + 1');
SELECT is(state(), :'refused', 'by a MERGE');
CALL for_each('SELECT set_n($1 + 2, $2 + 1)', 'SELECT id, n FROM t_low');
SELECT is(state(), 'COMPLETED read=2 write=2 100,100,101,101,100,100', 'a partition that the reader does not read');

DROP TABLE t CASCADE;
CREATE TABLE t (id int, code text, family int, n int);
CREATE INDEX ON t (id);
CALL for_each('SELECT set_n($1, $2 + 1)');
SELECT is(state(), :'all_done', 'own rows of a table without a primary key');
CALL for_each('SELECT set_n($1 + 2, $2 + 1)');
SELECT is(state(), :'refused', 'and later ones');
CREATE TABLE heir () INHERITS (t);
CREATE FUNCTION bequeath() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO heir SELECT NEW.*; RETURN NULL; END';
CREATE TRIGGER bequeath BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION bequeath();
CALL for_each('SELECT set_n($1 + 2, $2 + 1)');
SELECT is(state(), :'refused', 'also in a child table');

SELECT * FROM finish();
