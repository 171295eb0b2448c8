/*
 * A job's definition as the call that makes it.
 *
 * The arguments are read from the signatures in the catalog, so a new
 * constructor or option needs nothing here.  What no argument would give back
 * exactly, as when a step was edited as jsonb, is written as jsonb.
 */

-- Dollar quotes leave SQL as it was written.
CREATE FUNCTION stride.sql_of_text(string text)
RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	tag text := '$' || '$';
	number integer := 0;
BEGIN
	IF string !~ E'[\'\\\\]' THEN
		RETURN quote_literal(string);
	END IF;
	WHILE strpos(string || tag, tag) <= length(string) LOOP
		number := number + 1;
		tag := '$q' || number || '$';
	END LOOP;
	RETURN tag || string || tag;
END $$;
COMMENT ON FUNCTION stride.sql_of_text IS 'internal: a string constant';

CREATE FUNCTION stride.sql_of_list(opening text, items text[], closing text, indent text)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
	SELECT opening || CASE WHEN strpos(line, E'\n') = 0 AND length(opening || line) <= 72 THEN line
					  ELSE E'\n' || indent || '  ' || array_to_string(items, E',\n' || indent || '  ') END || closing
	FROM array_to_string(items, ', ') line
$$;
COMMENT ON FUNCTION stride.sql_of_list IS 'internal: expressions in brackets, on one line if they are short';

CREATE FUNCTION stride.sql_of_jsonb(value jsonb, indent text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	-- Of two with one name, the one that takes a table by name needs no table to exist.
	constructor oid := (
		SELECT oid FROM pg_proc
		WHERE proname = (value ->> 'kind')::name AND proname::text = value ->> 'kind'
		  AND pronamespace = 'stride'::regnamespace AND prosrc = 'stride_construct'
		ORDER BY 'regclass'::regtype = ANY (proargtypes) LIMIT 1);
	call record;
BEGIN
	IF constructor IS NOT NULL THEN
		call := stride.sql_of_call(constructor, value, indent);
		RETURN call.sql || coalesce(' || ' || stride.sql_of_text(nullif(call.rest, '{}')::text) || '::jsonb', '');
	END IF;

	-- Such as the writers of a classifier.  A function takes at most 100 arguments.
	IF jsonb_typeof(value) = 'object' AND value @? '$.*.kind' THEN
		IF (SELECT count(*) FROM jsonb_object_keys(value)) <= 50 THEN
			RETURN stride.sql_of_list('jsonb_build_object(', ARRAY(
				SELECT stride.sql_of_text(m.key) || ', ' || stride.sql_of_jsonb(m.value, indent || '  ')
				FROM jsonb_each(sql_of_jsonb.value) m), ')', indent);
		END IF;
	END IF;
	RETURN stride.sql_of_text(value::text) || '::jsonb';
END $$;
COMMENT ON FUNCTION stride.sql_of_jsonb IS 'internal: an expression for a part of a definition';

-- Stored values are in these formats.
CREATE FUNCTION stride.sql_of_argument(value jsonb, type regtype, indent text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 1 AS $$
DECLARE
	is_array boolean := jsonb_typeof(value) = 'array';
	items text[];
	sql text;
	stored jsonb;
BEGIN
	IF type = 'jsonb'::regtype THEN
		RETURN stride.sql_of_jsonb(value, indent);
	ELSIF value = 'null' OR is_array <> (SELECT typcategory = 'A' FROM pg_type WHERE oid = type) THEN
		RETURN NULL;
	END IF;

	items := ARRAY(
		SELECT CASE WHEN type = 'jsonb[]'::regtype THEN stride.sql_of_jsonb(item, indent || '  ')
					WHEN jsonb_typeof(item) IN ('number', 'boolean', 'null') THEN item::text
					ELSE stride.sql_of_text(item #>> '{}') END
		FROM jsonb_array_elements(CASE WHEN is_array THEN value ELSE jsonb_build_array(value) END) item);
	sql := CASE WHEN NOT is_array THEN items[1] WHEN items = '{}' THEN '''{}'''
				ELSE stride.sql_of_list('ARRAY[', items, ']', indent) END;
	IF type = 'jsonb[]'::regtype THEN
		RETURN sql;
	END IF;
	EXECUTE format('SELECT to_jsonb(%s::%s)', sql, type) INTO stored;
	RETURN CASE WHEN stored::text = value::text THEN sql END;
EXCEPTION WHEN data_exception OR cannot_coerce OR undefined_function THEN
	RETURN NULL;
END $$;
COMMENT ON FUNCTION stride.sql_of_argument IS 'internal: an argument that is stored as exactly this value, or null';

-- "rest" has the members of the object that the call leaves out.
CREATE FUNCTION stride.sql_of_call(function oid, object jsonb, indent text, OUT sql text, OUT rest jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	parameter record;
	argument text;
	arguments text[] := '{}';
BEGIN
	rest := object - 'kind';
	FOR parameter IN
		SELECT a.name, a.type, a.place, a.place <= pronargs - pronargdefaults AS is_required,
			   provariadic <> 0 AND a.place = pronargs AS is_variadic
		FROM pg_proc, unnest(proargnames, proargtypes::oid[]) WITH ORDINALITY a (name, type, place)
		WHERE oid = function ORDER BY a.place
	LOOP
		argument := CASE WHEN rest ? parameter.name THEN
			stride.sql_of_argument(rest -> parameter.name, parameter.type, indent || '  ') END;
		IF argument IS NOT NULL THEN
			rest := rest - parameter.name;
		END IF;
		CONTINUE WHEN argument IS NULL AND NOT parameter.is_required;
		arguments := arguments || concat(
			CASE WHEN parameter.is_variadic THEN 'VARIADIC ' END,
			CASE WHEN parameter.place > 1 OR NOT parameter.is_required THEN parameter.name || ' => ' END,
			coalesce(argument, 'NULL'));
	END LOOP;
	sql := stride.sql_of_list(format('stride.%I(', (SELECT proname FROM pg_proc WHERE oid = function)),
							  arguments, ')', indent);
END $$;
COMMENT ON FUNCTION stride.sql_of_call IS 'internal: the call of a function whose arguments are stored as this object';

CREATE FUNCTION stride.job_sql(name text)
RETURNS text LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN format('SELECT %s;', (stride.sql_of_call('stride.define_job'::regproc, stride.definition_of(name), '')).sql);
END $$;
COMMENT ON FUNCTION stride.job_sql IS 'the call of define_job that makes this job again';
