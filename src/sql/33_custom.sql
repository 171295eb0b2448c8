/*
 * Constructors of the readers, writers and steps that call the user's own code.
 */

CREATE FUNCTION stride.procedure_reader(
	sql text, cursor_position integer DEFAULT NULL, columns text DEFAULT NULL,
	materialize boolean DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.procedure_reader IS 'reads the cursor that a function or a procedure hands back';

CREATE FUNCTION stride.function_reader(sql text)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.function_reader IS 'reads from a function that is given a checkpoint and a size';

CREATE FUNCTION stride.classifier_writer(classify text, writers jsonb)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.classifier_writer IS 'gives each item to the writer of its class';

CREATE FUNCTION stride.command(
	name text, argv text[], working_dir text DEFAULT NULL, env jsonb DEFAULT NULL,
	timeout interval DEFAULT NULL, exit_codes jsonb DEFAULT NULL, inherit_env boolean DEFAULT NULL,
	@options command@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.command IS 'a step that runs an operating-system program, without a shell';

