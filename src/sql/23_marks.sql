/*
 * Where incremental steps stand.  See 20_views.sql for who sees what.
 */

CREATE VIEW stride.marks WITH (security_barrier) AS
SELECT v.name AS job_name, m.step_name,
	   CASE WHEN v.is_own THEN m.params END AS params,
	   CASE WHEN NOT v.is_own THEN NULL
			WHEN m.key_column IS NULL THEN f.path COLLATE "default"
			WHEN r.after IS NULL THEN m.value
			ELSE r.after -> 'key' ->> 0 END AS value,
	   CASE WHEN m.key_column IS NULL THEN f.files END AS files,
	   clock_timestamp() - coalesce(r.since, m.checked_at, f.loaded_at) AS lag
FROM stride.mark m
JOIN stride.job j ON j.id = m.job_id
CROSS JOIN stride.job_as_seen(j) v
LEFT JOIN LATERAL (SELECT after, since FROM stride.unread_range WHERE mark_id = m.id ORDER BY place LIMIT 1) r ON true
CROSS JOIN LATERAL (
	SELECT count(DISTINCT identity) + count(*) - count(identity) AS files,
		   max(loaded_at) AS loaded_at, (array_agg(path[1] ORDER BY loaded_at DESC, path DESC))[1] AS path
	FROM stride.loaded_file WHERE mark_id = m.id AND is_complete) f;
COMMENT ON VIEW stride.marks IS 'how far each incremental step has read';

CREATE FUNCTION stride.set_mark(job text, step text, value text, params jsonb DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_set_mark';
COMMENT ON FUNCTION stride.set_mark(text, text, text, jsonb) IS
	'has an incremental step go on after a key, or with a null start over';

CREATE FUNCTION stride.set_mark(job text, step text, value anyelement, params jsonb DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'stride_set_mark';
COMMENT ON FUNCTION stride.set_mark(text, text, anyelement, jsonb) IS 'the same, for a value of the key''s own type';
