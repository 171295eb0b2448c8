# Decides whether the tables are as some serial order would leave them.
#
# In such an order the application's changes come as they were committed, and
# the job does one row at a time between them, each primary key at most once.
# It must do every row that has qualified from its start to its end.
#
# Families do not affect each other, so each is searched alone.  Its state is a
# hash of cells: "n NO", "active NO", "dst NO" and "parent" for the tables, and
# "done NO" and "owed NO" for the job.
package Model::Oracle;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use List::Util qw(first);
use Model::Events;
use Model::Jobs;

our @EXPORT = qw(qualifying unexplained);

sub text_of
{
	my ($cells, $pattern) = @_;

	return join ', ', map { "$_ = $cells->{$_}" } sort grep { !$pattern || $_ =~ $pattern } keys %$cells;
}

sub tables_of { my ($cells) = @_; return text_of($cells, qr/^(?!done|owed)/); }

# Clones are the job's own output, and never qualify.  Nor does the row that it skips.
sub qualifying
{
	my ($job, $cells) = @_;
	my $second = effect_of($job)->{second};

	return grep { $_ < 1000 && (!$second || $_ % 10 == 1) && !($job->{skips} && $_ == 31) }
	  map { /^active (\d+)/ } keys %$cells;
}

sub begin_step
{
	my ($job, $cells) = @_;

	delete @$cells{ grep { /^(?:done|owed)/ } keys %$cells };
	$cells->{"owed $_"} = 1 for qualifying($job, $cells);
	return $cells;
}

sub is_complete
{
	my ($cells) = @_;

	return !grep { /^owed/ } keys %$cells;
}

# The given states, and all that the job can reach from them.
sub after_any_work
{
	my ($job, @pending) = @_;
	my %reached;

	while (my $cells = pop @pending)
	{
		my $text = text_of($cells);

		next if $reached{$text};
		$reached{$text} = $cells;
		for my $no (grep { !$cells->{"done $_"} } qualifying($job, $cells))
		{
			my %next = (%$cells, "done $no" => 1);

			delete $next{"owed $no"};
			effect_of($job)->{apply}->(\%next, $no);
			push @pending, \%next;
		}
	}
	return values %reached;
}

sub after_event
{
	my ($job, $event, $family, $before) = @_;
	my %cells = %$before;

	return () unless apply_event($job, $event, $family, \%cells);
	delete @cells{ grep { /^owed (\d+)/ && !$cells{"active $1"} } keys %cells };
	return \%cells;
}

# The tables that a family can end with.  A checkpoint does not outlive a reload,
# so a job that completed did all its work on one side of it:
#
#   ended before   it had nothing left to do
#   began after    it started over, which is right only if no earlier work is left to be doubled
#   unfinished     it did not complete, and owes nothing
sub endings
{
	my ($job, $history, $family, $start, $reading) = @_;
	my $writes = effect_of($job)->{writes};
	my @states = begin_step($job, {%$start});
	my $working = 1;

	for my $event (@$history)
	{
		my $reload = $event->{kind} eq 'reload' && $reading;

		# What a job stores may have been read before an emptied target was, so the emptying counts as first.
		next if $reload && $reading eq 'began after' && $event->{table} eq 'dst' && $writes !~ /src/;

		@states = after_any_work($job, @states) if $working;
		if ($reload && $reading eq 'ended before')
		{
			@states = grep { is_complete($_) } @states;
			$working = 0;
		}
		@states = grep { text_of($_, qr/^done/) eq '' } @states if $reload && $reading eq 'began after' && $writes !~ /src/;
		@states = map { after_event($job, $event, $family, $_) } @states;
		@states = map { begin_step($job, $_) } @states if $reload && $reading eq 'began after';
	}
	@states = after_any_work($job, @states) if $working;
	return { map { tables_of($_) => 1 } grep { $reading eq 'unfinished' || is_complete($_) } @states };
}

# unexplained(job, committed changes, cells by family before, the same after, whether it completed)
#
# Describes a family that no serial order explains, if there is one.
sub unexplained
{
	my ($job, $history, $start, $end, $completed) = @_;
	my $reloaded = grep { $_->{kind} eq 'reload' } @$history;
	my @complaints;

	for my $reading (!$completed ? 'unfinished' : $reloaded ? ('began after', 'ended before') : 'completed')
	{
		my $endings;
		my $family = first {
			$endings = endings($job, $history, $_, $start->{$_}, $reading);
			!$endings->{ tables_of($end->{$_}) }
		  }
		  sort { $a <=> $b } keys %$start;

		return unless $family;
		push @complaints, "if the job $reading, family $family, which is", '    ' . tables_of($end->{$family}),
		  '  must be one of', map { "    $_" } sort keys %$endings;
	}
	return join "\n", @complaints;
}

1;
