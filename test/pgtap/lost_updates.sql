-- A step overwrites no change that it has not seen, wherever its read is, and does not read its own output.
\ir ../lib/races.sql
SELECT no_plan();
SET client_min_messages = error;

\set write 'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id'
\set add_five 'UPDATE t SET n = n + 5 WHERE id = 3'

CALL race(step(stride.paging_reader('SELECT id, n FROM t', 'id'), :'write'), :'add_five');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'a paging reader');
CALL race(step(stride.paging_reader('SELECT id, n FROM t'), :'write'), :'add_five');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'without a key');
CALL race(step(stride.cursor_reader('SELECT id, n FROM t'), :'write'), :'add_five');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'a cursor');
CALL race(step(stride.cursor_reader('SELECT id, n FROM t', materialize => true), :'write'), :'add_five');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'a materialized cursor');
CALL race(step(stride.paging_reader('SELECT id FROM generate_series(1, 6) id', 'id'), :'write',
	'SELECT item.id, n_of(item.id) AS n'), :'add_five');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'a function in the processor');
CALL race(stride.dml('s', 'UPDATE t SET n = n_of(id) + 1', lock_timeout => '0'), :'add_five');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'a function in a statement');
CALL race(step(stride.cursor_reader('SELECT id FROM t WHERE active'), 'DELETE FROM t USING items i WHERE t.id = i.id'),
	'UPDATE t SET active = false WHERE id = 3');
SELECT is(list('SELECT id FROM t'), '3', 'a purge leaves a row that no longer qualifies');

CALL race(step(stride.paging_reader('SELECT family, sum(n) FROM t GROUP BY 1', 'family'),
	'UPDATE parent p SET total = i.sum FROM items i WHERE p.family = i.family'),
	:'add_five' || '; UPDATE parent SET total = total + 5 WHERE family = 1');
SELECT is(list('SELECT total FROM parent ORDER BY family'), '200,205,200', 'a sum that is written to another table');

\set sums 'SELECT family, sum(n) FROM t GROUP BY 1'
\set write_sum 'UPDATE parent p SET total = i.sum FROM items i WHERE p.family = i.family'
\set add_to_both 'UPDATE t SET n = n + 5 WHERE id = 3; UPDATE parent SET total = total + 5 WHERE family = 1'
CALL race(step(stride.cursor_reader(:'sums', 'family'), :'write_sum'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'also from a cursor');
CALL race(step(stride.cursor_reader(:'sums'), $$INSERT INTO parent TABLE items ON CONFLICT (family) DO UPDATE SET total = excluded.total$$),
	:'add_to_both');
SELECT is(totals(), '200,205,200', 'and by an upsert');
CALL race(step(stride.paging_reader('SELECT family + 0 AS family, sum(n) FROM t GROUP BY 1', 'family'), :'write_sum'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'and from a paging reader that has no index');
CALL race(step(stride.paging_reader('SELECT f AS family FROM generate_series(0, 2) f', 'family'), :'write_sum',
	'SELECT item.family, sum(n) FROM t WHERE t.family = item.family'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'and from a processor');
CALL race(step(stride.cursor_reader(:'sums', 'family', materialize => true), :'write_sum'), :'add_to_both');
SELECT is(outcome() || ' ' || totals(), 'FAILED 23S01 200,205,200', 'a stored copy of the sums fails instead');

CREATE FUNCTION total_of(int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT total FROM parent WHERE family = $1';
CALL race(step(stride.cursor_reader('SELECT family, total_of(family) + 1 AS sum FROM t WHERE id % 2 = 1', 'family DESC', materialize => true),
	:'write_sum'), 'UPDATE parent SET total = total + 5 WHERE family = 0');
SELECT is(outcome() || ' ' || totals(), 'FAILED 23S01 read=2 write=2 205,201,201', 'as does a stored value that a function has read there');

CALL race(step(stride.cursor_reader(:'sums', 'family'), 'SELECT set_total(family, sum) FROM items'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'a cursor''s total that a function writes');
CALL race(step(stride.paging_reader(:'sums', 'family'), 'SELECT set_total(family, sum) FROM items'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'and a paging reader''s');
CALL race(step(stride.cursor_reader(:'sums'), 'UPDATE parent p SET total = i.sum FROM items i WHERE p.family = abs(i.family)'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'a total whose row the writer computes');
CALL race(step(stride.cursor_reader(:'sums'), 'UPDATE parent p SET total = i.sum FROM items i WHERE abs(p.family) = i.family'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'or finds by an expression');

CREATE FUNCTION unchanged() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER stamping BEFORE UPDATE ON parent FOR EACH ROW EXECUTE FUNCTION unchanged();
CALL race(step(stride.paging_reader(:'sums', 'family'), :'write_sum'), :'add_to_both');
SELECT is(totals(), '200,205,200', 'a trigger on the parent makes no difference');
DROP TRIGGER stamping ON parent;

CALL race(step(stride.cursor_reader('SELECT id AS family, n AS sum FROM t', 'family'),
	$$INSERT INTO parent TABLE items ON CONFLICT (family) DO UPDATE SET total = excluded.total$$),
	'UPDATE parent SET total = 0; DELETE FROM t WHERE id = 2; DELETE FROM parent WHERE family = 2');
SELECT is(outcome() || ' ' || list('SELECT family FROM parent ORDER BY 1'), 'COMPLETED read=6 write=5 filter=1 0,1,3,4,5,6',
	'a cursor does not put back a row that was deleted with its source');

-- The application keeps a copy of n in another table, and changes both.
\set copies 'SELECT id, n FROM t WHERE id < 3'
\set set_copy 'SELECT set_total(id, n) FROM items'
\set change_both 'UPDATE t SET n = 105 WHERE id = 2; UPDATE parent SET total = 105 WHERE family = 2'
CALL race(step(stride.paging_reader(:'copies', 'id'), :'set_copy'), :'change_both');
SELECT is(totals(), '200,100,105', 'a value that a function copies');
CALL race(step(stride.paging_reader(:'copies'), :'set_copy'), :'change_both');
SELECT is(totals(), '200,100,105', 'from a paging reader without a key');
CALL race(step(stride.cursor_reader(:'copies', 'id'), :'set_copy'), :'change_both');
SELECT is(totals(), '200,100,105', 'from a cursor');
CALL race(step(stride.cursor_reader(:'copies'), :'set_copy'), :'change_both');
SELECT is(totals(), '200,100,105', 'from a cursor without a key');
CALL race(step(stride.cursor_reader('SELECT id + 0 AS id, n FROM t WHERE id < 3'), :'set_copy'), :'change_both');
SELECT is(totals(), '200,100,105', 'from a cursor that does not show its key');
CALL race(step(stride.paging_reader('SELECT id FROM t WHERE id < 3', 'id'), :'set_copy', 'SELECT item.id, n_of(item.id) AS n'),
	:'change_both');
SELECT is(totals(), '200,100,105', 'from a processor');

CREATE FUNCTION put_total(int, bigint) RETURNS void LANGUAGE sql AS
	'INSERT INTO parent VALUES ($1, $2) ON CONFLICT (family) DO UPDATE SET total = excluded.total';
CALL race(step(stride.paging_reader(:'copies', 'id'), 'SELECT put_total(id, n) FROM items'), :'change_both');
SELECT is(totals(), '200,100,105', 'by an upsert');

CALL race(step(stride.paging_reader(:'copies', 'id'), 'UPDATE parent SET total = coalesce(i.n, total) FROM items i WHERE family = i.id'),
	:'change_both');
SELECT is(totals(), '200,100,105', 'by a statement that would keep the old value only in place of a null');
CREATE FUNCTION maybe_set_total(int, bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF $1 < 3 THEN
		UPDATE parent SET total = CASE WHEN $2 > 0 THEN $2 ELSE total END WHERE family = $1;
	END IF;
END $$;
CALL race(step(stride.paging_reader(:'copies', 'id'), 'SELECT maybe_set_total(id, n) FROM items'), :'change_both');
SELECT is(totals(), '200,100,105', 'or by a function that keeps it in one case');
CALL race(step(stride.cursor_reader('SELECT id + 0 AS id, n FROM t ORDER BY t.id DESC'), 'SELECT maybe_set_total(id, n) FROM items'),
	:'change_both');
SELECT is(outcome() || ' ' || totals(), 'COMPLETED read=6 write=6 200,100,105', 'by a function that first writes in a later chunk');
CALL fill();
CALL run(stride.chunk('s', stride.cursor_reader('SELECT id + 0 AS id, n FROM t WHERE family = params.family'),
	stride.sql_writer('SELECT set_total(id, n) FROM items'), partitioner => 'SELECT family FROM parent', workers => 2));
SELECT is(outcome() || ' ' || totals(), 'COMPLETED read=6 write=6 200,100,100', 'or in each partition');

CREATE FUNCTION set_unless_negative(int, bigint) RETURNS void LANGUAGE plpgsql AS
	'BEGIN UPDATE parent SET total = CASE WHEN total < 0 THEN txid_current() ELSE $2 END WHERE family = $1; END';
CALL race(step(stride.paging_reader(:'copies', 'id'), 'SELECT set_unless_negative(id, n) FROM items'), :'change_both');
SELECT is(totals(), '200,100,105', 'or by a function that copies it only in a later branch');

CREATE TABLE inbox (id int, n int);
CREATE FUNCTION deliver() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	UPDATE parent SET total = NEW.n WHERE family = NEW.id;
	RETURN NULL;
END $$;
CREATE TRIGGER deliver AFTER INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION deliver();
CALL race(step(stride.paging_reader(:'copies', 'id'), 'INSERT INTO inbox TABLE items'), :'change_both');
SELECT is(totals(), '200,100,105', 'a value that a trigger copies');
CALL race(step(stride.cursor_reader(:'copies', 'id'), 'INSERT INTO inbox TABLE items'), :'change_both');
SELECT is(totals(), '200,100,105', 'also from a cursor');

-- The application holds a row of the source, which a step that only adds to other rows need not wait for.
CREATE FUNCTION add_to_total(int, bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE parent p SET total = p.total + $2 * k FROM generate_series(1, 1) k WHERE family = $1;
	INSERT INTO parent VALUES ($1, $2) ON CONFLICT (family) DO UPDATE SET total = parent.total + excluded.total;
	MERGE INTO parent USING (SELECT $1 AS f) s ON family = f WHEN MATCHED THEN UPDATE SET total = total + $2;
END $$;
CALL fill();
SELECT in_session('app', 'BEGIN; UPDATE t SET n = 105 WHERE id = 2');
CALL run(step(stride.paging_reader(:'copies', 'id'), 'SELECT add_to_total(id, n) FROM items'));
SELECT in_session('app', 'COMMIT');
SELECT is(totals(), '200,500,500', 'a function that builds on the old values locks nothing');

\set unchanged 'SELECT id FROM t WHERE id < 3 AND n < 105'
CREATE FUNCTION drop_total(int) RETURNS void LANGUAGE plpgsql AS 'BEGIN DELETE FROM parent WHERE family = $1; END';
CALL race(step(stride.paging_reader(:'unchanged', 'id'), 'SELECT drop_total(id) FROM items'), :'change_both');
SELECT is(totals(), '200,105', 'a function does not delete for a row that no longer qualifies');
CALL race(step(stride.cursor_reader(:'unchanged', 'id'), 'SELECT drop_total(id) FROM items'), :'change_both');
SELECT is(totals(), '200,105', 'nor with a cursor');
CALL race(step(stride.paging_reader(:'unchanged', 'id'), 'DELETE FROM parent USING items i WHERE family = i.id'), :'change_both');
SELECT is(totals(), '200,105', 'nor does a statement');
CALL race(step(stride.cursor_reader(:'unchanged', 'id'), 'DELETE FROM parent USING items i WHERE family = i.id'), :'change_both');
SELECT is(totals(), '200,105', 'with either reader');

-- Each of these reads a row that another item writes.
CALL run_filled(step(stride.paging_reader('SELECT id + 2 AS id, n FROM t', 'id'), :'write'));
SELECT is(values_of_t(), '100,100,101,101,101,101', 'a paging reader does not see what the step wrote to later rows');
CALL run_filled(step(stride.paging_reader('SELECT id + 2 AS target, n FROM t'), :'write', 'SELECT item.target AS id, item.n'));
SELECT is(values_of_t(), '100,100,101,101,101,101', 'nor if the processor renames the key');
CALL run_filled(step(stride.paging_reader('SELECT a.id, b.n FROM t a JOIN t b ON b.id = a.id - 2', 'id'), :'write'));
SELECT is(values_of_t(), '100,100,101,101,101,101', 'nor through a self-join');
CALL run_filled(step(stride.paging_reader('SELECT id, (SELECT max(n) FROM t) AS n FROM t', 'id'), :'write'));
SELECT is(values_of_t(), '101,101,101,101,101,101', 'nor through a subquery');
CALL run_filled(step(stride.paging_reader('SELECT id, n_of(id - 2) AS n FROM t WHERE id > 2', 'id'), :'write'));
SELECT is(values_of_t(), '100,100,101,101,101,101', 'nor through a stable function');
CREATE FUNCTION late_n_of(row_id int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	IF row_id < 1 THEN
		RETURN 0;
	END IF;
	RETURN (SELECT n FROM t WHERE id = row_id);
END $$;
CALL run_filled(step(stride.paging_reader('SELECT id, late_n_of(id - 2) AS n FROM t WHERE id > 2', 'id'), :'write'));
SELECT is(values_of_t(), '100,100,101,101,101,101', 'nor through a volatile one');
ALTER FUNCTION late_n_of STABLE;
CALL run_filled(step(stride.paging_reader('SELECT id, late_n_of(id - 4) AS n FROM t', 'id'), :'write'));
SELECT is(values_of_t(), '1,1,1,1,101,101', 'nor if it reads nothing for the first chunk');
CREATE FUNCTION doubled(r t) RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
	-- The new value of t.n.
	RETURN (SELECT r.n * 2 FROM parent t LIMIT 1);
END $$;
CALL race(step(stride.cursor_reader('SELECT id, doubled(t) AS n FROM t'), :'write'), :'add_five');
SELECT is(values_of_t(), '201,201,211,201,201,201', 'a function that only mentions the table is not taken to read it');
CREATE FUNCTION hidden_read(int) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN late_n_of($1); END';
CALL run_filled(step(stride.paging_reader('SELECT id, hidden_read(id - 4) AS n FROM t', 'id'), :'write'));
SELECT is(outcome() || ' ' || values_of_t(), 'FAILED ST010 read=2 write=2 1,1,100,100,100,100',
	'a read that could not be foreseen fails the step');
CALL run_filled(step(stride.paging_reader($$SELECT id FROM t a WHERE id < 3 OR EXISTS (SELECT FROM t b WHERE b.id = a.id - 2 AND b.n = 0)$$, 'id'),
	'UPDATE t SET n = 0 WHERE id IN (SELECT id FROM items)'));
SELECT is(values_of_t(), '0,0,100,100,100,100', 'a row that qualifies only through the step''s writes is left out');
SELECT throws_like($$SELECT start(step(stride.cursor_reader('SELECT id, n FROM t', 'id'),
	'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id', 'SELECT item.id + 2 AS id, item.n'))$$,
	'%cannot keep the step from reading its own changes%', 'a key that the processor computes is refused');
SELECT throws_like($$SELECT start(step(stride.paging_reader('SELECT id, n FROM t', 'id'),
	'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id + 2'))$$,
	'%cannot keep the step from reading its own changes%', 'and one that the writer computes');

\set own_parent 'SELECT id AS k, 3 AS id, (SELECT n FROM t p WHERE p.id = 3) AS n FROM t WHERE id IN (1, 3, 5)'
CALL race(stride.chunk('s', stride.paging_reader(:'own_parent', 'k'), stride.sql_writer(:'write'), chunk_size => 1, lock_timeout => '0'),
	:'add_five');
SELECT is(n_of(3), 108, 'items that read the row they write see every change to it');

CALL race(step(stride.paging_reader('SELECT id, n + (SELECT max(n) FROM t) AS n FROM t', 'id'), :'write'), :'add_five');
SELECT is(outcome() || ' ' || values_of_t(), 'FAILED 23S01 read=2 write=2 201,201,105,100,100,100',
	'an item is not computed again from what the step has written to other rows');
CALL race(step(stride.paging_reader('SELECT id, n_of(id) AS n, now() AS at, random() FROM t', 'id'), :'write'), :'add_five');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'but it is from its own row');

-- The step has written rows 1 and 2 when it finds that the application has changed row 3.
CREATE PROCEDURE race_by_item(reader text, change text, processor text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	CALL race(step(stride.paging_reader(reader, 'k'), 'UPDATE t SET n = i.v + 1 FROM items i WHERE t.id = i.target', processor) ||
			  '{"chunk_size": 1}', change);
END $$;
CREATE FUNCTION third() RETURNS text LANGUAGE sql RETURN split_part(outcome(), ' read', 1) || ' ' || n_of(3);
CREATE FUNCTION unchanged_rows() RETURNS bigint STABLE LANGUAGE plpgsql AS
	'BEGIN RETURN (SELECT count(*) FROM t WHERE n = 100 AND id < 3); END';
CREATE FUNCTION row_of(int) RETURNS SETOF t STABLE LANGUAGE sql AS 'SELECT * FROM t WHERE id = $1';

CALL race_by_item('SELECT id AS k, id AS target, n + (SELECT min(n) FROM t WHERE id < 3) AS v FROM t', :'add_five');
SELECT is(third(), 'FAILED 23S01 105', 'a lone item does not take up the step''s writes through a subquery');
CALL race_by_item('SELECT id AS k, id AS target, n + n_of(1) AS v FROM t', :'add_five');
SELECT is(third(), 'FAILED 23S01 105', 'nor through a function');
CALL race_by_item('SELECT id AS k, id AS target, n + unchanged_rows() AS v FROM t', :'add_five');
SELECT is(third(), 'FAILED 23S01 105', 'nor through rows that a function no longer finds');
CALL race_by_item('SELECT t.id AS k, t.id AS target, t.n + r.n AS v FROM t, row_of(1) r', :'add_five');
SELECT is(third(), 'FAILED 23S01 105', 'nor through a function in FROM');
CALL race_by_item('SELECT a.id AS k, a.id AS target, b.n AS v FROM t a JOIN t b ON b.id = a.id - 1', :'add_five');
SELECT is(third(), 'FAILED 23S01 105', 'nor through a join');
CALL race_by_item('SELECT id AS k, id + 1 AS target, n AS v FROM t', :'add_five');
SELECT is(third(), 'FAILED 23S01 105', 'nor through its source row');
CALL race_by_item('SELECT id AS k, id + 1 AS target, n, 0 AS v FROM t', :'add_five', 'SELECT item.* WHERE item.n > 0');
SELECT is(third(), 'FAILED 23S01 105', 'even if only the processor looks at that');

CALL race(step(stride.paging_reader('SELECT id, family, n_of(id) AS n FROM t', 'id'), :'write'),
	:'add_five' || '; UPDATE t SET family = 9 WHERE id = 4');
SELECT is(values_of_t(), '101,101,106,101,101,101', 'a change to another item''s row does not keep an item from being computed again');
\set siblings 'SELECT id AS k, id - 1 AS target, n, (SELECT n FROM t o WHERE o.id = t.id - 1) AS v FROM t WHERE id % 2 = 0'
CALL race_by_item(:'siblings', 'UPDATE t SET n = n + 5 WHERE id IN (3, 4)');
SELECT is(third(), 'COMPLETED 106', 'nor does one to a value that nothing uses');
CALL race_by_item(:'siblings', 'UPDATE t SET n = n + 5 WHERE id IN (3, 4)', 'SELECT * FROM (SELECT item.*) p WHERE p.k > 0');
SELECT is(third(), 'COMPLETED 106', 'or that a processor only passes on');

\set shifted 'SELECT id + 2 AS id, n FROM t'
CALL fill();
CALL run(step(stride.cursor_reader(:'shifted', 'id'), :'write'));
SELECT is(values_of_t(), '100,100,101,101,101,101', 'a cursor does not see what the step wrote to later rows');
CALL race(step(stride.cursor_reader(:'shifted', 'id'), :'write'), :'add_five');
SELECT is(outcome() || ' ' || n_of(3), 'FAILED 23S01 105', 'and an item that it cannot compute again is not written');

CALL fill();
CALL run(step(stride.cursor_reader('SELECT id, k FROM t, generate_series(1, 2) k WHERE n = 100', 'k, id'),
	'UPDATE t SET n = n + 1 FROM items i WHERE t.id = i.id'));
SELECT is(values_of_t(), '102,102,102,102,102,102', 'nor does one item of a row take the others away');

CALL fill();
CALL run(step(stride.paging_reader('SELECT id, n FROM t', 'id'), 'INSERT INTO t (id, n) SELECT id * 2 + 5, 0 FROM items'));
SELECT is(outcome(), 'COMPLETED read=6 write=6', 'rows that the step inserts into its source are not read');
CALL fill();
CALL run(step(stride.paging_reader('SELECT id, n FROM t', 'n, id'), :'write'));
SELECT is(values_of_t(), '101,101,101,101,101,101', 'nor is a row whose key it has changed');

CREATE FUNCTION sum_into_parent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	UPDATE parent p SET total = (SELECT sum(n) FROM t WHERE t.family = p.family) WHERE family = NEW.family;
	RETURN NULL;
END $$;
CREATE TRIGGER summing AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION sum_into_parent();
CREATE VIEW wrong_totals AS
SELECT family FROM parent p WHERE total <> (SELECT sum(n) FROM t WHERE t.family = p.family);

CALL race(stride.dml('s', 'INSERT INTO t SELECT 6 + family, family, 1 FROM parent WHERE family > 0', lock_timeout => '0'),
	:'add_five');
SELECT is(list('SELECT total FROM parent ORDER BY family'), '200,206,201', 'a trigger that sums into a parent');
CALL fill();
INSERT INTO t SELECT id, id % 3, 1 FROM generate_series(7, 900) id;
CALL run(stride.dml('s', 'UPDATE t SET n = n + 1', workers => 3, chunk_size => 20));
SELECT is(outcome() || ' ' || list('TABLE wrong_totals'), 'COMPLETED read=900 write=900 ', 'also with several workers');

SELECT * FROM finish();
