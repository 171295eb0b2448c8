# A backfill of a table with a uuid key, full pages and four indexes does each
# row once, whatever becomes of the places where it first saw the rows.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $rows = 20_000;
my $node = new_node('main', conf => "autovacuum = off\ndeadlock_timeout = 100ms");
my $database = 'postgres';

sub sql { my ($sql) = @_; return $node->safe_psql($database, $sql); }

# The backfill adds 1 to n.  The application adds 1000, and counts that in "changes".
sql(q{
	CREATE TABLE t (id uuid PRIMARY KEY, no int, customer int, placed timestamptz, memo text,
					changes int DEFAULT 0, n int DEFAULT 0, spoiled boolean DEFAULT false, CHECK (n = 0 OR NOT spoiled));
	CREATE INDEX ON t (no);
	CREATE INDEX ON t (customer);
	CREATE INDEX ON t (placed);
	CREATE PROCEDURE add_rows(first int, last int) LANGUAGE sql AS $$
		INSERT INTO t SELECT md5(no::text)::uuid, no, no * 31 % 997, timestamptz '2026-01-01' + no * interval '1 s', repeat('m', 60)
		FROM generate_series(first, last) no $$;
	CREATE TABLE hold AS SELECT 0 AS after_rows;
	CREATE VIEW is_held AS SELECT count(*) >= (TABLE hold) AS is_held FROM t WHERE n % 1000 > 0;
	CREATE FUNCTION bytes_in(name regclass, OUT bytes bigint) LANGUAGE plpgsql AS $$
		BEGIN EXECUTE format('SELECT sum(pg_column_size(r.*)) FROM %s r', name) INTO bytes; END $$;
});

my $statement = q{'UPDATE t SET n = n + 1'};
my $holding = q{chunk_size => 400, pause_while => 'TABLE is_held'};

# Each takes options, and gives the query that launches the backfill.
my %ways = (
	run_dml => sub { return 'SELECT stride.start_dml(' . join(', ', $statement, @_) . ')' },
	'a chunk step' => sub {
		my $arguments = join ', ', q{stride.paging_reader('SELECT id, n FROM t')},
		  q{stride.sql_writer('UPDATE t SET n = i.n FROM items i WHERE t.id = i.id')},
		  q{'SELECT item.id, item.n + 1 AS n'}, @_;
		return "SELECT stride.start_next('backfill') FROM stride.define_job('backfill', ARRAY[stride.chunk('s', $arguments)])";
	});

sub refill
{
	sql("SELECT stride.drop_job(name) FROM stride.jobs; UPDATE hold SET after_rows = 1;
		 TRUNCATE t; CALL add_rows(1, $rows); VACUUM ANALYZE t");
	return;
}

my $newest = '(SELECT max(id) FROM stride.job_executions)';

# An interrupted execution is about to be resumed, so it does not count.
my $has_ended = "(SELECT ended_at IS NOT NULL AND (held IS NOT NULL OR error_sqlstate IS DISTINCT FROM 'ST011')
				  FROM stride.job_executions WHERE id = $newest)";

sub run_to
{
	my ($share) = @_;

	sql("UPDATE hold SET after_rows = $rows * $share");
	wait_until($node, "SELECT (TABLE is_held) OR $has_ended", $database);
	return;
}

sub status
{
	wait_until($node, "SELECT $has_ended", $database);
	return sql("SELECT concat_ws(' ', status, error_sqlstate, error_message) FROM stride.job_executions WHERE id = $newest");
}

sub stop
{
	my ($immediate) = @_;

	sql("SELECT stride.stop_job($newest, immediate => $immediate)");
	is(status(), 'STOPPED', '... stops');
	return;
}

sub restart { return sql("SELECT stride.restart_job($newest)"); }

# Lets it end.  Returns its status, and how many of the first rows it did how often.
sub finish
{
	sql("UPDATE hold SET after_rows = 10 * $rows");
	return status() . ': '
	  . sql("SELECT string_agg(format('%s rows %s times', count, times), ', ' ORDER BY times)
			 FROM (SELECT n - 1000 * changes AS times, count(*) FROM t WHERE no <= $rows GROUP BY 1) r");
}

my $all_once = "COMPLETED: $rows rows 1 times";

sub stored_bytes
{
	return sql(q{SELECT coalesce(sum(bytes_in(oid)), 0) FROM pg_class WHERE relnamespace = 'stride'::regnamespace AND relkind = 'r'});
}

sub test_growth
{
	my ($launch) = @_;
	my $size = q{SELECT pg_total_relation_size('t')};
	my $before = sql($size);

	# Polling would hold snapshots, which keep pages from being pruned.
	sql('SELECT (' . $launch->() . ") AS id \\gset\nCALL stride.wait(:id)");
	is(finish(), $all_once, 'undisturbed');
	cmp_ok(sql($size) / $before, '<', 1.3, '... the table and its indexes grow little');
	return;
}

sub restore_from_dump
{
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

	$node->command_ok([ 'pg_dump', '--file', $dump, $database ], '... is dumped');
	sql("SELECT stride.abandon_job($newest); CREATE DATABASE restored");
	$database = 'restored';
	sql("\\i $dump");
	return;
}

sub test_interruptions
{
	my ($launch, $workers) = @_;

	sql($launch->($holding, "workers => $workers"));
	run_to(0.1);
	stop('false');
	restart();
	run_to(0.2);

	# These two come while chunks run.
	sql("UPDATE hold SET after_rows = $rows * 0.3");
	stop('true');
	restart();
	sql("UPDATE hold SET after_rows = $rows * 0.4");
	restart_node($node, 'immediate');
	run_to(0.5);

	sql('VACUUM FULL t');
	run_to(0.6);
	stop('false');
	sql('CLUSTER t USING t_customer_idx');
	restart();
	run_to(0.7);
	stop('false');
	restore_from_dump();
	restart();
	is(finish(), $all_once, "workers => $workers, across stops, a crash, VACUUM FULL, CLUSTER and a restored dump");
	is(sql('SELECT sum(read_count), sum(write_count) FROM stride.step_executions'), "$rows|$rows", '... the counts add up');

	$database = 'postgres';
	sql('DROP DATABASE restored WITH (FORCE)');
	return;
}

sub test_skips
{
	my ($launch) = @_;

	sql('UPDATE t SET spoiled = true WHERE no % 500 = 0; VACUUM FULL t');
	sql($launch->($holding, 'workers => 2', 'skip_limit => 40'));
	run_to(0.5);
	restart_node($node, 'immediate');
	is(finish(), 'COMPLETED: 40 rows 0 times, ' . ($rows - 40) . ' rows 1 times', 'it skips the bad rows');

	sql("UPDATE t SET spoiled = false WHERE spoiled; CLUSTER t USING t_pkey; SELECT stride.replay_skipped($newest)");
	is(finish(), $all_once, '... and a replay finds them elsewhere');
	return;
}

# Between chunks, deleted rows give their places to new ones, and others grow out of their pages.
# Then pgbench changes rows while the chunks run.
sub test_application
{
	my ($launch, $workers) = @_;
	my $script = PostgreSQL::Test::Utils::tempdir() . '/application.sql';

	sql($launch->($holding, "workers => $workers"));
	run_to(0.2);
	sql("DELETE FROM t WHERE no % 10 = 0; VACUUM t; CALL add_rows($rows + 1, $rows + 1000);
		 UPDATE t SET memo = repeat('w', 300), customer = -customer, n = n + 1000, changes = changes + 1 WHERE no % 10 = 1;
		 VACUUM t");

	append_to_file(
		$script, qq{
		\\set no random(1, $rows)
		UPDATE hold SET after_rows = after_rows + 10;
		UPDATE t SET n = n + 1000, changes = changes + 1, memo = memo || 'x' WHERE no = :no;
		DELETE FROM t WHERE no = :no AND no % 10 = 2;
		});
	$node->command_ok([ 'pgbench', '--no-vacuum', '--random-seed=1', '--transactions=1500', '--file', $script, $database ],
		'... the application does not fail');

	like(finish(), qr/^COMPLETED: \d+ rows 1 times$/, "workers => $workers, beside updates, moves and deletes");
	is(sql('SELECT sum(changes) > 3000, max(n % 1000) FROM t'), 't|1', '... none of which is lost');
	return;
}

for my $way (sort keys %ways)
{
	subtest $way => sub {
		for my $test (
			[ \&test_growth ],
			[ \&test_interruptions, 1 ],
			[ \&test_interruptions, 3 ],
			[ \&test_skips ],
			[ \&test_application, 1 ],
			[ \&test_application, 3 ])
		{
			my ($function, @arguments) = @$test;

			refill();
			$function->($ways{$way}, @arguments);
		}
	};
}

# A statement that reads its own target has to decide on its rows first, and store them.
$statement = q{'UPDATE t SET n = n + 1 WHERE id IN (SELECT id FROM t WHERE n = 0)'};

refill();
my $at_rest = stored_bytes();
sql($ways{run_dml}->($holding));
run_to(0.01);
my $at_first = stored_bytes() - $at_rest;
my $store = sql(
	q{SELECT c.oid::regclass FROM pg_class c WHERE relnamespace = 'stride'::regnamespace AND relkind = 'r'
	  ORDER BY bytes_in(c.oid) DESC NULLS LAST LIMIT 1});
cmp_ok($at_first, '<=', 32 * $rows, 'the stored rows take at most 32 bytes each');
run_to(0.8);
cmp_ok(stored_bytes() - $at_rest, '<', $at_first / 2, '... shrink as they are used');
stop('false');
sql("SELECT stride.abandon_job($newest)");
is(sql("SELECT count(*) FROM $store"), 0, '... and go when the instance is abandoned');

# Every write to /dev/full fails as on a full disk.  It stands in for the empty files of that table.
SKIP:
{
	skip 'there is no /dev/full', 4 unless -c '/dev/full';

	refill();
	sql("VACUUM FULL $store");
	my @files = map { $node->data_dir . "/$_" } split /\n/,
	  sql("SELECT pg_relation_filepath(r) FROM pg_class, unnest(ARRAY[oid, reltoastrelid]) r WHERE oid = '$store'::regclass AND r > 0");
	my $digest = q{SELECT md5(string_agg(concat(ctid, xmin, t), '' ORDER BY id)) FROM t};
	my $before = sql($digest);

	$node->stop;
	rename($_, "$_.kept") && symlink('/dev/full', $_) || die "could not replace $_: $!" for @files;
	$node->start;
	sql($ways{run_dml}->());
	like(status(), qr/^FAILED 53100/, 'a full disk fails the step that stores its rows');
	is(sql($digest), $before, '... and the table is untouched');

	$node->stop;
	rename("$_.kept", $_) || die "could not put back $_: $!" for @files;
	$node->start;
	restart();
	is(finish(), $all_once, '... so a restart with room does each row once');
	is(sql("SELECT count(*) FROM $store"), 0, '... and leaves nothing stored');
}

done_testing();
