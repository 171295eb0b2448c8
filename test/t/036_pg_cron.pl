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

create_counter($node);
sql(q{
	CREATE EXTENSION pg_cron;
	SELECT stride.define_job('bad', ARRAY[stride.tasklet('only', 'SELECT 1 / (SELECT 0)')]);
	SELECT cron.schedule('tick ' || n, '@reboot', $$SET search_path = ''; SELECT stride.start_next('count')$$)
	FROM generate_series(1, 5) n;
	SELECT cron.schedule('waits', '@reboot', $$CALL stride.run_job('count', next => true)$$);
	SELECT cron.schedule('fails', '@reboot', $$CALL stride.run_job('bad', next => true)$$)});

for my $mode (qw(off on))
{
	my $before = sql(qq{
		ALTER SYSTEM SET cron.use_background_workers = $mode;
		TRUNCATE cron.job_run_details;
		UPDATE counter SET n = 0;
		UPDATE gate SET is_open = false;
		SELECT count(*) FROM stride.job_executions WHERE job_name = 'count'});
	restart_node($node, 'fast');

	like(run_of("tick $_"), qr/^succeeded/, "background workers $mode: tick $_ succeeds") for 1 .. 5;
	like(run_of('fails'), qr/^failed\|.*division by zero/, 'a failed job is a failed run');

	# Long enough for a progress notice to be due.
	wait_until($node, q{SELECT now() > query_start + '1.5 s' FROM pg_stat_activity WHERE query LIKE 'CALL %count%'});
	is(finish_counting($node, 'count'), 'COMPLETED, 100 done', 'the job runs');
	is(run_of('waits'), 'succeeded|CALL', 'a run that waited for it succeeds');
	is(sql("SELECT count(*) - $before FROM stride.job_executions WHERE job_name = 'count'"),
		1, 'ticks during a run add no execution');
}

done_testing();
