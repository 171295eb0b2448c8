# Sending a statement again goes on after a kill, but not after a promotion.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use StrideTest;
use Test::More;

my $primary = new_node('primary', init => { allows_streaming => 1 });
my $statement = q{'DELETE FROM t'};

$primary->safe_psql('postgres', 'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100)');
my $id = $primary->safe_psql('postgres',
	"SELECT stride.start_dml($statement, chunk_size => 10, pause_while => 'SELECT count(*) <= 50 FROM t')");
wait_until($primary, 'SELECT count(*) = 50 FROM t');

$primary->backup('half');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'half', has_streaming => 1);
$standby->start;
$standby->promote;
is(final_status($standby, $id), 'FAILED', 'the promoted standby gives the execution up');
my (undef, undef, $error) = $standby->psql('postgres', "CALL stride.run_dml($statement)");
like($error, qr/is held.*restart_job/s, 'and refuses the statement');
is($standby->safe_psql('postgres', 'SELECT count(*) FROM t'), 50, 'so the purge does not go on');

$primary->safe_psql('postgres', 'SELECT pg_terminate_backend(pid) FROM stride.progress');
is(final_status($primary, $id), 'FAILED', 'a terminated worker fails the execution');
$primary->safe_psql('postgres', "CALL stride.run_dml($statement)");
is($primary->safe_psql('postgres', 'SELECT count(DISTINCT instance_id), (SELECT count(*) FROM t) FROM stride.job_executions'),
	'1|0', 'which the statement resumes');

done_testing();
