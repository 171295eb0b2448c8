# Launches wait for a slot, and none is lost.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $node = new_node('queue', conf => "stride.max_workers = 2\nmax_prepared_transactions = 2");

sub sql { return $node->safe_psql('postgres', shift); }

sub launch_from_20_sessions
{
	my ($name, $each, $script) = @_;

	$node->pgbench("--no-vacuum --client=20 --transactions=$each --define=i=0",
		0, [qr{processed: (\d+)/\1}], [qr/^$/], $name, { "035_$name" => $script });
	wait_until($node, 'SELECT count(*) = 0 FROM stride.job_executions WHERE ended_at IS NULL');
	return;
}

my $define = q{
	CREATE TABLE ran (n int, workers int);
	SELECT stride.define_job('note', params => 'n int', steps => ARRAY[stride.tasklet('only',
		'INSERT INTO ran SELECT params.n, count(*) FROM stride.worker_activity()')])};
sql($define);

launch_from_20_sessions('many', 10, q{
	\set i :i + 1
	SELECT stride.start_job('note', jsonb_build_object('n', :client_id * 10 + :i))});
is(sql('SELECT count(*), count(DISTINCT n), max(workers) <= 2 FROM ran'),
	'200|200|t', '200 launches from 20 sessions each run once, through 2 slots');

# The sleep makes the transactions overlap.  The second round finds instances that exist.
for my $round (qw(new again))
{
	launch_from_20_sessions("serializable_$round", 1, q{
		BEGIN ISOLATION LEVEL SERIALIZABLE;
		SELECT stride.start_next('note', jsonb_build_object('n', 1000 + :client_id), again => true);
		SELECT pg_sleep(0.2);
		COMMIT});
}
is(sql('SELECT count(*) FROM ran WHERE n >= 1000'), 40, 'serializable launches do not fail one another');

my $heard = sql(q{
	LISTEN stride;
	CALL stride.run_job('note', '{"n": 0}');
	SELECT FROM pg_sleep(0.1)});
like($heard, qr/\AAsynchronous notification "stride" with payload "\{"id": \d+, "status": "COMPLETED"\}"[^\n]*\z/,
	'one notification tells of the end, with an id and a status');

sql(q{TRUNCATE ran;
	  BEGIN; SELECT stride.start_job('note', '{"n": -1}'); ROLLBACK;
	  BEGIN; SAVEPOINT s; SELECT stride.start_job('note', '{"n": -2}'); ROLLBACK TO s; COMMIT;
	  BEGIN; SELECT stride.start_job('note', '{"n": -3}'); PREPARE TRANSACTION 'undone';
	  BEGIN; SELECT stride.start_job('note', '{"n": -4}'); PREPARE TRANSACTION 'done';
	  ROLLBACK PREPARED 'undone';
	  COMMIT PREPARED 'done'});
last_execution($node, 'note');
sql(q{BEGIN; SELECT stride.start_job('note', '{"n": -5}'); PREPARE TRANSACTION 'late'});
restart_node($node, 'immediate');
sql(q{COMMIT PREPARED 'late'});
last_execution($node, 'note');
is(sql('SELECT n FROM ran ORDER BY n'), "-5\n-4", 'only a launch that commits runs, prepared or not');

sql(q{SELECT stride.define_job('endless', ARRAY[stride.tasklet('only', 'SELECT true, pg_sleep(0.01)', repeat => true)])});
my $id = start_job($node, 'endless');
wait_for_status($node, $id, 'STARTED');
sql("BEGIN; SELECT stride.stop_job($id); PREPARE TRANSACTION 'stop'; COMMIT PREPARED 'stop'");
is(final_status($node, $id), 'STOPPED', 'a prepared stop reaches the worker');

create_counter($node);
$id = start_half_way($node, 'count');
sql("BEGIN; SELECT stride.stop_job($id); SELECT stride.stop_job($id, immediate => true); COMMIT");
is(final_status($node, $id), 'STOPPED', 'a job can be stopped at once while it is stopping');
is(finish_counting($node, 'count', "SELECT stride.start_job('count')"),
	'COMPLETED, 100 done', 'start_job goes on with what an operator stopped');

sql(q{SELECT stride.define_job('single', params => 'n int', max_concurrent => 1,
		steps => ARRAY[stride.tasklet('only', 'SELECT pass_gate(100)')]);
	  UPDATE gate SET is_open = false});
start_job($node, 'single', qq({"n": $_})) for 1, 2;
wait_until($node, "SELECT count(step_name) = 1 FROM stride.progress");
is(sql('SELECT waiting_for FROM stride.progress WHERE pid IS NULL'), 'max_concurrent', 'max_concurrent queues a launch');
is(final_status($node, start_job($node, 'note', '{"n": -6}')), 'COMPLETED', '... which other jobs pass');

start_half_way($node, 'count');
sql('CREATE DATABASE other');
$node->safe_psql('other', "CREATE EXTENSION pg_stride; $define");
my ($kept, $stopped) = map { start_job($node, 'note', qq({"n": $_}), 'other') } 1, 2;
is($node->safe_psql('other', 'SELECT DISTINCT waiting_for FROM stride.progress'),
	'worker slot', 'all databases share the slots, and a launch says that it waits');
$node->safe_psql('other', "SELECT stride.stop_job($stopped)");
is(final_status($node, $stopped, 'other'), 'STOPPED', 'a queued launch stops at once');

restart_node($node, 'immediate');
is(finish_counting($node, 'count'), 'COMPLETED, 100 done', 'after a crash, what ran is resumed');
is(final_status($node, $kept, 'other'), 'COMPLETED', '... and what was queued runs, in each database');
is($node->safe_psql('other', 'SELECT n FROM ran'), 1, '... but not what was stopped');
wait_until($node, 'SELECT count(*) = 0 FROM stride.job_executions WHERE ended_at IS NULL');
is( sql(q{SELECT count(*) FROM stride.job_executions a JOIN stride.job_executions b USING (job_name)
		  WHERE job_name = 'single' AND a.id < b.id AND (a.started_at, a.ended_at) OVERLAPS (b.started_at, b.ended_at)}),
	0, 'executions under max_concurrent never overlapped');

sql(q{UPDATE counter SET n = 0;
	  SELECT stride.define_job('limited', ARRAY[counting_step() || '{"pause_while": "(TABLE tally) = ''30 done''"}'],
							   max_runtime => '1s');
	  UPDATE gate SET is_open = false;
	  SELECT stride.start_next('limited')});
is(last_execution($node, 'limited'), 'STOPPED||', 'max_runtime stops a job, and does not hold it');
sql(q{SELECT stride.define_job('limited', ARRAY[counting_step()])});
is(finish_counting($node, 'limited', "SELECT stride.start_next('limited')"),
	'COMPLETED, 100 done', '... so that start_next carries on');

# More than the launcher's mailbox holds, with the server's own slots all but gone.
alter_system($node, max_worker_processes => 3, 'stride.max_workers' => 0);
restart_node($node, 'fast');
sql(q{SELECT count(stride.start_job('note', jsonb_build_object('n', n))) FROM generate_series(2001, 3100) n});
sql(q{SELECT count(stride.stop_job(id)) FROM stride.job_executions WHERE (params -> 'n')::int BETWEEN 2004 AND 3097});
alter_system($node, 'stride.max_workers' => 'DEFAULT');
wait_until($node, 'SELECT count(*) = 0 FROM stride.job_executions WHERE ended_at IS NULL');
is(sql('SELECT count(*) FROM ran WHERE n > 2000'), 6, 'a flood of launches gets through one worker process');

done_testing();
