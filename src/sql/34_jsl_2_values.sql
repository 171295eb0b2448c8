/*
 * Jakarta Batch job XML, part 2: substitution, and artifacts.
 *
 * A value is an array of parts: strings, and {"param", "default"} for what is
 * known only at launch.  "properties" maps each name in scope to its value.
 */

CREATE FUNCTION stride.jsl_value(element jsonb, source text, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	token text[];				-- operator, name, default; or literal text
	parts jsonb := '[]';
BEGIN
	FOR token IN SELECT regexp_matches(source, $re$#\{(\w+)\['([^']+)'\]\}(?:\?:([^;]*);)?|([^#]+|#(?!\{))|#\{$re$, 'g') LOOP
		IF token[4] IS NOT NULL THEN
			parts := parts || to_jsonb(token[4]);
		ELSIF token[1] = 'jobProperties' THEN
			parts := parts || coalesce(nullif(properties -> token[2], '[]'),
									   stride.jsl_value(element, token[3], properties), '[]');
		ELSIF token[1] IN ('jobParameters', 'partitionPlan') AND token[2] ~ '^[[:alnum:]_.-]{1,63}$' THEN
			parts := parts || jsonb_build_object('param', token[2], 'default', stride.jsl_value(element, token[3], properties));
		ELSE
			PERFORM stride.jsl_refuse(element, format('has unsupported substitution "%s"', source),
									  'Use #{jobParameters[''name'']}, #{jobProperties[''name'']} or #{partitionPlan[''name'']}.');
		END IF;

		-- Properties that double one another would fill any memory.
		IF pg_column_size(parts) > 1024 * 1024 THEN
			PERFORM stride.jsl_refuse(element, 'has a value of more than 1 MB');
		END IF;
	END LOOP;
	RETURN parts;
END $$;
COMMENT ON FUNCTION stride.jsl_value IS 'internal: the parts of an attribute of job XML';

CREATE FUNCTION stride.jsl_constant(element jsonb, value jsonb, what text)
RETURNS text LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
	SELECT stride.jsl_refuse(element, format('cannot take "%s" from a parameter', what), 'Use a constant, or a job property.')
	FROM jsonb_array_elements(value) part WHERE jsonb_typeof(part) = 'object';
	SELECT string_agg(part, '') FROM jsonb_array_elements_text(value) part;
$$;
COMMENT ON FUNCTION stride.jsl_constant IS 'internal: a value that must be known when the job is defined';

CREATE FUNCTION stride.jsl_attribute(element jsonb, name text, properties jsonb)
RETURNS text RETURN stride.jsl_constant(element, stride.jsl_value(
	element, jsonb_extract_path_text(element, 'attributes', name), properties), name);
COMMENT ON FUNCTION stride.jsl_attribute IS 'internal: an attribute that must be known when the job is defined';

-- All punctuation is escaped, so the text is inert within dollar quotes and comments too.
CREATE FUNCTION stride.jsl_expression(value jsonb)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN format($q$nullif(pg_catalog.array_to_string(ARRAY[%s]::pg_catalog.text[], ''), '')$q$, (
		SELECT string_agg(CASE jsonb_typeof(part)
			WHEN 'object' THEN format($q$coalesce(nullif(params.%I::pg_catalog.text, ''), %s)$q$, part ->> 'param',
									  stride.jsl_expression(nullif(part -> 'default', 'null')))
			ELSE (SELECT format($q$E'%s'$q$, string_agg(
					CASE WHEN ascii(c) > 127 OR c ~ '\w' THEN c ELSE E'\\x' || lpad(to_hex(ascii(c)), 2, '0') END, ''))
				  FROM string_to_table(part #>> '{}', NULL) c) END, ', ')
		FROM jsonb_array_elements(value) part));
END $$;
COMMENT ON FUNCTION stride.jsl_expression IS 'internal: a value as an SQL expression of type text, null if empty';

CREATE FUNCTION stride.jsl_path(element jsonb, value jsonb)
RETURNS text LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
	SELECT stride.jsl_refuse(element, format('cannot put %s into a path', part),
							 'A path takes no braces, and only parameters whose names are identifiers.')
	FROM jsonb_array_elements(value) part
	WHERE coalesce(part ->> 'param' !~ '^[[:alpha:]_]\w*$', part #>> '{}' ~ '[{}]');
	SELECT coalesce(string_agg(coalesce('{' || (part ->> 'param') || '}', part #>> '{}'), ''), '')
	FROM jsonb_array_elements(value) part;
$$;
COMMENT ON FUNCTION stride.jsl_path IS 'internal: a value as a template for a path or a program''s argument';

CREATE FUNCTION stride.jsl_properties(list jsonb, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	property jsonb;
BEGIN
	FOR property IN SELECT stride.jsl_children(list, 'property') LOOP
		properties := properties || jsonb_build_object(
			coalesce(stride.jsl_attribute(property, 'name', properties), ''),
			stride.jsl_value(property, property #>> '{attributes,value}', properties));
	END LOOP;
	RETURN properties;
END $$;
COMMENT ON FUNCTION stride.jsl_properties IS 'internal: the properties in scope, with those of a <properties> element';

CREATE FUNCTION stride.jsl_inject(element jsonb, artifact jsonb, member text, properties jsonb)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	token text[];
	value jsonb;
	result text := '';
BEGIN
	IF artifact::text !~ '#\{' THEN
		RETURN artifact;
	ELSIF jsonb_typeof(artifact) = 'object' THEN
		RETURN (SELECT jsonb_object_agg(e.key, stride.jsl_inject(element, e.value, e.key, properties)) FROM jsonb_each(artifact) e);
	ELSIF jsonb_typeof(artifact) = 'array' THEN
		RETURN (SELECT jsonb_agg(stride.jsl_inject(element, e, member, properties)) FROM jsonb_array_elements(artifact) e);
	END IF;

	FOR token IN SELECT regexp_matches(artifact #>> '{}', '#\{([[:alnum:]_.-]+)\}|([^#]+|#)', 'g') LOOP
		value := properties -> token[1];
		IF token[1] IS NULL THEN
			result := result || token[2];
		ELSIF value IS NULL THEN
			PERFORM stride.jsl_refuse(element, format('has no property "%s", which its artifact uses', token[1]));
		ELSIF member ~ '^(sql|processor|classify|footer|params_query|pause_while|(before|after|on)_(job|step|chunk|completion|skip|retry|error|abandon))$' THEN
			result := result || stride.jsl_expression(value);
		ELSIF member IN ('path', 'argv') THEN
			result := result || stride.jsl_path(element, value);
		ELSIF member IN ('target', 'delimiter', 'encoding', 'quote', 'escape', 'null_text') THEN
			result := result || coalesce(stride.jsl_constant(element, value, member), '');
		ELSE
			PERFORM stride.jsl_refuse(element, format('cannot put a property into "%s" of its artifact', member));
		END IF;
	END LOOP;
	RETURN to_jsonb(result);
END $$;
COMMENT ON FUNCTION stride.jsl_inject IS 'internal: an artifact with each #{name} replaced by that property';

-- Plain SQL becomes a value of "kind", or the listener that suits its element, or else stays a string.
CREATE FUNCTION stride.jsl_artifact(element jsonb, artifacts jsonb, properties jsonb, kind text DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	artifact jsonb := nullif(artifacts -> stride.jsl_attribute(element, 'ref', properties), 'null');
	event text := '{"collector": "after_chunk", "analyzer": "after_step", "reducer": "on_completion"}'::jsonb ->> (element ->> 'tag');
	is_object boolean := kind IS NOT NULL OR event IS NOT NULL OR element ->> 'tag' = 'listener';
BEGIN
	IF element IS NULL THEN
		RETURN NULL;
	ELSIF artifact IS NULL THEN
		PERFORM stride.jsl_refuse(element, 'has no artifact', 'Add its ref as a key of the "artifacts" argument.');
	ELSIF kind IS NOT NULL AND jsonb_typeof(artifact) = 'string' THEN
		artifact := jsonb_build_object('kind', kind, 'sql', artifact);
	ELSIF event IS NOT NULL AND jsonb_typeof(artifact) = 'string' THEN
		artifact := jsonb_build_object(event, artifact);
	ELSIF jsonb_typeof(artifact) <> (CASE WHEN is_object THEN 'object' ELSE 'string' END) THEN
		PERFORM stride.jsl_refuse(element, 'has an artifact of the wrong type');
	END IF;
	RETURN stride.jsl_inject(element, artifact, 'sql', stride.jsl_properties(stride.jsl_child(element, 'properties'), properties));
END $$;
COMMENT ON FUNCTION stride.jsl_artifact IS 'internal: what the ref of an element stands for';

