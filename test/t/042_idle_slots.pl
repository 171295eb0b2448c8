# Idle work gives its slots to work that waits, and roles take turns.
use strict;
use warnings FATAL => 'all';

use StrideSession;
use StrideTest;
use Test::More;

my $node = new_node('idle', conf => 'stride.max_workers = 2');

sub sql { return $node->safe_psql('postgres', shift); }

# Starts a job that adds 1 to each row of a new table, and waits until it idles.
my $tables = 0;
sub start_idle
{
	my ($options, $waiting_for) = @_;
	my $table = 'counted_' . ++$tables;
	my $id = sql(qq{
		CREATE TABLE $table (PRIMARY KEY (id)) INHERITS (counted);
		INSERT INTO $table SELECT generate_series(1, 1000), 0;
		SELECT stride.start_dml('UPDATE $table SET n = n + 1', chunk_size => 10, $options)});

	await_wait($id, $waiting_for);
	return $id;
}

sub await_wait
{
	my ($id, $waiting_for) = @_;

	return wait_until($node,
		"SELECT waiting_for = '$waiting_for' FROM stride.progress WHERE job_execution_id = $id AND step_name IS NOT NULL");
}

sub tiny_job_runs
{
	my ($what) = @_;

	return is(final_status($node, sql("SELECT stride.start_next('tiny')")), 'COMPLETED', "a job runs beside $what");
}

sub all_complete
{
	my @ids = @_;

	sql('UPDATE gate SET is_paused = false, is_busy = false');
	is(join(' ', grep { $_ ne 'COMPLETED' } map { final_status($node, $_) } @ids), '', '... which then complete');
	is(sql('SELECT count(*) FROM counted WHERE n <> 1'), 0, '... with each row done once');
	sql('UPDATE gate SET is_paused = true, is_busy = true');
	return;
}

sub start_busy
{
	my ($n) = @_;
	my $id = start_job($node, 'busy', qq({"n": $n}));

	wait_for_status($node, $id, 'STARTED');
	return $id;
}

sql(q{
	CREATE TABLE counted (id int, n int);
	CREATE TABLE gate AS SELECT true AS is_paused, true AS is_busy;
	SELECT stride.define_job('tiny', ARRAY[stride.tasklet('only', 'SELECT')]);
	SELECT stride.define_job('busy', params => 'n int', steps => ARRAY[
		stride.tasklet('only', 'SELECT is_busy, pg_sleep(0.02) FROM gate', repeat => true)])});
my $pause = "pause_while => 'SELECT is_paused FROM gate'";

my @ids = map { start_idle($pause, 'pause_while') } 1, 2;
tiny_job_runs('paused jobs in every slot');
all_complete(@ids);

@ids = start_idle("$pause, workers => 4", 'pause_while');
tiny_job_runs('a paused job of several workers');
all_complete(@ids);

@ids = map { start_idle('max_rows_per_second => 0.01', 'max_rows_per_second') } 1, 2;
tiny_job_runs('throttled jobs in every slot');
sql("SELECT stride.tune($_, max_rows_per_second => 0)") for @ids;
all_complete(@ids);

my $holder = StrideSession->new($node);
@ids = map { start_idle($pause, 'pause_while') } 1, 2;
$holder->run('BEGIN; SELECT FROM counted WHERE id = 500 AND n = 0 FOR UPDATE');
sql('UPDATE gate SET is_paused = false');
await_wait($_, 'lock') for @ids;
tiny_job_runs('jobs that wait for a row in every slot');
$holder->run('COMMIT');
all_complete(@ids);

@ids = map { start_idle($pause, 'pause_while') } 1, 2;
my @busy = map { start_busy($_) } 1, 2;
sql('UPDATE gate SET is_paused = false');
await_wait($_, 'worker slot') for @ids;
is(sql('SELECT count(*) FROM counted WHERE n = 0'), 2000, 'jobs whose slots are lent wait for them');
sql("SELECT stride.stop_job($ids[1])");
is(final_status($node, $ids[1]), 'STOPPED', '... but can be stopped');
my $queued = start_job($node, 'busy', '{"n": 3}');
sql("SELECT stride.stop_job($busy[0])");
is(final_status($node, $ids[0]), 'COMPLETED', '... and go before a launch');
all_complete($busy[1], $queued, sql("SELECT stride.restart_job($ids[1])"));

# Each role queues its launches at once: 'a' forty, then 'b' and 'c' three each.
alter_system($node, 'stride.max_workers' => 0);
restart_node($node, 'fast');
for my $role (qw(a b c))
{
	sql(qq{CREATE ROLE $role LOGIN; SET ROLE $role;
		   SELECT stride.define_job('$role', ARRAY[stride.tasklet('only', 'SELECT')], params => 'n int');
		   SELECT stride.start_job('$role', jsonb_build_object('n', n))
		   FROM generate_series(1, CASE '$role' WHEN 'a' THEN 40 ELSE 3 END) n});
}
alter_system($node, 'stride.max_workers' => 1);
wait_until($node, 'SELECT count(*) = 0 FROM stride.running');
is( sql("SELECT string_agg(job_name, '' ORDER BY started_at) FROM stride.job_executions WHERE job_name IN ('a', 'b', 'c')"),
	'abc' x 3 . 'a' x 37, 'roles take turns');
is( sql("SELECT array_agg(id ORDER BY started_at) = array_agg(id ORDER BY id) FROM stride.job_executions WHERE job_name = 'a'"),
	't', "... and each role's launches keep their order");

done_testing();
