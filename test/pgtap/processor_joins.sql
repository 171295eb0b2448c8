-- A processor's join gives the same items, in the same order, whether it looks rows up or hashes them.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE t AS SELECT id, md5((id * 7919 % 90000)::text) AS code FROM generate_series(1, 30000) id;
ALTER TABLE t ADD PRIMARY KEY (id);
CREATE TABLE rates WITH (autovacuum_enabled = off) AS SELECT md5(n::text) AS code, n % 9 + 1 AS rate FROM generate_series(1, 80000) n;
ALTER TABLE rates ADD PRIMARY KEY (code);
ANALYZE t, rates;
CREATE TABLE result (n serial, id int, share int);
CREATE TABLE expected AS SELECT id, 100 / rate AS share FROM t JOIN rates USING (code);

CREATE FUNCTION joining() RETURNS jsonb LANGUAGE sql AS $$
	DELETE FROM result;
	SELECT stride.chunk('s', stride.paging_reader('TABLE t', 'id'), stride.table_writer('result'),
		'SELECT item.id, 100 / rate AS share FROM rates WHERE code = item.code AND 100 / rate > 0',
		chunk_size => 5000, skip_limit => 10);
$$;

SELECT pg_stat_force_next_flush() \gset
SELECT pg_stat_reset_single_table_counters('rates'::regclass) \gset
CALL run(joining());
SELECT results_eq('SELECT id, share FROM result ORDER BY n', 'TABLE expected ORDER BY id', 'a join over large chunks');
SELECT lives_ok($$SELECT wait_until('SELECT pg_stat_get_numscans(''rates''::regclass) > 0 FROM pg_stat_clear_snapshot()')$$,
	'has tried hashing the table');

CALL run(joining() || '{"settings": {"work_mem": "1MB", "temp_file_limit": "0"}}');
SELECT is(status, 'COMPLETED', 'a hash table that does not fit fails nothing') FROM last_job;

CREATE TABLE lines AS SELECT code, k FROM (TABLE rates LIMIT 20000) r, generate_series(1, 3) k;
ALTER TABLE lines ADD PRIMARY KEY (code, k);
ANALYZE lines;
CALL run(joining() || '{"processor": "SELECT item.id, k AS share FROM lines WHERE code = item.code"}');
SELECT results_eq('SELECT id, share FROM result ORDER BY n', 'SELECT id, k FROM t JOIN lines USING (code) ORDER BY 1, 2',
	'the results of one item keep their order');

INSERT INTO rates VALUES ('unused', 0);
CALL run(joining());
SELECT is(outcome(), format('COMPLETED read=30000 write=%s filter=%s', count(*), 30000 - count(*)),
	'an error in a row that no item joins to fails nothing')
FROM expected;

DELETE FROM rates WHERE code = 'unused';
SELECT max(id) AS bad FROM expected WHERE id < 8000 \gset
UPDATE rates SET rate = 0 WHERE code = (SELECT code FROM t WHERE id = :bad);
CALL run(joining());
SELECT is(list($$SELECT item->>'id' FROM skips$$), :'bad', 'one in a joined row skips its item');
SELECT results_eq('SELECT id, share FROM result ORDER BY n', format('SELECT * FROM expected WHERE id <> %s ORDER BY id', :bad),
	'and no other');

SELECT * FROM finish();
