-- job_sql gives a call that makes the same job again.
SELECT no_plan();
SELECT setseed(0.16);

CREATE SCHEMA work;
CREATE TABLE work.source (id int PRIMARY KEY, note text);
CREATE TABLE work."Odd ""Target""" (LIKE work.source);
SET search_path = work, public;

SELECT stride.define_job('bill', params => 'day date', max_runtime => '2 h', steps => ARRAY[
	stride.tasklet('clear', $$DELETE FROM source WHERE note = 'old'$$),
	stride.chunk('copy', stride.paging_reader('TABLE source', 'id'), stride.table_writer('"Odd ""Target"""'::regclass),
		skip_limit => 10, skip => '{22, 23505}')]);
SELECT is(stride.job_sql('bill'), $x$SELECT stride.define_job(
  'bill',
  steps => ARRAY[
    stride.tasklet('clear', sql => $$DELETE FROM source WHERE note = 'old'$$),
    stride.chunk(
      'copy',
      reader => stride.paging_reader('TABLE source', key => 'id'),
      writer => stride.table_writer('"Odd ""Target"""'),
      skip_limit => 10,
      skip => ARRAY['22', '23505'])],
  params => 'day date',
  max_runtime => '02:00:00',
  search_path => 'work, public');$x$, 'it reads as a person would write it');

SELECT stride.define_job('flowing', listeners => '{"after_job": "SELECT ''done'', ''\\''"}', restartable => false,
	params => $$note text DEFAULT 'it''s', n int DEFAULT 1$$, non_identifying => '{n}', max_concurrent => 2,
	steps => ARRAY[
		stride.decider('choose', E'SELECT \'a\'\n\t-- $$ $q1$\n'),
		stride.split('both', ARRAY[
			stride.flow(ARRAY[stride.dml('touch', 'UPDATE source SET note = $x$$$x$', max_rows_per_second => 0.1),
							  stride.job_step('call', 'bill', params => '{"day": "2030-01-01"}')]),
			stride.chunk('sort', stride.cursor_reader('TABLE source'), stride.classifier_writer($$SELECT 'a'$$,
				jsonb_build_object('a', stride.composite_writer(stride.table_writer('source'), stride.sql_writer('SELECT')))))]),
		stride.tasklet('edited', 'SELECT') || '{"timeout": "90 s", "start_limit": "3"}'],
	transitions => ARRAY[stride.transition('choose', 'a', next => 'both'), stride.transition('choose', '*', outcome => 'fail')]);
SELECT stride.define_job_from_jsl($$
	<job id="from xml" xmlns="https://jakarta.ee/xml/ns/jakartaee" version="2.0">
		<step id="one" next="two"><batchlet ref="noop"/></step>
		<step id="two"><batchlet ref="noop"/><end on="*" exit-status="DONE"/></step>
	</job>$$, artifacts => '{"noop": "SELECT 1"}');
SELECT stride.start_dml('UPDATE source SET note = upper(note)', chunk_size => 5) AS id \gset
SELECT final_status(:id) \gset
SELECT stride.start_dml('UPDATE source SET note = lower(note)', name => 'named') AS id \gset
SELECT final_status(:id) \gset

-- Only the definitions that define_job itself stored have a "kind".
CREATE TABLE public.saved AS SELECT name, (definition - 'kind')::text AS definition, stride.job_sql(name) AS sql, id FROM stride.jobs;
SELECT count(stride.drop_job(name)) AS dropped FROM saved \gset
RESET search_path;
SET IntervalStyle = iso_8601;
SET extra_float_digits = -3;
SELECT sql FROM saved ORDER BY id \gexec
SELECT is(:dropped, 5, 'five jobs have been dropped');
SELECT set_eq('SELECT (definition - ''kind'')::text, stride.job_sql(name) FROM stride.jobs', 'SELECT definition, sql FROM saved',
	'and come back exactly, under other settings');

SELECT throws_ok($$SELECT stride.job_sql('absent')$$, '42704', NULL, 'an unknown job is an error');

/*
 * Random calls of every constructor in the catalog, with awkward values.  They
 * need not make sense, since only define_job checks them.
 */
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text VOLATILE
RETURN choices[1 + floor(random() * cardinality(choices))::int];

CREATE FUNCTION random_text() RETURNS text LANGUAGE sql VOLATILE AS $f$
	SELECT coalesce(string_agg(pick('a', '''', '\', '$', '$$', '$q1$', E'\n', E'\r', '"', ' ', '{', ',', '%s', 'é', 'NULL', '1'), ''), '')
	FROM generate_series(1, floor(random() * 6)::int)
$f$;

CREATE VIEW constructor AS
SELECT oid, proname, proargnames, proargtypes::oid[], pronargs - pronargdefaults AS required, provariadic <> 0 AS is_variadic
FROM pg_proc WHERE prosrc = 'stride_construct';

CREATE FUNCTION random_argument(type regtype, depth int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF type IN ('jsonb', 'jsonb[]') AND depth < 2 AND random() < 0.7 THEN
		RETURN format(CASE WHEN type = 'jsonb'::regtype THEN pick('%s', 'jsonb_build_object(''w'', %s, ''n'', 1.50)')
						   ELSE 'ARRAY[%s, ''null'']' END,
					  random_call((SELECT oid FROM constructor ORDER BY random() LIMIT 1), depth + 1));
	END IF;
	RETURN format('%L::%s', CASE type::text
		WHEN 'text' THEN random_text()
		WHEN 'text[]' THEN pick('{}', ARRAY[random_text(), NULL, random_text()]::text)
		WHEN 'integer[]' THEN pick('{}', '{1,-2}')
		WHEN 'boolean' THEN pick('true', 'false')
		WHEN 'double precision' THEN pick('0.1', '1e300', '-1e-9', 'Infinity', '0.30000000000000004')
		WHEN 'interval' THEN pick('0', '1 ms', '1 day 2 h', '3 months')
		WHEN 'regclass' THEN 'work.source'
		WHEN 'jsonb' THEN pick('{}', 'null', '[1]', '{"kind": 1}', '{"kind": "flow"}', '{"kind": "flow", "steps": 1, "x": null}',
							   '{"kind": "command", "argv": [[1], {}], "timeout": true}',
							   jsonb_build_object(random_text(), random_text())::text)
		WHEN 'jsonb[]' THEN '{}'
		ELSE pick('0', '-7', '2147483647') END, type);
END $$;

CREATE FUNCTION random_call(function oid, depth int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT format('stride.%I(%s)', min(proname::text), string_agg(format('%s%I => %s',
				CASE WHEN is_variadic THEN 'VARIADIC ' END, name, random_argument(type, depth)), ', '))
			FROM constructor, unnest(proargnames, proargtypes) WITH ORDINALITY a (name, type, place)
			WHERE oid = function AND (place <= required OR random() < 0.3 + 0 * place));
END $$;

CREATE FUNCTION value_of(expression text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	value jsonb;
BEGIN
	EXECUTE 'SELECT ' || expression INTO value;
	RETURN value;
END $$;

CREATE TABLE trial AS SELECT proname, value_of(random_call(oid, 0)) AS value FROM constructor, generate_series(1, 15);
ALTER TABLE trial ADD sql text;
UPDATE trial SET sql = stride.sql_of_jsonb(value, '');
SELECT cmp_ok(count(*), '>', 300::bigint, 'there are hundreds of random definitions') FROM trial;
SELECT is_empty('SELECT value, sql FROM trial WHERE value_of(sql)::text IS DISTINCT FROM value::text', 'each comes back exactly');
SELECT is_empty($$SELECT sql FROM trial WHERE NOT starts_with(sql, format('stride.%I(', proname)) OR sql !~ '\)$'$$,
	'as a call of its constructor, with nothing left over');

SELECT * FROM finish();
