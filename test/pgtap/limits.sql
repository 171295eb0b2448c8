-- Each stated limit works when it is reached, and is refused just past that.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE FUNCTION noop(name text DEFAULT 'noop') RETURNS jsonb LANGUAGE sql RETURN stride.tasklet(name, 'SELECT');

CREATE FUNCTION reading(query text, options jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('read', stride.paging_reader(query, 'id'), stride.sql_writer('SELECT FROM items')) || options;

CREATE FUNCTION refused(arguments text, message text) RETURNS text LANGUAGE sql
RETURN throws_like(format('SELECT stride.define_job(%s)', arguments), '%' || message, message);

CREATE FUNCTION failure() RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(' ', status, error_sqlstate, error_message) FROM last_job);

SELECT stride.define_job(repeat('é', 100), ARRAY[stride.decider(repeat('é', 100), $$repeat('é', 100)$$)]);
CALL await(stride.start_job(repeat('é', 100)));
SELECT is(ARRAY[job_name, step_name, exit_code], array_fill(repeat('é', 100), '{3}'), 'names of 200 bytes') FROM last_step;
SELECT refused($$repeat('é', 100) || 'x', ARRAY[noop()]$$, 'name of a job must have 1 to 200 bytes');
SELECT refused($$'j', ARRAY[noop(repeat('x', 201))]$$, 'name of a step must have 1 to 200 bytes');
CALL run(stride.decider('long', $$repeat('x', 201)$$));
SELECT is(failure(), 'FAILED 22023 exit code must have 1 to 200 bytes', 'a longer exit code');

CREATE FUNCTION noops(count int) RETURNS jsonb[] LANGUAGE sql
RETURN ARRAY(SELECT noop('s' || g) FROM generate_series(1, count) g);
CALL run(VARIADIC noops(1000));
SELECT is(count(*), 1000::bigint, '1000 steps') FROM attempts WHERE status = 'COMPLETED';
SELECT refused($$'j', noops(1001)$$, 'job can have at most 1000 steps');

CREATE FUNCTION splits(depth int) RETURNS jsonb LANGUAGE sql AS $$
	SELECT CASE depth WHEN 0 THEN noop() ELSE
		stride.split('split' || depth, ARRAY[stride.flow(ARRAY[splits(depth - 1)]), stride.flow(ARRAY[noop('s' || depth)])]) END
$$;
CALL run(splits(8));
SELECT is(count(*), 17::bigint, 'splits 8 deep') FROM attempts WHERE status = 'COMPLETED';
SELECT refused($$'j', ARRAY[splits(9)]$$, 'splits can be nested at most 8 deep');

CREATE TABLE target (id int);
CREATE FUNCTION writers(depth int) RETURNS jsonb LANGUAGE sql AS $$
	SELECT CASE depth WHEN 0 THEN stride.table_writer('target') ELSE stride.composite_writer(writers(depth - 1)) END
$$;
CALL run(reading('SELECT 7 AS id', jsonb_build_object('writer', writers(8))));
SELECT is(list('TABLE target'), '7', 'writers 8 deep');
SELECT refused($$'j', ARRAY[reading('SELECT 1 AS id', jsonb_build_object('writer', writers(9)))]$$,
	'writers can be nested at most 8 deep');
SELECT refused($$'j', ARRAY[reading('SELECT 1 AS id', jsonb_build_object('writer',
	stride.classifier_writer('item.id', jsonb_build_object('1', writers(8)))))]$$, 'writers can be nested at most 8 deep');

SELECT stride.define_job('nest0', ARRAY[noop()]);
SELECT stride.define_job('nest' || g, ARRAY[stride.job_step('call', 'nest' || g - 1, again => true)]) FROM generate_series(1, 8) g;
CALL stride.run_job('nest8');
SELECT is(count(*), 9::bigint, 'job steps 8 deep') FROM stride.job_executions WHERE job_name ~ '^nest' AND status = 'COMPLETED';
SELECT refused($$'j', ARRAY[stride.job_step('call', 'nest8')]$$, 'job steps can be nested at most 8 deep');
SELECT stride.define_job('leaf', ARRAY[noop()]), stride.define_job('nest0', ARRAY[stride.job_step('call', 'leaf')]);
CALL await(stride.start_next('nest8'));
SELECT is(error_message, 'job steps can be nested at most 8 deep', 'also when an inner job has grown since')
FROM stride.job_executions WHERE job_name = 'nest8' ORDER BY id DESC LIMIT 1;

CREATE FUNCTION declarations(count int) RETURNS text LANGUAGE sql
RETURN list(format($$SELECT format('p%%s int DEFAULT %%1$s', g) FROM generate_series(1, %s) g$$, count));
SELECT stride.define_job('many', ARRAY[stride.decider('sum', 'SELECT (params.p1 + params.p200)::text')], params => declarations(200));
CALL stride.run_job('many', '{"p1": 1000}');
SELECT is(exit_code, '1200', '200 parameters') FROM last_step;
SELECT refused($$'j', ARRAY[noop()], params => declarations(201)$$, 'job can have at most 200 parameters');

SELECT 1024 * 1024 AS mb \gset
SELECT stride.define_job('large', ARRAY[stride.decider('size', 'SELECT length(params.p)::text')], params => 'p text');
CALL stride.run_job('large', jsonb_build_object('p', repeat('x', 16 * :mb - 100)));
SELECT is(exit_code::int, 16 * :mb - 100, 'parameters of 16 MB') FROM last_step;
SELECT throws_ok($$SELECT stride.start_job('large', jsonb_build_object('p', repeat('x', 16 * 1024 * 1024)))$$,
	'54000', 'parameters can have at most 16 MB', 'larger parameters');

CALL run(stride.tasklet('long', 'SELECT --' || repeat('x', 16 * :mb - 1000)));
SELECT is(failure(), 'COMPLETED', 'a definition of 16 MB');
SELECT refused($$'j', ARRAY[stride.tasklet('long', 'SELECT --' || repeat('x', 16 * 1024 * 1024))]$$,
	'definition of a job can have at most 16 MB');

CREATE FUNCTION fill_context(bytes int) RETURNS jsonb LANGUAGE sql
RETURN stride.tasklet('fill', format($$SELECT stride.context_set(k, to_jsonb(repeat('x', %s / 2))) FROM unnest('{a,b}'::text[]) k$$, bytes));
CALL run(fill_context(:mb - 100));
SELECT is(failure(), 'COMPLETED', 'a context of 1 MB');
CALL run(fill_context(:mb));
SELECT is(failure(), 'FAILED 54000 context can have at most 1024 kB', 'a larger context, made of smaller values');

CALL run(reading('SELECT generate_series(1, 640) AS id', '{"workers": 64, "chunk_size": 1000000}'));
SELECT is(outcome(), 'COMPLETED read=640 write=640', '64 workers, and a chunk size of a million');
SELECT refused($$'j', ARRAY[reading('SELECT 1 AS id', '{"workers": 65}')]$$, 'workers must be between 1 and 64');
SELECT refused($$'j', ARRAY[reading('SELECT 1 AS id', '{"chunk_size": 1000001}')]$$, 'chunk_size must be between 1 and 1000000');

SELECT * FROM finish();
