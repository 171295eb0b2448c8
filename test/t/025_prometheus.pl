# The files of docs/prometheus, read by the real exporter and by promtool.
use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use HTTP::Tiny;
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use StrideSession;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

my $programs = $ENV{STRIDE_PROMETHEUS} or plan skip_all => 'tools/run-tests provides the Prometheus tools only on Debian';
my ($queries, $alerts) = map { abs_path("../docs/prometheus/$_.yml") } qw(queries alerts);
my $rules = slurp_file($alerts);
my $node = new_node('main');
my $holder = StrideSession->new($node);

$holder->run(<<~'SQL');
	CREATE ROLE exporter LOGIN IN ROLE pg_monitor;
	CREATE TABLE t (id int PRIMARY KEY, n int);
	INSERT INTO t SELECT generate_series(1, 100), 0;
	SELECT stride.define_job('failing', ARRAY[stride.tasklet('s', 'SELECT 1 / n FROM t')]),
		   stride.define_job('skipping', ARRAY[stride.dml('s', 'UPDATE t SET n = 0 / (id - 1)', skip_limit => 1)]),
		   stride.define_job('blocked', ARRAY[stride.dml('s', 'UPDATE t SET n = 1', chunk_size => 10, lock_timeout => '0')]);
	SQL
final_status($node, start_job($node, $_)) for qw(failing skipping);
$holder->run('BEGIN; SELECT FROM t WHERE id = 31 FOR UPDATE');

my $blocked = start_job($node, 'blocked');

wait_until($node, "SELECT waiting_for = 'lock' AND done = 30 FROM stride.progress");

my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
my ($exporter, $log, $response);

END { local $?; $exporter->kill_kill if $exporter; }

{
	# No variable of the environment may send it to another server.
	local %ENV = (DATA_SOURCE_NAME => join(' ', 'host=' . $node->host, 'port=' . $node->port,
		'user=exporter dbname=postgres sslmode=disable'));

	$exporter = IPC::Run::start(
		[ "$programs/prometheus-postgres-exporter", "--web.listen-address=$address", "--extend.query-path=$queries" ],
		'>&', \$log);
}

my $client = HTTP::Tiny->new(proxy => undef, http_proxy => undef, https_proxy => undef);
my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;

while ($exporter->pumpable && time() <= $deadline)
{
	$exporter->pump_nb;
	$response = $client->get("http://$address/metrics");
	last if $response->{status} != 599;    # not listening yet
	usleep(20_000);
}
$exporter->kill_kill;
undef $exporter;
ok($response->{success}, 'the exporter answers') or diag $log;

my $metrics = $response->{content};

sub sample
{
	my ($metric, $job) = @_;

	return $metrics =~ /^pg_stride_$metric\{.*\bjob_name="$job".*\} (\S+)$/m ? $1 : undef;
}

my %used = map { $_ => 1 } $rules =~ /\bpg_stride_\w+/g;

like($metrics, qr/^pg_exporter_last_scrape_error 0$/m, 'a member of pg_monitor can run every query') or diag $log;
like($metrics, qr/^$_\{.*\bjob_name="\w+".*\} \d/m, "it exports $_") for sort keys %used;
is(join(' ', map { sample('job_failed', $_) } qw(failing skipping blocked)), '1 0 0', 'the failed job shows');
is(join(' ', map { sample('job_completed_with_skips', $_) } qw(failing skipping blocked)), '0 1 0', 'so do the skips');
is(join(' ', map { sample("step_$_", 'blocked') } qw(blocked items_done)), '1 30', 'and the blocked step');
like($metrics, qr/^pg_stride_step_blocked\{execution="$blocked",/m, 'with the execution that its alert names');
$holder->run('ROLLBACK');

sub promtool_ok
{
	my ($arguments, $name) = @_;
	my $output;

	ok(IPC::Run::run([ "$programs/promtool", @$arguments ], '>&', \$output), $name) or diag $output;
	return;
}

promtool_ok([ qw(check rules), $alerts ], 'the alerts are valid');

# For each alert: the minute by which it fires, and each metric's values, one a
# minute, for a job in trouble and then for healthy ones.  The clock starts at 0.
my %cases = (
	StrideJobFailed => [ 6, job_failed => [ '1x6', '0x6', '0x3 1x2' ] ],
	StrideJobHeld => [ 61, job_held => [ '1x61', '0x61', '0x30 1x30' ] ],
	StrideJobQueued => [ 16, job_queued_seconds => [ '0+60x16', '0x16', '0x1 0+60x14' ] ],
	StrideJobRunsLong => [ 361, job_running_seconds => [ '0+60x361', '0x361', '0x1 0+60x359' ] ],
	StrideStepBlocked => [ 16, step_blocked => [ '1x16', '0x16', '1x16' ], step_items_done => [ '30x16', '30x16', '0+10x16' ] ],
	StrideItemsSkipped => [ 1, job_completed_with_skips => [ '1x1', '0x1' ] ],
	StrideJobLate => [ 1510, job_last_completion_time_seconds => [ '60x1510', '60x1440 86460x69', '900x1510' ] ]);

is_deeply([ sort keys %cases ], [ sort $rules =~ /- alert: (\w+)/g ], 'each alert has a case');

my $directory = PostgreSQL::Test::Utils::tempdir();

for my $alert (sort keys %cases)
{
	my ($minute, %values) = @{ $cases{$alert} };
	my @series;

	for my $metric (sort keys %values)
	{
		push @series, { series => qq[pg_stride_$metric\{job_name="daily_$_"}], values => $values{$metric}[$_] }
		  for keys @{ $values{$metric} };
	}

	my $firing = {
		expr => 'count by (alertname, job_name) (ALERTS{alertstate="firing"})',
		eval_time => "${minute}m",
		exp_samples => [ { labels => qq[{alertname="$alert", job_name="daily_0"}], value => 1 } ]
	};

	# JSON is YAML too.
	append_to_file("$directory/$alert.yml",
		encode_json({ rule_files => [$alerts], tests => [ { interval => '1m', input_series => \@series, promql_expr_test => [$firing] } ] }));
	promtool_ok([ qw(test rules), "$directory/$alert.yml" ], "$alert fires for the job in trouble alone");
}

done_testing();
