# What jobs must do on tables whose rows are on other servers, whatever the
# engine.  The schema "plain" has local tables, and "sharded" the engine's.
package ShardedTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(
  new_coordinator
  create_tables
  compare_with_local
  run_unless_refused
  test_sharded_tables
);

my ($coordinator, @servers);
my $jobs = 0;

my $by_id = q{stride.paging_reader('SELECT id, n FROM source', 'id')};
my $add_one = q{stride.sql_writer('UPDATE source s SET n = i.n + 1 FROM items i WHERE s.id = i.id')};
my $to_target = q{stride.table_writer('target')};
my $gate = q{processor => 'SELECT item.* WHERE public.pass_gate(item.id)'};

sub sql
{
	my ($sql) = @_;

	return $coordinator->safe_psql('postgres', $sql);
}

# new_coordinator([the other servers], options of new_node)
sub new_coordinator
{
	my ($others, %options) = @_;

	# So that a crash does lose what was committed asynchronously.
	$coordinator = new_node('coordinator', %options, conf => "wal_writer_delay = 10s\n" . ($options{conf} // ''));
	@servers = ($coordinator, @$others);
	create_tables($coordinator, 'plain');
	sql(slurp_file('lib/sharded.sql'));
	return $coordinator;
}

# create_tables(node, schema)
sub create_tables
{
	my ($node, $schema) = @_;

	$node->safe_psql(
		'postgres', qq{
		CREATE SCHEMA $schema;
		CREATE TABLE $schema.source (id int PRIMARY KEY, amount text, n int CHECK (n >= 0));
		CREATE TABLE $schema.target (id int PRIMARY KEY, n int CHECK (n >= 0))});
	return;
}

sub in_schema
{
	my ($schema, $sql) = @_;

	return sql("SET search_path = $schema, public; $sql");
}

sub launch
{
	my ($schema, $step) = @_;
	my $job = 'job' . ++$jobs;

	in_schema($schema, "SELECT stride.define_job('$job', ARRAY[$step]); SELECT stride.start_job('$job')");
	return $job;
}

# run_on(schema, step): runs the step on refilled tables, and returns its outcome.
sub run_on
{
	my ($schema, $step) = @_;

	return in_schema($schema, "CALL refill(); CALL run($step); SELECT outcome()");
}

# compare_with_local(name, step, the outcome on both kinds of table)
sub compare_with_local
{
	my ($name, $step, $expected) = @_;

	is(run_on('plain', $step), $expected, "$name, on local tables");
	is(run_on('sharded', $step), $expected, $name)
	  or diag sql('SELECT error_message, error_detail, error_hint, error_context FROM last_job');
	is(sql('SELECT differences()'), '0', '... with the same rows and skipped items');
	return;
}

sub test_readers_and_writers
{
	my $copied = 'COMPLETED read=100 write=100 target=101';
	my $added = 'COMPLETED read=100 write=100 added=100 target=1';
	my $shifted = q{processor => 'SELECT item.id + 1000 AS id, item.n'};
	my $some = 'SELECT id + 1000 AS id, n FROM source';

	compare_with_local('a paging reader and a table writer',
		"stride.chunk('s', stride.paging_reader('$some', 'id DESC'), $to_target, chunk_size => 30)", $copied);
	compare_with_local('a processor that only computes',
		"stride.chunk('s', $by_id, $to_target, $shifted, chunk_size => 30)", $copied);
	compare_with_local(
		'a processor that filters, and a key with ties',
		qq{stride.chunk('s', stride.paging_reader('SELECT id, id % 7 AS tie FROM source', 'tie'), $to_target,
			processor => 'SELECT item.id, item.tie AS n WHERE item.id % 2 = 0', chunk_size => 20)},
		'COMPLETED read=100 write=50 filter=50 target=51');
	compare_with_local(
		'a processor that looks rows up',
		qq{stride.chunk('s', $by_id, $to_target, chunk_size => 30,
			processor => 'SELECT s.id, item.id AS n FROM source s WHERE s.id = item.id + 50')},
		'COMPLETED read=100 write=50 filter=50 target=51');
	compare_with_local(
		'a text key',
		qq{stride.chunk('s', stride.paging_reader('SELECT id, n, md5(amount) AS hash FROM source', 'hash, id'),
			$add_one, chunk_size => 30)}, $added);
	compare_with_local(
		'a cursor reader with a key',
		qq{stride.chunk('s', stride.cursor_reader(
			'SELECT id / 10 + 1000 AS id, count(*) AS n FROM source GROUP BY 1', 'id'), $to_target, chunk_size => 4)},
		'COMPLETED read=11 write=11 target=12');
	compare_with_local('a cursor reader without one',
		"stride.chunk('s', stride.cursor_reader('$some ORDER BY 1'), $to_target, chunk_size => 30)", $copied);
	compare_with_local('a materialized cursor reader',
		"stride.chunk('s', stride.cursor_reader('$some', 'id', materialize => true), $to_target, chunk_size => 30)",
		$copied);
	compare_with_local('on_conflict',
		"stride.chunk('s', $by_id, stride.table_writer('target', on_conflict => 'nothing'), chunk_size => 30)",
		'COMPLETED read=100 write=100 target=100');
	compare_with_local('UPDATE FROM items', "stride.chunk('s', $by_id, $add_one, chunk_size => 30)", $added);
	compare_with_local('two workers that insert',
		"stride.chunk('s', $by_id, $to_target, $shifted, chunk_size => 10, workers => 2)", $copied);
	compare_with_local('two workers that update', "stride.chunk('s', $by_id, $add_one, chunk_size => 10, workers => 2)", $added);
	compare_with_local(
		'moving rows',
		qq{stride.chunk('s', stride.paging_reader('SELECT id, n FROM source WHERE id > 40', 'id'),
			stride.composite_writer(stride.sql_writer('INSERT INTO target SELECT id, n FROM items'),
				stride.sql_writer('DELETE FROM source s USING items i WHERE s.id = i.id')), chunk_size => 25)},
		'COMPLETED read=60 write=60 removed=60 target=61');
	return;
}

sub test_errors
{
	compare_with_local(
		'skips in the processor, for a check and for a duplicate',
		qq{stride.chunk('s', stride.paging_reader('SELECT id, amount FROM source', 'id'), $to_target,
			processor => 'SELECT item.id, item.amount::int AS n', chunk_size => 30, skip_limit => 10)},
		'COMPLETED read=100 write=96 process_skip=2 write_skip=2 target=97');
	compare_with_local(
		'skips of items that UPDATE did not apply',
		qq{stride.chunk('s', stride.cursor_reader('SELECT id + 2 AS id, n FROM source', 'id'), $add_one,
			chunk_size => 30, skip_limit => 10)},
		'COMPLETED read=100 write=98 write_skip=2 added=98 target=1');
	compare_with_local(
		'a failed chunk leaves nothing behind',
		qq{stride.chunk('s', stride.paging_reader('SELECT id + 1000 AS id, n FROM source', 'id'), chunk_size => 30,
			writer => stride.composite_writer(stride.sql_writer('UPDATE source SET n = n + 1 WHERE id = 2'),
				$to_target, stride.sql_writer('SELECT 1 / (id - 1070) FROM items')))},
		'FAILED 22012 read=60 write=60 added=2 target=61');
	compare_with_local(
		'nor does a failed tasklet',
		q{stride.tasklet('s', 'UPDATE source SET n = 1 WHERE id = 2; SELECT 1 / count(*) FROM target WHERE id = 2')},
		'FAILED 22012 target=1');
	return;
}

# The conditions leave out few rows, or else the plan would decide how many keys are read.
sub test_dml
{
	my $options = q{key => 'id', chunk_size => 30};

	compare_with_local('a dml step that updates',
		"stride.dml('s', 'UPDATE source SET n = n + 1 WHERE id <> 50', $options, workers => 2)",
		'COMPLETED read=100 write=99 filter=1 added=99 target=1');
	compare_with_local('... skips',
		"stride.dml('s', 'UPDATE source SET n = sign(amount::int)', $options, skip_limit => 10)",
		'COMPLETED read=100 write=97 write_skip=3 added=97 target=1');
	compare_with_local('... inserts',
		"stride.dml('s', 'INSERT INTO target SELECT id, n FROM source WHERE id <> 1', $options)",
		'COMPLETED read=100 write=99 filter=1 target=100');
	is( in_schema(
			'sharded',
			"CALL refill(); CALL stride.run_dml('DELETE FROM source WHERE id <> 50', $options); SELECT outcome()"),
		'COMPLETED read=100 write=99 filter=1 removed=99 target=1',
		'run_dml');
	return;
}

# launch_to_gate(step, SQL to run first): returns the job once its step has read row 51 and waits at the gate.
sub launch_to_gate
{
	my ($step, $setup) = @_;

	in_schema('sharded', "CALL refill(); SELECT setval('gate', 50);" . ($setup // ''));
	my $job = launch('sharded', $step);
	wait_until($coordinator, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep') "
		  . "OR (SELECT status = 'FAILED' FROM last_job)");
	return $job;
}

sub open_gate
{
	sql("SELECT setval('gate', 100)");
	return;
}

sub outcome_of
{
	my ($job) = @_;

	last_execution($coordinator, $job);
	return in_schema('sharded', "SELECT outcome('$job')");
}

# The lock that it waits for may be on any server.
sub has_ended_or_waits
{
	my ($job) = @_;

	return sql("SELECT ended_at IS NOT NULL FROM stride.job_executions WHERE job_name = '$job'") eq 't'
	  || grep { $_->safe_psql('postgres', 'SELECT count(*) FROM pg_locks WHERE NOT granted') > 0 } @servers;
}

sub test_concurrent_change
{
	my $job = launch_to_gate("stride.chunk('s', $by_id, $add_one, $gate, chunk_size => 10)");
	my $rival = launch('sharded', "stride.tasklet('s', 'UPDATE source SET n = n + 1000 WHERE id = 55')");

	usleep(20_000) until has_ended_or_waits($rival);
	open_gate();
	last_execution($coordinator, $rival);
	is(outcome_of($job), 'COMPLETED read=100 write=100 added=1100 target=1',
		'a change made between the read and the write is kept');
	return;
}

# Repeatable read on the coordinator does not protect the rows of another server.
sub test_copy_over_other_table
{
	my $query = 'SELECT id, n FROM plain.source';
	my $copy = q{stride.sql_writer('UPDATE target t SET n = i.n FROM items i WHERE t.id = i.id')};
	my %steps = (
		'a paging reader' => "stride.paging_reader('$query', 'id'), $copy",
		'a cursor reader' => "stride.cursor_reader('$query ORDER BY id'), $copy",
		'a function' =>
		  "stride.paging_reader('$query', 'id'), stride.sql_writer('SELECT public.set_target(id, n) FROM items')");

	sql(q{CREATE FUNCTION set_target(int, int) RETURNS void LANGUAGE plpgsql
		AS 'BEGIN UPDATE target SET n = $2 WHERE id = $1; END'});
	for my $name (sort keys %steps)
	{
		in_schema('plain', 'CALL refill(); UPDATE source SET n = 1');
		my $job = launch_to_gate(
			"stride.chunk('s', $steps{$name}, $gate, chunk_size => 10)",
			'INSERT INTO target SELECT id, 0 FROM generate_series(2, 100) id');
		my $rival = launch('sharded',
			"stride.tasklet('s', 'UPDATE plain.source SET n = 1000 WHERE id = 55; UPDATE target SET n = 1000 WHERE id = 55')");

		usleep(20_000) until has_ended_or_waits($rival);
		open_gate();
		like(last_execution($coordinator, $_), qr/^COMPLETED/, "a copy by $name, or its rival, completes") for $job, $rival;
		is(sql('SELECT count(*), sum(n) FROM sharded.target'), '100|1099', '... and the newer value stays');
	}
	return;
}

# run_unless_refused(step): the outcome, or the message if the step is refused, whether at its definition or its start.
sub run_unless_refused
{
	my ($step) = @_;
	my (undef, $outcome, $error) = $coordinator->psql('postgres',
		"SET search_path = sharded, public; CALL refill(); CALL run($step); SELECT outcome()");

	return $outcome =~ /^COMPLETED/ ? $outcome : $outcome ? sql('SELECT error_message FROM last_job') : $error;
}

sub test_unlockable_sources
{
	my $sums = q{'SELECT 1 AS id, count(*)::int AS n FROM plain.source'};
	my $copy = q{stride.sql_writer('UPDATE target t SET n = i.n FROM items i WHERE t.id = i.id')};
	my $one = q{stride.cursor_reader('SELECT 1 AS id')};
	my %steps = (
		'a sum' => "stride.chunk('s', stride.cursor_reader($sums), $copy",
		'a limit' =>
		  "stride.chunk('s', stride.paging_reader('SELECT id, n + 100 AS n FROM plain.source ORDER BY id LIMIT 1', 'id'), $copy",
		'a function that looks rows up' =>
		  "stride.chunk('s', $one, stride.sql_writer('UPDATE target t SET n = public.count_from(1) FROM items i WHERE t.id = i.id')",
		'a reader that names the target too' => "stride.chunk('s', stride.paging_reader('SELECT id, top AS n FROM
			(SELECT min(id) AS id, max(id) AS top FROM plain.source) s WHERE id IN (SELECT id FROM target)', 'id'), $copy",
		'a lookup' =>
		  "stride.chunk('s', $one, $copy, processor => 'SELECT item.id, count(*)::int AS n FROM plain.source'",
		'a dml step' => q{stride.dml('s', 'UPDATE target SET n = (SELECT count(*) FROM plain.source)', key => 'id'});

	in_schema('plain', 'CALL refill()');
	sql(q{CREATE FUNCTION count_from(int) RETURNS int LANGUAGE plpgsql STABLE
			AS 'BEGIN RETURN (SELECT count(*) FROM plain.source WHERE id >= $1); END';
		CREATE TABLE queue AS SELECT 1 AS id, 100 AS n;
		CREATE FUNCTION take() RETURNS SETOF queue LANGUAGE sql AS 'DELETE FROM queue WHERE id IN (SELECT id FROM queue) RETURNING *'});
	like(run_unless_refused("$steps{'a sum'}, isolation => 'serializable')"), qr/cannot keep the step/, 'a stricter level is no help');
	for my $name (sort keys %steps)
	{
		like(
			run_unless_refused("$steps{$name})"),
			qr/cannot keep the step from overwriting changes to table "target"/,
			"$name is refused, since nothing can lock what it reads");
		is(sql('SELECT n FROM sharded.target'), '7', '... before it writes');
		like(run_unless_refused("$steps{$name}, isolation => 'read committed')"),
			qr/^COMPLETED/, '... but runs if it is given read committed');
		is(sql('SELECT n FROM sharded.target'), '100', '... and then writes');
	}

	%steps = (
		'adding a sum' => qq{stride.chunk('s', stride.cursor_reader($sums),
			stride.sql_writer('UPDATE target t SET n = t.n + i.n - 7 FROM items i WHERE t.id = i.id'))},
		'data to load' => qq{stride.chunk('s',
			stride.cursor_reader('SELECT id, 100 AS n FROM source WHERE id = 1', materialize => true), $copy)},
		'a queue' => "stride.chunk('s', stride.cursor_reader('SELECT * FROM public.take()'), $copy)",
		'a value from the same row' =>
		  q{stride.dml('s', 'UPDATE target SET n = id * 100 WHERE id IN (SELECT id FROM plain.source)', key => 'id')});
	for my $name (sort keys %steps)
	{
		like(run_unless_refused($steps{$name}), qr/^COMPLETED/, "$name needs no lock");
		is(sql('SELECT n FROM sharded.target'), '100', '... and is written');
	}
	return;
}

sub crash_at_gate
{
	my ($step) = @_;
	my $job = launch_to_gate($step);

	restart_node($coordinator, 'immediate');
	open_gate();
	return $job;
}

sub test_crashes
{
	my $job = crash_at_gate("stride.chunk('s', $by_id, $add_one, $gate, chunk_size => 10)");

	like(last_execution($coordinator, $job), qr/^FAILED\|ST011\|.+/, 'a step that writes is held after a crash');
	is(outcome_of($job), 'FAILED ST011 read=50 write=50 added=50 target=1', '... with every commit on record');
	sql('SELECT stride.restart_job(id) FROM last_job WHERE held IS NOT NULL');
	is(outcome_of($job), 'COMPLETED read=100 write=100 added=100 target=1', '... and a restart does the rest once');

	$job = crash_at_gate(
		"stride.tasklet('s', 'UPDATE source SET n = 1 WHERE id = 2; SELECT public.pass_gate(51)')");
	like(last_execution($coordinator, $job), qr/^FAILED\|ST011\|.+/, 'so is one that had not yet committed');

	$job = crash_at_gate("stride.chunk('s', $by_id, $add_one, $gate, chunk_size => 10, external_effects => false)");
	wait_until($coordinator, "SELECT count(*) = 2 FROM stride.job_executions WHERE job_name = '$job'");
	is(outcome_of($job), 'COMPLETED read=100 write=100 added=100 target=1',
		'with external_effects => false it resumes, from its last commit');

	sql('TRUNCATE plain.target');
	$job = crash_at_gate("stride.chunk('s', $by_id, stride.table_writer('plain.target'), $gate, chunk_size => 10)");
	wait_until($coordinator, "SELECT count(*) = 2 FROM stride.job_executions WHERE job_name = '$job'");
	is(outcome_of($job), 'COMPLETED read=100 write=100 target=1', 'a step that only reads from them resumes');
	is(sql('SELECT count(*) FROM plain.target'), '100', '... and writes each row once');
	return;
}

# Needs new_coordinator, and the tables of create_tables in the schema "sharded".
sub test_unseen_writes
{
	sql(q{CREATE FUNCTION set_n(bigint, bigint) RETURNS void LANGUAGE plpgsql
		AS 'BEGIN UPDATE source SET n = $2 WHERE id = $1; END'});
	like(
		run_on(
			'sharded', q{stride.chunk('s', stride.paging_reader('SELECT id, n FROM source', 'id'), chunk_size => 30,
				writer => stride.sql_writer('SELECT public.set_n(id + 30, n + 1) FROM items'))}),
		qr/^FAILED 0A000 target=1$/,
		'a function that may change later rows on another server is refused');
	return;
}

sub test_sharded_tables
{
	test_readers_and_writers();
	test_errors();
	test_dml();
	test_concurrent_change();
	test_copy_over_other_table();
	test_unlockable_sources();
	test_unseen_writes();
	test_crashes();
	return;
}

1;
