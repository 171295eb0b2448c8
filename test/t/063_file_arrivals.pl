# What an incremental step has loaded survives a crash, a dump and a failover.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $primary = new_node('primary', init => { allows_streaming => 1 });
my $directory = PostgreSQL::Test::Utils::tempdir;

sub deliver
{
	my ($name, $first) = @_;

	append_to_file("$directory/$name.csv", join("\n", 'id', $first .. $first + 99, ''));
	return;
}

sub wait_for_rows
{
	my ($count) = @_;

	wait_until($primary, "SELECT count(*) = $count FROM got");
	return;
}

# The run that was copied is given up, so only what was stored of the files keeps their rows from coming twice.
sub check_copy
{
	my ($node, $database, $what) = @_;

	last_execution($node, 'inbox', $database);
	is( $node->safe_psql(
			$database, q{
			SELECT stride.abandon_job(max(id)) FROM stride.job_executions \gset
			UPDATE gate SET open_to = 1000;
			SELECT stride.start_next('inbox', again => true) AS id \gset
			CALL stride.wait(:id);
			SELECT count(*), count(DISTINCT id) FROM got}),
		'400|400', "$what loads the rest, and each line once");
	return;
}

$primary->safe_psql(
	'postgres', qq{
	CREATE TABLE got (id int);
	CREATE TABLE gate AS SELECT 130 AS open_to;
	CREATE FUNCTION pass(id int) RETURNS int LANGUAGE plpgsql AS \$\$
	BEGIN
		WHILE id > (SELECT open_to FROM gate) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN id;
	END \$\$;
	SELECT stride.define_job('inbox', ARRAY[stride.chunk('load',
		stride.csv_reader('$directory/*.csv', 'id int', incremental => true, min_age => '0'), stride.table_writer('got'),
		processor => 'SELECT pass(item.id) AS id', chunk_size => 10)])});
deliver('b', 1);
deliver('c', 101);
deliver('d', 201);
start_job($primary, 'inbox');
wait_for_rows(130);

$primary->stop('immediate');
$primary->start;
$primary->safe_psql('postgres', 'UPDATE gate SET open_to = 170; SELECT stride.resume()');
wait_for_rows(170);
deliver('a', 301);

$primary->backup('backup');
command_ok([ 'pg_dump', "--file=$directory/dump", $primary->connstr('postgres') ], 'a database with a half-loaded file is dumped');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;
$standby->promote;
check_copy($standby, 'postgres', 'a promoted standby');
$standby->stop;

$primary->safe_psql('postgres', 'CREATE DATABASE restored');
$primary->safe_psql('restored', slurp_file("$directory/dump"));
check_copy($primary, 'restored', 'a restored dump');

$primary->safe_psql('postgres', 'UPDATE gate SET open_to = 1000');
like(last_execution($primary, 'inbox'), qr/^COMPLETED/, 'the run that crashed completes');
is($primary->safe_psql('postgres', 'SELECT count(*), count(DISTINCT id) FROM got'), '300|300', 'with the files that it began with');

done_testing();
