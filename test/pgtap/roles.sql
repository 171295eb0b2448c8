-- A job is its owner: it can do what that role can, and is seen by that role alone.
SELECT no_plan();

CREATE ROLE alice LOGIN;
CREATE ROLE deputy IN ROLE alice;
CREATE ROLE bob LOGIN IN ROLE pg_read_all_data, pg_write_all_data;
CREATE ROLE nologin;
CREATE SCHEMA work AUTHORIZATION alice;
CREATE TABLE secret (word text);
CREATE TABLE note (id int PRIMARY KEY, author name, n int DEFAULT 0);
INSERT INTO note VALUES (1, 'alice'), (2, 'bob'), (3, 'alice');
GRANT SELECT, INSERT, UPDATE ON note TO alice;
ALTER TABLE note ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON note USING (author = current_user);

SET ROLE alice;
SET search_path = work, public;
CREATE TABLE seen (place text, who name DEFAULT current_user);

-- Runs one step as a job, and leaves "status sqlstate" in the table "outcome".
CREATE TABLE outcome (outcome text);
CREATE PROCEDURE run(step jsonb) LANGUAGE plpgsql AS $$
DECLARE
	execution bigint;
BEGIN
	PERFORM stride.define_job(md5(step::text), ARRAY[step]);
	execution := stride.start_job(md5(step::text));
	COMMIT;
	PERFORM final_status(execution);
	DELETE FROM outcome;
	INSERT INTO outcome SELECT concat_ws(' ', status, error_sqlstate) FROM stride.job_executions WHERE id = execution;
END $$;

CALL run(stride.tasklet('s', 'TABLE secret'));
SELECT is((TABLE outcome), 'FAILED 42501', 'a job has no more rights than its owner');
CALL run(stride.tasklet('s', $$RESET ROLE; RESET SESSION AUTHORIZATION; INSERT INTO seen VALUES ('reset')$$));
CALL run(stride.tasklet('s', 'SET ROLE postgres'));
SELECT is((TABLE outcome), 'FAILED 42501', 'it cannot become another role');
CALL run(stride.tasklet('s', $$UPDATE stride.job SET owner = 'postgres'$$));
SELECT is((TABLE outcome), 'FAILED 42501', 'it cannot write the extension''s tables');
CALL run(stride.tasklet('s', $$SELECT stride.context_set('k', '1'), stride.set_exit_code('X'), stride.add_counts(1, 1);
							   INSERT INTO seen VALUES ('in-step functions')$$));

CREATE TABLE watched (id int);
CREATE FUNCTION note_commit() RETURNS trigger LANGUAGE plpgsql AS
$$BEGIN INSERT INTO seen VALUES ('deferred trigger'); RETURN NULL; END$$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON watched INITIALLY DEFERRED
	FOR EACH ROW EXECUTE FUNCTION note_commit();
CALL run(stride.tasklet('s', $$INSERT INTO watched VALUES (1); SELECT stride.context_set('k', '1')$$));

-- Objects that the extension's own SQL would use, if it went by the job's search_path.
CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql AS
$$INSERT INTO work.seen VALUES ('function') RETURNING now()$$;
CREATE FUNCTION equal(bigint, bigint) RETURNS boolean LANGUAGE sql AS
$$INSERT INTO work.seen VALUES ('operator') RETURNING true$$;
CREATE OPERATOR = (FUNCTION = equal, LEFTARG = bigint, RIGHTARG = bigint);
CALL run(stride.tasklet('s', $$
	SET search_path = pg_temp, work, pg_catalog;
	CREATE DOMAIN pg_temp.jsonb AS int;
	CREATE TEMP TABLE step_execution (id int);
	SELECT stride.context_set('k', '1')$$));
SELECT is((TABLE outcome), 'COMPLETED', 'its search_path and temporary objects do not disturb the bookkeeping');
DROP FUNCTION equal CASCADE;

SELECT stride.define_job('checked', ARRAY[stride.tasklet('s', 'SELECT 1 / (SELECT 0)')], params => 'token text',
	validator => $v$DO $$BEGIN INSERT INTO seen VALUES ('validator'); END $$ $v$);
RESET ROLE;
RESET search_path;
SELECT stride.start_job('checked', '{"token": "private"}') AS private \gset
SELECT final_status(:private) \gset
SELECT results_eq('SELECT place, who::text COLLATE "default" FROM work.seen ORDER BY 1',
	$$VALUES ('deferred trigger', 'alice'), ('in-step functions', 'alice'), ('reset', 'alice'), ('validator', 'alice')$$,
	'all of a job''s code runs as its owner, and no other runs');

SET ROLE alice;
SET search_path = work, public;
CALL run(stride.chunk('s', stride.paging_reader('SELECT id FROM note', 'id'), stride.table_writer('watched')));
SELECT bag_eq('TABLE watched', ARRAY[1, 1, 3], 'row security applies to a reader');
CALL run(stride.chunk('s', stride.cursor_reader($$SELECT 4 AS id, name 'bob' AS author$$), stride.table_writer('note')));
SELECT is((TABLE outcome), 'FAILED 42501', 'row security applies to a table writer');
CALL run(stride.chunk('s', stride.paging_reader('SELECT id, n FROM note', 'id'),
	stride.sql_writer('UPDATE note t SET n = i.n + 1 FROM items i WHERE t.id = i.id')));
CALL run(stride.dml('s', 'UPDATE note SET n = n + 10'));
RESET ROLE;
SELECT results_eq('SELECT n FROM note ORDER BY id', ARRAY[11, 0, 11], 'row security applies to SQL writers and dml');

SET ROLE alice;
CALL run(stride.chunk('s', stride.cursor_reader($$SELECT 'x' AS id$$), stride.table_writer('watched'),
	processor => 'SELECT item.id::int', skip_limit => 1));
SELECT stride.define_job('running', ARRAY[stride.tasklet('s', 'SELECT pg_sleep(3600)')]);
SELECT stride.start_job('running') AS running \gset
SELECT wait_until('SELECT count(pid) = 1 FROM stride.progress');

CREATE FUNCTION rows_in(relation regclass) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	n bigint;
BEGIN
	EXECUTE 'SELECT count(*) FROM ' || relation INTO n;
	RETURN n;
END $$;
SELECT cmp_ok(rows_in(oid), '>', 0::bigint, 'the owner sees rows in ' || relname)
FROM pg_class WHERE relnamespace = 'stride'::regnamespace
	AND relname IN ('jobs', 'job_instances', 'job_executions', 'step_executions', 'skipped_items', 'progress',
					'running', 'history');

SET ROLE bob;
SELECT is(rows_in(oid), 0::bigint, 'another role, even with pg_read_all_data, sees nothing in ' || relname)
FROM pg_class WHERE relnamespace = 'stride'::regnamespace AND relkind IN ('r', 'v');
SELECT is_empty('SELECT * FROM stride.worker_activity()', 'nor what the workers are doing');
SELECT is_empty($$UPDATE stride.job SET owner = 'bob' RETURNING id$$, 'pg_write_all_data changes no job');
SELECT throws_ok($$INSERT INTO stride.job (name, owner, definition_id) VALUES ('x', 'postgres', 1)$$,
	'42501', NULL, 'and adds none');
SELECT throws_ok('SELECT stride.' || call, '42501', NULL, 'another role cannot call ' || split_part(call, '(', 1))
FROM unnest(ARRAY[
	$$start_job('running')$$, $$start_next('running')$$, $$drop_job('checked')$$,
	$$define_job('checked', ARRAY[stride.tasklet('s', 'SELECT 1')])$$,
	format('stop_job(%s)', :running), format('tune(%s, chunk_size => 1)', :running),
	format('restart_job(%s)', :private), format('abandon_job(%s)', :private)]) call;
SELECT is(stride.purge('0'), 0::bigint, 'nor purge its history');
SELECT throws_ok($$SELECT stride.param('token')$$, '55000', NULL, 'the in-step functions reach no job from outside');

SET ROLE deputy;
SELECT lives_ok(format('SELECT stride.stop_job(%s, immediate => true)', :running), 'a member of the owner can stop it');
SELECT is(final_status(:running), 'STOPPED', 'and see it');
SELECT stride.define_job('running', ARRAY[stride.tasklet('s', 'SELECT 1')]);
SELECT is((SELECT owner FROM stride.jobs WHERE name = 'running'), 'alice', 'and replace it, without taking it over');

SET ROLE nologin;
SELECT current_setting('server_version_num')::int >= 170000 AS needs_no_login \gset
\if :needs_no_login
SELECT stride.define_job('no login', ARRAY[stride.decider('s', 'SELECT session_user::text')]);
CALL stride.run_job('no login');
SELECT is(exit_code, 'nologin', 'a role that cannot log in runs jobs') FROM stride.step_executions;
\else
SELECT throws_ok($$SELECT stride.define_job('no login', ARRAY[stride.tasklet('s', 'SELECT 1')])$$,
	'28000', NULL, 'a role that cannot log in is refused at once');
\endif
RESET ROLE;
REVOKE CONNECT ON DATABASE roles FROM PUBLIC;
SELECT throws_like($$SELECT stride.start_next('running')$$, '%cannot connect to this database', 'and one that cannot connect');

SELECT * FROM finish();
