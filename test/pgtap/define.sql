-- A faulty definition is refused, naming its step, and leaves nothing behind.
SELECT no_plan();

CREATE TABLE source (id int PRIMARY KEY, v text);
CREATE TABLE target (id int, day date);
CREATE FUNCTION copy(reader jsonb DEFAULT stride.paging_reader('SELECT id FROM source', 'id'),
					 writer jsonb DEFAULT stride.table_writer('target'), processor text DEFAULT NULL) RETURNS jsonb
LANGUAGE sql RETURN stride.chunk('s', reader, writer, processor);

CREATE TABLE fault (turn serial, step jsonb, code text, message text);
INSERT INTO fault (step, code, message) VALUES
	(stride.tasklet('s', 'SELEC 1'), '42601', 'syntax error at or near "SELEC"'),
	(stride.tasklet('s', ' -- nothing'), '42601', 'holds no statement'),
	(stride.tasklet('s', NULL), '22004', '"sql" must not be null'),
	(stride.tasklet('s', 'DELETE FROM nowhere'), '42P01', 'relation "nowhere" does not exist'),
	(stride.tasklet('s', 'SELECT params.nope'), '42P02', 'no parameter "nope"'),
	(stride.tasklet('s', 'SELECT $1'), '42P02', 'no parameter $1'),
	(stride.tasklet('s', 'CALL nothing()'), '42883', 'procedure nothing() does not exist'),
	(stride.tasklet('s', 'SELECT 1; COMMIT'), '0A000', 'transaction control'),
	(stride.tasklet('s', 'COPY source TO STDOUT'), '0A000', 'cannot copy to or from a client'),
	(stride.tasklet('s', 'VACUUM source'), '25001', 'VACUUM cannot run inside'),
	(stride.tasklet('s', 'CREATE INDEX CONCURRENTLY ON source (v)'), '25001', 'CREATE INDEX CONCURRENTLY cannot run inside'),
	(stride.tasklet('s', 'SELECT', isolation => 'snapshot'), '22023', 'isolation level "snapshot"'),
	(stride.tasklet('s', 'SELECT', timeout => '-1 s'), '22023', 'timeout must be between'),
	(stride.tasklet('s', 'SELECT', start_limit => -1), '22023', 'start_limit must be between'),
	(stride.tasklet('s', 'SELECT', retry => '{no_such_error}'), '42704', '"no_such_error"'),
	(stride.tasklet('s', 'SELECT', retry => '{NULL}'), '22004', 'must not contain nulls'),
	(stride.tasklet('s', 'SELECT', settings => '[]'), '22023', 'settings must be a JSON object'),
	(stride.tasklet('s', 'SELECT', settings => '{"wrok_mem": 1}'), '42704', '"wrok_mem"'),
	(stride.tasklet('s', 'SELECT', settings => '{"work_mem": "much"}'), '22023', '"much"'),
	(stride.tasklet('s', 'SELECT', settings => '{"shared_buffers": 99}'), '55P02', '"shared_buffers"'),
	(copy() || '{"chunk_size": 0}', '22023', 'chunk_size must be between 1 and'),
	(copy() || '{"skip_limit": -1}', '22023', 'skip_limit must be between'),
	(copy(NULL), '22023', 'is not a reader'),
	(copy(stride.table_writer('target')), '22023', 'is not a reader'),
	(copy(writer => NULL), '22023', 'is not a writer'),
	(copy(stride.paging_reader('SELECT id FROM source', 'v')), '42703', 'key column "v" is not a column of the reader'),
	(copy(stride.paging_reader('SELECT id FROM source', '')), '42601', 'syntax error'),
	(copy(stride.paging_reader(NULL, 'id')), '22004', '"sql" must not be null'),
	(copy(stride.paging_reader('SELECT id FROM source; SELECT 1', 'id')), '42601', 'reader must be one statement'),
	(copy(stride.paging_reader('DELETE FROM source RETURNING id', 'id')), '42601', 'reader must be a query'),
	(copy(stride.paging_reader('SELECT id FROM source FOR UPDATE SKIP LOCKED', 'id')), '0A000', 'SKIP LOCKED'),
	(copy(stride.paging_reader('SELECT id, id FROM source', 'id')), '42701', 'more than one column named "id"'),
	(copy(stride.cursor_reader('WITH d AS (DELETE FROM source RETURNING id) TABLE d')), '0A000', 'reader cannot change data'),
	(copy(stride.cursor_reader('TABLE source')), '42703', 'column "v" of relation "target" does not exist'),
	(copy(stride.csv_reader('/in.csv', 'id int) UNION (SELECT 1')), '42601', 'column list must give a name and a type'),
	(copy(processor => 'SELECT item.nope'), '42703', 'item.nope does not exist'),
	(copy(processor => 'SELECT item.id AS day'), '42804', 'column "day" is of type date'),
	(copy(processor => 'item.id + 1'), '42601', 'syntax error'),
	(copy(writer => stride.table_writer('nowhere')), '42P01', 'relation "nowhere" does not exist'),
	(copy(writer => stride.table_writer('target; DROP TABLE source')), '42602', 'invalid name syntax'),
	(copy(writer => stride.table_writer('target', 'update')), '42P16', 'has no primary key'),
	(copy(writer => stride.table_writer('target', 'DO NOTHING; SELECT')), '42601', 'must be one statement'),
	(copy(writer => stride.table_writer('target', '(id) DO NOTHING')), '42P10', 'no unique or exclusion constraint'),
	(copy(writer => stride.sql_writer('DELETE FROM items')), '42809', 'cannot write to "items"'),
	(copy(writer => stride.sql_writer('WITH d AS (DELETE FROM items) SELECT')), '42809', 'cannot write to "items"'),
	(copy(writer => stride.sql_writer('TRUNCATE items')), '42809', 'cannot write to "items"'),
	(copy(writer => stride.sql_writer('SELECT v FROM items')), '42703', 'column "v" does not exist'),
	(copy(writer => stride.sql_writer('TABLE items', assert_updates => true)), '0A000', 'cannot assert updates'),
	(copy(writer => stride.composite_writer(VARIADIC '{}')), '22023', 'at least one writer'),
	(copy(stride.cursor_reader('TABLE mine')), '0A000', 'temporary table of this session'),
	(copy(writer => stride.table_writer('mine')), '0A000', 'temporary table of this session'),
	(stride.tasklet('s', 'DELETE FROM mine'), '0A000', 'temporary table of this session');

-- A worker would take this name for the other table.
CREATE TABLE mine (id int);
CREATE TEMPORARY TABLE mine (id int);

CREATE FUNCTION refusal(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT stride.define_job(' || call || ')';
	RETURN 'accepted';
EXCEPTION WHEN others THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
SELECT alike(refusal(format('%L, ARRAY[%L::jsonb]', 'j', step)), format('%s step "s": %%%s%%', code, message), message)
FROM fault ORDER BY turn;

BEGIN;
INSERT INTO mine VALUES (1);
SELECT is(refusal($$'j', ARRAY[copy()]$$), 'accepted', 'the caller''s own use of a temporary table is no fault');
SELECT stride.drop_job('j') \gset
COMMIT;

CREATE FUNCTION hint_for(sql text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	hint text;
BEGIN
	PERFORM stride.define_job('j', ARRAY[stride.tasklet('s', sql)], params => '"Since" date');
EXCEPTION WHEN undefined_column THEN
	GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
	RETURN hint;
END $$;
SELECT alike(hint_for('DELETE FROM target WHERE day < "Since"'), '%write params."Since".', 'a bare parameter gets a hint');

\set noop 'ARRAY[stride.tasklet(''s'', ''SELECT'')]'
SELECT alike(refusal(call), want, call) FROM (VALUES
	('NULL, ' || :'noop', '42602 name of a job%'),
	('repeat(''x'', 201), ' || :'noop', '42602 name of a job%'),
	('''j'', NULL', '22023%at least one step'),
	('''j'', ''{NULL}''', '22023%step 1 is not a step'),
	('''j'', ARRAY[stride.table_writer(''target'')]', '22023%step 1 is not a step'),
	('''j'', ARRAY[''{"kind": "nope", "name": "s"}''::jsonb]', '22023%nope%'),
	('''j'', ' || :'noop' || '||' || :'noop', '42710%more than one step named "s"'),
	('''j'', ' || :'noop' || ', ''a nope''', '42704 type "nope" does not exist'),
	('''j'', ' || :'noop' || ', ''int''', '42601%must have a name and a type%'),
	('''j'', ' || :'noop' || ', ''a int, a text''', '42710%"a" is declared more than once'),
	('''j'', ' || :'noop' || ', ''a record''', '42P13%pseudo-type%'),
	('''j'', ' || :'noop' || ', ''a int DEFAULT current_date''', '42846%'),
	('''j'', ' || :'noop' || ', ''a int DEFAULT params.b, b int DEFAULT 1''', '42P02%"b"%'),
	('''j'', ' || :'noop' || ', ''a int) RETURN (1''', '42601%nothing more'),
	('''j'', ' || :'noop' || ', ''a int'', ''{b}''', '42P02%"b" is not declared'),
	('''j'', ' || :'noop' || ', validator => ''params.a > 0''', '42P02%no parameter "a"')) c (call, want);
SELECT is((SELECT count(*) FROM stride.job) + (SELECT count(*) FROM stride.job_definition), 0::bigint, 'no row is left');

-- What an earlier step creates need not exist yet.
SELECT stride.define_job('j', ARRAY[
	stride.tasklet('make', 'CREATE TABLE later AS SELECT 1 AS id; ALTER TABLE target ADD extra int'),
	copy(stride.paging_reader('SELECT id, 2 AS extra FROM later', 'id'))]) \gset
SELECT stride.start_job('j') AS id \gset
SELECT is(final_status(:id), 'COMPLETED', 'a table and a column that an earlier step creates');
SELECT alike(refusal($$'j', ARRAY[stride.tasklet('make', 'CREATE TABLE other ()'), stride.tasklet('s', 'TABLE ohter')]$$),
			 '42P01 step "s"%', 'but not one that it does not mention');
SELECT alike(refusal($$'j', ARRAY[stride.tasklet('make', 'CREATE TABLE other ()'),
								   copy(stride.cursor_reader('TABLE other'), stride.sql_writer('INSRT'))]$$),
			 '42601 step "s"%', 'and syntax is still checked');
SELECT is(steps, '{make,s}', 'a refused replacement keeps the old definition') FROM stride.jobs;

CREATE SCHEMA app;
CREATE TABLE app.target (id int);
SET search_path = app;
SELECT stride.define_job('j', ARRAY[stride.tasklet('s', 'INSERT INTO target VALUES (7)')]) \gset
RESET search_path;
SELECT stride.start_next('j') AS id \gset
SELECT is(final_status(:id), 'COMPLETED', 'a job can be replaced');
SELECT results_eq('TABLE app.target', ARRAY[7], 'and keeps the search path that it was defined under');

SELECT stride.drop_job('j') \gset
SELECT is((SELECT count(*) FROM stride.job_definition) + (SELECT count(*) FROM stride.job_instance) +
		  (SELECT count(*) FROM stride.job_execution) + (SELECT count(*) FROM stride.step_execution) +
		  (SELECT count(*) FROM stride.partition_execution), 0::bigint, 'drop_job takes the history too');
SELECT throws_ok($$SELECT stride.drop_job('j')$$, '42704', 'job "j" does not exist');
SELECT lives_ok($$SELECT stride.drop_job('j', if_exists => true)$$, 'unless if_exists');

SELECT * FROM finish();
