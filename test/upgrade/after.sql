-- On the new version: finish the jobs that before.sql left, from their checkpoints.

SET statement_timeout = '5min';
SET client_min_messages = error;
\getenv scratch STRIDE_SCRATCH

CREATE PROCEDURE expect(holds boolean, what text) LANGUAGE plpgsql AS $$
BEGIN
	ASSERT holds, what;
END $$;
CREATE FUNCTION error_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
	RETURN NULL;
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE;
END $$;
CREATE FUNCTION is_true(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	answer boolean;
BEGIN
	EXECUTE 'SELECT ' || query INTO answer;
	RETURN answer;
END $$;

CALL expect(is_true('bool_and(half) FROM (SELECT min(touched) = 0 AND max(touched) = 1 AS half FROM counter GROUP BY job) j'),
			'every job is half done');

CREATE FUNCTION estimate(detail text) RETURNS jsonb LANGUAGE plpgsql SET role = operator AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE format('EXPLAIN (FORMAT JSON) SELECT FROM stride.skipped_item WHERE detail = %L', detail) INTO plan;
	RETURN plan #> '{0,Plan,Plan Rows}';
END $$;
CALL expect(estimate('hush') = estimate('loud'), 'old statistics tell another role nothing');
DELETE FROM stride.skipped_item WHERE job_id = 0;
CALL expect(is_true('NOT EXISTS (SELECT FROM stride.job_instance i, old_keys old WHERE old.key IN (i.key, i.series))'),
			'nor do old keys');
CALL expect(is_true($$count(*) = 3 AND bool_and(
						NOT EXISTS (SELECT FROM stride.job j WHERE strpos(j::text, old.name) > 0) AND
						NOT EXISTS (SELECT FROM stride.job_definition d WHERE strpos(d::text, old.name) > 0) AND
						NOT EXISTS (SELECT FROM pg_stats s WHERE schemaname = 'stride' AND attname = 'name' AND strpos(s::text, old.name) > 0))
					  FROM old_names old WHERE name LIKE 'dml\_%'$$), 'the digests of statements are gone');
CALL expect(is_true($$count(*) = 1 FROM stride.jobs WHERE name ~ '^UPDATE resent SET v = v [+] 1 #[0-9]+$'$$),
			'a one-off job is shown by its statement');
CALL expect(is_true($$bool_and(j.name = old.name) FROM stride.job j JOIN old_names old USING (id) WHERE j.work IS NULL$$),
			'other jobs keep their names');

DROP TRIGGER obstacle ON counter;
SELECT stride.start_next('cutoff');
SELECT stride.replay_skipped(last_execution_id) FROM stride.job_instances WHERE job_name = 'skips';
SELECT stride.restart_job(last_execution_id) FROM stride.job_instances
WHERE status IN ('FAILED', 'STOPPED') AND job_name NOT LIKE 'UPDATE %' AND job_name <> 'interrupted';
SELECT format('CALL stride.wait(%s)', max(id)) FROM stride.job_executions WHERE job_name NOT LIKE 'UPDATE %' GROUP BY job_name \gexec

CALL expect(is_true('bool_and(touched = 1) FROM counter'), 'every row is touched once');
CALL expect(is_true($$bool_and(written = 1000) FROM (SELECT sum(write_count) AS written FROM stride.step_executions
					  WHERE step_name = 'touch' GROUP BY job_name) j$$), 'the counts add up over both versions');
CALL expect(is_true($$count(*) = count(DISTINCT job_name) FROM stride.step_executions WHERE step_name = 'first'$$),
			'no completed step runs again');
SELECT E'id\n' || string_agg(n || E'\n', '' ORDER BY n) AS lines FROM generate_series(1, 1000) n \gset
CALL expect(pg_read_file(:'scratch' || '/out.csv') = :'lines', 'the file is whole');
CALL expect(pg_read_file(:'scratch' || '/out.csv.gz') = :'lines', 'a file begun as plain text goes on as that');

CALL stride.run_dml('UPDATE resent SET v = v + 1');
CALL stride.run_dml('update respelt set v=v+1');
CALL expect(error_of($$SELECT stride.start_dml('UPDATE corrected SET v = v + 1 WHERE v < 8')$$) = 'ST013',
			'another statement would repeat the work of an old run');
SELECT name FROM stride.jobs WHERE definition #>> '{steps,0,sql}' LIKE '%corrected%' \gset
CALL stride.run_dml('UPDATE corrected SET v = v + 1 WHERE v < 8', name => :'name');
CALL expect(is_true('bool_and(v = 1) FROM (TABLE resent UNION ALL TABLE respelt UNION ALL TABLE corrected) t'),
			'one-off jobs go on where they were');
CALL expect(is_true('NOT EXISTS (SELECT id FROM stride.job EXCEPT SELECT id FROM old_names)'), 'as the jobs that they were');

CALL expect(error_of($$SELECT stride.start_job('daily', '{"day": "2027-01-01"}')$$) = 'ST002', 'a completed instance stays so');
CALL expect(error_of($$SELECT stride.start_job('daily')$$) = 'ST002', 'also one whose value came from a default');
CALL expect(stride.catch_up('daily', 'day', '2027-01-01', '2027-01-02') IS NULL, 'and neither counts as missing');

-- A deployment defines the jobs again, on another day.
SELECT format('CALL define_labelled(%L, %L)', name, params || ', added int DEFAULT NULL') FROM labelled \gexec
CALL expect(error_of($$SELECT stride.start_job('both')$$) = 'ST002', 'a label beside a date does not begin a new run');
UPDATE calendar SET today = '2027-01-05';
SELECT format('CALL stride.run_job(%L, %L, next => true)', name, jsonb_build_object('day', day))
FROM unnest('{timed, tagged, dated}'::text[]) name, unnest('{2026-12-30, 2026-12-31, 2027-01-01, 2027-01-01}'::date[]) day \gexec
CALL stride.run_job('both', next => true);
CALL stride.run_job('both', next => true);
CALL expect(stride.catch_up('both', 'day', '2027-01-02', '2027-01-02') IS NULL, 'a day that ran beside a label is not missing');
CALL expect(stride.catch_up('timed', 'day', '2026-12-30', '2027-01-01') IS NULL, 'nor is one that was given');
CALL expect(error_of($$SELECT stride.start_job('once')$$) = 'ST002', 'a job with only a label has completed');
CALL expect(is_true('count(*) = 12 AND count(DISTINCT ran) = 12 FROM ran'), 'each day has run once, before or after the update');
CALL stride.run_job('once', next => true);
CALL stride.run_job('timed', '{"day": "2026-12-30", "started": "2027-01-01"}');
CALL expect(is_true('count(*) = 14 FROM ran'), 'start_next repeats a job with only a label, and a label that is given identifies');
CALL define_labelled('timed', 'day date, started timestamptz DEFAULT clock_timestamp()');
CALL stride.run_job('timed', '{"day": "2026-12-30"}');
CALL expect(is_true('count(*) = 15 FROM ran'), 'a default that was written after the update identifies');

CALL stride.wait(bill('2027-01-03'));
CALL expect(is_true('count(*) = 3 AND count(DISTINCT day) = 3 FROM billed'), 'a user''s function still works');
CALL expect(is_true('count(*) > 0 FROM failures'), 'and so does a user''s view');
CALL expect(is_true($$bool_and(has_function_privilege('operator', oid, 'EXECUTE') = (proname = 'start_dml') AND
							   NOT has_function_privilege('public', oid, 'EXECUTE'))
					  FROM pg_proc WHERE oid IN ('stride.start_dml'::regproc, 'stride.drop_job'::regproc)$$),
			'privileges are kept');
\set dumped `pg_dump --schema-only | grep -c 'stride.start_dml.* TO operator'`
CALL expect(:dumped = 1, 'and dumped');

-- What remains must equal a fresh install.
REVOKE EXECUTE ON FUNCTION stride.start_dml FROM operator;
GRANT EXECUTE ON FUNCTION stride.start_dml, stride.drop_job TO PUBLIC;
