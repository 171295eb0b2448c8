# A copy of a database goes on with no job unaided, and loses no checkpoint.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $primary = new_node('primary', init => { allows_streaming => 1, has_archiving => 1 });
my $finished = 'COMPLETED, 100 done';
my $directory = PostgreSQL::Test::Utils::tempdir;

create_counter($primary);
$primary->safe_psql('postgres', q{
	CREATE ROLE owner LOGIN;
	SET ROLE owner;
	SELECT stride.define_job('done', ARRAY[stride.tasklet('only', 'SELECT 1')], params => 'day date');
	SELECT stride.start_job('done', '{"day": "2030-01-01"}');
	CALL stride.wait('done')});
my $id = start_half_way($primary, 'count');

sub check_copy
{
	my ($node, $database, $reason, $what) = @_;

	like(last_execution($node, 'count', $database), qr/^FAILED\|ST011\|.*$reason/, "$what: the job is held");
	like(error_of($node, "SELECT stride.$_('count')", $database), qr/ST004/, "... against $_")
	  for qw(start_job start_next);
	is( $node->safe_psql($database, 'SELECT job_name, status, read_count FROM stride.step_executions ORDER BY id'),
		"done|COMPLETED|0\ncount|FAILED|50", '... and the history is there');
	like(error_of($node, q{SET ROLE owner; SELECT stride.start_job('done', '{"day": "2030-01-01"}')}, $database),
		qr/ST002/, '... and a completed instance does not run again');
	is(finish_counting($node, 'count', "SELECT stride.restart_job($id)", $database),
		$finished, '... and restart_job goes on from the checkpoint');
	return;
}

sub node_from_backup
{
	my ($name, $conf, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init_from_backup($primary, 'backup', %options);
	$node->append_conf('postgresql.conf', "archive_mode = off\n$conf");
	$node->start;
	return $node;
}

$primary->backup('backup');

my $standby = node_from_backup('standby', '', has_streaming => 1);
is($standby->safe_psql('postgres', 'SELECT done, pid FROM stride.progress'), '50|', 'a standby shows progress');
like(error_of($standby, "SELECT stride.stop_job($id)"), qr/25006/, '... and takes no orders');
command_ok([ 'pg_dump', "--file=$directory/standby", $standby->connstr('postgres') ], '... and can be dumped');
$standby->promote;
check_copy($standby, 'postgres', 'promoted', 'promoted standby');
$standby->stop;

my $plain = node_from_backup('plain', '');
check_copy($plain, 'postgres', 'from a backup', 'base backup started as it is');
start_half_way($plain, 'count');
restart_node($plain, 'immediate');
is(finish_counting($plain, 'count'), $finished, '... and its own jobs resume after a crash');
$plain->stop;

my $failover = node_from_backup('failover', 'stride.auto_resume = always', has_streaming => 1);
$failover->promote;
is(finish_counting($failover, 'count'), $finished, 'under auto_resume = always, a promoted standby resumes');
$failover->stop;

# From here on, no kind of copy but a promotion may resume.
alter_system($primary, 'stride.auto_resume' => 'always');
run_log([ 'pg_dump', '--format=custom', "--file=$directory/dump", $primary->connstr('postgres') ]);
my ($own_dump) = run_command(
	[ qw(pg_dump --username=owner --enable-row-security --exclude-table=public.*), $primary->connstr('postgres') ]);
like($own_dump, qr/^COPY stride\.job \(.*\n\d+\tdone\towner\t.*\n\\\.$/m, 'an ordinary role dumps its own jobs, and no others');
for my $jobs (1, 3)
{
	$primary->safe_psql('postgres', "CREATE DATABASE restored$jobs");
	command_ok([ 'pg_restore', "--jobs=$jobs", '--dbname', $primary->connstr("restored$jobs"), "$directory/dump" ],
		'pg_restore runs without errors');
	check_copy($primary, "restored$jobs", 'restored', "dump restored by $jobs");
}

$primary->safe_psql('postgres', q{SELECT pg_create_restore_point('half way')});
is(finish_counting($primary, 'count'), $finished, 'the original has run on undisturbed');
$primary->safe_psql('postgres', 'SELECT pg_switch_wal()');
my $recovered = node_from_backup('recovered',
	"recovery_target_name = 'half way'\nrecovery_target_action = promote", has_restoring => 1);
check_copy($recovered, 'postgres', 'point in time', 'point-in-time recovery');
$recovered->stop;

# A template can have no worker connected, so its job is one that is queued.
alter_system($primary, 'stride.max_workers' => 0);
restart_node($primary, 'fast');
$primary->safe_psql('restored1', q{UPDATE counter SET n = 0; SELECT stride.start_next('count')});
$primary->safe_psql('postgres', 'CREATE DATABASE copied TEMPLATE restored1');
alter_system($primary, 'stride.max_workers' => 'DEFAULT');
like(last_execution($primary, 'count', 'copied'), qr/^FAILED\|ST011\|.*copied/, 'a copy of a template holds its launches');
is($primary->safe_psql('copied', 'TABLE tally'), '0 done', '... and has run nothing');
is(finish_counting($primary, 'count', undef, 'restored1'), $finished, '... while the template runs them');

done_testing();
