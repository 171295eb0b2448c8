-- The processor, and writers that run SQL over the chunk.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE account (id int PRIMARY KEY, n int NOT NULL DEFAULT 0);
INSERT INTO account SELECT generate_series(1, 4);
CREATE TABLE target (turn serial, id bigint, code varchar(3), price numeric(4, 1));
CREATE TABLE items (id int);
INSERT INTO items VALUES (99);
CREATE FUNCTION ids(VARIADIC ids int[]) RETURNS jsonb LANGUAGE sql
RETURN stride.cursor_reader(format('SELECT id FROM unnest(%L::int[]) id', ids));
CREATE FUNCTION stored() RETURNS text LANGUAGE sql RETURN list('SELECT id FROM target ORDER BY turn');
CREATE PROCEDURE write(sql text, processor text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM target;
	CALL run(stride.chunk('s', ids(3, 1, 2), stride.sql_writer(sql), processor, chunk_size => 2));
END $$;
\set insert 'INSERT INTO target (id) SELECT id FROM items'

CALL write(:'insert' || '; -- a comment');
SELECT is(stored() || ' ' || affected_count, '3,1,2 3', '"items" is the chunk, not the table of that name') FROM last_step;
CALL write('INSERT INTO target (id) SELECT id FROM public.items');
SELECT is(stored(), '99,99', 'which its schema reaches');
CALL write('INSERT INTO target (id) SELECT sum(a.id) FROM items a, items b');
SELECT is(stored(), '8,2', 'it can be read twice');
CALL write('WITH RECURSIVE r AS (SELECT id FROM items UNION ALL SELECT id + 10 FROM r WHERE id < 10), w AS (
			INSERT INTO target (id) TABLE r) SELECT');
SELECT is(stored(), '3,1,13,11,2,12', 'within WITH');
CALL write('MERGE INTO target t USING items i ON t.id = i.id WHEN NOT MATCHED THEN INSERT (id) VALUES (i.id)');
SELECT is(list('SELECT id FROM target ORDER BY id'), '1,2,3', 'by MERGE');
CALL write('CREATE TEMP TABLE copy ON COMMIT DROP AS TABLE items; INSERT INTO target (id) TABLE copy');
SELECT is(stored(), '3,1,2', 'by CREATE TABLE AS');

CALL write('DO $$BEGIN INSERT INTO target (id) SELECT id FROM stride.items() AS (id int); END$$');
SELECT is(stored(), '3,1,2', 'a DO block reads stride.items()');
CREATE PROCEDURE store() LANGUAGE sql AS
'INSERT INTO target (id, code, price) SELECT id, code, price FROM stride.items(NULL::target)';
CALL write('CALL store()', 'SELECT 1.26 AS price, item.id');
SELECT is(list('SELECT (id, code, price) FROM target ORDER BY turn'), '(3,,1.3),(1,,1.3),(2,,1.3)',
		  'a procedure reads it by name, cast to a row type');
CALL write('CALL store()', 'SELECT item.id, repeat(''x'', item.id + 1) AS code');
SELECT is(outcome(), 'FAILED 22001', 'whose lengths hold');
CALL write('SELECT FROM stride.items() AS (nope int)');
SELECT is(outcome(), 'FAILED 42703', 'a column that the items lack');
CALL write('SELECT FROM stride.items() AS (id date)');
SELECT is(outcome(), 'FAILED 42804', 'or have in another type');
SELECT throws_ok('SELECT FROM stride.items() AS (id int)', '55000', NULL, 'there are no items outside a chunk');

CALL write(:'insert', 'SELECT item.id * 10 + g AS id FROM generate_series(2, item.id) g');
SELECT is(stored() || ' ' || outcome(), '32,33,22 COMPLETED read=3 write=3 filter=1', 'a processor gives none, one or several items');
CALL write(:'insert', 'SELECT g AS id FROM generate_series(1, 900) g WHERE g = item.id');
SELECT is(stored(), '3,1,2', 'a join keeps their order');
CALL write(:'insert', 'SELECT count(*) AS id FROM account a WHERE a.id <= item.id');
SELECT is(stored(), '3,1,2', 'an aggregate is over one item');
CALL write(:'insert', 'SELECT a.id FROM item, account a WHERE a.id > item.id ORDER BY a.id LIMIT 1');
SELECT is(stored(), '4,2,3', 'as is a LIMIT');
CALL write('INSERT INTO target (id) SELECT count(*) FROM items', 'SELECT item.id WHERE item.id = 2');
SELECT is(stored(), '0,1', 'a chunk that is all filtered reaches the writer empty');

-- assert_updates
\set update 'UPDATE account a SET n = n + 1 FROM items i WHERE a.id = i.id'
CREATE FUNCTION counts() RETURNS text LANGUAGE sql RETURN list('SELECT n FROM account ORDER BY id');
CALL run(stride.chunk('s', ids(1, 7, 2), stride.sql_writer(:'update')));
SELECT is(outcome() || ' ' || counts(), 'FAILED 23S01 0,0,0,0', 'an item that matches no row is an error');
SELECT matches(error_detail, '\{"id": 7\}', 'that names it') FROM last_job;
CALL run(stride.chunk('s', ids(1, 2, 1), stride.sql_writer(:'update')));
SELECT is(outcome(), 'FAILED 23S01', 'so is one that shares its row');
CALL run(stride.chunk('s', ids(1, 7, 2), stride.sql_writer(:'update' || ' RETURNING *'), skip_limit => 1));
SELECT is(concat_ws(' ', outcome(), counts(), list('SELECT item FROM skips')),
		  'COMPLETED read=3 write=2 write_skip=1 1,1,0,0 {"id": 7}', 'it can be skipped');
CALL run(stride.chunk('s', ids(1, 7, 2), stride.sql_writer(:'update', assert_updates => false)));
SELECT is(concat_ws(' ', outcome(), counts(), affected_count), 'COMPLETED read=3 write=3 2,2,0,0 2', 'or allowed') FROM last_step;
CALL run(stride.chunk('s', ids(2, 3), stride.sql_writer('UPDATE account a SET n = 0 FROM items i (k) WHERE a.id <= k AND a.id / 2 = k - 2')));
SELECT is(outcome() || ' ' || affected_count, 'COMPLETED read=2 write=2 3', 'an item may change several rows') FROM last_step;
CALL run(stride.chunk('s', ids(4, 7), stride.composite_writer(stride.table_writer('items'), stride.sql_writer(:'update')), skip_limit => 1));
SELECT is(list('TABLE public.items') || ' ' || counts(), '99,4 0,0,0,1', 'a composite writer undoes its earlier parts');

CALL run(stride.chunk('s', ids(1), stride.sql_writer($$DO 'BEGIN PERFORM FROM stride.items; END'$$)));
SELECT alike(error_hint, '%stride.items(NULL::row_type)%', 'a DO block is told how to read the chunk') FROM last_job;
CALL run(stride.chunk('s', ids(1), stride.sql_writer($$DO 'BEGIN PERFORM params.day; END'$$)));
SELECT alike(error_hint, '%stride.param(%', 'and a parameter') FROM last_job;

SELECT * FROM finish();
