# What resumes unaided after a crash or a restart, and what is held.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $node = new_node('resume');
my $finished = 'COMPLETED, 100 done';
my $id;

sub sql { return $node->safe_psql('postgres', shift); }

sub worker_pid
{
	wait_until($node, 'SELECT count(pid) = 1 FROM stride.progress');
	return sql('SELECT pid FROM stride.progress WHERE pid IS NOT NULL');
}

sub is_held
{
	my ($job, $ending, $what) = @_;

	like(last_execution($node, $job), $ending, "$what is held");
	like(error_of($node, "SELECT stride.start_next('$job')"),
		qr/ST004/, '... against start_next');
	is(finish_counting($node, $job, "SELECT stride.restart_job($id)"),
		$finished, '... until restart_job');
	return;
}

create_counter($node);
sql(q{SELECT stride.define_job('external', ARRAY[counting_step(external => true)]);
	  SELECT stride.define_job('once', ARRAY[counting_step()], restartable => false);
	  SELECT stride.define_job('outer', ARRAY[stride.job_step('inner', 'count')])});

for my $mode (qw(fast immediate smart))
{
	$id = start_half_way($node, 'count');
	restart_node($node, $mode);
	is(finish_counting($node, 'count'), $finished, "resumes after a $mode shutdown");
}
is(error_of($node, "CALL stride.wait($id)"), '', 'wait follows the resume');
is( sql("SELECT status, error_sqlstate, held, resumed_by - id FROM stride.job_executions WHERE id = $id"),
	'FAILED|ST011||1', 'the interrupted execution points to the next');

start_half_way($node, 'count');
sql(q{SELECT stride.define_job('count', ARRAY[stride.tasklet('add', 'SELECT 1/0')])});
crash_process($node, worker_pid());
is(finish_counting($node, 'count'), $finished,
	'resumes after kill -9, with the definition it had');
sql(q{SELECT stride.define_job('count', ARRAY[counting_step()])});

$id = start_half_way($node, 'count');
sql('SELECT pg_terminate_backend(' . worker_pid() . ')');
final_status($node, $id);
restart_node($node, 'fast');
like(error_of($node, "SELECT stride.start_job('count')"),
	qr/ST004/, 'start_job refuses a terminated execution, even after a restart');
is_held('count', qr/^FAILED\|57P01\|.*terminated/, 'a terminated execution');

$id = start_half_way($node, 'count');
sql('SELECT pg_cancel_backend(' . worker_pid() . ')');
is_held('count', qr/^FAILED\|57014\|cancelled/, 'a cancelled execution');

$id = start_half_way($node, 'count');
sql("SELECT stride.stop_job($id)");
restart_node($node, 'immediate');
is_held('count', qr/^STOPPED\|\|stopped by an operator/, 'one that crashed while stopping');

$id = start_half_way($node, 'outer');
sql("SELECT stride.stop_job($id + 1)");
restart_node($node, 'immediate');
is_held('outer', qr/\|stopped by an operator/, 'one whose inner job was stopping');

$id = start_half_way($node, 'external');
restart_node($node, 'immediate');
is_held('external', qr/^FAILED\|ST011\|.*external effects/, 'a step with external effects');

$id = start_half_way($node, 'count');
for (1 .. 5)
{
	worker_pid();
	restart_node($node, 'immediate');
}
is_held('count', qr/^FAILED\|ST011\|.*no progress/, 'one that resumes in vain');

$id = start_half_way($node, 'once');
restart_node($node, 'immediate');
is(finish_counting($node, 'once'), 'FAILED, 50 done', 'a job that is not restartable does not resume');

$id = start_half_way($node, 'outer');
alter_system($node, 'stride.auto_resume' => 'off');
restart_node($node, 'immediate');
like(last_execution($node, 'count'), qr/^FAILED\|ST011\|.*crashed/, 'an inner job is held with its outer one');
is_held('outer', qr/^FAILED\|ST011\|.*crashed/, 'a crash under auto_resume = off');
alter_system($node, 'stride.auto_resume' => 'DEFAULT');

restart_node($node, 'fast');
$id = start_half_way($node, 'count');
sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'pg_stride launcher';
	  SELECT stride.define_job('other', ARRAY[stride.tasklet('only', 'SELECT 1')]);
	  CALL stride.run_job('other')});
sql('UPDATE gate SET is_open = true');
is(final_status($node, $id), 'COMPLETED', 'a new launcher leaves a slow worker alone');
ok($node->wait_for_log(qr/pg_stride job "count", execution $id, ended COMPLETED/), 'the log names the job');

# The pid is read first, since the table is to stay locked until the sweeper waits for it.
start_half_way($node, 'count');
my $pid = worker_pid();
sql(qq{
	BEGIN;
	LOCK stride.job;
	SELECT pg_terminate_backend($pid);
	DO \$\$BEGIN
		LOOP
			PERFORM pg_stat_clear_snapshot(), pg_sleep(0.01);
			PERFORM pg_terminate_backend(pid, 60000) FROM pg_stat_activity
			WHERE backend_type = 'pg_stride sweeper' AND wait_event_type = 'Lock';
			EXIT WHEN FOUND;
		END LOOP;
	END\$\$;
	COMMIT});
like(last_execution($node, 'count'), qr/^FAILED\|.*terminated/, 'a terminated sweep is repeated');

done_testing();
