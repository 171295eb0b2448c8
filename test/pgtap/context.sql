-- Context, exit codes, counts, stop_requested and the validator.
\i lib/trace.sql
SELECT no_plan();

CREATE TABLE source (id int PRIMARY KEY);
INSERT INTO source SELECT generate_series(1, 6);

CALL reset('{4}');
SELECT stride.define_job('total', ARRAY[
	stride.chunk('sum', stride.paging_reader('TABLE source', 'id'), chunk_size => 2,
		writer => stride.sql_writer($$
			SELECT stride.context_set('sum', to_jsonb(coalesce(stride.context_get('sum')::int, 0) + sum(id))) FROM items;
			SELECT stride.context_set('last', to_jsonb(max(id)), 'job') FROM items;
			SELECT mark(id::text) FROM items$$),
		listeners => jsonb_build_object('after_step', $$SELECT stride.context_set('sum', stride.context_get('sum'), scope => 'job')$$)),
	stride.tasklet('use', $$
		SELECT mark('sum=' || stride.context_get('sum', 'job')::text), mark(coalesce(stride.context_get('sum')::text, 'own'));
		SELECT stride.context_set('last', NULL, 'job')$$)]);
SELECT stride.start_job('total') AS id \gset
SELECT is(outcome(:id), 'FAILED: 1 2');
SELECT is((attempt(:id, 'sum')).context, '{"sum": 3}', 'step context is rolled back with the chunk');
SELECT is((SELECT context FROM stride.job_instances), '{"last": 2, "sum": 3}', 'and so is job context');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: 3 4 5 6 sum=21 own', 'a restart goes on from it; only job context reaches the next step');
SELECT is((SELECT context FROM stride.job_instances), '{"sum": 21}', 'null removes a key');

SELECT stride.define_job('skipping', ARRAY[stride.chunk('count', stride.paging_reader('TABLE source', 'id'), skip_limit => 1,
	writer => stride.sql_writer($$
		SELECT stride.context_set('n', to_jsonb(coalesce(stride.context_get('n')::int, 0) + count(*))) FROM items;
		SELECT 1 / (id - 4) FROM items$$))]);
SELECT stride.start_job('skipping') AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT is((attempt(:id, 'count')).context, '{"n": 5}', 'the search for a bad item leaves nothing in the context');

SELECT stride.define_job('parts', ARRAY[stride.chunk('p', stride.paging_reader('SELECT id FROM source WHERE id % 2 = params.k', 'id'),
	stride.sql_writer($$SELECT stride.context_set('sum', to_jsonb(stride.context_get('base')::int + sum(id))) FROM items$$),
	partitioner => 'SELECT generate_series(0, 1) AS k', workers => 2, chunk_size => 10,
	listeners => jsonb_build_object('before_step', $$SELECT stride.context_set('base', '100')$$))]);
SELECT stride.start_job('parts') AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT is(array_agg(context ->> 'sum' ORDER BY number), '{112,109}', 'each partition has its own context, and sees the step''s')
FROM stride.partition_executions WHERE job_execution_id = :id;

SELECT stride.define_job('run', params => 'sql text', steps => ARRAY[
	stride.tasklet('a', $$DO 'BEGIN EXECUTE stride.param(''sql''); END'$$)]);
SELECT stride.start_job('run', jsonb_build_object('sql', $$SELECT stride.add_counts(5, 3, 2), stride.add_counts(written => 1), stride.set_exit_code('NO DATA')$$)) AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT is(ARRAY[read_count, write_count, filter_count], '{5,4,2}', 'add_counts') FROM attempt(:id, 'a');
SELECT is(ARRAY[(attempt(:id, 'a')).exit_code, (execution(:id)).exit_code], '{NO DATA,NO DATA}', 'the last step gives the job its exit code');
SELECT stride.start_job('run', jsonb_build_object('sql', $$SELECT stride.add_counts(5), stride.add_counts(-1)$$)) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT is(ARRAY[error_sqlstate, read_count::text], '{22003,0}', 'counts are rolled back too') FROM attempt(:id, 'a');
SELECT stride.start_job('run', jsonb_build_object('sql', $$SELECT stride.context_set('k', to_jsonb(repeat('x', 2000000)))$$)) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT is((execution(:id)).error_sqlstate, '54000', 'context is bounded');
SELECT stride.start_job('run', jsonb_build_object('sql', $$SELECT stride.context_get('k', 'world')$$)) AS id \gset
SELECT is(final_status(:id), 'FAILED');
SELECT is((execution(:id)).error_message, 'unrecognized scope "world"');

SELECT stride.define_job('coded', ARRAY[step('a')], listeners => jsonb_build_object('after_job', $$SELECT stride.set_exit_code('DONE')$$));
SELECT stride.start_job('coded') AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT is((execution(:id)).exit_code, 'DONE', 'after_job sets the job''s exit code');

CALL reset('{spin}');
SELECT stride.define_job('polite', ARRAY[stride.tasklet('a', $sql$
	DO $$BEGIN
		WHILE EXISTS (TABLE broken) AND NOT stride.stop_requested() LOOP PERFORM pg_sleep(0.05); END LOOP;
		PERFORM mark('round');
	END$$ $sql$)]);
SELECT stride.start_job('polite') AS id \gset
SELECT await_sleepers(1), stride.stop_job(:id);
SELECT is(outcome(:id), 'STOPPED: round', 'a tasklet that heeds a stop commits, but is not complete');
CALL reset();
SELECT stride.restart_job(:id) AS id \gset
SELECT is(outcome(:id), 'COMPLETED: round');

SELECT throws_ok('SELECT stride.' || call, '55000', NULL, call || ' needs a job')
FROM unnest(ARRAY[$$context_get('k')$$, $$context_set('k', '1')$$, $$set_exit_code('X')$$, 'add_counts(1)', 'stop_requested()']) call;

SELECT stride.define_job(name, ARRAY[step('a')], params => 'n int', validator => validator)
FROM (VALUES ('by_predicate', 'params.n > 0'),
			 ('by_message', $$SELECT 'n is negative' WHERE params.n < 0$$),
			 ('by_error', $$DO 'BEGIN ASSERT stride.param(''n'')::int > 0, ''no''; END'$$)) v (name, validator);
SELECT throws_ok($$SELECT stride.start_job('by_predicate', '{"n": -1}')$$, '22023');
SELECT throws_ok($$SELECT stride.start_job('by_predicate', '{"n": null}')$$, '22023');
SELECT throws_like($$SELECT stride.start_job('by_message', '{"n": -1}')$$, '%are not valid: n is negative');
SELECT throws_ok($$SELECT stride.start_job('by_error', '{"n": -1}')$$, 'P0004');
SELECT is_empty($$SELECT 1 FROM stride.job_instances WHERE job_name LIKE 'by%'$$, 'a refused launch leaves no instance');
SELECT count(stride.start_job(name, '{"n": 1}')) FROM stride.jobs WHERE name LIKE 'by%' \gset
SELECT is(final_status(id), 'COMPLETED', job_name || ' accepts') FROM stride.job_executions WHERE job_name LIKE 'by%';
SELECT throws_ok($$SELECT stride.define_job('x', ARRAY[step('a')], validator => 'params.typo')$$, '42P02');

SELECT stride.define_job('typed', ARRAY[stride.tasklet('t', $$SELECT stride.context_set('n', count(*)),
	stride.context_set('s', '7'::text), stride.context_set('j', '[7]'), stride.context_set(value => date '2030-01-02', key => 'd') FROM source$$)]);
CALL stride.run_job('typed');
SELECT is(context, '{"n": 6, "s": "7", "j": [7], "d": "2030-01-02"}', 'a value may have any type')
FROM stride.step_executions WHERE job_name = 'typed';

CREATE TABLE picked (id int);
CREATE FUNCTION top() RETURNS int LANGUAGE plpgsql STABLE AS $$BEGIN RETURN stride.param('top'); END$$;
SELECT stride.define_job('planned', params => 'top int', steps => ARRAY[
	stride.tasklet('bound', $$SELECT stride.context_set('low', 2, 'job')$$),
	stride.chunk('page', stride.paging_reader($$SELECT id FROM source WHERE id < stride.context_get('low', 'job')::int$$, 'id'), stride.table_writer('picked')),
	stride.chunk('cursor', stride.cursor_reader('SELECT id FROM source WHERE id = top()'), stride.table_writer('picked'), workers => 2),
	stride.dml('dml', 'INSERT INTO picked SELECT id FROM source WHERE id > top()', workers => 2)]);
CALL stride.run_job('planned', '{"top": 5}');
SELECT bag_eq('TABLE picked', 'VALUES (1), (5), (6)', 'a reader''s condition may read the context, or a parameter through a function');

SELECT * FROM finish();
