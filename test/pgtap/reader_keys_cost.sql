-- A step's work grows with its input, and its last chunk costs what its first did.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE big (id int PRIMARY KEY, loose int, pad text) WITH (autovacuum_enabled = off);
INSERT INTO big SELECT i, i * 7919 % 20000, repeat('x', 100) FROM generate_series(1, 20000) i;
CREATE TABLE twin (id int PRIMARY KEY, v int);
INSERT INTO twin SELECT i, i FROM generate_series(1, 20000) i;
CREATE TABLE fifth (id int PRIMARY KEY, v int);
INSERT INTO fifth SELECT i, i FROM generate_series(1, 20000, 5) i;
CREATE TABLE heap AS SELECT i AS id FROM generate_series(1, 20000, 2) i;
ANALYZE;

-- The worker counts what it has read.  Counts not yet flushed are all that a transaction can see.
CREATE TABLE meter (turn serial, blocks bigint, tuples bigint);
CREATE VIEW unflushed AS
SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) AS blocks,
	   sum(pg_stat_get_xact_tuples_returned(oid)) AS tuples
FROM unnest('{big,big_pkey,twin,twin_pkey,fifth,fifth_pkey,heap}'::regclass[]) oid;
CREATE FUNCTION metering() RETURNS jsonb LANGUAGE sql RETURN jsonb_build_object(
	'before_chunk', 'INSERT INTO meter (blocks, tuples) SELECT -blocks, -tuples FROM unflushed',
	'after_chunk', $$UPDATE meter m SET blocks = m.blocks + u.blocks, tuples = m.tuples + u.tuples
					 FROM unflushed u WHERE turn = currval('meter_turn_seq')$$);
CREATE PROCEDURE measure(query text, key text, writer text DEFAULT 'SELECT FROM items') LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE meter RESTART IDENTITY;
	CALL run(stride.chunk('read', stride.paging_reader(query, key), stride.sql_writer(writer), chunk_size => 500,
						  listeners => metering()));
END $$;
CREATE FUNCTION is_linear(rows int, description text) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT is(outcome(), format('COMPLETED read=%1$s write=%1$s', rows), description)
	UNION ALL
	SELECT cmp_ok(max(tuples), '<=', 3000::bigint, 'and no chunk scans much more than its own rows') FROM meter
$$;

CALL measure('TABLE big', 'id');
SELECT is_linear(20000, 'by an index');
SELECT cmp_ok(min(tuples), '>=', 500::bigint, 'the meter sees each chunk') FROM meter;
CALL measure('TABLE big', 'id DESC');
SELECT is_linear(20000, 'by an index, backward');
CALL measure('TABLE big', 'loose');
SELECT is_linear(20000, 'with no index, sorted once');
CALL measure('TABLE big', 'loose', 'UPDATE big SET pad = ''y'' FROM items i WHERE big.id = i.id');
SELECT is_linear(20000, 'with no index, writing its own source');
VACUUM FULL ANALYZE big;
CALL measure('SELECT id, v FROM big JOIN twin USING (id)', 'id');
SELECT is_linear(20000, 'a join of two indexed tables');
CALL measure('SELECT id, v FROM big LEFT JOIN twin USING (id)', 'id');
SELECT is_linear(20000, 'an outer join');
CALL measure('SELECT id, v FROM big LEFT JOIN fifth USING (id)', 'id');
SELECT is_linear(20000, 'an outer join to a smaller table, which a merge join would read from its start');
CALL measure('SELECT id FROM big JOIN heap USING (id)', 'id');
SELECT is_linear(10000, 'a join to a table with no index');
CALL measure('SELECT id FROM big WHERE id NOT IN (TABLE heap)', 'id');
SELECT is_linear(10000, 'a hashed subquery');
CALL measure('SELECT id, v / (SELECT sum(id) FROM heap) AS share FROM twin', 'id');
SELECT is_linear(20000, 'a total that is computed first');
CALL measure('SELECT id, count(*) FROM twin GROUP BY id', 'id');
SELECT is_linear(20000, 'groups');
CALL measure('SELECT id, sum(v) OVER (ORDER BY id) FROM twin', 'id');
SELECT is_linear(20000, 'a window');

TRUNCATE meter RESTART IDENTITY;
CALL run(stride.dml('join', 'UPDATE big SET loose = v FROM twin WHERE twin.id = big.id', chunk_size => 250,
					listeners => metering()));
SELECT is_linear(20000, 'a dml step that joins a table of the same size');
VACUUM FULL ANALYZE big;

-- Nothing vacuums the front that the purge empties.  The DELETE would rather scan so small a table.
SELECT format('ALTER DATABASE %I SET random_page_cost = 1.1', current_database()) \gexec
CALL measure('SELECT id FROM big', 'id', 'DELETE FROM big USING items i WHERE big.id = i.id');
SELECT is_linear(20000, 'a purge');
SELECT cmp_ok((SELECT blocks FROM meter ORDER BY turn DESC LIMIT 1), '<=',
			  (SELECT blocks * 3 / 2 FROM meter WHERE turn = 1), 'whose last chunk reads as many buffers as its first');

SELECT * FROM finish();
