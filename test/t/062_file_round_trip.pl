# Random tables, written and read back through each format, compression and
# encoding while the server crashes, equal the original.  FUZZ_SEED and
# FUZZ_ROUNDS choose a longer run.
use strict;
use warnings FATAL => 'all';

use List::Util qw(shuffle);
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $first_seed = $ENV{FUZZ_SEED} // 1;
my $rounds = $ENV{FUZZ_ROUNDS} // 1;
my $rows = 400;

my $node = new_node('round_trip');
my $directory = PostgreSQL::Test::Utils::tempdir;

my %values = (
	'text' => 'any_text()',
	'varchar(9)' => 'left(any_text(), 9)',
	'char(3)' => 'left(any_text(), 3)',
	'int' => '(random() * 4e9 - 2e9)::int',
	'bigint' => 'one_of(ARRAY[-9223372036854775808, 9223372036854775807, 0, -1, 1000, 123456789012345678])',
	'numeric' => q{one_of(ARRAY[round((random() * 2e9 - 1e9)::numeric, (random() * 12)::int), 0.00, 1.000, -0.0001, 'NaN', 1e40])},
	'numeric(8,2)' => 'random() * 1000 - 500',
	'float8' => q{one_of(ARRAY[random() * 10 ^ (random() * 600 - 300), '-0', 'NaN', '-Infinity', 0.1])},
	'boolean' => 'random() < 0.5',
	'date' => q{one_of(ARRAY[date '2000-01-01' + (random() * 2e6 - 1e6)::int, '12345-01-01', 'infinity'])},
	'timestamp' => q{timestamp '2000-01-01' + (random() * 2e6 - 1e6) * interval '1 day'},
	'timestamptz' => q{timestamptz '2000-01-01 UTC' + (random() * 1e5 - 5e4) * interval '1 day'},
	'time' => q{time '00:00' + random() * interval '1 day'},
	'interval' => 'make_interval(0, (random() * 40 - 20)::int, 0, (random() * 4 - 2)::int, secs => random() * 1e5 - 5e4)',
	'bytea' => q{convert_to(any_text(), 'UTF8')},
	'jsonb' => 'any_json()',
	'json' => 'any_json()::json',
	'text[]' => q{one_of(ARRAY[ARRAY[any_text(), NULL]::text, ARRAY[ARRAY[any_text()], ARRAY['NULL']]::text, '{}', '[0:0]={a}'])::text[]},
	'jsonb[]' => 'ARRAY[any_json(), NULL]',
	'tstzrange' => q{tstzrange(timestamptz '2000-01-01 UTC' + random() * interval '9999 days', NULL)},
	'entry' => q{ROW(any_text(), any_json(), ARRAY[date '2026-04-03'])::entry});

sub sql
{
	my ($query) = @_;
	return $node->safe_psql('postgres', $query);
}

sub pick
{
	my (@choices) = @_;
	return $choices[ rand @choices ];
}

# Each chunk passes the gate, so that a crash comes while every job has work left.
sql(<<'END_SQL');
CREATE TYPE entry AS (label text, doc jsonb, days date[]);
CREATE FUNCTION one_of(choices anyarray) RETURNS anyelement LANGUAGE sql
	AS 'SELECT choices[1 + floor(random() * cardinality(choices))]';
CREATE FUNCTION any_text() RETURNS text LANGUAGE sql AS $$
	SELECT coalesce(string_agg(one_of(ARRAY[' ', E'\t', E'\n', E'\r', '"', '''', ',', ';', '\', '\N', '\.', '=', '+', '-', '@',
											'1', '.', 'a', 'é', '½', 'sep=', 'null', '{', ')']), ''), '')
	FROM generate_series(1, (random() ^ 2 * 6)::int) $$;
CREATE FUNCTION any_json() RETURNS jsonb LANGUAGE sql AS $$
	SELECT one_of(ARRAY['null', '1.50', '[1, [null]]', to_jsonb(any_text()), jsonb_build_object(any_text(), any_text())]) $$;
CREATE TABLE gate (chunks int);
INSERT INTO gate VALUES (0);
CREATE FUNCTION pass_gate() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	done int := coalesce(stride.context_get('chunks')::text, '0');
BEGIN
	WHILE done >= (SELECT chunks FROM gate) LOOP
		PERFORM pg_sleep(0.01);
	END LOOP;
	PERFORM stride.context_set('chunks', done + 1);
END $$;
END_SQL

# Launches two jobs, crashes the server when they are some way in, and lets them finish.
sub run_with_crash
{
	my (@launches) = @_;
	my $chunks = 1 + int rand 5;
	my $settings = "SET DateStyle = '@{[ pick('SQL, DMY', 'German', 'Postgres, MDY') ]}'; SET IntervalStyle = sql_standard;
					SET TimeZone = '@{[ pick('Asia/Kolkata', 'America/St_Johns') ]}';";

	sql("UPDATE gate SET chunks = $chunks");
	my $first = (split /\n/, sql($settings . join(';', @launches)))[0];
	wait_until($node,
		"SELECT sum(commit_count) >= @{[ @launches * $chunks - int rand 2 ]} FROM stride.step_executions WHERE job_execution_id >= $first");
	$node->stop('immediate');
	$node->start;
	sql("UPDATE gate SET chunks = $rows; SELECT stride.resume()");
	wait_until($node,
		"SELECT bool_and(status = 'COMPLETED' OR resumed_by IS NOT NULL OR status = 'FAILED' AND error_sqlstate <> 'ST011')
		 FROM stride.job_executions WHERE id >= $first");
	return sql("SELECT error_message, error_context FROM stride.job_executions
				WHERE id >= $first AND status <> 'COMPLETED' AND resumed_by IS NULL");
}

sub create_original
{
	my ($table) = @_;
	my @types = rand() < 0.3 ? map { 'text' } 0 .. rand 2 : (shuffle sort keys %values)[ 0 .. rand 12 ];
	my @names = shuffle(map({ "c$_" } 1 .. 8), '=a', ' b ', 'x,""y', "'\@", 'é', 'long' x 15);
	my $columns = join(', ', map { qq{"$names[$_]" $types[$_]} } 0 .. $#types);
	my $row = join(', ', map { "CASE WHEN random() < 0.75 THEN $values{$_} END" } @types);

	sql("SELECT setseed(@{[ rand ]}); CREATE TABLE $table ($columns); CREATE TABLE ${table}_back ($columns);
		 INSERT INTO $table SELECT $row FROM generate_series(1, $rows)");
	return;
}

my $step_options = q{chunk_size => 50, listeners => '{"before_chunk": "SELECT pass_gate()"}'};

for my $seed ($first_seed .. $first_seed + $rounds - 1)
{
	srand $seed;
	my @encodings = shuffle(qw(UTF-8 UTF-16 UTF-32BE cp1252 cp850 IBM037));

	for my $compression ('', '.gz', '.zst')
	{
		my (@exports, @loads, @tables);

		for my $format (qw(csv jsonl))
		{
			my $table = "t${seed}_$format" . $compression =~ s/\./_/r;
			my $options = "encoding => '@{[ pop @encodings ]}'";
			my $dialect = $format eq 'csv' ? pick('', '', q{, escape => '\', delimiter => '|'}, q{, null_text => 'a'}) : '';
			my $per_file = pick('NULL', 130);

			create_original($table);
			sql("SELECT stride.define_job('$table', ARRAY[stride.chunk('export', stride.cursor_reader('TABLE $table'),
					stride.${format}_writer('$directory/$table.$format$compression', items_per_file => $per_file, $options$dialect),
					$step_options)])");
			push @exports, "SELECT stride.start_job('$table')";
			push @loads, "SELECT stride.start_load('${table}_back', '$directory/$table*.$format$compression', $options$dialect, $step_options)";
			push @tables, $table;
		}
		is(run_with_crash(@exports), '', "seed $seed: @tables are written");
		is(run_with_crash(@loads), '', "seed $seed: and loaded");
		is( sql("(SELECT t::text FROM $_ t EXCEPT ALL SELECT t::text FROM ${_}_back t) UNION ALL
				 (SELECT t::text FROM ${_}_back t EXCEPT ALL SELECT t::text FROM $_ t) LIMIT 3"),
			'', "seed $seed: $_ is unchanged") for @tables;
	}
}
is_deeply([ glob("$directory/.[!.]*") ], [], 'no hidden file is left');

done_testing();
