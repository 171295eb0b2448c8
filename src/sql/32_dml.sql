/*
 * One statement, run in chunks.
 */

CREATE FUNCTION stride.dml(
	name text, sql text, over text DEFAULT NULL, key text DEFAULT NULL,
	@options dml@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.dml IS 'a step that runs one statement in chunks';

CREATE FUNCTION stride.start_dml(
	sql text, over text DEFAULT NULL, key text DEFAULT NULL,
	@options one_off@,
	@options one_off_job@)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_start_dml';
COMMENT ON FUNCTION stride.start_dml IS 'starts, joins or resumes a job of one dml step';

CREATE PROCEDURE stride.run_dml(
	sql text, over text DEFAULT NULL, key text DEFAULT NULL,
	@options one_off@,
	@options one_off_job@)
LANGUAGE c AS 'MODULE_PATHNAME', 'stride_run_dml';
COMMENT ON PROCEDURE stride.run_dml IS 'start_dml, and then wait';

