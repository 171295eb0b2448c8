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
unlike(slurp_file($node->logfile), qr/NOTICE/, 'progress does not go to the log');

done_testing();
