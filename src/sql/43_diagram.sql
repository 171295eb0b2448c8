/*
 * A job's flow as a Mermaid flowchart.
 */

-- Mermaid reads #35; as a character, so no name can be taken for syntax, HTML or Markdown.
CREATE FUNCTION stride.diagram_text(name text)
RETURNS text LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
	SELECT string_agg(CASE WHEN ascii(c) > 127 OR c ~ '[[:alnum:] .,?-]' OR (c = '_' AND name !~ '(^|\W)_')
						   THEN c ELSE '#' || ascii(c) || ';' END, '')
	FROM string_to_table(name, NULL) c
$$;
COMMENT ON FUNCTION stride.diagram_text IS 'internal: text for a label of a diagram';

CREATE FUNCTION stride.diagram_edges(name text, following text, transitions jsonb, ids text[])
RETURNS SETOF text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
	WITH rule AS (
		SELECT place, 'n' || array_position(ids, name) AS source, stride.diagram_text(t ->> 'on_exit') AS label, t
		FROM jsonb_array_elements(transitions) WITH ORDINALITY e (t, place) WHERE t ->> 'step' = name)
	SELECT line FROM (
		SELECT place, CASE WHEN t ? 'next' THEN format('%s -->|"%s"| n%s', source, label, array_position(ids, t ->> 'next'))
					  ELSE format('%s -->|"%s"| t%s(["%s"])', source, label, place,
								  concat_ws(' ', lower(t ->> 'outcome'), stride.diagram_text(t ->> 'exit_code'))) END
		FROM rule
		UNION ALL
		SELECT place + 0.5, format('t%s -.->|"restart"| n%s', place, array_position(ids, t ->> 'restart_at'))
		FROM rule WHERE t ? 'restart_at'
		UNION ALL
		SELECT place + 0.5, format('t%s -.->|"restart"| n%s', place, array_position(ids, following))
		FROM rule WHERE lower(t ->> 'outcome') = 'stop' AND NOT t ? 'restart_at' AND t ->> 'on_exit' !~ '^FAIL' AND following IS NOT NULL
		UNION ALL
		SELECT NULL, format('n%s --> n%s', array_position(ids, name), array_position(ids, following))
		WHERE following IS NOT NULL AND NOT EXISTS (SELECT FROM rule WHERE t ->> 'on_exit' ~ '^\*+$')
	) edge (place, line) ORDER BY place
$$;
COMMENT ON FUNCTION stride.diagram_edges IS 'internal: the arrows that leave a step';

-- "states" maps the name of a step to its status and a note.
CREATE FUNCTION stride.diagram_flow(steps jsonb, transitions jsonb, ids text[], states jsonb, indent text)
RETURNS SETOF text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	step jsonb;
	branch jsonb;
	id text;
	label text;
BEGIN
	FOR step IN SELECT jsonb_array_elements(steps) LOOP
		id := 'n' || array_position(ids, step ->> 'name');
		label := concat_ws('<br>', stride.diagram_text(step ->> 'name'), states -> (step ->> 'name') ->> 'note');
		RETURN NEXT indent || format(CASE step ->> 'kind' WHEN 'split' THEN 'subgraph %s ["%s"]' WHEN 'decider' THEN '%s{"%s"}'
									 WHEN 'job_step' THEN '%s[["%s"]]' ELSE '%s["%s"]' END, id, label);
		IF step ->> 'kind' = 'split' THEN
			FOR branch IN SELECT jsonb_array_elements(step -> 'flows') LOOP
				RETURN QUERY SELECT stride.diagram_flow(coalesce(branch -> 'steps', '[]' || branch), transitions, ids, states, indent || '  ');
			END LOOP;
			RETURN NEXT indent || 'end';
		END IF;
		IF states ? (step ->> 'name') THEN
			RETURN NEXT indent || format('style %s stroke:%s,stroke-width:3px', id,
				CASE states -> (step ->> 'name') ->> 'status'
				WHEN 'COMPLETED' THEN 'green' WHEN 'FAILED' THEN 'red' WHEN 'STOPPED' THEN 'orange' ELSE 'blue' END);
		END IF;
	END LOOP;
	RETURN QUERY
		SELECT indent || stride.diagram_edges(s ->> 'name', steps -> place::integer ->> 'name', transitions, ids)
		FROM jsonb_array_elements(steps) WITH ORDINALITY e (s, place);
END $$;
COMMENT ON FUNCTION stride.diagram_flow IS 'internal: the lines that draw a list of steps';

CREATE FUNCTION stride.diagram_of(definition jsonb, states jsonb)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
	SELECT E'flowchart TD\n' || string_agg(line, E'\n')
	FROM stride.diagram_flow(definition -> 'steps', definition -> 'transitions',
							 ARRAY(SELECT name #>> '{}' FROM jsonb_path_query(definition -> 'steps', 'strict $.**.name') name),
							 states, '  ') line
$$;
COMMENT ON FUNCTION stride.diagram_of IS 'internal: the diagram of a definition';

CREATE FUNCTION stride.definition_of(name text)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	definition jsonb := (SELECT j.definition FROM stride.jobs j WHERE j.name = definition_of.name AND j.definition IS NOT NULL);
BEGIN
	IF definition IS NULL THEN
		RAISE undefined_object USING MESSAGE = format('job "%s" does not exist', name),
			HINT = 'The view stride.jobs lists your jobs.';
	END IF;
	RETURN definition;
END $$;
COMMENT ON FUNCTION stride.definition_of IS 'internal: the definition of one of the caller''s jobs';

CREATE FUNCTION stride.diagram(name text) RETURNS text STABLE STRICT
RETURN stride.diagram_of(stride.definition_of(name), '{}');
COMMENT ON FUNCTION stride.diagram(text) IS 'the flow of a job, as Mermaid text';

-- A restart passes over steps, so the attempts of the instance's earlier executions count too.
CREATE FUNCTION stride.diagram(id bigint)
RETURNS text LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	execution record;
BEGIN
	SELECT e.instance_id, d.body INTO execution
	FROM stride.job_execution e
	JOIN stride.jobs j ON j.id = e.job_id
	JOIN stride.job_definition d ON d.id = e.definition_id
	WHERE e.id = diagram.id;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('job execution %s does not exist', id),
			HINT = 'The view stride.job_executions lists your executions.';
	END IF;
	RETURN stride.diagram_of(execution.body, (
		SELECT jsonb_object_agg(step_name, jsonb_build_object('status', status, 'note', concat_ws('<br>',
			status || coalesce(': ' || stride.diagram_text(nullif(exit_code, status)), ''),
			CASE WHEN read + written + skipped > 0 THEN format('read %s, written %s, skipped %s', read, written, skipped) END)))
		FROM (SELECT DISTINCT ON (step_name) step_name, s.status, s.exit_code,
					 sum(read_count) OVER step AS read, sum(write_count) OVER step AS written,
					 sum(read_skip_count + process_skip_count + write_skip_count) OVER step AS skipped
			  FROM stride.step_executions s JOIN stride.job_execution e ON e.id = s.job_execution_id
			  WHERE e.instance_id = execution.instance_id AND e.id <= diagram.id AND (e.replay_of IS NULL OR e.id = diagram.id)
			  WINDOW step AS (PARTITION BY step_name)
			  ORDER BY step_name, s.id DESC) latest));
END $$;
COMMENT ON FUNCTION stride.diagram(bigint) IS 'the flow of an execution, with statuses and counts, as Mermaid text';

