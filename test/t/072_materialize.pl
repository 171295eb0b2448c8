# A materialized result survives a crash, and a dump restored with other OIDs and another encoding.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('materialize');
my $dump = $node->basedir . '/dump.sql';

$node->safe_psql(
	'postgres', q{
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TABLE source AS
	SELECT g AS id, ARRAY[(enum_range(NULL::mood))[g % 2 + 1]] AS moods, U&'f\00FCr ' || g AS label
	FROM generate_series(1, 4000) g;
	CREATE TABLE original AS TABLE source;
	CREATE TABLE target (LIKE source);
	CREATE TABLE allowed AS SELECT 1000 AS items;
	SELECT stride.define_job('copy', ARRAY[stride.chunk('s', stride.cursor_reader('TABLE source'),
		stride.table_writer('target'), chunk_size => 50, workers => 2,
		pause_while => 'SELECT count(*) >= (TABLE allowed) FROM target')])});
start_job($node, 'copy');
wait_until($node, 'SELECT count(*) >= 1000 FROM target');
$node->safe_psql('postgres', 'TRUNCATE source; UPDATE allowed SET items = 2000');
$node->stop('immediate');
$node->start;
$node->safe_psql('postgres', 'SELECT stride.resume()');
wait_until($node, 'SELECT count(*) >= 2000 FROM target');

$node->command_ok([ 'pg_dump', '--file', $dump, $node->connstr('postgres') ], 'a running job is dumped');
$node->safe_psql('postgres', "CREATE DATABASE restored TEMPLATE template0 ENCODING 'LATIN1'");
$node->command_ok([ 'psql', '-X', '--set=ON_ERROR_STOP=1', '--file', $dump, $node->connstr('restored') ],
	'and restored');

my $latest = "SELECT last_execution_id FROM stride.job_instances";
is(final_status($node, "($latest)", 'restored'), 'FAILED', 'the copy of the job is held');
$node->safe_psql('restored', "SELECT stride.restart_job(($latest))");

for my $database (qw(postgres restored))
{
	$node->safe_psql($database, 'UPDATE allowed SET items = 5000');
	is(final_status($node, "($latest)", $database), 'COMPLETED', "$database: the job completes");
	is( $node->safe_psql(
			$database,
			'(TABLE target EXCEPT ALL TABLE original) UNION ALL (TABLE original EXCEPT ALL TABLE target)'),
		'', "$database: with the rows of the instant that it began at");
	is($node->safe_psql($database, 'SELECT count(*) FROM stride.materialized_block'),
		0, "$database: and keeps none");
}

done_testing();
