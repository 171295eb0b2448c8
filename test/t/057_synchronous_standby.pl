# A step's timeout does not end the wait for a synchronous standby.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('main', init => { allows_streaming => 1 },
	conf => "synchronous_commit = local\nsynchronous_standby_names = 'absent'");
sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

sql(q{
	CREATE TABLE t (id int);
	CREATE PROCEDURE insert_twice() LANGUAGE plpgsql
	AS 'BEGIN INSERT INTO t VALUES (1); COMMIT; INSERT INTO t VALUES (2); PERFORM pg_sleep(600); END'});

my $turn_on = q{SELECT set_config(''synchronous_commit'', ''on'', true)};
my %steps = (
	chunk => qq{stride.chunk('s', stride.cursor_reader('SELECT generate_series(1, 3) AS id'),
		stride.sql_writer('INSERT INTO t TABLE items; $turn_on'), chunk_size => 1, timeout => '1s')},
	procedure => qq{stride.tasklet('s', 'SET synchronous_commit = on; CALL insert_twice()',
		transactional => false, timeout => '1s')});

my %id;
for my $name (sort keys %steps)
{
	sql("SELECT stride.define_job('$name', ARRAY[$steps{$name}])");
	$id{$name} = start_job($node, $name);
}
wait_until(
	$node, q{
	SELECT count(*) = 2 FROM pg_stat_activity
	WHERE wait_event = 'SyncRep' AND clock_timestamp() - xact_start > '2s'});
is(sql('SELECT count(*) FROM t'), 0, 'both steps still wait for their first commit, past the timeout');

sql('ALTER SYSTEM SET synchronous_standby_names = \'\'; SELECT pg_reload_conf()');
is(final_status($node, $id{chunk}), 'COMPLETED', 'the chunk step goes on once the wait is over');
is(last_execution($node, 'procedure'), 'FAILED|57014|', 'and the rest of the procedure still has its timeout');

done_testing();
