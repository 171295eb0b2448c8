-- pgloader's test files, Spring Batch's samples and the Chinook database.
\if :{?data}
\i lib/files.sql
SELECT no_plan();

CREATE FUNCTION data(name text) RETURNS text RETURN :'data' || '/' || name;

-- The rows of psql's aligned output, which is how pgloader states what it expects.
CREATE FUNCTION expected_rows(name text) RETURNS SETOF text BEGIN ATOMIC
	SELECT regexp_replace(btrim(line), ' *\| *', '|', 'g')
	FROM string_to_table(pg_read_file(data('pgloader/cases/' || name)), E'\n') WITH ORDINALITY AS t (line, n)
	WHERE n > 2 AND line !~ '^(\(\d+ rows?\))?$';
END;

SELECT format($$CALL run(stride.chunk('load', stride.csv_reader(%L, %L%s), stride.sql_writer(%L)))$$,
			  data(format('pgloader/cases/%s/*.csv', name)), columns, options,
			  format($$INSERT INTO loaded (item) SELECT concat_ws('|', %s) FROM items WHERE %s$$, shown, condition)),
	   format($$SELECT bag_eq('SELECT item FROM loaded', %L, %L)$$,
			  format('SELECT expected_rows(%L)', name || '/' || expected), 'pgloader: ' || name)
FROM (VALUES
	('basic', 'id int, name text, age int', '', 'id, name, age', 'true', '02-data.out'),
	('blanks-keep', 'f1 text, f2 text, f3 text', ', header => false', $$f1, coalesce(btrim(f2), ''), f2 IS NULL$$, 'true', '01-data.out'),
	('datestyle-dmy', 'a int, c text, b date', $$, header => false, date_order => 'DMY', null_text => ' '$$, 'a, b', 'a <= 4', '02-data.out'),
	('encoding', 'id int, name text', $$, encoding => 'LATIN1'$$, 'id, name', 'true', '02-data.out'),
	('not-enclosed', 'nom text, prenom text', $$, header => false, quote => ''$$, 'nom, prenom', 'true', '02-data.out'),
	('null-if', 'id int, num int, data text', $$, header => false, null_text => '\N'$$, 'id, num IS NULL, data', 'true', '01-nulls.out'),
	('overflow', 'id text, f1 text', ', header => false', 'id, f1', 'true', '01-data.out'),
	('semicolon', 'a int, b timestamp', '', 'a, b', 'true', '02-data.out'),
	('skip-header-2', 'id int, data text, date date', '', 'id, date', 'id <= 3', '02-data.out'),
	('tab', 'usps text, aland bigint', '', 'usps, aland', 'true', '02-data.out'))
	AS cases (name, columns, options, shown, condition, expected) \gexec

CALL load(NULL, stride.csv_reader(data('pgloader/cases/embedded-newline/*.csv'), 'id int, description text, status text', header => false));
SELECT is(outcome(), E'(1,"first line\nsecond line",active) (2,"no newline here",inactive) (3,"three\nline\nfield",pending)',
	'pgloader: embedded-newline');

CREATE PROCEDURE load_beside_expected(name text, columns text, reader jsonb, constraints text DEFAULT '') LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS got, expected;
	EXECUTE format('CREATE TABLE got (%s%s); CREATE TABLE expected (%1$s); COPY expected FROM %3$L',
				   columns, constraints, data('pgloader/' || name || '.expected.tsv'));
	CALL run(stride.chunk('load', reader, stride.table_writer('got'), skip_limit => 10));
END $$;

\set track 'id int, track text, album text, media text, genre text, composer text, ms bigint, bytes bigint, price numeric'
CALL load_beside_expected('track', :'track', stride.csv_reader(data('pgloader/track.csv'), :'track', header => false));
SELECT bag_eq('TABLE got', 'TABLE expected', 'pgloader: track');

CREATE TABLE parent AS SELECT generate_series(1, 3) AS id;
ALTER TABLE parent ADD PRIMARY KEY (id);
CALL load_beside_expected('fk-reject', 'id int, parent_id int',
	stride.csv_reader(data('pgloader/fk-reject.csv'), 'id int, parent_id int', header => false), ', FOREIGN KEY (parent_id) REFERENCES parent');
SELECT bag_eq('TABLE got', 'TABLE expected', 'pgloader: fk-reject');
SELECT is((SELECT line_number || ' ' || raw_line FROM last_skips), '2 2,99', 'with the rejected line');

-- pgloader reads this one as ASCII, which is no encoding of PostgreSQL's.
CALL load_beside_expected('csv-error', 'a char(20), b char(20)',
	stride.csv_reader(data('pgloader/csv-error.csv'), 'a char(20), b char(20)', header => false, quote => ''),
	$$, CHECK (b ~ '^[[:ascii:]]*$')$$);
SELECT bag_eq('TABLE got', 'TABLE expected', 'pgloader: csv-error');

-- pgloader also takes the short record 7 and the long record 8.
CALL load_beside_expected('errors', 'a int, b date, c text',
	stride.csv_reader(data('pgloader/errors.csv'), 'a int, c text, b date', header => false));
SELECT bag_eq('TABLE got', 'SELECT * FROM expected WHERE a NOT IN (7, 8)', 'pgloader: errors');
SELECT is((SELECT array_agg(line_number ORDER BY line_number) FROM last_skips), '{3,4,8,10,11}', 'with its bad lines');
SELECT alike(outcome(), '22P04 unclosed quote in the record that starts at line 15 %', 'and its unclosed quote');

-- Spring Batch's samples
CREATE FUNCTION sample(name text) RETURNS text RETURN data('spring-batch-samples/' || name);
\set player 'player_id text, last_name text, first_name text, position text, birth_year int, debut_year int'
\set trade 'isin text, quantity int, price numeric, customer text'

CALL load(NULL, stride.fixed_width_reader(sample('file/fixed/fixedLength.txt'), 'name text, credit int', '{9,2}'));
SELECT is(outcome(), '(customer1,10) (customer2,20) (customer3,30) (customer4,40) (customer5,50) (customer6,60)', 'fixed length');
CALL load(NULL, stride.fixed_width_reader(sample('restart/fail/ImportTradeDataStep.txt'), :'trade', '{12,3,5,9}'));
SELECT matches(outcome(), '^\(UK21341EAH45,978,98.34,customer1\)( \S+){3} \(UK21341EAH49,854,23.39,customer4\)$', 'trades');
CALL load(NULL, stride.csv_reader(sample('file/multiresource/delimited*.csv'), 'name text, credit int', header => false));
SELECT is(outcome(), (SELECT string_agg(format('(customer%s,%1$s0)', i), ' ') FROM generate_series(1, 8) i), 'multi-resource');
CALL load(NULL, stride.csv_reader(sample('skip/input1.txt'), :'trade', header => false));
SELECT matches(outcome(), '^(\(\S+\) ){8}\[5: invalid input[^[]*$', 'skip');
CALL load(NULL, stride.csv_reader(sample('chunking/local/vets-bad-data.csv'), 'first varchar(30), last varchar(30)', header => false));
SELECT matches(outcome(), '^(\(\S+\) ){5}\[3: value too long[^[]*$', 'vets');
CALL load(NULL, stride.csv_reader(sample('football/player-containsBadRecords.csv'), :'player', header => false));
SELECT is((SELECT array_agg(line_number ORDER BY line_number) FROM last_skips), '{7,9,11,17}', 'bad players');
CALL run(stride.chunk('copy', stride.csv_reader(sample('headerfooter/input.txt'), 'names text', skip_lines => 1),
	stride.csv_writer(path_of('names.txt'), footer => '{item_count} names')));
SELECT is(content('names.txt'), E'names\njohn\njoe\njane\n3 names\n', 'header and footer');

-- The football job.  COPY and one query say what it should give.
\set game 'player_id text, year int, team text, week int, opponent text, completes int, attempts int, passing_yards int, passing_td int, interceptions int, rushes int, rush_yards int, receptions int, reception_yards int, total_td int'
CREATE TABLE player (:player, PRIMARY KEY (player_id));
CREATE TABLE game (:game);
CREATE VIEW totals AS
SELECT player_id, year, count(*) AS games, sum(passing_yards) AS passing_yards, sum(rush_yards) AS rush_yards, sum(total_td) AS total_td
FROM game JOIN player USING (player_id) GROUP BY player_id, year;
CREATE TABLE summary AS TABLE totals;

CALL run(
	stride.chunk('players', stride.csv_reader(sample('football/player.csv'), :'player', header => false), stride.table_writer('player')),
	stride.chunk('games', stride.csv_reader(sample('football/games.csv'), :'game', header => false), stride.table_writer('game'), workers => 2),
	stride.chunk('summarise', stride.cursor_reader('TABLE totals', key => 'player_id, year'), stride.table_writer('summary')),
	stride.chunk('export', stride.paging_reader('TABLE summary', key => 'player_id, year'), stride.csv_writer(path_of('summary.csv'))));
SELECT results_eq($$SELECT (SELECT count(*) FROM player), count(*), count(DISTINCT (player_id, year)) FROM game$$,
	$$VALUES (4320::bigint, 56377::bigint, 5939::bigint)$$, 'football: players, games and player-years');
TRUNCATE player, game;
SELECT format('COPY player FROM %L CSV', sample('football/player.csv')), format('COPY game FROM %L CSV', sample('football/games.csv')),
	   format('COPY (TABLE totals ORDER BY 1, 2) TO %L CSV HEADER', path_of('expected.csv')) \gexec
SELECT is(md5(content('summary.csv')), md5(content('expected.csv')), 'football: the exported summary');

-- Chinook
CREATE TABLE customer (customer_id int PRIMARY KEY, last_name text);
CREATE TABLE invoice (invoice_id int PRIMARY KEY, customer_id int REFERENCES customer, invoice_date timestamp, total numeric);
CREATE TABLE invoice_line (invoice_id int REFERENCES invoice, unit_price numeric, quantity int);
CALL run(
	stride.chunk('customers', stride.csv_reader(data('chinook/customer.csv'), 'customer_id int, last_name text'), stride.table_writer('customer')),
	stride.chunk('invoices', stride.csv_reader(data('chinook/invoice.csv'), 'invoice_id int, customer_id int, invoice_date timestamp, total numeric'),
		stride.table_writer('invoice')),
	stride.chunk('lines', stride.csv_reader(data('chinook/invoice_line.csv'), 'invoice_id int, unit_price numeric, quantity int'),
		stride.table_writer('invoice_line')),
	stride.chunk('reconcile', stride.cursor_reader($$
			SELECT count(*) AS invoices, count(*) FILTER (WHERE total <> billed) AS mismatches, sum(billed) AS total
			FROM invoice JOIN (SELECT invoice_id, sum(unit_price * quantity) AS billed FROM invoice_line GROUP BY 1) l USING (invoice_id)$$),
		stride.jsonl_writer(path_of('reconciled.jsonl'))));
SELECT is(content('reconciled.jsonl'), E'{"invoices":412,"mismatches":0,"total":2328.60}\n', 'Chinook reconciles');

SELECT * FROM finish();
\else
SELECT '1..0 # SKIP the public test data is absent';
\endif
