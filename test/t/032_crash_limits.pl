# Crashes that take something with them: unlogged tables, or the postmaster.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

my $node = new_node('limits');

sub sql { return $node->safe_psql('postgres', shift); }

sub error_message_of
{
	my ($job) = @_;

	last_execution($node, $job);
	return sql("SELECT error_message FROM stride.job_executions WHERE job_name = '$job' ORDER BY id DESC LIMIT 1");
}

create_counter($node);
sql(q{
	CREATE UNLOGGED TABLE staging (id int);
	CREATE FUNCTION stage_late() RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		IF (SELECT min(id) FROM stride.items() AS i (id int)) > 20 THEN
			INSERT INTO staging SELECT id FROM stride.items() AS i (id int);
		END IF;
	END $$;
	CREATE FUNCTION counting_and(writer jsonb) RETURNS jsonb
	RETURN jsonb_set(counting_step(), '{writer}', stride.composite_writer(counting_step() -> 'writer', writer));

	SELECT stride.define_job('target', ARRAY[counting_and(stride.table_writer('staging'))]);
	SELECT stride.define_job('late', ARRAY[counting_and(stride.sql_writer('SELECT stage_late()'))]);
	SELECT stride.define_job('earlier', ARRAY[
		stride.tasklet('stage', 'INSERT INTO staging VALUES (1)'), counting_step()]);
	SELECT stride.define_job('refilled', ARRAY[
		stride.tasklet('stage', 'INSERT INTO staging VALUES (1)', allow_start_if_complete => true),
		counting_step()])});

start_half_way($node, 'target');
restart_node($node, 'fast');
is(finish_counting($node, 'target'), 'COMPLETED, 100 done', 'an unlogged target survives a clean restart');

for my $job (qw(target late earlier))
{
	start_half_way($node, $job);
	restart_node($node, 'immediate');
	is(finish_counting($node, $job), 'FAILED, 50 done', "$job: does not go on after a crash");
	like(error_message_of($job), qr/unlogged table public.staging has been emptied/, '... and says why');
}

start_half_way($node, 'refilled');
restart_node($node, 'immediate');
is(finish_counting($node, 'refilled'), 'COMPLETED, 100 done', 'a step that refills the table may go on');
is(sql('TABLE staging'), '1', '... and has refilled it');

sql('CREATE DATABASE closed');
$node->safe_psql('closed', 'CREATE EXTENSION pg_stride');
create_counter($node, 'closed');
start_half_way($node, 'count', 'closed');
sql('ALTER DATABASE closed ALLOW_CONNECTIONS false');
restart_node($node, 'immediate');
sql('SELECT stride.resume()');
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'pg_stride launcher' AND wait_event = 'Extension'");
sql('ALTER DATABASE closed ALLOW_CONNECTIONS true');
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = 'closed' AND backend_type = 'pg_stride worker'");
is(finish_counting($node, 'count', undef, 'closed'), 'COMPLETED, 100 done',
	'a database that was closed at start-up resumes once it is opened');

# A worker that outlived the postmaster would keep the next one from starting.
sql(q{SELECT stride.define_job('busy', ARRAY[stride.tasklet('spin', 'SELECT NOT is_open FROM gate', repeat => true)]);
	  UPDATE gate SET is_open = false;
	  SELECT stride.start_job('busy')});
wait_until($node, "SELECT commit_count > 0 FROM stride.step_executions WHERE job_name = 'busy'");
$node->kill9;
unlink $node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock';
my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;
usleep(100_000) until $node->start(fail_ok => 1) || time() > $deadline;
like(finish_counting($node, 'busy'), qr/^COMPLETED/, 'a busy job resumes after the postmaster was killed');

done_testing();
