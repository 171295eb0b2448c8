# Idle work gives its slots to work that waits, and roles take turns.
use strict;
use warnings FATAL => 'all';

use StrideSession;
use StrideTest;
use Test::More;

my $node = new_node('idle', conf => 'stride.max_workers = 2');

sub sql { return $node->safe_psql('postgres', shift); }

# Starts a job that adds 1 to each row of a new table, and waits until it idles.
my $tables = 0;
sub start_idle
{
	my ($options, $waiting_for) = @_;
	my $table = 'counted_' . ++$tables;
	my $id = sql(qq{
		CREATE TABLE $table (PRIMARY KEY (id)) INHERITS (counted);
		INSERT INTO $table SELECT generate_series(1, 1000), 0;
		SELECT stride.start_dml('UPDATE $table SET n = n + 1', chunk_size => 10, $options)});

	await_wait($id, $waiting_for);
	return $id;
}

sub await_wait
{
	my ($id, $waiting_for) = @_;

	return wait_until($node,
		"SELECT waiting_for = '$waiting_for' FROM stride.progress WHERE job_execution_id = $id AND step_name IS NOT NULL");
}

sub tiny_job_runs
{
	my ($what) = @_;

	return is(final_status($node, sql("SELECT stride.start_next('tiny')")), 'COMPLETED', "a job runs beside $what");
}

sub all_complete
{
	my @ids = @_;

	sql('UPDATE gate SET is_paused = false, is_busy = false');
	is(join(' ', grep { $_ ne 'COMPLETED' } map { final_status($node, $_) } @ids), '', '... which then complete');
	is(sql('SELECT count(*) FROM counted WHERE n <> 1'), 0, '... with each row done once');
	sql('UPDATE gate SET is_paused = true, is_busy = true');
	return;
}

sub start_busy
{
	my ($n) = @_;
	my $id = start_job($node, 'busy', qq({"n": $n}));

	wait_for_status($node, $id, 'STARTED');
	return $id;
}

sql(q{
	CREATE TABLE counted (id int, n int);
	CREATE TABLE gate AS SELECT true AS is_paused, true AS is_busy;
	SELECT stride.define_job('tiny', ARRAY[stride.tasklet('only', 'SELECT')]);
	SELECT stride.define_job('busy', params => 'n int', steps => ARRAY[
		stride.tasklet('only', 'SELECT is_busy, pg_sleep(0.02) FROM gate', repeat => true)])});
my $pause = "pause_while => 'SELECT is_paused FROM gate'";

my @ids = map { start_idle($pause, 'pause_while') } 1, 2;
tiny_job_runs('paused jobs in every slot');
all_complete(@ids);

@ids = start_idle("$pause, workers => 4", 'pause_while');
tiny_job_runs('a paused job of several workers');
all_complete(@ids);

@ids = map { start_idle('max_rows_per_second => 0.01', 'max_rows_per_second') } 1, 2;
tiny_job_runs('throttled jobs in every slot');
sql("SELECT stride.tune($_, max_rows_per_second => 0)") for @ids;
all_complete(@ids);

my $holder = StrideSession->new($node);
@ids = map { start_idle($pause, 'pause_while') } 1, 2;
$holder->run('BEGIN; SELECT FROM counted WHERE id = 500 AND n = 0 FOR UPDATE');
sql('UPDATE gate SET is_paused = false');
await_wait($_, 'lock') for @ids;
tiny_job_runs('jobs that wait for a row in every slot');
$holder->run('COMMIT');
all_complete(@ids);

# A tasklet waits within its transaction.
sql(q{SELECT stride.define_job('blocked tasklet', params => 'n int', steps => ARRAY[
		stride.tasklet('only', 'SELECT FROM counted_1 WHERE id = 1 FOR UPDATE')])});
$holder->run('BEGIN; SELECT FROM counted_1 WHERE id = 1 FOR UPDATE');
@ids = map { start_job($node, 'blocked tasklet', qq({"n": $_})) } 1, 2;
await_wait($_, 'lock') for @ids;
tiny_job_runs('tasklets that wait for a row in every slot');
push @ids, map { start_job($node, 'blocked tasklet', qq({"n": $_})) } 3 .. 5;
wait_until($node, "SELECT count(*) >= 4 FROM pg_locks WHERE waitstart < clock_timestamp() - interval '3.5 s'");
is(sql("SELECT count(*) FROM stride.job_executions WHERE status = 'STARTING'"), 1, '... but each slot is lent only once');
$holder->run('COMMIT');
all_complete(@ids);

@ids = map { start_idle($pause, 'pause_while') } 1, 2;
my @busy = map { start_busy($_) } 1, 2;
sql('UPDATE gate SET is_paused = false');
await_wait($_, 'worker slot') for @ids;
is(sql('SELECT count(*) FROM counted WHERE n = 0'), 2000, 'jobs whose slots are lent wait for them');
sql("SELECT stride.stop_job($ids[1])");
is(final_status($node, $ids[1]), 'STOPPED', '... but can be stopped');
my $queued = start_job($node, 'busy', '{"n": 3}');
sql("SELECT stride.stop_job($busy[0])");
is(final_status($node, $ids[0]), 'COMPLETED', '... and go before a launch');
all_complete($busy[1], $queued, sql("SELECT stride.restart_job($ids[1])"));

# The server's own processes leave three for jobs.
alter_system($node, max_worker_processes => 6);
restart_node($node, 'fast');
my $parked = 'FROM stride.progress WHERE step_name IS NOT NULL AND pid IS NULL';

sql(q{CREATE TABLE trace (event text);
	  CREATE TABLE flowing (PRIMARY KEY (id)) INHERITS (counted);
	  INSERT INTO flowing SELECT generate_series(1, 1000), 0;
	  CREATE FUNCTION note(event text) RETURNS text RETURN format('INSERT INTO trace VALUES (%L)', event);
	  SELECT stride.define_job('flowing', params => 'n int DEFAULT 1', max_concurrent => 1,
		listeners => jsonb_build_object('after_job', note('after job')), steps => ARRAY[
		stride.tasklet('before', note('before'), allow_start_if_complete => true),
		stride.dml('add', 'UPDATE flowing SET n = n + 1', chunk_size => 10, start_limit => 1,
			pause_while => 'SELECT is_paused AND (SELECT sum(n) FROM flowing) >= 100 FROM gate',
			listeners => jsonb_build_object('after_step', note('after step'))),
		stride.tasklet('after', note('after'))])});
my $flowing = start_job($node, 'flowing');
await_wait($flowing, 'pause_while');
@ids = map { start_idle("$pause, workers => 2", 'pause_while') } 1 .. 6;
wait_until($node, "SELECT count(*) > 0 $parked AND job_execution_id = $flowing");
tiny_job_runs('more paused jobs than the server has processes');
is(sql('SELECT count(*), count(*) FILTER (WHERE status = \'STARTED\') FROM stride.job_executions WHERE ended_at IS NULL'),
	'7|7', '... which all count as running');

$queued = start_job($node, 'flowing', '{"n": 2}');
tiny_job_runs('a launch that max_concurrent holds back');
is(sql("SELECT status FROM stride.job_executions WHERE id = $queued"), 'STARTING', '... behind a job that has no worker');
sql("SELECT stride.stop_job($queued)");

wait_until($node, "SELECT count(stride.stop_job(job_execution_id)) = 1 FROM (SELECT * $parked AND job_execution_id <> $flowing LIMIT 1) p");
my $stopped = sql("SELECT max(id) FROM stride.job_executions WHERE stopped_by IS NOT NULL AND id <> $queued");
is(final_status($node, $stopped), 'STOPPED', 'a job that has no worker can be stopped');
is(sql("SELECT status FROM stride.step_executions WHERE job_execution_id = $stopped"), 'STOPPED', '... with its step');

sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'pg_stride launcher'});
all_complete($flowing, sql("SELECT stride.restart_job($stopped)"), grep { $_ != $stopped } @ids);
is(sql("SELECT string_agg(event, ', ') FROM trace"), 'before, after step, after, after job', '... and no step or listener twice');
is(sql("SELECT count(*), sum(write_count) FROM stride.step_executions WHERE job_execution_id = $flowing AND step_name = 'add'"),
	'1|1000', '... in one attempt');

# Its earlier step has left something in the process.
sql(q{CREATE TABLE staged (PRIMARY KEY (id)) INHERITS (counted);
	  INSERT INTO staged SELECT generate_series(1, 1000), 0;
	  SELECT stride.define_job('staging', ARRAY[
		stride.tasklet('stage', 'CREATE TEMP TABLE one AS SELECT 1 AS n'),
		stride.dml('add', 'UPDATE staged SET n = n + 1', pause_while => 'SELECT is_paused FROM gate'),
		stride.tasklet('use', 'TABLE one')])});
my $staging = start_job($node, 'staging');
await_wait($staging, 'pause_while');
@ids = map { start_idle($pause, 'pause_while') } 1 .. 4;
tiny_job_runs('a paused job that must keep its process');
all_complete($staging, @ids);

# Jobs of every shape, which together are in many more steps than there are processes.
my $file = $node->basedir . '/ids.csv';
my $export = $node->basedir . '/export.csv';
sql(qq{
	COPY (SELECT generate_series(1, 100)) TO '$file';
	CREATE TABLE copied (shape text, id int);
	TRUNCATE trace;
	CREATE FUNCTION copying(shape text, reader jsonb DEFAULT stride.paging_reader('SELECT id FROM flowing WHERE id <= 100', 'id'))
	RETURNS jsonb RETURN stride.chunk(shape, reader, chunk_size => 10,
		writer => stride.sql_writer(format('INSERT INTO copied SELECT %L, id FROM items', shape)),
		pause_while => format('SELECT is_paused AND EXISTS (SELECT FROM copied WHERE shape = %L) FROM gate', shape),
		listeners => jsonb_build_object('before_step', note(shape)));
	SELECT stride.define_job('inner', ARRAY[copying('inner'), copying('inner too')]);
	SELECT stride.define_job('outer', ARRAY[stride.job_step('child', 'inner')], listeners => jsonb_build_object('before_job', note('outer')));
	SELECT stride.define_job('split', ARRAY[stride.split('both', ARRAY[
		stride.flow(ARRAY[copying('left')]), stride.flow(ARRAY[copying('right')])])]);
	SELECT stride.define_job('parts', ARRAY[
		copying('parts', stride.paging_reader('SELECT id FROM flowing WHERE id <= 100 AND id % 2 = params.part', 'id')) ||
		'{"partitioner": "SELECT generate_series(0, 1) AS part", "workers": 2}']);
	SELECT stride.define_job('file', ARRAY[copying('file', stride.csv_reader('$file', 'id int', header => false))]);
	COPY (SELECT generate_series(1, 15)) TO '$file.1';
	COPY (SELECT generate_series(16, 100)) TO '$file.2';
	SELECT stride.define_job('arrivals', ARRAY[
		copying('arrivals', stride.csv_reader('$file.*', 'id int', header => false, incremental => true, min_age => '0'))]);
	SELECT stride.define_job('export', ARRAY[stride.chunk('export',
		stride.cursor_reader('SELECT id FROM flowing WHERE id <= 100 ORDER BY id', materialize => true),
		stride.csv_writer('$export'), chunk_size => 10,
		pause_while => \$\$SELECT is_paused AND write_count > 0 FROM gate, stride.step_executions WHERE job_name = 'export'\$\$)]);
	SELECT stride.define_job('skipped', ARRAY[
		stride.chunk('bad', stride.cursor_reader('SELECT 0 AS n'), stride.sql_writer('SELECT 1 / n FROM items'), skip_limit => 1),
		copying('skipped')]);
	SELECT stride.define_job('failed', ARRAY[
		stride.tasklet('temporary', 'CREATE TEMP TABLE gone () ON COMMIT DROP'), stride.tasklet('bad', 'SELECT 1 / 0'), copying('failed')],
		transitions => ARRAY[stride.transition('bad', 'FAILED', next => 'failed'), stride.transition('failed', '*', outcome => 'fail')]);
	SELECT stride.define_job('blocked', ARRAY[stride.tasklet('s', 'UPDATE staged SET n = n WHERE n < 0', repeat => true)]);
	SELECT stride.define_job('unplanned', ARRAY[stride.dml('s', 'UPDATE staged SET n = n')]);
	SELECT stride.define_job('setting', ARRAY[copying('setting') || jsonb_build_object('listeners', jsonb_build_object(
		'before_step', 'SET my.word = 1', 'after_chunk', 'SHOW my.word'))])});
$holder = StrideSession->new($node);
$holder->run('BEGIN; LOCK staged IN SHARE MODE');
my %shapes = map { $_ => start_job($node, $_) } qw(setting outer split parts file arrivals export skipped failed blocked unplanned);
wait_until($node, "SELECT count(DISTINCT job_name) = 11 FROM stride.progress WHERE waiting_for IN ('pause_while', 'lock')");
@ids = map { start_idle($pause, 'pause_while') } 1 .. 3;
wait_until($node, "SELECT count(*) > 0 $parked AND job_name = '$_'") for qw(inner split parts file arrivals export skipped failed blocked unplanned);
tiny_job_runs('idle jobs of every shape');
$holder->run('COMMIT');
sql('UPDATE gate SET is_paused = false');
final_status($node, $shapes{failed});
all_complete(@ids, @shapes{qw(setting outer split parts file arrivals export skipped blocked unplanned)});
is(sql('SELECT count(*), count(DISTINCT (shape, id)) FROM copied'), '1000|1000', '... and each item copied once');
is(sql("SELECT pg_read_file('$export') || 'end'"), join("\n", 'id', 1 .. 100, 'end'), '... or written once');
is(sql('SELECT count(*), count(DISTINCT event) FROM trace'), '10|10', '... and each listener run once');
is(sql("SELECT exit_code FROM stride.job_executions WHERE id = $shapes{skipped}"), 'COMPLETED WITH SKIPS', '... and earlier skips');
is(sql("SELECT error_sqlstate FROM stride.job_executions WHERE id = $shapes{failed}"), '22012', '... and failures remembered');

sql(q{TRUNCATE copied; SELECT stride.define_job('outer', ARRAY[
	stride.split('both', ARRAY[
		stride.flow(ARRAY[stride.job_step('child', 'inner', again => true)]), stride.flow(ARRAY[copying('right')])])])});
my $nested = sql("SELECT stride.start_next('outer', again => true)");
@ids = map { start_idle($pause, 'pause_while') } 1 .. 4;
wait_until($node, "SELECT count(*) > 0 $parked AND step_name = 'inner'");
sql("SELECT stride.stop_job($nested)");
final_status($node, $nested);
is( sql(qq{SELECT DISTINCT s.status FROM stride.step_execution s JOIN stride.job_execution e ON e.id = job_execution_id
		   WHERE $nested IN (e.id, e.parent_id)}),
	'STOPPED', 'a stop reaches every step that a job without a worker is in');
all_complete(@ids, sql("SELECT stride.restart_job($nested)"));

sql(q{TRUNCATE copied; SELECT stride.define_job('halves', ARRAY[stride.split('both', ARRAY[
	stride.flow(ARRAY[copying('left')]),
	stride.flow(ARRAY[stride.tasklet('keep', 'CREATE TEMP TABLE kept ()'), copying('right')])])])});
my $halves = start_job($node, 'halves');
wait_until($node, "SELECT count(*) = 2 FROM stride.progress WHERE waiting_for = 'pause_while'");
@ids = map { start_idle($pause, 'pause_while') } 1 .. 3;
wait_until($node, "SELECT count(*) > 0 $parked AND step_name = 'left'");
sql("SELECT pg_terminate_backend(pid) FROM stride.progress WHERE step_name = 'right'");
is(final_status($node, $halves), 'FAILED', 'the death of one worker ends a job whose other has no process');
all_complete(@ids, sql("SELECT stride.restart_job($halves)"));

@ids = map { start_idle('max_rows_per_second => 0.001', 'max_rows_per_second') } 1 .. 5;
wait_until($node, "SELECT count(*) >= 2 $parked");
sql('SELECT pg_sleep(7)');
is(sql('SELECT DISTINCT done FROM stride.progress'), 10, 'a job that gives up its process keeps to its rate');
restart_node($node, 'immediate');
sql("SELECT stride.tune($_, max_rows_per_second => 0)") for @ids;
all_complete(map { sql("SELECT resumed_by FROM stride.job_executions WHERE id = $_") } @ids);

# Each role queues its launches at once: 'a' forty, then 'b' and 'c' three each.
alter_system($node, 'stride.max_workers' => 0);
restart_node($node, 'fast');
for my $role (qw(a b c))
{
	sql(qq{CREATE ROLE $role LOGIN; SET ROLE $role;
		   SELECT stride.define_job('$role', ARRAY[stride.tasklet('only', 'SELECT')], params => 'n int');
		   SELECT stride.start_job('$role', jsonb_build_object('n', n))
		   FROM generate_series(1, CASE '$role' WHEN 'a' THEN 40 ELSE 3 END) n});
}
alter_system($node, 'stride.max_workers' => 1);
wait_until($node, 'SELECT count(*) = 0 FROM stride.running');
is( sql("SELECT string_agg(job_name, '' ORDER BY started_at) FROM stride.job_executions WHERE job_name IN ('a', 'b', 'c')"),
	'abc' x 3 . 'a' x 37, 'roles take turns');
is( sql("SELECT array_agg(id ORDER BY started_at) = array_agg(id ORDER BY id) FROM stride.job_executions WHERE job_name = 'a'"),
	't', "... and each role's launches keep their order");

done_testing();
