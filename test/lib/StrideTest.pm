# Helpers for pg_stride's TAP tests.  Those that take a node work in its
# database "postgres", unless they are given another as their last argument.
package StrideTest;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(
  new_node
  has_extension
  skip_all_without_extension
  start_job
  wait_until
  wait_for_status
  final_status
  last_execution
  error_of
  alter_system
  restart_node
  crash_process
  create_counter
  start_half_way
  finish_counting
);

# The same superuser as in the other suites, whoever runs the tests.
$ENV{PGUSER} = 'postgres';

# new_node(name, conf => text, preload => [libraries], init => {parameters})
#
# A started node with pg_stride created, and preloaded if STRIDE_PRELOAD is set.
# "preload" names libraries beside pg_stat_statements, and
# "init" is for PostgreSQL::Test::Cluster::init.
sub new_node
{
	my ($name, %options) = @_;
	my %init = %{ $options{init} // {} };
	my @preload = (@{ $options{preload} // [] }, 'pg_stat_statements', $ENV{STRIDE_PRELOAD} ? 'pg_stride' : ());
	my $node = PostgreSQL::Test::Cluster->new($name);

	$init{extra} = [
		qw(--username=postgres --encoding=UTF8 --locale=C),
		@{ $init{extra} // [] }
	];
	$node->init(%init);
	$node->append_conf(
		'postgresql.conf',
		join("\n",
			"shared_preload_libraries = '" . join(',', @preload) . "'",
			"cron.host = '" . $node->host . "'",
			'stride.fast_paths = ' . ($ENV{STRIDE_FAST_PATHS} // 'on'),
			'max_worker_processes = 16',
			'max_connections = 50',
			'shared_buffers = 32MB',
			'restart_after_crash = on',
			'log_statement = none',
			'timezone = UTC',
			$options{conf} // ''));
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION pg_stride');
	return $node;
}

sub has_extension
{
	my ($extension) = @_;
	my ($sharedir) = run_command([ 'pg_config', '--sharedir' ]);

	return -e "$sharedir/extension/$extension.control";
}

# Skips the whole file, with the reason, if the server lacks an extension.
sub skip_all_without_extension
{
	my ($extension) = @_;

	plan skip_all => "$extension is not installed for this server" unless has_extension($extension);
	return;
}

# start_job(node, job, params as JSON): the execution's id.
sub start_job
{
	my ($node, $job, $params, $database) = @_;

	return $node->safe_psql(
		$database // 'postgres',
		"SELECT stride.start_job(:'job', :'params')",
		extra_params =>
		  [ "--set=job=$job", '--set=params=' . ($params // '{}') ]);
}

# Polls a query until its output matches, and returns that output.  Errors are
# polled through, since the server may be recovering from a crash.
sub poll
{
	my ($node, $query, $pattern, $database) = @_;
	my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;
	my ($output, $error);

	while (time() <= $deadline)
	{
		$node->psql(
			$database // 'postgres', '',
			extra_params => [ '--command', $query ],
			stdout => \$output,
			stderr => \$error);
		return $output if $output =~ $pattern;
		usleep(20_000 * ($ENV{STRIDE_SLOWDOWN} // 1));
	}
	croak "timed out waiting for: $query\nlast output: $output\n$error";
}

# wait_until(node, boolean query).  Dies on a timeout.
sub wait_until
{
	my ($node, $query, $database) = @_;

	poll($node, $query, qr/^t$/, $database);
	return;
}

# wait_for_status(node, execution, status), where status may be "A|B".
sub wait_for_status
{
	my ($node, $execution, $status, $database) = @_;

	return poll($node,
		"SELECT status FROM stride.job_executions WHERE id = $execution",
		qr/^(?:$status)$/, $database);
}

# final_status(node, execution): waits for its end, and returns its status.
sub final_status
{
	my ($node, $execution, $database) = @_;

	return wait_for_status($node, $execution,
		'COMPLETED|FAILED|STOPPED|ABANDONED', $database);
}

# last_execution(node, job): once the job's newest execution has ended, its
# "status|sqlstate|held".
sub last_execution
{
	my ($node, $job, $database) = @_;

	return poll(
		$node,
		"SELECT status, error_sqlstate, held FROM stride.job_executions "
		  . "WHERE job_name = '$job' ORDER BY id DESC LIMIT 1",
		qr/^(?:COMPLETED|FAILED|STOPPED|ABANDONED)\|/,
		$database);
}

# error_of(node, SQL): what psql prints on stderr, with the SQLSTATE.
sub error_of
{
	my ($node, $sql, $database) = @_;
	my (undef, undef, $error) = $node->psql($database // 'postgres',
		$sql, extra_params => ['--set=VERBOSITY=verbose']);

	return $error;
}

# alter_system(node, setting => value, ...): sets them, and reloads.  The server
# knows our settings only in a session that has loaded the library.
sub alter_system
{
	my ($node, %settings) = @_;

	$node->safe_psql('postgres',
		    "LOAD 'pg_stride';"
		  . join('', map { "ALTER SYSTEM SET $_ = $settings{$_};" } sort keys %settings)
		  . 'SELECT pg_reload_conf()');
	return;
}

# restart_node(node, shutdown mode)
sub restart_node
{
	my ($node, $mode) = @_;

	$node->stop($mode);
	$node->start;
	return;
}

# crash_process(node, pid): kills one of the node's processes with SIGKILL, and
# waits until the server has recovered.  False if the process had already gone.
sub crash_process
{
	my ($node, $pid) = @_;
	my $offset = -s $node->logfile;

	return 0 unless kill 'KILL', $pid;
	usleep(1000) while kill 0, $pid;

	# The postmaster has logged the death by the time it takes this connection.
	# It may refuse it, so nothing is written to psql's input.
	$node->psql(
		'postgres', '',
		extra_params => [ '--command', 'SELECT' ],
		stderr => \my $ignored);
	return 0 unless slurp_file($node->logfile, $offset) =~ /by signal 9/;
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	return 1;
}

# create_counter(node): defines the job "count" of lib/counter.sql.
sub create_counter
{
	my ($node, $database) = @_;

	$node->safe_psql($database // 'postgres', slurp_file('lib/counter.sql'));
	return;
}

# start_half_way(node, job): starts a job that counts, from 0, and returns its
# execution once half the rows are durably done and it waits at the gate.
sub start_half_way
{
	my ($node, $job, $database) = @_;
	my $id = $node->safe_psql(
		$database // 'postgres', qq{
		UPDATE gate SET is_open = false;
		UPDATE counter SET n = 0;
		SELECT stride.start_next('$job')});

	wait_until($node, "SELECT tally = '50 done' FROM tally", $database);
	$node->safe_psql($database // 'postgres', 'UPDATE gate SET is_open = false');
	return $id;
}

# finish_counting(node, job, SQL): opens the gate, runs the SQL if any, and
# returns the status of the job's last execution and the tally.
sub finish_counting
{
	my ($node, $job, $sql, $database) = @_;

	$node->safe_psql($database // 'postgres',
		'UPDATE gate SET is_open = true; ' . ($sql // ''));
	return (split /\|/, last_execution($node, $job, $database))[0] . ', '
	  . $node->safe_psql($database // 'postgres', 'TABLE tally');
}

1;
