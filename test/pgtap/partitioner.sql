-- A query whose rows become the partitions of a step.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE sale AS SELECT id, (ARRAY['east', 'west', 'o''hare', NULL])[1 + id % 4] AS region FROM generate_series(1, 200) id;
ALTER TABLE sale ADD PRIMARY KEY (id);
CREATE TABLE target (id int, region text);
CREATE TABLE broken (region text);

CREATE FUNCTION by_region(options jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('copy',
	stride.paging_reader('SELECT id FROM sale WHERE region IS NOT DISTINCT FROM params.region', 'id'),
	stride.sql_writer($$INSERT INTO target SELECT id, stride.param('region') FROM items$$),
	processor => 'SELECT item.id / (item.id < 100 OR NOT EXISTS (SELECT FROM broken WHERE region = params.region))::int AS id',
	partitioner => 'SELECT DISTINCT region FROM sale ORDER BY 1', chunk_size => 10, workers => 2) || options;

CREATE FUNCTION parts() RETURNS text LANGUAGE sql
RETURN list($$SELECT concat_ws(' ', params ->> 'region', status, read_count) FROM stride.partition_executions
			  WHERE step_execution_id = (SELECT id FROM last_step) ORDER BY number$$);

CALL run(by_region());
SELECT bag_eq('TABLE target', 'TABLE sale', 'each partition reads its own values, even null');
SELECT is(parts(), 'east COMPLETED 50,o''hare COMPLETED 50,west COMPLETED 50,COMPLETED 50', 'partition_executions lists them');
SELECT is(outcome(), 'COMPLETED read=200 write=200', 'the step has their totals');

TRUNCATE target;
INSERT INTO broken VALUES ('east');
CALL run(by_region());
SELECT is(parts(), 'east FAILED 20,o''hare COMPLETED 50,west COMPLETED 50,COMPLETED 50', 'a failed partition does not stop the others');
SELECT matches(error_context, 'partition \{"region": "east"\}', 'the error names it') FROM last_job;

TRUNCATE broken;
INSERT INTO sale VALUES (201, 'north'), (202, 'east');
CALL restart(by_region('{"partitioner": null, "reader": {"kind": "paging_reader", "sql": "SELECT id FROM sale", "key": "id"}, "processor": null}'));
SELECT is(error_sqlstate, 'ST010', 'a half-done step cannot lose its partitioner') FROM last_job;
CALL restart(by_region('{"workers": 1}'));
SELECT is(parts(), 'east COMPLETED 30', 'a restart goes on with the stored partition, though the table has changed');
DELETE FROM sale WHERE id > 200;
SELECT bag_eq('TABLE target', 'TABLE sale', 'and writes each row once');

TRUNCATE target;
INSERT INTO broken VALUES ('west');
CALL run(by_region('{"partitioner": "SELECT DISTINCT region FROM sale WHERE 1 / (region IS NULL OR region NOT IN (TABLE broken))::int = 1"}'));
SELECT is(outcome(), 'FAILED 22012', 'an error of the partitioner fails the step');
TRUNCATE broken;
CALL restart();
SELECT bag_eq('TABLE target', 'TABLE sale', 'a restart plans and runs everything');

CALL run(by_region('{"partitioner": "SELECT region FROM broken"}'));
SELECT is(outcome(), 'COMPLETED', 'no row means no work');

CREATE TABLE typed AS
SELECT 0.1::float8 + 0.2 AS f, 1.50 AS n, '2030-01-02 03:04:05.678901+05'::timestamptz AS at, '{1,NULL}'::int[] AS a,
	   '"text"'::jsonb AS j, '\x00ff'::bytea AS b, '[1,5)'::int4range AS r, 'ab'::char(3) AS c,
	   '-1 day 2 hours'::interval AS i;
CREATE TABLE typed_copy (LIKE typed);
CALL run(stride.chunk('types', stride.cursor_reader(
		'SELECT params.f, params.n, params.at, params.a, params.j, params.b, params.r, params.c, params.i'),
	stride.table_writer('typed_copy'), partitioner => 'TABLE typed', settings => '{"extra_float_digits": 0, "DateStyle": "SQL, DMY"}'));
SELECT results_eq('SELECT t::text FROM typed_copy t', 'SELECT t::text FROM typed t', 'values keep their types');
CALL run(by_region($${"partitioner": "SELECT 'east' AS region, 'null'::jsonb AS j"}$$));
SELECT is(outcome(), 'FAILED 0A000', 'one that would not is refused');

TRUNCATE target;
SELECT stride.define_job('with_params', params => 'parts int', steps => ARRAY[
	stride.dml('copy', 'INSERT INTO target SELECT * FROM sale WHERE id % params.parts = params.part',
		partitioner => 'SELECT generate_series(0, params.parts - 1) AS part', workers => 2, pause_while => 'params.parts < 0')]);
CALL stride.run_job('with_params', '{"parts": 3}');
SELECT bag_eq('TABLE target', 'TABLE sale', 'a partitioner reads parameters, and divides a dml step too');

SELECT throws_like($$SELECT stride.define_job('j', ARRAY[by_region()], params => 'region text')$$,
	'%column "region" has the name of a parameter', 'a column cannot hide a parameter');
SELECT throws_like($$SELECT stride.define_job('j', ARRAY[by_region('{"partitioner": "SELECT 1 AS other"}')])$$,
	'%region%', 'a value that the partitioner lacks is refused');
SELECT throws_like($$SELECT stride.define_job('j', ARRAY[by_region('{"partitioner": "DELETE FROM sale RETURNING region"}')])$$,
	'%partitioner%', 'a partitioner is a query');
SELECT throws_like($$SELECT stride.define_job('j', ARRAY[by_region('{"pause_while": "params.region IS NULL"}')])$$,
	'%region%', 'pause_while belongs to the whole step');

-- An operator's cancel is meant for the job, not for one partition.
SELECT stride.define_job('cancelled', ARRAY[by_region(
	'{"workers": 1, "processor": "SELECT item.id FROM pg_sleep(CASE params.region WHEN ''east'' THEN 3600 END)"}')]);
SELECT stride.start_job('cancelled') AS id \gset
SELECT wait_until($$SELECT count(*) = 1 FROM pg_stat_activity JOIN stride.progress USING (pid) WHERE wait_event = 'PgSleep'$$);
SELECT ok(pg_cancel_backend(pid), 'the worker is cancelled') FROM stride.progress;
CALL await(:id);
SELECT is(parts(), 'east FAILED 0,o''hare STOPPED 0,west STOPPED 0,STOPPED 0', 'and begins no further partition');

SELECT throws_like(format($$SELECT stride.define_job('j', ARRAY[%L::jsonb])$$, step || '{"partitioner": "VALUES (1), (2)"}'),
	'%no column of the partitioner is used', 'partitions that would each do every row are refused: ' || (step ->> 'kind'))
FROM (VALUES (stride.chunk('s', stride.paging_reader('TABLE sale', 'id'), stride.table_writer('target'))),
			 (stride.dml('s', 'UPDATE sale SET region = region || 1'))) v (step);
TRUNCATE target;
CREATE VIEW own_sale AS SELECT * FROM sale WHERE region IS NOT DISTINCT FROM stride.param('region');
CALL run(stride.chunk('s', stride.paging_reader('TABLE own_sale', 'id'), stride.table_writer('target'),
	partitioner => 'SELECT DISTINCT region FROM sale'));
SELECT bag_eq('TABLE target', 'TABLE sale', 'but a view may pick the partition''s rows');

CALL run(stride.tasklet('make', 'CREATE TABLE later (id int)'),
	stride.chunk('s', stride.cursor_reader('SELECT id FROM sale'), stride.table_writer('later'), partitioner => 'VALUES (1), (2)'));
SELECT is(outcome(), 'FAILED 22023', 'a step that define_job could not check is refused when it begins');
CALL run(stride.chunk('s', stride.cursor_reader('SELECT 1 AS id'), partitioner => 'VALUES (1), (2)',
	writer => stride.sql_writer('INSERT INTO later SELECT id * params.column1 FROM items')));
SELECT bag_eq('TABLE later', 'VALUES (1), (2)', 'partitions may differ in their writer alone');
CALL run(stride.chunk('out', stride.cursor_reader('SELECT 1 AS id'), partitioner => 'VALUES (1), (2)',
	writer => stride.csv_writer(:'scratch' || '/partition-{column1}.csv')),
	stride.chunk('in', stride.csv_reader(:'scratch' || '/partition-{column1}.csv', 'id int'), stride.table_writer('later'),
	partitioner => 'VALUES (1), (2)'));
SELECT is(outcome(), 'COMPLETED read=2 write=2', 'or in a path');

SELECT * FROM finish();
