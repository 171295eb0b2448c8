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

-- The time that chooses rows is the launch's, and the time that is written is that of the write.
CREATE FUNCTION stamp() RETURNS timestamptz STABLE LANGUAGE plpgsql AS 'BEGIN RETURN current_timestamp; END';
CREATE VIEW overdue AS SELECT * FROM t WHERE seen < now();
CREATE PROCEDURE run_past_deadline(condition text, target text DEFAULT 't') LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	TRUNCATE t;
	INSERT INTO t SELECT n, (n <> 55)::int, 0, now() - interval '1 day' FROM generate_series(1, 100) n;
	id := stride.start_dml(format('UPDATE %s SET v = 1 / g WHERE %s', target, condition), chunk_size => 10);
	COMMIT;
	PERFORM final_status(id);
	COMMIT;
	UPDATE t SET g = 1 WHERE g = 0;
	UPDATE t SET seen = clock_timestamp() WHERE t.id > 90;
	id := stride.restart_job(id);
	COMMIT;
	PERFORM final_status(id);
END $$;
CALL run_past_deadline('seen < now()');
SELECT is((SELECT sum(v) FROM t), 90::bigint, 'a row that falls due after the launch is not chosen, even after a restart');
CALL run_past_deadline('seen < stamp()');
SELECT is((SELECT sum(v) FROM t), 90::bigint, 'nor by a function');
CALL run_past_deadline($$seen < 'now'$$);
SELECT is((SELECT sum(v) FROM t), 90::bigint, 'nor by a literal');
CREATE FUNCTION stamps() RETURNS SETOF timestamptz STABLE LANGUAGE plpgsql AS 'BEGIN RETURN NEXT now(); END';
SELECT format('CALL run_past_deadline(%L)', condition), format('SELECT is((SELECT sum(v) FROM t), 90::bigint, %L)', 'nor by ' || condition)
FROM unnest(ARRAY['seen < (SELECT n FROM now() n)', 'seen < (SELECT n FROM stamp() n)', 'seen < (SELECT n FROM stamps() n)',
	'(SELECT seen < now() FROM generate_series(1, 1) n GROUP BY 1)', 'EXISTS (SELECT LIMIT (seen < now())::int)']) condition \gexec
SELECT format('CALL run_past_deadline(%L)', condition), format('SELECT is((SELECT sum(v) FROM t), 100::bigint, %L)', 'each chunk finds ' || condition)
FROM unnest('{now, stamp, stamps}'::text[]) name, format('now() IN (SELECT n FROM %s() n WHERE t.id > 0)', name) condition \gexec
CALL stride.run_dml($$INSERT INTO t SELECT id FROM t ON CONFLICT (id) DO UPDATE SET seen = (SELECT n FROM (SELECT now()) s (n))$$, chunk_size => 10);
SELECT is((SELECT count(DISTINCT seen) FROM t), 1::bigint, 'a subquery of an upsert reads as of the launch, as that of an UPDATE does');
CALL run_past_deadline('true', 'overdue');
SELECT is((SELECT sum(v) FROM t), 90::bigint, 'nor by a view');
DROP VIEW overdue;

CALL stride.run_dml('UPDATE t SET seen = CASE id % 2 WHEN 0 THEN now() ELSE stamp() END WHERE seen < stamp()', chunk_size => 10);
SELECT is((SELECT count(DISTINCT seen) FROM t), 10::bigint, 'each chunk writes its own time');
CALL stride.run_dml('INSERT INTO log (id) SELECT id FROM t', chunk_size => 10);
SELECT is((SELECT count(DISTINCT at) FROM log), 10::bigint, 'also by a default');
TRUNCATE log;
CALL stride.run_dml('INSERT INTO log SELECT id % 50, now() FROM t GROUP BY 1', chunk_size => 10);
SELECT is((SELECT count(DISTINCT at) FROM log), 5::bigint, 'and beside stored rows');
CREATE TABLE dated (id int PRIMARY KEY, created_at timestamptz DEFAULT now(), updated_at timestamptz CHECK (updated_at >= created_at));
INSERT INTO dated SELECT generate_series(1, 4);
CALL stride.run_dml('UPDATE dated SET updated_at = now()', chunk_size => 1,
	listeners => '{"after_chunk": "UPDATE dated SET created_at = clock_timestamp() WHERE updated_at IS NULL"}');
SELECT is((SELECT count(updated_at) FROM dated), 4::bigint, 'so a row that is newer than the launch can be stamped');
SELECT is(stride.switch_clock(stride.switch_clock('2000-01-01', NULL::timestamptz), now()), now(), 'SQL cannot set the clock');

-- Functions that read the target see it as it was.
CREATE FUNCTION least_v() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(v) FROM t); END';
CREATE FUNCTION low_ids() RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT min(id) FROM t WHERE v >= 0 GROUP BY g';
UPDATE t SET v = id + 4, g = id % 2;
CALL stride.run_dml('UPDATE t SET v = v - least_v()', chunk_size => 10);
SELECT is((SELECT count(*) FROM t WHERE v = id - 1), 100::bigint, 'a function reads what the statement changes');
CALL stride.run_dml('UPDATE t SET v = -1 WHERE id IN (SELECT * FROM low_ids())', chunk_size => 1);
SELECT results_eq('SELECT id FROM t WHERE v = -1 ORDER BY id', ARRAY[1, 2], 'also if it is inlined');
ALTER TABLE t ADD twice int GENERATED ALWAYS AS (v * 2) STORED;
CREATE FUNCTION least_twice() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(twice) FROM t); END';
UPDATE t SET v = 1;
CALL stride.run_dml('UPDATE t SET v = v - least_twice()', chunk_size => 10);
SELECT is((SELECT count(*) FROM t WHERE v = -1), 100::bigint, 'or reads a column that is generated from a changed one');
ALTER TABLE t DROP twice;
UPDATE t SET v = 1;

-- Triggers.
CREATE TABLE tally AS SELECT 0 AS changes, 7 AS factor;
CREATE FUNCTION count_change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE tally SET changes = changes + 1; RETURN NEW; END';
CREATE TRIGGER count_change AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION count_change();
CALL stride.run_dml('UPDATE t SET g = changes FROM tally', chunk_size => 10);
SELECT results_eq('SELECT max(g), max(changes) FROM t, tally', 'VALUES (0, 100)',
	'a trigger writes what the statement looks up, which does not see that');
CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN UPDATE t SET v = v + 1 WHERE id = NEW.id + 50 AND pg_trigger_depth() = 1; RETURN NULL; END';
CREATE TRIGGER pass_on AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION pass_on();
SELECT stride.start_dml('UPDATE t SET v = v * 2', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT alike(error_message, '%update columns of "t" that it uses', 'but may not change rows that are still to come') FROM last_step;
SELECT is((SELECT sum(v) FROM t), 100::bigint, 'and nothing is changed');
DROP TRIGGER pass_on ON t;
DROP TRIGGER count_change ON t;

CREATE TABLE part (id int REFERENCES t ON DELETE CASCADE);
INSERT INTO t VALUES (101), (102);
INSERT INTO part VALUES (101), (102);
CREATE FUNCTION first_part() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(id) FROM part); END';
CALL stride.run_dml('DELETE FROM t WHERE id = first_part()', chunk_size => 1);
SELECT results_eq('TABLE part', ARRAY[102], 'a function reads what a foreign key deletes');
CALL stride.run_dml('DELETE FROM t WHERE id IN (TABLE part)');
SELECT is_empty('TABLE part', 'the statement may join along that key');

CREATE VIEW ranked AS SELECT id, v, max(v) OVER () AS top FROM t;
CREATE FUNCTION write_through() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET v = NEW.v WHERE id = OLD.id; RETURN NEW; END';
CREATE TRIGGER write_through INSTEAD OF UPDATE ON ranked FOR EACH ROW EXECUTE FUNCTION write_through();
SELECT stride.start_dml('UPDATE ranked SET v = v + top', key => 'id', chunk_size => 10) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT alike(error_message, '%triggers or functions write to "t"', 'a view that reads across rows may not be written through') FROM last_step;

CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.g := OLD.g + 1; RETURN NEW; END';
UPDATE t SET g = id;
CREATE TRIGGER bump BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION bump();
CALL stride.run_dml('UPDATE t SET v = v + 10', key => 'g', chunk_size => 10);
SELECT is((SELECT sum(v) FROM t), 1100::bigint, 'a trigger may move the key');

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
