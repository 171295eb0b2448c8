-- The bulk insert checks most foreign keys itself, and must do all that their triggers would.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE ROLE keeper;
CREATE TABLE parent (a int PRIMARY KEY, b int, UNIQUE (a, b));
INSERT INTO parent SELECT a, a FROM generate_series(1, 400) a;
CREATE TABLE source AS SELECT id, id AS a, id AS b FROM generate_series(1, 300) id;
ALTER TABLE source ADD PRIMARY KEY (id);

CREATE PROCEDURE copy_to(columns text, processor text DEFAULT NULL, skip_limit int DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS child;
	EXECUTE 'CREATE TABLE child ' || columns;
	CALL run(stride.chunk('copy', stride.paging_reader('TABLE source', 'id'), stride.table_writer('child'), processor,
						  chunk_size => 300, skip_limit => skip_limit));
END $$;
\set plain '(id int, a int REFERENCES parent, b int)'

CALL copy_to(:'plain');
SELECT is(outcome(), 'COMPLETED read=300 write=300', 'keys that are there');
SELECT results_eq($$SELECT min(a), max(a), count(*) FROM parent WHERE xmax <> '0'$$, 'VALUES (1, 300, 300::bigint)',
				  '... have had their rows locked, and no others');
SELECT wait_until($$SELECT n_tup_ins = 300 FROM pg_stat_user_tables WHERE relname = 'child'$$);
\if :fast_paths
SELECT cmp_ok(idx_scan + seq_scan, '<', 20::bigint, '... without a query for each')
FROM pg_stat_user_tables WHERE relname = 'parent';
\endif

\set one_missing 'SELECT item.id, CASE item.id WHEN 200 THEN 999 ELSE item.a END AS a'
CALL copy_to(:'plain', :'one_missing');
SELECT is(outcome(), 'FAILED 23503', 'a key that is missing');
CALL copy_to('(id int, a int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)', :'one_missing');
SELECT is(outcome(), 'FAILED 23503', '... from a deferred constraint');
CALL copy_to('(id int REFERENCES parent, a int REFERENCES parent)', :'one_missing', 5);
SELECT is(outcome(), 'COMPLETED read=300 write=299 write_skip=1', '... from the second of two');
CALL copy_to('(id int, a int REFERENCES parent) PARTITION BY HASH (id);
			  CREATE TABLE even PARTITION OF child FOR VALUES WITH (MODULUS 2, REMAINDER 0);
			  CREATE TABLE odd (a int, id int);
			  ALTER TABLE child ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1)', :'one_missing', 5);
SELECT is(outcome(), 'COMPLETED read=300 write=299 write_skip=1', '... from a partition');

\set one_null 'SELECT item.id, item.a, nullif(item.b, 200) AS b'
CALL copy_to('(id int, a int, b int, FOREIGN KEY (a, b) REFERENCES parent (a, b))', :'one_null');
SELECT is(outcome(), 'COMPLETED read=300 write=300', 'a key that is partly null');
CALL copy_to('(id int, a int, b int, FOREIGN KEY (a, b) REFERENCES parent (a, b) MATCH FULL)', :'one_null');
SELECT is(outcome(), 'FAILED 23503', '... under MATCH FULL');

CALL copy_to('(id int PRIMARY KEY, a int REFERENCES child)', 'SELECT item.id, 301 - item.id AS a', 5);
SELECT is(outcome(), 'COMPLETED read=300 write=300', 'a key that a later row supplies');

CREATE FUNCTION supply() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO parent VALUES (999); RETURN NULL; END';
CALL copy_to('(id int, a int REFERENCES parent) PARTITION BY RANGE (id);
			  CREATE TABLE every PARTITION OF child DEFAULT;
			  CREATE TRIGGER supply BEFORE INSERT ON child EXECUTE FUNCTION supply()', :'one_missing', 5);
SELECT is(outcome(), 'COMPLETED read=300 write=300', 'a key that a trigger supplies');

DROP TABLE child;
CREATE TABLE child :plain;
SELECT stride.define_job('paused', ARRAY[stride.chunk('copy', stride.paging_reader('TABLE source', 'id'),
	stride.table_writer('child'), chunk_size => 100, pause_while => 'SELECT count(*) = 100 FROM child')]);
SELECT stride.start_job('paused') AS paused \gset
SELECT wait_until($$SELECT count(*) = 1 FROM stride.progress WHERE waiting_for = 'pause_while'$$);
REINDEX INDEX CONCURRENTLY parent_pkey;
INSERT INTO child VALUES (0, NULL);
SELECT is(final_status(:paused), 'COMPLETED', 'the referenced index may be rebuilt between two chunks');

ALTER TABLE parent OWNER TO keeper;
REVOKE ALL ON parent FROM keeper;
CALL copy_to(:'plain');
SELECT is(outcome(), 'FAILED 42501', 'the owner of the referenced table must be able to read it');

SELECT * FROM finish();
