# Incremental readers beside open transactions, and their marks on other servers.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideSession;
use StrideTest;
use Test::More;

my $node = new_node('late', init => { allows_streaming => 1 }, conf => 'max_prepared_transactions = 2');
my ($writer, $bystander) = map { StrideSession->new($node) } 1 .. 2;

sub sql { return $node->safe_psql('postgres', shift); }

# The jobs' role cannot see other sessions, and has no right to the sequence.
sql(q{CREATE ROLE roller LOGIN;
	  GRANT USAGE ON SCHEMA stride TO roller;
	  CREATE TABLE event (id bigserial PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), given bigint NOT NULL);
	  CREATE TABLE seen (id bigint);
	  GRANT SELECT, INSERT ON event, seen TO roller});

sub start_over
{
	my ($key, $lag) = @_;

	$lag = $lag ? "'$lag'" : 'NULL';
	sql(qq{SELECT stride.drop_job('j', if_exists => true);
		   TRUNCATE event, seen RESTART IDENTITY;
		   INSERT INTO event (given) SELECT generate_series(1, 5);
		   SET ROLE roller;
		   SELECT stride.define_job('j', ARRAY[stride.chunk('s',
			 stride.paging_reader('TABLE event', '$key', incremental => true, lag => $lag),
			 stride.sql_writer('INSERT INTO seen SELECT id FROM items'))])});
	return;
}

sub add_three { return sql('INSERT INTO event (given) SELECT generate_series(11, 13)'); }
sub tick { return sql(q{SET ROLE roller; SELECT stride.start_next('j')}); }
sub seen { return sql(q{SELECT string_agg(id::text, '' ORDER BY id) FROM seen}); }

# What the step has read once it has so many rows, and waits for that.
sub seen_while_waiting
{
	my ($condition, $rows, $role) = @_;

	wait_until($node, "SELECT count(*) >= $rows FROM seen");
	wait_until($node, 'SET ROLE ' . ($role // 'roller') . "; SELECT bool_or($condition) FROM stride.progress");
	return seen();
}

sub seen_at_end
{
	my ($id) = @_;

	return final_status($node, $id) . ' ' . seen();
}

my $by_writer = "waiting_for = 'open transaction' AND blocked_by = $writer->{pid}";
my $insert = 'INSERT INTO event (given) VALUES (6)';

for my $case (
	[ 'id', 'a row', $insert, 'COMMIT', '123456789' ],
	[ 'id', 'an aborted row', $insert, 'ROLLBACK', '12345789' ],
	[ 'id', 'a number', q{SELECT nextval('event_id_seq')}, 'INSERT INTO event VALUES (6, now(), 6); COMMIT', '123456789' ],
	[ 'at', 'a row', $insert, 'COMMIT', '123456789' ],
	[ 'at', 'nothing yet', 'SELECT', "$insert; COMMIT", '123456789' ])
{
	my ($key, $what, $first, $end, $all) = @$case;

	start_over($key);
	$writer->run("BEGIN; $first");
	add_three();
	$bystander->run('BEGIN; SELECT count(*) FROM event');
	my $id = tick();
	is(seen_while_waiting($by_writer, 5), '12345', "by $key, a transaction that has $what delays the later rows, and is named");
	$writer->run($end);
	is(seen_at_end($id), "COMPLETED $all", '... and they are read when it ends');
	$bystander->run('COMMIT');
}

start_over('at');
sql(q{CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.at := now(); RETURN NEW; END';
	  CREATE TRIGGER touch BEFORE UPDATE ON event FOR EACH ROW EXECUTE FUNCTION touch()});
$writer->run('BEGIN; SELECT');
add_three();
my $waiting = tick();
seen_while_waiting($by_writer, 5);
$writer->run('UPDATE event SET given = 0 WHERE id = 2; COMMIT');
is(seen_at_end($waiting), 'COMPLETED 122345678', 'a row that a trigger gives an earlier time than later rows is read again');
is(seen_at_end(tick()), 'COMPLETED 122345678', '... once');
sql('DROP TRIGGER touch ON event');

start_over('id');
$writer->run('BEGIN; UPDATE event SET given = 0 WHERE id = 1');
add_three();
is(seen_at_end(tick()), 'COMPLETED 12345678', 'a writer that has drawn no number delays nothing');
$writer->run('COMMIT');

start_over('at');
$writer->run('SET track_activities = off');
$writer->run('BEGIN; SELECT');
add_three();
my $id = tick();
is(seen_while_waiting($by_writer, 0), '', 'a session that hides its start delays all rows');
$writer->run("$insert; COMMIT; RESET track_activities");
is(seen_at_end($id), 'COMPLETED 123456789', '... and loses none');

start_over('given', '0.3 s');
$writer->run("BEGIN; $insert");
add_three();
$id = tick();
is(seen_while_waiting($by_writer, 0), '', 'after its lag, a key of the application waits for the writers of the table');
$writer->run('COMMIT');
is(seen_at_end($id), 'COMPLETED 123456789', '... however late they commit');

start_over('at');
sql(q{SELECT stride.define_job('two', ARRAY[stride.tasklet('add', 'INSERT INTO event (given) VALUES (6)'),
		stride.chunk('s', stride.paging_reader('SELECT id, at FROM event', 'at', incremental => true),
					 stride.sql_writer('INSERT INTO seen SELECT id FROM items'))])});
sql(q{CALL stride.run_job('two')});
is(seen(), '123456', 'a session that waits for the job delays nothing');

# One instance takes its snapshot before the late commit, and gets to the range once another has seen that commit.
start_over('at');
sql(q{CREATE TABLE gate AS SELECT false AS is_open;
	  SELECT stride.define_job('pair', params => 'slow boolean', steps => ARRAY[stride.chunk('s',
		stride.paging_reader('TABLE event', 'given', incremental => true, lag => '0'),
		stride.sql_writer('INSERT INTO seen SELECT id FROM items'),
		chunk_size => 1, isolation => 'repeatable read', lock_timeout => '0',
		pause_while => 'SELECT NOT params.slow AND NOT is_open AND EXISTS (TABLE seen) FROM gate',
		listeners => jsonb_build_object('before_chunk', 'SELECT pg_advisory_xact_lock(1) WHERE params.slow'))])});
$writer->run("BEGIN; $insert");
add_three();
$bystander->run('SELECT pg_advisory_lock(1)');
$id = start_job($node, 'pair', '{"slow": true}');
seen_while_waiting("waiting_for = 'lock'", 0, 'postgres');
$writer->run('COMMIT');
my $quick = start_job($node, 'pair', '{"slow": false}');
seen_while_waiting("waiting_for = 'pause_while'", 1, 'postgres');
$bystander->run('SELECT pg_advisory_unlock(1)');
is(seen_at_end($id), 'COMPLETED 123456789', 'an old snapshot is not trusted to have the rows that another instance waited for');
sql('UPDATE gate SET is_open = true');
final_status($node, $quick);

for my $key (qw(id at))
{
	start_over($key);
	$writer->run("BEGIN; $insert");
	add_three();
	$id = tick();
	seen_while_waiting($by_writer, 5);
	$writer->run(q{PREPARE TRANSACTION 'late'});

	my $by_prepared = q{waiting_for = (SELECT 'prepared transaction ' || transaction FROM pg_prepared_xacts)};
	is(seen_while_waiting($by_prepared, 5), '12345', "by $key, a transaction still delays them once it is prepared");
	restart_node($node, 'immediate');
	($writer, $bystander) = map { StrideSession->new($node) } 1 .. 2;
	$by_writer = "blocked_by = $writer->{pid}";
	is(seen_while_waiting($by_prepared, 5), '12345', '... and after a crash');
	sql(q{COMMIT PREPARED 'late'});
	wait_until($node, 'SELECT NOT EXISTS (TABLE stride.running)');
	is(seen(), '123456789', '... until it commits');
}

# A run that is half done is dumped, and its server is replaced.
start_over('id');
$writer->run("BEGIN; $insert");
add_three();
$id = tick();
seen_while_waiting($by_writer, 5);
sql("SELECT stride.stop_job($id)");
final_status($node, $id);
$writer->run('COMMIT');
is(sql(q{SELECT value FROM stride.marks WHERE job_name = 'j'}), '5', 'a waiting run can be stopped');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $finish = qq{SELECT stride.abandon_job($id); INSERT INTO event (given) VALUES (0); CALL stride.run_job('j', next => true);
				SELECT count(*), count(DISTINCT id) FROM seen};
sql('CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '--file', $dump, 'postgres' ], 'dump');
$node->safe_psql('restored', slurp_file($dump));
like($node->safe_psql('restored', $finish), qr/10\|10$/, 'the mark survives a dump');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$node->backup('base');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
$node->wait_for_catchup($standby);
$node->stop('immediate');
$standby->promote;
like($standby->safe_psql('postgres', $finish), qr/10\|10$/, 'and a failover');

done_testing();
