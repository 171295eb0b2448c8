-- On the new version: finish the jobs that before.sql left, from their checkpoints.

SET statement_timeout = '5min';

DO $$ BEGIN
	ASSERT (SELECT count(DISTINCT job) FROM counter WHERE touched = 0) = 2, 'both jobs are half done';
END $$;

DROP TRIGGER obstacle ON counter;
SELECT format('CALL stride.wait(%s)', stride.restart_job(id)) FROM stride.job_executions \gexec

DO $$ BEGIN
	ASSERT (SELECT bool_and(touched = 1) FROM counter), 'every row is touched once';
	ASSERT (SELECT sum(write_count) FROM stride.step_executions) = 2000, 'the counts add up over both versions';
END $$;
