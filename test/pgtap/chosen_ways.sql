-- The way that a backfill chooses by itself, on a table that is partitioned or foreign.
SELECT no_plan();

CREATE TABLE t (id uuid PRIMARY KEY, customer int, n int, memo text) PARTITION BY HASH (id);
SELECT format('CREATE TABLE t%s PARTITION OF t FOR VALUES WITH (MODULUS 4, REMAINDER %1$s) WITH (autovacuum_enabled = off)', i)
FROM generate_series(0, 3) i \gexec
INSERT INTO t SELECT md5(i::text)::uuid, i % 997, 0, repeat('m', 60) FROM generate_series(1, 40000) i;
CREATE INDEX ON t (customer);
VACUUM ANALYZE t;
CREATE FUNCTION size() RETURNS numeric RETURN (SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('t'));

SELECT stride.define_job('statement', ARRAY[stride.dml('s', 'UPDATE t SET n = n + 1')]) \gset
SELECT stride.define_job('chunk', ARRAY[stride.chunk('s', stride.paging_reader('SELECT id, n FROM t'),
	stride.sql_writer('UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id'))]) \gset
SELECT matches(way, 'in passes', name || ': dry_run names the way')
FROM unnest('{statement,chunk}'::text[]) name, stride.dry_run(name);

VACUUM FULL t;
SELECT size() \gset
CALL stride.run_job('statement');
SELECT cmp_ok(size() / :size, '<', 1.3, 'a statement makes the partitions grow little');

VACUUM FULL t;
SELECT size() \gset
CALL stride.run_job('chunk');
SELECT cmp_ok(size() / :size, '<', 1.3, 'and so does a chunk step');
SELECT results_eq('SELECT DISTINCT n FROM t', ARRAY[2], 'each did every row once');

CREATE EXTENSION postgres_fdw;
SELECT format('CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %L, port %L, dbname %L)',
	current_setting('unix_socket_directories'), current_setting('port'), current_database()) \gexec
CREATE USER MAPPING FOR CURRENT_USER SERVER here;
CREATE FOREIGN TABLE far (id uuid, customer int, n int, memo text) SERVER here OPTIONS (table_name 't');
ANALYZE far;
SELECT matches(way, 'range by range', 'a large foreign table keeps its ranges')
FROM stride.dry_run('UPDATE far SET n = n + 1', key => 'id');

SELECT * FROM finish();
