-- Runs a step and the plain SQL that it stands for on the same tables, and records both results.
\ir steps.sql

CREATE ROLE clerk LOGIN;
CREATE TABLE results (name text, course text, expected text, got text);
GRANT ALL ON results TO clerk;

-- It holds no snapshot meanwhile, which passes would wait for.
CREATE OR REPLACE PROCEDURE await(id bigint) LANGUAGE plpgsql AS $$
BEGIN
	LOOP
		COMMIT;
		EXIT WHEN (SELECT status::text NOT IN ('STARTING', 'STARTED', 'STOPPING') FROM stride.job_executions e WHERE e.id = await.id);
		PERFORM pg_sleep(0.005);
	END LOOP;
END $$;

-- The low fillfactor makes a few rows enough for lists and passes.
CREATE PROCEDURE make_tables(changes text) LANGUAGE plpgsql AS $$
BEGIN
	DROP SCHEMA IF EXISTS work CASCADE;
	CREATE SCHEMA work;
	CREATE TABLE t (id int PRIMARY KEY, gone int, g int, n int, s text, tags int[]) WITH (fillfactor = 10);
	INSERT INTO t SELECT i, 0, i % 7, i, 's' || i % 50, ARRAY[i % 5, 5 + i % 3] FROM generate_series(1, 800) i;
	ALTER TABLE t DROP gone;
	CREATE TABLE o AS SELECT i AS g, i * 10 AS m FROM generate_series(0, 6) i, generate_series(1, 2);
	CREATE TABLE dst (a int, b text);
	GRANT USAGE ON SCHEMA work TO clerk;
	GRANT ALL ON dst TO clerk;
	EXECUTE changes;
	ANALYZE t, o;
END $$;

CREATE FUNCTION contents() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT count(*) || ' rows, ' || md5(string_agg(r, ',' ORDER BY r COLLATE "C"))
			FROM (SELECT t::text FROM t UNION ALL SELECT dst::text FROM dst) rows (r));
END $$;

CREATE FUNCTION plain_result(changes text, plain text, role text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	CALL make_tables(changes);
	PERFORM set_config('role', role, true);
	EXECUTE plain;
	RESET ROLE;
	result := contents();
	RAISE SQLSTATE 'UNDO1';
EXCEPTION WHEN SQLSTATE 'UNDO1' THEN
	RETURN result;
END $$;

CREATE PROCEDURE define_as(role text, name text, step jsonb) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('role', role, true);
	PERFORM stride.define_job(name, ARRAY[step]);
	RESET ROLE;
END $$;

-- Stops after one chunk, and goes on with two workers once the rows are in other places.
CREATE PROCEDURE run_interrupted(role text, name text, step jsonb) LANGUAGE plpgsql AS $$
DECLARE
	execution bigint;
BEGIN
	CALL define_as(role, name, step || '{"max_rows_per_second": 0.01}');
	execution := stride.start_job(name);
	COMMIT;
	PERFORM wait_until($q$
		SELECT e.status::text NOT IN ('STARTING', 'STARTED') OR s.commit_count > 0
		FROM last_job e LEFT JOIN last_step s ON s.job_execution_id = e.id$q$);
	BEGIN
		PERFORM stride.stop_job(execution);
	EXCEPTION WHEN SQLSTATE 'ST006' THEN
		NULL;	-- its first chunk was the last
	END;
	CALL await(execution);
	IF (SELECT status = 'STOPPED' FROM last_job) THEN
		CREATE INDEX backwards ON t (g DESC, n DESC);
		IF (SELECT relkind = 'r' FROM pg_class WHERE oid = 't'::text::regclass) THEN
			CLUSTER t USING backwards;
		END IF;
		CALL define_as(role, name, step || '{"workers": 2}');
		CALL restart();
	END IF;
END $$;

-- Some rows are refused at first, and replayed once they no longer are.
CREATE PROCEDURE run_replayed(role text, name text, step jsonb) LANGUAGE plpgsql AS $$
DECLARE
	execution bigint;
BEGIN
	ALTER TABLE t ADD CONSTRAINT picky CHECK (n % 97 <> 3) NOT VALID;
	ALTER TABLE dst ADD CONSTRAINT picky CHECK (a % 97 <> 3) NOT VALID;
	CALL define_as(role, name, step || '{"skip_limit": 10000, "skip_on": ["23514"]}');
	execution := stride.start_job(name);
	CALL await(execution);
	ALTER TABLE t DROP CONSTRAINT picky;
	ALTER TABLE dst DROP CONSTRAINT picky;
	IF (SELECT status = 'COMPLETED' FROM last_job) AND EXISTS (TABLE skips) THEN
		CALL await(stride.replay_skipped(execution));
	END IF;
END $$;

-- Without a "step", the plain SQL runs as a dml step.
CREATE PROCEDURE try(name text, changes text, plain text, step jsonb DEFAULT NULL, role text DEFAULT 'none',
					 courses text[] DEFAULT '{straight,interrupted,replayed}') LANGUAGE plpgsql AS $$
DECLARE
	expected text := plain_result(changes, plain, role);
	course text;
	job text;
BEGIN
	step := coalesce(step, stride.dml('s', plain)) || '{"chunk_size": 37}';
	FOREACH course IN ARRAY courses LOOP
		job := name || ', ' || course;
		CALL make_tables(changes);
		BEGIN
			CALL define_as(role, job, step);
		EXCEPTION WHEN OTHERS THEN
			INSERT INTO results VALUES (name, course, expected, SQLSTATE || ' ' || SQLERRM);
			RETURN;
		END;
		CASE course
			WHEN 'straight' THEN CALL await(stride.start_job(job));
			WHEN 'interrupted' THEN CALL run_interrupted(role, job, step);
			WHEN 'replayed' THEN CALL run_replayed(role, job, step);
		END CASE;
		INSERT INTO results
		SELECT name, course, expected, coalesce(error_sqlstate || ' ' || error_message, contents()) FROM last_job;
	END LOOP;
END $$;

CREATE PROCEDURE try_reader(name text, changes text, query text, key text DEFAULT NULL, role text DEFAULT 'none')
LANGUAGE plpgsql AS $$
BEGIN
	CALL try(name, changes, 'INSERT INTO dst ' || query,
			 stride.chunk('s', stride.paging_reader(query, key), stride.table_writer('dst')), role);
END $$;

SET search_path = work, public;
