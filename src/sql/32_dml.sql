/*
 * One statement, run range by range.
 */

CREATE FUNCTION stride.dml(
	name text, sql text, over text DEFAULT NULL, key text DEFAULT NULL,
	chunk_size integer DEFAULT NULL, skip_limit bigint DEFAULT NULL, skip text[] DEFAULT NULL,
	retry_limit integer DEFAULT NULL, retry text[] DEFAULT NULL, backoff interval DEFAULT NULL,
	workers integer DEFAULT NULL, partitioner text DEFAULT NULL,
	max_rows_per_second double precision DEFAULT NULL, max_replica_lag interval DEFAULT NULL,
	pause_while text DEFAULT NULL,
	allow_start_if_complete boolean DEFAULT NULL, start_limit integer DEFAULT NULL,
	listeners jsonb DEFAULT NULL, isolation text DEFAULT NULL, timeout interval DEFAULT NULL,
	lock_timeout interval DEFAULT NULL, settings jsonb DEFAULT NULL,
	external_effects boolean DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.dml IS 'a step that runs one statement range by range of a table''s key';

CREATE FUNCTION stride.start_dml(
	sql text, over text DEFAULT NULL, key text DEFAULT NULL,
	chunk_size integer DEFAULT NULL, skip_limit bigint DEFAULT NULL, skip text[] DEFAULT NULL,
	retry_limit integer DEFAULT NULL, retry text[] DEFAULT NULL, backoff interval DEFAULT NULL,
	workers integer DEFAULT NULL, partitioner text DEFAULT NULL,
	max_rows_per_second double precision DEFAULT NULL, max_replica_lag interval DEFAULT NULL,
	pause_while text DEFAULT NULL,
	listeners jsonb DEFAULT NULL, isolation text DEFAULT NULL, timeout interval DEFAULT NULL,
	lock_timeout interval DEFAULT NULL, settings jsonb DEFAULT NULL,
	external_effects boolean DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_start_dml';
COMMENT ON FUNCTION stride.start_dml IS 'starts, joins or resumes a job of one dml step';

CREATE PROCEDURE stride.run_dml(
	sql text, over text DEFAULT NULL, key text DEFAULT NULL,
	chunk_size integer DEFAULT NULL, skip_limit bigint DEFAULT NULL, skip text[] DEFAULT NULL,
	retry_limit integer DEFAULT NULL, retry text[] DEFAULT NULL, backoff interval DEFAULT NULL,
	workers integer DEFAULT NULL, partitioner text DEFAULT NULL,
	max_rows_per_second double precision DEFAULT NULL, max_replica_lag interval DEFAULT NULL,
	pause_while text DEFAULT NULL,
	listeners jsonb DEFAULT NULL, isolation text DEFAULT NULL, timeout interval DEFAULT NULL,
	lock_timeout interval DEFAULT NULL, settings jsonb DEFAULT NULL,
	external_effects boolean DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'stride_run_dml';
COMMENT ON PROCEDURE stride.run_dml IS 'start_dml, and then wait';

