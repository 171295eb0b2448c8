# Dropping what a running job stands on, and installations that cannot run jobs.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $node = new_node('lifecycle', init => { allows_streaming => 1 });
my $no_workers =
  "SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type IN ('pg_stride worker', 'pg_stride sweeper')";

sub sql { return $node->safe_psql('postgres', shift); }

create_counter($node);
start_half_way($node, 'count');
sql(q{
	SET client_min_messages = warning;
	BEGIN;
	DROP EXTENSION pg_stride CASCADE;
	CREATE EXTENSION pg_stride;
	SELECT stride.define_job('new', ARRAY[stride.tasklet('only', 'SELECT pg_sleep(0.2)')]);
	SELECT stride.start_job('new');
	COMMIT});
is(final_status($node, 1), 'COMPLETED', 'a new installation is not disturbed by the workers of the old');
wait_until($node, $no_workers);
is(sql('TABLE tally'), '50 done', 'DROP EXTENSION ends a running job');

sql(q{SELECT stride.define_job('long', ARRAY[stride.tasklet('sleep', 'SELECT pg_sleep(3600)')]), stride.start_job('long')});
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
sql('DROP EXTENSION pg_stride');
wait_until($node, $no_workers);
is(sql(q{CREATE EXTENSION pg_stride;
		 SELECT FROM stride.define_job('new', ARRAY[stride.tasklet('only', 'SELECT')]);
		 CALL stride.run_job('new');
		 SELECT id, status FROM stride.job_executions}),
	'1|COMPLETED', '... even one in the middle of a long statement');

sql('CREATE DATABASE doomed');
$node->safe_psql('doomed', 'CREATE EXTENSION pg_stride');
create_counter($node, 'doomed');
start_half_way($node, 'count', 'doomed');
is(error_of($node, 'CREATE DATABASE bystander; DROP DATABASE bystander'), '', 'a running job holds up no other database');
like(error_of($node, 'DROP DATABASE doomed'), qr/55006/, 'DROP DATABASE refuses while a job is connected');
is(error_of($node, 'DROP DATABASE doomed WITH (FORCE)'), '', '... unless forced');
wait_until($node, $no_workers);

my $sleep = q{ARRAY[stride.tasklet('sleep', 'SELECT pg_sleep(3600)')]};
sql(qq{CREATE ROLE leaver LOGIN; SET ROLE leaver;
	   SELECT stride.define_job('orphan', $sleep, params => 'n int DEFAULT 1', max_concurrent => 1);
	   SELECT stride.start_job('orphan'), stride.start_job('orphan', '{"n": 2}')});
wait_until($node, 'SELECT count(step_name) = 1 FROM stride.progress');
sql('DROP ROLE leaver');
wait_until($node, 'SELECT count(*) = 0 FROM stride.running');
is(sql("SELECT status, error_sqlstate = '57P01' FROM stride.job_executions WHERE job_name = 'orphan' ORDER BY id"),
	"FAILED|t\nFAILED|f", 'DROP ROLE ends the jobs of that role, queued ones too');
is(sql("SELECT owner FROM stride.jobs WHERE name = 'orphan'"), '-', '... and leaves no OID that another could get');
like(error_of($node, "SELECT stride.start_next('orphan')"), qr/owner of job "orphan" has been dropped/, '... nor a job to launch');
like(error_of($node, "SELECT stride.set_mark('orphan', 'sleep', NULL)"), qr/owner of job "orphan" has been dropped/, '... or to act as');
sql(q{SELECT stride.alter_job('orphan', owner => 'postgres');
	  SELECT stride.define_job('orphan', ARRAY[stride.tasklet('sleep', 'SELECT')], params => 'n int DEFAULT 1')});
is(final_status($node, sql("SELECT stride.restart_job(min(id)) FROM stride.job_executions WHERE job_name = 'orphan'")),
	'COMPLETED', '... until a superuser adopts it');

sql(qq{CREATE ROLE barred LOGIN; SET ROLE barred; SELECT stride.define_job('barred', $sleep); RESET ROLE;
	   BEGIN; SELECT stride.start_job('barred'); REVOKE CONNECT ON DATABASE postgres FROM PUBLIC; COMMIT});
last_execution($node, 'barred');
like(sql("SELECT error_message FROM stride.job_executions WHERE job_name = 'barred'"),
	qr/could not start: permission denied for database/, 'a worker that cannot connect fails its job');

sql(qq{CREATE ROLE idler LOGIN; SET ROLE idler; SELECT stride.define_job('idle', $sleep)});
sql('DROP ROLE idler');
wait_until($node, "SELECT owner = 0 FROM stride.job WHERE name = 'idle'");

sql(q{UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'pg_stride'});
like(error_of($node, "SELECT stride.start_next('new')"),
	qr/55000.*extension is version 0\.0\.1.*HINT.*ALTER EXTENSION/s, 'a version mismatch is an error with a hint');
sql(q{UPDATE pg_extension SET extversion = default_version FROM pg_available_extensions
	  WHERE extname = 'pg_stride' AND name = extname});

# One job sleeps in SQL, one between chunks, and one waits for a standby that is not there.
sql(qq{
	SELECT stride.define_job('sleeps', $sleep);
	SELECT stride.define_job('paused', ARRAY[stride.dml('all', 'UPDATE counter SET n = 0', pause_while => 'true')]);
	SELECT stride.start_job('sleeps'), stride.start_job('paused')});
wait_until($node, "SELECT count(step_name) = 2 AND max(waiting_for) = 'pause_while' FROM stride.progress");
sql(q{ALTER SYSTEM SET synchronous_standby_names = 'absent'; SELECT pg_reload_conf()});
wait_until($node, "SELECT current_setting('synchronous_standby_names') = 'absent'");
sql("SET synchronous_commit = local; SELECT stride.start_next('new')");
wait_until($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
sql('ALTER SYSTEM RESET synchronous_standby_names');
ok($node->stop('fast', fail_ok => 1), 'no kind of wait holds up a fast shutdown');

unlike(slurp_file($node->logfile), qr/TRAP:|PANIC:|terminated by signal/, 'nothing has crashed');

done_testing();
