-- Running statements in ranges: counts, skips, the clock, and sending one again.
SELECT no_plan();
SET client_min_messages = error;

CREATE TABLE t (id int PRIMARY KEY, g int, v int CHECK (v < 1000), seen timestamptz);
CREATE TABLE log (id int, at timestamptz DEFAULT now());
INSERT INTO t SELECT n, n % 10, 0 FROM generate_series(1, 100) n;

CREATE VIEW last_step AS SELECT * FROM stride.step_executions ORDER BY id DESC LIMIT 1;
CREATE VIEW last_counts AS
	SELECT ARRAY[read_count, write_count, filter_count, write_skip_count]::int[] AS n FROM last_step;

CALL stride.run_dml('UPDATE t SET v = v + 1 WHERE g < 3 OR g = 9 -- a comment', chunk_size => 10);
SELECT is((SELECT sum(v) FROM t), 40::bigint, 'each matching row is changed once');
SELECT is(n, '{100,40,60,0}', 'rows in range are read, and those not changed are filtered') FROM last_counts;
SELECT cmp_ok(commit_count, '>=', 10::bigint, 'chunks are bounded by rows scanned') FROM last_step;

CALL stride.run_dml('UPDATE t SET v = v + 1 WHERE g < 3 OR g = 9 -- a comment');
SELECT is((SELECT sum(v) FROM t), 80::bigint, 'a completed statement runs again');
SELECT is((SELECT count(*) FROM stride.jobs), 1::bigint, 'as the same job');

-- Skips.
UPDATE t SET v = CASE WHEN id IN (1, 17, 18, 100) THEN 999 ELSE 0 END;
CALL stride.run_dml('UPDATE t SET v = v + 1', chunk_size => 30, skip_limit => 4);
SELECT is((SELECT count(*) FROM t WHERE v = 1), 96::bigint, 'the rows around bad ones are changed once');
SELECT is(n, '{100,96,0,4}', 'bad rows count as skipped') FROM last_counts;
SELECT results_eq($$SELECT (item ->> 'id')::int FROM stride.skipped_items ORDER BY 1$$, ARRAY[1, 17, 18, 100],
	'and are recorded by key');

UPDATE t SET v = CASE WHEN id = 17 THEN 999 ELSE 0 END;
CALL stride.run_dml('UPDATE t SET v = v + 2', key => 'g', chunk_size => 25, skip_limit => 10);
SELECT results_eq('SELECT g, count(*)::int FROM t WHERE v <> 2 GROUP BY g', 'VALUES (7, 10)',
	'rows of one key are skipped together');

SELECT stride.start_dml('UPDATE t SET v = 1 / 0', skip_limit => 1000) AS id \gset
SELECT is(final_status(:id), 'FAILED', 'an error that belongs to no row is not skipped');

-- Sending it again.
UPDATE t SET v = CASE WHEN id = 55 THEN 999 ELSE 0 END;
SELECT stride.start_dml('UPDATE t SET v = v + 3', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a bad row fails the statement');
SELECT is((SELECT count(*) FROM t WHERE v = 3), 50::bigint, 'earlier chunks stay');
CALL stride.run_dml('UPDATE t SET v = v + 3', skip_limit => 1);
SELECT is((SELECT count(*) FROM t WHERE v = 3), 99::bigint, 'sent again, it resumes with the new options');

CREATE TABLE gate AS SELECT true AS closed;
SELECT stride.start_dml('UPDATE t SET v = 4', pause_while => 'SELECT closed FROM gate') AS id \gset
SELECT wait_until($$SELECT count(*) > 0 FROM stride.progress WHERE waiting_for LIKE '%pause%'$$);
SELECT is(stride.start_dml(E' UPDATE t SET v = 4;\n'), :id::bigint, 'sent again while it runs, it attaches');
SELECT stride.stop_job(:id);
SELECT is(final_status(:id), 'STOPPED');
SELECT stride.start_dml('UPDATE t SET v = 4') AS resumed \gset
SELECT is(final_status(:resumed), 'COMPLETED', 'a stopped one resumes');
SELECT is(count(DISTINCT instance_id), 1::bigint, 'as the same instance')
FROM stride.job_executions WHERE id IN (:id, :resumed);

CREATE SCHEMA other;
CREATE TABLE other.t (LIKE t INCLUDING ALL);
INSERT INTO other.t VALUES (1, 1, 1);
SET search_path = other, public;
CALL stride.run_dml('UPDATE t SET v = 4');
RESET search_path;
SELECT is((SELECT v FROM other.t), 4, 'another search path names another table');
SELECT isnt(s.job_name, e.job_name, 'and makes another job') FROM last_step s, stride.job_executions e WHERE e.id = :id;

BEGIN;
SELECT stride.start_dml('DELETE FROM t') AS id \gset
ROLLBACK;
SELECT is_empty('SELECT FROM stride.job_executions WHERE id = ' || :id, 'a rollback starts nothing');
SELECT throws_ok($$SELECT stride.start_dml(NULL)$$, '22004', NULL, 'a null statement is an error');

-- The clock.
CREATE FUNCTION stamp() RETURNS timestamptz LANGUAGE plpgsql AS 'BEGIN RETURN current_timestamp; END';
UPDATE t SET v = CASE WHEN id = 55 THEN 0 ELSE 1 END;
SELECT stride.start_dml($$UPDATE t SET seen = CASE id % 3 WHEN 0 THEN now() WHEN 1 THEN stamp() ELSE 'now' END, g = 1 / v$$,
	chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED');
UPDATE t SET v = 1;
SELECT stride.restart_job(:id) AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT results_eq('SELECT count(seen)::int, count(DISTINCT seen)::int FROM t', 'VALUES (100, 1)',
	'now() is the same in all chunks, functions and restarts');
CALL stride.run_dml('INSERT INTO log (id) SELECT id FROM t', chunk_size => 10, workers => 2);
SELECT results_eq('SELECT count(*)::int, count(DISTINCT at)::int FROM log', 'VALUES (100, 1)', 'and in defaults');
SELECT cmp_ok((SELECT min(at) FROM log), '>', (SELECT max(seen) FROM t), 'a new instance has a new time');

-- Functions that read the target.
CREATE FUNCTION least_v() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(v) FROM t); END';
CREATE FUNCTION low_ids() RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT min(id) FROM t GROUP BY g';
SELECT stride.start_dml('UPDATE t SET v = v - least_v()', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a function may not read what the statement changes');
SELECT stride.start_dml('DELETE FROM t WHERE id IN (SELECT * FROM low_ids())', chunk_size => 1) AS inlined \gset
SELECT is(final_status(:inlined), 'FAILED', 'even if it is inlined');
SELECT results_eq('SELECT DISTINCT error_sqlstate FROM stride.job_executions WHERE id >= ' || :id, ARRAY['0A000']);
SELECT is((SELECT sum(v) FROM t), 100::bigint, 'nothing was changed');
CALL stride.run_dml('UPDATE t SET g = least_v() + 6', chunk_size => 10);
SELECT is((SELECT sum(g) FROM t), 700::bigint, 'it may read other columns');
ALTER TABLE t ADD twice int GENERATED ALWAYS AS (v * 2) STORED;
CREATE FUNCTION least_twice() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(twice) FROM t); END';
SELECT stride.start_dml('UPDATE t SET v = v - least_twice()', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT is(error_sqlstate, '0A000', 'unless they are generated from a changed one') FROM last_step;
ALTER TABLE t DROP twice;

-- Triggers.
CREATE TABLE tally AS SELECT 0 AS changes, 7 AS factor;
CREATE FUNCTION count_change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE tally SET changes = changes + 1; RETURN NEW; END';
CREATE TRIGGER count_change AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION count_change();
SELECT stride.start_dml('UPDATE t SET g = changes FROM tally', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT alike(error_message, '%triggers or functions write to "tally"', 'a trigger may not write what the statement looks up')
FROM stride.job_executions WHERE id = :id;
CALL stride.run_dml('UPDATE t SET g = factor FROM tally', chunk_size => 10);
SELECT is((SELECT changes FROM tally), 100, 'it may write other columns');
DROP TRIGGER count_change ON t;

CREATE TABLE part (id int REFERENCES t ON DELETE CASCADE);
INSERT INTO t VALUES (101);
INSERT INTO part VALUES (101);
CREATE FUNCTION first_part() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(id) FROM part); END';
SELECT stride.start_dml('DELETE FROM t WHERE id = first_part()') AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT alike(error_message, '%reads what it writes to "part"', 'a function may not read what a foreign key deletes') FROM last_step;
CALL stride.run_dml('DELETE FROM t WHERE id IN (TABLE part)');
SELECT is_empty('TABLE part', 'but the statement may join along that key');

CREATE VIEW ranked AS SELECT id, v, max(v) OVER () AS top FROM t;
CREATE FUNCTION write_through() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET v = NEW.v WHERE id = OLD.id; RETURN NEW; END';
CREATE TRIGGER write_through INSTEAD OF UPDATE ON ranked FOR EACH ROW EXECUTE FUNCTION write_through();
SELECT stride.start_dml('UPDATE ranked SET v = v + top', key => 'id', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT alike(error_message, '%triggers or functions write to "t"', 'a view that reads across rows may not be written through') FROM last_step;

CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.g := OLD.g + 1; RETURN NEW; END';
UPDATE t SET g = id;
CREATE TRIGGER bump BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION bump();
SELECT stride.start_dml('UPDATE t SET v = v + 10', key => 'g', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a trigger may not move the key');
CALL stride.run_dml('UPDATE t SET v = v + 10', chunk_size => 10);
SELECT is((SELECT sum(v) FROM t), 1100::bigint, 'as nothing was done, another key can be tried');

-- In a job, with parameters and a table that an earlier step makes.
SELECT stride.define_job('archive', params => 'below int', steps => ARRAY[
	stride.tasklet('create', 'CREATE TABLE archive (LIKE t)'),
	stride.dml('move', 'WITH gone AS (DELETE FROM t WHERE id < params.below RETURNING *) INSERT INTO archive TABLE gone',
			   chunk_size => 7)]);
CALL stride.run_job('archive', '{"below": 31}');
SELECT results_eq('SELECT (SELECT count(*) FROM t)::int, (SELECT count(*) FROM archive)::int', 'VALUES (70, 30)',
	'rows move from one table to another');

CREATE TABLE nothing (id uuid PRIMARY KEY);
CALL stride.run_dml('DELETE FROM nothing', workers => 3);
SELECT is(n, '{0,0,0,0}', 'an empty table completes') FROM last_counts;

SELECT * FROM finish();
