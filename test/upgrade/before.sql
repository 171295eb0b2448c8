-- On the old version: leave every kind of step half done, and some history and objects of a user's.

SET statement_timeout = '5min';
SET client_min_messages = error;
CREATE EXTENSION pg_stride;
\getenv scratch STRIDE_SCRATCH

-- Each job is to touch its own thousand rows once.
CREATE TABLE counter (job text, id int, touched int NOT NULL DEFAULT 0, PRIMARY KEY (job, id));
INSERT INTO counter SELECT job, id
FROM unnest('{paging, stopped, interrupted, workers, cursor, unkeyed, materialized, dml, csv, pieces, jsonl, export, skips, cutoff}'::text[]) job,
	 generate_series(1, 1000) id;

\set csv :scratch/in.csv
\set wide :scratch/wide.csv
\set jsonl :scratch/in.jsonl
COPY (SELECT generate_series(1, 1000) AS id) TO :'csv' (FORMAT csv, HEADER);
COPY (SELECT generate_series(1, 1000) AS id, repeat(E'é\n', 150)) TO :'wide' (FORMAT csv, HEADER, ENCODING 'LATIN1');
COPY (SELECT jsonb_build_object('id', generate_series(1, 1000))) TO :'jsonl';

-- Half way, two jobs wait for a lock, and the others meet an error.
CREATE FUNCTION obstacle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF NEW.job NOT IN ('stopped', 'interrupted') THEN
		RAISE 'obstacle';
	END IF;
	WHILE NEW.job = 'interrupted' LOOP
		PERFORM pg_sleep(1);
	END LOOP;
	PERFORM pg_advisory_xact_lock(1);
	RETURN NEW;
END $$;
CREATE TRIGGER obstacle BEFORE UPDATE ON counter FOR EACH ROW WHEN (NEW.id = 550) EXECUTE FUNCTION obstacle();

CREATE PROCEDURE wait_until(query text) LANGUAGE plpgsql AS $$
DECLARE
	satisfied boolean;
BEGIN
	WHILE satisfied IS NOT TRUE LOOP
		PERFORM pg_sleep(0.01);
		EXECUTE query INTO satisfied;
	END LOOP;
END $$;

\set rows 'SELECT id FROM counter WHERE job = params.job'
SELECT stride.sql_writer('UPDATE counter c SET touched = touched + 1 FROM items i WHERE c.job = params.job AND c.id = i.id')
	AS touch \gset
SELECT stride.define_job(job, params => format('job text DEFAULT %L', job) || more_params, steps => ARRAY[
	stride.tasklet('first', 'SELECT 1'),
	stride.chunk('touch', reader, CASE job WHEN 'export' THEN stride.composite_writer(:'touch', stride.csv_writer(:'scratch' || '/out.csv'),
																			  stride.csv_writer(:'scratch' || '/out.csv.gz'))
								  ELSE :'touch' END,
				 chunk_size => 100, workers => CASE WHEN job IN ('workers', 'pieces') THEN 2 END, skip_limit => CASE job WHEN 'skips' THEN 1 END)])
FROM (SELECT unnest('{paging, stopped, interrupted, workers, export, skips, cutoff}'::text[]), stride.paging_reader(:'rows', 'id')
	  UNION ALL VALUES
		('cursor', stride.cursor_reader(:'rows', 'id')),
		('unkeyed', stride.cursor_reader(:'rows' || ' ORDER BY id')),
		('materialized', stride.cursor_reader(:'rows' || ' ORDER BY id', materialize => true)),
		('csv', stride.csv_reader(:'csv', 'id int')),
		('pieces', stride.csv_reader(:'wide', 'id int', encoding => 'LATIN1')),
		('jsonl', stride.jsonl_reader(:'jsonl', 'id int'))) j (job, reader),
	 LATERAL (SELECT CASE job WHEN 'cutoff' THEN ', before timestamptz DEFAULT now()' ELSE '' END) p (more_params);
SELECT stride.define_job('dml', ARRAY[
	stride.dml('touch', $$UPDATE counter SET touched = touched + 1 WHERE job = 'dml'$$, chunk_size => 100)]);

SELECT pg_advisory_lock(1);
SELECT stride.start_job(name) FROM stride.jobs;
CALL wait_until($$SELECT count(*) = 2 AND min(done) = 500 FROM stride.running$$);
SELECT stride.stop_job(id) FROM stride.running WHERE job_name = 'stopped';
SELECT pg_advisory_unlock(1);

-- One-off jobs, each failed at a row that is then mended.
SELECT format('CREATE TABLE %I (id int PRIMARY KEY, v int CHECK (v < 9))', name),
	   format('INSERT INTO %I SELECT n, CASE n WHEN 550 THEN 8 ELSE 0 END FROM generate_series(1, 1000) n', name),
	   format('SELECT stride.start_dml(%L, chunk_size => 100)', format('UPDATE %I SET v = v + 1', name))
FROM unnest('{resent, respelt, corrected}'::text[]) name \gexec

-- Completed instances.
CREATE TABLE calendar AS SELECT date '2027-01-02' AS today;
CREATE TABLE billed (day date);
SELECT stride.define_job('daily', ARRAY[stride.tasklet('bill', 'INSERT INTO billed VALUES (params.day)')],
						 'day date DEFAULT (SELECT today FROM calendar)');
SELECT stride.start_job('daily', '{"day": "2027-01-01"}'), stride.start_job('daily');

-- And some with defaults that only label a run.
CREATE TABLE ran (job text, day date);
CREATE PROCEDURE define_labelled(name text, params text) LANGUAGE sql AS $$
	SELECT stride.define_job(name, ARRAY[stride.tasklet('note', format('INSERT INTO ran VALUES (%L, params.day)', name))], params)
$$;
CREATE TABLE labelled (name, params) AS VALUES
	('timed', 'day date, started timestamptz DEFAULT now()'),
	('tagged', 'day date, tag uuid DEFAULT gen_random_uuid(), until date DEFAULT params.day + 1'),
	('dated', 'day date, loaded date DEFAULT (SELECT today FROM calendar)'),
	('both', 'Day DATE = (SELECT today FROM calendar), started timestamptz = now(), until date = params.day + 1'),
	('once', 'day date DEFAULT NULL, started timestamptz DEFAULT now()');
SELECT format('CALL define_labelled(%L, %L)', name, params) FROM labelled \gexec
SELECT stride.start_job(name, jsonb_build_object('day', day))
FROM unnest('{timed, tagged, dated}'::text[]) name, unnest('{2026-12-30, 2026-12-31}'::date[]) day;
SELECT stride.start_job('both'), stride.start_job('once');
CALL wait_until($$SELECT array_agg(job_name) = '{interrupted}' FROM stride.running$$);
UPDATE resent SET v = 0 WHERE id = 550;
UPDATE respelt SET v = 0 WHERE id = 550;
UPDATE corrected SET v = 0 WHERE id = 550;
CREATE TABLE old_names AS SELECT id, name FROM stride.job;

-- Statistics that hold a private text.
INSERT INTO stride.skipped_item (job_id, step_execution_id, partition_number, phase, sqlstate, detail, skipped_at)
SELECT 0, 0, 1, 'write', 'P0001', 'hush', now() FROM generate_series(1, 1000);
ANALYZE;
CREATE TABLE old_keys AS SELECT key FROM stride.job_instance;

-- A user's objects and privileges.
CREATE ROLE operator;
REVOKE EXECUTE ON FUNCTION stride.start_dml, stride.drop_job FROM PUBLIC;
GRANT EXECUTE ON FUNCTION stride.start_dml TO operator;
CREATE VIEW failures AS SELECT id, job_name FROM stride.job_executions WHERE status = 'FAILED';
CREATE FUNCTION bill(day date) RETURNS bigint SECURITY DEFINER
RETURN stride.start_job('daily', jsonb_build_object('day', day));
