-- Nothing can tell the bulk insert from the server's own.
\ir ../lib/steps.sql
SELECT no_plan();
CREATE EXTENSION dblink;

CREATE TABLE source AS SELECT id, id % 5 AS k FROM generate_series(1, 300) id;
ALTER TABLE source ADD PRIMARY KEY (id);

-- Code that runs for each row notes how many the table has.
CREATE TABLE seen (turn serial, count bigint);
CREATE FUNCTION look() RETURNS bool LANGUAGE plpgsql AS
'BEGIN INSERT INTO seen (count) SELECT count(*) FROM target; RETURN true; END';
CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE DOMAIN looking AS int CHECK (look());
CREATE DOMAIN inheriting AS looking;
CREATE TYPE holder AS (k looking);
CREATE TYPE looking_range AS RANGE (subtype = looking);

CREATE TABLE shape (name text, ddl text, value text);
INSERT INTO shape VALUES
	('a domain', '(k looking)', 'k'),
	('a domain over a domain', '(k inheriting)', 'k'),
	('an array of a domain', '(k looking[])', 'ARRAY[k]'),
	('an array read from text', '(k looking[])', $$('{' || k || '}')::looking[]$$),
	('a row read from text', '(k holder)', $$('(' || k || ')')::holder$$),
	('a range read from text', '(k looking_range)', $$('[' || k || ',)')::looking_range$$),
	('a row read from JSON', '(k holder)', 'jsonb_populate_record(NULL::holder, to_jsonb(s))'),
	('a domain in a check', '(k int CHECK (k::looking >= 0))', 'k'),
	('a trigger''s condition',
	 '(k int); CREATE TRIGGER t AFTER INSERT ON target FOR EACH ROW WHEN (look()) EXECUTE FUNCTION nothing()', 'k'),
	('a condition on a partition''s trigger', '(k int) PARTITION BY LIST (k); CREATE TABLE part PARTITION OF target DEFAULT;
		CREATE TRIGGER t AFTER INSERT ON part FOR EACH ROW WHEN (look()) EXECUTE FUNCTION nothing()', 'k');

CREATE TABLE result (name text, by_statement text, by_job text);
DO $$
DECLARE
	s shape;
	expected text;
BEGIN
	FOR s IN TABLE shape LOOP
		EXECUTE 'DROP TABLE IF EXISTS target; CREATE TABLE target ' || s.ddl;
		TRUNCATE seen;
		EXECUTE format('INSERT INTO target SELECT %s FROM source s WHERE id <= 6', s.value);
		expected := list('SELECT count FROM seen ORDER BY turn');
		TRUNCATE seen, target;
		CALL run(stride.chunk('s', stride.paging_reader('SELECT * FROM source WHERE id <= 6', 'id'),
							  stride.sql_writer(format('INSERT INTO target SELECT %s FROM items s', s.value)), chunk_size => 6));
		INSERT INTO result VALUES (s.name, expected, list('SELECT count FROM seen ORDER BY turn'));
	END LOOP;
END $$;
SELECT is(by_job, by_statement, name || ' sees each earlier row') FROM result;
SELECT is_empty($$SELECT name FROM result WHERE by_statement NOT LIKE '%4,5%'$$, '... as it does in the statement');

-- Another session indexes a partition that gets no rows.
CREATE TABLE parted (id int, k int) PARTITION BY RANGE (id);
CREATE TABLE parted_old PARTITION OF parted FOR VALUES FROM (-100) TO (0);
CREATE TABLE parted_new PARTITION OF parted FOR VALUES FROM (0) TO (1000);
SELECT dblink_connect(format('dbname=%s host=%s port=%s', current_database(),
							 current_setting('unix_socket_directories'), current_setting('port')));
SELECT dblink_exec('BEGIN; CREATE INDEX ON parted_old (id)');
CALL run(stride.chunk('s', stride.paging_reader('TABLE source', 'id'), stride.table_writer('parted'),
					  lock_timeout => '1 s', retry_limit => 0));
SELECT is(outcome(), 'COMPLETED read=300 write=300', 'a partition that is not written is not waited for');
SELECT dblink_exec('ROLLBACK');
SELECT dblink_disconnect();

-- The counts arrive when the worker exits.
CREATE FUNCTION counted(target regclass, inserted bigint) RETURNS pg_stat_user_tables LANGUAGE plpgsql AS $$
BEGIN
	PERFORM wait_until(format('SELECT n_tup_ins >= %s FROM pg_stat_user_tables WHERE relid = %s', inserted, target::oid));
	RETURN (SELECT t FROM pg_stat_user_tables t WHERE relid = target);
END $$;

-- Where the referenced table has children, an extension may have the trigger look into them.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE heir () INHERITS (parent);
INSERT INTO parent SELECT generate_series(1, 290);
CREATE TABLE referring (id int REFERENCES parent, k int);
CREATE EXTENSION pg_stat_statements;
CALL run(stride.chunk('s', stride.paging_reader('SELECT * FROM source WHERE id <= 290', 'id'), stride.table_writer('referring'),
					  settings => '{"pg_stat_statements.track": "all"}'));
SELECT is(sum(calls), 290::numeric, 'a key to a table with children is left to its trigger')
FROM pg_stat_statements
WHERE query LIKE '%"parent" x%FOR KEY SHARE%' AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());

CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree) WITH (autovacuum_enabled = off);
ANALYZE tree;
CALL run(stride.chunk('s', stride.cursor_reader('SELECT id, nullif(id - 1, 0) AS parent FROM generate_series(1, 20000) id'),
					  stride.table_writer('tree'), chunk_size => 100));
SELECT is(outcome(), 'COMPLETED read=20000 write=20000', 'a table that refers to itself is filled');
SELECT cmp_ok(seq_tup_read, '<', 1000000::bigint, '... and not read whole for each row') FROM counted('tree', 20000);

SELECT * FROM finish();
