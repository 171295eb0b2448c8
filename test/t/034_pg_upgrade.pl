# pg_upgrade keeps definitions, history and checkpoints.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideTest;
use Test::More;

my $old = new_node('old');
my $new = new_node('new');
my ($bindir) = run_command([ 'pg_config', '--bindir' ]);

create_counter($old);
my $id = start_half_way($old, 'count');
$new->safe_psql('postgres', 'DROP EXTENSION pg_stride');
$_->stop for $old, $new;

chdir PostgreSQL::Test::Utils::tempdir;
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-bindir' => $bindir,
		'--new-bindir' => $bindir,
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-port' => $old->port,
		'--new-port' => $new->port,
		'--socketdir' => $new->host
	],
	'pg_upgrade succeeds');
chdir '/';

$new->start;
like(last_execution($new, 'count'), qr/^FAILED\|ST011\|.*upgraded/, 'the job that was running is held');
is($new->safe_psql('postgres', 'TABLE tally'), '50 done', 'nothing ran during the upgrade');
is(finish_counting($new, 'count', "SELECT stride.restart_job($id)"),
	'COMPLETED, 100 done', 'it goes on from its checkpoint');

done_testing();
