-- A chunk step looks for each listed row where it was, and must not trust that place.
\ir ../lib/steps.sql
SELECT no_plan();
SET client_min_messages = error;

-- "expected" gets the same changes as "t", and the job's by one statement.
CREATE PROCEDURE fill(partitioned boolean DEFAULT false, more text DEFAULT '') LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS t, expected;
	EXECUTE 'CREATE TABLE t (id uuid PRIMARY KEY, no int, pair int, n int DEFAULT 0, note text)' ||
		CASE WHEN partitioned THEN ' PARTITION BY HASH (id)' ELSE ' WITH (autovacuum_enabled = off)' END;
	FOR i IN 0 .. 4 * partitioned::int - 1 LOOP
		EXECUTE format('CREATE TABLE t_%s PARTITION OF t FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)', i);
	END LOOP;
	INSERT INTO t SELECT md5(no::text)::uuid, no, no / 2, 0, repeat('x', 100) FROM generate_series(0, 9999) no;
	CREATE TABLE expected AS TABLE t;
	EXECUTE more;
	ANALYZE t;
	COMMIT;
END $$;
CREATE FUNCTION differences() RETURNS bigint LANGUAGE plpgsql AS
	'BEGIN RETURN (SELECT count(*) FROM ((TABLE t EXCEPT ALL TABLE expected) UNION ALL (TABLE expected EXCEPT ALL TABLE t)) d); END';

-- The planner would scan so small a table.
\set nested_loops '{"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_bitmapscan": "off"}'
CREATE FUNCTION step(writer text, reader text DEFAULT 'SELECT id, pair, n FROM t', listeners jsonb DEFAULT NULL) RETURNS jsonb
RETURN stride.chunk('s', stride.paging_reader(reader), stride.sql_writer(writer, assert_updates => false),
					chunk_size => 50, listeners => listeners, settings => :'nested_loops');
\set by_key 'UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id'

CALL fill();
CALL run(step(:'by_key'));
UPDATE expected SET n = 1;
SELECT is(outcome() || ' ' || differences(), 'COMPLETED read=10000 write=10000 0', 'an undisturbed backfill');
\if :fast_paths
SELECT wait_until($$SELECT n_tup_upd = 10000 FROM pg_stat_user_tables WHERE relname = 't'$$);
SELECT cmp_ok(idx_scan + seq_scan, '<', 100::bigint, '... does not search the table for its rows')
FROM pg_stat_user_tables WHERE relname = 't';
\endif

-- The job stops after its first chunk.  Rows then move, go, and leave their places to others.
CREATE PROCEDURE begin_and_stop(partitioned boolean) LANGUAGE plpgsql AS $$
BEGIN
	CALL fill(partitioned);
	CALL run(step('UPDATE t SET n = i.n + 1 FROM items i WHERE t.id = i.id', listeners => '{"after_chunk": "SELECT stop_here()"}'));
	UPDATE t SET note = 'moved' WHERE no % 3 = 0;
	DELETE FROM t WHERE no % 7 = 0;
	UPDATE expected SET n = 1, note = CASE no % 3 WHEN 0 THEN 'moved' ELSE note END;
	DELETE FROM expected WHERE no % 7 = 0;
END $$;
\set add_rows 'WITH new AS (INSERT INTO t SELECT md5(no::text)::uuid, no FROM generate_series(10000, 14000) no RETURNING *) INSERT INTO expected TABLE new'

CALL begin_and_stop(false);
VACUUM t;
:add_rows;
CALL restart(step(:'by_key'));
SELECT is(status || ' ' || differences(), 'COMPLETED 0', 'other rows have taken the places') FROM last_job;

CALL begin_and_stop(true);
VACUUM t;
:add_rows;
CALL restart(step(:'by_key'));
SELECT is(status || ' ' || differences(), 'COMPLETED 0', '... in partitions') FROM last_job;

CALL begin_and_stop(false);
VACUUM FULL t;
CALL restart(step(:'by_key'));
SELECT is(status || ' ' || differences(), 'COMPLETED 0', 'the table has become shorter') FROM last_job;

CALL fill();
CALL run(step(:'by_key', 'SELECT id, n FROM t FOR SHARE'));
UPDATE expected SET n = 1;
SELECT is(differences(), 0::bigint, 'a reader that locks');

CALL fill();
CALL run(step(:'by_key', 'SELECT id, n FROM t RIGHT JOIN generate_series(5000, 10010) g ON no = g'));
UPDATE expected SET n = 1 WHERE no >= 5000;
SELECT is(outcome() || ' ' || differences(), 'COMPLETED read=5011 write=5011 0', 'items of an outer join that have no place');

-- The row at the item's place meets these conditions, but is not all that the writer is to find.
\set by_pair 'UPDATE t SET n = 1 FROM items i WHERE t.pair = i.pair'
\set first_of_pair 'SELECT id, pair FROM t WHERE no % 2 = 0'
CALL fill(more => 'CREATE INDEX ON t (pair)');
CALL run(step(:'by_pair', :'first_of_pair'));
UPDATE expected SET n = 1;
SELECT is(differences(), 0::bigint, 'an index that is not unique');

CALL fill(more => 'CREATE UNIQUE INDEX ON t (pair, no)');
CALL run(step(:'by_pair', :'first_of_pair'));
UPDATE expected SET n = 1;
SELECT is(differences(), 0::bigint, 'a part of a unique index');

CALL fill(more => 'CREATE UNIQUE INDEX ON t (pair) WHERE no % 2 = 1');
CALL run(step(:'by_pair' || ' AND t.no % 2 = 1', :'first_of_pair'));
UPDATE expected SET n = no % 2;
SELECT is(differences(), 0::bigint, 'a partial index');

CALL fill(true, $$DELETE FROM t a USING t b WHERE a.pair = b.pair AND a.no > b.no AND a.tableoid = b.tableoid;
	DELETE FROM expected WHERE id NOT IN (SELECT id FROM t);
	CREATE UNIQUE INDEX ON t_0 (pair); CREATE UNIQUE INDEX ON t_1 (pair); CREATE UNIQUE INDEX ON t_2 (pair); CREATE UNIQUE INDEX ON t_3 (pair)$$);
CALL run(step(:'by_pair', :'first_of_pair'));
UPDATE expected SET n = 1;
SELECT is(differences(), 0::bigint, 'an index that is unique only within each partition');

-- Passes over an indexed column
CALL fill(more => 'CREATE INDEX ON t (n)');
CALL run(step(:'by_key'));
UPDATE expected SET n = 1;
SET enable_seqscan = off;
SELECT is(differences() || ' ' || count(*), '0 10000', 'the index of an updated column finds every row') FROM t WHERE n = 1;

SELECT * FROM finish();
