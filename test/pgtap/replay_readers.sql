-- How each kind of reader finds its skipped items again.
SELECT no_plan();
SET client_min_messages = error;
\i lib/replay.sql

CREATE TABLE source (id int PRIMARY KEY, day int, n int);
CREATE TABLE target (id int, day int, n int CHECK (n > 0));

-- Loads 60 rows, of which 12 are bad, then fixes the source and replays.
CREATE PROCEDURE load_and_replay(name text, reader jsonb, options jsonb DEFAULT '{}',
								 fix text DEFAULT 'UPDATE source SET n = abs(n)') LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE source, target;
	INSERT INTO source SELECT g, nullif(g / 8, 1), CASE WHEN g % 5 = 0 THEN -g ELSE g END FROM generate_series(1, 60) g;
	PERFORM stride.define_job(name, ARRAY[
		stride.chunk('s', reader, stride.table_writer('target'), chunk_size => 5, skip_limit => 100) || options]);
	CALL stride.run_job(name);
	EXECUTE fix;
	CALL replay(name);
END $$;

CALL load_and_replay('ties', stride.paging_reader('TABLE source', 'day DESC'));
SELECT bag_eq('TABLE target', 'TABLE source', 'among tied and null keys, the primary key finds the row');

CREATE INDEX ON source (day, id);
CALL load_and_replay('composite', stride.paging_reader('TABLE source', 'day, id'), '{"workers": 2}');
SELECT bag_eq('TABLE target', 'TABLE source', 'a composite key, with workers');

CALL load_and_replay('expression', stride.cursor_reader('TABLE source', 'ARRAY[id], -id'));
SELECT bag_eq('TABLE target', 'TABLE source', 'a cursor''s key of expressions');

CALL load_and_replay('stored', stride.cursor_reader('TABLE source', 'day'), '{"workers": 2}');
SELECT bag_eq('TABLE target', 'TABLE source', 'a materialized cursor with tied keys');

CALL load_and_replay('partitions', stride.paging_reader('SELECT * FROM source WHERE id % 2 = params.part', 'id / 2'),
					 '{"partitioner": "SELECT generate_series(0, 1) AS part"}');
SELECT bag_eq('TABLE target', 'TABLE source', 'each item is read with the values of its partition');

CALL load_and_replay('replaced', stride.paging_reader('TABLE source', 'day'),
					 fix => 'UPDATE source SET id = id + 100, n = 1 WHERE n < 0');
SELECT is(outcomes('replaced'), 'gone 12', 'another row of the same key is not taken for one that is gone');

CREATE VIEW anonymous AS SELECT day, n FROM source;
CALL load_and_replay('anonymous', stride.paging_reader('TABLE anonymous', 'day'),
					 fix => 'UPDATE source SET n = 5 WHERE id = 5; DELETE FROM source WHERE day = 7;
							 ALTER TABLE target DROP CONSTRAINT target_n_check');
SELECT is(outcomes('anonymous'), 'failed 1, gone 1, processed 10', 'with no primary key, only an unchanged row is found among ties');
SELECT is(replay_message, 'could not tell the skipped item from other rows with key (0)', 'and the other says why')
FROM stride.skipped_items WHERE job_name = 'anonymous' AND replay_outcome = 'failed';
TRUNCATE target;
ALTER TABLE target ADD CHECK (n > 0);

CALL load_and_replay('groups', stride.paging_reader('SELECT * FROM source WHERE id BETWEEN 16 AND 39', 'id'),
					 '{"group_by": "day"}', 'UPDATE source SET n = abs(n) WHERE id <> 30');
SELECT bag_eq('TABLE target', 'SELECT * FROM source WHERE day IN (2, 4)', 'a group is replayed whole, or fails whole');

-- A step that writes its source
TRUNCATE source;
INSERT INTO source SELECT g, g, 100 * g FROM generate_series(1, 5) g;
ALTER TABLE source ADD CONSTRAINT small CHECK (day < 14);
SELECT stride.define_job('moves_key', ARRAY[stride.chunk('s', stride.cursor_reader('SELECT n, day FROM source', 'day', true),
	stride.sql_writer('UPDATE source s SET day = i.day + 10 FROM items i WHERE s.n = i.n'), skip_limit => 5)]);
CALL stride.run_job('moves_key');
ALTER TABLE source DROP CONSTRAINT small;
UPDATE source SET day = 0 WHERE id = 5;
CALL replay('moves_key');
SELECT results_eq('SELECT day FROM source ORDER BY id', ARRAY[11, 12, 13, 14, 10],
				  'a row is found again though its key has moved, and that change is not overwritten');

-- dml steps
CREATE TABLE counter (id int PRIMARY KEY, day int, n int CONSTRAINT below_100 CHECK (n < 100));
CREATE PROCEDURE count_and_replay(name text, key text) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE counter;
	INSERT INTO counter SELECT g, nullif(g / 4, 5), CASE WHEN g % 10 = 0 THEN 99 ELSE 0 END FROM generate_series(1, 60) g;
	PERFORM stride.define_job(name, ARRAY[
		stride.dml('s', 'UPDATE counter SET n = n + 1', key => key, chunk_size => 3, skip_limit => 100)]);
	CALL stride.run_job(name);
	UPDATE counter SET n = 0 WHERE n = 99 AND id <> 30;
	DELETE FROM counter WHERE id BETWEEN 40 AND 43;
	CALL replay(name);
END $$;
\set not_once 'SELECT id FROM counter WHERE n <> 1'

CALL count_and_replay('dml', 'id');
SELECT bag_eq(:'not_once', ARRAY[30], 'a dml step runs on its skipped keys, and on no row between them');
SELECT is(outcomes('dml'), 'failed 1, gone 1, processed 4', 'and records each');
CALL count_and_replay('dml_ties', 'day');
SELECT bag_eq(:'not_once', ARRAY[30], 'rows that were skipped together for their key are replayed once');
SELECT is(outcomes('dml_ties'), 'failed 1, gone 4, processed 16', 'each with its own outcome');

-- No key
CREATE TYPE pair AS (a int, b text);
CREATE TABLE odd AS
SELECT 1 AS id, 'null'::jsonb AS doc, '{"b": 1,  "a": 2}'::json AS raw, '[0:1]={1,NULL}'::int[] AS list,
	   '-0'::float8 AS zero, (NULL, NULL)::pair AS pair, NULL::text AS nothing, E'"quoted"\n' AS words,
	   1.50::numeric(5, 2) AS price, '\x00'::bytea AS bytes, date '0044-03-15 BC' AS day, true AS flag,
	   timestamptz '2026-03-04 05:06:07.000008+09' AS at, interval '-1 day +2 s' AS span, int4range(1, 3) AS range;
CREATE TABLE odd_copy (LIKE odd, CONSTRAINT never CHECK (false));
SELECT o::text AS expected FROM odd o \gset
SELECT stride.define_job('keyless', ARRAY[stride.chunk('s', stride.cursor_reader('TABLE odd'), stride.table_writer('odd_copy'),
	skip_limit => 1, settings => '{"DateStyle": "SQL, DMY", "IntervalStyle": "sql_standard"}')]);
CALL stride.run_job('keyless');
TRUNCATE odd;
ALTER TABLE odd_copy DROP CONSTRAINT never;
CALL replay('keyless');
SELECT results_eq('SELECT c::text FROM odd_copy c', ARRAY[:'expected'], 'an item with no key comes back exactly as it was read');

-- Files
\set path :scratch '/replay_readers.csv'
COPY (VALUES ('n;extra;label'), ('1;x;one'), ('-2;x;"two;2"'), ('3.5;x;three'), ('4;x;vier für'), ('5'))
TO :'path' (ENCODING 'LATIN1');
CREATE TABLE loaded (label text, n numeric CONSTRAINT positive CHECK (n > 0));
CREATE FUNCTION define_load(path text, type text, encoding text) RETURNS void LANGUAGE sql AS $$
	SELECT stride.define_job('file', ARRAY[stride.chunk('s',
		stride.csv_reader(path, 'label text, n ' || type, encoding => encoding), stride.table_writer('loaded'), skip_limit => 9)]);
$$;
SELECT define_load(:'path', 'int', 'UTF8');
CALL stride.run_job('file');
COPY (SELECT 'another file') TO :'path';
ALTER TABLE loaded DROP CONSTRAINT positive;
SELECT define_load(:'path', 'numeric', 'UTF8');
CALL replay('file');
SELECT bag_eq('TABLE loaded', $$VALUES ('one', 1), ('two;2', -2), ('three', 3.5)$$,
			  'a line is parsed again, in the layout of its file, without the file');
SELECT define_load(:'path', 'numeric', 'LATIN1');
CALL replay('file');
SELECT results_eq('SELECT label FROM loaded WHERE n = 4', ARRAY['vier für'], 'bytes that could not be decoded were kept');
SELECT is(outcomes('file'), 'failed 1, processed 3', 'a line that is still wrong stays');

SELECT stride.chunk('export', stride.paging_reader('TABLE source', 'id'),
	stride.classifier_writer('1', jsonb_build_object('1', stride.csv_writer(:'scratch' || '/replay_readers.out'))),
	'SELECT 1 / (item.id - 1) AS x', skip_limit => 1) AS export \gset
SELECT stride.define_job('export', ARRAY[:'export'::jsonb, stride.chunk('copy', stride.paging_reader('TABLE source', 'id'),
	stride.table_writer('target'), 'SELECT item.id, item.n - 100 AS n', skip_limit => 1)]);
CALL stride.run_job('export');
UPDATE source SET n = 101 WHERE id = 1;
CALL replay('export');
SELECT is(outcomes('export'), 'pending 1, processed 1', 'a step that writes a file is left out');
SELECT throws_ok($$SELECT stride.replay_skipped(latest('export'))$$, '0A000', 'cannot replay the skipped items of step "export"',
				 'which is an error if there is nothing else to do');

SELECT * FROM finish();
