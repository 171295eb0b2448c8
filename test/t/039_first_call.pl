# On a server that does not preload the library, the first call starts everything.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $node = new_node('first_call', conf => "shared_preload_libraries = ''");
my $launchers = "FROM pg_stat_activity WHERE backend_type = 'pg_stride launcher'";

sub sql { return $node->safe_psql('postgres', shift); }

# Touches nothing of the extension's.
sub finishes_unaided
{
	my ($what) = @_;

	sql('UPDATE gate SET is_open = true');
	wait_until($node, "SELECT tally <> '50 done' FROM tally");
	wait_until($node, 'SELECT count(*) = 0 FROM stride.job_execution WHERE ended_at IS NULL');
	is(sql('TABLE tally'), '100 done', $what);
	return;
}

is(sql("SELECT count(*) $launchers"), 0, 'creating the extension starts no process');
$node->pgbench('--no-vacuum --client=20 --transactions=1',
	0, [qr{processed: 20/20}], [qr/^$/], 'twenty first calls at once',
	{ '039_first' => 'SELECT stride.resume()' });
is(sql("SELECT count(*) $launchers"), 1, '... start one launcher');

create_counter($node);
start_half_way($node, 'count');
crash_process($node, sql('SELECT pid FROM stride.progress'));
finishes_unaided("after a backend's crash, a job resumes with no call");

for my $first (
	'SELECT stride.resume()',
	"SELECT stride.start_next('count')",
	map { "TABLE stride.$_" } split /\n/,
	sql("SELECT viewname FROM pg_views WHERE schemaname = 'stride' ORDER BY 1"))
{
	start_half_way($node, 'count');
	restart_node($node, 'immediate');
	is(sql("SELECT count(*) $launchers"), 0, 'after a restart, nothing runs');
	sql($first);
	finishes_unaided("... until $first");
}

my $id = start_half_way($node, 'count');
restart_node($node, 'fast');
is( sql("SELECT e.status, s.status, e.resumed_by - e.id, (SELECT count(*) FROM stride.running WHERE id = $id)
		 FROM stride.job_executions e JOIN stride.step_executions s ON s.job_execution_id = e.id WHERE e.id = $id"),
	'FAILED|FAILED|1|0', 'the very first look shows the interruption, and the resume');
finishes_unaided('... which completes');

$id = start_half_way($node, 'count');
restart_node($node, 'fast');
is( sql("BEGIN ISOLATION LEVEL REPEATABLE READ;
		 SELECT e.status, s.status, i.status, (SELECT count(*) FROM stride.running), (SELECT count(*) FROM stride.progress)
		 FROM stride.job_executions e JOIN stride.step_executions s ON s.job_execution_id = e.id
			JOIN stride.job_instances i ON i.id = e.instance_id WHERE e.id = $id"),
	'UNKNOWN|UNKNOWN|UNKNOWN|0|0', 'an older snapshot does not show it as running either');
finishes_unaided('... and it completes');
is(sql("SELECT DISTINCT launched_by FROM stride.job_executions"), 'postgres', 'a resume keeps who launched it');

sql('CREATE DATABASE other');
$node->safe_psql('other', 'CREATE EXTENSION pg_stride');
start_half_way($node, 'count');
restart_node($node, 'fast');
$node->safe_psql('other', 'SELECT stride.resume()');
finishes_unaided('a call in one database resumes the jobs of all');

# It comes back for as long as it has work, such as a worker that is still exiting.
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type LIKE 'pg_stride%'");
my $offset = -s $node->logfile;
sql("SELECT pg_terminate_backend(pid, 60000) $launchers");
is(sql("SELECT count(*) $launchers"), 0, 'an idle launcher can be ended');
unlike(slurp_file($node->logfile, $offset), qr/exited with exit code/, '... for good');
start_half_way($node, 'count');
sql("SELECT pg_terminate_backend(pid, 60000) $launchers");
wait_until($node, "SELECT count(*) = 1 $launchers");
finishes_unaided('a launch starts it again, and then it comes back by itself');

# The launcher of logical replication takes the only one.
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
restart_node($node, 'fast');
sql('UPDATE counter SET n = 0');
like(error_of($node, "SELECT stride.start_next('count')"),
	qr/WARNING:  53400: could not start the pg_stride launcher.*max_worker_processes/s,
	'a server with no background worker to spare says so');

$node->append_conf('postgresql.conf', "max_worker_processes = 8\nshared_preload_libraries = 'pg_stride'");
restart_node($node, 'fast');
wait_until($node, "SELECT tally = '100 done' FROM tally");
wait_until($node, 'SELECT count(*) = 0 FROM stride.job_execution WHERE ended_at IS NULL');
start_half_way($node, 'count');
restart_node($node, 'immediate');
finishes_unaided('with preloading, jobs resume with the server');

done_testing();
