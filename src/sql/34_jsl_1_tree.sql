/*
 * Jakarta Batch job XML, part 1: the document as a tree of
 * {"tag", "attributes", "children"}, with nothing in it that we would ignore.
 */

CREATE FUNCTION stride.jsl_refuse(element jsonb, problem text, advice text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RAISE feature_not_supported USING
		MESSAGE = format('element <%s> %s',
						 concat_ws(' ', element ->> 'tag',
								   (SELECT string_agg(format('%s="%s"', key, value), ' ')
									FROM jsonb_each_text(element -> 'attributes')
									WHERE key IN ('id', 'ref', 'on', 'name', 'class'))),
						 problem),
		HINT = coalesce(advice, 'The manual''s page on job XML lists what is carried over.');
END $$;
COMMENT ON FUNCTION stride.jsl_refuse IS 'internal: raises an error that names an element of job XML';

CREATE FUNCTION stride.jsl_grammar(tag text, OUT required text[], OUT optional text[], OUT one text[], OUT many text[])
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
	SELECT required::text[], optional::text[], one::text[], many::text[] FROM (VALUES
		('{""}', '{}', '{}', '{job}', '{}'),
		('{job}', '{id}', '{version,restartable,schemaLocation}', '{properties,listeners}', '{step,decision,flow,split}'),
		('{step}', '{id}', '{next,start-limit,allow-start-if-complete}',
		 '{properties,listeners,batchlet,chunk,partition}', '{next,end,fail,stop}'),
		('{decision}', '{id,ref}', '{}', '{properties}', '{next,end,fail,stop}'),
		('{flow}', '{id}', '{next}', '{}', '{step,decision,flow,split,next,end,fail,stop}'),
		('{split}', '{id}', '{next}', '{}', '{flow}'),
		('{chunk}', '{}', '{checkpoint-policy,item-count,time-limit,skip-limit,retry-limit}',
		 '{reader,processor,writer,checkpoint-algorithm,skippable-exception-classes,retryable-exception-classes,
		   no-rollback-exception-classes}', '{}'),
		('{batchlet,reader,processor,writer,checkpoint-algorithm,listener,mapper,collector,analyzer,reducer}',
		 '{ref}', '{}', '{properties}', '{}'),
		('{skippable-exception-classes,retryable-exception-classes,no-rollback-exception-classes}',
		 '{}', '{}', '{}', '{include,exclude}'),
		('{include,exclude}', '{class}', '{}', '{}', '{}'),
		('{partition}', '{}', '{}', '{plan,mapper,collector,analyzer,reducer}', '{}'),
		('{plan}', '{}', '{partitions,threads}', '{}', '{properties}'),
		('{listeners}', '{}', '{}', '{}', '{listener}'),
		('{properties}', '{}', '{partition}', '{}', '{property}'),
		('{property}', '{name,value}', '{}', '{}', '{}'),
		('{next}', '{on,to}', '{}', '{}', '{}'),
		('{end,fail}', '{on}', '{exit-status}', '{}', '{}'),
		('{stop}', '{on}', '{exit-status,restart}', '{}', '{}')
	) grammar (tags, required, optional, one, many)
	WHERE tag = ANY (tags::text[])
$$;
COMMENT ON FUNCTION stride.jsl_grammar IS 'internal: the attributes and children that an element of job XML may have';

CREATE FUNCTION stride.jsl_tree(source xml, parent text DEFAULT '')
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	tag text := (xpath('local-name(/*)', source))[1];
	element jsonb := jsonb_build_object('tag', tag, 'attributes', (
		SELECT coalesce(jsonb_object_agg(name, value), '{}')
		FROM XMLTABLE('/*/@*' PASSING source COLUMNS name text PATH 'local-name()', value text PATH 'string(.)')));
	allowed record := stride.jsl_grammar(tag);
	children jsonb;
BEGIN
	PERFORM stride.jsl_refuse(element, CASE parent WHEN '' THEN 'is not a job' ELSE format('is not supported within <%s>', parent) END)
	FROM stride.jsl_grammar(parent) g WHERE tag <> ALL (g.one || g.many);
	PERFORM stride.jsl_refuse(element, format('has unsupported attribute "%s"', name))
	FROM jsonb_object_keys(element -> 'attributes') name WHERE name <> ALL (allowed.required || allowed.optional);
	PERFORM stride.jsl_refuse(element, format('must have attribute "%s"', name))
	FROM unnest(allowed.required) name WHERE NOT element -> 'attributes' ? name;

	SELECT coalesce(jsonb_agg(stride.jsl_tree(child, tag) ORDER BY place), '[]') INTO children
	FROM XMLTABLE('/*/*' PASSING source COLUMNS place FOR ORDINALITY, child xml PATH '.');
	PERFORM stride.jsl_refuse(element, format('has more than one <%s>', child ->> 'tag'))
	FROM jsonb_array_elements(children) child
	WHERE child ->> 'tag' = ANY (allowed.one) GROUP BY child ->> 'tag' HAVING count(*) > 1;
	RETURN element || jsonb_build_object('children', children);
END $$;
COMMENT ON FUNCTION stride.jsl_tree IS 'internal: an element of job XML as jsonb';

CREATE FUNCTION stride.jsl_children(element jsonb, VARIADIC tags text[])
RETURNS SETOF jsonb LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
	SELECT child FROM jsonb_array_elements(element -> 'children') child WHERE child ->> 'tag' = ANY (tags)
$$;
COMMENT ON FUNCTION stride.jsl_children IS 'internal: the children of an element that have these tags, in order';

CREATE FUNCTION stride.jsl_child(element jsonb, tag text)
RETURNS jsonb IMMUTABLE RETURN (SELECT child FROM stride.jsl_children(element, tag) child LIMIT 1);
COMMENT ON FUNCTION stride.jsl_child IS 'internal: the first child of an element that has this tag, or null';

