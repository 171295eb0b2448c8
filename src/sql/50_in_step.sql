/*
 * For SQL that runs inside a step.
 */

CREATE FUNCTION stride.param(name text)
RETURNS text LANGUAGE c STABLE PARALLEL RESTRICTED STRICT AS 'MODULE_PATHNAME', 'stride_param';
COMMENT ON FUNCTION stride.param IS 'the value of a parameter of the running job';

CREATE FUNCTION stride.context_get(key text, scope text DEFAULT 'step')
RETURNS jsonb LANGUAGE c STABLE PARALLEL RESTRICTED STRICT AS 'MODULE_PATHNAME', 'stride_context_get';
COMMENT ON FUNCTION stride.context_get IS 'a value from the context of the running step or job';

CREATE FUNCTION stride.context_set(key text, value "any", scope text DEFAULT 'step')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_context_set';
COMMENT ON FUNCTION stride.context_set IS 'stores a value in the context, or removes it if null';

CREATE FUNCTION stride.set_exit_code(code text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_set_exit_code';
COMMENT ON FUNCTION stride.set_exit_code IS 'sets the exit code that the running step or job has if it completes';

CREATE FUNCTION stride.add_counts(read bigint DEFAULT 0, written bigint DEFAULT 0, filtered bigint DEFAULT 0)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_add_counts';
COMMENT ON FUNCTION stride.add_counts IS 'adds to the counters of the running step';

CREATE FUNCTION stride.stop_requested()
RETURNS boolean LANGUAGE c PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'stride_stop_requested';
COMMENT ON FUNCTION stride.stop_requested IS 'true once the running job has been asked to stop';

CREATE FUNCTION stride.event()
RETURNS jsonb LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'stride_event';
COMMENT ON FUNCTION stride.event IS 'what the running listener was called for';

-- The estimate is low on purpose.  Told the true size of a large chunk, the planner
-- would scan a whole table to join it, once for each chunk; now it probes an index.
CREATE FUNCTION stride.items()
RETURNS SETOF record LANGUAGE c STABLE PARALLEL RESTRICTED ROWS 100 AS 'MODULE_PATHNAME', 'stride_items';
COMMENT ON FUNCTION stride.items() IS 'the items being written, with the columns of a column definition list';

CREATE FUNCTION stride.items(row_type anyelement)
RETURNS SETOF anyelement LANGUAGE c STABLE PARALLEL RESTRICTED ROWS 100 AS 'MODULE_PATHNAME', 'stride_items';
COMMENT ON FUNCTION stride.items(anyelement) IS 'the items being written, as rows of the type of the argument';

CREATE FUNCTION stride.chunk_rows_support(internal) RETURNS internal LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'stride_chunk_rows_support';
COMMENT ON FUNCTION stride.chunk_rows_support IS 'internal: how many items the planner is to expect';

CREATE FUNCTION stride.chunk_rows()
RETURNS SETOF record LANGUAGE c STABLE PARALLEL RESTRICTED ROWS 100 SUPPORT stride.chunk_rows_support
AS 'MODULE_PATHNAME', 'stride_chunk_rows';
COMMENT ON FUNCTION stride.chunk_rows IS 'internal: the rows of the relation "items"';

CREATE FUNCTION stride.switch_clock(instant timestamptz, value anyelement)
RETURNS anyelement LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'stride_switch_clock';
COMMENT ON FUNCTION stride.switch_clock IS 'internal: lets a function in a dml step''s condition see the time of the launch';
