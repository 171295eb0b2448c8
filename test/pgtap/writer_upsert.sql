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

SELECT * FROM finish();
