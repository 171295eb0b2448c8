-- For pgTAP files that need other sessions beside a job.  Include steps.sql first.

CREATE EXTENSION dblink;

-- Opens the session of this name, unless it is open, and returns the name.
CREATE FUNCTION session(name text) RETURNS text LANGUAGE sql AS $$
	SELECT dblink_connect(name, format('host=%s port=%s dbname=%s user=%s application_name=%s',
		current_setting('unix_socket_directories'), current_setting('port'), current_database(), current_user, name))
	WHERE NOT coalesce(name = ANY (dblink_get_connections()), false);
	SELECT name;
$$;

-- Runs statements there, of which the last returns no rows.
CREATE FUNCTION in_session(name text, statements text) RETURNS text LANGUAGE sql
RETURN dblink_exec(session(name), statements);

CREATE FUNCTION session_pid(name text) RETURNS int LANGUAGE sql
RETURN (SELECT pid FROM pg_stat_activity WHERE application_name = name AND datname = current_database());

-- Launches a step as a new job, and does not wait for it.
CREATE FUNCTION start(step jsonb) RETURNS bigint LANGUAGE sql AS $$
	SELECT stride.define_job('job' || nextval('job_number'), ARRAY[step]);
	SELECT stride.start_job('job' || currval('job_number'));
$$;
