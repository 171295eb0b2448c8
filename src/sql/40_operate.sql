/*
 * Launching and controlling executions.  None is STRICT: a null argument is
 * an error, not a call that does nothing.
 */

CREATE FUNCTION stride.start_job(name text, params jsonb DEFAULT '{}', stop_at timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_start_job';
COMMENT ON FUNCTION stride.start_job IS 'starts or restarts an instance when the caller commits';

CREATE FUNCTION stride.start_next(
	name text, params jsonb DEFAULT '{}', again boolean DEFAULT false, stop_at timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_start_next';
COMMENT ON FUNCTION stride.start_next IS 'for schedulers: joins, restarts or begins an instance, as is due';

CREATE FUNCTION stride.catch_up(
	name text, param text, since anycompatible, until anycompatible,
	step interval DEFAULT '1 day', params jsonb DEFAULT '{}', stop_at timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_catch_up';
COMMENT ON FUNCTION stride.catch_up IS 'runs the missing instances of a dated job, in order';

CREATE FUNCTION stride.restart_job(id bigint, stop_at timestamptz DEFAULT NULL, from_step text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_restart_job';
COMMENT ON FUNCTION stride.restart_job IS 'restarts a failed or stopped execution, even a held one';

CREATE FUNCTION stride.stop_job(id bigint, immediate boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_stop_job';
COMMENT ON FUNCTION stride.stop_job IS 'stops an execution after its current chunk, or at once';

CREATE FUNCTION stride.abandon_job(id bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_abandon_job';
COMMENT ON FUNCTION stride.abandon_job IS 'closes a failed or stopped instance for good';

CREATE FUNCTION stride.trust_checkpoint(id bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_trust_checkpoint';
COMMENT ON FUNCTION stride.trust_checkpoint IS 'lets the next restart go on, though a step''s tables or conditions have changed';

CREATE FUNCTION stride.tune(
	id bigint, chunk_size integer DEFAULT NULL, max_rows_per_second double precision DEFAULT NULL,
	max_replica_lag interval DEFAULT NULL, pause_while text DEFAULT NULL,
	workers integer DEFAULT NULL, max_wal_rate double precision DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_tune';
COMMENT ON FUNCTION stride.tune IS 'changes the chunk size, throttles and workers of a running execution';

CREATE FUNCTION stride.resume()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_resume';
COMMENT ON FUNCTION stride.resume IS 'resumes interrupted and queued jobs after a restart, if the library is not preloaded';

CREATE FUNCTION stride.purge(older_than interval)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_purge';
COMMENT ON FUNCTION stride.purge IS 'deletes the history of closed instances, and returns the number of executions deleted';

CREATE PROCEDURE stride.wait(id bigint, timeout interval DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'stride_wait';
COMMENT ON PROCEDURE stride.wait(bigint, interval) IS 'waits for an execution, and raises its error unless it completed';

CREATE PROCEDURE stride.wait(name text, timeout interval DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'stride_wait_by_name';
COMMENT ON PROCEDURE stride.wait(text, interval) IS 'waits for the latest execution of a job';

CREATE PROCEDURE stride.run_job(
	name text, params jsonb DEFAULT '{}', next boolean DEFAULT false, stop_at timestamptz DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'stride_run_job';
COMMENT ON PROCEDURE stride.run_job IS 'start_job, or start_next, and then wait';

