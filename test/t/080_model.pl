# Random jobs meet random writes, DDL, reloads, stops and resends.  Each must
# leave the tables as some serial order would, or be refused for a reason.
#
# STRIDE_CASES sets the number of cases, and STRIDE_SEED the seed of the first.
use strict;
use warnings FATAL => 'all';

use List::Util qw(any sum0);
use Model::Driver;
use Model::Events;
use Model::Jobs;
use Model::Oracle;
use StrideTest;
use Test::More;
use Time::HiRes qw(time);

my $first_seed = $ENV{STRIDE_SEED} // 1;
my $cases = $ENV{STRIDE_CASES} // 300;
my $node = new_node('main', conf => "deadlock_timeout = 100ms\nautovacuum_naptime = 5s");
my $driver = Model::Driver->new($node);

# A table that is rewritten is known by a few of its rows.  If the application has
# changed those, it may as well have been reloaded.
sub is_rewritten_and_written
{
	my ($run) = @_;
	my @history = @{ $run->{history} };

	return (any { is_write($_) } @history) && any { $_->{kind} =~ /vacuum full|cluster|widen|swap/ } @history;
}

# Only a job whose checkpoint no longer stands for its tables or its reader may refuse to go on.
sub may_distrust_checkpoint
{
	my ($job, $run) = @_;
	my @history = @{ $run->{history} };

	return 1 if $run->{redefined} || any { $_->{kind} eq 'reload' } @history;

	# The driver's correction of a named statement cannot apply to values that have been stored.
	return 1 if $job->{named} && $run->{resumes} && $run->{outcome}{message} =~ /has stored values/;
	return 1 if is_rewritten_and_written($run);
	return $run->{resumes}
	  && any { $_->{kind} eq 'swap table' || ($job->{reader} eq 'keyless cursor' && is_write($_)) } @history;
}

# What cannot be done must be refused before any row is written.
sub fault_in_ending
{
	my ($job, $run) = @_;
	my ($status, $sqlstate, $hint) = @{ $run->{outcome} }{qw(status sqlstate hint)};

	return 'it does not end' if $run->{endless};
	return 'a refusal without advice' if any { $_->{hint} eq '' || $_->{sqlstate} =~ /^XX/ } @{ $run->{refused_corrections} };
	return if $status eq 'COMPLETED';

	# A reader that runs only once cannot bring a value up to date, so its item is turned down.
	# That may use up the one skip that was meant for the spoiled row.
	my $turned_down = ($sqlstate eq '23S01' && $hint ne '') || ($sqlstate eq '23514' && $run->{stale_skips});

	return if $turned_down && $job->{reader} =~ /cursor|materialized/
	  && any { is_write($_) } @{ $run->{history} };
	return "$status $sqlstate" unless $sqlstate eq 'ST010' || ($sqlstate eq '0A000' && !$run->{written});
	return 'a refusal without advice' if $hint eq '';
	return 'a needless refusal to go on' if $sqlstate eq 'ST010' && !may_distrust_checkpoint($job, $run);
	return;
}

# The kind of fault and its description, or nothing.
sub fault_in
{
	my ($job, $run) = @_;
	my $completed = $run->{outcome}{status} eq 'COMPLETED';
	my $undisturbed = !any { is_write($_) || $_->{kind} eq 'reload' } @{ $run->{history} };
	my $rows = sum0 map { scalar qualifying($job, $_) } values %{ $run->{start} // {} };

	if (my $kind = fault_in_ending($job, $run))
	{
		return ($kind, $run->{outcome}{message});
	}
	if (my $family = unexplained($job, @$run{qw(history start end)}, $completed))
	{
		return ('no serial order', $family);
	}
	return ('wrong totals', "in $run->{wrong_totals} parents") if $job->{rollup} && $run->{wrong_totals};
	return ('wrong counts', 'read is not written + filtered + skipped') if $run->{unbalanced};
	return ('wrong counts', "$run->{written} written of $rows") if $completed && $undisturbed && $run->{written} != $rows;
	return;
}

# The cases that have one event or one feature less.
sub simpler_cases
{
	my ($job, $events) = @_;
	my @cases;

	for my $i (0 .. $#$events)
	{
		my @meanwhile = @{ $events->[$i]{meanwhile} // [] };
		my $with = sub { [ $job, [ @$events[ 0 .. $i - 1 ], @_, @$events[ $i + 1 .. $#$events ] ] ] };

		push @cases, $with->();
		for my $j (0 .. $#meanwhile)
		{
			push @cases, $with->({ %{ $events->[$i] }, meanwhile => [ @meanwhile[ grep { $_ != $j } 0 .. $#meanwhile ] ] });
		}
	}
	push @cases, map { [ +{ %$job, $_ => 0 }, $events ] } grep { $job->{$_} } qw(partitioned touch assign rollup skips named analyzed);
	push @cases, [ +{ %$job, workers => 1 }, $events ] if $job->{workers} > 1;
	return @cases;
}

# The job and the run of a smallest case that still has this kind of fault.
sub minimize
{
	my ($kind, $job, $events, $run) = @_;

	for my $case (simpler_cases($job, $events))
	{
		my $simpler = $driver->run(@$case);

		return minimize($kind, @$case, $simpler) if ((fault_in($case->[0], $simpler))[0] // '') eq $kind;
	}
	return ($job, $run);
}

my (%faults, %refusals, %drawn, %completed, %happened);

# Prints the first case of each kind of fault, for each reader and the events that it takes.
sub report
{
	my ($seed, $kind, $job, $events, $run) = @_;

	($job, $run) = minimize($kind, $job, $events, $run);

	my %needs = map { $_ => 1 } (map { is_write($_) ? 'a write' : $_->{kind} } @{ $run->{history} }),
	  $run->{redefined} ? 'a new reader' : $run->{resumes} ? 'a resume' : (), $job->{workers} > 1 ? 'workers' : (), $job->{skips} ? 'a skip' : (),
	  $run->{tuned} ? 'tune' : ();
	my $name = "$kind: $job->{effect}, $job->{reader}, with " . (join(' and ', sort keys %needs) || 'nothing else');

	diag join "\n", "$name; to repeat: STRIDE_SEED=$seed STRIDE_CASES=1 tools/run-tests test/t/080_model.pl",
	  @{ $run->{script} }, (fault_in($job, $run))[1], ''
	  unless $faults{$name}++;
	return;
}

sub tally
{
	my ($title, $counts) = @_;

	note join "\n", "$title:", map { sprintf '%7d  %s', $counts->{$_}, $_ } sort keys %$counts;
	return;
}

my $began = time;

for my $seed ($first_seed .. $first_seed + $cases - 1)
{
	# Neighbouring seeds would begin with similar numbers.
	srand($seed * 2654435761 % 2**32);

	my $job = draw_job();
	my $events = draw_events($job);
	my $run = $driver->run($job, $events);
	my ($kind) = fault_in($job, $run);
	my $outcome = $run->{outcome};
	my @groups = ("effect $job->{effect}", "reader $job->{reader}", is_rewritten_and_written($run) ? 'rewritten and written' : ());

	$drawn{$_}++ for @groups;
	$happened{ $_->{kind} }++ for @{ $run->{history} };
	$happened{resume} += $run->{resumes};
	$happened{tune} += $run->{tuned};
	report($seed, $kind, $job, $events, $run) if $kind;
	next if $kind;

	$completed{$_}++ for $outcome->{status} eq 'COMPLETED' ? ('all', @groups) : ();
	$refusals{ "$_->{sqlstate} $_->{message}" =~ s/"[^"]*"|\d+(?!\w* )/_/gr }++
	  for @{ $run->{refused_corrections} }, $outcome->{status} eq 'COMPLETED' ? () : $outcome;
}

note sprintf '%d cases in %.0f s', $cases, time - $began;
tally('Events', \%happened);
tally('Completed', \%completed);
tally('Refusals', \%refusals);
tally('Faults', \%faults);

is(sum0(values %faults), 0, 'every job gives the result of a serial order, or is refused');
SKIP:
{
	skip 'too few cases to count', 3 if $cases < 300;

	cmp_ok($completed{all} // 0, '>=', 0.8 * $cases, 'most jobs complete');
	is(join(', ', grep { ($completed{$_} // 0) < $drawn{$_} / 2 } sort keys %drawn), '', '... of every kind');
	cmp_ok(sum0(values %happened), '>', $cases, 'the events meet running jobs');
}

done_testing();
