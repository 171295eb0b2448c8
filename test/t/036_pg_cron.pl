# Scheduling with pg_cron, over a connection and in its background workers.
# "@reboot" stands in for a schedule, whose shortest period is a minute.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

skip_all_without_extension('pg_cron');

my $node = new_node('cron', preload => ['pg_cron']);

sub sql { return $node->safe_psql('postgres', shift); }

sub run_of
{
	my ($name) = @_;
	my $query = "SELECT status, return_message FROM cron.job_run_details JOIN cron.job USING (jobid) WHERE jobname = '$name'";

	wait_until($node, "SELECT status IN ('succeeded', 'failed') FROM ($query) run");
	return sql($query);
}

# Schedules these commands, as "run 1" and so on, in place of all others.
sub run_at_start
{
	my @commands = @_;

	sql('TRUNCATE cron.job, cron.job_run_details');
	sql("SELECT cron.schedule('run $_', '\@reboot', \$\$$commands[$_ - 1]\$\$)") for 1 .. @commands;
	sql('UPDATE counter SET n = 0; UPDATE gate SET is_open = false');
	restart_node($node, 'fast');
	return;
}

create_counter($node);
sql(q{CREATE EXTENSION pg_cron;
	  SELECT stride.define_job('bad', ARRAY[stride.tasklet('only', 'SELECT 1 / (SELECT 0)')])});

for my $mode (qw(off on))
{
	sql("ALTER SYSTEM SET cron.use_background_workers = $mode");
	run_at_start((q{SET search_path = ''; SELECT stride.start_next('count')}) x 5);
	like(run_of("run $_"), qr/^succeeded/, "background workers $mode: tick $_ succeeds") for 1 .. 5;
	is(sql('SELECT count(*) FROM stride.job_executions WHERE ended_at IS NULL'),
		1, 'ticks during a run add no execution');
	is(finish_counting($node, 'count'), 'COMPLETED, 100 done', 'the job runs');

	run_at_start(map { "CALL stride.run_job('$_', next => true)" } qw(count bad));

	# Long enough for a progress notice to be due.
	wait_until($node, q{SELECT now() > query_start + '1.5 s' FROM pg_stat_activity WHERE query LIKE 'CALL %count%'});
	sql('UPDATE gate SET is_open = true');
	like(run_of('run 1'), qr/^succeeded\|CALL/, 'a run that waits for a job succeeds with it');
	is(sql('TABLE tally'), '100 done', '... once it is done');
	like(run_of('run 2'), qr/^failed\|.*division by zero/, 'a failed job is a failed run');
}

# A daily job after three days of downtime, with a crash while it catches up.
sql(q{CREATE TABLE billed (number serial, day date);
	  CREATE TABLE calendar AS SELECT date '2027-01-02' AS today;
	  SELECT stride.define_job('bill', params => 'day date', steps => ARRAY[
		stride.dml('bill', 'INSERT INTO billed (day) SELECT params.day FROM calendar', key => 'today',
				   pause_while => $$SELECT params.day = '2027-01-04' AND NOT is_open FROM gate$$)])});
my $tick = q{SELECT stride.catch_up('bill', 'day', date '2027-01-01', today) FROM calendar};
my $billed = q{SELECT string_agg(to_char(day, 'DD'), ',' ORDER BY number) FROM billed};

run_at_start($tick);
wait_until($node, "SELECT ($billed) = '01,02' AND NOT EXISTS (TABLE stride.running)");
sql('UPDATE calendar SET today = today + 4');
run_at_start($tick, $tick);
like(run_of("run $_"), qr/^succeeded/, "catching up: tick $_ succeeds") for 1 .. 2;
wait_until($node, q{SELECT count(*) = 1 FROM stride.progress WHERE waiting_for = 'pause_while'});
is(sql($billed), '01,02,03', 'later days wait for an earlier one');
sql('TRUNCATE cron.job');
restart_node($node, 'immediate');
sql('UPDATE gate SET is_open = true');
wait_until($node, 'SELECT NOT EXISTS (TABLE stride.running)');
is(sql($billed), '01,02,03,04,05,06', 'every day runs once, in order, with no further tick');

# Nothing else uses pg_stride after this restart.
sql('TRUNCATE billed; UPDATE gate SET is_open = false');
sql(q{SELECT stride.start_dml('INSERT INTO billed (day) SELECT today FROM calendar', key => 'today',
							  pause_while => 'SELECT NOT is_open FROM gate')});
wait_until($node, q{SELECT count(*) = 1 FROM stride.progress WHERE waiting_for = 'pause_while'});
run_at_start('SELECT stride.resume()');
sql('UPDATE gate SET is_open = true');
wait_until($node, 'SELECT count(*) > 0 FROM billed');
is(sql($billed), '06', 'a scheduled resume() lets an interrupted job go on');

unlike(slurp_file($node->logfile), qr/NOTICE:(?! +resuming)/, 'progress does not go to the log');

done_testing();
