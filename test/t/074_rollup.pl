# Rollups that tick under pg_cron, beside slow, late and aborted writers, through stops and crashes.
# STRIDE_FAULTS sets how many of those, and STRIDE_SEED their order.
use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

skip_all_without_extension('pg_cron');

my $seed = $ENV{STRIDE_SEED} // 1;
my $node = new_node('rollup', preload => ['pg_cron'],
	conf => "max_prepared_transactions = 10\ncron.use_background_workers = on\nmax_worker_processes = 24\nstride.max_workers = 8");
my $directory = PostgreSQL::Test::Utils::tempdir;

srand($seed);

sub sql { return $node->safe_psql('postgres', shift); }

# pg_cron's shortest period is a minute, so one of its runs gives all the ticks.  Each job has two instances at a time.
sql(<<'SQL');
CREATE EXTENSION pg_cron;
CREATE TABLE event (id bigserial PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), shop int, amount int, note int)
	WITH (vacuum_truncate = off);
CREATE INDEX ON event (at);
CREATE TABLE total (job text, shop int, sales bigint, amount bigint, PRIMARY KEY (job, shop));
INSERT INTO event (at, shop, amount) SELECT clock_timestamp(), n % 10, n FROM generate_series(1, 20000) n;
SELECT stride.define_job(key, params => 'lane int', steps => ARRAY[stride.chunk('add',
	stride.paging_reader('TABLE event', key, incremental => true),
	stride.sql_writer(format($$INSERT INTO total SELECT %L, shop, count(*), sum(amount) FROM items GROUP BY shop ORDER BY shop
		ON CONFLICT (job, shop) DO UPDATE SET sales = total.sales + excluded.sales, amount = total.amount + excluded.amount$$, key)),
	workers => 2, chunk_size => 50)])
FROM unnest('{id, at}'::text[]) key;

-- Half of the runs that were stopped are given up.
CREATE PROCEDURE tick(job text, lane int) LANGUAGE plpgsql AS $$
DECLARE
	last stride.job_instances;
BEGIN
	SELECT * INTO last FROM stride.job_instances WHERE job_name = job AND params -> 'lane' = to_jsonb(lane) ORDER BY id DESC LIMIT 1;
	IF last.status = 'STOPPED' AND last.last_execution_id % 2 = 0 THEN
		PERFORM stride.abandon_job(last.last_execution_id);
	ELSIF last.status = 'STOPPED' THEN
		PERFORM stride.restart_job(last.last_execution_id);
	ELSE
		PERFORM stride.start_next(job, jsonb_build_object('lane', lane), again => true);
	END IF;
EXCEPTION WHEN SQLSTATE 'ST000' THEN
	NULL;
END $$;
CREATE PROCEDURE keep_ticking() LANGUAGE plpgsql AS $$
BEGIN
	FOR n IN 1 .. 1e9 LOOP
		EXIT WHEN NOT EXISTS (TABLE cron.job);
		CALL tick((ARRAY['id', 'at'])[n % 2 + 1], n / 2 % 2);
		COMMIT;
		PERFORM pg_sleep(0.02);
		COMMIT;
	END LOOP;
END $$;
SELECT cron.schedule('@reboot', 'CALL keep_ticking()');
SQL

my $insert = "INSERT INTO event (shop, amount) VALUES (:shop, :amount);\n";
my $nap = "\\sleep :nap ms\n";
my %writers = (
	'quick@20' => $insert,
	'slow@2' => "BEGIN;\n$insert$nap${insert}COMMIT;\n",
	'late@2' => "BEGIN;\n$nap${insert}COMMIT;\n",
	'aborted@2' => "BEGIN;\n$insert${nap}ROLLBACK;\n",
	'numbered@2' => "BEGIN;\nSELECT nextval('event_id_seq') AS id \\gset\n${nap}INSERT INTO event VALUES (:id, now(), :shop, :amount);\nCOMMIT;\n",
	'changing@4' => "UPDATE event SET note = :nap WHERE id = (SELECT max(id) - :amount FROM event);\n",
	'prepared@1' => "BEGIN;\n${insert}PREPARE TRANSACTION 'w:client_id';\n${nap}COMMIT PREPARED 'w:client_id';\n");

for my $name (keys %writers)
{
	append_to_file("$directory/" . ($name =~ s/@.*//r),
		"\\set shop random(0, 9)\n\\set amount random(1, 1000)\n\\set nap random(1, 300)\n$writers{$name}");
}

my ($pgbench, $complaints) = (undef, '');

sub commit_prepared
{
	sql(q{SELECT format('COMMIT PREPARED %L', gid) FROM pg_prepared_xacts \gexec});
	return;
}

# The log shows each wait of a writer for a lock.
sub start_writers
{
	local $ENV{PGOPTIONS} = '-c log_lock_waits=on -c deadlock_timeout=1ms';
	local $ENV{PGAPPNAME} = 'pgbench';

	commit_prepared();
	$pgbench = IPC::Run::start(
		[ qw(pgbench --no-vacuum --client=6 --time=3600), '--random-seed=' . int(rand(1e9)),
		  (map { "--file=$directory/$_" } sort keys %writers), $node->connstr('postgres') ],
		'>', \my $report, '2>', \$complaints);
	return;
}

sub end_writers
{
	$pgbench->kill_kill;
	return;
}

sub stop_one
{
	my ($immediate) = @_;
	my $salt = int(rand(1e6));

	$node->psql('postgres', "SELECT stride.stop_job(id, $immediate) FROM (SELECT id FROM stride.running ORDER BY hashint8(id + $salt) LIMIT 1) r",
		stderr => \my $has_ended);
	return;
}

sub crash
{
	$node->stop('immediate');
	end_writers();
	$node->start;
	start_writers();
	return;
}

sub await_progress
{
	my $before = sql('SELECT max(id) FROM stride.job_executions');

	wait_until($node, "SELECT count(DISTINCT job_name) = 2 FROM stride.job_executions WHERE id > coalesce(nullif('$before', ''), '0')::bigint");
	return;
}

restart_node($node, 'fast');
start_writers();
for my $fault (1 .. $ENV{STRIDE_FAULTS} // 20)
{
	await_progress() if $fault % 5 == 0;
	usleep(rand(200_000));
	$fault % 8 == 3 ? crash() : stop_one(rand() < 0.5 ? 'true' : 'false');
}
await_progress();
ok($pgbench->pumpable, 'the writers were at work to the end') or diag $complaints;
end_writers();
sql('TRUNCATE cron.job');
wait_until($node, q{SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'pgbench' OR query = 'CALL keep_ticking()')});
commit_prepared();
wait_until($node, 'SELECT NOT EXISTS (TABLE stride.running)');
sql(qq{CALL stride.run_job('$_', '{"lane": 2}')}) for qw(id at);

cmp_ok(sql('SELECT count(*) FROM event'), '>', 20000, 'rows have arrived');
is(sql("SELECT shop, sales, amount FROM total WHERE job = '$_' ORDER BY 1"),
	sql('SELECT shop, count(*), sum(amount) FROM event GROUP BY 1 ORDER BY 1'), "the rollup by $_ equals one GROUP BY (seed $seed)")
  for qw(id at);
is(sql(q{SELECT string_agg(DISTINCT error_message, '; ') FROM stride.job_executions WHERE error_sqlstate NOT IN ('ST011', '57014')}),
	'', 'runs failed only where they were interrupted');
unlike(slurp_file($node->logfile), qr/pgbench LOG: .* waiting for \w+ on (?:relation|transaction)/, 'no writer waited for a lock');
note sql(q{SELECT status, count(*) FROM stride.job_executions GROUP BY 1});

done_testing();
