# Idle jobs that are tied to their processes do not keep the last one from other work.
use strict;
use warnings FATAL => 'all';

use StrideSession;
use StrideTest;
use Test::More;

# The server's own processes leave three for jobs.
my $node = new_node('tied', conf => 'max_worker_processes = 5');
my $holder = StrideSession->new($node);

sub sql { return $node->safe_psql('postgres', shift); }

# Defines and starts a job, and waits until it idles.
sub start_idle
{
	my ($name, $steps, $waiting_for, $options) = @_;

	sql("SELECT stride.define_job('$name', ARRAY[$steps]" . ($options ? ", $options)" : ')'));
	return await_wait(start_job($node, $name), $waiting_for);
}

sub await_wait
{
	my ($id, $waiting_for) = @_;

	wait_until($node,
		"SELECT waiting_for = '$waiting_for' FROM stride.progress WHERE job_execution_id = $id AND step_name IS NOT NULL");
	return $id;
}

sub tiny_job_runs
{
	my ($what) = @_;

	return is(final_status($node, sql("SELECT stride.start_next('tiny')")), 'COMPLETED', "a job runs beside $what");
}

sub all_complete
{
	my ($items, @ids) = @_;

	sql('UPDATE gate SET is_paused = false');
	is(join(' ', grep { $_ ne 'COMPLETED' } map { final_status($node, $_) } @ids), '', '... which then complete');
	is(sql('SELECT count(*), count(DISTINCT (job, id)) FROM copied'), "$items|$items", '... with each item done once');
	sql('UPDATE gate SET is_paused = true; TRUNCATE copied');
	return;
}

sql(q{
	CREATE TABLE source AS SELECT generate_series(1, 100) AS id;
	ALTER TABLE source ADD PRIMARY KEY (id);
	CREATE TABLE copied (job text, id int);
	CREATE TABLE gate AS SELECT true AS is_paused;
	CREATE FUNCTION is_open() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN NOT is_paused FROM gate; END';
	GRANT ALL ON source, copied, gate TO PUBLIC;
	SELECT stride.define_job('tiny', ARRAY[stride.tasklet('only', 'SELECT')]);

	-- It pauses after its first chunk.
	CREATE FUNCTION copying(job text, reader jsonb DEFAULT stride.paging_reader('TABLE source', 'id'))
	RETURNS jsonb RETURN stride.chunk('copy', reader, chunk_size => 10,
		writer => stride.sql_writer(format('INSERT INTO copied SELECT %L, id FROM items', job)),
		pause_while => format('SELECT is_paused AND EXISTS (SELECT FROM copied WHERE job = %L) FROM gate', job))});

my @ids = (
	start_idle('not restartable', "copying('a')", 'pause_while', 'restartable => false'),
	start_idle('effects', q{copying('b') || '{"external_effects": true}'}, 'pause_while'),
	start_idle('keyless', "copying('c', stride.cursor_reader('SELECT generate_series(1, 100) AS id'))", 'pause_while'));
tiny_job_runs('paused jobs that would rather keep their processes');
all_complete(300, @ids);

$holder->run('BEGIN; SELECT FROM source WHERE id = 50 FOR UPDATE');
my $lock = 'SELECT FROM source WHERE id = 50 FOR UPDATE';
@ids = map { start_idle("blocked $_", "stride.tasklet('s', 'INSERT INTO copied VALUES ($_, 1); $lock')", 'lock') } 1, 2;
push @ids, start_idle('patient', q{stride.chunk('s', stride.paging_reader('TABLE source', 'id'), lock_timeout => '0',
	writer => stride.sql_writer('INSERT INTO copied SELECT 3, id FROM source JOIN items USING (id) FOR UPDATE OF source'))}, 'lock');
wait_until($node, "SELECT count(*) = 3 FROM pg_locks WHERE waitstart < clock_timestamp() - interval '2 s'");
tiny_job_runs('jobs that are blocked within their transactions');
$holder->run('COMMIT');
all_complete(102, @ids);

$holder->run('BEGIN; LOCK gate');
@ids = (
	(map { start_idle("asking $_", "copying('$_') || '{\"pause_while\": \"SELECT is_open() IS NULL\"}'", 'lock') } 1 .. 3),
	(map { start_idle("deciding $_", "stride.decider('s', 'SELECT is_open()')", 'lock') } 1 .. 3));
tiny_job_runs('conditions and deciders that wait for a table');
$holder->run('COMMIT');
all_complete(300, @ids);

my $retry = "retry => '{22012}', retry_limit => 1, backoff => '6s'";
sql('CREATE SEQUENCE tries_1; CREATE SEQUENCE tries_2; CREATE SEQUENCE tries_3; CREATE SEQUENCE tries_4');
@ids = (
	(map { start_idle("retrying $_", "stride.tasklet('s', 'SELECT 1 / (0 * nextval(''tries_$_''))', $retry)", 'retry') } 1, 2),
	map {
		start_idle("retrying $_", "stride.chunk('s', stride.paging_reader('SELECT id FROM source WHERE id = 1', 'id'),
			stride.sql_writer('SELECT 1 / (0 * nextval(''tries_$_'')) FROM items'), $retry)", 'retry')
	} 3, 4);
tiny_job_runs('jobs that wait to retry');
is(sql('SELECT sum(last_value) FROM pg_sequences WHERE sequencename ~ \'^tries\''), 4, '... before any has tried again');
final_status($node, $_) for @ids;
is( sql("SELECT DISTINCT error_sqlstate, retry_count, ended_at - started_at > '6s' FROM stride.step_executions WHERE job_name ~ '^retrying'"),
	'22012|1|t', '... which keep to their delay and their limit');

sql(q{CREATE TABLE divisor AS SELECT 0 AS n;
	  SELECT stride.define_job('skipping', ARRAY(SELECT stride.chunk(step, stride.paging_reader('TABLE source', 'id'),
		stride.sql_writer(format('INSERT INTO copied SELECT %L, id / n FROM items, divisor', step)), skip_limit => 100, chunk_size => 10,
		pause_while => 'SELECT is_paused AND (SELECT count(*) > 100 FROM copied) FROM gate') FROM unnest('{x, y}'::text[]) step))});
my $skipping = start_job($node, 'skipping');
final_status($node, $skipping);
my $replay = await_wait(sql("UPDATE divisor SET n = 1; SELECT stride.replay_skipped($skipping)"), 'pause_while');

# The newest is another role's, which has fewer processes.
my $temporary = "stride.tasklet('stage', 'CREATE TEMP TABLE kept ()')";
@ids = (
	start_idle('temporary', "$temporary, copying('a'), stride.tasklet('use', 'TABLE kept')", 'pause_while', "params => 'n int DEFAULT 1'"),
	start_idle('advisory', "stride.tasklet('take', 'SELECT pg_advisory_lock(1)'), copying('b')", 'pause_while'));
my $second = start_job($node, 'temporary', '{"n": 2}');
tiny_job_runs('a launch that would tie up the last process');
is(sql("SELECT status FROM stride.job_executions WHERE id = $second"), 'STARTING', '... and waits for its own job');
sql("SELECT stride.stop_job($second)");
wait_until($node, "SELECT pid IS NULL FROM stride.progress WHERE job_execution_id = $replay");

my $other = sql(qq{CREATE ROLE other LOGIN; SET ROLE other;
	SELECT FROM stride.define_job('other', ARRAY[$temporary, copying('c'), stride.tasklet('use', 'TABLE kept')]) \\gset
	SELECT stride.start_job('other')});
await_wait($other, 'pause_while');
tiny_job_runs('paused jobs with session state in every process');
like(
	sql("SELECT job_name, error_sqlstate, error_detail, error_hint FROM stride.job_executions WHERE status = 'FAILED' AND id > $replay"),
	qr/^advisory\|53400\|.*advisory lock.*\|.*max_worker_processes.*\z/,
	'... of which one fails with the reason: the newest of the role that has most');
all_complete(500, $replay, $ids[0], $other, sql("SELECT stride.restart_job($ids[1])"));

$holder->run("BEGIN; $lock");
@ids = map { start_idle("listening $_", "stride.tasklet('s', 'INSERT INTO copied VALUES ($_, 1)', external_effects => true,
	listeners => '{\"before_chunk\": \"$lock\"}')", 'lock') } 1 .. 3;
tiny_job_runs('blocked transactions that cannot be repeated');
is(final_status($node, $ids[2]), 'FAILED', '... of which the newest fails');
$holder->run('COMMIT');
all_complete(3, @ids[ 0, 1 ], sql("SELECT stride.restart_job($ids[2])"));

# With processes to spare, it is the slots that blocked workers can use up.
alter_system($node, max_worker_processes => 16, 'stride.max_workers' => 1);
restart_node($node, 'fast');
$holder = StrideSession->new($node);
$holder->run("BEGIN; $lock");
@ids = map { await_wait(sql("SELECT stride.start_next('blocked $_')"), 'lock') } 1, 2;
tiny_job_runs('twice as many blocked tasklets as there are slots');
$holder->run('COMMIT');
all_complete(2, @ids);

# More paused executions than can be parked, first of one job and then of one role.
my $started = "SELECT count(*) FROM stride.job_executions WHERE status = 'STARTED'";
alter_system($node, max_worker_processes => 8, 'stride.max_workers' => 4);
restart_node($node, 'fast');
sql(q{SELECT stride.define_job('paused ' || n, ARRAY[copying('a') || '{"pause_while": "true"}'], params => 'n int')
	  FROM generate_series(0, 50) n;
	  SELECT stride.start_job('paused 0', jsonb_build_object('n', n)) FROM generate_series(1, 130) n});
wait_until($node, "SELECT ($started) >= 80");
tiny_job_runs('a long queue of one paused job');
sql(q{SELECT stride.start_job('paused ' || n, '{"n": 1}') FROM generate_series(1, 50) n});
wait_until($node, "SELECT ($started) >= 100");
sql(q{SELECT pg_sleep(3); SET ROLE other; SELECT stride.define_job('tiny too', ARRAY[stride.tasklet('only', 'SELECT')])});
is(final_status($node, sql("SET ROLE other; SELECT stride.start_job('tiny too')")),
	'COMPLETED', "a job runs beside a long queue of another role's paused jobs");

done_testing();
