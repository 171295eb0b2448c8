/*
 * Jakarta Batch job XML, part 4: transitions, flows, splits and the job.
 *
 * A <flow> is dissolved into its steps.  Each that would end the flow takes
 * the flow's transitions after its own.
 */

CREATE FUNCTION stride.jsl_matches(pattern text, exit_code text)
RETURNS boolean LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
	SELECT exit_code LIKE translate(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*?', '%_')
$$;
COMMENT ON FUNCTION stride.jsl_matches IS 'internal: whether an exit code matches a transition''s pattern';

-- Where an element leads when none of its own transitions applies.
CREATE FUNCTION stride.jsl_onward(element jsonb, properties jsonb, of_flow jsonb)
RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
	SELECT CASE WHEN next IS NULL THEN of_flow ELSE jsonb_build_array(jsonb_build_object('on_exit', '*', 'next', next)) END
	FROM stride.jsl_attribute(element, 'next', properties) next
$$;
COMMENT ON FUNCTION stride.jsl_onward IS 'internal: the transitions that follow an element''s own';

CREATE FUNCTION stride.jsl_rules(element jsonb, properties jsonb, in_split boolean)
RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
	SELECT stride.jsl_refuse(rule, 'cannot end the job, or give its exit status, from within a <split>',
							 'Put a <decision> after the split.')
	FROM stride.jsl_children(element, 'end', 'fail', 'stop') rule
	WHERE in_split AND (rule ->> 'tag' = 'end' OR rule -> 'attributes' ? 'exit-status');

	SELECT coalesce(jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
		'on_exit', stride.jsl_attribute(rule, 'on', properties),
		'next', stride.jsl_attribute(rule, 'to', properties),
		'outcome', nullif(rule ->> 'tag', 'next'),
		'restart_at', stride.jsl_attribute(rule, 'restart', properties),
		'exit_code', stride.jsl_attribute(rule, 'exit-status', properties)))), '[]')
	FROM stride.jsl_children(element, 'next', 'end', 'fail', 'stop') rule;
$$;
COMMENT ON FUNCTION stride.jsl_rules IS 'internal: the transition elements of an element';

/*
 * There, any pattern of a step's own can match a failure, no other can, and
 * a step with skips is plainly COMPLETED.  Transitions are added to say so.
 */
CREATE FUNCTION stride.jsl_transitions(element jsonb, own jsonb, onward jsonb, is_last boolean)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	name jsonb := element #> '{attributes,id}';
	rules jsonb[] := ARRAY(SELECT jsonb_array_elements(own || onward));
	on_failure jsonb := (SELECT r FROM jsonb_array_elements(own) r
						 WHERE element ->> 'tag' = 'step' AND stride.jsl_matches(r ->> 'on_exit', 'FAILED') LIMIT 1);
	restart_at jsonb := CASE element ->> 'tag' WHEN 'decision' THEN name ELSE (
		SELECT r -> 'next' FROM unnest(rules) r WHERE r ? 'next' AND stride.jsl_matches(r ->> 'on_exit', 'COMPLETED') LIMIT 1) END;
	rule jsonb;
	result jsonb[] := '{}';
BEGIN
	IF on_failure IS NULL AND element ->> 'tag' <> 'decision' AND EXISTS (
		SELECT FROM unnest(rules) r WHERE r ->> 'on_exit' ~ '[^*]' AND stride.jsl_matches(r ->> 'on_exit', 'FAILED')) THEN
		on_failure := '{"outcome": "fail"}';
	END IF;
	IF on_failure IS NOT NULL THEN
		result := ARRAY[on_failure || '{"on_exit": "FAILED"}'];
	END IF;

	FOREACH rule IN ARRAY rules LOOP
		CONTINUE WHEN rule ->> 'on_exit' = 'FAILED' AND on_failure IS NOT NULL;
		IF rule ->> 'outcome' = 'stop' AND NOT rule ? 'restart_at' THEN
			PERFORM stride.jsl_refuse(element, 'has a <stop> but no place to go on from', 'Give the <stop> a "restart" attribute.')
			WHERE restart_at IS NULL AND NOT is_last AND EXISTS (SELECT FROM unnest(rules) r WHERE r ? 'next');
			rule := jsonb_strip_nulls(rule || jsonb_build_object('restart_at', restart_at));
		END IF;
		result := result || rule;
		EXIT WHEN rule ->> 'on_exit' !~ '[^*]';
		IF element ->> 'tag' <> 'decision' AND stride.jsl_matches(rule ->> 'on_exit', 'COMPLETED') THEN
			result := result || (rule || '{"on_exit": "COMPLETED WITH SKIPS"}');
		END IF;
	END LOOP;
	RETURN (SELECT jsonb_agg(r || jsonb_build_object('kind', 'transition', 'step', name)) FROM unnest(result) r);
END $$;
COMMENT ON FUNCTION stride.jsl_transitions IS 'internal: transitions that make a step behave as in Jakarta Batch';

-- "entries" maps the id of each flow to that of its first step.
CREATE FUNCTION stride.jsl_flow(
	flow jsonb, artifacts jsonb, properties jsonb, of_flow jsonb, in_split boolean, ends_list boolean,
	OUT steps jsonb, OUT transitions jsonb, OUT entries jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	elements jsonb[] := ARRAY(SELECT stride.jsl_children(flow, 'step', 'decision', 'flow', 'split'));
	element jsonb;
	branch jsonb;
	step jsonb;
	own jsonb;
	onward jsonb;
	is_last boolean;
	part record;
BEGIN
	PERFORM stride.jsl_refuse(flow, 'has no steps') WHERE elements = '{}';
	SELECT '[]', '[]', '{}' INTO steps, transitions, entries;
	FOR i IN 1 .. cardinality(elements) LOOP
		element := elements[i];
		own := stride.jsl_rules(element, properties, in_split);
		onward := stride.jsl_onward(element, properties, of_flow);
		is_last := ends_list AND i = cardinality(elements);
		PERFORM stride.jsl_refuse(element, format('leads to "%s", which is not in the same <%s>', next, flow ->> 'tag'),
								  'To leave a flow, give the <flow> itself the transition.  To enter one, name the flow.')
		FROM jsonb_array_elements(own || stride.jsl_onward(element, properties, '[]')) rule, jsonb_extract_path_text(rule, 'next') next
		WHERE next <> ALL (SELECT sibling #>> '{attributes,id}' FROM unnest(elements) sibling);

		IF element ->> 'tag' = 'flow' THEN
			part := stride.jsl_flow(element, artifacts, properties, own || onward, in_split, is_last);
			steps := steps || part.steps;
			transitions := transitions || part.transitions;
			entries := entries || part.entries || jsonb_build_object(element #>> '{attributes,id}', part.steps #> '{0,name}');
			CONTINUE;
		END IF;

		step := CASE element ->> 'tag' WHEN 'split' THEN '{"kind": "split", "flows": []}'
				ELSE stride.jsl_step(element, artifacts, properties) END;
		FOR branch IN SELECT stride.jsl_children(element, 'flow') LOOP
			PERFORM stride.jsl_refuse(branch, 'cannot have "next" within a <split>') WHERE branch -> 'attributes' ? 'next';
			part := stride.jsl_flow(jsonb_set(element, '{children}', jsonb_build_array(branch)), artifacts, properties,
									'[{"on_exit": "*", "outcome": "end"}]', true, true);
			step := jsonb_insert(step, '{flows,-1}', jsonb_build_object('kind', 'flow', 'steps', part.steps), true);
			transitions := transitions || part.transitions;
			entries := entries || part.entries;
		END LOOP;
		steps := steps || (step || jsonb_build_object('name', element #> '{attributes,id}', 'by_transition_only', true));
		transitions := transitions || stride.jsl_transitions(element, own, onward, is_last);
	END LOOP;
END $$;
COMMENT ON FUNCTION stride.jsl_flow IS 'internal: the steps and transitions within a <job> or a <flow>';

-- A default is declared too where all uses agree on it, since a path has no other way to one.
CREATE FUNCTION stride.jsl_parameters(job jsonb)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
	SELECT string_agg(format('%I text DEFAULT %L', name, fallback), ', ' ORDER BY name) FROM (
		SELECT use[1] AS name,
			   CASE WHEN count(use[2]) = count(*) AND count(DISTINCT use[2]) = 1 THEN min(use[2]) END AS fallback
		FROM jsonb_path_query(job, 'strict $.** ? (@.type() == "string")') attribute,
			 regexp_matches(attribute #>> '{}', $re$#\{jobParameters\['([^']+)'\]\}(?:\?:([^;#]*);)?$re$, 'g') use
		GROUP BY 1) used
$$;
COMMENT ON FUNCTION stride.jsl_parameters IS 'internal: declarations of the parameters that job XML uses';

CREATE FUNCTION stride.jsl_job(
	jsl xml, artifacts jsonb,
	OUT name text, OUT steps jsonb[], OUT params text, OUT restartable boolean, OUT listeners jsonb, OUT transitions jsonb[])
-- The planner takes these tiny sets for large ones, and would spend seconds compiling.
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
	job jsonb;
	properties jsonb;
	flow record;
BEGIN
	IF jsl IS NULL OR jsl IS NOT DOCUMENT OR jsonb_typeof(artifacts) IS DISTINCT FROM 'object' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'jsl must be an XML document, and artifacts a JSON object';
	END IF;
	job := stride.jsl_tree(jsl);
	PERFORM stride.jsl_refuse(jsonb_build_object('tag', min(element ->> 'tag'), 'attributes', jsonb_build_object('id', id)),
							  'has the id of another')
	FROM jsonb_path_query(job -> 'children', 'strict $.** ? (exists (@.attributes.id))') element,
		 jsonb_extract_path_text(element, 'attributes', 'id') id
	GROUP BY id HAVING count(*) > 1;

	properties := stride.jsl_properties(stride.jsl_child(job, 'properties'), '{}');
	flow := stride.jsl_flow(job, artifacts, properties, '[{"on_exit": "*", "outcome": "end"}]', false, true);
	name := job #>> '{attributes,id}';
	steps := ARRAY(SELECT jsonb_array_elements(flow.steps));
	params := stride.jsl_parameters(job);
	restartable := stride.jsl_attribute(job, 'restartable', properties);
	listeners := stride.jsl_listeners(job, artifacts, properties);
	transitions := ARRAY(
		SELECT t || jsonb_strip_nulls(jsonb_build_object('next', flow.entries -> (t ->> 'next'),
														 'restart_at', flow.entries -> (t ->> 'restart_at')))
		FROM jsonb_array_elements(flow.transitions) t);
END $$;
COMMENT ON FUNCTION stride.jsl_job IS 'internal: job XML as the arguments of define_job';

-- These bodies are bound now, so they need no search_path, and the job keeps the caller's.
CREATE FUNCTION stride.define_job_from_jsl(jsl xml, artifacts jsonb, params text DEFAULT NULL)
RETURNS void BEGIN ATOMIC
	SELECT stride.define_job(j.name, j.steps, coalesce(define_job_from_jsl.params, j.params),
							 restartable => j.restartable, listeners => j.listeners, transitions => j.transitions)
	FROM stride.jsl_job(jsl, artifacts) j;
END;
COMMENT ON FUNCTION stride.define_job_from_jsl(xml, jsonb, text) IS 'creates or replaces a job from Jakarta Batch job XML';

CREATE FUNCTION stride.define_job_from_jsl(jsl text, artifacts jsonb, params text DEFAULT NULL)
RETURNS void RETURN stride.define_job_from_jsl(ltrim(jsl, E' \t\r\n')::xml, artifacts, params);
COMMENT ON FUNCTION stride.define_job_from_jsl(text, jsonb, text) IS 'creates or replaces a job from Jakarta Batch job XML';

