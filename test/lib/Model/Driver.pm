# Runs a case of the model test on a server, and records what happened.
#
# The job calls gate() between chunks, at their start or end, or for each row.
# The driver holds it there at the pass of each event, so nothing sleeps.
package Model::Driver;

use strict;
use warnings FATAL => 'all';

use Model::Events;
use Model::Jobs;
use PostgreSQL::Test::Utils;
use StrideSession;
use StrideTest;
use Time::HiRes qw(time usleep);

# No job here has more than 100 rows to do.
my $MOST_PASSES = 5000;

sub new
{
	my ($class, $node) = @_;

	$node->safe_psql('postgres', slurp_file('lib/model.sql'));
	return bless({ node => $node, cases => 0 }, $class)->open_sessions;
}

sub open_sessions
{
	my ($self) = @_;

	$self->{$_} = StrideSession->new($self->{node}) for qw(operator application);
	return $self;
}

sub note_down
{
	my ($self, $text) = @_;

	push @{ $self->{run}{script} }, $text;
	return;
}

sub cells
{
	my ($self) = @_;
	my %families;

	$families{ $_->[0] }{ $_->[1] } = $_->[2] for $self->{operator}->rows('SELECT family, cell, value FROM cells()');
	return \%families;
}

sub passes
{
	my ($self) = @_;

	return $self->{operator}->value('SELECT last_value FROM model.passes WHERE $1', 1);
}

sub has_ended
{
	my ($self) = @_;

	return $self->{operator}->value('SELECT ended_at IS NOT NULL FROM stride.job_executions WHERE id = $1', $self->{execution});
}

sub open_gates_to
{
	my ($self, $pass) = @_;
	my $closed = $self->{closed};

	$self->{operator}->value('SELECT pg_advisory_unlock($1::bigint)', shift @$closed) while @$closed && $closed->[0] <= $pass;
	return;
}

# Waits until the execution has ended, or the condition holds of the number of passes.  True in the second case.
sub run_until
{
	my ($self, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default / 3;

	until ($self->has_ended)
	{
		my $passes = $self->passes;

		return 1 if $condition->($passes);
		if (!$self->{run}{endless} && ($passes > $MOST_PASSES || time > $deadline))
		{
			$self->{run}{endless} = 1;
			$self->open_gates_to($MOST_PASSES);
			$self->{operator}->error_of("SELECT stride.stop_job($self->{execution}, immediate => true)");
		}
		usleep(1000);
	}
	return 0;
}

sub run_to_end
{
	my ($self) = @_;

	$self->run_until(sub { $self->open_gates_to(@_); 0 });
	return;
}

sub outcome
{
	my ($self) = @_;
	my %outcome;
	my ($row) = $self->{operator}->rows(
		q{SELECT status, coalesce(error_sqlstate, ''), coalesce(error_message, ''), coalesce(error_hint, ''),
				 concat_ws(E'\n', error_detail, error_context)
		  FROM stride.job_executions WHERE id = $1}, $self->{execution});

	@outcome{qw(status sqlstate message hint detail)} = @$row;
	$self->note_down($outcome{detail} =~ s/^/-- /gmr) if $outcome{detail} ne '';
	return \%outcome;
}

# Returns the error, if the call is refused.
sub launch
{
	my ($self, $call) = @_;

	$self->note_down("$call;");
	return if eval { $self->{execution} = $self->{operator}->value($call) };
	$self->note_down("-- $@");
	return { status => 'REFUSED', %{$@} };
}

# Lets the job run into the application's open transaction.  It may also end or reach the next gate first, and a job
# may wait in a way that does not show, so this gives up soon: the commit is valid at any moment.
sub let_job_meet_application
{
	my ($self, $event) = @_;
	my $polls = 0;

	$self->note_down('-- the job goes on until it waits');
	$self->open_gates_to($event->{pass});
	$self->run_until(
		sub {
			my ($passes) = @_;

			return $polls++ > 200 || (@{ $self->{closed} } && $passes >= $self->{closed}[0]) || $self->{operator}->value(
				'SELECT count(*) FROM pg_locks WHERE NOT granted AND $1 = ANY (pg_blocking_pids(pid))',
				$self->{application}{pid});
		});
	return;
}

sub try_change
{
	my ($self, $event) = @_;
	my ($application, @returned) = $self->{application};
	my $unblock = sub {
		$self->open_gates_to($self->passes)
		  if $self->{operator}->value('SELECT cardinality(pg_blocking_pids($1))', $application->{pid});
	};

	for my $statement (statements_of($self->{job}, $event))
	{
		$self->let_job_meet_application($event) if $statement eq 'COMMIT' && $event->{held} && $event->{pass};
		$self->note_down("$statement;");
		push @returned, $application->rows_while($statement, $unblock);
	}
	push @{ $self->{run}{history} }, { %$event, returned => \@returned };
	return;
}

sub change
{
	my ($self, $event) = @_;

	until (eval { $self->try_change($event); 1 })
	{
		my $error = $@;

		die $error unless ref $error && $error->{sqlstate} eq '40P01';
		$self->note_down('ROLLBACK; -- after a deadlock');
		$self->{application}->run('ROLLBACK');
	}
	return;
}

# The execution may have ended meanwhile, if it has a worker that is not at the gate.
sub control
{
	my ($self, $call) = @_;
	my $error = $self->{operator}->error_of($call);

	$self->note_down("$call;");
	die $error if $error && $error->{sqlstate} ne 'ST006';
	return;
}

sub tune
{
	my ($self, $event) = @_;
	my $call = "SELECT stride.tune($self->{execution}, workers => $event->{workers}, chunk_size => $event->{chunk_size})";

	$self->control($call);
	$self->{run}{tuned}++;
	return;
}

# Other SQL with the same effect.
sub corrected
{
	my ($call) = @_;

	return $call =~ s/\bactive\b/active AND no > 0/r;
}

sub resume
{
	my ($self, $way) = @_;
	my $restart = "SELECT stride.restart_job($self->{execution})";

	if ($way eq 'redefine')
	{
		$self->{run}{redefined} = 1;
		return $self->launch(corrected($self->{define})) // $self->launch($restart);
	}
	return $self->launch($restart) if $way eq 'restart';
	return $self->launch($self->{start} =~ s/ WHERE /\n\twhere  /r) if $way eq 'respace';
	return $self->launch($self->{start}) if $way ne 'correct';

	# If it is accepted, it must not repeat the work.
	my $corrected = corrected($self->{start});
	my $refusal = $self->launch($corrected);

	unless ($refusal)
	{
		$self->{start} = $corrected;
		return;
	}
	push @{ $self->{run}{refused_corrections} }, $refusal;
	return $self->launch($restart);
}

# Returns the outcome, if the job is not running again afterwards.
sub interrupt
{
	my ($self, $event) = @_;
	my $id = $self->{execution};
	my $call = {
		stop => "SELECT stride.stop_job($id)",
		'stop at once' => "SELECT stride.stop_job($id, immediate => true)",
		terminate => "SELECT pg_terminate_backend(pid) FROM stride.progress WHERE job_execution_id = $id"
	}->{ $event->{kind} };

	$self->control($call);
	$self->note_down('-- the job goes on until it ends');
	$self->run_to_end;

	my $outcome = $self->outcome;

	return $outcome unless $outcome->{status} eq 'STOPPED' || $outcome->{sqlstate} eq '57P01';
	$self->{run}{resumes}++;
	$self->change($_) for @{ $event->{meanwhile} };
	return $self->resume($event->{resume});
}

sub run_job
{
	my ($self, $events) = @_;
	my $arguments = step_arguments($self->{job});
	my $outcome;

	if ($self->{job}{reader} eq 'dml')
	{
		$self->{start} = "SELECT stride.start_dml($arguments)";
	}
	else
	{
		$self->{start} = "SELECT stride.start_job('model')";
		$self->{define} = "SELECT 1 FROM stride.define_job('model', ARRAY[stride.chunk('s', $arguments)])";
		$outcome = $self->launch($self->{define});
	}
	$outcome //= $self->launch($self->{start});

	for my $event (@$events)
	{
		last if $outcome || !$self->run_until(sub { $_[0] >= $event->{pass} });
		$self->note_down("-- at pass $event->{pass}: $event->{kind}");
		$outcome = $event->{resume} ? $self->interrupt($event) : $event->{kind} eq 'tune' ? $self->tune($event) : $self->change($event);
		$self->open_gates_to($event->{pass});
	}
	$self->open_gates_to($MOST_PASSES);
	return $outcome if $outcome;
	$self->run_to_end;
	return $self->outcome;
}

sub run_case
{
	my ($self, $schema, $events) = @_;
	my ($operator, $run) = @$self{qw(operator run)};
	my $tables = tables_sql($self->{job});

	$self->note_down("$tables;");
	$self->{closed} = [ map { $_->{pass} } @$events ];
	$self->{application}->run("SET search_path = $schema, model");
	$operator->run(
		"CREATE SCHEMA $schema; SET search_path = $schema, model; SET app.one = 1; $tables; SELECT setval('passes', 0);"
		  . join('', map { "SELECT pg_advisory_lock($_);" } @{ $self->{closed} }));

	$run->{start} = $self->cells;
	$run->{outcome} = $self->run_job($events);
	$run->{end} = $self->cells;
	@$run{qw(wrong_totals unbalanced written stale_skips)} = map { @$_ } $operator->rows(
		q{SELECT (SELECT count(*) FROM parent p WHERE total <> (SELECT coalesce(sum(n), 0) FROM src WHERE family = p.family)),
				 count(*) FILTER (WHERE read_count <> write_count + filter_count + process_skip_count + write_skip_count),
				 coalesce(sum(write_count), 0),
				 (SELECT count(*) FROM stride.skipped_items WHERE sqlstate = '23S01')
		  FROM stride.step_executions});
	$operator->run('SELECT stride.drop_job(name) FROM stride.jobs');
	return;
}

# After a crash, or an error in one of our own sessions, nothing of the case may stay behind.
sub recover
{
	my ($self, $error, $log_offset) = @_;
	my $node = $self->{node};

	delete @$self{qw(operator application)};
	wait_until($node, 'SELECT true');
	restart_node($node, 'fast');
	$node->safe_psql('postgres', 'DROP EXTENSION pg_stride CASCADE; CREATE EXTENSION pg_stride');
	$self->open_sessions;

	my ($crash) = slurp_file($node->logfile, $log_offset) =~ /(was terminated by signal.*|PANIC.*)/;

	$self->{run}{outcome} =
	  { status => $crash ? 'CRASHED' : 'another session failed', sqlstate => '', message => $crash // "$error", hint => '' };
	return;
}

# run(job, events) returns a hash:
#
#   outcome               the status, sqlstate, message and hint of the last execution or the refused call
#   refused_corrections   the same for each corrected statement that was refused
#   history               the committed changes, each with the rows that it returned
#   start, end            the cells of each family
#   script                what was sent, for people
#   resumes, tuned        how often it was resumed, and tuned
#   redefined, endless    whether its reader was changed; whether it had to be stopped
#   wrong_totals          parents whose total is not their family's
#   unbalanced, written   attempts whose counts do not add up; the write_count of all
sub run
{
	my ($self, $job, $events) = @_;
	my $schema = 'case' . ++$self->{cases};
	my $log_offset = -s $self->{node}->logfile;

	@$self{qw(job run)} = ($job, { history => [], script => [], refused_corrections => [], resumes => 0, tuned => 0 });
	eval { $self->run_case($schema, $events); 1 } or $self->recover($@, $log_offset);
	$self->{operator}->run("DROP SCHEMA IF EXISTS $schema CASCADE");
	return $self->{run};
}

1;
