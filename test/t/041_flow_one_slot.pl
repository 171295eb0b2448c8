# Splits and job steps need no second worker.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('main', conf => 'stride.max_workers = 1');

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE trace (n int, pid int DEFAULT pg_backend_pid());
CREATE TABLE trap ();
CREATE FUNCTION step(name text) RETURNS jsonb
RETURN stride.tasklet(name, 'INSERT INTO trace VALUES (params.n); SELECT pg_sleep(1000) FROM trap');

SELECT stride.define_job('child', params => 'n int', max_concurrent => 1, steps => ARRAY[stride.split('s', ARRAY[step('a'),
	stride.chunk('b', stride.cursor_reader('SELECT params.n WHERE params.part > 0'), stride.table_writer('trace'),
		partitioner => 'SELECT generate_series(1, 2) AS part', workers => 2)])]);
SELECT stride.define_job('parent', params => 'n int', steps => ARRAY[stride.split('outer', ARRAY[
	stride.job_step('call', 'child'), stride.split('inner', ARRAY[step('c'), step('d')])])]);
SQL

my @ids = split /\n/,
  $node->safe_psql('postgres', "SELECT stride.start_job('parent', jsonb_build_object('n', n)) FROM generate_series(1, 3) n");
is(final_status($node, $_), 'COMPLETED', "execution $_ completes") foreach @ids;
is($node->safe_psql('postgres', 'SELECT DISTINCT count(*), count(DISTINCT pid) FROM trace GROUP BY n'),
	'5|1', 'each did all its work in one process');

$node->safe_psql('postgres', 'INSERT INTO trap DEFAULT VALUES');
my $id = start_job($node, 'parent', '{"n": 4}');
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
$node->safe_psql('postgres', "DELETE FROM trap; SELECT stride.stop_job(id, true) FROM stride.job_executions WHERE parent_id = $id");
is(final_status($node, $id), 'STOPPED', 'stopping the child stops its parent');
is($node->safe_psql('postgres', 'SELECT count(*) FROM trace WHERE n = 4'), 0, 'and begins no waiting flow');
is(final_status($node, $node->safe_psql('postgres', "SELECT stride.restart_job($id)")), 'COMPLETED', 'a restart runs them');
is($node->safe_psql('postgres', 'SELECT count(*) FROM trace WHERE n = 4'), 5, 'once each');

done_testing();
