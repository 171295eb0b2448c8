-- While an old snapshot keeps every version of a step's own rows, its last chunks cost what the first did.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

-- Buffers that the worker has touched in the tables that a chunk updates, and in their indexes.
CREATE FUNCTION touched() RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(pg_stat_get_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = 'stride'::regnamespace
		AND relname ~ '^(job_instance|step_execution|partition_execution)');
CREATE FUNCTION counting(chunks int, increment int DEFAULT 1) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.cursor_reader(format('SELECT generate_series(1, %s)', chunks)), chunk_size => 1,
	writer => stride.sql_writer(format($w$
		SELECT stride.context_set('n', coalesce(stride.context_get('n', scope)::int, 0) + %s, scope)
		FROM unnest('{step,job}'::text[]) scope$w$, increment)));
CREATE FUNCTION skipping(chunks int, workers int) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.cursor_reader(format('SELECT generate_series(1, %s) AS n', chunks)), chunk_size => 1,
	writer => stride.sql_writer('SELECT 1 / (n - n) FROM items'), skip_limit => chunks, workers => workers);

CREATE PROCEDURE measure(step jsonb, chunks int, INOUT buffers numeric) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	buffers := touched();
	id := start(step);
	COMMIT;

	-- Without a look at the step's rows, which would count too.  A worker reports its statistics as it exits.
	PERFORM final_status(id);
	PERFORM wait_until($q$SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_stride worker'$q$);
	COMMIT;
	buffers := (touched() - buffers) / chunks;
END $$;

SELECT in_session('report', 'BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$BEGIN PERFORM FROM pg_class; END$$') \gset
CALL measure(counting(1000), 1000, NULL) \gset few_
CALL measure(counting(10000), 10000, NULL) \gset many_
SELECT is(context ->> 'n', '10000', 'the context has counted every chunk') FROM last_step;
SELECT cmp_ok(:few_buffers::numeric, '>', 3::numeric, 'the buffers are counted');
SELECT cmp_ok(:many_buffers::numeric, '<', 1.3 * :few_buffers, 'a chunk of a long step touches no more than one of a short step');

SELECT pg_relation_size('stride.partition_execution') AS partitions, pg_relation_size('stride.job_instance') AS instances \gset
CALL measure(counting(2000, increment => 0), 2000, NULL) \gset
SELECT cmp_ok(pg_relation_size('stride.partition_execution')::numeric - :partitions, '<', 2000 * 1.2 * pg_column_size(p)::bigint,
	'a chunk leaves one version of one row behind')
FROM stride.partition_execution p WHERE step_execution_id = (SELECT id FROM last_step);
SELECT cmp_ok(pg_relation_size('stride.job_instance') - :instances, '<=', 8192::bigint, 'and none for a context that it sets unchanged');

CALL measure(skipping(300, 1), 300, NULL) \gset few_
CALL measure(skipping(3000, 1), 3000, NULL) \gset many_
SELECT is(outcome(), 'COMPLETED read=3000 write_skip=3000', 'every chunk has skipped an item');
SELECT cmp_ok(:many_buffers::numeric, '<', 1.3 * :few_buffers, 'such a chunk costs no more in a long step either');
CALL measure(skipping(300, 2), 300, NULL) \gset few_
CALL measure(skipping(3000, 2), 3000, NULL) \gset many_
SELECT cmp_ok(:many_buffers::numeric, '<', 1.3 * :few_buffers, 'nor when workers share the skip limit');

SELECT * FROM finish();
