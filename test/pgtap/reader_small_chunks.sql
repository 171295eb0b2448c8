-- Small, quick chunks are served from rows read ahead.  Each row must still come
-- once and in order, with ties, NULLs, and commits of part of a chunk.

SELECT setseed(0.5);
CREATE TABLE source AS
SELECT id, nullif(id / 40, 7) AS a, nullif((random() * 20)::int, 0) AS b FROM generate_series(1, 20000) id;
CREATE INDEX ON source (a, b);
CREATE INDEX ON source (id);
ANALYZE source;
CREATE TABLE target (LIKE source, place serial, CHECK (id % 997 <> 0));

CREATE TABLE result (size int, key text, missing bigint, extra bigint, unordered bigint);

CREATE PROCEDURE copy_by(size int, key text) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE target;
	PERFORM stride.define_job('copy', ARRAY[stride.chunk('copy', stride.paging_reader('TABLE source', key),
		stride.table_writer('target'), chunk_size => size, skip_limit => 100, chunk_time => '1 ms')]);
	CALL stride.run_job('copy', next => true);
	EXECUTE format($q$
		INSERT INTO result SELECT $1, $2,
			(SELECT count(*) FROM (SELECT id FROM source WHERE id %% 997 <> 0 EXCEPT ALL SELECT id FROM target) s),
			(SELECT count(*) FROM (SELECT id FROM target EXCEPT ALL SELECT id FROM source) s),
			(SELECT count(*) FROM (SELECT rank < lag(rank) OVER (ORDER BY place) AS back
								   FROM (SELECT place, rank() OVER (ORDER BY %s) FROM target) r) s WHERE back)$q$, key)
	USING size, key;
END $$;

SET client_min_messages = error;
CALL copy_by(3, 'id');
CALL copy_by(20, 'id DESC');
CALL copy_by(2, 'a, b');
CALL copy_by(7, 'a DESC, b DESC');
CALL copy_by(5, 'a');

SELECT plan(5);
SELECT is((missing, extra, unordered), (0::bigint, 0::bigint, 0::bigint), format('%s a chunk, by %s', size, key))
FROM result;
SELECT * FROM finish();
