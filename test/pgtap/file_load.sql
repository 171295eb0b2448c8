-- run_load and start_load.
\i lib/files.sql
SELECT no_plan();

CREATE TABLE price (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, sku text, amount numeric(6, 2),
					currency text DEFAULT 'EUR', label text GENERATED ALWAYS AS (upper(sku)) STORED);
ALTER TABLE price DROP gone;
CREATE PROCEDURE fresh_load(name text, content text, options text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE price RESTART IDENTITY;
	CALL put(name, content);
	CALL load_into('price', name, options);
END $$;

CALL put('first.csv', E'Price list\nAmount;SKU\n1.5;a\n2;b\n');
CALL stride.run_load('price', path_of('first.csv'));
SELECT is(outcome('price'), '(1,a,1.50,EUR,A) (2,b,2.00,EUR,B)', 'the header names the columns, and the others get their defaults');
CALL fresh_load('all.csv', E'id,sku,amount,currency,label\n7,a,1,,stale\n');
SELECT is(outcome('price'), '(7,a,1.00,,A)', 'an identity value is stored, and a generated one is computed anew');
CALL put('all.csv', E'id,sku,label\n7,b,stale\n');
CALL load_into('price', 'all.csv', $$on_conflict => 'update'$$);
SELECT is(outcome('price'), '(7,b,1.00,,B)', 'also in an upsert');
CALL fresh_load('bare.csv', E'3,a,1,USD\n', 'header => false');
SELECT is(outcome('price'), '(3,a,1.00,USD,A)', 'without a header, the file has the columns that COPY expects');

CALL put('more.csv', E'sku,colour,amount\na,red,$1\n');
SELECT throws_like(format($$SELECT stride.start_load('price', %L)$$, path_of('more.csv')),
	'file "%more.csv" has a column "colour" that table price lacks', 'a column that the table lacks is named');
CALL fresh_load('more.csv', content('more.csv'), $$columns => 'SKU'$$);
SELECT is(outcome('price'), '(1,a,,EUR,A)', 'unless the wanted ones are listed');
CALL fresh_load('more.csv', content('more.csv'),
	$$columns => 'sku, amount text', processor => 'SELECT item.sku, ltrim(item.amount, ''$'')::numeric AS amount'$$);
SELECT is(outcome('price'), '(1,a,1.00,EUR,A)', 'a listed column may have a type of its own, for the processor');
CALL fresh_load('index.csv', E',sku,\n,a,\n0,b,\n', 'skip_limit => 1');
SELECT is(outcome('price'), '(1,a,,EUR,A) [3: field 1 has data, but no name in the header]', 'data without a name is not dropped');
CALL put('part1.csv', E'sku\na\n');
CALL put('part2.csv', E'sku,amount\nb,1\n');
CALL load_into('price', 'part?.csv');
SELECT is(outcome(), '42703 file "part2.csv" has a column "amount" that the load''s first file lacks', 'nor is a later file''s column');
CALL fresh_load('empty.csv', '');
SELECT is(outcome('price'), '', 'an empty file loads nothing');

CALL fresh_load('a.jsonl', E'not json\n{"sku": "a"}\n{"Amount": 2}\n', 'skip_limit => 1');
SELECT is(outcome('price'), '(1,a,,EUR,A) (2,,2.00,EUR,) [1: invalid input syntax for type json]', 'JSON lines, by the suffix');
CALL fresh_load('late.txt', repeat(E'{"sku": "a"}\n', 10000) || E'{"amount": 1}\n{"sku": "b", "currency": "USD"}\n',
	$$format => 'jsonl', skip_limit => 1$$);
SELECT is((SELECT count(*) || ' ' || sum(amount) FROM price) || ' ' || (SELECT message FROM last_skips),
	'10001 1.00 key "currency" is not among the columns to load into price', 'a key that comes late is loaded or reported');
CALL put('b.ndjson', E'{"sku": "a"}\n{"colour": "red"}\n');
SELECT throws_like(format($$SELECT stride.start_load('price', %L)$$, path_of('b.ndjson')), '%column "colour" that table price lacks');

SELECT throws_ok(format('SELECT stride.start_load(%s)', arguments), code::char(5), NULL, 'refused: ' || arguments)
FROM (VALUES ($$'nope', '/x.csv'$$, '42P01'), ($$'price', NULL$$, '22004'), ($$'price', '/no/such.csv'$$, '58P01'),
			 ($$'price', 'x.csv'$$, '42602'), ($$'price', '/x.jsonl', delimiter => ';'$$, '22023'),
			 ($$'price', '/x', format => 'xml'$$, '22023'), ($$'price', '/x', compression => 'zip'$$, '22023'),
			 ($$'price', '/x', columns => 'colour'$$, '42703'), ($$'price', '/x', columns => 'sku,'$$, '42601'),
			 ($$'price', 'lo:1x'$$, '42602'), ($$'price', 'lo:1'$$, '42704')) AS bad (arguments, code);

CALL fresh_load('resent.csv', E'sku,amount\na,1\nb,n/a\nc,3\n', 'chunk_size => 1');
SELECT alike((SELECT error_detail FROM last_run), $$%set null_text => 'n/a'.$$, 'a load fails, and names the option');
CALL load_into('price', 'resent.csv', $$null_text => 'n/a'$$);
SELECT is(outcome('price'), '(1,a,1.00,EUR,A) (2,b,,EUR,B) (3,c,3.00,EUR,C)', 'the call with that option goes on from there');

-- LIKE, and an item's origin
CALL load(E'sku,currency,id,amount,note\n\na,USD,1,2,x\n',
	stride.csv_reader(:'in', 'like public.price, note text', file_column => 'file', line_column => 'line'));
SELECT is(outcome(), '(1,a,2.00,USD,x,in,3)', 'a reader takes a table''s columns, and its items carry their file and line');
CREATE TABLE traced (source varchar(500), v text, line int);
CALL put('traced.csv', E'v\n"a\nb"\nc\n');
CALL load_into('traced', 'traced.csv', $$file_column => 'source', line_column => 'line'$$);
SELECT results_eq('SELECT source::text, line FROM traced', $$VALUES (path_of('traced.csv'), 2), (path_of('traced.csv'), 4)$$, 'so do a load''s');

CREATE TABLE twin (LIKE price INCLUDING ALL);
CALL run(stride.chunk('copy', stride.paging_reader('TABLE price', 'id'), stride.table_writer('twin'), processor => 'SELECT item.*'));
SELECT bag_eq('TABLE twin', 'TABLE price', 'table_writer copies between twins with identity and generated columns');

-- Files from the client
CREATE ROLE load_clerk LOGIN;
GRANT INSERT ON price TO load_clerk;
CALL put('sent.csv', E'sku\n' || repeat(E'a\n', 100000));
CALL shell('gzip -k sent.csv');
SELECT lo_import(path_of('sent.csv')) AS plain, lo_import(path_of('sent.csv.gz')) AS packed \gset
TRUNCATE price;
SET ROLE load_clerk;
SELECT throws_ok(format($$SELECT stride.start_load('price', 'lo:%s')$$, :plain), '42501', NULL, 'a large object needs the right to read it');
SELECT throws_ok(format($$SELECT stride.start_load('price', %L)$$, path_of('sent.csv')), '42501', NULL, 'and a file the privilege');
RESET ROLE;
GRANT SELECT ON LARGE OBJECT :plain, :packed TO load_clerk;
SET ROLE load_clerk;
CALL stride.run_load('price', 'lo:' || :plain, workers => 2);
SELECT throws_like(format($$SELECT stride.start_load('price', 'lo:%s')$$, :packed), '%is compressed with gzip', 'one that is compressed says so');
CALL stride.run_load('price', 'lo:' || :packed, compression => 'gzip');
RESET ROLE;
SELECT is((SELECT count(*) FROM price), 200000::bigint, 'a role with no rights on the disk loads large objects');
SELECT throws_ok($$CALL run(stride.chunk('s', stride.cursor_reader('SELECT 1'), stride.csv_writer('lo:1')))$$, '42602', NULL,
	'a writer takes none');

SELECT * FROM finish();
