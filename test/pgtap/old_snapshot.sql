-- While an old snapshot keeps every version of a step's own rows, its last chunks cost what the first did.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

-- Buffers that the worker has touched in the tables that a chunk updates, and in their indexes.
CREATE FUNCTION touched() RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(pg_stat_get_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = 'stride'::regnamespace
		AND relname ~ '^(job_instance|step_execution|partition_execution)');
CREATE PROCEDURE measure(chunks int, INOUT buffers numeric) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	buffers := touched();
	id := start(stride.chunk('s', stride.cursor_reader(format('SELECT generate_series(1, %s)', chunks)), chunk_size => 1,
		writer => stride.sql_writer($w$
			SELECT stride.context_set('n', coalesce(stride.context_get('n', scope)::int, 0) + 1, scope)
			FROM unnest('{step,job}'::text[]) scope$w$)));
	COMMIT;

	-- Without a look at the step's rows, which would count too.  A worker reports its statistics as it exits.
	PERFORM final_status(id);
	PERFORM wait_until($q$SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_stride worker'$q$);
	COMMIT;
	buffers := (touched() - buffers) / chunks;
END $$;

SELECT in_session('report', 'BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$BEGIN PERFORM FROM pg_class; END$$') \gset
CALL measure(1000, NULL) \gset few_
CALL measure(10000, NULL) \gset many_
SELECT is(context ->> 'n', '10000', 'the context has counted every chunk') FROM last_step;
SELECT cmp_ok(:few_buffers::numeric, '>', 3::numeric, 'the buffers are counted');
SELECT cmp_ok(:many_buffers::numeric, '<', 1.3 * :few_buffers, 'a chunk of a long step touches no more than one of a short step');

SELECT * FROM finish();
