# Jobs on Citus's distributed tables, with a coordinator and two workers.
use strict;
use warnings FATAL => 'all';

use ShardedTest;
use StrideTest;
use Test::More;

skip_all_without_extension('citus');

my %options = (
	preload => ['citus'],
	conf => "citus.enable_statistics_collection = off\nmax_prepared_transactions = 50\ncitus.shard_count = 4");
my @workers = map { new_node("worker$_", %options) } 1, 2;
my $node = new_coordinator(\@workers, %options);

$_->safe_psql('postgres', 'CREATE EXTENSION citus') for $node, @workers;
$node->safe_psql('postgres', sprintf("SELECT citus_add_node('%s', %d)", $_->host, $_->port)) for @workers;
create_tables($node, 'sharded');
$node->safe_psql(
	'postgres', q{
	SELECT create_distributed_table('sharded.source', 'id');
	SELECT create_distributed_table('sharded.target', 'id')});

my $upsert = q{stride.chunk('s', stride.paging_reader('SELECT id, n FROM source', 'id'),
	stride.table_writer('target', on_conflict => 'update'), chunk_size => 30};

like(
	run_unless_refused("$upsert)"),
	qr/cannot keep the step from overwriting changes to table "target"/,
	'an upsert is refused if the rows of its source cannot be locked');
compare_with_local('an upsert at a given level', "$upsert, isolation => 'read committed')",
	'COMPLETED read=100 write=100 target=100');

for my $schema (qw(plain sharded))
{
	$node->safe_psql('postgres',
		"CREATE TABLE $schema.rate AS SELECT id, id * 2 AS n FROM generate_series(1, 100) id");
}
$node->safe_psql('postgres', "SELECT create_reference_table('sharded.rate')");

compare_with_local(
	'a processor that looks rows up in a reference table',
	q{stride.chunk('s', stride.paging_reader('SELECT id FROM source WHERE id > 1', 'id'), stride.table_writer('target'),
		processor => 'SELECT item.id, r.n FROM rate r WHERE r.id = item.id', chunk_size => 30)},
	'COMPLETED read=99 write=99 target=100');
compare_with_local(
	'a writer that does',
	q{stride.chunk('s', stride.paging_reader('SELECT id FROM source WHERE id > 1', 'id'),
		stride.sql_writer('INSERT INTO target SELECT id, r.n FROM items JOIN rate r USING (id)'), chunk_size => 30)},
	'COMPLETED read=99 write=99 target=100');
compare_with_local(
	'a writer that joins an aggregate over all shards',
	q{stride.chunk('s', stride.paging_reader('SELECT id FROM source WHERE id > 1', 'id'), chunk_size => 30,
		writer => stride.sql_writer('INSERT INTO target SELECT id, top FROM items, (SELECT max(id) AS top FROM source) m'))},
	'COMPLETED read=99 write=99 target=100');
compare_with_local(
	'MERGE from a subquery',
	q{stride.dml('s', 'MERGE INTO target t USING (SELECT * FROM source) s ON t.id = s.id
		WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.n)', chunk_size => 30)},
	'COMPLETED read=100 write=99 filter=1 target=100');
compare_with_local(
	'writers that reach a single shard',
	q{stride.chunk('s', stride.paging_reader('SELECT id FROM source', 'id'), stride.composite_writer(
		stride.sql_writer('UPDATE rate r SET n = n FROM items i WHERE r.id = i.id'),
		stride.sql_writer('UPDATE source SET n = n + (SELECT count(*) FROM items) WHERE id = 2')), chunk_size => 30)},
	'COMPLETED read=100 write=100 added=100 target=1');

test_sharded_tables();

done_testing();
