# Two sessions cannot each define half of a cycle of job steps.

setup
{
	SELECT FROM stride.define_job('a', ARRAY[stride.tasklet('only', 'SELECT')]);
	SELECT FROM stride.define_job('b', ARRAY[stride.tasklet('only', 'SELECT')]);
}

teardown
{
	SELECT FROM stride.drop_job('a');
	SELECT FROM stride.drop_job('b');
}

session one
setup			{ BEGIN; }
step a_runs_b	{ SELECT FROM stride.define_job('a', ARRAY[stride.job_step('only', 'b')]); }
step commit		{ COMMIT; }
step rollback	{ ROLLBACK; }

session two
setup			{ SET default_transaction_isolation = 'repeatable read'; }
step b_runs_a	{ SELECT FROM stride.define_job('b', ARRAY[stride.job_step('only', 'a')]); }

permutation a_runs_b b_runs_a commit
permutation a_runs_b b_runs_a rollback
