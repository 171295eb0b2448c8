/*
 * Jakarta Batch job XML, part 3: a <step> as one of our steps.
 */

-- "names" maps attributes to options.  Each is a constant, or one parameter with a default.
CREATE FUNCTION stride.jsl_options(step jsonb, element jsonb, names jsonb, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	attribute text;
	option text;
	value jsonb;
BEGIN
	FOR attribute, option IN SELECT * FROM jsonb_each_text(names) LOOP
		value := stride.jsl_value(element, element -> 'attributes' ->> attribute, properties);
		IF jsonb_array_length(value) = 1 AND jsonb_typeof(value -> 0) = 'object' THEN
			step := step || jsonb_build_object('from_params',
				coalesce(step -> 'from_params', '{}') || jsonb_build_object(option, value #> '{0,param}'));
			value := nullif(value #> '{0,default}', 'null');
		END IF;
		step := step || jsonb_strip_nulls(jsonb_build_object(option, stride.jsl_constant(element, value, attribute)));
	END LOOP;
	RETURN step;
END $$;
COMMENT ON FUNCTION stride.jsl_options IS 'internal: a step with the options that attributes give';

CREATE FUNCTION stride.jsl_listeners(element jsonb, artifacts jsonb, properties jsonb, own jsonb DEFAULT NULL)
RETURNS jsonb LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
	SELECT jsonb_object_agg(event, scripts) FROM (
		SELECT e.key AS event, jsonb_agg(script ORDER BY l.place) AS scripts
		FROM (SELECT own, 0 UNION ALL
			  SELECT stride.jsl_artifact(listener, artifacts, properties), place
			  FROM unnest(ARRAY(SELECT stride.jsl_children(stride.jsl_child(element, 'partition'), 'collector', 'analyzer', 'reducer')) ||
						  ARRAY(SELECT stride.jsl_children(stride.jsl_child(element, 'listeners'), 'listener')))
				   WITH ORDINALITY c (listener, place)) l (events, place),
			 jsonb_each(l.events) e, jsonb_array_elements('[]' || e.value) script
		GROUP BY e.key) merged
$$;
COMMENT ON FUNCTION stride.jsl_listeners IS 'internal: the listeners of a <job>, or of a <step> and its <partition>';

CREATE FUNCTION stride.jsl_conditions(list jsonb, artifacts jsonb, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	rule jsonb;
	class text;
	mapped jsonb;
	conditions jsonb;
BEGIN
	FOR rule IN SELECT stride.jsl_children(list, 'include', 'exclude') LOOP
		class := stride.jsl_attribute(rule, 'class', properties);
		mapped := artifacts -> class;

		-- Taken at its word, it would skip every item for a missing privilege or a full disk.
		IF mapped IS NULL AND class ~ '^java\.(lang\.(Throwable|Exception|RuntimeException)|sql\.SQLException)$' THEN
			mapped := '["data_exception", "integrity_constraint_violation", "raise_exception"]';
		ELSIF mapped IS NULL THEN
			PERFORM stride.jsl_refuse(rule, 'has no artifact',
									  'Map the class to a condition name or SQLSTATE, or an array of them, in "artifacts".');
		END IF;
		SELECT coalesce(conditions, '[]') || jsonb_agg(CASE rule ->> 'tag' WHEN 'exclude' THEN '!' ELSE '' END || name)
		INTO conditions FROM jsonb_array_elements_text('[]' || mapped) name;
	END LOOP;
	RETURN conditions;
END $$;
COMMENT ON FUNCTION stride.jsl_conditions IS 'internal: a list of exception classes as error conditions';

CREATE FUNCTION stride.jsl_chunk(chunk jsonb, artifacts jsonb, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	policy text := coalesce(stride.jsl_attribute(chunk, 'checkpoint-policy', properties), 'item');
	names jsonb := '{"skip-limit": "skip_limit", "retry-limit": "retry_limit"}';
	step jsonb;
BEGIN
	PERFORM stride.jsl_refuse(chunk, format('has unsupported checkpoint-policy "%s"', policy))
	WHERE policy NOT IN ('item', 'custom');
	PERFORM stride.jsl_refuse(chunk, format('must have a <%s>', tag))
	FROM unnest(ARRAY['reader', 'writer', CASE policy WHEN 'custom' THEN 'checkpoint-algorithm' END]) tag
	WHERE tag IS NOT NULL AND stride.jsl_child(chunk, tag) IS NULL;

	step := jsonb_strip_nulls(jsonb_build_object(
		'kind', 'chunk',
		'reader', stride.jsl_artifact(stride.jsl_child(chunk, 'reader'), artifacts, properties, 'cursor_reader'),
		'processor', stride.jsl_artifact(stride.jsl_child(chunk, 'processor'), artifacts, properties),
		'writer', stride.jsl_artifact(stride.jsl_child(chunk, 'writer'), artifacts, properties, 'sql_writer'),
		'complete_when', CASE policy WHEN 'custom' THEN
			stride.jsl_artifact(stride.jsl_child(chunk, 'checkpoint-algorithm'), artifacts, properties) END,
		'skip', stride.jsl_conditions(stride.jsl_child(chunk, 'skippable-exception-classes'), artifacts, properties),
		'retry', stride.jsl_conditions(stride.jsl_child(chunk, 'retryable-exception-classes'), artifacts, properties)));
	IF step ? 'skip' THEN
		step := step || '{"skip_limit": 9223372036854775807}';
	END IF;
	IF policy = 'item' THEN
		names := names || '{"item-count": "chunk_size", "time-limit": "chunk_time"}';
	END IF;
	RETURN stride.jsl_options(step, chunk, names, properties);
END $$;
COMMENT ON FUNCTION stride.jsl_chunk IS 'internal: a <chunk> as a step';

CREATE FUNCTION stride.jsl_partition(step jsonb, partition jsonb, artifacts jsonb, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	plan jsonb := stride.jsl_child(partition, 'plan');
	partitions integer := coalesce(stride.jsl_attribute(plan, 'partitions', properties), '1');
	query text;
BEGIN
	IF step ->> 'kind' NOT IN ('chunk', 'dml', 'tasklet') THEN
		PERFORM stride.jsl_refuse(partition, 'is supported only for a chunk, a dml step or a tasklet', 'Use a <split>.');
	ELSIF (plan IS NULL) = (stride.jsl_child(partition, 'mapper') IS NULL) THEN
		PERFORM stride.jsl_refuse(partition, 'must have either a <plan> or a <mapper>');
	ELSIF plan IS NULL THEN
		RETURN step || jsonb_build_object('workers', 64, 'partitioner',
										  stride.jsl_artifact(stride.jsl_child(partition, 'mapper'), artifacts, properties));
	END IF;

	WITH list AS (
		SELECT stride.jsl_attribute(list, 'partition', properties)::integer AS number, list
		FROM stride.jsl_children(plan, 'properties') list
	), name AS (
		SELECT DISTINCT stride.jsl_attribute(property, 'name', properties) AS name
		FROM list, stride.jsl_children(list, 'property') property)
	SELECT string_agg('SELECT ' || (
			SELECT string_agg(format('%s AS %I', stride.jsl_expression(stride.jsl_properties(list, properties) -> name), name),
							  ', ' ORDER BY name) FROM name), ' UNION ALL ' ORDER BY number)
	INTO query FROM list
	HAVING count(*) = partitions AND count(DISTINCT number) FILTER (WHERE number BETWEEN 0 AND partitions - 1) = partitions;

	-- A batchlet may be meant to run so many times, whereas each partition of a chunk would read the same items.
	IF step ->> 'kind' = 'tasklet' AND partitions > 0 AND stride.jsl_child(plan, 'properties') IS NULL THEN
		query := format('SELECT pg_catalog.generate_series(0, %s) AS partition_number', partitions - 1);
	END IF;
	IF query IS NULL THEN
		PERFORM stride.jsl_refuse(plan, 'must have one list of <properties> for each partition');
	END IF;
	RETURN stride.jsl_options(step || jsonb_build_object('partitioner', query, 'workers', least(partitions, 64)),
							  plan, '{"threads": "workers"}', properties);
END $$;
COMMENT ON FUNCTION stride.jsl_partition IS 'internal: a step with the partitioner that a <partition> gives';

CREATE FUNCTION stride.jsl_step(element jsonb, artifacts jsonb, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	chunk jsonb := stride.jsl_child(element, 'chunk');
	batchlet jsonb := stride.jsl_child(element, 'batchlet');
	partition jsonb := stride.jsl_child(element, 'partition');
	step jsonb;
BEGIN
	IF element ->> 'tag' = 'decision' THEN
		RETURN stride.jsl_artifact(element, artifacts, properties, 'decider');
	ELSIF (chunk IS NULL) = (batchlet IS NULL) THEN
		PERFORM stride.jsl_refuse(element, 'must have either a <chunk> or a <batchlet>');
	END IF;
	properties := stride.jsl_properties(stride.jsl_child(element, 'properties'), properties);
	step := CASE WHEN chunk IS NULL THEN stride.jsl_artifact(batchlet, artifacts, properties, 'tasklet')
				 ELSE stride.jsl_chunk(chunk, artifacts, properties) END;
	IF partition IS NOT NULL THEN
		step := stride.jsl_partition(step, partition, artifacts, properties);
	END IF;
	RETURN stride.jsl_options(
		step || jsonb_strip_nulls(jsonb_build_object('listeners', stride.jsl_listeners(element, artifacts, properties, step -> 'listeners'))),
		element, '{"start-limit": "start_limit", "allow-start-if-complete": "allow_start_if_complete"}', properties);
END $$;
COMMENT ON FUNCTION stride.jsl_step IS 'internal: a <step> or a <decision> as a step, without its name';

