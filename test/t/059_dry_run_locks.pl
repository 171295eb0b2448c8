# A dry run's chunk does not keep other sessions waiting.
use strict;
use warnings FATAL => 'all';

use StrideSession;
use StrideTest;
use Test::More;

my $node = new_node('rehearsal');
my ($caller, $holder, $waiter) = map { StrideSession->new($node) } 1 .. 3;

# Calls the code once, when the query has become true, and returns the dry run's first row.
sub dry_run_meanwhile
{
	my ($arguments, $condition, $code) = @_;
	my $is_done;
	my ($row) = $caller->rows_while(
		"SELECT rehearsed, affected_count, count(*) OVER () FROM stride.dry_run($arguments)",
		sub {
			return if $is_done++;
			wait_until($node, $condition);
			$code->();
		});
	return join '|', @$row;
}

sub goes_through
{
	my ($session, $statement, $what) = @_;

	return is($session->error_of($statement) // '', '', $what);
}

$caller->run(q{
	CREATE TABLE account AS SELECT generate_series(1, 40) AS id, 0 AS n;
	ALTER TABLE account ADD PRIMARY KEY (id);
	SELECT stride.define_job('two', ARRAY[stride.tasklet('first', 'UPDATE account SET n = 1 WHERE id = 1'),
										  stride.dml('second', 'UPDATE account SET n = 2 WHERE id > 1')]);
	SELECT stride.define_job('ddl', ARRAY[stride.tasklet('s', 'ALTER TABLE account ADD extra int')]);
	SELECT stride.define_job('slow', ARRAY[stride.tasklet('s', 'UPDATE account SET n = 1; SELECT pg_sleep(3)')])});
$waiter->run("SET lock_timeout = '1s'");
my $is_blocked = 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted';
my $first_row = 'SELECT FROM account WHERE id = 1 FOR UPDATE';

# Returns the error, if it ends with one.
sub beside_held_row
{
	my ($arguments, $code) = @_;

	$holder->run('BEGIN; SELECT FROM account WHERE id = 20 FOR UPDATE');
	return eval { dry_run_meanwhile($arguments, $is_blocked, sub { $code->(); $holder->run('COMMIT') }) } // "$@";
}

is( beside_held_row(
		"'UPDATE account SET n = n + 1'",
		sub { goes_through($waiter, $first_row, 'a dry run waits for a row while it holds no other') }),
	'1|40|1', '... and then runs');
is(beside_held_row("'two'", sub { $waiter->run('SELECT pg_sleep(1)') }), '1|1|2', 'it starts again from its first step');

# It need not end if it has undone that step before the session comes.
like(
	beside_held_row("'two'", sub { goes_through($waiter, $first_row, 'nor does it keep the rows of an earlier step') }),
	qr/^(?:55006: .*dry run|1\|1\|2)/, '... but ends, if that is the only way to release them');

$holder->run('BEGIN; LOCK account IN ACCESS SHARE MODE');
is( dry_run_meanwhile(
		"'ddl'", $is_blocked,
		sub {
			goes_through($waiter, 'TABLE account', 'queries do not queue up behind its DDL');
			$holder->run('COMMIT');
		}),
	'1|0|1', '... which then runs');

$holder->run("BEGIN; $first_row");
for my $setting ([ statement_timeout => '57014' ], [ lock_timeout => '55P03' ])
{
	$caller->run("SET $setting->[0] = '600ms'");
	like($caller->error_of("SELECT stride.dry_run('two')"), qr/^$setting->[1]/, "the caller's $setting->[0] ends the wait");
	$caller->run('RESET ALL');
}
$holder->run('COMMIT');

my $is_asleep = "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
my $outcome = eval {
	dry_run_meanwhile("'slow'", $is_asleep, sub { goes_through($waiter, $first_row, 'a slow dry run lets a waiter through') });
} // $@;
like($outcome, qr/^55006: .*dry run/, '... and says why it has ended');

# A wait for another session is not its business.
$holder->run('BEGIN; SELECT pg_advisory_xact_lock(1)');
is(dry_run_meanwhile("'slow'", $is_asleep, sub { $waiter->error_of('SELECT pg_advisory_xact_lock(1)') }),
	'1|40|1', 'one that is in nobody\'s way runs on');

done_testing();
