# What the server's monitoring shows of a job is the SQL that ran.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $has_pgaudit = has_extension('pgaudit');
my $node = new_node('monitored', preload => [ $has_pgaudit ? 'pgaudit' : () ]);

sub sql { return $node->safe_psql('postgres', shift); }

# Runs a job of these steps as its owner; returns what the server logged meanwhile.
sub run_logged
{
	my ($name, $steps) = @_;
	my $offset = -s $node->logfile;
	my $id = sql(qq{
		SET ROLE batch;
		SELECT FROM stride.define_job('$name', ARRAY[$steps], params => 'secret text DEFAULT ''hush''');
		SELECT stride.start_job('$name')}) =~ s/^\s+//r;

	final_status($node, $id);
	wait_until($node, "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_stride worker'");
	return slurp_file($node->logfile, $offset);
}

sql(q{
	CREATE EXTENSION pg_stat_statements;
	CREATE ROLE batch LOGIN;
	CREATE TABLE source AS SELECT id, 0 AS n FROM generate_series(1, 1000) id;
	ALTER TABLE source ADD PRIMARY KEY (id);
	CREATE TABLE target (id int, digest text);
	CREATE TABLE shown (current text, activity text, query_id bigint);
	CREATE FUNCTION show_query() RETURNS int LANGUAGE sql AS $$
		SELECT pg_stat_clear_snapshot();
		INSERT INTO shown SELECT current_query(), query, query_id FROM pg_stat_activity WHERE pid = pg_backend_pid()
		RETURNING 1$$;
	GRANT ALL ON source, target, shown TO batch});

my $update = q{stride.dml('s', 'UPDATE source SET n = n + 1', chunk_size => 100)};
my $copy = q{stride.chunk('s', stride.paging_reader('TABLE source', 'id'), stride.table_writer('target'),
	processor => 'SELECT item.id, md5(item.id || params.secret) AS digest', chunk_size => 100)};

run_logged('update', $update);
is(sql(q{SELECT sum(rows) FROM pg_stat_statements WHERE query ~ 'UPDATE source' AND query !~ 'define_job'}),
	1000, 'pg_stat_statements counts each updated row once');
run_logged('copy', $copy);
is(sql(q{SELECT sum(calls), sum(rows) FROM pg_stat_statements WHERE query ~ 'md5' AND query !~ 'define_job'}),
	'10|1000', '... and shows the processor in the statement that runs it');
is(sql(q{SELECT count(*) FROM pg_stat_statements WHERE query ~ 'hush' AND query !~ 'define_job'}),
	0, '... without the values of parameters');

run_logged('tasklet', q{stride.tasklet('s', 'SELECT 1; SELECT show_query() /* second */; SELECT 3')});
is(sql('SELECT current, activity FROM shown'), join('|', ('SELECT show_query() /* second */') x 2),
	'current_query() and pg_stat_activity show one statement of a tasklet, as written');
sql('TRUNCATE shown');
run_logged('writer', q{stride.chunk('s', stride.cursor_reader('SELECT 1 AS id'),
	stride.sql_writer('INSERT INTO target (id) SELECT id + show_query() FROM items'))});
is(sql(q{SELECT current = activity, current ~ 'chunk_rows.*INSERT INTO target.*show_query', query ~ 'INSERT INTO target'
		 FROM shown JOIN pg_stat_statements ON queryid = query_id}),
	't|t|t', '... and a writer with its items, under the query_id that pg_stat_statements has');

like(run_logged('failing', q{stride.tasklet('s', 'SELECT 1; SELECT 1 / (n - 1) FROM source')}),
	qr{ended FAILED\n.*DETAIL: .*\n.*STATEMENT:  SELECT 1 / \(n - 1\) FROM source\n}, 'the log names the statement that failed');

like(error_of($node, q{SELECT stride.define_job('wrong', ARRAY[stride.chunk('s', stride.cursor_reader('TABLE source'),
		stride.sql_writer('INSERT INTO target SELECT missing FROM items'))])}),
	qr{LINE 1: INSERT INTO target SELECT missing FROM items\n {34}\^}, 'an error in a definition points into the text as written');

sql(q{
	ALTER ROLE batch SET session_preload_libraries = auto_explain;
	ALTER ROLE batch SET auto_explain.log_min_duration = 0;
	ALTER ROLE batch SET auto_explain.log_analyze = on});
like(run_logged('explained', $copy),
	qr{Query Text: SELECT(?:(?!Query Text).)*md5(?:(?!Query Text).)*Function Scan on chunk_rows[^\n]*rows=100\b[.0 ]*loops=1}s,
	'a worker loads auto_explain for its role, which logs the text with its plan and rows');
sql('ALTER ROLE batch RESET ALL');

sql('ALTER ROLE batch SET log_min_messages = debug1');
unlike(run_logged('ordinary', "$update, " . $copy =~ s/'s'/'next'/r), qr/without SPI/, 'ordinary steps run over SPI');
like(run_logged('unusual', q{stride.chunk('s', stride.cursor_reader('SELECT to_json(s)::text AS digest FROM (SELECT 1 AS a, 2 AS a) s'),
	stride.table_writer('target'))}), qr/without SPI/, '... and the log tells of a statement that cannot');
sql('ALTER ROLE batch RESET ALL');

SKIP:
{
	skip 'pgaudit is not installed for this server', 3 unless $has_pgaudit;
	sql(q{ALTER ROLE batch SET pgaudit.log = 'read, write'; ALTER ROLE batch SET pgaudit.log_relation = on});

	my $log = run_logged('audited', $copy);
	like($log, qr{AUDIT: SESSION,\d+,\d+,READ,SELECT,TABLE,public.source,"?SELECT}, 'pgaudit logs a read as the SELECT that it is');
	is(scalar(() = $log =~ /WRITE,INSERT,TABLE,public.target,"WITH items AS/g), 10, '... and the write of each chunk');
	unlike(run_logged('audited update', $update), qr{READ,SELECT,TABLE,public.source,"?UPDATE}, '... and no read as an UPDATE');
}

done_testing();
