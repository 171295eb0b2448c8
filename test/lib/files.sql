-- For the tests of files.  Names are relative to a directory of the test's own.

SELECT :'scratch' || '/' || current_database() AS dir \gset
SELECT format('COPY (SELECT WHERE false) TO PROGRAM %L', format('rm -rf "%s" && mkdir "%1$s"', :'dir')) \gexec
CREATE FUNCTION path_of(name text) RETURNS text RETURN :'dir' || '/' || name;

CREATE PROCEDURE put_bytes(name text, content bytea) LANGUAGE plpgsql AS $$
DECLARE
	object oid := lo_from_bytea(0, content);
BEGIN
	PERFORM lo_export(object, path_of(name)), lo_unlink(object);
END $$;

CREATE PROCEDURE put(name text, content text) LANGUAGE sql AS $$
	CALL put_bytes(name, convert_to(content, 'UTF8'))
$$;

CREATE PROCEDURE shell(command text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L', format('cd "%s" && %s', path_of(''), command));
END $$;

CREATE FUNCTION content(name text) RETURNS text RETURN pg_read_file(path_of(name));

CREATE FUNCTION listing(pattern text) RETURNS text
RETURN (SELECT string_agg(name, ' ' ORDER BY name COLLATE "C") FROM pg_ls_dir(path_of('')) name WHERE name ~ pattern);

CREATE TABLE loaded (n bigserial, item text);
CREATE FUNCTION into_loaded() RETURNS jsonb
RETURN stride.sql_writer('INSERT INTO loaded (item) SELECT items::text FROM items');

CREATE VIEW last_run AS SELECT * FROM stride.job_executions ORDER BY id DESC LIMIT 1;
CREATE VIEW last_skips AS SELECT * FROM stride.skipped_items WHERE job_execution_id = (SELECT id FROM last_run);

-- Starts or restarts a job, and waits for it to end in any way.
CREATE PROCEDURE launch(job text, params jsonb DEFAULT '{}') LANGUAGE plpgsql AS $$
DECLARE
	execution bigint := stride.start_job(job, params);
BEGIN
	COMMIT;
	PERFORM final_status(execution);
END $$;

CREATE SEQUENCE job_number;
CREATE PROCEDURE run(VARIADIC steps jsonb[]) LANGUAGE plpgsql AS $$
DECLARE
	job text := 'job ' || nextval('job_number');
BEGIN
	TRUNCATE loaded;
	PERFORM stride.define_job(job, steps);
	CALL launch(job);
END $$;

-- Reads a file with this content.  The reader's path is to be :'in'.
SELECT path_of('in') AS "in" \gset
CREATE PROCEDURE load(content text, reader jsonb) LANGUAGE plpgsql AS $$
BEGIN
	IF content IS NOT NULL THEN
		CALL put('in', content);
	END IF;
	CALL run(stride.chunk('load', reader, into_loaded(), skip_limit => 100));
END $$;

-- The last run's error, or else its items and then its skips as [line: message].
CREATE FUNCTION outcome() RETURNS text
RETURN replace(coalesce(
	(SELECT error_sqlstate || ' ' || error_message FROM last_run WHERE status::text <> 'COMPLETED'),
	concat_ws(' ', (SELECT string_agg(item, ' ' ORDER BY n) FROM loaded),
			  (SELECT string_agg(format('[%s: %s]', line_number, message), ' ' ORDER BY file, line_number)
			   FROM last_skips))), path_of(''), '');

-- Makes a one-off load with these arguments, and waits for it to end in any way.
CREATE PROCEDURE load_into(target text, path text, options text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
	execution bigint;
BEGIN
	EXECUTE format('SELECT stride.start_load(%L, %L%s)', target,
				   CASE WHEN path LIKE 'lo:%' THEN path ELSE path_of(path) END, ', ' || options) INTO execution;
	COMMIT;
	PERFORM final_status(execution);
END $$;

-- The last run's error, or else a table's rows and then the skips, as in outcome().
CREATE FUNCTION outcome(target regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	rows text;
BEGIN
	EXECUTE format('SELECT string_agg(r::text, '' '' ORDER BY r) FROM %s r', target) INTO rows;
	TRUNCATE loaded;
	RETURN CASE WHEN (SELECT status::text FROM last_run) = 'COMPLETED'
				THEN concat_ws(' ', rows, nullif(outcome(), '')) ELSE outcome() END;
END $$;
