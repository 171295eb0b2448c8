-- What a dry run projects, beside what the step then takes.  Times are only shown.
-- STRIDE_ROWS sets a larger size, and then all combinations are run.
SELECT no_plan();

\getenv rows STRIDE_ROWS
\if :{?rows}
\else
	\set rows 20000
\endif

-- The last checkpoint decides which pages are logged whole: none, those of the indexes, which the vacuum leaves alone, or all.
CREATE TABLE shapes (name text, key text, sql text, checkpoint text, rows int DEFAULT :rows, width int DEFAULT 2, options text);
INSERT INTO shapes
SELECT name, key, sql, checkpoint
FROM (VALUES
	('backfill', 'UPDATE orders SET cents = total * 100'),
	('sparse backfill', 'UPDATE orders SET cents = total * 100 WHERE n % 50 = 0'),
	('growing rows', 'UPDATE orders SET note = note || note'),
	('indexed column', 'UPDATE orders SET customer = customer + 1'),
	('purge', format('DELETE FROM orders WHERE n <= %s / 4', :rows)),
	('copy', 'INSERT INTO archive SELECT * FROM orders')) shape(name, sql),
	unnest('{bigint,uuid}'::text[]) key, unnest('{before load,after load,after vacuum}'::text[]) checkpoint
WHERE (key, checkpoint) IN (('bigint', 'before load'), ('uuid', 'after vacuum')) OR name LIKE '%backfill' OR :rows > 20000;

-- An update within a page logs all that it changes.  And chunks in the order of a uuid make passes by themselves.
INSERT INTO shapes VALUES
	('long values', 'bigint', 'UPDATE orders SET note = upper(note)', 'before load', :rows / 2, 20, NULL),
	('scattered order', 'uuid', 'UPDATE orders SET cents = total * 100', 'before load', greatest(:rows, 150000), 2,
		$$key => 'id', chunk_size => 5000$$);

-- A third more entries split every page of a new index.
INSERT INTO shapes (name, key, sql, checkpoint, rows) VALUES
	('split indexes', 'uuid', $$UPDATE orders SET at = at + interval '1 day' WHERE n % 3 = 0$$, 'before load', greatest(:rows, 90000));

CREATE PROCEDURE make_tables(key text, rows int, width int DEFAULT 2) LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS orders, archive, projected;
	EXECUTE format($f$
		CREATE TABLE orders WITH (autovacuum_enabled = off) AS
		SELECT %s AS id, n, hashint4(n) %% 5000 AS customer, timestamptz '2020-01-01' + n * interval '1 min' AS at,
			n %% 1000 AS total, repeat(md5(n::text), %s) AS note, NULL::bigint AS cents
		FROM generate_series(1, %s) n$f$, CASE key WHEN 'uuid' THEN 'md5(n::text)::uuid' ELSE 'n::bigint' END,
		width, rows);
	ALTER TABLE orders ADD PRIMARY KEY (id);
	CREATE INDEX ON orders (customer);
	CREATE INDEX ON orders (at);
	CREATE TABLE archive (LIKE orders, PRIMARY KEY (id)) WITH (autovacuum_enabled = off);
END $$;

CREATE FUNCTION size_now() RETURNS bigint
RETURN pg_total_relation_size('orders'::text::regclass) + pg_total_relation_size('archive'::text::regclass);

CREATE TABLE outcomes (
	name text, way text, projected_time interval, projected_wal bigint, projected_growth bigint,
	time interval, wal bigint, growth bigint, size bigint);

-- The rehearsal leaves dead rows and page images behind, so the real run gets the tables anew.
-- Each load follows a checkpoint, or the server would start one by itself in one of the two loads and not in the other.
-- Its chunk has a fixed size, since an adaptive one would depend on the machine's load.
SELECT command
FROM shapes,
	LATERAL (SELECT array_remove(ARRAY['CHECKPOINT',
			format('CALL make_tables(%L, %s, %s)', key, rows, width), CASE checkpoint WHEN 'after load' THEN 'CHECKPOINT' END,
			'VACUUM (FREEZE, ANALYZE) orders', CASE checkpoint WHEN 'after vacuum' THEN 'CHECKPOINT' END], NULL) AS prepare,
		format('%s, %s, checkpoint %s', name, key, checkpoint) AS title) s,
	unnest(prepare || format($$
		INSERT INTO outcomes SELECT %L, way, projected_time, projected_wal_bytes, projected_growth_bytes
		FROM stride.dry_run(%L, %s)$$, title, sql, coalesce(options, 'chunk_size => 5000')) ||
		prepare || ARRAY[
		format('UPDATE outcomes SET size = size_now() WHERE name = %L', title),
		format('CALL stride.run_dml(%L%s)', sql, ', ' || options),
		format($$
		UPDATE outcomes SET growth = size_now() - size,
			(time, wal) = (SELECT ended_at - started_at, wal_bytes FROM stride.step_executions ORDER BY id DESC LIMIT 1)
		WHERE name = %L$$, title)]) command \gexec

SELECT diag(format('%-50s time %5s  WAL %5s  growth %5s (%s%%)', name,
	round(extract(epoch FROM projected_time) / extract(epoch FROM time), 2), round(projected_wal::numeric / wal, 2),
	round(projected_growth::numeric / nullif(growth, 0), 2), 100 * growth / size))
FROM outcomes ORDER BY name;

SELECT ok(projected_wal BETWEEN wal / 2 AND wal * 2, 'WAL: ' || name) FROM outcomes;
SELECT ok(projected_growth BETWEEN growth / 2 - size / 50 AND growth * 2 + size / 50, 'growth: ' || name) FROM outcomes;
SELECT is_empty($$SELECT FROM outcomes WHERE name LIKE 'backfill%' AND way NOT LIKE '%passes%'$$, 'a backfill goes in passes');

-- Pages that a purge has emptied take the new rows.
CALL make_tables('bigint', 20000);
CREATE TABLE purged WITH (autovacuum_enabled = off, vacuum_truncate = off) AS TABLE orders;
DELETE FROM purged;
VACUUM purged;
SELECT cmp_ok(projected_growth_bytes, '<', pg_relation_size('orders') / 20, 'a table with room is not projected to grow')
FROM stride.dry_run('INSERT INTO purged TABLE orders');

-- The room may hold one chunk, and not the whole step.
CREATE TABLE thinned WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 120000) AS n;
CREATE TABLE numbers AS SELECT generate_series(1, 200000) AS n;
ALTER TABLE numbers ADD PRIMARY KEY (n);
DELETE FROM thinned WHERE n % 2 = 0;
VACUUM ANALYZE thinned, numbers;
SELECT pg_relation_size('thinned') AS before \gset
SELECT projected_growth_bytes FROM stride.dry_run('INSERT INTO thinned TABLE numbers', chunk_size => 5000) \gset
VACUUM thinned;
CALL stride.run_dml('INSERT INTO thinned TABLE numbers');
SELECT ok(:projected_growth_bytes BETWEEN growth / 2 AND growth * 2, 'a table with some room is projected to grow by the rest')
FROM (SELECT pg_relation_size('thinned') - :before) g (growth);

-- A list is counted to its end, though only its start is stored.
CALL make_tables('bigint', 100000);
SELECT is(projected_rows, 100000::bigint, 'listed rows are counted exactly')
FROM stride.dry_run('UPDATE orders SET cents = 1');
SELECT is(projected_rows, 100000::bigint, 'also without passes') FROM stride.dry_run('DELETE FROM orders WHERE id % 1 = 0');

-- What only a chunk can show.
CREATE TABLE small (id int PRIMARY KEY, n int);
CREATE TABLE totals (n int);
INSERT INTO small SELECT n, n FROM generate_series(1, 500) n;
INSERT INTO totals VALUES (0);
CREATE FUNCTION highest() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(n) FROM small); END';
SELECT stride.define_job('two', ARRAY[
	stride.dml('raise', 'UPDATE small SET n = n + highest()', chunk_size => 10),
	stride.chunk('sum', stride.paging_reader('TABLE small', 'id'),
		stride.sql_writer('UPDATE totals SET n = items.m FROM items'), 'SELECT item.n + (SELECT n FROM totals) AS m')]);
CREATE TABLE ways AS SELECT step_name, way FROM stride.dry_run('two');
SELECT matches(way, 'function that reads what it writes', 'it follows the step to another way') FROM ways WHERE step_name = 'raise';
SELECT matches(way, 'take turns', 'it says that workers would take turns') FROM ways WHERE step_name = 'sum';

-- A sleep is never shorter than asked, so this holds on any machine.
SELECT stride.define_job('slow chunks', ARRAY[stride.chunk('sleep', stride.cursor_reader('SELECT n FROM small', materialize => true),
	stride.sql_writer('SELECT pg_sleep(0.02)'), chunk_size => 2)]);
SELECT cmp_ok(projected_time, '>', 250 * interval '0.02 s' / 2, 'what a chunk costs whatever its size counts for each')
FROM stride.dry_run('slow chunks');

SELECT * FROM finish();
