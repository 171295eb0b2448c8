# Twenty sessions launch at once.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('main');
$node->safe_psql('postgres', "SELECT stride.define_job('j', ARRAY[stride.tasklet('s', 'SELECT')], 'n int')");

# Returns the numbers of instances and of executions that they made.
sub launch_together
{
	my ($name, $isolation, $value) = @_;

	$node->pgbench(
		'--no-vacuum --client=20 --transactions=1',
		0, [qr{processed: 20/20}], [qr{^$}], $name,
		{
			"021_$name" => <<"SQL" });
BEGIN ISOLATION LEVEL $isolation;
SELECT stride.start_next('j', jsonb_build_object('n', $value));
SELECT pg_sleep(0.3);
COMMIT;
SQL
	wait_until($node, "SELECT bool_and(status = 'COMPLETED') FROM stride.job_executions");
	return $node->safe_psql('postgres', 'SELECT count(DISTINCT instance_id), count(*) FROM stride.job_executions');
}

is(launch_together('same', 'READ COMMITTED', '-1'), '1|1', 'the same parameters give one execution');
is(launch_together('different', 'SERIALIZABLE', ':client_id'), '21|21', 'different ones do not conflict');

# With no workers, whatever is launched stays in the queue until all have called.  Returns the number of launches.
sub queue_together
{
	my ($name, $call) = @_;
	my $unfinished = 'SELECT count(*) FROM stride.job_executions WHERE ended_at IS NULL';

	alter_system($node, 'stride.max_workers' => 0);
	$node->pgbench('--no-vacuum --client=20 --transactions=1',
		0, [qr{processed: 20/20}], [], $name, { "021_$name" => "BEGIN;\nSELECT $call;\nSELECT pg_sleep(0.1);\nCOMMIT;\n" });
	my $launches = $node->safe_psql('postgres', $unfinished);
	alter_system($node, 'stride.max_workers' => 4);
	wait_until($node, "SELECT ($unfinished) = 0");
	return $launches;
}

$node->safe_psql('postgres', q{
	CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0);
	SELECT stride.define_job('cut', ARRAY[stride.tasklet('s', 'SELECT')], 'before timestamptz DEFAULT now()'),
		   stride.define_job('daily', ARRAY[stride.tasklet('s', 'SELECT')], 'day date')});
is(queue_together('cut', q{stride.start_next('cut')}), 1, 'ticks with different cut-offs give one execution');
is(queue_together('daily', q{stride.catch_up('daily', 'day', '2027-01-01', '2027-01-03')}), 1, 'so do calls to catch up');
is(queue_together("dml$_", q{stride.start_dml('UPDATE t' || repeat(' ', :client_id) || ' SET v = v + 1')}),
	1, "so do the spellings of a statement, in round $_") for 1 .. 2;
is($node->safe_psql('postgres', 'SELECT v FROM t'), 2, 'which ran once a round');

done_testing();
