-- The limits that take much memory or many rows to reach.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE FUNCTION reading(query text, options jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('read', stride.paging_reader(query, 'id'), stride.sql_writer('SELECT FROM items')) || options;

-- Long pieces are much quicker to repeat than one byte.  The count is never a constant, which the planner would copy.
CREATE FUNCTION megabytes(count int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN repeat(repeat('x', 1024 * 1024), count);

CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t SELECT generate_series(1, 9);

CALL run(reading('SELECT id, megabytes(510 + id) FROM t WHERE id = 1'));
SELECT is(outcome(), 'COMPLETED read=1 write=1', 'an item of nearly 512 MB');
CALL run(reading('SELECT id, megabytes(511 + id) FROM t WHERE id = 1'));
SELECT is(error_message, 'chunk is larger than 512 MB', 'a larger item') FROM last_job;

CALL run(reading('TABLE t', '{"processor": "SELECT megabytes(52 + item.id)"}'));
SELECT is(outcome(), 'COMPLETED read=9 write=9', 'an adaptive chunk shrinks if the processor makes too much of it');

CALL run(reading('SELECT * FROM t WHERE params.part >= 0', '{"partitioner": "SELECT generate_series(0, 100000) AS part"}'));
SELECT is(error_message, 'partitioner can return at most 100000 rows', 'too many partitions') FROM last_job;
CALL run(reading('SELECT * FROM t WHERE params.part >= 0', '{"partitioner": "SELECT generate_series(1, 100000) AS part", "listeners": {"after_chunk": "SELECT stop_here() WHERE params.part = 20"}}'));
SELECT results_eq($$SELECT status::text, count(*)::int FROM stride.partition_executions
					WHERE step_execution_id = (SELECT id FROM last_step) GROUP BY 1 ORDER BY 1$$,
	$$VALUES ('COMPLETED', 20), ('STOPPED', 99980)$$, '100000 partitions are stored, and run until a stop');

SELECT * FROM finish();
