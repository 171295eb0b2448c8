# Generated statements on generated tables: run in chunks, by 1 to 4 workers
# that are killed at random, each must do what it does whole, or be refused.
#
# STRIDE_SEED and STRIDE_CASES choose other cases, and more.
use strict;
use warnings FATAL => 'all';

use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

my $seed = $ENV{STRIDE_SEED} // 1;
my $cases = $ENV{STRIDE_CASES} // 108;
my $rows = 300;
my $node = new_node('main', conf => 'deadlock_timeout = 20ms');

srand($seed);

sub pick { my @choices = @_; return $choices[ rand @choices ]; }

# The type of a key, and its value for the number "n".
my @key_types = (
	[ 'integer', 'n' ],
	[ 'bigint', 'n::bigint * n * n * n * n - 1000' ],
	[ 'text', 'md5(n::text)' ],
	[ 'varchar(40)', q{'it''s ' || n} ],
	[ 'uuid', 'md5(n::text)::uuid' ],
	[ 'numeric', 'n / 8.0' ],
	[ 'timestamptz', q{timestamptz '2027-01-01' + n * interval '1 microsecond'} ]);

# "t" is what most statements range over.  "s" has none, one or several rows
# for a row of "t", and "g" has ties and nulls.  "bag" has no key, and equal rows.
sub generate_tables
{
	my ($type, $value) = @{ pick(@key_types, grep { $_->[0] eq 'uuid' } @key_types) };
	my $key = pick('"Id"', '"Id"', 'region, "Id"', '"Id", region');
	my $partitioned = rand() < 0.3;
	my $salt = int rand 1000;
	my $sql = qq{CREATE TABLE t (junk int, "Id" $type, region int NOT NULL, g int, v int, w int, PRIMARY KEY ($key))}
	  . ($partitioned ? ' PARTITION BY HASH ("Id");' : ';')
	  . 'ALTER TABLE t DROP junk;';

	$sql .= "CREATE TABLE t$_ PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER $_);"
	  for $partitioned ? (0 .. 2) : ();
	$sql .= pick('', 'CREATE INDEX ON t (g);', 'CREATE INDEX ON t (v); CREATE INDEX ON t (g, w);');
	return $sql . qq{
		CREATE TABLE s (id int PRIMARY KEY, ref $type, g int, v int);
		CREATE TABLE one (ref $type PRIMARY KEY, v int);
		CREATE TABLE log (ref $type, g int, v bigint);
		CREATE TABLE total (g int UNIQUE, v bigint);
		CREATE TABLE bag (g int, v int) ${\ ($partitioned ? 'PARTITION BY LIST (g);
			CREATE TABLE bag0 PARTITION OF bag FOR VALUES IN (1, 2, 3, NULL); CREATE TABLE bag1 PARTITION OF bag DEFAULT' : '')};
		CREATE VIEW tv AS SELECT * FROM t WHERE region <> 1;
		INSERT INTO t SELECT $value, n % 4, nullif(abs(hashint4(n + $salt)) % 23, 0), n * 7 % 100, nullif(n % 5, 0)
			FROM generate_series(1, $rows) n ORDER BY hashint4(n);
		INSERT INTO s SELECT i, $value, i % 29, i % 50
			FROM generate_series(1, $rows) i, LATERAL (SELECT abs(hashint4(i + $salt)) % ($rows + 50) + 1) x (n);
		INSERT INTO one SELECT $value, n FROM generate_series(1, $rows + 60, 2) n;
		INSERT INTO bag SELECT g, w FROM t;
		CREATE FUNCTION rows_of_t() RETURNS SETOF t STABLE LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE t; END';
		INSERT INTO total SELECT n, 1 FROM generate_series(1, 40, 3) n;
		} . pick('', 'ANALYZE t, s, one;');
}

sub condition
{
	my ($t) = @_;
	my $one = sub {
		pick("$t.v > 30", "$t.v = 14", "$t.g IS NULL", "$t.w <> 2", "$t.region IN (0, 3)", 'true',
			"$t.g BETWEEN 3 AND 5", "$t.\"Id\" IN (SELECT ref FROM one)",
			"NOT EXISTS (SELECT FROM s s2 WHERE s2.ref = $t.\"Id\")", "$t.v > (SELECT avg(v) FROM s)");
	};

	return pick($one->(), $one->(), $one->() . ' OR ' . $one->(), $one->() . ' AND ' . $one->());
}

# A statement, and options of which one is taken.  {a|b} is a choice, and <t>
# a condition on "t".
my @statements = (
	[ 'UPDATE t SET v = v + 1 WHERE <t>', '', "key => 'g'", "key => 'g DESC, w'", "key => 'v'" ],
	[ 'UPDATE t AS x SET g = g + 3, v = -v WHERE <x> -- note', '', "key => 'w NULLS FIRST'", "key => 'g'" ],
	['UPDATE tv SET v = v * 2 WHERE <tv>;'],
	[ 'UPDATE t SET v = t.v + one.v FROM one WHERE ref = "Id" AND (<t>)', '', "over => 'one'" ],
	[ 'UPDATE t SET v = t.v + 1 FROM s WHERE {s.ref = "Id"|s.g = t.g|s.v = t.v}', '', "over => 's'" ],
	['UPDATE t SET v = v - (SELECT {min(v) FROM t|count(*) FROM s WHERE s.g = t.g})'],
	[ 'DELETE FROM t WHERE <t>', '', "key => 'w DESC NULLS LAST, g'" ],
	[ 'DELETE FROM t USING s WHERE s.ref = t."Id" AND 30 > s.v', '', "over => 's'" ],
	['INSERT INTO log SELECT "Id", g, v FROM {t|tv t} WHERE <t> {|ORDER BY v|ORDER BY "Id" LIMIT 40}'],
	[
		'INSERT INTO log SELECT "Id", s.g, t.v FROM t {|LEFT|RIGHT|FULL} JOIN s ON ref = "Id"',
		'', "over => 's'", "over => 't'"
	],
	['INSERT INTO log (g, v) SELECT g, id FROM (t JOIN s USING (g, v)) j'],
	[
		'INSERT INTO log (g, v) SELECT g, sum(v) FROM t GROUP BY {g|ROLLUP (g)|g, w}',
		'', "key => 'g'", "key => 'g'"
	],
	[
		'INSERT INTO log (g, v) SELECT DISTINCT {g, w FROM t|ON (g) g, v FROM t ORDER BY g, v}',
		'', "key => 'g'", "key => 'w'"
	],
	[ 'INSERT INTO log SELECT "Id", g, rank() OVER ({|PARTITION BY g} ORDER BY v) FROM t', '', "key => 'g'" ],
	['INSERT INTO log (g) SELECT g FROM t {UNION ALL|UNION|EXCEPT} SELECT g FROM s'],
	['WITH c AS (SELECT * FROM t WHERE <t>) INSERT INTO log SELECT a."Id", a.g, a.v FROM c a {|JOIN c b USING (v)}'],
	['WITH m AS ({DELETE FROM t|UPDATE t SET v = v + 5} WHERE <t> RETURNING *) INSERT INTO log SELECT "Id", g, v FROM m'],
	['INSERT INTO one SELECT {"Id", v FROM t|ref, v FROM s} ON CONFLICT (ref) DO UPDATE SET v = one.v + excluded.v'],
	['INSERT INTO one SELECT ref, v FROM s ORDER BY id {|DESC} ON CONFLICT DO NOTHING'],
	[
		'MERGE INTO one USING t ON ref = "Id" WHEN MATCHED AND t.v > 70 THEN DELETE
		 WHEN MATCHED THEN UPDATE SET v = one.v + t.v WHEN NOT MATCHED THEN INSERT VALUES ("Id", t.v)'
	],
	[
		'MERGE INTO log USING s ON log.g = s.g WHEN MATCHED THEN DELETE
		 WHEN NOT MATCHED THEN INSERT (g, v) VALUES (s.g {|+ 1}, s.v)'
	],
	[
		'MERGE INTO total USING {(SELECT g, sum(v) v FROM t GROUP BY g)|t} x ON x.g = total.g
		 WHEN MATCHED THEN UPDATE SET v = total.v + x.v WHEN NOT MATCHED THEN INSERT VALUES (x.g, x.v)'
	],

	# They read their own target.
	['DELETE FROM t a USING t b WHERE a.g = b.g AND a."Id" > b."Id" AND (<b>)'],
	['DELETE FROM t WHERE "Id" {|NOT} IN (SELECT DISTINCT ON (g, w) "Id" FROM t x WHERE <x> ORDER BY g, w, "Id")'],
	['{DELETE FROM t|UPDATE t SET v = v + 7} WHERE {|NOT} EXISTS (SELECT FROM t x WHERE x.g = t.g AND x.v > t.v + 20)'],
	['{DELETE FROM t|UPDATE t SET v = -v} WHERE "Id" IN (SELECT "Id" FROM t x WHERE <x> ORDER BY v DESC, "Id" LIMIT 90)'],
	[
		'UPDATE t SET v = r.x FROM (SELECT "Id", {row_number()|sum(v)|lag(v)} OVER ({|PARTITION BY g} ORDER BY v, "Id") x FROM t) r
		 WHERE r."Id" = t."Id" AND (<t>)'
	],
	['UPDATE t SET v = t.v + x.v FROM (SELECT g, max(v) v FROM {t|tv|rows_of_t()} GROUP BY g) x WHERE x.g = t.g'],
	['UPDATE t SET v = (SELECT count(*) FROM t x WHERE x.v <= t.v) WHERE v > (SELECT avg(v) FROM t)'],
	['INSERT INTO t SELECT "Id", region + 4, g, v, w FROM t WHERE <t> ON CONFLICT DO NOTHING'],
	['INSERT INTO one SELECT "Id", v FROM t WHERE NOT EXISTS (SELECT FROM one WHERE ref = "Id" {|OR one.v = t.v})'],

	# They change the primary key, and may move rows to another partition.
	['UPDATE t SET region = region + 4, v = v + 1 WHERE <t>'],

	# The source or the target has no key.
	['DELETE FROM bag WHERE {v > 2|g IS NULL|g IN (SELECT g FROM total)|v < (SELECT avg(v) FROM bag)}'],
	['UPDATE bag SET {v = v + 1|g = g + 1} WHERE v <> 3'],
	['INSERT INTO {log (g, v)|bag} SELECT g, v FROM bag {|WHERE v > 1|ORDER BY g, v LIMIT 100}'],
	['INSERT INTO log (g, v) SELECT {g, count(*) FROM bag GROUP BY g|DISTINCT g, v FROM bag|g + v, sum(v) FROM bag GROUP BY 1}'],

	# The rows come from a function, a list or a set operation.
	['INSERT INTO log (g, v) SELECT {n % 7, n FROM generate_series(1, 200) n|g, v FROM rows_of_t()|g, generate_series(1, w) FROM t}'],
	['INSERT INTO log (g, v) {VALUES (1, 2), (1, 2), (3, NULL)|TABLE bag INTERSECT ALL SELECT g, w FROM tv|TABLE bag UNION TABLE total}']
);

sub generate_statement
{
	my ($template, @options) = @_;

	$template =~ s/\{(.*?)\}/pick(split m{\|}, $1, -1)/ge;
	$template =~ s/<(\w+)>/condition($1)/ge;
	return ($template, pick(@options));
}

# Returns the output, and the SQLSTATE and message of any error.
sub run_in
{
	my ($schema, $sql) = @_;
	my (undef, $output, $error) =
	  $node->psql('postgres', "\\set VERBOSITY verbose\nSET search_path = $schema;\n$sql");

	return ($output, $error =~ /ERROR:  (\w{5}.*)/ ? $1 : '');
}

sub contents
{
	my ($schema) = @_;
	my $digest = q{count(*), md5(string_agg(r::text, '' ORDER BY r::text))};

	return $node->safe_psql('postgres', join(';', map { "SELECT '$_', $digest FROM $schema.$_ r" } qw(t one log total bag)));
}

# Returns the status of the instance, once no execution of it runs.
sub interrupt
{
	my ($id) = @_;
	my $chance = rand;
	my $status = "SELECT i.status FROM stride.job_instances i
		JOIN stride.job_executions e ON e.instance_id = i.id WHERE e.id = $id";

	usleep(rand 100_000);
	if ($chance < 0.06)
	{
		$node->stop('immediate');
		$node->start;
	}
	else
	{
		run_in('public',
			$chance < 0.4
			? "SELECT stride.stop_job($id, immediate => true)"
			: "SELECT pg_terminate_backend(pid) FROM stride.worker_activity() WHERE job_execution_id = $id LIMIT 1");
	}
	wait_until($node, "SELECT ($status) IN ('COMPLETED', 'FAILED', 'STOPPED')");
	return $node->safe_psql('postgres', $status);
}

my %seen = (refused => 0, completed => 0, failed => 0);

for my $case (1 .. $cases)
{
	my ($statement, $choice) = generate_statement(@{ $statements[ $case % @statements ] });
	my $tables = generate_tables();
	my $arguments = join(', ', "\$sql\$$statement\$sql\$", $choice || ());
	my ($first, $second) =
	  map { "$arguments, workers => " . pick(1 .. 4) . ', chunk_size => ' . pick(3, 7, 20, 64) } 1 .. 2;
	my $name = "seed $seed, case $case: $arguments" =~ s/\s+/ /gr;
	my ($whole, $split) = ("whole$case", "split$case");

	$node->safe_psql('postgres', join('', map { "CREATE SCHEMA $_; SET search_path = $_; $tables" } $whole, $split));
	my (undef, $expected_error) = run_in($whole, $statement);
	my ($id, $error) = run_in($split, "SELECT stride.start_dml($first, max_rows_per_second => 1500)");

	(undef, $error) = run_in($split, "CALL stride.run_dml($second)")
	  if $error eq '' && interrupt($id) ne 'COMPLETED';

	if ($error =~ /^0A000: /)
	{
		$seen{refused}++;
		note "$name\n  $error";
	}
	elsif ($expected_error ne '')
	{
		# It may both update a row twice and insert one twice; the order of rows decides which shows.
		$seen{failed}++;
		like("$expected_error\n$error", qr/\A(?:21000|23505).*\n(?:21000|23505)/, "fails alike; $name");
	}
	else
	{
		$seen{completed}++;
		is($error . contents($split), contents($whole), $name) or diag $tables;
	}
	$node->safe_psql('postgres', "DROP SCHEMA $whole, $split CASCADE");
}

$seen{resumed} = $node->safe_psql('postgres', q{
	SELECT count(*) FROM (SELECT FROM stride.step_executions WHERE read_count > 0
						  GROUP BY job_name HAVING count(*) > 1) resumed});
note explain \%seen;
cmp_ok($seen{completed}, '>', $cases * 0.75, 'most statements run');
cmp_ok($seen{resumed}, '>', 0, 'some were interrupted half way');

done_testing();
