-- For pgTAP files that try one step after another: \ir ../lib/steps.sql

CREATE VIEW last_job AS SELECT * FROM stride.job_executions ORDER BY id DESC LIMIT 1;
CREATE VIEW last_step AS SELECT * FROM stride.step_executions ORDER BY id DESC LIMIT 1;

-- The attempts and the skipped items of the last instance.
CREATE VIEW attempts AS
SELECT s.* FROM stride.step_executions s
JOIN stride.job_executions e ON e.id = s.job_execution_id
WHERE e.instance_id = (SELECT instance_id FROM last_job);

CREATE VIEW skips AS
SELECT * FROM stride.skipped_items WHERE job_execution_id IN (SELECT job_execution_id FROM attempts);

CREATE SEQUENCE job_number;
GRANT ALL ON last_job, last_step, attempts, skips, job_number TO PUBLIC;

CREATE PROCEDURE await(id bigint) LANGUAGE plpgsql AS $$
BEGIN
	COMMIT;
	PERFORM public.final_status(id);
	COMMIT;
END $$;

-- Runs steps as a new job, to whatever end.
CREATE PROCEDURE run(VARIADIC steps jsonb[]) LANGUAGE plpgsql AS $$
DECLARE
	name text := 'job' || nextval('public.job_number');
BEGIN
	PERFORM stride.define_job(name, steps);
	CALL public.await(stride.start_job(name));
END $$;

-- Restarts the last job, with new steps if there are any.
CREATE PROCEDURE restart(VARIADIC steps jsonb[] DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
	job public.last_job;
BEGIN
	SELECT * INTO job FROM public.last_job;
	IF steps IS NOT NULL THEN
		PERFORM stride.define_job(job.job_name, steps);
	END IF;
	CALL public.await(stride.restart_job(job.id));
END $$;

CREATE PROCEDURE restart_while_stopped() LANGUAGE plpgsql AS $$
BEGIN
	WHILE (SELECT status = 'STOPPED' FROM public.last_job) LOOP
		CALL public.restart();
	END LOOP;
END $$;

-- For a job's own SQL: stops the job when the current chunk commits.
CREATE FUNCTION stop_here() RETURNS void LANGUAGE sql
RETURN (SELECT stride.stop_job(id) FROM last_job);

-- How the last step ended, with the counts that are not zero.
CREATE FUNCTION outcome() RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(' ', status, error_sqlstate,
						 'read=' || nullif(read_count, 0), 'write=' || nullif(write_count, 0),
						 'filter=' || nullif(filter_count, 0), 'read_skip=' || nullif(read_skip_count, 0),
						 'process_skip=' || nullif(process_skip_count, 0),
						 'write_skip=' || nullif(write_skip_count, 0))
		FROM last_step);

-- A query's first column, in its order, as "1,2,3".
CREATE FUNCTION list(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format($q$SELECT string_agg(coalesce(x::text, 'null'), ',') FROM (%s) q (x)$q$, query) INTO result;
	RETURN coalesce(result, '');
END $$;

-- One of the arguments, by random().
CREATE FUNCTION pick(VARIADIC choices anycompatiblearray) RETURNS anycompatible LANGUAGE sql
AS 'SELECT choices[1 + floor(random() * cardinality(choices))]';
