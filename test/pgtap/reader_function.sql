-- function_reader: checkpoints, pages, queues and groups.
SELECT no_plan();
SET client_min_messages = error;

CREATE TABLE source AS SELECT g AS id FROM generate_series(1, 1000) g;
CREATE TABLE target (id int);

CREATE FUNCTION by_row(after jsonb, size int) RETURNS TABLE (id int, checkpoint jsonb) LANGUAGE sql AS $$
	SELECT id, to_jsonb(id) FROM source WHERE id > coalesce(after::int, 0) ORDER BY id LIMIT size
$$;

-- As a web API pages: a size of its own, and a token that the last page lacks.
CREATE FUNCTION by_page(token jsonb, only_on_last_row boolean) RETURNS TABLE (id int, checkpoint jsonb)
LANGUAGE sql AS $$
	SELECT id, CASE WHEN page < 39 AND (id % 25 = 0 OR NOT only_on_last_row)
					THEN jsonb_build_object('page', page + 1) END
	FROM source, coalesce((token -> 'page')::int, 0) page WHERE (id - 1) / 25 = page ORDER BY id
$$;

CREATE TABLE queue (id int);
CREATE FUNCTION dequeue(unused jsonb, size int) RETURNS TABLE (id int, checkpoint jsonb) LANGUAGE sql AS $$
	WITH taken AS (DELETE FROM queue WHERE id IN (SELECT id FROM queue ORDER BY id LIMIT least(size, 130))
				   RETURNING id)
	SELECT id, to_jsonb(id) FROM taken ORDER BY id
$$;

CREATE FUNCTION define(name text, sql text, writer jsonb DEFAULT stride.table_writer('target'),
					   options jsonb DEFAULT '{}')
RETURNS void LANGUAGE sql AS $$
	TRUNCATE target, queue;
	INSERT INTO queue TABLE source;
	SELECT stride.define_job(name, params => 'last_only boolean DEFAULT false', steps => ARRAY[
		stride.chunk('s', stride.function_reader(sql), writer, chunk_size => 60) || options]);
$$;
\set pages 'SELECT * FROM by_page(reader.checkpoint, params.last_only)'

SELECT define('name', 'public.by_row');
CALL stride.run_job('name');
SELECT results_eq('TABLE target', 'SELECT id FROM source ORDER BY id', 'a function is read by its name');

SELECT define('pages', :'pages');
CALL stride.run_job('pages');
SELECT results_eq('TABLE target', 'SELECT id FROM source ORDER BY id', 'a null checkpoint ends the pages');

SELECT define('restart', :'pages');
ALTER TABLE target ADD CONSTRAINT not_510 CHECK (id <> 510);
SELECT stride.start_job('restart', '{"last_only": true}') AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a bad row fails the step');
SELECT is(count(*)::int, 450, 'after whole pages') FROM target;
ALTER TABLE target DROP CONSTRAINT not_510;
CALL stride.run_job('restart', '{"last_only": true}');
SELECT bag_eq('TABLE target', 'TABLE source', 'a restart goes on from the checkpoint');

-- So many skips, in a writer that we cannot see into, that chunks commit in part.
CREATE PROCEDURE write_most() LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO target SELECT * FROM stride.items(NULL::target);
	PERFORM 1 / (id % 4) FROM stride.items(NULL::target);
END $$;
CREATE PROCEDURE run_with_skips(name text, sql text) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM define(name, sql, stride.sql_writer('CALL write_most()'), '{"skip_limit": 250, "chunk_size": 400}');
	COMMIT;
	CALL stride.run_job(name);
END $$;
\set most 'SELECT id FROM source WHERE id % 4 <> 0'

CALL run_with_skips('skips_by_row', 'by_row');
SELECT bag_eq('TABLE target', :'most', 'many skips: each good row is written once');
CALL run_with_skips('skips_by_page', :'pages');
SELECT bag_eq('TABLE target', :'most', 'many skips: no page is lost or repeated');
CALL run_with_skips('skips_in_queue', 'dequeue');
SELECT bag_eq('TABLE target', :'most', 'many skips: nothing taken off a queue is lost');
SELECT is_empty('TABLE queue', 'and the queue is empty');

-- Groups
CREATE TABLE totals (band int PRIMARY KEY, n int);
\set count_bands 'INSERT INTO totals SELECT id / 90, count(*) FROM items GROUP BY 1'
\set bands 'SELECT id / 90, count(*)::int FROM source GROUP BY 1'
SELECT define('groups', 'by_row', stride.sql_writer(:'count_bands'), '{"group_by": "id / 90"}');
CALL stride.run_job('groups');
SELECT bag_eq('TABLE totals', :'bands', 'a chunk ends between groups');
TRUNCATE totals;
SELECT define('queue_groups', 'dequeue', stride.sql_writer(:'count_bands'), '{"group_by": "id / 90"}');
CALL stride.run_job('queue_groups');
SELECT bag_eq('TABLE totals', :'bands', 'also where reading takes rows off a queue');

SELECT define('stuck', $$SELECT 1 AS id, '"same"'::jsonb AS checkpoint$$);
SELECT stride.start_job('stuck') AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a checkpoint that does not move fails the step');
SELECT alike(error_message, '%without moving its checkpoint', 'and says so') FROM stride.job_executions WHERE id = :id;

SELECT throws_ok(format('SELECT define(%L, %L)', 'bad', sql), code, NULL, 'refused: ' || what)
FROM (VALUES ('no_such_function', '42883', 'a missing function'),
			 ('TABLE source', '42804', 'no checkpoint'),
			 ('SELECT 1 AS id, 1 AS checkpoint', '42804', 'a checkpoint of another type'),
			 ('SELECT NULL::jsonb AS checkpoint', '42804', 'no item')) AS bad (sql, code, what);

SELECT lives_ok($$SELECT stride.define_job('later', ARRAY[stride.tasklet('make', 'DO $do$BEGIN END$do$'),
	stride.chunk('s', stride.function_reader('written_later'), stride.table_writer('made_later'))])$$,
	'a lone name is accepted in a step that cannot be checked yet');

SELECT * FROM finish();
