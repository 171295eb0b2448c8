# Runs a recipe of docs/migrations.md as the tables' owner, while pgbench
# writes to them as another role.
package RecipeTest;

use strict;
use warnings FATAL => 'all';

use Carp;
use IPC::Run;
use PostgreSQL::Test::Utils;
use StrideSession;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

my $CUSTOMERS = 1000;
my $SECOND = $ENV{STRIDE_SLOWDOWN} // 1;
my $PAGE = slurp_file('../docs/migrations.md');
my @BLOCKS = $PAGE =~ /```sql\n(.*?)```/gs;

# Listeners of the job.  One lets the application write before each step.  The
# other holds the step that the gate names before a commit: a tasklet's first,
# and the second of a step that reads rows.  Sequences ignore snapshots.
my $GATE = <<~'SQL';
	CREATE SEQUENCE twin.gate MINVALUE -2147483648;
	CREATE SEQUENCE twin.reached MINVALUE -2147483648;
	CREATE FUNCTION twin.await_application() RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
		goal bigint := last_value + 10 FROM twin.transactions;
	BEGIN
		WHILE last_value < goal FROM twin.transactions LOOP
			PERFORM pg_sleep(0.005);
		END LOOP;
	END $$;
	CREATE FUNCTION twin.wait_at_gate(step text, rows bigint) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		IF rows > 0 AND stride.context_get('begun') IS NULL THEN
			PERFORM stride.context_set('begun', true);
			RETURN;
		END IF;
		WHILE last_value = hashtext(step) FROM twin.gate LOOP
			PERFORM setval('twin.reached', hashtext(step)), pg_sleep(0.005);
		END LOOP;
	END $$;
	SQL
my $LISTENERS = <<~'SQL';
	listeners => '{"before_step": "SELECT twin.await_application()",
	               "after_chunk": "SELECT twin.wait_at_gate(event.step_name, event.read_count)"}',
	SQL

# This one holds that step before it has asked for any lock.
my $GATE_BEFORE_STEP = q[listeners => '{"before_step": "SELECT twin.wait_at_gate(event.step_name, 0)"}', ];

# block(text): the page's first block of SQL that contains it.
sub block
{
	my ($text) = @_;
	my ($block) = grep { index($_, $text) >= 0 } @BLOCKS;

	return $block // croak "no SQL of docs/migrations.md contains $text";
}

# new(job, result => SQL, expected => text): the query describes the finished change.
sub new
{
	my ($class, $job, %options) = @_;
	my $node = new_node('main', conf => "log_line_prefix = '%m [%p] %q%u '");
	my ($define, $call) = block("define_job('$job'") =~ /(.*)^(CALL .*)/ms;

	$node->safe_psql('postgres', 'CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE postgres TO owner');

	# A long wait is then an error, which check_application finds.
	$node->safe_psql('postgres', "ALTER ROLE app SET lock_timeout = '${SECOND}s'");
	return bless {
		%options,
		node => $node,
		job => $job,
		tables => block('CREATE TABLE customer'),
		define => $define,
		call => $call,
		steps => [ $define =~ /stride\.(?:tasklet|dml|chunk)\('(\w+)'/g ],
		session => StrideSession->new($node)
	  },
	  $class;
}

sub value { my ($self, @query) = @_; return $self->{session}->value(@query); }

sub await
{
	my ($self, $query) = @_;
	my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;

	until ($self->value($query))
	{
		croak "timed out waiting for: $query" if time() > $deadline;
		usleep(5000);
	}
	return;
}

sub as_owner
{
	my ($self, $sql) = @_;

	return $self->{node}->safe_psql('postgres', $sql, extra_params => [ '--username=owner', "--set=customers=$CUSTOMERS" ]);
}

sub start_application
{
	my ($self) = @_;
	my $goal = $self->value('SELECT last_value + 10 FROM twin.transactions');

	$self->{pgbench} = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=4 --rate=200 --time=3600 --protocol=prepared --username=app),
			'--file=lib/shop.pgbench', "--define=customers=$CUSTOMERS", $self->{node}->connstr('postgres')
		],
		'>&', \$self->{output});
	$self->await("SELECT last_value >= $goal FROM twin.transactions");
	return;
}

# This signal ends pgbench as --time does.  Returns whether all its clients lasted.
sub end_application
{
	my ($self) = @_;

	$self->{pgbench}->signal('ALRM');
	return delete($self->{pgbench})->finish;
}

# set_up(gated => boolean, tables => SQL, define => SQL): new tables and a new job, with the application running.
sub set_up
{
	my ($self, %options) = @_;
	my $define = $options{define} // $self->{define};

	$define =~ s/(?=steps => )/$LISTENERS/ if $options{gated};
	$self->{session}->run(
		"SELECT stride.drop_job(name) FROM stride.jobs; DROP SCHEMA IF EXISTS public, twin CASCADE;
		 CREATE SCHEMA public AUTHORIZATION owner");
	$self->as_owner(($options{tables} // $self->{tables}) . slurp_file('lib/shop.sql') . $GATE . $define . <<~'SQL');
		GRANT USAGE ON SCHEMA public, twin TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public, twin TO app;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA public, twin TO app;
		SQL
	$self->{log_offset} = -s $self->{node}->logfile;
	$self->start_application;
	return;
}

sub differences
{
	my ($self) = @_;
	my @counts = map { "(SELECT count(*) FROM (SELECT $_->[1] FROM $_->[0] EXCEPT ALL TABLE twin.$_->[0]) extra) +
						(SELECT count(*) FROM (TABLE twin.$_->[0] EXCEPT ALL SELECT $_->[1] FROM $_->[0]) missing)" }
	  [ customer => 'id, name' ], [ orders => 'id, customer_id, placed, total' ];

	return $self->value('SELECT ' . join(' + ', @counts));
}

# Waits for ten more transactions.  False if all the clients have failed instead.
sub application_goes_on
{
	my ($self) = @_;
	my $goal = $self->value('SELECT last_value + 10 FROM twin.transactions');
	my $reached = "SELECT last_value >= $goal FROM twin.transactions";

	$self->await("SELECT ($reached) OR NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'app')");
	return $self->value($reached);
}

# Lets the application write some more, and ends it.
sub check_application
{
	my ($self, $name) = @_;

	$self->application_goes_on;
	ok($self->end_application, "$name: the application lasts") or diag $self->{output};
	is(join('', slurp_file($self->{node}->logfile, $self->{log_offset}) =~ /^(.* app ERROR: .*\n)/mg),
		'', "$name: none of its transactions fails");
	is($self->differences, 0, "$name: the tables equal their twins");
	return;
}

sub check_completed
{
	my ($self, $name) = @_;

	is($self->outcome, 'COMPLETED', "$name: the job completes");
	$self->check_application($name);
	is($self->value($self->{result}), $self->{expected}, "$name: the change is made");
	return;
}

# Waits for the end of the newest execution, and returns its status and its error.
sub outcome
{
	my ($self) = @_;

	$self->await('SELECT NOT EXISTS (TABLE stride.running)');
	return $self->value(
		"SELECT status || CASE status WHEN 'FAILED' THEN ': ' || error_message ELSE '' END
		 FROM stride.job_executions ORDER BY id DESC LIMIT 1");
}

# The commit makes the gate outlast a crash.
sub move_gate
{
	my ($self, $step) = @_;

	$self->{session}->run("SELECT setval('twin.gate', hashtext('$step')), setval('twin.reached', 0), pg_current_xact_id()");
	return;
}

# run_to(step, function that launches the job, if any): returns once the job is held in that step.
sub run_to
{
	my ($self, $step, $launch) = @_;

	$self->move_gate($step);
	$self->{session}->run("SELECT stride.$launch('$self->{job}')") if $launch;
	$self->await("SELECT last_value = hashtext('$step') OR NOT EXISTS (TABLE stride.running) FROM twin.reached");
	croak "the job ended before $step: " . $self->outcome unless $self->value('SELECT EXISTS (TABLE stride.running)');
	return;
}

sub stop
{
	my ($self) = @_;

	$self->{session}->run('SELECT stride.stop_job(id, immediate => true) FROM stride.running');
	return $self->outcome;
}

sub abandon
{
	my ($self) = @_;

	$self->{session}->run('SELECT stride.abandon_job(max(id)) FROM stride.job_executions');
	return;
}

# Kills the job's worker, and with it every session.
sub crash
{
	my ($self) = @_;

	crash_process($self->{node}, $self->value('SELECT pid FROM stride.progress')) or croak 'the worker had gone';
	$self->end_application;
	$self->{session} = StrideSession->new($self->{node});
	return;
}

sub schema
{
	my ($self) = @_;
	my ($dump) = run_command([ qw(pg_dump --schema-only --schema=public), $self->{node}->connstr('postgres') ]);

	croak "pg_dump failed: $dump" unless $dump =~ /CREATE TABLE/;
	return $dump =~ s/^\\.*//mgr;
}

# test_as_written(name, options of set_up)
sub test_as_written
{
	my ($self, $name, %options) = @_;

	$self->set_up(%options);
	$self->as_owner($self->{call});
	$self->check_completed($name);
	return;
}

# test_other_key(name, old => text, new => text, lines => text): changes the
# tables, and hands over the sequence by the page's block with those lines.
sub test_other_key
{
	my ($self, $name, %change) = @_;
	my $lines = block($change{lines});
	my ($tables, $define) = @{$self}{qw(tables define)};

	croak 'the page has changed'
	  unless $tables =~ s/\Q$change{old}/$change{new}/ && $define =~ s/ *-- Hand over the sequence\.\n.*?\n\n/$lines/s;
	$self->test_as_written($name, tables => $tables, define => $define);
	return;
}

sub test_crashes
{
	my ($self) = @_;

	$self->set_up(gated => 1);
	for my $step (@{ $self->{steps} })
	{
		$self->run_to($step, $step eq $self->{steps}[0] && 'start_job');
		$self->crash;
		$self->start_application;
	}
	$self->move_gate('');
	$self->check_completed('a crash in each step');
	return;
}

sub test_stops
{
	my ($self) = @_;

	$self->set_up(gated => 1);
	for my $step (@{ $self->{steps} })
	{
		$self->run_to($step, 'start_job');
		is($self->stop, 'STOPPED', "it stops in $step");
	}
	$self->move_gate('');
	$self->as_owner($self->{call});
	$self->check_completed('a stop in each step');
	return;
}

# Each instance begins on the tables that the last one left.
sub test_abandons
{
	my ($self) = @_;

	$self->set_up(gated => 1);

	my $schema = $self->schema;

	for my $step (@{ $self->{steps} })
	{
		$self->run_to($step, 'start_next');
		$self->stop;
		$self->abandon;
		is($self->schema, $schema, "an abandon in $step leaves nothing behind");
	}
	$self->move_gate('');
	$self->as_owner("CALL stride.run_job('$self->{job}', next => true)");
	$self->check_completed('an abandon in each step');
	return;
}

# At this level the server logs each scan or rewrite that DDL makes.
sub test_switch_reads_no_rows
{
	my ($self) = @_;
	my ($stop) = $PAGE =~ /`(transitions => .*?)`/ or croak 'the page has changed';
	my $scan = qr/^.* DEBUG: +(?:verifying table|validating foreign key|rewriting table|building index).*/m;
	my $logfile = $self->{node}->logfile;

	$self->set_up(define => $self->{define} =~ s/(?=steps => )/$stop, /r);
	$self->{session}->run("ALTER ROLE owner SET log_min_messages = debug1; SELECT stride.start_job('$self->{job}')");
	is($self->outcome, 'STOPPED', 'it can stop before the switch');
	like(slurp_file($logfile, $self->{log_offset}), $scan, 'validation reads the rows');

	my $offset = -s $logfile;

	$self->as_owner($self->{call});
	is(join("\n", slurp_file($logfile, $offset) =~ /$scan/g), '', 'the switch does not');
	$self->{session}->run('ALTER ROLE owner RESET log_min_messages');
	$self->check_completed('a chosen moment');
	return;
}

# The job can stop between the commit of its last step and its own end.
sub test_abandon_after_switch
{
	my ($self) = @_;
	my $stop = "transitions => ARRAY[stride.transition('switch', '*', outcome => 'stop', restart_at => 'switch')], ";

	$self->set_up(define => $self->{define} =~ s/(?=steps => )/$stop/r);
	$self->{session}->run("SELECT stride.start_job('$self->{job}')");
	is($self->outcome, 'STOPPED', 'it stops after the switch');
	$self->abandon;
	$self->check_application('an abandon after the switch');
	return;
}

# As an open transaction that has written to the table: in the way of DDL, but not of the application.
sub hold_table
{
	my ($self) = @_;
	my $holder = StrideSession->new($self->{node});

	$holder->run('BEGIN; LOCK orders IN ROW EXCLUSIVE MODE');
	return $holder;
}

# Once DDL waits for the holder, keeps the lock for longer than the application would wait.
sub outlast_application
{
	my ($self, $holder, $name) = @_;
	my $waits = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE $holder->{pid} = ANY (pg_blocking_pids(pid)))";

	$self->await($waits);
	sleep 3 * $SECOND;
	ok($self->application_goes_on, "the application goes on while $name waits for a lock");

	# It has not given up.
	$self->await($waits);
	$holder->run('COMMIT');
	return;
}

sub test_held_locks
{
	my ($self) = @_;
	my @steps = grep { /^(?:prepare|index|link|switch)$/ } @{ $self->{steps} };

	$self->set_up(define => $self->{define} =~ s/(?=steps => )/$GATE_BEFORE_STEP/r);
	$self->run_to($steps[0], 'start_job');
	while (my $step = shift @steps)
	{
		my $holder = $self->hold_table;

		$self->move_gate($steps[0] // '');
		$self->outlast_application($holder, $step);
		$self->run_to($steps[0]) if @steps;
	}
	$self->check_completed('a held lock in each step with DDL');
	return;
}

sub test_abandon_with_held_lock
{
	my ($self) = @_;

	$self->set_up(define => $self->{define} =~ s/(?=steps => )/$GATE_BEFORE_STEP/r);

	my $schema = $self->schema;

	$self->run_to('switch', 'start_job');
	$self->stop;

	my $holder = $self->hold_table;
	my $calls = 0;

	StrideSession->new($self->{node})->rows_while('SELECT stride.abandon_job(max(id)) FROM stride.job_executions',
		sub { $self->outlast_application($holder, 'on_abandon') unless $calls++ });
	is($self->schema, $schema, 'an abandon ends once the lock is gone');
	$self->check_application('a held lock in an abandon');
	return;
}

sub test_all
{
	my ($self) = @_;

	$self->test_as_written('as written');
	$self->test_switch_reads_no_rows;
	$self->test_crashes;
	$self->test_stops;
	$self->test_abandons;
	$self->test_abandon_after_switch;
	$self->test_held_locks;
	$self->test_abandon_with_held_lock;
	return;
}

# A test that dies must not leave pgbench running.
sub DESTROY
{
	my ($self) = @_;

	local $?;
	$self->{pgbench}->kill_kill if $self->{pgbench};
	return;
}

1;
