/*
 * Readers and writers of files on the server.  Anyone may define them; the
 * privilege is checked when they run.
 */

CREATE FUNCTION stride.csv_reader(
	path text, columns text, header boolean DEFAULT NULL, delimiter text DEFAULT NULL,
	encoding text DEFAULT NULL, quote text DEFAULT NULL, escape text DEFAULT NULL,
	null_text text DEFAULT NULL, trim_spaces boolean DEFAULT NULL, keep_empty_rows boolean DEFAULT NULL,
	decimal_comma boolean DEFAULT NULL, thousands_separator text DEFAULT NULL,
	@options file_reader@, raw boolean DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.csv_reader IS 'reads files of delimited fields';

CREATE FUNCTION stride.fixed_width_reader(
	path text, columns text, widths integer[], starts integer[] DEFAULT NULL,
	header boolean DEFAULT NULL, ragged boolean DEFAULT NULL, encoding text DEFAULT NULL,
	null_text text DEFAULT NULL,
	decimal_comma boolean DEFAULT NULL, thousands_separator text DEFAULT NULL,
	@options file_reader@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.fixed_width_reader IS 'reads files whose fields lie at fixed places in each line';

CREATE FUNCTION stride.jsonl_reader(
	path text, columns text, document text DEFAULT NULL, encoding text DEFAULT NULL,
	@options file_reader@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.jsonl_reader IS 'reads files that have a JSON object on each line';

CREATE FUNCTION stride.csv_writer(
	path text, header boolean DEFAULT NULL, delimiter text DEFAULT NULL, encoding text DEFAULT NULL,
	quote text DEFAULT NULL, escape text DEFAULT NULL, null_text text DEFAULT NULL,
	force_quote boolean DEFAULT NULL, decimal_comma boolean DEFAULT NULL, raw boolean DEFAULT NULL,
	bom boolean DEFAULT NULL, crlf boolean DEFAULT NULL,
	header_text text DEFAULT NULL, footer text DEFAULT NULL, items_per_file bigint DEFAULT NULL,
	overwrite boolean DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.csv_writer IS 'writes items to a CSV file';

CREATE FUNCTION stride.jsonl_writer(
	path text, encoding text DEFAULT NULL, crlf boolean DEFAULT NULL,
	header_text text DEFAULT NULL, footer text DEFAULT NULL, items_per_file bigint DEFAULT NULL,
	overwrite boolean DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.jsonl_writer IS 'writes each item to a file as a line of JSON';
