# File jobs that are crashed and stopped give what an undisturbed run gives.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

srand 1;

my $node = new_node('files');
my $directory = PostgreSQL::Test::Utils::tempdir;
my $rows = 20_000;

sub sql
{
	my ($query) = @_;
	return $node->safe_psql('postgres', $query);
}

sub files_of
{
	my ($run) = @_;
	return { map { basename($_) => slurp_file($_) } grep { -f } glob("$directory/$run/* $directory/$run/.*") };
}

sub start_run
{
	my ($job, $run) = @_;

	mkdir "$directory/$run";
	return start_job($node, $job, qq({"run": "$run"}));
}

sub wait_for_steps
{
	my ($job, $run, $condition) = @_;

	wait_until(
		$node, "SELECT $condition FROM stride.step_executions s JOIN stride.job_executions e ON e.id = s.job_execution_id
				WHERE e.job_name = '$job' AND e.params->>'run' = '$run'");
	return;
}

sub crash
{
	$node->stop('immediate');
	$node->start;
	return;
}

sub stop_and_restart
{
	my @running = split /\n/, sql("SELECT id FROM stride.job_executions WHERE status = 'STARTED'");

	sql("SELECT stride.stop_job($_, immediate => true)") for @running;
	is_deeply([ map { final_status($node, $_) } @running ], [qw(STOPPED STOPPED)], 'file jobs stop');
	sql("SELECT stride.restart_job($_)") for @running;
	return;
}

append_to_file("$directory/in.csv",
	join('', "id,note\n", map { $_ % 100 ? qq{$_,"line\n$_,""x"""\n} : "bad $_,\n" } 1 .. $rows));

# Chunks wait at the gate, so that each interruption comes at a chosen stage.
sql(qq{
	CREATE TABLE got (id int, note text);
	CREATE TABLE gate AS SELECT $rows AS open_to;
	CREATE FUNCTION pass(id int) RETURNS int LANGUAGE plpgsql AS \$\$
	BEGIN
		WHILE id > (SELECT open_to FROM gate) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
		RETURN id;
	END \$\$;
	SELECT stride.define_job('load', params => 'run text', steps => ARRAY[stride.chunk('load',
		stride.csv_reader('$directory/in.csv', 'id int, note text'), stride.table_writer('got'),
		processor => 'SELECT pass(item.id) AS id, item.note', workers => 2, chunk_size => 150, skip_limit => $rows / 100)]);
	SELECT stride.define_job('convert', params => 'run text', steps => ARRAY[stride.chunk('convert',
		stride.csv_reader('$directory/in.csv', 'id int, note text'),
		stride.composite_writer(
			stride.csv_writer('$directory/{run}/out.csv', items_per_file => 1234, footer => 'rows,{item_count}'),
			stride.jsonl_writer('$directory/{run}/out.jsonl', header_text => '{}', footer => '{item_count}')),
		processor => 'SELECT pass(item.id) AS id, item.note', chunk_size => 150, skip_limit => $rows / 100)])});

is(final_status($node, start_run('convert', 'clean')), 'COMPLETED', 'an undisturbed run completes');
is(scalar keys %{ files_of('clean') }, 18, 'and makes its files');

sql('UPDATE gate SET open_to = 0');
start_run($_, 'crashed') for qw(load convert);
for my $stage (1 .. 4)
{
	my $reached = $stage * 4000 - 2500 + int rand 1000;

	sql("UPDATE gate SET open_to = $stage * 4000");
	wait_for_steps($_, 'crashed', "sum(read_count) > $reached") for qw(load convert);
	$stage == 2 ? stop_and_restart() : crash();
	is_deeply([ grep { !/^\..*\.partial$/ } keys %{ files_of('crashed') } ], [], "stage $stage: no file looks finished");
}
sql("UPDATE gate SET open_to = $rows");
wait_for_steps($_, 'crashed', "bool_or(e.status = 'COMPLETED')") for qw(load convert);

is_deeply(files_of('crashed'), files_of('clean'), 'the output is byte for byte the same');
is(sql(q{SELECT count(*), count(DISTINCT id), bool_and(note = format(E'line\n%s,"x"', id)) FROM got}),
	'19800|19800|t', 'each record was loaded once');
is( sql("SELECT count(*), count(DISTINCT line_number), bool_and(raw_line = format('bad %s,', (line_number - 1) * 100 / 199))
		 FROM stride.skipped_items WHERE step_name = 'load'"),
	'200|200|t', 'each bad line was listed once, with its number');

# The second writer cannot finish, after the first has given its files their names.
sql('UPDATE gate SET open_to = 1000');
my $id = start_run('convert', 'half');
wait_for_steps('convert', 'half', 'sum(read_count) > 0');
append_to_file("$directory/half/out.jsonl", 'in the way');
sql("UPDATE gate SET open_to = $rows");
is(final_status($node, $id), 'FAILED', 'a step fails while it is naming its files');

# As a crash would leave them: one not yet named, and one with both names.
unlink "$directory/half/out.jsonl";
my ($token) = map { /(\w+\.partial)$/ } glob("$directory/half/.out.jsonl.*");
ok(rename("$directory/half/out.00016.csv", "$directory/half/.out.00016.csv.$token"), 'a name is taken back');
ok(link("$directory/half/out.00017.csv", "$directory/half/.out.00017.csv.$token"), 'a file gets both');
crash();
is(final_status($node, start_run('convert', 'half')), 'COMPLETED', 'the restart finishes the naming');
is_deeply(files_of('half'), files_of('clean'), 'with the same output');

done_testing();
