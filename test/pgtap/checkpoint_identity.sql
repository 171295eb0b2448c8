-- A checkpoint is used only while the tables that it stands for are the same ones.
SELECT no_plan();
SET client_min_messages = warning;

-- A job fails after 50 rows while "broken" has a row, and pauses after 30 rows while "paused" has one.
CREATE TABLE broken ();
CREATE TABLE paused ();
CREATE FUNCTION fill(name text, first int DEFAULT 1) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('INSERT INTO %I (id, n) SELECT id, id + $1 FROM generate_series($1, $1 + 99) id', name) USING first;
END $$;

CREATE PROCEDURE reset(partitioned boolean DEFAULT false) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM stride.drop_job(name) FROM stride.jobs;
	DROP TABLE IF EXISTS src, dst, rate, fresh;
	IF partitioned THEN
		CREATE TABLE src (id int PRIMARY KEY, n int, done int DEFAULT 0) PARTITION BY RANGE (id);
		CREATE TABLE src_low PARTITION OF src FOR VALUES FROM (1) TO (21);
		CREATE TABLE src_high PARTITION OF src FOR VALUES FROM (21) TO (201);
	ELSE
		CREATE TABLE src (id int PRIMARY KEY, n int, done int DEFAULT 0);
	END IF;
	CREATE TABLE dst (id int, n int);
	CREATE TABLE rate (id int PRIMARY KEY, n int);
	PERFORM fill('src'), fill('rate');
	DELETE FROM broken;
	DELETE FROM paused;
END $$;

CREATE FUNCTION listeners(fail_after int DEFAULT 50) RETURNS jsonb
RETURN jsonb_build_object('after_chunk', format(
	'SELECT 1 / (count(*) - 1) FROM broken WHERE (SELECT count(*) FROM dst) + (SELECT sum(done) FROM src) > %s', fail_after));

\set pause '''SELECT EXISTS (TABLE paused) AND (SELECT count(*) FROM dst) + (SELECT sum(done) FROM src) >= 30'''

CREATE FUNCTION define_copy(reader jsonb DEFAULT stride.paging_reader('TABLE src', 'id'), fail_after int DEFAULT 50) RETURNS void
BEGIN ATOMIC
	SELECT stride.define_job('copy', ARRAY[stride.chunk('s', reader, stride.sql_writer('INSERT INTO dst SELECT id, n FROM items'),
		processor => 'SELECT item.*', chunk_size => 10, listeners => listeners(fail_after), pause_while => :pause)]);
END;

CREATE FUNCTION send(statement text) RETURNS bigint
RETURN stride.start_dml(statement, chunk_size => 10, listeners => listeners(), pause_while => :pause);

CREATE VIEW newest AS SELECT * FROM stride.job_executions ORDER BY id DESC LIMIT 1;

-- Runs the query that launches a job, which fails half way, and takes the cause away.
CREATE PROCEDURE fail_half_way(launch text DEFAULT $$SELECT stride.start_job('copy')$$) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO broken DEFAULT VALUES;
	EXECUTE launch;
	COMMIT;
	PERFORM final_status(id) FROM newest;
	ASSERT (SELECT error_sqlstate FROM newest) = '22012';
	DELETE FROM broken;
END $$;

CREATE PROCEDURE pause_early(launch text DEFAULT $$SELECT stride.start_job('copy')$$) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO paused DEFAULT VALUES;
	EXECUTE launch;
	COMMIT;
	PERFORM wait_until($q$SELECT EXISTS (SELECT FROM stride.progress WHERE waiting_for = 'pause_while')$q$);
END $$;

CREATE PROCEDURE restart() BEGIN ATOMIC SELECT stride.restart_job(id) FROM newest; END;

-- How the newest execution ends, and what has been done.
CREATE FUNCTION outcome() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM final_status(id) FROM newest;
	RETURN concat_ws(', ',
		(SELECT CASE error_sqlstate WHEN 'ST010' THEN regexp_replace(error_message, '^cannot go on with the step, since ', '')
				ELSE concat_ws(' ', status, error_message) END FROM newest),
		(SELECT format('%s copies of %s rows', count(*), count(DISTINCT id)) FROM dst HAVING count(*) > 0),
		(SELECT format('%s updates of %s rows', sum(done), count(*)) FROM src WHERE done > 0 HAVING count(*) > 0));
END $$;

\set copied '''COMPLETED, 100 copies of 100 rows'''
\set updated '''COMPLETED, 100 updates of 100 rows'''
\set copy_statement '$$SELECT send(''INSERT INTO dst SELECT id, n FROM src'')$$'
\set update_statement '$$SELECT send(''UPDATE src SET done = done + 1'')$$'
\set join_statement '$$SELECT send(''UPDATE src SET done = done + 1 FROM rate WHERE rate.id = src.id'')$$'

-- Tables that are no longer the same

CALL reset(); SELECT define_copy(); CALL fail_half_way();
TRUNCATE dst;
CALL restart();
SELECT is(outcome(), 'table public.dst has been emptied', 'a truncated target fails the restart');
SELECT matches(error_hint, 'abandon_job.*trust_checkpoint', '... which says how to start over or go on') FROM newest;
SELECT stride.trust_checkpoint(id) FROM newest;
CALL restart();
SELECT is(outcome(), 'COMPLETED, 50 copies of 50 rows', '... and trust_checkpoint does the rest');

CALL reset(); CALL fail_half_way(:copy_statement);
DROP TABLE dst; CREATE TABLE dst (id int, n int);
SELECT send('INSERT INTO dst SELECT id, n FROM src');
SELECT is(outcome(), 'table public.dst has been replaced by another table', 'a recreated target fails a resent statement');
SELECT stride.abandon_job(id) FROM newest;
SELECT send('INSERT INTO dst SELECT id, n FROM src');
SELECT is(outcome(), :copied, '... which starts over once it is abandoned');

CALL reset(); SELECT define_copy(); CALL fail_half_way();
TRUNCATE src; SELECT fill('src', 101);
CALL restart();
SELECT is(outcome(), 'table public.src has been emptied and loaded again, 50 copies of 50 rows', 'a reloaded source');

CALL reset(); CALL fail_half_way(:update_statement);
BEGIN; TRUNCATE src; SELECT fill('src'); ALTER TABLE src ALTER n TYPE bigint; COMMIT;
CALL restart();
SELECT is(outcome(), 'table public.src has been emptied and loaded again', '... also with the same rows and a wider column');

CALL reset(); CALL fail_half_way($$SELECT send('WITH gone AS (DELETE FROM src RETURNING id, n) INSERT INTO dst TABLE gone')$$);
TRUNCATE src; SELECT fill('src', 2);
VACUUM FULL src;
CALL restart();
SELECT is(outcome(), 'table public.src has been emptied and loaded again, 50 copies of 50 rows', '... and under a purge, after VACUUM FULL');

CALL reset(); SELECT define_copy(); CALL fail_half_way();
DROP TABLE src; CREATE TABLE src (id int PRIMARY KEY, n int, done int DEFAULT 0); SELECT fill('src');
CALL restart();
SELECT is(outcome(), 'table public.src has been replaced by another table, 50 copies of 50 rows', 'a recreated source');

CALL reset(); CALL fail_half_way(:join_statement);
TRUNCATE rate; SELECT fill('rate');
CALL restart();
SELECT is(outcome(), 'table public.rate has been emptied and loaded again, 50 updates of 50 rows', 'a reloaded table that a statement joins');

CALL reset(); SELECT define_copy(stride.paging_reader('SELECT id, rate.n FROM src JOIN rate USING (id)', 'id')); CALL fail_half_way();
TRUNCATE rate; SELECT fill('rate');
CALL restart();
SELECT is(outcome(), 'table public.rate has been emptied and loaded again, 50 copies of 50 rows', '... or that a reader joins');

CALL reset(); SELECT define_copy(); CALL pause_early();
TRUNCATE src; SELECT fill('src'); DELETE FROM paused;
SELECT is(outcome(), 'table public.src has been emptied and loaded again, 30 copies of 30 rows', 'a reload under a running step');

CREATE FUNCTION mark_done(int) RETURNS void LANGUAGE plpgsql AS 'BEGIN UPDATE src SET done = done + 1 WHERE id = $1; END';
CREATE FUNCTION mark_rate(int, int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE rate SET n = $2 WHERE id = $1;
	INSERT INTO dst VALUES ($1, $2);
END $$;
CALL reset();
SELECT stride.define_job('copy', ARRAY[stride.chunk('s', stride.cursor_reader('TABLE src', 'id'),
	stride.sql_writer('SELECT mark_rate(id, n) FROM items'), chunk_size => 10, workers => 2, pause_while => :pause)]);
CALL pause_early();
BEGIN; TRUNCATE src; SELECT fill('src'); DELETE FROM paused; COMMIT;
SELECT alike(outcome(), 'table public.src has been emptied and loaded again%', 'also if workers share a cursor whose rows they read again');

-- A step that has committed nothing starts over

CALL reset(); SELECT define_copy(fail_after => 0); CALL fail_half_way();
TRUNCATE src; SELECT fill('src', 101);
CALL restart();
SELECT is(outcome(), :copied, 'a reload after a failure in the first chunk');

CALL reset();
SELECT stride.define_job('copy', ARRAY[stride.chunk('s', stride.cursor_reader('SELECT id FROM src', 'id', materialize => true),
	stride.sql_writer('SELECT mark_done(id) FROM items'), pause_while => 'SELECT EXISTS (TABLE paused)')]);
CALL pause_early();
BEGIN; TRUNCATE src; SELECT fill('src', 101); DELETE FROM paused; COMMIT;
SELECT is(outcome(), :updated, 'or before the first chunk shows that a function writes the source of a copy');

CALL reset(); SELECT define_copy(stride.paging_reader('SELECT * FROM src WHERE id <= 20', 'id'), 0); CALL fail_half_way();
SELECT define_copy();
CALL restart();
SELECT is(outcome(), :copied, 'a wider WHERE after one');

CALL reset(); SELECT define_copy(stride.paging_reader('SELECT * FROM src WHERE id > 5', 'id')); CALL fail_half_way();
SELECT define_copy();
CALL restart();
SELECT is(outcome(), 'its SQL now selects rows that it did not before, 50 copies of 50 rows', 'after a commit, that is refused');
SELECT define_copy(stride.paging_reader('SELECT * FROM src WHERE id > 5 AND id <> 99', 'id'));
CALL restart();
SELECT is(outcome(), 'COMPLETED, 94 copies of 94 rows', '... but a narrower one is not');

-- Tables that are still the same

CALL reset(); SELECT define_copy(); CALL fail_half_way();
VACUUM FULL src, dst;
CALL restart();
SELECT is(outcome(), :copied, 'VACUUM FULL of source and target');

CALL reset(); CALL fail_half_way(:join_statement);
CLUSTER src USING src_pkey; CLUSTER rate USING rate_pkey;
CALL restart();
SELECT is(outcome(), :updated, 'CLUSTER');

CALL reset(); CALL fail_half_way(:update_statement);
ALTER TABLE src ALTER n TYPE bigint;
ALTER TABLE src ALTER n SET NOT NULL;
CALL restart();
SELECT is(outcome(), :updated, 'a column that is widened, and then altered again');

CALL reset();
ALTER TABLE src ADD CHECK (id <> 5 OR done = 0);
SELECT stride.define_job('copy', ARRAY[stride.chunk('s', stride.paging_reader('SELECT id FROM src', 'id'),
	stride.sql_writer('UPDATE src SET done = done + 1 FROM items i WHERE src.id = i.id'),
	chunk_size => 10, skip_limit => 1, listeners => listeners(10))]);
CALL fail_half_way();
ALTER TABLE src ALTER n TYPE bigint;
CALL restart();
SELECT is(outcome(), 'COMPLETED, 99 updates of 99 rows', 'also after a skip, whose undone updates are no deletes');

CALL reset(partitioned => true); SELECT define_copy(); CALL fail_half_way();
DROP TABLE src_low;
CREATE TABLE src_next PARTITION OF src FOR VALUES FROM (201) TO (400);
CALL restart();
SELECT is(outcome(), :copied, 'partitions that come and go');

CALL reset(partitioned => true); SELECT define_copy(); CALL fail_half_way();
TRUNCATE src; SELECT fill('src');
CALL restart();
SELECT is(outcome(), 'table public.src has been emptied and loaded again, 50 copies of 50 rows', '... unlike a reload of them all');

CALL reset(); SELECT define_copy(stride.cursor_reader('SELECT * FROM src ORDER BY id')); CALL fail_half_way();
ALTER TABLE src ADD memo text DEFAULT 'new';
CALL restart();
SELECT is(outcome(), :copied, 'a column added to a cursor without a key');

-- DDL under a running step

CALL reset(); SELECT define_copy(); CALL pause_early();
ALTER TABLE src ADD memo text, ADD flag int DEFAULT 5; DELETE FROM paused;
SELECT is(outcome(), :copied, 'columns added under SELECT *');

CALL reset(); SELECT define_copy(); CALL pause_early();
ALTER TABLE src ALTER id TYPE bigint, ALTER n TYPE bigint; ALTER TABLE dst ALTER n TYPE bigint; DELETE FROM paused;
SELECT is(outcome(), :copied, 'widened columns, the key among them');

CALL reset(); SELECT define_copy(); CALL pause_early();
BEGIN;
CREATE TABLE fresh (id int PRIMARY KEY, n bigint, done int);
INSERT INTO fresh SELECT id, n + 500, done FROM src;
DROP TABLE src;
ALTER TABLE fresh RENAME TO src;
DELETE FROM paused;
COMMIT;
SELECT is(outcome(), 'table public.src has been replaced by another table, 30 copies of 30 rows',
		  'but not a table that differs only in a widened column');

CALL reset(); CALL pause_early(:join_statement);
BEGIN;
CREATE TABLE fresh (LIKE src INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE fresh_0 PARTITION OF fresh FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE fresh_1 PARTITION OF fresh FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO fresh TABLE src; DROP TABLE src; ALTER TABLE fresh RENAME TO src; DELETE FROM paused;
COMMIT;
SELECT is(outcome(), :updated, 'a table swapped for a partitioned copy');

CALL reset(partitioned => true); CALL pause_early(:join_statement);
BEGIN;
CREATE TABLE fresh (LIKE src INCLUDING ALL);
INSERT INTO fresh TABLE src; DROP TABLE src; ALTER TABLE fresh RENAME TO src; DELETE FROM paused;
COMMIT;
SELECT is(outcome(), :updated, '... and the reverse');

CALL reset(); SELECT define_copy(); CALL pause_early();
ALTER TABLE src DROP n; DELETE FROM paused;
SELECT is(outcome(), 'FAILED column "n" does not exist, 30 copies of 30 rows', 'a column that the job needs is dropped');

SELECT * FROM finish();
