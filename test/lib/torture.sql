-- Jobs that are wrong if any row is done twice or never, for t/030_torture.pl.
-- Each is run over and over; tend() checks every instance that completes.

CREATE TABLE workload (
	name text PRIMARY KEY,
	reset text NOT NULL,		-- puts the tables back
	result text NOT NULL,		-- a query, whose rows must be those of the next
	expected text NOT NULL,
	reads int,					-- over all attempts at its last step
	skips int NOT NULL DEFAULT 0,
	execution bigint,
	completions int NOT NULL DEFAULT 0);
CREATE TABLE problem (workload text, execution bigint, what text);

CREATE TABLE source AS
SELECT id, id / 7 AS tie, CASE WHEN id % 41 = 0 THEN 'x' ELSE id::text END AS amount
FROM generate_series(1, 600) id;
ALTER TABLE source ADD PRIMARY KEY (id);

-- Most faults are to land inside a transaction that has written something.
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS
$$BEGIN PERFORM pg_sleep(0.004); RETURN NULL; END$$;

CREATE PROCEDURE add_table(name text, columns text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('CREATE TABLE %I (%s)', name, columns);
	EXECUTE format('CREATE TRIGGER dawdle AFTER INSERT OR UPDATE ON %I EXECUTE FUNCTION dawdle()', name);
END $$;

-- A job that must add 1 to every row of a table of its name.
CREATE PROCEDURE add_increment(name text, step jsonb, reads int DEFAULT 600) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO workload VALUES (name, format('UPDATE %I SET n = 0', name),
		format('SELECT id, n FROM %I', name), 'SELECT id, 1 FROM source', reads);
	PERFORM stride.define_job(name, ARRAY[step]);
END $$;

DO $$
DECLARE
	name text;
BEGIN
	FOREACH name IN ARRAY '{alone, team, ties, rounds, ranged}'::text[] LOOP
		CALL add_table(name, 'id int PRIMARY KEY, tie int, n int');
		EXECUTE format('INSERT INTO %I SELECT id, tie, 0 FROM source', name);
	END LOOP;
END $$;

CALL add_increment('alone', stride.chunk('add', stride.paging_reader('SELECT id, n FROM alone', 'id'),
	stride.sql_writer('UPDATE alone t SET n = i.n + 1 FROM items i WHERE t.id = i.id'), chunk_size => 7));
CALL add_increment('team', stride.chunk('add', stride.paging_reader('SELECT id FROM team', 'id'),
	stride.sql_writer('UPDATE team t SET n = n + 1 FROM items i WHERE t.id = i.id'),
	chunk_size => 4, workers => 3));
CALL add_increment('ties', stride.chunk('add', stride.paging_reader('SELECT id, tie FROM ties', 'tie DESC'),
	stride.sql_writer('UPDATE ties t SET n = n + 1 FROM items i WHERE t.id = i.id'), chunk_size => 5));
CALL add_increment('ranged', stride.dml('add', 'UPDATE ranged SET n = n + 1', chunk_size => 5, workers => 2));
CALL add_increment('rounds', stride.tasklet('add', $$
	SELECT stride.context_set('done', to_jsonb(coalesce(stride.context_get('done')::int, 0) + 10));
	UPDATE rounds SET n = n + 1
	WHERE id > stride.context_get('done')::int - 10 AND id <= stride.context_get('done')::int$$,
	repeat => true), NULL);

-- Bad rows in the processor and in the writer, after a step that must not run twice.
CALL add_table('sieved', 'id int CHECK (id % 53 <> 0), amount int');
SELECT stride.define_job('sieved', ARRAY[
	stride.tasklet('mark', 'INSERT INTO sieved VALUES (-1, 0)'),
	stride.chunk('copy', stride.paging_reader('SELECT id, amount FROM source', 'id'), stride.table_writer('sieved'),
		processor => 'SELECT item.id, item.amount::int WHERE item.id % 100 <> 1',
		chunk_size => 6, skip_limit => 25, workers => 2)]);
INSERT INTO workload VALUES ('sieved', 'DELETE FROM sieved', 'TABLE sieved',
	'SELECT id, id FROM source WHERE id % 41 <> 0 AND id % 53 <> 0 AND id % 100 <> 1 UNION ALL SELECT -1, 0',
	600, 25);

-- A cursor without a key, in a job that another job runs.
CALL add_table('nested', 'id int');
SELECT stride.define_job('inner', ARRAY[
	stride.chunk('copy', stride.cursor_reader('SELECT id FROM source ORDER BY id'), stride.table_writer('nested'),
		chunk_size => 8)]);
SELECT stride.define_job('nested', ARRAY[stride.job_step('run', 'inner')]);
INSERT INTO workload VALUES ('nested', 'DELETE FROM nested', 'TABLE nested', 'SELECT id FROM source');

-- From a file to a file and a table.
CALL add_table('filed', 'id int, amount int');
COPY (SELECT id, amount FROM source ORDER BY id) TO :'input' (FORMAT csv, HEADER);
SELECT stride.define_job('filed', ARRAY[
	stride.chunk('convert', stride.csv_reader(:'input', 'id int, amount int'),
		stride.composite_writer(stride.csv_writer(:'output', header => false, overwrite => true),
								stride.table_writer('filed')),
		chunk_size => 8, skip_limit => 14)]);
INSERT INTO workload VALUES ('filed', 'DELETE FROM filed',
	format($$SELECT string_to_table(rtrim(pg_read_file(%L), E'\n'), E'\n')
			 UNION ALL SELECT id || ',' || amount FROM filed$$, :'output'),
	$$SELECT id || ',' || id FROM source, generate_series(1, 2) WHERE id % 41 <> 0$$, 586, 14);

CREATE FUNCTION problems_of(work workload, instance bigint) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY EXECUTE format('SELECT ''extra row '' || r FROM ((%1$s) EXCEPT ALL (%2$s)) r UNION ALL '
								'SELECT ''lost row '' || r FROM ((%2$s) EXCEPT ALL (%1$s)) r LIMIT 5',
								work.result, work.expected);
	RETURN QUERY
	WITH steps AS (SELECT s.* FROM stride.step_executions s
				   JOIN stride.job_executions e ON e.id = s.job_execution_id WHERE e.instance_id = instance)
	SELECT format('step execution %s does not add up', id) FROM steps
	WHERE read_count <> write_count + filter_count + process_skip_count + write_skip_count
	UNION ALL
	SELECT format('step execution %s is %s', id, status) FROM steps
	WHERE status NOT IN ('COMPLETED', 'FAILED', 'STOPPED')
	UNION ALL
	SELECT format('%s items read', sum(read_count)) FROM steps HAVING sum(read_count) <> work.reads
	UNION ALL
	SELECT format('%s skips counted', sum(read_skip_count + process_skip_count + write_skip_count)) FROM steps
	HAVING sum(read_skip_count + process_skip_count + write_skip_count) <> work.skips
	UNION ALL
	SELECT format('%s skips recorded', count(*)) FROM stride.skipped_items
	WHERE job_execution_id IN (SELECT job_execution_id FROM steps) HAVING count(*) <> work.skips;
END $$;

-- Does what an operator would.  Returns true once nothing is left running.
CREATE FUNCTION tend(go_on boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	work workload;
	last stride.job_executions;
BEGIN
	FOR work IN SELECT * FROM workload LOOP
		SELECT * INTO last FROM stride.job_executions
		WHERE job_name = work.name AND id >= work.execution ORDER BY id DESC LIMIT 1;
		IF last.status = 'FAILED' AND (last.held IS NULL OR last.error_sqlstate NOT IN ('57014', '57P01', 'ST011')) THEN
			INSERT INTO problem VALUES (work.name, last.id, last.error_sqlstate || ': ' || last.error_message);
			PERFORM stride.abandon_job(last.id);
			work.execution := NULL;
		ELSIF last.status IN ('FAILED', 'STOPPED') THEN
			work.execution := stride.restart_job(last.id);
		ELSIF last.status = 'COMPLETED' THEN
			INSERT INTO problem SELECT work.name, last.id, problems_of(work, last.instance_id);
			work.completions := work.completions + 1;
			work.execution := NULL;
		END IF;
		IF work.execution IS NULL AND go_on THEN
			EXECUTE work.reset;
			work.execution := stride.start_next(work.name);
		END IF;
		UPDATE workload SET execution = work.execution, completions = work.completions
		WHERE name = work.name AND execution IS DISTINCT FROM work.execution;
	END LOOP;
	RETURN NOT EXISTS (SELECT FROM workload WHERE execution IS NOT NULL);
END $$;

-- Returns false if the execution has ended meanwhile.
CREATE FUNCTION try_to_stop(id bigint, immediate boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	PERFORM stride.stop_job(id, immediate);
	RETURN true;
EXCEPTION WHEN SQLSTATE 'ST006' THEN
	RETURN false;
END $$;
