-- With on_conflict => 'update', the result is that of writing the items one by one, in order.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE source (id int PRIMARY KEY, code numeric, v int);
CREATE TABLE target (code int PRIMARY KEY, v int CHECK (v % 97 <> 0), seen int DEFAULT 1);

-- Codes are equal only once they have been cast.  The last item that is not skipped wins.
CREATE VIEW expected AS
SELECT code::int, (array_agg(v ORDER BY id DESC))[1] AS v, count(*)::int AS seen FROM source WHERE v % 97 <> 0 GROUP BY 1;

CREATE TABLE trials (description text, differences bigint);
CREATE PROCEDURE try_at_random(seed int) LANGUAGE plpgsql AS $$
DECLARE
	codes int;
	counts boolean;
	options jsonb;
BEGIN
	PERFORM setseed(seed / 100.0);
	codes := pick(1, 5, 300, 20000);
	counts := random() < 0.5;
	options := jsonb_build_object('chunk_size', pick(NULL, 7, 1000), 'skip_limit', 1000,
		'processor', pick(NULL, 'SELECT item.code, item.v'));
	TRUNCATE source, target;
	INSERT INTO source SELECT id, random() * codes, id FROM generate_series(1, 2000) id;
	CALL run(stride.chunk('s', stride.cursor_reader('SELECT code, v FROM source ORDER BY id'),
		stride.table_writer('target', CASE WHEN counts THEN '(code) DO UPDATE SET v = excluded.v, seen = target.seen + 1' ELSE 'update' END))
		|| jsonb_strip_nulls(options));
	INSERT INTO trials SELECT format('%s codes, %s', codes, options), count(*)
	FROM expected e FULL JOIN target t USING (code) WHERE e.v IS DISTINCT FROM t.v OR (counts AND e.seen <> t.seen);
END $$;
SELECT format('CALL try_at_random(%s)', seed) FROM generate_series(1, 16) seed \gexec
SELECT is(differences, 0::bigint, description) FROM trials;

TRUNCATE target;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT n % 20 AS code, n AS v FROM generate_series(1, 90) n'),
	stride.table_writer('target', 'update')));
SELECT is(outcome() || ' ' || min(v), 'COMPLETED read=90 write=90 71', 'a step that skips nothing writes every item') FROM target;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT n AS code, n AS v FROM generate_series(1, 9) n'),
	stride.table_writer('target', '(code) DO UPDATE SET v = (SELECT id FROM source)')));
SELECT is(outcome(), 'FAILED 21000', 'a subquery with several rows is still an error');

-- Ranges run side by side only if items of different ranges cannot meet in one row.
CREATE FUNCTION upserting(query text, processor text DEFAULT NULL, writer jsonb DEFAULT stride.table_writer('copy', 'update'))
RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.paging_reader(query, 'id'), writer, processor, workers => 3);
CREATE VIEW is_divided AS
SELECT count(*) > 1 AS is_divided FROM stride.partition_executions WHERE step_execution_id = (SELECT id FROM last_step);
CREATE TABLE copy (id int PRIMARY KEY, v int);
CREATE TABLE by_digit (digit int PRIMARY KEY, id int);
ANALYZE source;
CALL run(upserting('SELECT id, v FROM source'));
SELECT ok(is_divided, 'an upsert by the reader''s key has its workers') FROM is_divided;
CALL run(upserting('SELECT id, v FROM source', 'SELECT item.id, -item.v AS v'));
SELECT ok(is_divided, 'also through a processor that keeps the key') FROM is_divided;
CALL run(upserting('SELECT id, v FROM source', 'SELECT item.id % 10 AS id, item.v'));
SELECT is(is_divided || ' ' || (SELECT v FROM copy WHERE id = 0), 'false 2000', 'but not one that changes it') FROM is_divided;
CALL run(upserting('SELECT id, id % 10 AS digit FROM source', writer => stride.table_writer('by_digit', 'update')));
SELECT is(is_divided || ' ' || (SELECT min(id) FROM by_digit), 'false 1991', 'by another key, the last item wins') FROM is_divided;
TRUNCATE by_digit;
CALL run(upserting('SELECT id FROM source',
	writer => stride.sql_writer('INSERT INTO by_digit SELECT id % 10, id FROM items ON CONFLICT DO NOTHING')));
SELECT is(is_divided || ' ' || (SELECT max(id) FROM by_digit), 'false 10', 'or the first, with DO NOTHING') FROM is_divided;

CREATE TABLE totals (digit int PRIMARY KEY, n bigint, top int, first int, mean float8);
CREATE FUNCTION totalling(columns text, results text, assignments text) RETURNS jsonb LANGUAGE sql
RETURN upserting('SELECT id FROM source', writer => stride.sql_writer(format(
	'INSERT INTO totals (digit, %s) SELECT id %% 10, %s FROM items GROUP BY 1 ORDER BY 1 ON CONFLICT (digit) DO UPDATE SET %s',
	columns, results, assignments)));
CALL run(totalling('n, top', 'count(*), max(id)', 'n = excluded.n + totals.n, top = greatest(totals.top, excluded.top)'));
SELECT ok(is_divided, 'sums and extremes are the same in any order') FROM is_divided;
SELECT set_eq('SELECT digit, n, top FROM totals', 'SELECT id % 10, count(*), max(id) FROM source GROUP BY 1', '... and are right');
CALL run(totalling('n, first', 'count(*), min(id)', 'n = totals.n + excluded.n'));
SELECT ok(NOT is_divided, 'a column that keeps its first value is not') FROM is_divided;
CALL run(totalling('n', 'count(*)', 'n = excluded.n - totals.n'));
SELECT ok(NOT is_divided, 'nor is a difference') FROM is_divided;
CALL run(totalling('mean', 'avg(id)', 'mean = totals.mean + excluded.mean'));
SELECT ok(NOT is_divided, 'nor a sum of floats') FROM is_divided;

SELECT * FROM finish();
