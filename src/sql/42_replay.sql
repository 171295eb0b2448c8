/*
 * Running skipped items again.
 */

CREATE FUNCTION stride.replay_skipped(id bigint, stop_at timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_replay_skipped';
COMMENT ON FUNCTION stride.replay_skipped IS 'runs the skipped items of an instance again, as a new execution';

