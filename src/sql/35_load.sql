/*
 * Files into a table, in one call.
 */

CREATE FUNCTION stride.start_load(
	target text, path text,
	@options load@,
	@options load_step@,
	@options one_off@,
	@options one_off_job@)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_start_load';
COMMENT ON FUNCTION stride.start_load IS 'starts, joins or resumes a job that loads files into a table';

CREATE PROCEDURE stride.run_load(
	target text, path text,
	@options load@,
	@options load_step@,
	@options one_off@,
	@options one_off_job@)
LANGUAGE c AS 'MODULE_PATHNAME', 'stride_run_load';
COMMENT ON PROCEDURE stride.run_load IS 'start_load, and then wait';

