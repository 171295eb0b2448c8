/*
 * Defining jobs.  A constructor returns its arguments as a jsonb object, less
 * the null ones, with its own name as "kind"; define_job checks them.
 */

CREATE FUNCTION stride.define_job(
	name text, steps jsonb[], params text DEFAULT NULL, non_identifying text[] DEFAULT NULL,
	validator text DEFAULT NULL, restartable boolean DEFAULT NULL,
	max_concurrent integer DEFAULT NULL, max_runtime interval DEFAULT NULL,
	listeners jsonb DEFAULT NULL, transitions jsonb[] DEFAULT NULL, search_path text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_define_job';
COMMENT ON FUNCTION stride.define_job IS 'creates or replaces a job, which will run as its owner';

CREATE FUNCTION stride.alter_job(name text, owner text DEFAULT NULL, rename_to text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_alter_job';
COMMENT ON FUNCTION stride.alter_job IS 'changes a job''s owner or name, and keeps its history';

CREATE FUNCTION stride.drop_job(name text, if_exists boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_drop_job';
COMMENT ON FUNCTION stride.drop_job IS 'removes a job and its history';

CREATE FUNCTION stride.chunk(
	name text, reader jsonb, writer jsonb, processor text DEFAULT NULL,
	@options chunk@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.chunk IS 'a step that reads, processes and writes items, one transaction a chunk';

CREATE FUNCTION stride.tasklet(
	name text, sql text, repeat boolean DEFAULT NULL, transactional boolean DEFAULT NULL,
	@options tasklet@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.tasklet IS 'a step that runs SQL statements';

CREATE FUNCTION stride.decider(
	name text, sql text,
	@options flow@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.decider IS 'a step whose exit code is the value of a query';

CREATE FUNCTION stride.split(
	name text, flows jsonb[],
	@options flow@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.split IS 'a step that runs flows side by side';

CREATE FUNCTION stride.flow(steps jsonb[])
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.flow IS 'one branch of a split';

CREATE FUNCTION stride.job_step(
	name text, job text, params jsonb DEFAULT NULL, params_query text DEFAULT NULL,
	again boolean DEFAULT NULL,
	@options flow@)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.job_step IS 'a step that runs another job';

CREATE FUNCTION stride.transition(
	step text, on_exit text, next text DEFAULT NULL, outcome text DEFAULT NULL,
	restart_at text DEFAULT NULL, exit_code text DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.transition IS 'says where the flow goes when a step ends with a matching exit code';

CREATE FUNCTION stride.paging_reader(
	sql text, key text DEFAULT NULL, incremental boolean DEFAULT NULL, lag interval DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.paging_reader IS 'reads a query''s current rows chunk by chunk, in the order of a key if it has one';

CREATE FUNCTION stride.cursor_reader(sql text, key text DEFAULT NULL, materialize boolean DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.cursor_reader IS 'reads the result of any query, run once';

CREATE FUNCTION stride.table_writer(target text, on_conflict text DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.table_writer(text, text) IS 'inserts items into a table, by column name';

CREATE FUNCTION stride.table_writer(target regclass, on_conflict text DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.table_writer(regclass, text) IS 'inserts items into a table that exists already';

CREATE FUNCTION stride.sql_writer(sql text, assert_updates boolean DEFAULT NULL)
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.sql_writer IS 'runs statements over the relation "items"';

CREATE FUNCTION stride.composite_writer(VARIADIC writers jsonb[])
RETURNS jsonb LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'stride_construct';
COMMENT ON FUNCTION stride.composite_writer IS 'gives every item to several writers, in order';

