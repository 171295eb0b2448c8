-- On the old version: leave one job failed and another stopped, both half done.

SET statement_timeout = '5min';
CREATE EXTENSION pg_stride;

CREATE TABLE counter (job text, id int, touched int NOT NULL DEFAULT 0, PRIMARY KEY (job, id));
INSERT INTO counter SELECT job, id FROM unnest(ARRAY['failed', 'stopped']) job, generate_series(1, 1000) id;

SELECT stride.define_job('touch', params => 'job text', steps => ARRAY[
	stride.chunk('touch',
		reader => stride.paging_reader('SELECT id FROM counter WHERE job = params.job', key => 'id'),
		writer => stride.sql_writer(
			'UPDATE counter c SET touched = touched + 1 FROM items i WHERE c.job = params.job AND c.id = i.id'),
		chunk_size => 100)]);

CREATE PROCEDURE wait_until(query text) LANGUAGE plpgsql AS $$
DECLARE
	satisfied boolean;
BEGIN
	WHILE satisfied IS NOT TRUE LOOP
		PERFORM pg_sleep(0.01);
		EXECUTE query INTO satisfied;
	END LOOP;
END $$;

-- Half way, one job meets an error, and the other waits until it has been told to stop.
CREATE FUNCTION obstacle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF NEW.job = 'failed' THEN
		RAISE 'obstacle';
	END IF;
	PERFORM pg_advisory_xact_lock(1);
	RETURN NEW;
END $$;
CREATE TRIGGER obstacle BEFORE UPDATE ON counter FOR EACH ROW WHEN (NEW.id = 550) EXECUTE FUNCTION obstacle();

SELECT pg_advisory_lock(1);
SELECT stride.start_job('touch', '{"job": "failed"}');
SELECT stride.start_job('touch', '{"job": "stopped"}') AS stopped \gset
CALL wait_until($$SELECT count(*) = 1000 FROM counter WHERE touched = 1$$);
SELECT stride.stop_job(:stopped);
SELECT pg_advisory_unlock(1);
CALL wait_until($$SELECT array_agg(status::text ORDER BY id) = '{FAILED,STOPPED}' FROM stride.job_executions$$);
