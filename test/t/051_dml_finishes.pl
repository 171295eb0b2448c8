# A statement ends, at a cost that follows its work, whatever else goes on.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;

my $node = new_node('main', conf => 'autovacuum = off');

sub sql { my ($text) = @_; return $node->safe_psql('postgres', $text); }

sub messages_of
{
	my ($text) = @_;
	my (undef, undef, $messages) = $node->psql('postgres', $text);

	return $messages;
}

sub last_step
{
	my ($column) = @_;

	return sql("SELECT $column FROM stride.step_executions ORDER BY id DESC LIMIT 1");
}

# Runs a statement, and returns the pages of a table and its indexes that it read.
sub pages_read
{
	my ($table, $arguments) = @_;
	my $pages = "SELECT heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit
		FROM pg_statio_user_tables WHERE relname = '$table'";
	my $quiet = q{SELECT count(*) = 0 FROM pg_stat_activity
		WHERE datname = 'postgres' AND pid <> pg_backend_pid() AND application_name <> 'old'};

	wait_until($node, $quiet);
	my $before = sql($pages);
	sql("CALL stride.run_dml($arguments)");
	wait_until($node, $quiet);
	return sql($pages) - $before;
}

sub fill
{
	my ($table, $rows) = @_;

	sql("CREATE TABLE $table (id int PRIMARY KEY, g int, v int);
		 INSERT INTO $table SELECT n, n::bigint * 7919 % $rows, 0 FROM generate_series(1, $rows) n;
		 VACUUM ANALYZE $table");
	return;
}

# New rows, and a restart.
fill('growing', 100);
sql(q{CREATE FUNCTION grow() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO growing SELECT max(id) + 1, 0, 0 FROM growing; RETURN NULL; END $$;
	  CREATE TRIGGER grow AFTER UPDATE ON growing FOR EACH ROW EXECUTE FUNCTION grow();
	  ALTER TABLE growing ADD CONSTRAINT halt CHECK (v = 0 OR id < 50)});
my $chase = q{CALL stride.run_dml('UPDATE growing SET v = v + 1', chunk_size => 10)};
like(messages_of($chase), qr/violates check constraint "halt"/, "run_dml raises the statement's error");
sql("ALTER TABLE growing DROP CONSTRAINT halt; $chase");
is(sql('SELECT count(*), sum(v), max(id) FILTER (WHERE v = 1) FROM growing'),
	'200|100|100', 'it ends at the key that was last when it began');

# Dead index entries that an old snapshot keeps.
fill('small', 10_000);
fill('large', 40_000);
my $old = $node->background_psql('postgres');
$old->query_safe(q{SET application_name = old; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1});
my ($small, $large) = map { pages_read($_, "'DELETE FROM $_', chunk_size => 100") } qw(small large);
$old->quit;
cmp_ok($large, '<', 5 * $small, 'four times the rows cost four times the pages under an old snapshot');

# An emptied front, and plans that turn generic.
fill('hollow', 100_000);
sql('DELETE FROM hollow WHERE id <= 98000; VACUUM ANALYZE hollow');
cmp_ok(pages_read('hollow', q{'DELETE FROM hollow', chunk_size => 20}),
	'<', 8000, 'no chunk scans the empty pages');

# Conditions that an index serves.
fill('big', 100_000);
sql('CREATE INDEX ON big (g); CREATE INDEX ON big (id) WHERE v = 7; ANALYZE big');
cmp_ok(pages_read('big', q{'UPDATE big SET v = 7 WHERE g < 40 AND 1 / (v + 1) = 1', chunk_size => 5}),
	'<', 1500, 'a selective condition does not walk the table');
is(last_step('read_count, write_count'), '40|40', 'and reads only its rows');
sql(q{ANALYZE big; CALL stride.run_dml('UPDATE big SET v = 0 WHERE v = 7', chunk_size => 5)});
is(last_step('read_count, write_count'), '40|40', 'a partial index is used');
sql(q{CALL stride.run_dml('UPDATE big SET v = 1 WHERE id > 99000 AND g % 2 = 0', workers => 2)});
is(last_step('read_count, write_count'), '500|500', 'as is a condition on the key');
sql(q{CALL stride.run_dml('UPDATE big SET v = 2 WHERE id % 50000 = 0', key => 'id', chunk_size => 10000)});
is(last_step('read_count, write_count, commit_count >= 10'), '100000|2|t',
	'a walk along the key has chunks that are bounded by rows scanned');

# A key with no index.
fill('unordered', 50_000);
sql(q{CALL stride.run_dml('UPDATE unordered SET v = v + 1', key => 'g', chunk_size => 50)});
wait_until($node, q{SELECT n_tup_upd = 50000 FROM pg_stat_user_tables WHERE relname = 'unordered'});
cmp_ok(sql(q{SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'unordered'}),
	'<', 10, 'a key with no index is sorted once');

# A cost that every chunk has, however small it is.
fill('costly', 3000);
sql(q{CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END';
	  CREATE TRIGGER dawdle BEFORE DELETE ON costly EXECUTE FUNCTION dawdle()});
my $slow = sql(q{SELECT stride.start_dml('DELETE FROM costly')});
is(final_status($node, $slow), 'COMPLETED', 'a fixed cost does not shrink chunks to nothing');

# Concurrent changes.
fill('hot', 100);
my $other = $node->background_psql('postgres');
$other->query_safe('BEGIN; UPDATE hot SET v = 10 WHERE id = 50; UPDATE hot SET g = -1 WHERE id = 51');
my $id = sql(q{SELECT stride.start_dml('UPDATE hot SET v = v + 1 WHERE g >= 0', chunk_size => 10)});
wait_until($node, q{SELECT count(*) > 0 FROM pg_locks WHERE NOT granted});
$other->query_safe('COMMIT');
$other->quit;
is(final_status($node, $id), 'COMPLETED', 'it waits for a locked row');
is(sql('SELECT v FROM hot WHERE id IN (50, 51) ORDER BY id'), "11\n0", 'and then sees the new version');

# Foreign keys are reported beforehand.
sql('CREATE TABLE parent (id int PRIMARY KEY, up int REFERENCES parent, v int);
	 CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
	 CREATE TABLE toy (child int REFERENCES child ON DELETE SET NULL);
	 INSERT INTO parent SELECT n, nullif(n - 1, 0) FROM generate_series(1, 30) n');
my $messages = messages_of(q{CALL stride.run_dml('DELETE FROM parent', key => 'id DESC', chunk_size => 4)});
like($messages, qr/also deletes rows of "child".*also changes rows of "toy"/s, 'cascades are reported');
like($messages, qr/"parent" refers to itself/, 'as is a reference to the same table');
is(sql('SELECT count(*) FROM parent'), 0, 'whose hint works');
unlike(messages_of(q{CALL stride.run_dml('UPDATE parent SET v = 1')}), qr/WARNING/,
	'a statement that sets off none is not warned');

done_testing();
