# max_replica_lag, with a real standby.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use StrideTest;
use Test::More;

my $primary = new_node('primary', init => { allows_streaming => 1 });
sub sql { my ($query) = @_; return $primary->safe_psql('postgres', $query) }

# The job's owner is not allowed to see the lag in pg_stat_replication.
sql(q{
	CREATE ROLE owner LOGIN;
	CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 30000) id;
	ALTER TABLE t ADD PRIMARY KEY (id), OWNER TO owner;
	SET ROLE owner;
	SELECT stride.define_job('add', ARRAY[stride.dml('add', 'UPDATE t SET n = n + 1',
		max_replica_lag => '300ms', max_rows_per_second => 200, workers => 2)])});

$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;
$primary->wait_for_catchup($standby);

sub replay { my ($verb) = @_; return $standby->safe_psql('postgres', "SELECT pg_wal_replay_$verb()") }

# Returns how many rows are done, once both workers wait for the standby.
sub await_held_back
{
	wait_until(
		$primary, q{
		SELECT count(*) = 2 FROM stride.worker_activity() JOIN pg_stat_activity USING (pid)
		WHERE waiting_for = 'max_replica_lag' AND xact_start IS NULL AND backend_xmin IS NULL});
	return sql('SELECT done FROM stride.progress');
}

sub goes_past
{
	my ($done, $what) = @_;

	wait_until($primary, "SELECT done > $done + 100 FROM stride.progress");
	return pass($what);
}

my $id = start_job($primary, 'add');
goes_past(0, 'a standby that keeps up lets the job run');

replay('pause');
wait_until($standby, "SELECT pg_get_wal_replay_pause_state() = 'paused'");
sql('CHECKPOINT; SELECT pg_sleep(1)');
my $done = await_held_back();
is(sql('SELECT pg_sleep(0.7); SELECT done, waiting_for FROM stride.progress'),
	"\n$done|max_replica_lag", 'one that falls behind holds every worker, outside a transaction');

replay('resume');
goes_past($done, 'until it has caught up');

replay('pause');
$done = await_held_back();
sql("SELECT stride.tune($id, max_replica_lag => '1 hour')");
goes_past($done, 'tune allows more lag');
sql("SELECT stride.tune($id, max_replica_lag => '300ms')");
await_held_back();
sql("SELECT stride.stop_job($id)");
is(final_status($primary, $id), 'STOPPED', 'a job that waits can be stopped');

$id = sql("SELECT stride.restart_job($id)");
$done = await_held_back();
$standby->stop;
goes_past($done, 'a standby that is gone is not waited for');

sql("SELECT stride.tune($id, max_rows_per_second => 0)");
is(final_status($primary, $id), 'COMPLETED', 'the job completes');
is(sql('SELECT min(n), max(n) FROM t'), '1|1', 'with each row changed once');

done_testing();
