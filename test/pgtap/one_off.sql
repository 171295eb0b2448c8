-- One-off jobs: knowing a statement that is sent again, names, and the caller's settings.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v < 1000), w int, at timestamptz);
CREATE TABLE copy (id int, v int CHECK (v < 999));
CREATE VIEW tv AS SELECT id, v AS value FROM t;

-- Leaves a statement failed at row 55, with 50 rows done, and then removes the cause.
CREATE PROCEDURE half(sql text, name text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM stride.abandon_job(last_execution_id) FROM stride.job_instances WHERE status IN ('FAILED', 'STOPPED');
	TRUNCATE t, copy;
	INSERT INTO t SELECT n, CASE n WHEN 55 THEN 999 ELSE 0 END, 0 FROM generate_series(1, 100) n;
	CALL await(stride.start_dml(sql, key => 'id', chunk_size => 10, name => name));
	ASSERT outcome() = 'FAILED 23514 read=50 write=50', outcome();
	UPDATE t SET v = 0 WHERE id = 55;
END $$;
CREATE PROCEDURE send(sql text, name text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	CALL await(stride.start_dml(sql, key => 'id', name => name));
END $$;
CREATE FUNCTION tally() RETURNS text RETURN list($$SELECT v || 'x' || count(*) FROM t GROUP BY v ORDER BY v$$);
CREATE FUNCTION refusal(sql text, name text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM stride.start_dml(sql, key => 'id', name => name);
	RAISE sqlstate 'U0000';
EXCEPTION WHEN OTHERS THEN
	RETURN nullif(SQLSTATE, 'U0000');
END $$;

CALL half('UPDATE t SET v = v + 1 WHERE id != 0');
CALL send(E'/* again */ update public.T AS x\n  set "v"=(x.v+1) where x.id <> 0;');
SELECT is(tally(), '1x100', 'other spacing, case, aliases and comments make the same statement');
SELECT matches(job_name, '^UPDATE t SET v = v \+ 1 WHERE id \.\.\. #\d+$', 'which is shown by its start') FROM last_job;
SELECT job_name AS title FROM last_job \gset
CALL stride.wait(:'title');
SELECT is(count(*), 1::bigint, 'as is its job') FROM stride.jobs WHERE name = :'title';

CALL half($$UPDATE t SET v = v + 1, at = 'now'$$);
CALL send($$UPDATE t SET v = v + 1, at = 'now'$$);
SELECT is(tally(), '1x100', 'the same text resumes, though its value moves');

CALL half('UPDATE t SET v = v + 1');
SELECT is(refusal(sql), code, sql) FROM (VALUES
	('UPDATE t SET v = v + 2', 'ST013'),
	('UPDATE t SET w = 1, v = v + 1 WHERE id > 0', 'ST013'),
	('UPDATE tv SET value = value + 1', 'ST013'),
	('MERGE INTO t USING copy c ON c.id = t.id WHEN MATCHED THEN UPDATE SET v = t.v + 1', 'ST013'),
	('UPDATE t SET w = w + 1', NULL),
	('DELETE FROM t WHERE id = 55', NULL),
	('INSERT INTO copy SELECT id, v FROM t', NULL),
	('UPDATE t SET nothing = 1', '42703')) c (sql, code);
SELECT is(refusal('UPDATE t SET v = v + 1', 'new'), 'ST013', 'a new name does not make it other work');
ALTER TABLE t RENAME v TO u;
ALTER TABLE t RENAME TO s;
SELECT is(refusal('UPDATE s SET u = u + 1'), 'ST013', 'nor does renaming the table and the column');
ALTER TABLE s RENAME TO t;
ALTER TABLE t RENAME u TO v;
DO $$
DECLARE
	hint text;
BEGIN
	PERFORM stride.start_dml('UPDATE t SET v = v + 2');
EXCEPTION WHEN sqlstate 'ST013' THEN
	GET STACKED DIAGNOSTICS hint = pg_exception_hint;
	CREATE TABLE advice AS SELECT hint;
END $$;
SELECT alike(hint, format('%%abandon_job(%s)%%', id), 'the refusal says how to start over') FROM advice, last_job;
SELECT substring(hint FROM $$name => '(.*?)'$$) AS name FROM advice \gset
CALL send('UPDATE t SET v = v + 2', :'name');
SELECT is(tally(), '1x50,2x50', 'and which name goes on with the corrected text');

CALL half('UPDATE t SET v = v + 1');
SELECT stride.abandon_job(id) FROM last_job \gset
CALL send('UPDATE t SET v = v + 2');
SELECT is(tally(), '2x50,3x50', 'once it is abandoned, another statement starts from the top');

CALL half('INSERT INTO copy SELECT id, v FROM t');
SELECT is(refusal('INSERT INTO copy SELECT id, least(v, 5) FROM t'), 'ST013', 'a corrected copy would insert rows twice');
CREATE TABLE elsewhere (LIKE t INCLUDING ALL);
SELECT is(refusal('INSERT INTO copy SELECT id, v FROM elsewhere'), NULL, 'a copy from another table would not');
CALL half('WITH gone AS (DELETE FROM t RETURNING id, v) INSERT INTO copy TABLE gone');
CALL send('WITH gone AS (DELETE FROM t RETURNING id, v + 1) INSERT INTO copy TABLE gone');
SELECT is(list('SELECT count(*) FROM copy'), '100', 'nor would a corrected move');

CALL half('UPDATE t SET v = v + 1');
\set said `psql -X -d :DBNAME -c "CALL stride.run_dml('UPDATE t SET v = v + 1', key => 'id')" 2>&1`
SELECT matches(:'said'::text, 'NOTICE:  resuming job "UPDATE t SET.*had done 50 ', 'a resume says that it is one, and how far the work had got');

-- Within one transaction, a statement joins the launch of any other that means the same.
CREATE FUNCTION spelt(meaning int) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(pick(upper(word), word), pick(' ', E'\n\t', ' /* ; */ ', E' -- x\n') ORDER BY place)
	FROM (SELECT pick('t', 'a', 'b') AS alias) a, string_to_table(replace(format(
		'update %s as @ set w = %s + %s where %s %s ( select max ( id ) from %s )',
		pick('t', 'public . t'), pick('w', '( @ . w )'), meaning % 2, pick('id', '@ . id'),
		CASE meaning / 2 % 2 WHEN 0 THEN pick('<>', '!=') ELSE '<' END,
		CASE meaning / 4 WHEN 0 THEN pick('copy', 'copy c') ELSE 'elsewhere' END), '@', alias), ' ') WITH ORDINALITY w (word, place)
$$;
SELECT setseed(0.13) \gset
BEGIN;
SELECT count(DISTINCT id) AS launches, count(DISTINCT (meaning, id)) AS pairs
FROM (SELECT n % 8 AS meaning, stride.start_dml(spelt(n % 8)) AS id FROM generate_series(1, 200) n) sent \gset
ROLLBACK;
SELECT is(ARRAY[:launches, :pairs], '{8,8}', 'random spellings of eight statements make eight launches');

-- Names.
CALL half('UPDATE t SET v = v + 1', 'raise');
SELECT is(job_name, 'raise', 'a job is shown under its name') FROM last_job;
SELECT is(refusal('UPDATE elsewhere SET v = 1', 'raise'), 'ST013', 'which does not carry its position to another table');
CALL send('UPDATE t SET v=v+1');
SELECT is(tally() || ' ' || job_name, '1x100 raise', 'its statement resumes it without the name') FROM last_job;
CALL send('UPDATE elsewhere SET v = 1', 'raise');
SELECT is(status, 'COMPLETED', 'a finished job can take any statement') FROM last_job;
CALL half('UPDATE t SET v = v + 1', 'raise');
SELECT stride.abandon_job(id) FROM last_job \gset
CALL await(stride.start_dml('UPDATE t SET w = 1 / (id - 95) WHERE id = 95', key => 'id', chunk_size => 10, name => 'raise'));
CALL send('UPDATE t SET w = 7', 'raise');
SELECT is(list('SELECT count(*) FROM t WHERE w = 7'), '100', 'a run that changed nothing leaves no position to another statement');
SELECT stride.define_job('defined', ARRAY[stride.tasklet('only', 'SELECT')]) \gset
SELECT is(refusal('DELETE FROM t', 'defined'), '42710', 'a name cannot replace a job that was defined');

SELECT stride.start_dml('UPDATE t SET w = w + 1', pause_while => 'true', name => 'paused') AS id \gset
SELECT is(stride.start_dml('update t set w=w+1'), :id::bigint, 'the same statement joins a running job');
SELECT is(refusal('UPDATE t SET w = 0', 'paused'), 'ST001', 'another does not');
SELECT is(refusal('UPDATE t SET w = w + 1', 'second'), 'ST013', 'and it does not run twice under two names');
SELECT stride.stop_job(:id) \gset
SELECT final_status(:id) \gset
CALL await(stride.start_dml('UPDATE t SET w = w + 1', pause_while => 'true', max_runtime => '10 ms'));
SELECT is(status || ' ' || job_name, 'STOPPED paused', 'max_runtime stops it') FROM last_job;

-- The caller's settings.
CREATE FUNCTION stored_settings() RETURNS bigint
RETURN (SELECT count(*) FROM stride.job_instance i WHERE i::text LIKE '%app.%');
SET app.step = 3;
CALL half($$UPDATE t SET v = v + current_setting('app.step')::int$$);
SELECT is(stored_settings(), 1::bigint, 'settings are kept while the run is unfinished');
SELECT is_empty($$SELECT FROM stride.jobs j, stride.job_instances i, stride.job_executions e
				  WHERE i.job_name = j.name AND e.instance_id = i.id AND concat(j, i, e) LIKE '%"app.step"%'$$, 'in no view');
SET app.step = 4;
SELECT is(refusal($$UPDATE t SET v = v + current_setting('app.step')::int$$), 'ST013', 'with another value it is not the same run');
RESET app.step;
CALL restart();
SELECT is(tally(), '3x100', 'a restart has those of the launch');
SELECT is(stored_settings(), 0::bigint, 'and they go when it completes');

SET app.step = 3;
CALL half($$UPDATE t SET v = v + current_setting('app.step')::int$$);
UPDATE t SET v = 999 WHERE id = 55;
RESET app.step;
CALL await(stride.start_dml($$UPDATE t SET v = v + current_setting('app.step')::int$$, key => 'id', skip_limit => 1));
UPDATE t SET v = 0 WHERE id = 55;
CALL await(stride.replay_skipped(currval('stride.job_execution_id_seq')));
SELECT is(tally() || ' ' || stored_settings(), '3x100 0', 'a resend and a replay have them too');
CALL half($$UPDATE t SET v = v + 1 WHERE current_setting('app.step') = ''$$);
SELECT is(stored_settings(), 1::bigint, 'one that was reset is empty, as it is for the caller');
SELECT stride.abandon_job(id) FROM last_job \gset
SELECT is(stored_settings(), 0::bigint, 'they go when it is abandoned');

CREATE TABLE doc (id int PRIMARY KEY, tenant text, body text DEFAULT 'running', words text, fired bool DEFAULT false);
INSERT INTO doc SELECT n, n % 2 FROM generate_series(1, 100) n;
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.fired := true; RETURN NEW; END';
CREATE TRIGGER fire BEFORE UPDATE ON doc FOR EACH ROW EXECUTE FUNCTION fire();
SET session_replication_role = replica;
SET default_text_search_config = simple;
CALL stride.run_dml('UPDATE doc SET words = to_tsvector(body)', workers => 2, chunk_size => 10);
SELECT is(list('SELECT DISTINCT words || fired FROM doc'), '''running'':1false', 'the server''s own settings are carried');

CREATE ROLE one_off_tenant LOGIN;
GRANT ALL ON doc TO one_off_tenant;
ALTER TABLE doc ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON doc USING (tenant = current_setting('app.tenant', true));
SET ROLE one_off_tenant;
SELECT throws_ok($$SELECT stride.start_dml('DELETE FROM doc WHERE id > 0')$$, '42501', NULL,
	'one that the role may not make is refused, not dropped');
RESET ROLE;
RESET session_replication_role;
SET log_min_duration_statement = '1h';
SET ROLE one_off_tenant;
SET app.tenant = '1';
CALL stride.run_dml('DELETE FROM doc WHERE id > 0');
SELECT is(refusal('DELETE FROM doc WHERE id > 0', 'raise'), '42710', 'a name cannot take the job of another role');
SELECT throws_ok(format('SELECT stride.drop_job(%L)', :'title'), '42704', NULL, 'which cannot guess at a statement either');
RESET ROLE;
SELECT is(list('SELECT tenant || count(*) FROM doc GROUP BY tenant'), '050', 'a policy sees the caller''s tenant');

SELECT * FROM finish();
