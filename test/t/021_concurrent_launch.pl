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

done_testing();
