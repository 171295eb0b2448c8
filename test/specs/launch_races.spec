# Two sessions that launch, drop or purge the same job.

setup
{
	CREATE TABLE ran (version int);
	SELECT FROM stride.define_job('race', ARRAY[stride.tasklet('only', 'INSERT INTO ran VALUES (1)')],
								  params => 'day int');
}

teardown
{
	DROP TABLE ran;
	SELECT FROM stride.drop_job('race');
}

session first
step launch { BEGIN; SELECT FROM stride.start_job('race', jsonb_build_object('day', 1)); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session second
setup { SET client_min_messages = warning; SET statement_timeout = '3min'; }
step same { SELECT FROM stride.start_next('race', jsonb_build_object('day', 1)); }
step other { CALL stride.run_job('race', jsonb_build_object('day', 2)); }
step redefine
{
	SELECT FROM stride.define_job('race', ARRAY[stride.tasklet('only', 'INSERT INTO ran VALUES (2)')],
								  params => 'day int');
}
step purge { SELECT FROM stride.purge('0'); }
step idle
{
	DO $$BEGIN
		WHILE EXISTS (SELECT FROM stride.job_executions WHERE ended_at IS NULL) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END$$;
}
step check { TABLE ran; }

# An instance runs once, whichever launch stands.
permutation launch same commit idle check
permutation launch same rollback idle check

# An open launch holds up no other instance, and keeps its definition.
permutation launch other redefine purge commit idle check
