# No process of a command outlives its step, however that ends.
use strict;
use warnings FATAL => 'all';

use Fcntl qw(:flock);
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

my $node = new_node('command');
my $directory = PostgreSQL::Test::Utils::tempdir();

# The program's own child holds a lock for as long as it lives.  Both ignore SIGTERM.
my $script = <<'PERL';
$SIG{"TERM"} = "IGNORE";
my ($path, $mode) = @ARGV;
exit if -e "$path.ready";
open(my $lock, ">", $path) or die;
flock($lock, 2) or die;
if (fork) { open(my $ready, ">", "$path.ready") or die; exit if $mode eq "exit"; }
sleep 600;
PERL

sub start_command
{
	my ($name, $options) = @_;

	$node->safe_psql(
		'postgres', qq{
		SELECT stride.define_job('$name', ARRAY[stride.command('c',
			ARRAY['$^X', '-e', \$perl\$$script\$perl\$, '$directory/$name', '$name'] $options)])});
	my $id = start_job($node, $name);
	wait_until($node, "SELECT size = 0 FROM pg_stat_file('$directory/$name.ready', true)");
	return $id;
}

sub lock_is_free
{
	my ($name) = @_;

	open(my $lock, '<', "$directory/$name") or die "could not open the lock: $!";
	my $is_free = flock($lock, LOCK_EX | LOCK_NB);
	close($lock);
	return $is_free;
}

sub group_ends
{
	my ($name) = @_;
	my $deadline = time() + 60;

	usleep(20_000) while !lock_is_free($name) && time() < $deadline;
	return ok(lock_is_free($name), "$name: no process is left");
}

sub worker_of
{
	my ($id) = @_;

	return $node->safe_psql('postgres', "SELECT pid FROM stride.progress WHERE job_execution_id = $id");
}

my $id = start_command('exit', '');
is(final_status($node, $id), 'COMPLETED', 'a program that leaves a child behind completes');
group_ends('exit');

my $timed = start_command('timeout', ", timeout => '2 s'");
$id = start_command('stop', '');
ok(!lock_is_free('stop'), 'a running program holds its lock');
is($node->safe_psql('postgres',
		'SELECT xact_start IS NULL AND backend_xmin IS NULL FROM pg_stat_activity WHERE pid = ' . worker_of($id)),
	't', 'its worker holds no transaction');
$node->safe_psql('postgres', "SELECT stride.stop_job($id)");
is(final_status($node, $id), 'STOPPED', 'stop_job ends a program that ignores SIGTERM');
group_ends('stop');
is(final_status($node, $timed), 'FAILED', 'so does a timeout');
group_ends('timeout');

$id = start_command('immediate', '');
$node->safe_psql('postgres', "SELECT stride.stop_job($id, immediate => true)");
is(final_status($node, $id), 'STOPPED', 'and an immediate stop');
group_ends('immediate');

$id = start_command('terminate', '');
$node->safe_psql('postgres', 'SELECT pg_terminate_backend(' . worker_of($id) . ')');
group_ends('terminate');

start_command('shutdown', '');
$node->restart;
group_ends('shutdown');

$id = start_command('crash', '');
start_command('repeatable', ', external_effects => false');
kill 'KILL', worker_of($id);
group_ends('crash');
group_ends('repeatable');
wait_until($node, "SELECT status = 'COMPLETED' FROM stride.job_instances WHERE job_name = 'repeatable'");
is(final_status($node, $id), 'FAILED', 'a command that a crash cut short has failed');
is($node->safe_psql('postgres', "SELECT held IS NOT NULL AND resumed_by IS NULL FROM stride.job_executions WHERE id = $id"),
	't', 'and is held, while one that is safe to repeat has resumed');

done_testing();
