-- For tests of the flow: steps that leave a trace, and fail while they are told to.

CREATE TABLE trace (id bigint GENERATED ALWAYS AS IDENTITY, mark text);
CREATE TABLE broken (name text);

CREATE FUNCTION mark(label text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM public.broken WHERE name = label) THEN
		RAISE '% is broken', label;
	END IF;
	INSERT INTO public.trace (mark) VALUES (label);
END $$;

CREATE FUNCTION step(name text, more_sql text DEFAULT '') RETURNS jsonb
RETURN stride.tasklet(name, format('SELECT mark(%L); %s', name, more_sql));

CREATE FUNCTION times(label text) RETURNS bigint
RETURN (SELECT count(*) FROM trace WHERE mark = label);

-- Says what is broken from now on, and forgets the trace.
CREATE PROCEDURE reset(broken_names text[] DEFAULT '{}') BEGIN ATOMIC
	DELETE FROM trace;
	DELETE FROM broken;
	INSERT INTO broken SELECT unnest(broken_names);
END;

-- Waits for an execution; then its status, and the marks of committed work.
CREATE FUNCTION outcome(execution_id bigint, sorted boolean DEFAULT false) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
	status text := final_status(execution_id);
BEGIN
	RETURN concat_ws(': ', status,
		(SELECT string_agg(mark, ' ' ORDER BY CASE WHEN sorted THEN mark END, id) FROM trace));
END $$;

CREATE FUNCTION execution(execution_id bigint) RETURNS stride.job_executions
BEGIN ATOMIC
	SELECT * FROM stride.job_executions WHERE id = execution_id;
END;

CREATE FUNCTION attempt(execution_id bigint, name text) RETURNS stride.step_executions
BEGIN ATOMIC
	SELECT * FROM stride.step_executions
	WHERE job_execution_id = execution_id AND step_name = name ORDER BY id DESC LIMIT 1;
END;

CREATE FUNCTION await_sleepers(workers integer) RETURNS void
RETURN wait_until($$SELECT count(*) FILTER (WHERE wait_event = 'PgSleep' AND backend_type = 'pg_stride worker') = $$ ||
				  workers || ' FROM pg_stat_activity');
