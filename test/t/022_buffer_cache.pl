# A job on tables larger than shared_buffers leaves other sessions' pages in it.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('cache');
$node->append_conf('postgresql.conf', "shared_buffers = 16MB\nautovacuum = off");
$node->restart;

sub sql { return $node->safe_psql('postgres', shift); }

sql(q{
	CREATE TABLE source AS SELECT id, repeat('x', 1000) AS filler FROM generate_series(1, 50000) id;
	ALTER TABLE source ADD PRIMARY KEY (id);
	CREATE TABLE target (LIKE source);
	CREATE TABLE popular AS TABLE source LIMIT 1400;
	SELECT stride.define_job('copy', ARRAY[
		stride.chunk('all', stride.paging_reader('TABLE source', 'id'), stride.table_writer('target'))]);
	VACUUM ANALYZE});

sub pages_read_by_a_scan
{
	my $plan = sql('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) TABLE popular');
	return $plan =~ /"Shared Read Blocks": (\d+)/ ? $1 : die $plan;
}

$node->restart;
is(pages_read_by_a_scan(), sql(q{SELECT relpages FROM pg_class WHERE relname = 'popular'}),
	'a small table is read into the cache');
pages_read_by_a_scan() for 1 .. 3;
is(final_status($node, start_job($node, 'copy')), 'COMPLETED', 'a job goes through seven times the cache');
is(sql('SELECT count(DISTINCT id) FROM target'), 50000, '... and copies every row');
is(pages_read_by_a_scan(), 0, 'the small table is still there');

done_testing();
