# A step with several workers, on a server that has few to spare.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('slots', conf => 'stride.max_workers = 1');
sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

sub start_at_gate
{
	my ($workers) = @_;
	my $id = sql(q{UPDATE gate SET is_open = false; TRUNCATE target; SELECT stride.start_next('copy')});

	await_workers($workers);
	return $id;
}

sub await_workers
{
	my ($workers) = @_;

	return wait_until($node,
		"SELECT count(*) = $workers FROM stride.worker_activity() WHERE waiting_for = 'pause_while'");
}

# The status, rows, distinct rows and processes.
sub finish
{
	my ($id) = @_;

	sql('UPDATE gate SET is_open = true');
	return final_status($node, $id) . '|'
	  . sql('SELECT count(*), count(DISTINCT id), count(DISTINCT pid) FROM target');
}

sql(q{
	CREATE TABLE source AS SELECT generate_series(1, 1000) AS id;
	ALTER TABLE source ADD PRIMARY KEY (id);
	CREATE TABLE target (id int, pid int DEFAULT pg_backend_pid());
	CREATE TABLE gate AS SELECT false AS is_open;
	SELECT stride.define_job('copy', ARRAY[stride.chunk('copy', stride.paging_reader('TABLE source', 'id'),
		stride.table_writer('target'), workers => 4, pause_while => 'NOT (TABLE gate)')])});

is(finish(start_at_gate(1)), 'COMPLETED|1000|1000|1', 'one slot is enough');

my $id = start_at_gate(1);
alter_system($node, 'stride.max_workers' => 3);
await_workers(3);
is(finish($id), 'COMPLETED|1000|1000|3', 'workers join as slots come free');

# The copy pauses short of its end, so the other job cannot just wait for that.
$id = start_at_gate(3);
sql(q{SELECT stride.define_job('other', ARRAY[stride.tasklet('only', 'SELECT')])});
my $other = start_job($node, 'other');
sql("SELECT stride.tune($id, max_rows_per_second => 300, pause_while => 'SELECT count(*) > 700 FROM target')");
is(final_status($node, $other), 'COMPLETED', 'a job that finds every slot taken runs');
sql("SELECT stride.tune($id, max_rows_per_second => 0, pause_while => 'NOT (TABLE gate)')");
await_workers(3);
like(finish($id), qr/^COMPLETED\|1000\|1000\|/, 'and the step gets its worker back');

$id = start_at_gate(3);
sql(q{SELECT pg_terminate_backend(pid) FROM stride.worker_activity() JOIN pg_stat_activity USING (pid)
	  ORDER BY backend_start DESC LIMIT 1});
is(final_status($node, $id), 'FAILED', 'the death of one worker ends the execution');
like(finish(sql("SELECT stride.restart_job($id)")), qr/^COMPLETED\|1000\|1000\|/, 'and a restart finishes it');

# The launcher takes one of the two.
sql('ALTER SYSTEM SET max_worker_processes = 2');
sql('ALTER SYSTEM SET max_logical_replication_workers = 0');
$node->restart;
is(finish(start_at_gate(1)), 'COMPLETED|1000|1000|1', 'one free background worker is enough');

done_testing();
