# A replay applies each item once, across crashes and beside other sessions.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use StrideTest;
use Test::More;

my $node = new_node('replay');

# The step adds 1 to every row, and skips the 1,000 that are at the limit.
sub run_with_skips
{
	my ($job, $step) = @_;

	$node->safe_psql(
		'postgres', qq{
		DROP TABLE IF EXISTS account;
		CREATE TABLE account (id int PRIMARY KEY, n int CHECK (n < 1000));
		INSERT INTO account SELECT g, CASE WHEN g % 2 = 0 THEN 999 ELSE 0 END FROM generate_series(1, 2000) g;
		SELECT stride.define_job('$job', ARRAY[$step || '{"skip_limit": 1000}']);
		CALL stride.run_job('$job');
		UPDATE account SET n = 0 WHERE n = 999;
		SELECT stride.define_job('$job', ARRAY[$step || '{"chunk_size": 20, "max_rows_per_second": 500}'])});
	return $node->safe_psql('postgres', "SELECT id FROM stride.job_executions WHERE job_name = '$job'");
}

sub replay_ends
{
	wait_until($node, "SELECT bool_and(ended_at IS NOT NULL) FROM stride.job_executions");
	return;
}

sub session
{
	my ($sql) = @_;

	return IPC::Run::start([ 'psql', '-X', '-d', $node->connstr('postgres'), '-c', $sql ], '>&', \my $output);
}

my $writer = q{stride.sql_writer('UPDATE account a SET n = i.n + 1 FROM items i WHERE a.id = i.id')};
my %steps = (
	paging => "stride.chunk('s', stride.paging_reader('TABLE account', 'id'), $writer)",
	cursor => "stride.chunk('s', stride.cursor_reader('TABLE account', 'id'), $writer, workers => 2)",
	dml => "stride.dml('s', 'UPDATE account SET n = n + 1')");

for my $kind (sort keys %steps)
{
	my $id = run_with_skips($kind, $steps{$kind});
	my $done = "SELECT count(replay_outcome) FROM stride.skipped_items WHERE job_name = '$kind'";

	# A change to the first skipped row, which commits once the replay waits for it.
	my $other = session(
		q{UPDATE account SET n = n + 100 WHERE id = 2;
		DO $$ BEGIN
			WHILE NOT EXISTS (SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid)))
			LOOP PERFORM pg_sleep(0.01); END LOOP;
		END $$});
	wait_until($node, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
	$_->finish for map { session("SELECT stride.replay_skipped($id)") } 1 .. 3;
	$other->finish;

	wait_until($node, "SELECT ($done) >= 200");
	$node->stop('immediate');
	$node->start;
	replay_ends();

	is($node->safe_psql('postgres', 'SELECT id, n FROM account WHERE n <> 1'),
		'2|101', "$kind: each item is applied once, and no update is lost");
	is($node->safe_psql('postgres', $done), 1000, "$kind: each is recorded");
	is( $node->safe_psql(
			'postgres', "SELECT sum(write_count) FROM stride.step_executions WHERE job_name = '$kind'"),
		2000, "$kind: the counts add up");
	is( $node->safe_psql(
			'postgres', "SELECT status, last_execution_id FROM stride.job_instances WHERE job_name = '$kind'"),
		"COMPLETED|$id", "$kind: the instance is as it was");
}

done_testing();
