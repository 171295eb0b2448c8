# Incremental jobs beside busy writers and routine maintenance: no run fails, and each row is read once.
# STRIDE_FAULTS sets how many times the table is maintained, and STRIDE_SEED in which ways.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $seed = $ENV{STRIDE_SEED} // 1;
my $node = new_node('maintenance', conf => "wal_keep_size = 1GB\ndeadlock_timeout = 200ms");
my $directory = PostgreSQL::Test::Utils::tempdir;
my @keys = qw(id at changed);

srand($seed);

sub sql { return $node->safe_psql('postgres', shift); }

sql(<<'SQL');
CREATE TABLE event (id bigserial, at timestamptz NOT NULL DEFAULT now(), changed timestamptz NOT NULL DEFAULT now(),
	state int NOT NULL DEFAULT 1, note int DEFAULT 0, filler text DEFAULT repeat('x', 300), PRIMARY KEY (id, state))
	PARTITION BY LIST (state);
CREATE TABLE event_1 PARTITION OF event FOR VALUES IN (1) WITH (fillfactor = 80);
CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2);
CREATE INDEX ON event (id);
CREATE INDEX ON event (at);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.changed := now(); RETURN NEW; END';
CREATE TRIGGER touch BEFORE UPDATE OF note ON event FOR EACH ROW EXECUTE FUNCTION touch();
CREATE PROCEDURE add_apart(count int) LANGUAGE plpgsql AS $$
BEGIN
	FOR n IN 1 .. count LOOP
		BEGIN
			INSERT INTO event (note) VALUES (n);
			PERFORM 1 / (n % 7);
		EXCEPTION WHEN division_by_zero THEN
		END;
	END LOOP;
	PERFORM pg_sleep(0.03);
END $$;
CREATE TABLE seen (job text, id bigint, note int, changed timestamptz);
INSERT INTO event (at, changed) SELECT clock_timestamp(), clock_timestamp() FROM generate_series(1, 5000);
SELECT stride.define_job(key, ARRAY[stride.chunk('s',
	stride.paging_reader('SELECT id, note, at, changed FROM event', key, incremental => true),
	stride.sql_writer(format('INSERT INTO seen SELECT %L, id, note, changed FROM items', key)))])
FROM unnest('{id, at, changed}'::text[]) key;
SQL

my $insert = "INSERT INTO event DEFAULT VALUES;\n";
my $row = 'id = (SELECT max(id) - :back FROM event)';
my $nap = "\\sleep :nap ms\n";
my %writers = (
	'quick@10' => $insert,
	'slow@2' => "BEGIN;\n$insert${nap}COMMIT;\n",
	'aborted@2' => "BEGIN;\n${insert}UPDATE event SET state = 3 - state WHERE $row;\n${nap}ROLLBACK;\n",
	'apart@1' => "CALL add_apart(80);\n",
	'hot@10' => "UPDATE event SET filler = repeat('y', 300) WHERE $row;\n",
	'touching@5' => "BEGIN;\nUPDATE event SET note = note + 1 WHERE $row;\n${nap}COMMIT;\n",
	'locking@2' => "BEGIN;\nSELECT FROM event WHERE id > (SELECT max(id) - 20 FROM event) FOR KEY SHARE;\n${nap}COMMIT;\n",
	'moving@5' => "BEGIN;\nUPDATE event SET state = 3 - state WHERE $row;\n${nap}COMMIT;\n");

append_to_file("$directory/" . (s/@.*//r), "\\set back random_zipfian(1, 4000, 1.01)\n\\set nap random(0, 20)\n$writers{$_}")
  for keys %writers;

my @chores = (
	'SELECT', 'VACUUM event', 'VACUUM FREEZE event', 'VACUUM FULL event_1', 'VACUUM FULL event_2', 'CHECKPOINT',
	'CLUSTER event_1 USING event_1_id_idx', 'ANALYZE event',
	'ALTER TABLE event ALTER note SET STATISTICS 20', 'ALTER TABLE event ADD noise_# float DEFAULT random()',
	'DROP TABLE IF EXISTS event_3; CREATE TABLE event_3 PARTITION OF event FOR VALUES IN (3)',
	'BEGIN; ALTER TABLE event DETACH PARTITION event_2; ALTER TABLE event ATTACH PARTITION event_2 FOR VALUES IN (2); COMMIT');

# A maintenance command may lose a deadlock to a writer.
sub maintain
{
	$node->psql('postgres', join(";\n", map { $chores[ rand @chores ] =~ s/#/int(rand(1e6))/er } 0 .. rand 3),
		on_error_stop => 0, stderr => \my $lost);
	return;
}

sub launch { return split /\n/, sql(q{SELECT stride.start_next(name, again => true) FROM stride.jobs}); }
sub await { return wait_until($node, 'SELECT NOT EXISTS (TABLE stride.running)'); }
sub failures { return sql(q{SELECT string_agg(DISTINCT job_name || ': ' || error_message, '; ') FROM stride.job_executions}); }

my $pgbench = IPC::Run::start(
	[ qw(pgbench --no-vacuum --client=4 --time=3600 --rate=400), "--random-seed=$seed",
	  (map { "--file=$directory/$_" } sort keys %writers), $node->connstr('postgres') ],
	'>', \my $report, '2>', \my $complaints);

my $rounds = $ENV{STRIDE_FAULTS} // 40;

# Without a primary key, the rows of each key are counted instead.
for my $round (1 .. $rounds)
{
	wait_until($node, 'ALTER TABLE event DROP CONSTRAINT IF EXISTS event_pkey; SELECT true') if $round == int($rounds / 2) + 1;
	launch();
	maintain();
	await();
	last if failures() ne '';
}
ok($pgbench->pumpable, 'the writers were at work to the end') or diag $complaints;
$pgbench->kill_kill;
wait_until($node, q{SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE query ~ 'event|add_apart' AND pid <> pg_backend_pid())});
is(failures(), '', "no run failed (seed $seed)");
launch();
await();
is(sql("SELECT count(*), sum(id) FROM seen WHERE job = '$_'"), sql('SELECT count(*), sum(id) FROM event'), "each row was read once by $_")
  for qw(id at);
is(sql(q{SELECT count(*) FROM (SELECT id, note, changed FROM event EXCEPT SELECT id, note, changed FROM seen WHERE job = 'changed') missed}),
	0, 'and the last change of each was read');

done_testing();
