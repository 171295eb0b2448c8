# Statements as people write them give the single statement's result: with no
# options, and in small chunks by two workers with a stop after the first.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use StrideSession;
use StrideTest;
use Test::More;

my @statements = grep { /\S/ && !/^--/ } split /\n/, <<'SQL';
-- One table
UPDATE member SET mail = lower(mail) WHERE mail <> lower(mail)
UPDATE shelf SET code = lower(code)
UPDATE loan SET fee = fee * 2 WHERE state = 'out' RETURNING id
DELETE FROM loan WHERE due < '2024-11-01'
DELETE FROM visit WHERE at < '2025-01-01'

-- Values and conditions from other tables
UPDATE member m SET last_due = (SELECT max(due) FROM loan l WHERE l.member = m.id)
UPDATE loan l SET books = b.n FROM (SELECT loan, count(*) AS n FROM loan_book GROUP BY loan) b WHERE b.loan = l.id
UPDATE member m SET mail = s.mail FROM signup s WHERE s.id = m.id
UPDATE member SET branch = v.new FROM (VALUES (1, 2), (2, 3)) v (old, new) WHERE branch = v.old
DELETE FROM member m WHERE NOT EXISTS (SELECT FROM loan l WHERE l.member = m.id)
DELETE FROM loan l WHERE NOT EXISTS (SELECT FROM loan_book b WHERE b.loan = l.id)
DELETE FROM loan WHERE id NOT IN (SELECT loan FROM loan_book)
DELETE FROM loan_book b USING loan l WHERE l.id = b.loan AND l.state = 'lost'
DELETE FROM loan WHERE member IN (SELECT id FROM member WHERE branch = 4)
DELETE FROM loan WHERE id IN (SELECT id FROM old_loan)

-- Duplicates
DELETE FROM member later USING member earlier WHERE later.mail = earlier.mail AND later.id > earlier.id
DELETE FROM member WHERE id NOT IN (SELECT min(id) FROM member GROUP BY mail)
DELETE FROM member WHERE id IN (SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY mail ORDER BY id) AS nth FROM member) m WHERE nth > 1)
DELETE FROM loan l WHERE EXISTS (SELECT FROM loan newer WHERE newer.member = l.member AND newer.due > l.due)

-- Other reads of the target
UPDATE member m SET nick = m.nick || ' via ' || s.nick FROM member s WHERE s.id = m.sponsor
UPDATE loan SET state = 'moved' WHERE id IN (SELECT l.id FROM loan l JOIN member m ON m.id = l.member WHERE m.branch = 2)
UPDATE loan l SET state = coalesce(m.nick, 'nobody') FROM loan same LEFT JOIN member m ON m.id = same.member + 50 WHERE same.id = l.id
UPDATE member m SET place = r.place FROM (SELECT id, row_number() OVER (ORDER BY points DESC, id) AS place FROM member) r WHERE r.id = m.id
UPDATE member SET points = points - (SELECT min(points) FROM member)
WITH best AS (SELECT id FROM member ORDER BY points DESC, id LIMIT 40) UPDATE member m SET points = 0 FROM best WHERE best.id = m.id
INSERT INTO loan SELECT id + 1000, member, fee, due + 14, state FROM loan WHERE state = 'out'

-- Archiving
INSERT INTO old_loan SELECT * FROM loan l WHERE NOT EXISTS (SELECT FROM old_loan o WHERE o.id = l.id)
INSERT INTO old_loan SELECT l.* FROM loan l LEFT JOIN old_loan o USING (id) WHERE o.id IS NULL
INSERT INTO old_loan TABLE loan ON CONFLICT DO NOTHING
WITH gone AS (DELETE FROM loan WHERE state = 'back' AND id % 8 > 0 RETURNING *) INSERT INTO old_loan TABLE gone
WITH kept AS (INSERT INTO old_loan SELECT * FROM loan WHERE state = 'back' AND id % 8 > 0 RETURNING id) DELETE FROM loan WHERE id IN (TABLE kept)

-- Summaries
INSERT INTO per_id SELECT member, sum(fee) FROM loan GROUP BY member
INSERT INTO per_id SELECT m.id, count(l.id) FROM member m LEFT JOIN loan l ON l.member = m.id GROUP BY m.id
INSERT INTO per_day SELECT at::date, count(*) FROM visit GROUP BY 1
INSERT INTO per_day SELECT date_trunc('week', due), sum(fee) FROM loan GROUP BY 1
INSERT INTO word SELECT DISTINCT state FROM loan

-- Other sources
INSERT INTO word SELECT nick FROM member UNION ALL SELECT code FROM shelf
INSERT INTO shelf SELECT 'T-' || n, n FROM generate_series(1, 200) n
INSERT INTO shelf SELECT mail, id FROM signup
INSERT INTO per_id TABLE fee_due
INSERT INTO member (id, mail, nick) TABLE signup ON CONFLICT (id) DO UPDATE SET mail = excluded.mail
MERGE INTO member m USING signup s ON s.id = m.id WHEN MATCHED THEN UPDATE SET mail = s.mail WHEN NOT MATCHED THEN INSERT (id, mail) VALUES (s.id, s.mail)
SQL

my $node = new_node('main', conf => 'deadlock_timeout = 100ms');
my $session = StrideSession->new($node);
my $tables = slurp_file('lib/everyday.sql');
my @refused;

$session->run('CREATE SEQUENCE public.chunks');

sub refill
{
	$session->run("DROP SCHEMA IF EXISTS library CASCADE; CREATE SCHEMA library; SET search_path = library; $tables");
	return;
}

sub contents
{
	return join "\n",
	  map { $session->value("SELECT concat_ws(' ', '$_', count(*), md5(string_agg(r::text, '' ORDER BY r::text))) FROM $_ r") }
	  qw(member loan loan_book old_loan visit shelf per_day per_id word);
}

# Returns the error, if there is one.
sub run_with_stop
{
	my ($statement) = @_;
	my $arguments = "\$\$$statement\$\$, chunk_size => 7, workers => 2";
	my $id = $session->value(
		qq{SELECT stride.start_dml($arguments, listeners => '{"after_chunk": "SELECT nextval(''public.chunks'')"}',
			pause_while => 'SELECT is_called FROM public.chunks') FROM setval('public.chunks', 1, false)});

	wait_until($node, "SELECT is_called OR ended_at IS NOT NULL FROM chunks, stride.job_executions WHERE id = $id");
	$session->error_of("SELECT stride.stop_job($id)");
	return if final_status($node, $id) eq 'COMPLETED';
	return $session->error_of("CALL stride.run_dml($arguments)");
}

for my $statement (@statements)
{
	refill();
	my $before = contents();

	$session->run("BEGIN; $statement");
	my $expected = contents();
	$session->run('ROLLBACK');
	die "the statement changes nothing: $statement" if $expected eq $before;

	my $error = $session->error_of("CALL stride.run_dml(\$\$$statement\$\$)");

	if ($error && $error->{sqlstate} eq '0A000')
	{
		push @refused, "$statement\n  $error";
		is(contents(), $before, "refused before any change: $statement");
		next;
	}
	is(($error // '') . contents(), $expected, $statement);

	refill();
	$error = run_with_stop($statement);
	is(($error // '') . contents(), $expected, '... and across a stop');
	$session->run('SELECT stride.drop_job(name) FROM stride.jobs');
}

note join "\n", 'Refused:', @refused;
cmp_ok(@statements - @refused, '>=', 38, 'nearly all of the ' . @statements . ' statements run');

done_testing();
