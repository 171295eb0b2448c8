-- Runs before each pgTAP file, in the same session.

SET client_min_messages = warning;

-- By how much tests wait longer, and poll less often, on a server that runs under valgrind.
\getenv slowdown STRIDE_SLOWDOWN
SELECT set_config('statement_timeout', 5 * :slowdown || 'min', false) \gset

CREATE EXTENSION pgtap;
CREATE EXTENSION pg_stride;

-- A directory that the server can write to.
\getenv scratch STRIDE_SCRATCH

-- The public test data; guard its use with \if :{?data}.
\getenv data STRIDE_TEST_DATA

-- Guards assertions about work that only the faster plan nodes save: \if :fast_paths.
\getenv fast_paths STRIDE_FAST_PATHS

-- Polls a boolean query until it is true.  The calling statement's snapshot is
-- held meanwhile, so use stride.wait for a job that waits for old snapshots.
CREATE FUNCTION wait_until(query text, timeout interval DEFAULT '3 min', slowdown int DEFAULT :slowdown) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	deadline timestamptz := clock_timestamp() + timeout * slowdown;
	satisfied boolean;
BEGIN
	LOOP
		PERFORM pg_stat_clear_snapshot();
		EXECUTE query INTO satisfied;
		EXIT WHEN satisfied;
		IF clock_timestamp() > deadline THEN
			RAISE 'timed out waiting for: %', query;
		END IF;
		PERFORM pg_sleep(0.01 * slowdown);
	END LOOP;
END $$;

-- Waits for an execution, launched by an earlier transaction, to end.
CREATE FUNCTION final_status(execution_id bigint) RETURNS text
LANGUAGE plpgsql STRICT AS $$
BEGIN
	PERFORM public.wait_until(format(
		$q$SELECT status::text NOT IN ('STARTING', 'STARTED', 'STOPPING') FROM stride.job_executions WHERE id = %s$q$,
		execution_id));
	RETURN (SELECT e.status::text FROM stride.job_executions e WHERE e.id = execution_id);
END $$;
