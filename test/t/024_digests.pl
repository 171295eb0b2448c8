# What is stored as a digest cannot be used to confirm a guess, and outlives a dump.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $node = new_node('digests');
my $copy = new_node('copy');
my $directory = $node->basedir;

sub sql { return $node->safe_psql('postgres', shift); }

$_->safe_psql('postgres', 'CREATE ROLE alice LOGIN IN ROLE pg_read_server_files; CREATE ROLE eve LOGIN') for $node, $copy;
sql(qq{CREATE SCHEMA alice AUTHORIZATION alice; CREATE SCHEMA eve AUTHORIZATION eve;
	   COPY (SELECT generate_series(1, 10)) TO '$directory/hush.csv'});

# A role can learn the digest of its guess by launching a job of its own with it.
sql(qq{
	SET ROLE $_;
	CREATE TABLE source (id serial PRIMARY KEY, word text);
	INSERT INTO source (word) VALUES ('hush');
	CREATE TABLE target (id int);
	SELECT stride.define_job('$_', params => 'word text', steps => ARRAY[stride.chunk('copy',
		stride.paging_reader('SELECT id FROM source WHERE word = params.word', 'id', incremental => true),
		stride.table_writer('target'))]);
	CALL stride.run_job('$_', '{"word": "hush"}')}) for qw(alice eve);

my $load = "SET ROLE alice; CALL stride.run_load('target', '$directory/*.csv', header => false, incremental => true, min_age => '0')";
sql("$load; RESET ROLE; ANALYZE");

sub plan_of
{
	my ($query) = @_;

	return sql("SET ROLE eve; SET enable_seqscan = off; EXPLAIN (ANALYZE, TIMING OFF, SUMMARY OFF, BUFFERS OFF) $query");
}

for (['job_instance', 'key'], ['job_instance', 'series'], ['mark', 'key'])
{
	my ($table, $column) = @$_;
	my $guess = sql("SET ROLE eve; SELECT $column FROM stride.$table");

	is(sql("SELECT count(*), count(*) FILTER (WHERE $column = '$guess') FROM stride.$table WHERE job_id = 1"),
		'1|0', "the right guess does not give another role's $table.$column, which its index would confirm");
}

sql("INSERT INTO stride.loaded_file SELECT mark_id + n, path, job_id, 0, 0, true, 0, now(), now()
	 FROM stride.loaded_file, generate_series(100, 200) n; ANALYZE stride.loaded_file");
my ($right, $wrong) = map { plan_of("SELECT FROM stride.loaded_file WHERE path @> '{$directory/$_}'") =~ /(rows=\d+)/ ? $1 : die } qw(hush.csv other.csv);
is($right, $wrong, 'an estimate does not tell whether a file has been loaded');

# An ordered scan would count the hidden titles that sort before one's own.
unlike(plan_of('SELECT FROM stride.job WHERE title IS NOT NULL ORDER BY ARRAY[title] LIMIT 1') =~ s/Sort.*//sr,
	qr/Index Scan/, 'no index puts titles in order');

my $names = "SELECT name FROM stride.job WHERE name LIKE 'dml%'";
my $dml = "SET ROLE alice; CALL stride.run_dml('UPDATE source SET word = ''secret''')";

command_ok([ 'pg_dump', '--file', "$directory/dump.sql", $node->connstr('postgres') ], 'the database is dumped');
$copy->safe_psql('postgres', slurp_file("$directory/dump.sql"));
like(($copy->psql('postgres', q{SELECT stride.start_job('alice', '{"word": "hush"}')}))[2],
	qr/already completed/, 'the copy knows a completed instance');
$copy->safe_psql('postgres', qq{SELECT stride.start_next('alice', '{"word": "hush"}', again => true) AS id \\gset
								CALL stride.wait(:id); $load});
is($copy->safe_psql('postgres', 'SELECT count(*) FROM alice.target'), 11, '... and what a job and an unnamed load have read');

$_->safe_psql('postgres', "$dml; $dml") for $node, $copy;
like(sql($names), qr/^dml_\w+$/, 'one statement makes one job');
isnt($copy->safe_psql('postgres', $names), sql($names), '... whose name cannot be worked out on another server');

done_testing();
