# What happens around a job of the model test.
#
# An event has a "kind", and the "pass" through the job's gate at which it is
# due.  An interruption has the events of its "meanwhile", and a way to "resume".
package Model::Events;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use List::Util qw(shuffle);
use Model::Jobs;
use POSIX qw(ceil);

our @EXPORT = qw(draw_events is_write statements_of apply_event);

# The application's writes: the SQL, and what it does to a row's cells.  The SQL returns the rows that it found.
my %writes = (
	add => [ 'UPDATE src SET n = n + 5', sub { my ($cells, $no) = @_; $cells->{"n $no"} += 5 } ],
	activate => [ 'UPDATE src SET active = true', sub { my ($cells, $no) = @_; $cells->{"active $no"} = 1 } ],
	deactivate => [ 'UPDATE src SET active = false', sub { my ($cells, $no) = @_; delete $cells->{"active $no"} } ],
	'move key' => [ q{UPDATE src SET at = timestamptz '2120-01-01' - (at - '2000-01-01')}, sub { } ],
	'move primary key' => [
		'UPDATE src SET no = no + 2, id = <key>',
		sub {
			my ($cells, $no) = @_;
			$cells->{ "$_ " . ($no + 2) } = delete $cells->{"$_ $no"} for grep { exists $cells->{"$_ $no"} } qw(n active);
		}
	],
	delete => [
		'DELETE FROM src',
		sub {
			my ($cells, $no, $job) = @_;
			delete @$cells{ "n $no", "active $no", $job->{effect} eq 'mirror' ? "dst $no" : () };
		}
	]);

# These leave every row as it is.
my %maintenance = (
	'add column' => 'ALTER TABLE <table> ADD IF NOT EXISTS memo text',
	'add column with default' => 'ALTER TABLE <table> ADD IF NOT EXISTS flag int DEFAULT 5',
	'widen column' => 'ALTER TABLE <table> ALTER n TYPE bigint',
	'create index' => 'CREATE INDEX ON <table> (n)',
	'swap table' => q{CALL replace_table('<table>', true)},
	'vacuum full' => 'VACUUM FULL <table>',
	vacuum => 'VACUUM ANALYZE <table>',
	cluster => 'CALL cluster_src()');

sub is_write
{
	my ($event) = @_;

	return $writes{ $event->{kind} } || $event->{kind} =~ /^(?:insert|add to parent)$/;
}

sub draw_write
{
	my ($job, $world) = @_;
	my @parent = effect_of($job)->{writes} =~ /parent/ ? ('add to parent') x 8 : ();
	my $kind = pick(sort(keys %writes), ('add') x 4, 'deactivate', 'move key', 'insert', @parent);
	my @rows = sort { $a <=> $b } (shuffle first_rows())[ 0 .. pick(0, 4, 9, 19) ];

	# No number is used twice: moved rows end in 2 or 3, and inserted ones in 4 or 5.
	@rows = map { $_ + 4 } grep { !$world->{inserted}{$_}++ } @rows if $kind eq 'insert';
	return { kind => $kind, rows => [ map { $_ + $world->{offset} } @rows ], held => chance(0.4) };
}

# At most one in a case.
sub draw_reload
{
	my ($job, $world) = @_;
	my $table = effect_of($job)->{writes} =~ /dst/ ? pick('src', 'dst') : 'src';

	$world->{reloaded} = 1;
	$world->{offset} = pick(0, 200) if $table eq 'src';
	return {
		kind => 'reload',
		table => $table,
		by => pick('truncate', 'recreate'),
		rows => [ map { $_ + $world->{offset} } $table eq 'src' ? first_rows() : () ]
	};
}

sub draw_change
{
	my ($job, $world, $reload_share) = @_;
	my $effect = effect_of($job);

	unless ($effect->{quiet})
	{
		return draw_reload($job, $world) if !$world->{reloaded} && !$effect->{keeps_tables} && chance($reload_share);
		return draw_write($job, $world) if chance(0.7);
	}
	return { kind => pick(sort keys %maintenance), table => pick('src', split / /, $effect->{writes}) };
}

sub draw_interruption
{
	my ($job, $world) = @_;
	my $kind = pick('stop', 'stop at once', 'terminate');
	my @meanwhile = map { draw_change($job, $world, 0.2) } 1 .. pick(0, 1, 1, 2);

	# After a reload, another statement is new work rather than a correction.
	my @ways =
		$job->{reader} eq 'dml' ? ('resend', 'respace', $world->{reloaded} ? () : 'correct')
	  : ('redefine', $kind eq 'terminate' ? () : 'start');

	return { kind => $kind, meanwhile => \@meanwhile, resume => pick('restart', @ways) };
}

sub draw_event
{
	my ($job, $world) = @_;

	return { kind => 'tune', workers => pick(1, 2, 3), chunk_size => pick(1, 4, 50) } if chance(0.07);
	return chance(0.25) ? draw_interruption($job, $world) : draw_change($job, $world, 0.04);
}

sub draw_events
{
	my ($job) = @_;
	my $rows = effect_of($job)->{second} ? 9 : 17;
	my $passes = $job->{gate} eq 'row' ? $rows : ceil($rows / ($job->{chunk_size} || $rows));
	my @due = sort { $a <=> $b } map { 1 + int rand $passes } 1 .. pick(0, 1, 2, 2, 3, 3, 4, 5);
	my ($world, $last) = ({ offset => 0 }, 0);

	return [
		map {
			$last = $_ > $last ? $_ : $last + 1;
			+{ %{ draw_event($job, $world) }, pass => $last }
		} @due
	];
}

# The statements of a change.  A reload reads the cells that it is about to destroy.
sub statements_of
{
	my ($job, $event) = @_;
	my ($kind, $table) = @$event{qw(kind table)};
	my $rows = "'{" . join(',', @{ $event->{rows} // [] }) . "}'";

	return $maintenance{$kind} =~ s/<table>/$table/r if $maintenance{$kind};
	return (
		'BEGIN', "LOCK $table", "SELECT family, cell, value FROM cells() WHERE of_table = '$table'",
		$event->{by} eq 'truncate' ? "TRUNCATE $table" : "CALL replace_table('$table', false)",
		$table eq 'src' ? insert_sql($job, 500, @{ $event->{rows} }) : (), 'COMMIT'
	) if $kind eq 'reload';

	# The application's own trigger would store a stale sum if it had to wait for the parent.
	return (
		'BEGIN',
		$job->{rollup} ? 'UPDATE parent SET total = total' : (),
		$kind eq 'insert' ? insert_sql($job, 0, @{ $event->{rows} })
		: $kind eq 'add to parent' ? 'UPDATE parent SET n = n + 7'
		: ($writes{$kind}[0] =~ s/<key>/key_of($job, 'no + 2')/er) . " WHERE no = ANY ($rows) RETURNING no",
		'COMMIT');
}

sub add_row
{
	my ($cells, $no, $more) = @_;

	$cells->{"n $no"} = $no + $more;
	$cells->{"active $no"} = 1 if $no % 7;
	return;
}

sub apply_reload
{
	my ($event, $family, $cells, @rows) = @_;
	my @destroyed = sort grep { $event->{table} eq 'src' ? /^(?:n|active) / : /^dst / } keys %$cells;
	my @seen = sort map { "$_->[1]=$_->[2]" } grep { $_->[0] == $family } @{ $event->{returned} };
	my $as_seen = "@seen" eq join ' ', sort map { "$_=$cells->{$_}" } @destroyed;

	delete @$cells{@destroyed};
	add_row($cells, $_, 500) for @rows;
	return $as_seen;
}

# Changes a family's cells as the event did its rows.  False if the event would
# then have "returned" something else than it did.
sub apply_event
{
	my ($job, $event, $family, $cells) = @_;
	my $kind = $event->{kind};
	my @rows = grep { family_of($_) == $family } @{ $event->{rows} // [] };

	return apply_reload($event, $family, $cells, @rows) if $kind eq 'reload';
	$cells->{parent} += 7 if $kind eq 'add to parent';
	add_row($cells, $_, 0) for $kind eq 'insert' ? @rows : ();
	return 1 unless $writes{$kind};

	my @found = grep { exists $cells->{"n $_"} } @rows;
	my @returned = sort { $a <=> $b } grep { family_of($_) == $family } map { $_->[0] } @{ $event->{returned} };

	$writes{$kind}[1]->($cells, $_, $job) for @found;
	return "@returned" eq join ' ', map { $kind eq 'move primary key' ? $_ + 2 : $_ } @found;
}

1;
