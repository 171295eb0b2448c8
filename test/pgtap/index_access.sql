-- Walks along an index, and lookups that step along one, find what the usual scans do.
\ir ../lib/steps.sql
SELECT no_plan();
SELECT setseed(0.5);

-- Pages that are all visible, with redirects; then chains, dead rows and aborted rows.
CREATE TABLE source (id bigint PRIMARY KEY, version int DEFAULT 0) WITH (fillfactor = 70, autovacuum_enabled = off);
INSERT INTO source SELECT generate_series(1, 6000);
UPDATE source SET version = 1 WHERE random() < 0.2;
DELETE FROM source WHERE random() < 0.1;
VACUUM ANALYZE source;
UPDATE source SET version = 2 WHERE id > 3000 AND random() < 0.5;
DELETE FROM source WHERE id > 4000 AND random() < 0.3 OR id BETWEEN 5000 AND 5500;
BEGIN;
UPDATE source SET version = -1 WHERE id > 2000;
INSERT INTO source SELECT generate_series(5100, 5200);
ROLLBACK;

CREATE TABLE copied (LIKE source, turn serial);
CALL run(stride.chunk('up', stride.paging_reader('TABLE source', 'id'), stride.table_writer('copied')),
		 stride.chunk('down', stride.paging_reader('TABLE source', 'id DESC'), stride.table_writer('copied')));
SELECT results_eq('SELECT id, version FROM copied ORDER BY turn',
				  '(TABLE source ORDER BY id) UNION ALL (TABLE source ORDER BY id DESC)',
				  'a walk returns the visible version of each row, in order, either way');

CREATE TABLE child (id bigint, code text, n serial);
INSERT INTO child SELECT id, to_char(id, '00000') FROM generate_series(1, 6000) id, generate_series(1, id % 4);
INSERT INTO child VALUES (NULL, NULL);
CREATE INDEX child_by_id ON child (id, n);
CREATE INDEX child_by_code ON child (code);
UPDATE child SET n = -n WHERE random() < 0.2;
ANALYZE child;

CREATE TABLE pattern (name text, key text);
INSERT INTO pattern VALUES
	('rising', 'turn'),
	('repeated', 'turn / 3'),
	('with jumps', 'turn + turn / 100 * 50'),
	('far apart', 'turn * 40'),
	('falling', '4000 - turn'),
	('scattered', '(random() * 7000)::int'),
	('nearly in order', 'turn + (random() * 4)::int'),
	('with nulls', 'nullif(turn, turn / 7 * 7)');
CREATE TABLE wanted (turn int PRIMARY KEY, id int, code text);
CREATE TABLE found (turn int, n int);
CREATE TABLE verdict (name text, differences bigint, searches bigint);

CREATE FUNCTION searches() RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(idx_scan) FROM pg_stat_user_indexes WHERE relname = 'child');

CREATE PROCEDURE compare(name text, key text, query text) LANGUAGE plpgsql AS $$
DECLARE
	searches_before bigint := searches();
BEGIN
	TRUNCATE wanted, found;
	EXECUTE format($q$INSERT INTO wanted SELECT turn, id, to_char(id, '00000')
					  FROM (SELECT turn, %s AS id FROM generate_series(1, 3000) turn) keys$q$, key);
	CALL run(stride.chunk('join', stride.paging_reader('TABLE wanted', 'turn'),
						  stride.sql_writer('INSERT INTO found ' || query), chunk_size => 1000,
						  settings => '{"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_bitmapscan": "off",
										"enable_indexonlyscan": "off", "enable_memoize": "off", "enable_seqscan": "off"}'));
	PERFORM wait_until(format('SELECT searches() > %s', searches_before));
	EXECUTE format($q$WITH items AS (TABLE wanted), expected AS (%s)
					  INSERT INTO verdict SELECT %L, count(*), searches() - %s
					  FROM ((TABLE found EXCEPT ALL TABLE expected) UNION ALL (TABLE expected EXCEPT ALL TABLE found)) d$q$,
				   query, name, searches_before);
	COMMIT;
END $$;

-- This session's own searches must not count.
SET track_counts = off;
SELECT format('CALL compare(%L, %L, %L)', name || ', ' || kind, key, query)
FROM pattern, (VALUES
	('by a narrower integer', 'SELECT turn, n FROM items JOIN child USING (id)'),
	('by text, in an outer join', 'SELECT turn, n FROM items i LEFT JOIN child c ON c.code = i.code AND n % 5 <> 0'),
	('stopping at the first match',
	 'SELECT turn, 0 FROM items i WHERE NOT EXISTS (SELECT FROM child WHERE code = i.code AND n > 0)')
) AS joins (kind, query) \gexec

SELECT is(differences, 0::bigint, name) FROM verdict;
\if :fast_paths
SELECT cmp_ok(searches, '<', 30::bigint, name || ': hardly a search') FROM verdict WHERE name ~ '^rising';
\endif

-- The clocks skip 02:00 to 03:00, so the keys of that hour stand for the same instants as those of the next.
CREATE TABLE instant (at timestamptz PRIMARY KEY);
INSERT INTO instant SELECT generate_series(timestamptz '2024-03-09 UTC', '2024-03-12 UTC', '10 min');
CREATE TABLE clock (at timestamp PRIMARY KEY);
INSERT INTO clock SELECT generate_series(timestamp '2024-03-10 01:00', '2024-03-10 04:50', '10 min');
CREATE TABLE matched (at timestamp);
SET TimeZone = 'America/New_York';
CALL run(stride.chunk('join', stride.paging_reader('TABLE clock', 'at'),
					  stride.sql_writer('INSERT INTO matched SELECT i.at FROM items i JOIN instant t ON t.at = i.at'),
					  chunk_size => 100,
					  settings => '{"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_indexonlyscan": "off"}'));
SELECT results_eq('TABLE matched', 'TABLE clock ORDER BY at', 'rising keys need not rise in the type of the index');
SELECT * FROM finish();
