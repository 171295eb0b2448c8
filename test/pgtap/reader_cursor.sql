-- Cursor readers run their query once, and resume only where that is safe.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE source AS SELECT id, id % 3 AS g, 'v' || id AS v FROM generate_series(1, 9) id;
CREATE TABLE target (id int, v text);
CREATE SEQUENCE calls;
CREATE FUNCTION stored() RETURNS text LANGUAGE sql RETURN list('SELECT id FROM target ORDER BY id');
CREATE FUNCTION copy_step(query text, key text DEFAULT NULL, after_chunk text DEFAULT 'SELECT') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', stride.cursor_reader(query, key), stride.table_writer('target'), chunk_size => 4,
					listeners => jsonb_build_object('after_chunk', after_chunk));
CREATE PROCEDURE copy(query text, key text DEFAULT NULL, after_chunk text DEFAULT 'SELECT') LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM target;
	CALL run(copy_step(query, key, after_chunk));
END $$;
\set all 'SELECT id, v FROM source'
\set stop 'SELECT stop_here()'

CALL copy('SELECT sum(id) AS id FROM source GROUP BY g');
SELECT is(stored(), '12,15,18', 'an aggregate');
CALL copy('SELECT id, nextval(''calls'') AS v FROM source', 'id');
SELECT is(last_value, 9::bigint, 'a keyed query runs once') FROM calls;
CALL copy('SELECT id, nextval(''calls'') AS v FROM source');
SELECT is(last_value, 18::bigint, 'as does one with no key') FROM calls;
CALL copy(:'all', after_chunk => 'UPDATE source SET v = upper(v); CLOSE ALL');
SELECT is(list('SELECT DISTINCT left(v, 1) FROM target'), 'v', 'it reads one snapshot');
CALL copy(:'all' || ' WHERE false');
SELECT is(outcome(), 'COMPLETED', 'no rows');
CALL copy(:'all' || ' WHERE false', 'id');
SELECT is(outcome(), 'COMPLETED', 'no rows, with a key');

CALL copy(:'all', after_chunk => :'stop');
CALL restart_while_stopped();
SELECT is(stored() || ' ' || count(*), '1,2,3,4,5,6,7,8,9 3', 'with no key, it resumes after the same rows') FROM attempts;
CALL copy(:'all' || ' ORDER BY id', after_chunk => :'stop');
UPDATE source SET v = 'other' WHERE id = 2;
CALL restart();
SELECT is(outcome() || ' ' || stored(), 'FAILED ST010 1,2,3,4', 'and refuses if those differ');
SELECT matches(error_hint, 'give its reader a key', 'saying what to do') FROM last_job;
CALL restart(copy_step(:'all', 'id'));
SELECT is(outcome(), 'FAILED ST010', 'a key cannot be added half way');
CALL copy(:'all', 'id DESC', :'stop');
DELETE FROM source WHERE id IN (8, 2);
INSERT INTO source VALUES (0);
CALL restart_while_stopped();
SELECT is(stored(), '1,3,4,5,6,7,8,9', 'with a key, it resumes over changed rows, to its first end');

-- Values that the source has since dropped from its TOAST table.
CREATE TABLE document AS
SELECT id, (SELECT string_agg(md5(id || '.' || g), '') FROM generate_series(1, 400) g) AS v FROM generate_series(1, 9) id;
SELECT md5(string_agg(v, '' ORDER BY id)) AS digest FROM document \gset
CALL copy('TABLE document', after_chunk => 'TRUNCATE document');
SELECT is(md5(string_agg(v, '' ORDER BY id)), :'digest', 'large values outlive their rows') FROM target;

CREATE TABLE memory (bytes bigint);
CALL run(stride.chunk('s', stride.cursor_reader('SELECT generate_series(1, 60000) AS id, repeat(''x'', 500) AS v'),
	stride.sql_writer('INSERT INTO memory SELECT sum(total_bytes) FROM pg_backend_memory_contexts'),
	chunk_size => 1000, settings => '{"work_mem": "256kB"}'));
SELECT ok(count(*) = 60 AND max(bytes) < 8e6 AND max(bytes) - min(bytes) < 1e6, 'memory stays flat over 30 MB of rows') FROM memory;

SELECT * FROM finish();
