-- Rehearsing jobs and statements.
SELECT no_plan();

CREATE TABLE src (id int PRIMARY KEY, v int);
CREATE TABLE dst (id int, v int CHECK (v <> 14));
CREATE SEQUENCE counter;
INSERT INTO src SELECT n, n FROM generate_series(1, 10000) n;
ANALYZE src;

-- A statement.
CREATE TABLE seen AS SELECT * FROM stride.dry_run('UPDATE src SET v = -v WHERE id % 2 = 0', chunk_size => 1000);
SELECT results_eq('SELECT kind, rehearsed, read_count::int, write_count::int, projected_rows::int, projected_affected::int FROM seen',
	$$VALUES ('dml', true, 1000, 500, 10000, 5000)$$, 'one chunk runs, and is scaled to the whole');
SELECT is(indexes, '{src_pkey}', 'it names the index') FROM seen;
SELECT matches(plan, 'Update on src.*id >= 1\) AND \(id <= 1000', 'the plan has the range') FROM seen;
SELECT is(sample -> 0, '{"id": 2, "v": -2}', 'the sample has rows as changed') FROM seen;
SELECT ok(projected_time > '0' AND projected_wal_bytes BETWEEN 5000 * 100 AND 5000 * 1000, 'time and WAL are projected') FROM seen;
SELECT is_empty('SELECT FROM src WHERE v <> id', 'nothing has changed');
SELECT is_empty('SELECT FROM stride.job UNION ALL SELECT FROM stride.job_instance', 'nothing is recorded');

SELECT is(bulk_insert, :'fast_paths'::bool, 'a plain INSERT takes the bulk path')
FROM stride.dry_run('INSERT INTO dst SELECT id, 0 FROM src');
SELECT is(bulk_insert, false, 'an upsert does not')
FROM stride.dry_run('INSERT INTO dst SELECT id, 0 FROM src ON CONFLICT DO NOTHING');
SELECT is(write_count, 10::bigint, 'MERGE is rehearsed')
FROM stride.dry_run('MERGE INTO dst USING src ON dst.id = src.id WHEN NOT MATCHED THEN INSERT VALUES (src.id)', chunk_size => 10);
SELECT is(error_sqlstate, '23514', 'an error is reported') FROM stride.dry_run('INSERT INTO dst TABLE src');
SELECT is(skip_count, 1::bigint, 'or skipped') FROM stride.dry_run('INSERT INTO dst TABLE src', skip_limit => 1);
SELECT throws_ok($$SELECT stride.dry_run('UPDATE src SET id = -id RETURNING id')$$, '0A000', NULL, 'a refusal is raised');
SELECT throws_ok($$SELECT stride.dry_run('nothing')$$, '42704', NULL, 'so is a name that is no job');

-- A job.  The dead rows of the dry runs above would raise the planner's estimates.
VACUUM ANALYZE src;
SELECT stride.define_job('whole', params => 'factor int', steps => ARRAY[
	stride.tasklet('make', $$CREATE TABLE made (LIKE src); SELECT stride.context_set('k', '7', 'job')$$),
	stride.chunk('copy', stride.paging_reader('TABLE src', 'id'),
		stride.composite_writer(stride.table_writer('made'), stride.csv_writer(:'scratch' || '/dry_run.csv')),
		'SELECT item.id, item.v * params.factor AS v', chunk_size => 100),
	stride.decider('count', $$SELECT count(*) + stride.context_get('k', 'job')::int AS n FROM made$$),
	stride.dml('parts', 'DELETE FROM src WHERE v % 4 = params.part', chunk_size => 100,
		partitioner => 'SELECT generate_series(0, 3) AS part'),
	stride.tasklet('vacuum', 'VACUUM src', transactional => false),
	stride.tasklet('declared', $$SELECT nextval('counter')$$, external_effects => true),
	stride.tasklet('sequence', $$DO 'BEGIN PERFORM setval(''counter'', 99); END'$$),
	stride.tasklet('export', format('COPY src TO %L', :'scratch' || '/dry_run.txt'))]);
TRUNCATE seen;
INSERT INTO seen SELECT * FROM stride.dry_run('whole', '{"factor": 3}');
SELECT results_eq('SELECT step_name FROM seen WHERE rehearsed', ARRAY['make', 'copy', 'count', 'parts'],
	'what cannot be rolled back does not run');
SELECT is_empty('SELECT FROM seen WHERE NOT rehearsed AND (note IS NULL OR error_sqlstate IS NOT NULL)', 'and has a note');
SELECT is(sample -> 1, '{"id": 2, "v": 6}', 'the sample is what the processor makes') FROM seen WHERE step_name = 'copy';
SELECT is(sample, '[{"n": 107}]', 'a step sees the rows and the context of those before') FROM seen WHERE step_name = 'count';
SELECT ok(projected_affected BETWEEN 9000 AND 12000, 'one partition stands for all') FROM seen WHERE step_name = 'parts';
SELECT hasnt_table('made');
SELECT is((SELECT is_called FROM counter), false, 'the sequence is untouched');
SELECT is_empty(format($$SELECT FROM pg_ls_dir(%L) f WHERE f LIKE '%%dry_run%%'$$, :'scratch'), 'no file is written');
SELECT lives_ok($$SELECT setval('counter', 5)$$, 'the session is free again');
SELECT throws_ok($$SELECT stride.dry_run('whole', '{"factr": 3}')$$, '42P02', NULL, 'parameters are checked');
SELECT throws_ok($$SELECT stride.dry_run('whole', '{"factor": 3}', chunk_size => 5)$$, '22023', NULL,
	'a statement''s options are not for a job');

CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE TABLE sharded (id int) PARTITION BY LIST (id);
SELECT format('CREATE FOREIGN TABLE shard PARTITION OF sharded DEFAULT SERVER files OPTIONS (filename %L)',
	:'scratch' || '/shard') \gexec
SELECT matches(note, 'foreign table "shard"', 'a foreign partition is not written')
FROM stride.dry_run('INSERT INTO sharded SELECT id FROM src');

-- As the owner.
CREATE ROLE dry_owner LOGIN;
CREATE ROLE dry_stranger;
SET ROLE dry_owner;
SELECT stride.define_job('mine', ARRAY[
	stride.decider('who', 'SELECT current_user::text AS name'), stride.tasklet('peek', 'TABLE src')]);
SET ROLE dry_stranger;
SELECT throws_ok($$SELECT stride.dry_run('mine')$$, '42501', NULL, 'another role cannot rehearse it');
RESET ROLE;
SELECT results_eq($$SELECT sample -> 0 ->> 'name', error_sqlstate FROM stride.dry_run('mine')$$,
	$$VALUES ('dry_owner', NULL), (NULL, '42501')$$, 'a superuser''s dry run has only the owner''s rights');
SELECT is(current_user::text, session_user::text, 'and leaves the role as it was');

SELECT * FROM finish();
