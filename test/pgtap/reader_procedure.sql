-- procedure_reader: which cursor is read, how often the call is made, and restarts.
SELECT no_plan();

CREATE TABLE source AS SELECT g AS id, 'row ' || g AS label FROM generate_series(1, 500) g;
CREATE TABLE target (id int, label text);
CREATE TABLE calls (upto int);

CREATE FUNCTION open_rows(upto int) RETURNS refcursor LANGUAGE plpgsql AS $$
DECLARE
	rows refcursor := 'a name';
BEGIN
	INSERT INTO calls VALUES (upto);
	OPEN rows FOR SELECT id, label FROM source WHERE id <= upto ORDER BY id;
	RETURN rows;
END $$;

CREATE PROCEDURE open_two(OUT first refcursor, OUT between_them int, OUT second refcursor)
LANGUAGE plpgsql AS $$
BEGIN
	CREATE TEMP TABLE picked ON COMMIT DROP AS SELECT * FROM source WHERE id > 490;
	OPEN first FOR SELECT 0 AS id;
	OPEN second FOR TABLE picked;
END $$;

CREATE FUNCTION define(name text, reader jsonb, workers int DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
	TRUNCATE target, calls;
	SELECT stride.define_job(name, params => 'upto int DEFAULT 400', steps => ARRAY[
		stride.chunk('s', reader, stride.table_writer('target'), chunk_size => 60, workers => workers)]);
$$;

SELECT define('function', stride.procedure_reader('SELECT open_rows(params.upto)'));
SELECT is_empty('TABLE calls', 'defining the job does not call the function');
CALL stride.run_job('function');
SELECT results_eq('TABLE target', 'SELECT * FROM source WHERE id <= 400 ORDER BY id', 'a function''s cursor is read');
SELECT results_eq('TABLE calls', 'VALUES (400)', 'what the function changes commits once');

SELECT define('procedure', stride.procedure_reader('CALL open_two(NULL, NULL, NULL)', cursor_position => 2));
CALL stride.run_job('procedure');
SELECT bag_eq('TABLE target', 'SELECT * FROM source WHERE id > 490', 'a procedure''s second cursor is read');

SELECT define('set', stride.procedure_reader('SELECT NULL UNION ALL SELECT open_rows(3)', 2));
CALL stride.run_job('set');
SELECT is(count(*)::int, 3, 'a cursor may be one of several rows') FROM target;

SELECT define('workers', stride.procedure_reader('SELECT open_rows(500)'), workers => 2);
CALL stride.run_job('workers');
SELECT bag_eq('TABLE target', 'TABLE source', 'workers share a cursor');
SELECT results_eq('TABLE calls', 'VALUES (500)', 'which is opened once');

-- Restarts
SELECT define('restart', stride.procedure_reader('SELECT open_rows(500)', columns => 'id int, label text'));
ALTER TABLE target ADD CONSTRAINT not_200 CHECK (id <> 200);
SELECT stride.start_job('restart') AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a bad row fails the step');
ALTER TABLE target DROP CONSTRAINT not_200;
UPDATE source SET label = 'changed' WHERE id = 1;
SELECT stride.restart_job(:id) AS id \gset
SELECT is(final_status(:id), 'FAILED', 'a restart fails if the rows already done differ');
SELECT is(error_sqlstate, 'ST010', 'and says so') FROM stride.job_executions WHERE id = :id;
UPDATE source SET label = 'row 1' WHERE id = 1;
CALL stride.run_job('restart');
SELECT bag_eq('TABLE target', 'TABLE source', 'otherwise it goes on after them');

-- Errors
CREATE FUNCTION error_of(job text) RETURNS text LANGUAGE sql AS $$
	SELECT final_status(id) FROM stride.job_executions WHERE job_name = job;
	SELECT error_message FROM stride.job_executions WHERE job_name = job;
$$;
SELECT count(define(name, reader)) + count(stride.start_job(name)) AS launched
FROM (VALUES ('position', stride.procedure_reader('SELECT open_rows(1)', 2)),
			 ('closed', stride.procedure_reader($$SELECT 'nothing'::refcursor$$)),
			 ('type', stride.procedure_reader('SELECT open_rows(1)', columns => 'id bigint, label text')),
			 ('width', stride.procedure_reader('SELECT open_rows(1)', columns => 'id int'))) v (name, reader) \gset
SELECT is(error_of('position'), 'reader did not return an open cursor at position 2', 'too few cursors');
SELECT is(error_of('closed'), 'reader did not return an open cursor at position 1', 'a cursor that is not open');
SELECT is(error_of('type'), 'column "id" of the cursor is of type integer, not bigint', 'a wrong type');
SELECT is(error_of('width'), 'cursor has the columns (id, label), but the reader has (id)', 'a missing column');

SELECT throws_ok(format('SELECT define(%L, %L)', 'bad', reader), code, NULL, 'refused: ' || what)
FROM (VALUES (stride.procedure_reader('SELECT 1'), '42804', 'no cursor'),
			 (stride.procedure_reader($$DO 'BEGIN END'$$), '42804', 'another kind of statement'),
			 (stride.procedure_reader('SELECT open_rows(1)', 0), '22023', 'position 0'),
			 (stride.procedure_reader('SELECT open_rows(1)', columns => 'id int, other text'), '42703',
			  'declared columns that the writer cannot take')) AS bad (reader, code, what);

SELECT define('bare', stride.procedure_reader('open_rows(3)'));
CALL stride.run_job('bare');
SELECT is(count(*)::int, 3, 'a call needs no SELECT') FROM target;

SELECT * FROM finish();
