-- For ShardedTest.pm.  "source" and "target" are those that the search path finds.

CREATE VIEW last_job AS SELECT * FROM stride.job_executions ORDER BY id DESC LIMIT 1;

-- Two amounts are no numbers, one is negative, and the first id is taken in the target.
CREATE PROCEDURE refill() LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM source;
	DELETE FROM target;
	INSERT INTO source
	SELECT id, CASE WHEN id % 41 = 0 THEN 'x' WHEN id = 67 THEN '-1' ELSE id::text END, 0 FROM generate_series(1, 100) id;
	INSERT INTO target VALUES (1, 7);
END $$;

CREATE SEQUENCE run_number;
CREATE PROCEDURE run(step jsonb) LANGUAGE plpgsql AS $$
DECLARE
	job text := 'run' || nextval('run_number');
BEGIN
	PERFORM stride.define_job(job, ARRAY[step]);
	PERFORM stride.start_job(job);
	LOOP
		COMMIT;
		EXIT WHEN (SELECT ended_at IS NOT NULL FROM last_job);
		PERFORM pg_sleep(0.01);
	END LOOP;
END $$;

-- The last id that may pass.  A sequence, since repeatable read would not see a table change.
CREATE SEQUENCE gate;
CREATE FUNCTION pass_gate(id int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	WHILE id > pg_sequence_last_value('public.gate') LOOP
		PERFORM pg_sleep(0.01);
	END LOOP;
	RETURN true;
END $$;

-- How a job ended, its counts over all executions, and what became of the tables.
CREATE FUNCTION outcome(job text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	job := coalesce(job, (SELECT job_name FROM last_job));
	RETURN concat_ws(' ',
		(SELECT concat_ws(' ', status, error_sqlstate) FROM stride.job_executions
		 WHERE job_name = job ORDER BY id DESC LIMIT 1),
		(SELECT nullif(concat_ws(' ', 'read=' || nullif(sum(read_count), 0), 'write=' || nullif(sum(write_count), 0),
								 'filter=' || nullif(sum(filter_count), 0),
								 'process_skip=' || nullif(sum(process_skip_count), 0),
								 'write_skip=' || nullif(sum(write_skip_count), 0)), '')
		 FROM stride.step_executions WHERE job_name = job),
		table_totals());
END $$;

CREATE FUNCTION table_totals() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	added bigint;
	removed bigint;
	targets bigint;
BEGIN
	SELECT nullif(sum(n), 0), nullif(100 - count(*), 0) INTO added, removed FROM source;
	SELECT count(*) INTO targets FROM target;
	RETURN concat_ws(' ', 'added=' || added, 'removed=' || removed, 'target=' || targets);
END $$;

-- The rows of a schema's tables, and the items that an execution skipped.
CREATE FUNCTION contents(schema text, execution bigint) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY EXECUTE format($q$SELECT concat_ws(' ', 'source', id, amount, n) FROM %I.source$q$, schema);
	RETURN QUERY EXECUTE format($q$SELECT concat_ws(' ', 'target', id, n) FROM %I.target$q$, schema);
	RETURN QUERY SELECT concat_ws(' ', phase, item, s.sqlstate) FROM stride.skipped_items s
	WHERE job_execution_id = execution;
END $$;

-- Between the last two jobs, of which the first ran on the local tables.
CREATE FUNCTION differences() RETURNS bigint LANGUAGE sql AS $$
	SELECT count(*)
	FROM contents('plain', (SELECT id - 1 FROM last_job)) plain
	FULL JOIN contents('sharded', (SELECT id FROM last_job)) sharded ON plain = sharded
	WHERE plain IS NULL OR sharded IS NULL
$$;
