# Rows that the table writer stores in bulk reach a subscriber as INSERT's do.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $publisher = new_node('publisher', conf => 'wal_level = logical', init => { allows_streaming => 1 });
my $subscriber = new_node('subscriber');

my $tables = <<'SQL';
CREATE TABLE plain (id int PRIMARY KEY, v text);
CREATE TABLE parted (id int PRIMARY KEY, v text) PARTITION BY HASH (id);
CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE by_statement (id int PRIMARY KEY, v text);
SQL
$_->safe_psql('postgres', $tables) for $publisher, $subscriber;

# Some values are stored out of line, and some rows are bad.
$publisher->safe_psql('postgres', <<'SQL');
CREATE TABLE source AS
SELECT id, (SELECT string_agg(md5(id || '.' || g), '') FROM generate_series(1, CASE id % 250 WHEN 0 THEN 500 ELSE 1 END) g) AS v
FROM generate_series(1, 3000) id;
ALTER TABLE parted ADD CHECK (id % 700 <> 0);
CREATE PUBLICATION everything FOR TABLE plain, parted, by_statement;
SELECT stride.define_job('copy', ARRAY[stride.chunk('copy', stride.paging_reader('TABLE source', 'id'),
	stride.composite_writer(stride.table_writer('plain'), stride.table_writer('parted')),
	chunk_size => 1200, skip_limit => 4)]);
SQL
$subscriber->safe_psql('postgres',
	"CREATE SUBSCRIPTION everything CONNECTION '" . $publisher->connstr
	  . " dbname=postgres' PUBLICATION everything WITH (copy_data = false)");

is(final_status($publisher, start_job($publisher, 'copy')), 'COMPLETED', 'the job completes');
$publisher->safe_psql('postgres', 'INSERT INTO by_statement SELECT * FROM source WHERE id % 700 <> 0');
wait_until($subscriber, 'SELECT count(*) = 2996 FROM by_statement');

my $digest = "SELECT count(*), md5(string_agg(t::text, '' ORDER BY id)) FROM";
my $expected = $subscriber->safe_psql('postgres', "$digest by_statement t");
is($subscriber->safe_psql('postgres', "$digest $_ t"), $expected, "the subscriber has the same rows in $_")
  for qw(plain parted);

done_testing();
