-- Bad items among many that have the same key, and so must commit together.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE source AS SELECT id, 1 AS day, id % 20 AS n, id - (id % 97 = 0)::int AS code FROM generate_series(1, 2000) id;
ALTER TABLE source ADD PRIMARY KEY (id);
CREATE INDEX ON source (day);

-- The sequence counts the rows that were tried, those rolled back included.
CREATE SEQUENCE tries;
CREATE TABLE target (id int, n int CHECK (n > 0), code int UNIQUE, try bigint DEFAULT nextval('tries'));
CREATE FUNCTION copying(writer text, skip_limit int) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.paging_reader('TABLE source', 'day'), stride.sql_writer(writer), skip_limit => skip_limit);
CREATE VIEW skipped AS SELECT (item ->> 'id')::int AS id FROM stride.skipped_items WHERE job_execution_id = (SELECT id FROM last_job);

-- With RETURNING, no item can be rejected in place.
\set insert 'INSERT INTO target SELECT id, n, code FROM items ORDER BY id RETURNING id'
CALL run(copying(:'insert', 1000));
SELECT is((status, write_count, write_skip_count, commit_count)::text, '(COMPLETED,1882,118,1)', 'they commit in one chunk') FROM last_step;
SELECT results_eq('SELECT id FROM skipped ORDER BY id', 'SELECT id FROM source WHERE n = 0 OR (code < id AND n <> 1) ORDER BY id',
	'also an item that clashes with an earlier one is skipped');
SELECT cmp_ok(nextval('tries'), '<', 2000 * 20::bigint, 'the work does not grow with the number of items times that of bad ones');

TRUNCATE target;
SELECT setval('tries', 1) \gset
CALL run(copying(:'insert', 2));
SELECT is(outcome() || ' ' || count(*), 'FAILED 23514 0', 'past the skip limit, none of them commits') FROM target;
SELECT matches(error_context, '"id": 60,', 'the error names the one too many') FROM last_job;
SELECT cmp_ok(nextval('tries'), '<', 2000::bigint, 'and the search ends there');

CALL run(stride.chunk('s', stride.paging_reader('TABLE source', 'day'), skip_limit => 1000, skip => '{cardinality_violation}',
	writer => stride.sql_writer('INSERT INTO target (code) SELECT code FROM items ORDER BY id ON CONFLICT (code) DO UPDATE SET n = 1')));
SELECT results_eq('SELECT id FROM skipped ORDER BY id', 'SELECT id FROM source WHERE code < id ORDER BY id',
	'of two items that fail only in one statement, the later is skipped');

CALL run(stride.chunk('s', stride.cursor_reader('SELECT 1 AS day, 0 AS n FROM generate_series(1, 40000)'), stride.sql_writer('TABLE items'),
	processor => 'SELECT 1 / item.n', group_by => 'item.day', skip_limit => 40000));
SELECT is((status, process_skip_count)::text, '(COMPLETED,40000)', 'a large group of bad items is skipped') FROM last_step;

SELECT * FROM finish();
