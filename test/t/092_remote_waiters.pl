# A step does not keep another server's sessions waiting, though it cannot see them.
use strict;
use warnings FATAL => 'all';

use StrideSession;
use StrideTest;
use Test::More;

skip_all_without_extension('postgres_fdw');

my $remote = new_node('remote');
my $node = new_node('local');
my ($host, $port) = ($remote->host, $remote->port);

sub sql { return $node->safe_psql('postgres', shift); }

$remote->safe_psql('postgres', 'CREATE TABLE account AS SELECT generate_series(1, 40) AS id, 0 AS n; ALTER TABLE account ADD PRIMARY KEY (id)');
sql(qq{
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
	CREATE USER MAPPING FOR postgres SERVER remote;
	CREATE FOREIGN TABLE account (id int, n int) SERVER remote;
	CREATE TABLE ids AS SELECT generate_series(1, 40) AS id;
	ALTER TABLE ids ADD PRIMARY KEY (id);
	CREATE FUNCTION credit(int) RETURNS void LANGUAGE plpgsql AS 'BEGIN UPDATE account SET n = n + 1 WHERE id = \$1; END'});

my $holder = StrideSession->new($remote);
my $waiter = StrideSession->new($remote);
$waiter->run("SET lock_timeout = '1s'");
my $chunk = q{stride.chunk('s', stride.paging_reader('SELECT id, n FROM account', 'id'),
	stride.sql_writer('UPDATE account a SET n = i.n + 1 FROM items i WHERE a.id = i.id AND a.id = ANY (ARRAY(SELECT id FROM items))')};
my %steps = (
	'a first chunk' => "stride.dml('s', 'UPDATE account SET n = n + 1', key => 'id')",
	'a chunk of a fixed size' => "stride.dml('s', 'UPDATE account SET n = n + 1', key => 'id', chunk_size => 40)",
	'a reader that locks' => "$chunk)",
	'a chunk that writes in a function' => "stride.chunk('s', stride.paging_reader('TABLE ids', 'id'),
		stride.sql_writer('SELECT credit(id) FROM items'), chunk_size => 40)",
	'a round that writes in a function' =>
	  "stride.tasklet('s', 'SELECT count(credit(id)) < 0 FROM ids', repeat => true)",
	'a round of a tasklet' => "stride.tasklet('s', 'UPDATE account SET n = 1 WHERE n = 0', repeat => true)");

# The step has row 1 and waits for row 20.
for my $name (sort keys %steps)
{
	$holder->run('UPDATE account SET n = 0; CLUSTER account USING account_pkey');
	$holder->run('BEGIN; SELECT FROM account WHERE id = 20 FOR UPDATE');
	sql("SELECT stride.define_job('$name', ARRAY[$steps{$name}])");
	my $id = start_job($node, $name);

	wait_until($remote, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	is($waiter->error_of('SELECT FROM account WHERE id = 1 FOR UPDATE') // '',
		'', "$name lets a session of the other server through");
	$holder->run('ROLLBACK');
	is(sql('SELECT ' . "'" . final_status($node, $id) . "', count(*) FROM account WHERE n = 1"), 'COMPLETED|40', '... and does each row once');
}

# A short deadlock_timeout makes the 30 tries quick.
my $slow = q{stride.chunk('s', stride.paging_reader('SELECT 100 AS id', 'id'),
	stride.sql_writer('INSERT INTO account SELECT id, 0 FROM items, pg_sleep(0.3)'), settings => '{"deadlock_timeout": "100ms"}'};
sql("SELECT stride.define_job('slow', ARRAY[$slow)])");
my $id = start_job($node, 'slow');
final_status($node, $id);
like(sql("SELECT error_sqlstate, error_detail, error_hint FROM stride.job_executions WHERE id = $id"),
	qr/^55006\|.*another server.*\|.*lock_timeout/, 'an item that is always too slow is refused');
sql("SELECT stride.define_job('slow', ARRAY[$slow, lock_timeout => '0')])");
is(final_status($node, sql("SELECT stride.restart_job($id)")), 'COMPLETED', '... until the hint is taken');

done_testing();
