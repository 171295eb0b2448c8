-- A definition is jsonb, which anyone can edit.  Whatever a member holds, the job is defined and can be
-- rehearsed, or is refused with a proper error.
\i lib/files.sql
SELECT no_plan();

CREATE TABLE t (id int PRIMARY KEY);
CREATE FUNCTION numbers() RETURNS refcursor LANGUAGE plpgsql AS 'DECLARE c CURSOR FOR SELECT 1 AS id; BEGIN OPEN c; RETURN c; END';
CALL put('in', E'1\n');
SELECT stride.define_job('child', ARRAY[stride.tasklet('s', 'SELECT')]) \gset

-- Each part goes at this place in a step.
CREATE TABLE parts (place text, part jsonb);
INSERT INTO parts VALUES
	(NULL, stride.chunk('s', stride.paging_reader('TABLE t'), stride.sql_writer('SELECT'))),
	(NULL, stride.dml('s', 'DELETE FROM t')),
	(NULL, stride.tasklet('s', 'SELECT')),
	(NULL, stride.decider('s', 'SELECT 1')),
	(NULL, stride.split('s', ARRAY[stride.tasklet('inner', 'SELECT')])),
	(NULL, stride.job_step('s', 'child')),
	(NULL, stride.command('s', '{true}')),
	('reader', stride.paging_reader('TABLE t', 'id')),
	('reader', stride.cursor_reader('TABLE t')),
	('reader', stride.procedure_reader('numbers()', columns => 'id int')),
	('reader', stride.function_reader('SELECT 1 AS id, NULL::jsonb AS checkpoint WHERE false')),
	('reader', stride.csv_reader(:'in', 'id int', header => false)),
	('reader', stride.fixed_width_reader(:'in', 'id int', '{1}')),
	('reader', stride.jsonl_reader(:'in', 'id int', document => 'id')),
	('writer', stride.table_writer('t')),
	('writer', stride.sql_writer('SELECT')),
	('writer', stride.composite_writer(stride.sql_writer('SELECT'))),
	('writer', stride.classifier_writer('item.id', jsonb_build_object('1', stride.sql_writer('SELECT')))),
	('writer', stride.csv_writer(path_of('out'))),
	('writer', stride.jsonl_writer(path_of('out')));

-- NULL if it is accepted.
CREATE FUNCTION refusal(place text, part jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	step jsonb := CASE WHEN place IS NULL THEN part ELSE
		stride.chunk('s', stride.cursor_reader('SELECT 1 AS id'), stride.sql_writer('SELECT')) || jsonb_build_object(place, part) END;
	rehearsed text;
BEGIN
	PERFORM stride.define_job('j', ARRAY[step]);
	SELECT min(error_sqlstate || ' ' || error_message) INTO rehearsed FROM stride.dry_run('j');
	RETURN rehearsed;
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

SET client_min_messages = error;
SELECT is(refusal(place, part), NULL, part ->> 'kind' || ' is sound as it stands') FROM parts;

CREATE TABLE outcomes AS
SELECT part ->> 'kind' AS kind, member, value, refusal(place, part || jsonb_build_object(member, value))
FROM parts,
	LATERAL (SELECT DISTINCT unnest(proargnames || '{kind}') FROM pg_proc
			 WHERE pronamespace = 'stride'::regnamespace AND proname = part ->> 'kind') m (member),
	jsonb_array_elements('[null, "", -1, [], [null, null], {"1": null}, {"after_step": [null, null]}, [[1]], {"kind": "split"}]') value;
SELECT cmp_ok(count(refusal), '>', 500::bigint, 'many are refused') FROM outcomes;
SELECT is_empty($$SELECT * FROM outcomes WHERE refusal LIKE 'XX%'$$, 'none with an internal error');

SELECT * FROM finish();
