-- For the tests of replays.

CREATE FUNCTION latest(job text) RETURNS bigint LANGUAGE sql AS $$
	SELECT max(id) FROM stride.job_executions WHERE job_name = job
$$;

CREATE PROCEDURE replay(job text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint := stride.replay_skipped(latest(job));
BEGIN
	CALL stride.wait(id);
END $$;

-- As in 'failed 1, processed 2'.
CREATE FUNCTION outcomes(job text) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(outcome || ' ' || items, ', ' ORDER BY outcome)
	FROM (SELECT coalesce(replay_outcome, 'pending') AS outcome, count(*) AS items
		  FROM stride.skipped_items WHERE job_name = job GROUP BY 1) counts
$$;
