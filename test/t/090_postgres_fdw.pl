# Jobs on partitioned tables whose partitions are on two other servers.
use strict;
use warnings FATAL => 'all';

use ShardedTest;
use StrideTest;
use Test::More;

skip_all_without_extension('postgres_fdw');

my @shards = map { new_node("shard$_") } 0, 1;
my $node = new_coordinator(\@shards);

$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION postgres_fdw;
	CREATE SCHEMA sharded;
	CREATE TABLE sharded.source (LIKE plain.source) PARTITION BY HASH (id);
	CREATE TABLE sharded.target (LIKE plain.target) PARTITION BY HASH (id)});

for my $i (0, 1)
{
	my ($host, $port) = ($shards[$i]->host, $shards[$i]->port);

	create_tables($shards[$i], 'shard');
	$node->safe_psql(
		'postgres', qq{
		CREATE SERVER shard$i FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname 'postgres', use_remote_estimate 'true');
		CREATE USER MAPPING FOR postgres SERVER shard$i;} . join '', map {
			qq{
		CREATE FOREIGN TABLE sharded.$_$i PARTITION OF sharded.$_ FOR VALUES WITH (MODULUS 2, REMAINDER $i)
			SERVER shard$i OPTIONS (schema_name 'shard', table_name '$_');}
		} qw(source target));
}

compare_with_local(
	'an UPDATE that sends its keys to the servers',
	q{stride.chunk('s', stride.paging_reader('SELECT id FROM source', 'id'), chunk_size => 30, writer => stride.sql_writer(
		'UPDATE source s SET n = 1 FROM items i WHERE s.id = i.id AND s.id = ANY (ARRAY(SELECT id FROM items))'))},
	'COMPLETED read=100 write=100 added=100 target=1');
like(
	error_of(
		$node, q{SELECT stride.define_job('team', ARRAY[
			stride.chunk('s', stride.paging_reader('SELECT id FROM sharded.source', 'id'), workers => 2,
				writer => stride.sql_writer('DELETE FROM sharded.source s USING items i WHERE s.id = i.id'))])}),
	qr/will use one worker/,
	'workers that could deadlock across servers are not started');

test_sharded_tables();

# The shard's commit waits at a gate, so the coordinator crashes between that commit and its own.
$shards[0]->safe_psql(
	'postgres', q{
	CREATE TABLE tally (n int);
	CREATE SEQUENCE gate;
	CREATE FUNCTION await_gate() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		WHILE (SELECT last_value FROM public.gate) = 1 LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON tally INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION await_gate()});
$node->safe_psql(
	'postgres', q{
	CREATE FOREIGN TABLE tally (n int) SERVER shard0;
	CREATE FUNCTION add_tally() RETURNS void LANGUAGE plpgsql AS 'BEGIN INSERT INTO tally VALUES (1); END'});

my %unforeseen = (
	chunk => q{stride.chunk('s', stride.cursor_reader('SELECT 1 AS n'), stride.sql_writer('SELECT add_tally() FROM items'))},
	tasklet => q{stride.tasklet('s', 'SELECT add_tally()')});

for my $kind (sort keys %unforeseen)
{
	$shards[0]->safe_psql('postgres', "TRUNCATE tally; SELECT setval('gate', 1)");
	$node->safe_psql('postgres', "SELECT stride.define_job('$kind', ARRAY[$unforeseen{$kind}]); SELECT stride.start_job('$kind')");
	wait_until($shards[0], "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')");
	$node->stop('immediate');
	$shards[0]->safe_psql('postgres', "SELECT setval('gate', 2)");
	wait_until($shards[0], 'SELECT EXISTS (TABLE tally)');
	$node->start;
	like(last_execution($node, $kind), qr/^FAILED\|ST011\|.+/, "a $kind whose function writes there is held after a crash in its first commit");
	is($shards[0]->safe_psql('postgres', 'SELECT count(*) FROM tally'), '1', '... and has written once');
}

done_testing();
