# The examples of docs/migration-tools.md, run by the real tools, as an ordinary
# role, through pgbouncer in transaction mode.
use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use File::Basename qw(dirname);
use File::Path qw(make_path);
use IO::Socket::INET;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use StrideSession;
use StrideTest;
use Test::More;
use Time::HiRes qw(usleep);

plan skip_all => 'tools/run-tests installs the migration tools only on Debian' unless $ENV{STRIDE_FLYWAY};

my $node = new_node('main');
my $project = PostgreSQL::Test::Utils::tempdir();
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $password = $node->safe_psql('postgres', 'SELECT gen_random_uuid()');

# A file of the manual is a block of code after its name and a colon.
my %examples = slurp_file('../docs/migration-tools.md') =~ /`([\w\/.]+)`:\n\n```\w+\n(.*?)```/gs;

sub sql { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

sub write_files
{
	my (%files) = @_;

	for my $name (keys %files)
	{
		make_path(dirname("$project/$name"));
		unlink "$project/$name";
		append_to_file("$project/$name", $files{$name});
	}
	return;
}

# What each tool's project has before these migrations.
write_files(
	'users.txt' => qq{"deploy" "$password"\n},
	'pgbouncer.ini' => <<~"INI",
		[databases]
		postgres = host=${\ $node->host} port=${\ $node->port}
		[pgbouncer]
		listen_addr = 127.0.0.1
		listen_port = $port
		unix_socket_dir =
		auth_type = md5
		auth_file = $project/users.txt
		pool_mode = transaction
		ignore_startup_parameters = extra_float_digits
		logfile = $project/pgbouncer.log
		INI
	'alembic.ini' => "[alembic]\nscript_location = .\n",
	'env.py' => <<~"PYTHON",
		from alembic import context
		from sqlalchemy import create_engine
		with create_engine("postgresql://deploy:$password\@127.0.0.1:$port/postgres").connect() as connection:
		    context.configure(connection=connection)
		    with context.begin_transaction():
		        context.run_migrations()
		PYTHON
	'settings.py' => <<~"PYTHON",
		SECRET_KEY = "unused"
		INSTALLED_APPS = ["shop"]
		DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "deploy",
		                         "PASSWORD": "$password", "HOST": "127.0.0.1", "PORT": $port}}
		PYTHON
	'shop/__init__.py' => '',
	'shop/migrations/__init__.py' => '',
	'shop/migrations/0001_initial.py' => <<~'PYTHON');
		from django.db import migrations, models
		class Migration(migrations.Migration):
		    operations = [migrations.SeparateDatabaseAndState(state_operations=[migrations.CreateModel(
		        "Order", [("id", models.IntegerField(primary_key=True))], options={"db_table": "orders"})])]
		PYTHON

local @ENV{qw(FLYWAY_URL FLYWAY_USER FLYWAY_PASSWORD FLYWAY_LOCATIONS FLYWAY_BASELINE_ON_MIGRATE FLYWAY_BASELINE_VERSION)} =
  ("jdbc:postgresql://127.0.0.1:$port/postgres?preferQueryMode=simple", 'deploy', $password, 'filesystem:sql', 'true', 0);

my @flyway = ('java', '-XX:TieredStopAtLevel=1', '-classpath', "$ENV{STRIDE_FLYWAY}/*", getcwd() . '/flyway/RunFlyway.java');

# "setting" is as the hint names it, and "without" takes it out of a file.
my %tools = (
	Flyway => {
		migrate => [ @flyway, 'migrate' ],
		repair => [ @flyway, 'repair' ],
		setting => 'executeInTransaction=false',
		without => sub { s/executeInTransaction=false//r }
	},
	Alembic => {
		migrate => [qw(/usr/bin/python3 -B -m alembic upgrade head)],
		setting => 'autocommit_block()',
		without => sub { s/with .*autocommit_block\(\)/if True/r }
	},
	Django => {
		migrate => [qw(/usr/bin/python3 -B -m django migrate --settings settings)],
		setting => 'atomic = False',
		without => sub { s/atomic = False//r }
	});

sub start_in_project
{
	my ($command, $output) = @_;

	return IPC::Run::start($command, '<', \undef, '>&', $output, init => sub { chdir $project or die $! });
}

# The output of a command that fails, or else nothing.
sub failure_of
{
	my ($command) = @_;
	my $output;

	return start_in_project($command, \$output)->finish ? '' : $output;
}

# The trigger counts each row's updates, and lets the test hold the job.
sub refill
{
	sql(q{
		SELECT stride.drop_job(name) FROM stride.jobs;
		DROP OWNED BY deploy;
		GRANT CREATE ON SCHEMA public TO deploy;
		SET ROLE deploy;
		CREATE TABLE orders (id int PRIMARY KEY, total numeric, updates int DEFAULT 0);
		INSERT INTO orders SELECT id, CASE id WHEN 2500 THEN 'NaN' ELSE id / 4.0 END FROM generate_series(1, 5000) id;
		CREATE FUNCTION count_update() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN PERFORM pg_advisory_xact_lock_shared(1); NEW.updates = OLD.updates + 1; RETURN NEW; END';
		CREATE TRIGGER count_update BEFORE UPDATE ON orders FOR EACH ROW WHEN (NEW.total = OLD.total) EXECUTE FUNCTION count_update()});
	return;
}

# The process in which a CALL waits, once there is one.
sub waiting_call
{
	my $call = q{SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Extension' AND query LIKE 'CALL stride%'};

	return StrideTest::poll($node, $call, qr/^\d+$/);
}

sub test_tool
{
	my ($name, $tool) = @_;

	refill();
	write_files(map { my $file = $_; $file => map { $tool->{without}->() } $examples{$file} } keys %examples);
	like(failure_of($tool->{migrate}), qr/transaction block.*Hint:.*\Q$tool->{setting}\E/si,
		"$name without its setting is told of it");

	write_files(%examples);
	like(failure_of($tool->{migrate}), qr/cannot convert NaN to bigint/, "... with it, the job's error fails the migration");
	is(sql('SELECT count(cents) BETWEEN 1 AND 4999 FROM orders'), 't', '... which is half done');
	sql('UPDATE orders SET total = 1 WHERE id = 2500');
	is(failure_of($tool->{repair}), '', '... repair') if $tool->{repair};

	my $holder = StrideSession->new($node);

	$holder->run('SELECT pg_advisory_lock(1)');
	my $killed = start_in_project($tool->{migrate}, \my $ignored);
	my $caller = waiting_call();
	is(sql(q{SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xmin IS NOT NULL}),
		0, '... it holds no snapshot that would keep pages from being pruned');
	$killed->kill_kill;
	sql("SELECT pg_terminate_backend($caller, 60000)");

	my $again = start_in_project($tool->{migrate}, \my $output);
	waiting_call();
	$holder->run('SELECT pg_advisory_unlock(1)');
	ok($again->finish, '... after a killed deployment, the next waits for the same job') or diag $output;
	is(sql('SELECT count(*) FROM orders WHERE cents = total * 100 AND updates = 1'), 5000, '... each row is done once');
	is(sql(q{SELECT string_agg(status, ' ' ORDER BY id), count(DISTINCT instance_id) FROM stride.job_executions}),
		'FAILED COMPLETED|1', '... by one instance');
	return;
}

sql('CREATE ROLE deploy LOGIN');
my $pgbouncer = IPC::Run::start([ '/usr/sbin/pgbouncer', '--quiet', "$project/pgbouncer.ini" ]);
END { local $?; $pgbouncer->kill_kill if $pgbouncer }
until (IO::Socket::INET->new("127.0.0.1:$port"))
{
	die 'pgbouncer did not start' unless $pgbouncer->pumpable;
	usleep(10_000);
}

is(keys %examples, 7, 'the manual has its files');
test_tool($_, $tools{$_}) for sort keys %tools;

done_testing();
