# A shortage of background workers fails no job that it need not.
use strict;
use warnings FATAL => 'all';

use StrideSession;
use StrideTest;
use Test::More;

# The server's own processes leave three for jobs.
my $node = new_node('spared', conf => 'max_worker_processes = 5');
my $session = StrideSession->new($node);

sub sql { return $node->safe_psql('postgres', shift); }

# The job pauses before the chunk that follows this item.
sub pause_after
{
	my ($job, $item, $id) = @_;

	sql("INSERT INTO gate VALUES ('$job', $item) ON CONFLICT (job) DO UPDATE SET item = $item");
	$id //= start_job($node, $job);
	wait_until($node, "SELECT done = $item AND waiting_for = 'pause_while' FROM stride.progress WHERE job_execution_id = $id");
	return $id;
}

sub start_tiny { return sql("SELECT stride.start_next('tiny')"); }

sub all_complete
{
	my ($what, @ids) = @_;

	sql('DELETE FROM gate');
	is(join(' ', grep { $_ ne 'COMPLETED' } map { final_status($node, $_) } @ids), '', $what);
	sql('TRUNCATE copied');
	return;
}

sql(q{
	CREATE TABLE source AS SELECT generate_series(1, 30) AS id;
	ALTER TABLE source ADD PRIMARY KEY (id);
	CREATE TABLE copied (job text, id int);
	CREATE TABLE gate (job text PRIMARY KEY, item int);
	SELECT stride.define_job('tiny', ARRAY[stride.tasklet('only', 'SELECT')]);

	CREATE FUNCTION copying(job text, each_item text DEFAULT 'true', each_look text DEFAULT 'true') RETURNS jsonb
	RETURN stride.chunk('copy', stride.paging_reader('TABLE source', 'id'), chunk_size => 10,
		writer => stride.sql_writer(format('INSERT INTO copied SELECT %L, id FROM items WHERE %s', job, each_item)),
		pause_while => format('SELECT %s AND EXISTS (SELECT FROM gate g WHERE job = %L AND
							   item = (SELECT max(id) FROM copied WHERE job = g.job))', each_look, job));
	SELECT stride.define_job(job, params => 'n int DEFAULT 1', steps => ARRAY[
		stride.tasklet('stage', 'CREATE TEMP TABLE kept ()'), copying(job), stride.tasklet('use', 'TABLE kept')])
	FROM unnest('{a, b}'::text[]) job});

my @ids = (pause_after('a', 10), pause_after('b', 10));
push @ids, start_job($node, 'a', '{"n": 2}');
final_status($node, start_tiny());
is(sql("SELECT status FROM stride.job_executions WHERE id = $ids[2]"),
	'STARTING', 'a launch leaves the last process free if its job idles with a temporary table');
all_complete('... and runs afterwards', @ids);

sql(q{SELECT stride.define_job(job, params => 'n int DEFAULT 1', steps => ARRAY[
		stride.tasklet('stage', 'CREATE TEMP TABLE kept ()'), copying(job)])
	  FROM unnest('{c, d}'::text[]) job;
	  SELECT stride.define_job('unlocking', ARRAY[stride.tasklet('take', 'SELECT pg_advisory_lock(1)'),
		copying('unlocking', each_item => 'CASE id WHEN 15 THEN pg_advisory_unlock(1) ELSE true END')]);
	  SELECT stride.define_job('asking', ARRAY[copying('asking', each_look => 'pg_advisory_xact_lock_shared(2) IS NOT NULL')]);
	  CREATE TABLE delay AS SELECT now() AS until;
	  SELECT stride.define_job('slow', ARRAY[copying('slow', each_look => '(SELECT pg_sleep_until(until) IS NOT NULL FROM delay)')])});

my @tied = (pause_after('c', 10), pause_after('d', 10));

# Lets the job in the third process end.
sub completes
{
	my ($job, $id, $what) = @_;

	is(final_status($node, start_tiny()), 'COMPLETED', "a job runs beside $what");
	$session->run('SELECT pg_advisory_unlock_all()');
	sql("DELETE FROM gate WHERE job = '$job'");
	is(final_status($node, $id), 'COMPLETED', '... which does not fail');
	return;
}

completes('unlocking', pause_after('unlocking', 20, pause_after('unlocking', 10)), 'one that has released its advisory lock');

my $id = pause_after('asking', 10);
$session->run('SELECT pg_advisory_lock(2)');
wait_until($node, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
completes('asking', $id, 'one whose condition waits for a lock');

$id = pause_after('slow', 10);
sql("UPDATE delay SET until = now() + '8s'");
wait_until($node, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND xact_start < now() - interval '0.5s'");
completes('slow', $id, 'one whose condition is slow');

sql("SELECT stride.define_job('busy', ARRAY[stride.tasklet('s', 'SELECT pg_sleep(6)')])");
$id = start_job($node, 'busy');
wait_for_status($node, $id, 'STARTED|COMPLETED');
completes('busy', $id, 'one that works for long');
is(sql("SELECT count(*) FROM stride.job_executions WHERE status = 'FAILED'"), 0, '... nor does another, as that one exits');

# A parallel query will give its process back.
$session->run(
	q{CREATE TABLE wide WITH (parallel_workers = 1) AS SELECT generate_series(1, 100000) AS id;
	  SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0});
my $tiny;
$session->rows_while(
	"SELECT count(*) FROM wide WHERE pg_sleep_until(now() + '8s') IS NULL",
	sub {
		return if $tiny;
		wait_until($node, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
		$tiny = start_tiny();
	});
all_complete('no job fails to make up for a parallel query', $tiny, @tied);

done_testing();
