# The tables and jobs that the model test draws.
#
# Rows of "src" are numbered by "no", which determines their primary key.  They
# come in families, each with one row of "parent", and no job's work on a row
# reaches beyond its family.  "at" is a key that moves.
package Model::Jobs;

use strict;
use warnings FATAL => 'all';

use Digest::MD5 qw(md5_hex);
use Exporter 'import';

our @EXPORT = qw(pick chance draw_job effect_of key_of family_of first_rows insert_sql tables_sql step_arguments);

my $FAMILIES = 10;

sub pick { my @choices = @_; return $choices[ rand @choices ]; }
sub chance { my ($share) = @_; return rand() < $share; }

# The type of the primary key, and its value for the number NO.
my %keys = (
	serial => [ 'bigint', '(NO)::bigint' ],
	scattered => [ 'bigint', '(NO)::bigint * 3571 % 10007' ],
	uuid => [ 'uuid', 'md5((NO)::text)::uuid' ]);

sub key_of
{
	my ($job, $no) = @_;

	return $keys{ $job->{key_type} }[1] =~ s/NO/$no/r;
}

# Row 72 is the third of family 7.  A reload may add 200, and a clone adds 1000.
sub family_of { my ($no) = @_; return int($no % 200 / 10); }

sub first_rows
{
	return map { ($_ * 10, $_ * 10 + 1) } 1 .. $FAMILIES;
}

sub add_to_dst
{
	my ($cells, $no) = @_;

	$cells->{"dst $no"} = join ',', sort { $a <=> $b } $cells->{"n $no"}, split /,/, $cells->{"dst $no"} // '';
	return;
}

sub remove
{
	my ($cells, $no) = @_;

	delete @$cells{ "n $no", "active $no" };
	return;
}

my $update_src = 'UPDATE src s SET n = i.v <assign> FROM items i WHERE s.id = i.target';
my $delete_src = 'DELETE FROM src s USING items i WHERE s.id = i.id';
my $insert_dst = 'INSERT INTO dst (no, family, n) SELECT no, family, n FROM items';
my $as_dst = 'SELECT item.no, item.family, item.n';
my $spoil_dst = 'dst ADD CHECK (no <> 31)';
my %copying = (
	spoil => $spoil_dst,
	chunk => {
		'table writer' => [ '*', $as_dst, "stride.table_writer('dst')" ],
		'sql writer' => [ '*', undef, $insert_dst ]
	},
	dml => { statement => 'INSERT INTO dst (no, family, n) SELECT no, family, n FROM src WHERE active <gate>' });

# What a job does to each row that is active.
#
#   apply    the same for the oracle
#   chunk    by where the read is: the reader's columns, the processor, and the writers
#   dml      statements
#   writes   the tables that it changes
#   spoil    a constraint that only its work on row 31 breaks
#   second   only the second row of a family qualifies
#   keeps_tables  its tables are never reloaded
#   quiet    the result is defined only while no other session changes the rows
my %effects = (
	update => {
		writes => 'src',
		spoil => 'src ADD CHECK (no <> 31 OR n % 5 = 1)',
		apply => sub { my ($cells, $no) = @_; $cells->{"n $no"} = $cells->{"n $no"} * 2 + 1 },
		chunk => {
			reader => [ '*, id AS target, n * 2 + 1 AS v', undef, $update_src ],
			item => [ '*', 'SELECT item.id AS target, item.n * 2 + 1 AS v', $update_src ],
			processor => [ 'id, at, no', 'SELECT id AS target, n * 2 + 1 AS v FROM src WHERE id = item.id', $update_src ],
			'function in reader' => [ 'id, at, no, id AS target, src_n(id) * 2 + 1 AS v', undef, $update_src ],
			'volatile function in reader' => [ 'id, at, no, id AS target, volatile_src_n(id) * 2 + 1 AS v', undef, $update_src ],
			'function in processor' =>
			  [ 'id, at, no', 'SELECT item.id AS target, volatile_src_n(item.id) * 2 + 1 AS v', $update_src ],
			writer => [ 'id, at, no', undef, 'UPDATE src s SET n = n * 2 + 1 <assign> FROM items i WHERE s.id = i.id' ],
			'function in writer' => [ 'id, at, no', undef, 'SELECT double_src(id) FROM items' ]
		},
		dml => {
			statement => 'UPDATE src SET n = n * 2 + 1 <assign> WHERE active <gate>',
			setting => "UPDATE src SET n = n * 2 + coalesce(current_setting('app.one', true), '0')::int WHERE active <gate>",
			function => 'UPDATE src SET n = src_n(id) * 2 + 1 WHERE active <gate>',
			subquery => 'UPDATE src SET n = n * 2 + 1 WHERE id IN (SELECT id FROM src WHERE family > 0) AND active <gate>'
		}
	},
	purge => {
		writes => 'src',
		apply => \&remove,
		chunk => { reader => [ '*', undef, $delete_src ] },
		dml => { statement => 'DELETE FROM src WHERE active <gate>' }
	},
	copy => { %copying, writes => 'dst', apply => \&add_to_dst },
	move => {
		writes => 'src dst',
		spoil => $spoil_dst,
		apply => sub { add_to_dst(@_); remove(@_) },
		chunk => { reader => [ '*', undef, $insert_dst, $delete_src ] },
		dml => {
			statement => 'WITH gone AS (DELETE FROM src WHERE active <gate> RETURNING no, family, n) '
			  . 'INSERT INTO dst (no, family, n) SELECT * FROM gone'
		}
	},
	clone => {
		writes => 'src',
		spoil => 'src ADD CHECK (no <> 1031)',
		apply => sub {
			my ($cells, $no) = @_;
			@$cells{ 'n ' . ($no + 1000), 'active ' . ($no + 1000) } = (-$cells->{"n $no"}, 1);
		},
		chunk => {
			reader => [
				'*',
				'SELECT <key item.no + 1000> AS id, item.no + 1000 AS no, item.family, -item.n AS n, item.at',
				"stride.table_writer('src')"
			]
		},
		dml => {
			statement => 'INSERT INTO src (id, no, family, n, at) '
			  . 'SELECT <key no + 1000>, no + 1000, family, -n, at FROM src WHERE active <gate>'
		}
	},

	# These three add to another row.  A statement too may do that for a row that has gone since, so
	# they add a constant, which gives one result in any order.
	pay => {
		writes => 'parent',
		second => 1,
		apply => sub { $_[0]{parent} += 100 },
		writer => 'UPDATE parent p SET n = i.v FROM items i WHERE p.family = i.family',
		chunk => {
			reader => ['*, (SELECT n + 100 FROM parent p WHERE p.family = src.family) AS v'],
			processor => [ '*', 'SELECT family, n + 100 AS v FROM parent WHERE family = item.family' ],
			'function in reader' => ['*, parent_n(family) + 100 AS v'],
			'function in processor' => [ '*', 'SELECT item.family, parent_n(item.family) + 100 AS v' ]
		},
		dml => {
			join => 'UPDATE parent p SET n = p.n + 100 FROM src WHERE p.family = src.family AND active AND no % 10 = 1 <gate>'
		}
	},
	sibling => {
		writes => 'src',
		second => 1,
		apply => sub { my ($cells, $no) = @_; $cells->{$_} += 100 for grep { exists $cells->{$_} } 'n ' . ($no - 1) },
		writer => $update_src,
		chunk => {
			reader => ['*, <key no - 1> AS target, (SELECT n + 100 FROM src o WHERE o.id = <key src.no - 1>) AS v'],
			processor => [ '*', 'SELECT id AS target, n + 100 AS v FROM src WHERE id = <key item.no - 1>' ],
			'function in processor' => [ '*', 'SELECT <key item.no - 1> AS target, src_n(<key item.no - 1>) + 100 AS v' ]
		},
		dml => {
			join => 'UPDATE src t SET n = t.n + 100 FROM (SELECT no FROM src WHERE active AND no % 10 = 1 <gate>) s '
			  . 'WHERE t.no = s.no - 1'
		}
	},
	post => {
		%copying,
		writes => 'dst parent',
		trigger => 'AFTER INSERT ON dst FOR EACH ROW EXECUTE FUNCTION post_to_parent()',
		apply => sub { add_to_dst(@_); $_[0]{parent} += 100 }
	},

	# A copy that the application keeps in step with its deletes.
	mirror => {
		writes => 'dst',
		readers => ['paging'],
		keeps_tables => 1,
		trigger => 'AFTER DELETE ON src FOR EACH ROW EXECUTE FUNCTION delete_from_dst()',
		apply => \&add_to_dst,
		chunk => $copying{chunk}
	},

	# Computes from all rows of the column that it writes.  Row 101 has the greatest n, which is 101.
	aggregate => {
		writes => 'src',
		quiet => 1,
		apply => sub { my ($cells, $no) = @_; $cells->{"n $no"} += 101 },
		chunk => { reader => [ '*, id AS target, n + (SELECT max(n) FROM src) AS v', undef, $update_src ] },
		dml => { statement => 'UPDATE src SET n = n + (SELECT max(n) FROM src) WHERE active <gate>' }
	},

	# Gives the other row of the family a value from this one, which the other must not read back.
	swap => {
		writes => 'src',
		quiet => 1,
		apply => sub { my ($cells, $no) = @_; $cells->{ 'n ' . ($no ^ 1) } = $no + 100 },
		writer => $update_src,
		chunk => {
			reader => ['*, <key no # 1> AS target, n + 100 AS v'],
			item => [ '*, <key no # 1> AS other', 'SELECT item.other AS target, item.n + 100 AS v' ],
			'function in reader' => ['id, at, no, <key no # 1> AS target, src_n(id) + 100 AS v']
		},
		dml => {
			join => 'UPDATE src t SET n = s.n + 100 FROM (SELECT no, n FROM src WHERE active <gate>) s WHERE t.no = s.no # 1'
		}
	},

	# Items that collide in dst, where the last in the order of the key must win.
	upsert => {
		writes => 'dst',
		quiet => 1,
		readers => [ 'paging', 'cursor', 'materialized' ],
		keys => ['id'],
		key_types => ['uuid'],
		dst_key => ', PRIMARY KEY (family)',
		apply => sub {
			my ($cells, $no) = @_;
			my $other = $no ^ 1;
			return if exists $cells->{"dst $other"} && md5_hex($other) gt md5_hex($no);
			delete $cells->{"dst $other"};
			add_to_dst($cells, $no);
		},
		chunk => { reader => [ '*', $as_dst, "stride.table_writer('dst', on_conflict => 'update')" ] }
	});

sub effect_of { my ($job) = @_; return $effects{ $job->{effect} }; }

sub draw_job
{
	my %job = (effect => pick(sort(keys %effects), ('update') x 5, qw(pay sibling copy purge)));
	my $effect = effect_of(\%job);
	my $changes_src = $effect->{writes} =~ /src/;

	$job{reader} =
	  $effect->{dml} && chance(0.3)
	  ? 'dml'
	  : pick(@{ $effect->{readers} // [ ('paging') x 3, 'keyless paging', ('cursor') x 2, 'keyless cursor', 'materialized' ] });
	$job{read_in} = pick(sort keys %{ $effect->{ $job{reader} eq 'dml' ? 'dml' : 'chunk' } });
	$job{key} = pick(@{ $effect->{keys} // [ 'id', 'id', 'id DESC', 'at', 'at, id' ] });
	$job{key} = '' if $job{reader} =~ /keyless/ || ($job{reader} eq 'dml' && ($job{read_in} eq 'join' || chance(0.6)));
	$job{key_type} = pick(@{ $effect->{key_types} // [ sort keys %keys ] });
	$job{workers} = $job{reader} eq 'keyless cursor' ? 1 : pick(1, 1, 1, 2, 3);
	$job{chunk_size} = pick(1, 2, 3, 3, 5, 8, 0);
	$job{gate} = pick('pause_while', 'pause_while', 'before_chunk', 'after_chunk', 'row', 'row');
	$job{named} = $job{reader} eq 'dml' && chance(0.3);
	$job{partitioned} = chance(0.15);
	$job{analyzed} = chance(0.5);
	$job{touch} = $changes_src && chance(0.25);
	$job{assign} = $changes_src && chance(0.1);
	$job{rollup} = $changes_src && chance(0.25);

	# A statement skips all rows of a key together.
	$job{skips} = $effect->{spoil} && !($job{reader} eq 'dml' && $job{key} eq 'at') && chance(0.2);
	return \%job;
}

# insert_sql(job, what to add to n, numbers).  Every seventh row is not active.
sub insert_sql
{
	my ($job, $more, @numbers) = @_;

	return "INSERT INTO src (id, no, family, n, active, at) SELECT ${\ key_of($job, 'no')}, no, no % 200 / 10, no + $more, "
	  . "no % 7 > 0, timestamptz '2000-01-01' + no * 7 % 13 * interval '10 years' FROM unnest('{${\ join ',', @numbers}}'::int[]) no";
}

sub tables_sql
{
	my ($job) = @_;
	my $effect = effect_of($job);
	my @triggers = (
		$effect->{trigger} // (),
		$job->{touch} ? 'BEFORE UPDATE ON src FOR EACH ROW EXECUTE FUNCTION touch()' : (),
		$job->{rollup} ? 'AFTER INSERT OR UPDATE OR DELETE ON src FOR EACH ROW EXECUTE FUNCTION sum_into_parent()' : ());

	return join ";\n",
	  "CREATE TABLE src (id $keys{ $job->{key_type} }[0] PRIMARY KEY, no int, family int, n int, "
	  . 'active boolean DEFAULT true, at timestamptz)'
	  . ($job->{partitioned} ? ' PARTITION BY HASH (id)' : ''),
	  (map { "CREATE TABLE src_$_ PARTITION OF src FOR VALUES WITH (MODULUS 2, REMAINDER $_)" } $job->{partitioned} ? (0, 1) : ()),
	  $job->{key} =~ /at/ ? 'CREATE INDEX ON src (at, id)' : (),
	  insert_sql($job, 0, first_rows()),
	  'CREATE TABLE dst (no int, family int, n int' . ($effect->{dst_key} // '') . ')',
	  'CREATE TABLE parent (family int PRIMARY KEY, n int, total bigint)',
	  'INSERT INTO parent SELECT family, 0, sum(n) FROM src GROUP BY family',
	  $job->{skips} ? "ALTER TABLE $effect->{spoil}" : (),
	  (map { "CREATE TRIGGER t$_ $triggers[$_]" } 0 .. $#triggers),
	  $job->{analyzed} ? 'ANALYZE src, parent' : ();
}

sub expand
{
	my ($job, $sql) = @_;

	$sql =~ s/<key (.*?)>/key_of($job, $1)/ge;
	$sql =~ s/ <gate>/$job->{gate} eq 'row' ? ' AND gate(no)' : ''/e;
	$sql =~ s/ <assign>/$job->{assign} ? ', at = now()' : ''/e;
	return $sql;
}

sub reader_sql
{
	my ($job, $columns) = @_;
	my $effect = effect_of($job);
	my $query = "SELECT $columns FROM src WHERE active" . ($effect->{second} ? ' AND no % 10 = 1' : '');

	return {
		paging => "stride.paging_reader('$query', '$job->{key}')",
		'keyless paging' => "stride.paging_reader('$query')",
		cursor => "stride.cursor_reader('$query', '$job->{key}')",
		'keyless cursor' => "stride.cursor_reader('$query ORDER BY id')",
		materialized => "stride.cursor_reader('$query', '$job->{key}', materialize => true)"
	}->{ $job->{reader} };
}

sub chunk_arguments
{
	my ($job) = @_;
	my $effect = effect_of($job);
	my ($columns, $processor, @writers) = @{ $effect->{chunk}{ $job->{read_in} } };

	# The application may delete the row that an item is for.
	@writers = map { /^stride/ ? $_ : "stride.sql_writer('$_'" . (/^UPDATE/ ? ', assert_updates => false)' : ')') }
	  @writers ? @writers : $effect->{writer};
	$processor = 'SELECT * FROM (' . ($processor // 'SELECT item.*') . ') p WHERE gate(item.no)' if $job->{gate} eq 'row';
	return (
		reader_sql($job, $columns),
		@writers > 1 ? 'stride.composite_writer(' . join(', ', @writers) . ')' : @writers,
		$processor ? "processor => '$processor'" : ());
}

# The arguments of start_dml, or those of stride.chunk after the name.
sub step_arguments
{
	my ($job) = @_;
	my @arguments =
	  $job->{reader} eq 'dml'
	  ? ('$$' . effect_of($job)->{dml}{ $job->{read_in} } . '$$', $job->{key} ? "key => '$job->{key}'" : ())
	  : chunk_arguments($job);

	push @arguments, "workers => $job->{workers}" if $job->{workers} > 1;
	push @arguments, "chunk_size => $job->{chunk_size}" if $job->{chunk_size};
	push @arguments, "name => 'model'" if $job->{named};
	push @arguments, 'skip_limit => 1' if $job->{skips};
	push @arguments, "pause_while => 'NOT gate()'" if $job->{gate} eq 'pause_while';
	push @arguments, qq{listeners => '{"$job->{gate}": "SELECT gate()"}'} if $job->{gate} =~ /_chunk/;
	return join ",\n  ", map { expand($job, $_) } @arguments;
}

1;
