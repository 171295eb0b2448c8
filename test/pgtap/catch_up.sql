-- Running the missing instances of a dated job.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE done (turn serial, value text, tenant text);
CREATE TABLE broken (value text);
CREATE FUNCTION work(value text, tenant text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM pg_advisory_xact_lock_shared(1);
	IF value IN (TABLE broken) OR (SELECT count(*) FROM stride.job_executions WHERE ended_at IS NULL) > 1 THEN
		RAISE 'broken';
	END IF;
	INSERT INTO done VALUES (DEFAULT, value, tenant);
END $$;
CREATE PROCEDURE define(type text, more text DEFAULT '', validator text DEFAULT NULL) LANGUAGE sql AS $$
	TRUNCATE done, broken;
	SELECT stride.drop_job('dated', if_exists => true);
	SELECT stride.define_job('dated', ARRAY[stride.tasklet('work', 'SELECT work(params.day::text, params.tenant)')],
							 format('day %s, tenant text DEFAULT NULL%s', type, more), validator => validator);
$$;
CREATE PROCEDURE settle(id bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	COMMIT;
	PERFORM wait_until('SELECT count(*) = 0 FROM stride.job_executions WHERE ended_at IS NULL');
	COMMIT;
END $$;
CREATE FUNCTION january(since int, until int) RETURNS bigint
RETURN stride.catch_up('dated', 'day', make_date(2027, 1, since), make_date(2027, 1, until));
CREATE FUNCTION values_done() RETURNS text RETURN list('SELECT value FROM done ORDER BY turn');
CREATE FUNCTION days() RETURNS text RETURN replace(values_done(), '2027-01-', '');

CALL define('date');
CALL stride.run_job('dated', '{"day": "2027-01-03"}');
INSERT INTO broken VALUES ('2027-01-04'), ('2027-01-06');
CALL settle(january(1, 8));
SELECT is(days(), '03,01,02', 'it runs the missing days in order, one at a time, and stops at a failure');
CALL settle(january(1, 8));
SELECT is(days() || ' ' || status, '03,01,02 FAILED', 'where it tries again') FROM last_job;
SELECT stride.abandon_job(id) FROM last_job \gset
CALL settle(january(1, 8));
SELECT is(days(), '03,01,02,05', 'it passes over an abandoned day');
TRUNCATE broken;
CALL stride.wait(january(1, 8));
SELECT is(days(), '03,01,02,05,06,07,08', 'wait returns after the last day');
SELECT stride.purge('0') \gset
SELECT is(january(1, 8), NULL, 'nothing is missing, though the history is gone');
SELECT is(january(20, 19), NULL, 'nor in an empty range');

CALL define('date');
SELECT pg_advisory_lock(1) \gset
SELECT january(3, 4) AS id \gset
SELECT is(january(1, 5), :id::bigint, 'a call joins a series that is under way');
SELECT pg_advisory_unlock(1) \gset
CALL stride.wait(:id);
SELECT is(days(), '03,01,02,04,05', 'which takes on its range');

CALL define('date');
SELECT pg_advisory_lock(1) \gset
SELECT january(1, 3) AS id \gset
SELECT wait_until($$SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted$$) \gset
SELECT stride.stop_job(:id) \gset
SELECT pg_advisory_unlock(1) \gset
CALL settle();
SELECT is(count(*), 1::bigint, 'a stop ends the series, even if its day completes') FROM stride.job_executions;

CALL define('date', validator => $$params.day <> '2027-01-02'$$);
CALL settle(january(1, 3));
SELECT is(days() || ' ' || status, '01 COMPLETED', 'a day that is refused leaves the one before it completed') FROM last_job;
SELECT min(id) AS id FROM stride.job_executions \gset
\set error `psql -X -d :DBNAME -v VERBOSITY=sqlstate -c "CALL stride.wait(:id)" 2>&1 || true`
SELECT matches(:'error'::text, '22023', 'wait raises the refusal');
SELECT throws_ok('SELECT january(1, 3)', '22023', NULL, 'and so does the next call');

CALL define('date', ', at timestamptz DEFAULT now()');
CALL stride.wait(stride.catch_up('dated', 'day', '2027-01-31', '2027-04-30', '1 month', '{"tenant": "a"}'));
SELECT is(values_done(), '2027-01-31,2027-02-28,2027-03-31,2027-04-30', 'months do not drift');
CALL stride.wait(stride.catch_up('dated', 'day', '2027-01-31', '2027-04-30', '1 month', '{"tenant": "a"}'));
SELECT is(count(*), 4::bigint, 'with nothing missing, the same call returns without an error') FROM done;
CALL stride.wait(stride.catch_up('dated', 'day', '2027-01-31', '2027-02-28', '1 month', '{"tenant": "b"}'));
SELECT is(list('SELECT tenant FROM done ORDER BY turn'), 'a,a,a,a,b,b', 'other parameters make another series');
SELECT is(stride.catch_up('dated', 'day', '2027-01-31', '2027-04-30', '1 month', '{"tenant": "a"}'), NULL,
	'a default from the clock does not');

CALL define('timestamptz');
SET TimeZone = 'Europe/Oslo';
CALL stride.wait(stride.catch_up('dated', 'day', date '2027-03-27', timestamptz '2027-03-29 12:00'));
SELECT is(values_done(), '2027-03-27 00:00:00+01,2027-03-28 00:00:00+01,2027-03-29 00:00:00+02',
	'days are those of the caller''s time zone');
RESET TimeZone;
CALL settle(stride.catch_up('dated', 'day', '2028-01-01', '2028-01-02', stop_at => now()));
SELECT is(status || ' ' || (params ->> 'day'), 'STOPPED 2028-01-01T00:00:00+00:00', 'stop_at ends the series') FROM last_job;

CALL define('date');
SELECT throws_ok(format($$SELECT stride.catch_up('dated', %s)$$, arguments), code, NULL, arguments) FROM (VALUES
	($$'night', '2027-01-01', '2027-01-02'$$, '42P02'),
	($$'tenant', '2027-01-01', '2027-01-02'$$, '22023'),
	($$'day', NULL, '2027-01-02'$$, '22004'),
	($$'day', 'soon', '2027-01-02'$$, '22007'),
	($$'day', '2027-01-01', 'infinity'$$, '22023'),
	($$'day', '2027-01-01', '2027-01-02', '0'$$, '22023'),
	($$'day', '2027-01-01', '2027-01-02', '-1 day'$$, '22023'),
	($$'day', '2027-01-01', '2027-01-02', '1 hour'$$, '22023'),
	($$'day', '2027-01-01', '2027-01-02', params => '{"day": "2027-01-01"}'$$, '22023'),
	($$'day', '1027-01-01', '2027-01-02'$$, '54000')) c (arguments, code);

SELECT * FROM finish();
