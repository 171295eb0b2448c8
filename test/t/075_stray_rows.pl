# Rows that arrive behind a mark beside open transactions, without their WAL, and on other servers.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideSession;
use StrideTest;
use Test::More;

my $node = new_node('stray', init => { allows_streaming => 1 }, conf => "autovacuum = off\nwal_keep_size = 0");
my $writer = StrideSession->new($node);
my $database = 'postgres';

sub sql { return $node->safe_psql($database, shift); }
sub add { return sql('INSERT INTO event (n) SELECT 1 FROM generate_series(1, 3)'); }
sub launch { return sql(q{SELECT stride.start_next('j')}); }

sub ending
{
	my ($id) = @_;

	$node->poll_query_until($database, "SELECT ended_at IS NOT NULL FROM stride.job_executions WHERE id = $id") or die 'no end';
	return sql("SELECT coalesce(error_message, status::text) FROM stride.job_executions WHERE id = $id");
}

sub tick { return ending(launch()); }

# The rows are wide, so that the WAL is the cheaper way to the changed pages.
sub start_over
{
	my ($options) = @_;

	$options //= 'workers => 1';
	sql(qq{SELECT stride.drop_job('j', if_exists => true);
		   DROP TABLE IF EXISTS event;
		   CREATE TABLE event (id serial, n int, filler text DEFAULT repeat('x', 1900)) PARTITION BY LIST (n);
		   CREATE TABLE event_1 PARTITION OF event FOR VALUES IN (1);
		   CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2);
		   INSERT INTO event (n) SELECT 1 FROM generate_series(1, 2000);
		   SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('SELECT id FROM event', 'id', incremental => true),
			 stride.sql_writer('SELECT FROM items'), $options)])});
	tick() eq 'COMPLETED' or die 'the first run failed';
	return;
}

sub lose_wal
{
	sql(q{SELECT pg_switch_wal(); CHECKPOINT; SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal(); CHECKPOINT});
	return;
}

my $stray = 'INSERT INTO event (id, n) VALUES (7, 2)';
my $noticed = qr/key 7 was inserted behind/;

sub pages_read
{
	wait_until($node, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_stride worker'});
	return sql(q{SELECT heap_blks_read + heap_blks_hit FROM pg_statio_user_tables WHERE relname = 'event_1'});
}

sub pages_of_tick
{
	my $before = pages_read();

	tick();
	return pages_read() - $before;
}

start_over();
sql('CREATE INDEX ON event (id); ANALYZE event');
tick();
cmp_ok(pages_of_tick(), '<', 20, 'a run with nothing new reads few of 500 pages that have not been vacuumed');
sql('VACUUM event');
cmp_ok(pages_of_tick(), '<', 20, '... or that have just been');
lose_wal();
cmp_ok(pages_of_tick(), '<', 20, '... and once they have been, it needs no WAL for that');
sql('UPDATE event SET filler = NULL WHERE id = 1000');
cmp_ok(pages_of_tick(), '<', 50, 'after an update, the index finds the rows to recount');

start_over();
$writer->run('BEGIN; SELECT pg_current_xact_id()');
add();
tick();
sql('CREATE INDEX ON event (n, id) WHERE id > 2000; ANALYZE event');
add();
tick();
add();
cmp_ok(pages_of_tick(), '<', 100, 'new rows need no recount, even beside an open transaction');
add();
$writer->run(q{SELECT stride.set_mark('j', 's', (SELECT max(id) FROM event)); COMMIT});
add();
cmp_ok(pages_of_tick(), '<', 100, '... nor do those that committed while the last listing was under way');

for my $case ([ 'a row', $stray, '' ], [ 'an id', 'SELECT pg_current_xact_id()', "$stray;" ],
	[ 'many subtransactions', join('; ', ('SAVEPOINT s; UPDATE event SET filler = NULL WHERE id = 1') x 70, $stray), '' ])
{
	my ($what, $first, $then) = @$case;

	start_over();
	$writer->run("BEGIN; $first");
	add();
	is(join(' ', map { tick() } 1 .. 3), 'COMPLETED COMPLETED COMPLETED', "runs pass an open transaction that has $what");
	$writer->run("$then COMMIT");
	like(tick(), $noticed, '... and the first after its commit notices the row');
}

# The order of the sessions decides what a snapshot has of their subtransactions.
my $second = StrideSession->new($node);

for my $counts ([ 1, 70 ], [ 70, 1 ])
{
	start_over(q{isolation => 'repeatable read'});
	(($writer, $second)[$_])->run('BEGIN;' . "SAVEPOINT s; UPDATE event SET filler = NULL WHERE id = $_ + 1;" x $counts->[$_]) for 0, 1;
	add();
	is(tick(), 'COMPLETED', "a run passes transactions that have @$counts subtransactions");
	$_->run('ROLLBACK') for $writer, $second;
}

start_over();
$writer->run(q{BEGIN; DO $$BEGIN FOR n IN 1 .. 100000 LOOP
	BEGIN INSERT INTO event (id, n, filler) VALUES (7, 2, ''); EXCEPTION WHEN OTHERS THEN END; END LOOP; END$$});
is(tick() . tick(), 'COMPLETEDCOMPLETED', 'runs pass a transaction that has a subtransaction for each row');
cmp_ok(sql('SELECT length(evidence::text) FROM stride.mark'), '<', 10000, '... and do not store them one by one');
$writer->run('COMMIT');
like(tick(), $noticed, '... and its rows are noticed');

start_over();
$writer->run('BEGIN; INSERT INTO event (n) VALUES (1)');
add();
my $id = launch();
wait_until($node, q{SELECT bool_or(waiting_for = 'open transaction') FROM stride.progress});
$writer->run('COMMIT');
is(ending($id), 'COMPLETED', 'a run waits for a late row');
sql('INSERT INTO event (id, n) VALUES (2002, 2)');
like(tick(), qr/key 2002 was inserted behind/, '... and a row that arrives among its keys afterwards is noticed');
sql('DELETE FROM event WHERE id = 2002');
is(tick(), 'COMPLETED', '... while the late one is no stray');

my $hide = 'UPDATE event SET filler = NULL WHERE id > 2000 OR id < 10; VACUUM event';

start_over();
$writer->run('BEGIN; INSERT INTO event (n) VALUES (1)');
sql(q{SELECT nextval('event_id_seq')});
add();
$id = launch();
wait_until($node, q{SELECT bool_or(waiting_for = 'open transaction') FROM stride.progress});
$writer->run('COMMIT');
ending($id);
sql("INSERT INTO event (id, n) VALUES (2002, 2); $hide");
lose_wal();
like(tick(), qr/key 2002 has arrived behind/, '... and so they are when the traces of both are gone');
sql('DELETE FROM event WHERE id = 2002');
is(tick(), 'COMPLETED', '... which does not make the late one a stray');

start_over();
sql(q{SELECT nextval('event_id_seq')});
add();
tick();
$writer->run('BEGIN; INSERT INTO event (id, n) VALUES (2001, 2)');
is(join(' ', map { tick() } 1 .. 3), 'COMPLETED COMPLETED COMPLETED', 'runs pass an open transaction that has filled a gap');
$writer->run('COMMIT');
sql($hide);
lose_wal();
like(tick(), qr/key 2001 has arrived behind/, '... and its row is noticed when its traces are gone');

start_over();
sql('ALTER TABLE event ADD PRIMARY KEY (id, n)');
add();
$writer->run('BEGIN; INSERT INTO event (n) VALUES (1)');
add();
$id = launch();
wait_until($node, q{SELECT bool_or(waiting_for = 'open transaction' AND done = 3) FROM stride.progress});
sql("INSERT INTO event (id, n) VALUES (2002, 2); $hide");
lose_wal();
$writer->run('COMMIT');
like(ending($id), qr/key 2002 .* behind/, 'so is one among the rows that a run has read before it waits');

# The run takes its snapshot, and then waits for the mark while the row commits.
start_over(q{isolation => 'repeatable read', lock_timeout => '0'});
$writer->run('BEGIN; SELECT FROM stride.mark FOR UPDATE');
$id = launch();
wait_until($node, 'SELECT bool_or(NOT granted) FROM pg_locks');
sql($stray);
$writer->run('COMMIT');
like(ending($id) . tick(), $noticed, 'a row is noticed though it commits after the snapshot of a run');

# Read as text, the number would be the length of a huge value.
sql(q{CREATE TABLE padded (pad int DEFAULT 2000000000, id serial, note text DEFAULT '');
	  INSERT INTO padded SELECT FROM generate_series(1, 9);
	  SELECT stride.define_job('padded', ARRAY[stride.chunk('s', stride.paging_reader('SELECT id FROM padded', 'id', incremental => true),
		stride.sql_writer('SELECT FROM items'))])});
$writer->run(q{BEGIN; SELECT stride.set_mark('padded', 's', 9)});
sql('INSERT INTO padded DEFAULT VALUES');
$writer->run('ALTER TABLE padded ALTER pad TYPE text; COMMIT');
sql('UPDATE padded SET pad = NULL; VACUUM padded');
is(ending(sql(q{SELECT stride.start_next('padded')})), 'COMPLETED', 'rows in the WAL are not read with types that the columns got later');

start_over();
sql("$stray; VACUUM FREEZE event");
lose_wal();
like(tick(), qr/key 7 may have been inserted behind/, 'a row is noticed once its WAL is gone');

start_over();
sql('UPDATE event SET n = 2 WHERE id = 7');
lose_wal();
is(tick(), 'COMPLETED', 'a move is then known by its old version');

my $count_now = 'SELECT pg_stat_force_next_flush()';

start_over();
sql("UPDATE event SET n = 2 WHERE id < 10; $count_now; VACUUM event");
lose_wal();
is(tick(), 'COMPLETED', '... or, after a vacuum, by the count of rows that have left other partitions');
sql("UPDATE event SET n = 2 WHERE id = 10; $stray; $count_now; VACUUM event");
lose_wal();
like(tick(), qr/may have been inserted behind/, '... which explains no more than it counts since the last run');

start_over();
sql("DELETE FROM event WHERE id > 1990; SELECT setval('event_id_seq', 1990); $count_now; VACUUM event");
sql('INSERT INTO event (n) SELECT 1 FROM generate_series(1, 10)');
lose_wal();
like(tick(), qr/key 2000 may have been inserted behind/, '... and none in the partition that they were deleted from');

start_over();
sql('UPDATE event SET n = 2 WHERE id < 10; VACUUM event');
sql(q{CREATE TYPE colour AS ENUM ('red', 'green');
	  CREATE TABLE painted (at timestamptz DEFAULT clock_timestamp(), colour colour, name text, PRIMARY KEY (colour, name));
	  INSERT INTO painted (colour, name) SELECT 'red', generate_series(1, 2000);
	  SELECT stride.define_job('painted', ARRAY[stride.chunk('s', stride.paging_reader('TABLE painted', 'at', incremental => true),
		stride.sql_writer('SELECT FROM items'))]);
	  CALL stride.run_job('painted');
	  INSERT INTO painted SELECT at, 'green', name FROM painted WHERE name = '7'});
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
sql('CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '--rows-per-insert=500', '--file', $dump, 'postgres' ], 'dump');
$database = 'restored';
sql(slurp_file($dump));
is(tick(), 'COMPLETED', 'restored rows are no strays');
sql($stray);
like(tick(), $noticed, '... but later ones are');
like(ending(sql(q{SELECT stride.start_next('painted')})), qr/has arrived behind/, '... and so is one from just before the dump');
sql(q{DELETE FROM painted WHERE colour = 'green'});
is(ending(sql(q{SELECT stride.start_next('painted')})), 'COMPLETED', '... while an enum in the primary key makes no row seem new');

$database = 'postgres';
my $standby = PostgreSQL::Test::Cluster->new('standby');
$node->backup('base');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
start_over();
sql('UPDATE event SET n = 2 WHERE id < 10; VACUUM event');
$node->wait_for_catchup($standby);
$node->stop('immediate');
($node = $standby)->promote;
is(tick(), 'COMPLETED', 'nor are rows that moved before a failover');
sql($stray);
restart_node($node, 'immediate');
like(tick(), qr/key 7 (was|may have been) inserted behind/, 'a row is noticed after a crash');

done_testing();
