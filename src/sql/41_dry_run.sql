/*
 * Rehearsing a job or a statement.
 */

CREATE FUNCTION stride.dry_run(
	name text, params jsonb DEFAULT '{}',
	over text DEFAULT NULL, key text DEFAULT NULL, chunk_size integer DEFAULT NULL, skip_limit bigint DEFAULT NULL)
RETURNS TABLE (
	step_name text, kind text, rehearsed boolean, note text, error_sqlstate text, error_message text,
	plan text, indexes text[], bulk_insert boolean, sample jsonb,
	read_count bigint, write_count bigint, skip_count bigint, affected_count bigint,
	projected_rows bigint, projected_affected bigint, projected_time interval, projected_wal_bytes bigint,
	projected_growth_bytes bigint, way text)
LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'stride_dry_run';
COMMENT ON FUNCTION stride.dry_run IS 'runs one chunk of each step of a job, or of a statement, and rolls it back';

