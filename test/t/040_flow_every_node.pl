# A branching job, interrupted at each of its nodes in turn, does each piece of
# work exactly once.  The instances run together, so one crash serves them all.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('main', conf => "max_worker_processes = 40\nstride.max_workers = 32");

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE trace (run text, mark text);
CREATE TABLE trap (how text);

-- Marks a visit as a1, a2, ..., and is trapped at the one that the run is named for.
CREATE FUNCTION visit(name text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	this text := stride.param('run');
	n bigint := (SELECT count(*) + 1 FROM trace WHERE run = this AND rtrim(mark, '12') = name);
BEGIN
	INSERT INTO trace VALUES (this, name || n);
	IF split_part(this, ' ', 2) = name || n THEN
		IF (TABLE trap) = 'error' THEN
			RAISE 'trapped';
		END IF;
		PERFORM pg_sleep(1000) FROM trap;
	END IF;
	RETURN n;
END $$;
CREATE FUNCTION step(name text) RETURNS jsonb RETURN stride.tasklet(name, format('SELECT visit(%L)', name));

SELECT stride.define_job('child', ARRAY[step('inner')], params => 'run text');
SELECT stride.define_job('branching', params => 'run text', steps => ARRAY[
		stride.decider('choose', $$SELECT visit('choose')$$),
		step('never'),
		stride.chunk('body', stride.cursor_reader('SELECT generate_series(1, 2) AS id', 'id'), chunk_size => 1,
			writer => stride.sql_writer($$SELECT visit('item' || chr(96 + id)) FROM items$$)),
		stride.split('both', ARRAY[stride.flow(ARRAY[step('left'), step('more')]), stride.job_step('call', 'child', again => true)]),
		stride.decider('again', $$SELECT visit('again') < 2$$),
		stride.tasklet('last', $$SELECT visit('last')$$,
			listeners => jsonb_build_object('after_step', $$SELECT visit('heard') WHERE event.status = 'COMPLETED'$$))],
	listeners => jsonb_build_object('after_job', $$SELECT visit('ended') WHERE event.status = 'COMPLETED'$$),
	transitions => ARRAY[stride.transition('choose', '1', 'body'), stride.transition('again', 'true', 'body')]);
SQL

my @visits = sort(qw(choose1 last1 heard1 ended1), map { ("${_}1", "${_}2") } qw(itema itemb left more inner again));
my $none_running = 'SELECT count(*) = 0 FROM stride.job_executions WHERE ended_at IS NULL';

sub sql { return $node->safe_psql('postgres', shift); }

sub await_traps
{
	wait_until($node, "SELECT count(*) = ${\ scalar @visits} FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
	return;
}

sub restart_all
{
	my ($status) = @_;

	wait_until($node, $none_running);
	is( sql(qq{DELETE FROM trap; SELECT count(stride.restart_job(last_execution_id)) FROM stride.job_instances
			   WHERE job_name = 'branching' AND status = '$status'}),
		scalar @visits, "every run is $status");
	return;
}

my %interruptions = (
	error => sub { restart_all('FAILED') },
	stop => sub {
		await_traps();
		sql('SELECT stride.stop_job(id, immediate => true) FROM stride.job_executions WHERE ended_at IS NULL AND parent_id IS NULL');
		restart_all('STOPPED');
	},
	crash => sub {
		await_traps();
		sql('DELETE FROM trap');
		$node->stop('immediate');
		$node->start;
	});

foreach my $how (sort keys %interruptions)
{
	sql(qq{INSERT INTO trap VALUES ('$how');
		   SELECT stride.start_job('branching', jsonb_build_object('run', '$how ' || v)) FROM string_to_table('@visits', ' ') v});
	$interruptions{$how}->();
	wait_until($node, $none_running);
	is(sql("SELECT DISTINCT status FROM stride.job_instances"), 'COMPLETED', "all complete after a $how");

	my %trace = map { split /\|/ } split /\n/,
	  sql("SELECT run, string_agg(mark, ' ' ORDER BY mark) FROM trace WHERE run LIKE '$how %' GROUP BY run");
	is($trace{"$how $_"}, "@visits", "$how at $_") foreach @visits;
}

# A child has failed over to another step.  And in another job, one flow has
# taken a stop while another still runs.
sql(<<'SQL');
CREATE TABLE divisor AS SELECT 0 AS n;
SELECT stride.define_job('fallback', params => 'run text',
	steps => ARRAY[stride.tasklet('primary', 'SELECT 1 / n FROM divisor'), step('spare')],
	transitions => ARRAY[stride.transition('primary', 'FAILED', 'spare'), stride.transition('primary', '*', outcome => 'end')]);
SELECT stride.define_job('caller', ARRAY[stride.job_step('call', 'fallback', '{"run": "fallback spare1"}')]);
INSERT INTO trap VALUES ('crash');
SELECT stride.define_job('gated', params => 'run text',
	steps => ARRAY[stride.split('both', ARRAY[stride.flow(ARRAY[step('ask'), step('approved')]), step('slow')])],
	transitions => ARRAY[stride.transition('ask', '*', outcome => 'stop')]);
SQL
start_job($node, 'caller');
my $id = start_job($node, 'gated', '{"run": "gate slow1"}');
wait_until($node, "SELECT status = 'COMPLETED' FROM stride.step_executions WHERE step_name = 'ask'");
wait_until($node, "SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
sql(q{DELETE FROM trap; UPDATE divisor SET n = 1;
	  SELECT stride.define_job('fallback', ARRAY[step('redefined')], params => 'run text')});
$node->stop('immediate');
$node->start;
final_status($node, $id);
is(sql("SELECT held, resumed_by FROM stride.job_executions WHERE id = $id"),
	'stopped by a transition|', 'a crash does not carry a job past a stop');
is(final_status($node, sql("SELECT stride.restart_job($id)")), 'COMPLETED', 'an operator does');
wait_until($node, $none_running);
is(sql("SELECT mark FROM trace WHERE run = 'fallback spare1'"), 'spare1', 'a crash changes neither the way nor the definition');

done_testing();
