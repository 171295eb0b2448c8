-- classifier_writer: each item goes to the writer of its class, or is an error.
SELECT no_plan();
SET client_min_messages = error;

CREATE TABLE source AS SELECT g AS id, g % 3 AS kind FROM generate_series(1, 300) g;
ALTER TABLE source ADD PRIMARY KEY (id);
CREATE TABLE zero (id int, kind int);
CREATE TABLE one (LIKE zero);
CREATE TABLE two (LIKE zero);

CREATE FUNCTION define(name text, classify text, writers jsonb, processor text DEFAULT NULL,
					   skip_limit int DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
	TRUNCATE zero, one, two;
	SELECT stride.define_job(name, params => 'pivot int DEFAULT 100', steps => ARRAY[
		stride.chunk('s', stride.paging_reader('TABLE source', 'id'),
					 stride.classifier_writer(classify, writers), processor,
					 chunk_size => 70, skip_limit => skip_limit)]);
$$;
CREATE VIEW sizes AS
SELECT ARRAY[(SELECT count(*) FROM zero), (SELECT count(*) FROM one), (SELECT count(*) FROM two)]::int[] AS n;
SELECT jsonb_build_object('0', stride.table_writer('zero'), '1', stride.table_writer('one')) AS pair \gset
SELECT :'pair'::jsonb || jsonb_build_object('2', stride.sql_writer('INSERT INTO two TABLE items')) AS triple \gset

SELECT define('by_number', 'item.kind', :'triple');
CALL stride.run_job('by_number');
SELECT results_eq('SELECT id FROM one', 'SELECT id FROM source WHERE kind = 1 ORDER BY id',
				  'a writer gets the items of its class, in order');
SELECT is(n, '{100,100,100}', 'each item goes to one writer') FROM sizes;
SELECT is(ARRAY[read_count, write_count, affected_count], '{300,300,300}', 'and counts once')
FROM stride.step_executions WHERE job_name = 'by_number';

SELECT define('nested', 'SELECT id <= params.pivot FROM item', jsonb_build_object(
	'true', stride.composite_writer(stride.table_writer('zero'), stride.table_writer('one')),
	'false', stride.classifier_writer($$'x'::char(5)$$, jsonb_build_object('x', stride.table_writer('two')))));
CALL stride.run_job('nested', '{"pivot": 40}');
SELECT is(n, '{40,40,260}', 'a query with a parameter classifies, and writers nest') FROM sizes;

SELECT define('unused', '0', jsonb_build_object(
	'0', stride.table_writer('zero'), '1', stride.sql_writer('INSERT INTO one VALUES (0, 0)')));
CALL stride.run_job('unused');
SELECT is(n, '{300,0,0}', 'a writer with no items is not run') FROM sizes;

SELECT define('unmatched', 'CASE WHEN item.id = 150 THEN 7 ELSE item.kind END', :'triple');
SELECT stride.start_job('unmatched') AS id \gset
SELECT is(final_status(:id), 'FAILED', 'an item with no writer fails the step');
SELECT is(error_sqlstate || ' ' || error_message, '23S01 classifier has no writer for class "7"', 'naming its class')
FROM stride.job_executions WHERE id = :id;
SELECT alike(error_detail, '%"id": 150%', 'and the item') FROM stride.job_executions WHERE id = :id;
SELECT is(n[1] + n[2] + n[3], 140, 'nothing of its chunk was written') FROM sizes;

SELECT define('skipping', 'SELECT nullif(item.kind, 2) + 0 / (item.id - 30) WHERE item.id <> 31', :'pair',
			  skip_limit => 200);
ALTER TABLE one ADD CONSTRAINT not_100 CHECK (id <> 100);
CALL stride.run_job('skipping');
SELECT is(n, '{99,98,0}', 'with a skip limit, the other items are written once') FROM sizes;
SELECT results_eq(
	$$SELECT sqlstate, count(*)::int, min((item ->> 'id')::int) FROM stride.skipped_items
	  WHERE job_name = 'skipping' GROUP BY 1 ORDER BY 1$$,
	$$VALUES ('22012', 1, 30), ('23514', 1, 100), ('23S01', 101, 2)$$,
	'skips come from the classifier, from a writer, and from a null or missing class');

SELECT define('several', 'item.kind', :'pair', skip_limit => 200,
			  processor => 'SELECT item.id, unnest(ARRAY[0, 1 + (item.id % 50 = 0)::int]) AS kind');
CALL stride.run_job('several');
SELECT is(n, '{294,294,0}', 'what one item became is written whole or skipped whole') FROM sizes;

SELECT define('two_classes', 'SELECT generate_series(0, (item.id = 5)::int)', :'pair');
SELECT stride.start_job('two_classes') AS id \gset
SELECT is(final_status(:id), 'FAILED', 'an item with two classes fails the step');
SELECT is(error_sqlstate, '21000', 'as a cardinality violation') FROM stride.job_executions WHERE id = :id;

SELECT throws_ok(format('SELECT define(%L, %L, %L)', 'bad', classify, writers), code, NULL, 'refused: ' || what)
FROM (VALUES ('item.nope', :'pair', '42703', 'a missing column'),
			 ('SELECT 1, 2', :'pair', '42601', 'two columns'),
			 (NULL, :'pair', '22004', 'no classifier'),
			 ('1', '{}', '22023', 'no writers'),
			 ('1', '["a"]', '22023', 'an array'),
			 ('1', '{"1": null}', '22023', 'a null writer'),
			 ('1', stride.table_writer('one')::text, '22023', 'a bare writer'))
	 AS bad (classify, writers, code, what);

SELECT * FROM finish();
