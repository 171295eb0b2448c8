-- A job keeps its history under another owner or name.
SELECT no_plan();

CREATE ROLE alice LOGIN;
CREATE ROLE bob LOGIN;
CREATE ROLE boss LOGIN IN ROLE alice, bob;
CREATE TABLE ran (day date, who name DEFAULT current_user);
CREATE TABLE divisor AS SELECT 1 AS n;
GRANT ALL ON ran, divisor TO PUBLIC;

SET ROLE alice;
SELECT stride.define_job('daily', params => 'day date', steps => ARRAY[
	stride.tasklet('note', 'INSERT INTO ran VALUES (params.day)'), stride.tasklet('divide', 'SELECT 1 / n FROM divisor')]);
CALL stride.run_job('daily', '{"day": "2030-01-01"}');
UPDATE divisor SET n = 0;
SELECT stride.start_job('daily', '{"day": "2030-01-02"}') AS failed \gset
SELECT final_status(:failed) \gset
UPDATE divisor SET n = 1;

SELECT throws_ok($$SELECT stride.alter_job('daily', owner => 'bob')$$, '42501', NULL,
	'a job cannot be given to a role that the caller could not become');
SELECT throws_ok($$SELECT stride.alter_job('daily', owner => 'postgres')$$, '42501', NULL, 'least of all a superuser');
SELECT throws_ok($$SELECT stride.alter_job('daily', owner => 'nobody')$$, '42704', NULL, 'or one that does not exist');
SET ROLE bob;
SELECT throws_ok($$SELECT stride.alter_job('daily', owner => 'bob')$$, '42501', NULL, 'nor taken');
SELECT stride.define_job('taken', ARRAY[stride.tasklet('s', 'SELECT pg_sleep(3600)')]);

SET ROLE boss;
SELECT throws_ok($$SELECT stride.alter_job('daily', rename_to => 'taken')$$, '42710', NULL, 'a name in use is refused');
SELECT throws_ok($$SELECT stride.alter_job('daily', rename_to => repeat('x', 201))$$, '42602', NULL, 'and one that is too long');
SELECT stride.alter_job('daily', owner => 'bob', rename_to => 'nightly');

SET ROLE alice;
SELECT is_empty('TABLE stride.job_executions', 'the former owner sees nothing of it');
SET ROLE bob;
SELECT throws_ok($$SELECT stride.start_job('daily', '{"day": "2030-01-03"}')$$, '42704', NULL, 'the old name is gone');
SELECT throws_ok($$SELECT stride.start_job('nightly', '{"day": "2030-01-01"}')$$, 'ST002', NULL,
	'a completed date does not run again');
SELECT stride.restart_job(:failed) AS id \gset
SELECT is(final_status(:id), 'COMPLETED', 'a failed one goes on');
CALL stride.run_job('nightly', '{"day": "2030-01-03"}');
SELECT results_eq('SELECT extract(day FROM day)::int, who::text COLLATE "default" FROM ran ORDER BY 1',
	$$VALUES (1, 'alice'), (2, 'alice'), (3, 'bob')$$, 'from where it was, and new runs are the new owner''s');
SELECT results_eq('SELECT run_as::text FROM stride.job_executions ORDER BY id', '{alice, alice, bob, bob}'::text[],
	'history says whom each ran as');
SELECT is(definition ->> 'name', 'nightly', 'the definition has the new name') FROM stride.jobs WHERE name = 'nightly';

SELECT stride.start_job('taken') AS id \gset
SELECT throws_ok($$SELECT stride.alter_job('taken', rename_to => 'other')$$, '55006', NULL, 'a running job is not altered');
SELECT stride.stop_job(:id, immediate => true);
SELECT final_status(:id) \gset

SELECT stride.define_job('parent', ARRAY[stride.split('s', ARRAY[stride.job_step('child', 'taken'), stride.tasklet('t', 'SELECT')])]);
SET client_min_messages = error;
SELECT stride.alter_job('taken', rename_to => 'other');
SELECT throws_ok($$SELECT stride.alter_job('parent', rename_to => 'taken')$$, '42P17', NULL,
	'a new name cannot make a job contain itself');

RESET ROLE;
CREATE TABLE keyed (id int PRIMARY KEY, n int);
SELECT stride.start_dml('UPDATE keyed SET n = n + 1') AS id \gset
SELECT final_status(:id) \gset
SELECT stride.alter_job(job_name, rename_to => 'bump') FROM stride.job_executions WHERE id = :id;
SELECT is(job_name, 'bump', 'a one-off job can be given a name') FROM stride.job_executions WHERE id = :id;

SELECT * FROM finish();
