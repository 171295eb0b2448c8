# Jobs that rewrite a table while pgbench updates it, mostly in three rows.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $node = new_node('hot');
my $script = PostgreSQL::Test::Utils::tempdir . '/deposit.sql';

sub sql { return $node->safe_psql('postgres', shift); }

sql(q{
	CREATE TABLE account AS SELECT id, -id AS code, 0 AS balance FROM generate_series(1, 5000) id;
	ALTER TABLE account ADD PRIMARY KEY (id);
	CREATE TABLE deposit (id int);
	CREATE FUNCTION add_million() RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		UPDATE account a SET balance = i.balance + 1000000
		FROM stride.items() AS i (id int, code int, balance int) WHERE a.id = i.id;
	END $$;
	CREATE FUNCTION writer() RETURNS jsonb
	RETURN stride.sql_writer('UPDATE account a SET balance = i.balance + 1000000 FROM items i WHERE a.id = i.id')});
append_to_file($script, q{
	\set id CASE WHEN random(1, 5) = 1 THEN random(1, 5000) ELSE 1500 * random(1, 3) END
	WITH noted AS (INSERT INTO deposit VALUES (:id)) UPDATE account SET balance = balance + 1 WHERE id = :id;
});

my $pgbench = IPC::Run::start(
	[
		qw(pgbench --no-vacuum --client=3 --rate=600 --time=3600 --random-seed=1),
		"--file=$script", $node->connstr('postgres')
	],
	'&>', \my $output);
END { $pgbench->kill_kill if $pgbench; }
wait_until($node, 'SELECT count(*) > 0 FROM deposit');

my %steps = (
	'locked rows' => q{stride.chunk('add', stride.paging_reader('TABLE account', 'id'), writer(), chunk_size => 1000)},
	'two workers' => q{stride.chunk('add', stride.paging_reader('TABLE account', 'id'), writer(), workers => 2)},
	'an unindexed key' => q{stride.chunk('add', stride.paging_reader('TABLE account', 'code'), writer())},
	'a function as writer' =>
	  q{stride.chunk('add', stride.paging_reader('TABLE account', 'id'), stride.sql_writer('SELECT add_million()'))},
	'a query that cannot be locked' => q{stride.chunk('add',
		stride.paging_reader('SELECT id, max(balance) AS balance FROM account GROUP BY id', 'id'), writer(), chunk_size => 1000)},
	'a dml step' => q{stride.dml('add', 'UPDATE account SET balance = balance + 1000000')});
my $millions = 0;

for my $name (sort keys %steps)
{
	sql("SELECT stride.define_job('$name', ARRAY[$steps{$name}])");
	is(final_status($node, start_job($node, $name)), 'COMPLETED', "$name: the job finishes");
	$millions++;
	is( sql(qq{SELECT count(*) FROM account LEFT JOIN (SELECT id, count(*) FROM deposit GROUP BY id) d USING (id)
			   WHERE balance <> $millions * 1000000 + coalesce(count, 0)}),
		0, '... and no update is lost');
}
my $deposits = sql('SELECT count(*) FROM deposit');
wait_until($node, "SELECT count(*) > $deposits FROM deposit");
$pgbench->kill_kill;
is($output =~ /error/i ? $output : '', '', 'the other sessions saw no error');

done_testing();
