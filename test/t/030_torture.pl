# Random faults during jobs that are not idempotent.  STRIDE_FAULTS sets how
# many, and STRIDE_SEED their order.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

my $fault_count = $ENV{STRIDE_FAULTS} // 25;
srand($ENV{STRIDE_SEED} // 1);

my $node = new_node('torture', conf => 'stride.max_workers = 13');
my $directory = PostgreSQL::Test::Utils::tempdir;

$node->safe_psql(
	'postgres',
	slurp_file('lib/torture.sql'),
	extra_params =>
	  [ "--set=input=$directory/in.csv", "--set=output=$directory/out.csv" ]);

# Evaluates an expression for one row, chosen by the seed, of a relation.
sub for_one
{
	my ($expression, $relation) = @_;
	my $salt = int(rand(1_000_000));

	return $node->safe_psql('postgres',
		"SELECT $expression FROM (SELECT * FROM ($relation) r ORDER BY hashint8(id + $salt) LIMIT 1) r"
	);
}

my $executions = 'SELECT id FROM stride.job_executions WHERE ended_at IS NULL';
my $workers =
  "SELECT pid AS id FROM pg_stat_activity WHERE backend_type = 'pg_stride worker'";
my $servants =
  "SELECT pid AS id FROM pg_stat_activity WHERE backend_type IN ('pg_stride launcher', 'pg_stride sweeper')";

# Each returns whether it found something to hit.
my %faults = (
	'stop' => sub { for_one('try_to_stop(id, false)', $executions) eq 't' },
	'immediate stop' =>
	  sub { for_one('try_to_stop(id, true)', $executions) eq 't' },
	'cancel' => sub { for_one('pg_cancel_backend(id)', $workers) eq 't' },
	'termination' =>
	  sub { for_one('pg_terminate_backend(id)', $workers) eq 't' },
	'termination of the launcher' =>
	  sub { for_one('pg_terminate_backend(id)', $servants) eq 't' },
	'kill -9' => sub {
		my $pid = for_one('id', $workers);
		return $pid && crash_process($node, $pid);
	},
	'immediate shutdown' => sub { restart_node($node, 'immediate'); 1 },
	'fast shutdown' => sub { restart_node($node, 'fast'); 1 });

# The slow ones are drawn less often.
my @deck = (
	(sort keys %faults),
	('stop', 'immediate stop', 'cancel', 'termination') x 3, 'kill -9');
my %dealt;

for (my $dealt = 0; $dealt < $fault_count;)
{
	my $fault = $deck[ rand @deck ];

	$node->safe_psql('postgres', 'SELECT tend(true)');
	usleep(rand(60_000));
	next unless $faults{$fault}->();
	$dealt{$fault}++;
	$dealt++;
}
wait_until($node, 'SELECT tend(false)');

note "$_: $dealt{$_}" for sort keys %dealt;
note $node->safe_psql('postgres',
	"SELECT name || ': ' || completions || ' instances' FROM workload ORDER BY name"
);
is($node->safe_psql('postgres', 'TABLE problem'),
	'', 'no row is lost or doubled, and the counts add up');
is( $node->safe_psql(
		'postgres', 'SELECT name FROM workload WHERE completions = 0'),
	'',
	'every job has been checked');
cmp_ok(
	$node->safe_psql(
		'postgres',
		"SELECT count(*) FROM stride.step_executions WHERE status <> 'COMPLETED' AND commit_count > 0"
	),
	'>', 0,
	'faults have hit steps that were half done');
is( $node->safe_psql(
		'postgres',
		'SELECT count(*) FROM stride.job_executions WHERE ended_at IS NULL'),
	0,
	'nothing is left running');
unlike(
	slurp_file($node->logfile),
	qr/TRAP:|PANIC:|terminated by signal (?!9)|WARNING: (?! PID \d+ is not| terminating connection)/,
	'the log has no crash or warning of our making');

done_testing();
