/*
 * Running skipped items again.
 */

CREATE FUNCTION stride.replay_skipped(id bigint, stop_at timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'stride_replay_skipped';
COMMENT ON FUNCTION stride.replay_skipped IS 'runs the skipped items of an instance again, as a new execution';

CREATE FUNCTION stride.amend_skipped(id bigint, raw_line text DEFAULT NULL, item jsonb DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_amend_skipped';
COMMENT ON FUNCTION stride.amend_skipped IS 'corrects a skipped line or item for the next replay';

CREATE FUNCTION stride.dismiss_skipped(id bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_dismiss_skipped';
COMMENT ON FUNCTION stride.dismiss_skipped IS 'closes a skipped item, so that no replay takes it';

