# An application that holds rows for long, and takes them against the order of
# a backfill, loses no deadlock and no update, while the workers come and go.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use StrideTest;
use Test::More;

my $seed = $ENV{STRIDE_SEED} // 1;
srand($seed);

# A loaded machine may be late to run a worker, so the application is given more time than usual.
my $node = new_node('main', conf => "deadlock_timeout = '5s'");
sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

my $script = $node->basedir . '/transfer.sql';
PostgreSQL::Test::Utils::append_to_file(
	$script, q{
\set low random(1, 19000)
\set high :low + random(1, 1000)
\set pause random(0, 400)
BEGIN;
UPDATE account SET balance = balance + 1 WHERE id = :high;
\sleep :pause ms
UPDATE account SET balance = balance - 1 WHERE id = :low;
INSERT INTO transfer VALUES (:high, 1), (:low, -1);
COMMIT;
});

for my $options ('workers => 1', 'workers => 3', 'chunk_size => 5000')
{
	sql(q{
		DROP TABLE IF EXISTS account, transfer;
		CREATE TABLE account AS SELECT id, 0 AS balance FROM generate_series(1, 20000) id;
		ALTER TABLE account ADD PRIMARY KEY (id);
		CREATE TABLE transfer (id int, amount int);
		ANALYZE});
	sql(qq{SELECT stride.define_job('add', ARRAY[stride.dml('add', 'UPDATE account SET balance = balance + 100',
		max_rows_per_second => 10000, $options)])});

	my $report;
	my $application = IPC::Run::start(
		[ 'pgbench', '-n', '-c', 8, '-T', 3, "--random-seed=$seed", '-f', $script, $node->connstr('postgres') ],
		'>&', \$report);
	my $id = sql(q{SELECT stride.start_next('add', again => true)});

	# The job may have ended meanwhile.
	$node->psql('postgres', "SELECT pg_sleep(0.3); SELECT stride.tune($id, workers => " . (1 + int(rand(4))) . ')')
	  for 1 .. 5;

	ok($application->finish, "$options: the application runs to its end");
	like($report, qr/number of failed transactions: 0 /, "$options: and loses no deadlock");
	is(final_status($node, $id), 'COMPLETED', "$options: the job completes");
	is( sql(q{SELECT count(*) FROM account a
			  WHERE balance <> 100 + coalesce((SELECT sum(amount) FROM transfer t WHERE t.id = a.id), 0)}),
		0, "$options: every change by either is there, once");
}

done_testing();
