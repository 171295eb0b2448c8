-- A reader's function that changes data runs once for each row, whatever the step writes.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE t (id int PRIMARY KEY, n int);
CREATE TABLE parcel (id int PRIMARY KEY, v int);
CREATE TABLE delivered (id int PRIMARY KEY, v int);
CREATE FUNCTION take(int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	taken int;
BEGIN
	DELETE FROM parcel WHERE id = $1 RETURNING v INTO taken;
	RETURN taken;
END $$;
CREATE FUNCTION put(int, int) RETURNS void LANGUAGE sql AS
	'INSERT INTO delivered VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET v = excluded.v';

CREATE TABLE cases AS
SELECT format('%s(%L, %L)', kind, query, key) AS reader, writer
FROM unnest('{paging_reader,cursor_reader}'::text[]) kind, unnest('{id,NULL}'::text[]) key,
	 unnest(ARRAY['SELECT id, take(id) AS v FROM t', 'SELECT id, id * 10 AS v FROM t WHERE take(id) > 0']) query,
	 unnest(ARRAY['INSERT INTO delivered TABLE items',
				  'SELECT put(id, v) FROM items',
				  'DELETE FROM delivered d USING items i WHERE d.id = i.id; INSERT INTO delivered TABLE items',
				  'UPDATE t SET n = i.v FROM items i WHERE t.id = i.id; INSERT INTO delivered TABLE items',
				  'SELECT put(id, v), stop_here() FROM items']) writer;
ALTER TABLE cases ADD result text;

DO $$
DECLARE
	one cases;
	reader jsonb;
BEGIN
	FOREACH one IN ARRAY ARRAY(SELECT c FROM cases c) LOOP
		TRUNCATE t, parcel, delivered;
		INSERT INTO t SELECT generate_series(1, 6), 0;
		INSERT INTO parcel SELECT id, id * 10 FROM t;
		EXECUTE 'SELECT stride.' || one.reader INTO reader;
		CALL run(stride.chunk('s', reader, stride.sql_writer(one.writer), chunk_size => 2));
		CALL restart_while_stopped();
		UPDATE cases c SET result = concat_ws(' ', status, error_message, list('SELECT v FROM delivered ORDER BY id'))
		FROM last_job WHERE (c.reader, c.writer) = (one.reader, one.writer);
	END LOOP;
END $$;
SELECT is(result, 'COMPLETED 10,20,30,40,50,60', reader || ' and ' || writer) FROM cases;

-- The reader cannot run again to bring its items up to date, and they must not be lost.
CREATE FUNCTION set_n(int, int) RETURNS void LANGUAGE plpgsql AS 'BEGIN UPDATE t SET n = $2 WHERE id = $1; END';
\set reader 'stride.paging_reader(''SELECT id, n + take(id) AS v FROM t'', ''id'')'
UPDATE t SET n = 0;
INSERT INTO parcel SELECT id, id * 10 FROM t;
CALL run(stride.chunk('s', :reader, stride.sql_writer('SELECT set_n(id, v) FROM items')));
SELECT is(outcome(), 'FAILED ST010', 'a function that turns out to overwrite the source fails the step');
SELECT alike(error_hint, '%would lose its items%', 'with a warning against abandoning it') FROM last_job;
CALL restart(stride.chunk('s', :reader, stride.sql_writer('UPDATE t SET n = i.v FROM items i WHERE t.id = i.id')));
SELECT is(list('SELECT n FROM t ORDER BY id'), '10,20,30,40,50,60', 'and the advice works');

SELECT * FROM finish();
