-- Items that were computed when the step began: corrections, restarts, and the check of the rows that they overwrite.
\ir ../lib/steps.sql
SELECT no_plan();
SET client_min_messages = error;

CREATE TABLE t (id int PRIMARY KEY, family int, n int, at timestamptz);
CREATE INDEX ON t (family);
CREATE TABLE parent (family int PRIMARY KEY, total bigint CHECK (total < 1000), seen int, updated_at timestamptz);
CREATE PROCEDURE fill() LANGUAGE sql AS $$
	TRUNCATE t, parent;
	INSERT INTO t SELECT id, (id - 1) / 2, 100, timestamptz '2020-01-01 10:00' + (id - 1) / 2 * interval '1 day'
	FROM generate_series(1, 6) id;
	INSERT INTO parent SELECT family, 0 FROM t GROUP BY 1
$$;
CREATE FUNCTION values_of_t() RETURNS text LANGUAGE sql RETURN list('SELECT n FROM t ORDER BY id');
CREATE FUNCTION totals() RETURNS text LANGUAGE sql RETURN list('SELECT total FROM parent ORDER BY family');
CREATE FUNCTION status() RETURNS text LANGUAGE sql RETURN (SELECT concat_ws(' ', status, error_sqlstate) FROM last_step);

-- "after" runs at the end of each chunk.
CREATE FUNCTION step(reader jsonb, writer text, after text DEFAULT NULL, skip_limit int DEFAULT NULL) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', reader, stride.sql_writer(writer, assert_updates => false), chunk_size => 1, skip_limit => skip_limit,
					listeners => CASE WHEN after IS NOT NULL THEN jsonb_build_object('after_chunk', after) END);
\set stop 'SELECT stop_here()'
\set sums 'SELECT family, sum(n) FROM t GROUP BY 1 ORDER BY 1'
\set write_sum 'UPDATE parent p SET total = i.sum FROM items i WHERE p.family = i.family'
\set write 'UPDATE t SET n = i.v + 1 FROM items i WHERE t.id = i.id'

-- A restart runs a cursor's query again.
CREATE PROCEDURE fail_and_mend(step jsonb) LANGUAGE plpgsql AS $$
BEGIN
	CALL fill();
	UPDATE t SET n = 5000 WHERE id = 3;
	CALL run(step);
	UPDATE t SET n = 101 WHERE id = 3;
	CALL restart();
END $$;
CALL fail_and_mend(step(stride.cursor_reader(:'sums', 'family'), :'write_sum'));
SELECT is(totals(), '200,201,200', 'a restart sees data that was corrected');
CALL fail_and_mend(step(stride.cursor_reader(:'sums'), :'write_sum'));
SELECT is(totals(), '200,201,200', 'also without a key');

CALL fill();
CALL run(step(stride.cursor_reader(:'sums', 'family'), :'write_sum', :'stop'));
CALL restart(step(stride.cursor_reader('SELECT family, sum(2 * n) FROM t GROUP BY 1', 'family'),
	'UPDATE parent p SET total = i.sum, seen = i.sum FROM items i WHERE p.family = i.family'));
SELECT is(totals(), '200,400,400', 'and a corrected reader and writer');

-- Values that had to be stored cannot be corrected.
CALL fill();
CALL run(step(stride.paging_reader('SELECT id, (SELECT max(n) FROM t) AS v FROM t', 'id'), :'write', :'stop'));
CALL restart(step(stride.paging_reader('select x.id, (select max(n) from t) v from t x', 'id'), :'write', :'stop'));
SELECT is(status() || ' ' || values_of_t(), 'STOPPED 101,101,100,100,100,100', 'a reader that is only spelled otherwise goes on');
CALL restart(step(stride.paging_reader('SELECT id, 2 * (SELECT max(n) FROM t) AS v FROM t', 'id'), :'write'));
SELECT is(status() || ' ' || values_of_t(), 'FAILED ST010 101,101,100,100,100,100', 'one that would compute other values does not');
SELECT stride.trust_checkpoint(id) FROM last_job;
CALL restart();
SELECT is(values_of_t(), '101,101,101,101,101,101', 'unless the stored ones are trusted');

CALL fill();
CALL run(stride.dml('s', 'UPDATE t SET n = 1 + (SELECT max(n) FROM t)', chunk_size => 1, listeners => '{"after_chunk": "SELECT stop_here()"}'));
CALL restart(stride.dml('s', 'UPDATE t SET n = 1 + (SELECT min(n) - 50 FROM t)'));
SELECT is(status(), 'FAILED ST010', 'nor does a statement whose stored subquery has changed');
CALL restart(stride.dml('s', 'UPDATE t x SET n = 2 + (SELECT max(n) FROM t) WHERE id < 6'));
SELECT is(values_of_t(), '101,102,102,102,102,100', 'while its other parts can be corrected');

CALL fill();
CALL run(step(stride.paging_reader('SELECT a.*, b.n AS v FROM t a JOIN t b ON b.id = a.id - 2', 'id'), :'write', :'stop'));
ALTER TABLE t ADD memo text;
CALL restart_while_stopped();
SELECT is(values_of_t(), '100,100,101,101,101,101', 'stored values of a join outlast a column added under "*"');

CREATE TABLE copy (LIKE t INCLUDING ALL);
CALL run(stride.chunk('s', stride.cursor_reader('TABLE t', 'id'), stride.table_writer('copy', on_conflict => 'update'),
	chunk_size => 2, listeners => '{"after_chunk": "SELECT stop_here()"}'));
ALTER TABLE t ADD added int DEFAULT 1;
ALTER TABLE copy ADD added int;
CALL restart_while_stopped();
SELECT is(list('SELECT added FROM copy ORDER BY id'), 'null,null,1,1,1,1', 'a cursor copies a column that both tables have gained');

CALL fill();
CALL run(step(stride.paging_reader('SELECT a.id, b.n AS v FROM t a JOIN t b ON b.id = a.id - 2 WHERE b.n = 100', 'id'), :'write'));
SELECT is(values_of_t(), '100,100,101,101,101,101', 'the step''s own writes take no stored item away');

-- The step's own writes are not another session's.
CALL fill();
CALL run(step(stride.cursor_reader('SELECT family, sum(n), max(id) FROM t GROUP BY family, id ORDER BY id'),
	'UPDATE parent p SET total = total + i.sum, seen = i.max FROM items i WHERE p.family = i.family'));
SELECT is(totals() || ' ' || list('SELECT seen FROM parent ORDER BY family'), '200,200,200 2,4,6', 'several items may write one row');

-- In these the listener stands for another session, which changes the last family after the reader has run.
\set change 'UPDATE t SET n = 105 WHERE id = 6;'
CALL fill();
CALL run(step(stride.cursor_reader(:'sums', materialize => true),
	'UPDATE parent p SET total = total + i.sum, updated_at = now() FROM items i WHERE p.family = i.family',
	$$UPDATE parent SET updated_at = '2020-01-01' WHERE family = 2$$));
SELECT is(totals(), '200,200,200', 'a value that does not come from the item cannot be outdated');

CREATE TABLE by_name (family text PRIMARY KEY, total bigint);
CALL run(step(stride.cursor_reader(:'sums'), 'INSERT INTO by_name TABLE items ON CONFLICT (family) DO UPDATE SET total = excluded.total',
	:'change' || $$INSERT INTO by_name VALUES ('2', 205) ON CONFLICT DO NOTHING$$));
SELECT is(list('SELECT total FROM by_name ORDER BY family'), '200,200,205', 'the key may have another type than its column');

CALL fill();
CREATE TABLE by_day (day date PRIMARY KEY, total bigint);
CALL run(step(stride.cursor_reader('SELECT at, sum(n) FROM t GROUP BY 1', 'at'),
	'INSERT INTO by_day TABLE items ON CONFLICT (day) DO UPDATE SET total = excluded.total',
	:'change' || $$INSERT INTO by_day VALUES ('2020-01-03', 205) ON CONFLICT DO NOTHING$$));
SELECT is(list('SELECT total FROM by_day ORDER BY day'), '200,200,205', 'also one that the insert truncates');

CREATE TABLE daily (day int, family int, total bigint, PRIMARY KEY (day, family));
CREATE PROCEDURE run_for_day(materialize boolean, after text) LANGUAGE plpgsql AS $$
BEGIN
	CALL fill();
	TRUNCATE daily;
	PERFORM stride.define_job('daily', params => 'day int', steps => ARRAY[
		step(stride.cursor_reader('SELECT family, sum(n) FROM t GROUP BY 1', 'family', materialize),
			 'INSERT INTO daily SELECT params.day - 1, * FROM items ON CONFLICT (day, family) DO UPDATE SET total = excluded.total', after)]);
	CALL await(stride.start_next('daily', '{"day": 8}', again => true));
END $$;
CALL run_for_day(false, :'change' || 'INSERT INTO daily VALUES (7, 2, 205) ON CONFLICT DO NOTHING');
SELECT is(list('SELECT total FROM daily ORDER BY family'), '200,200,205', 'a parameter may be part of the key');
CALL run_for_day(true, 'INSERT INTO daily VALUES (6, 2, 1) ON CONFLICT DO NOTHING');
SELECT is(status(), 'COMPLETED', 'and rows with another value of it do not matter');

CREATE TABLE account (tenant int, email text, n int);
INSERT INTO account SELECT 1, 'A' || family, 0 FROM parent;
CALL run(step(stride.cursor_reader($$SELECT 1 AS tenant, 'a' || family AS email, sum(n) FROM t GROUP BY family$$, materialize => true),
	'UPDATE account a SET n = i.sum FROM items i WHERE a.tenant = i.tenant AND lower(a.email) = i.email',
	$$INSERT INTO account VALUES (1, 'other', 1)$$));
SELECT is(status(), 'COMPLETED', 'nor do rows that share only part of what the writer joins on');

CALL fill();
CREATE TABLE large AS SELECT id, id % 1000 AS rare, 1 AS n FROM generate_series(1, 3000) id;
ALTER TABLE large ADD PRIMARY KEY (id);
CREATE INDEX ON large (rare);
ANALYZE large;
TRUNCATE copy;
CALL run(step(stride.paging_reader('SELECT id, n FROM large WHERE rare = 1'),
	'INSERT INTO copy (id, n) TABLE items ON CONFLICT (id) DO UPDATE SET n = excluded.n', :'stop'));
DELETE FROM large WHERE id = 1;
CALL restart_while_stopped();
SELECT is(list('SELECT id FROM copy ORDER BY id'), '1,1001,2001', 'a paging reader that runs once still resumes by its primary key');

CALL fill();
UPDATE t SET n = 5000 WHERE id = 3;
CALL run(step(stride.cursor_reader(:'sums'), :'write_sum', skip_limit => 1));
UPDATE t SET n = 105 WHERE id = 3;
UPDATE parent SET total = 205 WHERE family = 1;
ALTER TABLE parent DROP CONSTRAINT parent_total_check;
SELECT stride.replay_skipped(id) AS replay FROM last_job \gset
CALL await(:replay);
SELECT is(status() || ' ' || totals(), 'COMPLETED 200,205,200', 'a replayed item does not overwrite a later total');

-- What a function reads shows only once it is called, here after chunks that changed nothing.
CREATE FUNCTION n_of(row_id int) RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
	RETURN (SELECT n FROM t WHERE id = row_id);
END $$;
\set shift 'UPDATE t SET n = n_of(id - 1) + 1 WHERE at IS NOT NULL AND id > 1'
\set leave_out 'UPDATE t SET at = NULL WHERE id < 4'
CALL fill();
CALL run(stride.dml('s', :'shift', chunk_size => 1, listeners => jsonb_build_object('before_chunk', :'leave_out')));
SELECT is(outcome() || ' ' || values_of_t(), 'COMPLETED read=3 write=3 100,100,100,101,101,101', 'a step that has only filtered starts over');
CALL fill();
CALL run(stride.dml('s', :'shift', chunk_size => 1, listeners => jsonb_build_object('before_chunk', :'leave_out', 'after_chunk', :'stop')));
CALL restart_while_stopped();
SELECT is(status() || ' ' || values_of_t() || ' ' || (SELECT sum(read_count) FROM attempts), 'COMPLETED 100,100,100,101,101,101 3',
	'also in a later attempt, and counts each row once');

CREATE TABLE fired (at timestamptz);
CREATE FUNCTION note_firing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO fired VALUES (now()); RETURN NULL; END';
CALL fill();
CREATE TRIGGER noting AFTER UPDATE OF n ON t EXECUTE FUNCTION note_firing();
CALL run(stride.dml('s', :'shift', chunk_size => 1, listeners => jsonb_build_object('before_chunk', :'leave_out')));
SELECT is(status(), 'FAILED ST010', 'but not once a trigger has written');

SELECT * FROM finish();
