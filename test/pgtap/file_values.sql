-- Text that must not be misread, and text that must not be refused.
\i lib/files.sql
SELECT no_plan();

\set long how_satisfied_were_you_with_the_service_that_you_received_at_the_counter
SET client_min_messages = warning;
CALL load('{"id": 1, "' || :'long' || '": 5}', stride.jsonl_reader(:'in', 'id int, ' || :'long' || ' int'));
SELECT is(outcome(), '(1,5)', 'a key longer than a column''s name can be');
CALL load(E'id,"How satisfied were you, with the service that you received at the counter?"\n1,5', stride.csv_reader(:'in', :'long' || ' int'));
SELECT is(outcome(), '(5)', 'and such a header');
CALL load(format('{"%s": 5}', repeat('é', 40)), stride.jsonl_reader(:'in', repeat('é', 40) || ' int'));
SELECT is(outcome(), '(5)', 'cut before a character');
CALL load(format('{"%1$s_1": 5, "%1$s_2": 6}', :'long'), stride.jsonl_reader(:'in', :'long' || ' int'));
SELECT alike(outcome(), '[1: object has more than one key for column %', 'two that begin alike are refused');

CREATE TYPE stay AS (guest text, nights daterange);
SELECT format('CALL load(%L, stride.csv_reader(%L, %L, header => false, delimiter => %L, quote => %L))',
			  bad || E'\n' || good, :'in', 'v ' || type, '|', ''),
	   format($$SELECT alike(outcome(), %L, %L)$$, '(%) [1: ' || message || ']', type || ' is checked')
FROM (VALUES ('date[]', '[0:1]={2026-04-03,03/04/2026}', '[0:1]={"April 3, 2026",NULL}', 'date "03/04/2026" is ambiguous %'),
			 ('daterange', '[13.04.2026,)', '[2026-04-03,)', 'date "13.04.2026" is ambiguous %'),
			 ('datemultirange', '{(,2020-01-01),[03/04/2026,)}', '{empty}', 'date "03/04/2026" is ambiguous %'),
			 ('tsrange[]', '{"[\"2026-04-03 10:00+02\",)"}', '{"[\"2026-04-03 10:00\",)"}', 'time % type timestamp would lose'),
			 ('stay', '(a,"[03/04/2026,)")', '(03/04/2026,"[2026-04-03,)")', 'date "03/04/2026" is ambiguous %'),
			 ('time', '10:30:00-08:00', '10:30 PM', 'time % type time would lose'),
			 ('time[]', '{"10:30 PST"}', '{10:30Z}', 'time % type time would lose')) AS cases (type, bad, good, message) \gexec
CALL load('{"d": ["03/04/2026"]}', stride.jsonl_reader(:'in', 'd date[]'));
SELECT is(outcome(), '[1: date "03/04/2026" is ambiguous without date_order]', 'so is a JSON array');
CALL load(NULL, stride.jsonl_reader(:'in', 'd date[]', date_order => 'DMY'));
SELECT is(outcome(), '({2026-04-03})', 'which follows date_order');

CALL load(E'sep=;\r\nA1;x,y\r\n', stride.csv_reader(:'in', 'code text, v text', header => false));
SELECT is(outcome(), '(A1,"x,y")', 'a sep= line is no data');
CALL load(E'"sep=:"\ncode:v\nA1:x\n', stride.csv_reader(:'in', 'code text, v text'));
SELECT is(outcome(), '(A1,x)', 'and gives the delimiter');

CALL load(E'1|"top\\\nend"\n2|left \\| right\\\r\n\\\\\n3|\\N\n4|\\\\N\n5|a\\tb\\''\n6|C:\\dir\n7|\\0\n',
	stride.csv_reader(:'in', 'id int, v text', header => false, delimiter => '|', escape => '\'));
SELECT is(outcome(), E'(1,"top\nend") (2,"left | right\r\n\\\\") (3,) (4,"\\\\N") (5,"a\tb''") '
	'[8: field 2 has an invalid escape sequence] [9: field 2 has an invalid escape sequence]', 'a backslash export');
CALL load(E'C:\\new\\,"\\"\\n"\n', stride.csv_reader(:'in', 'a text, b text', header => false, escape => '\', raw => true));
SELECT is(outcome(), '("C:\\new\\","""\\n")', 'with raw, an escape is COPY''s');

CALL put_bytes('in', 'id,x,v\0121,Jos\351,a\0122,a\000b,b\0123,"a"b,c\0124,,\351\012');
CALL load(NULL, stride.csv_reader(:'in', 'id int, v text'));
SELECT is(outcome(), '(1,a) (2,b) (3,c) [5: invalid byte sequence for encoding "UTF8": 0xe9]', 'an unused field spoils no record');
CALL put_bytes('in', '{"id":1,"x":"\\u0000\\ud800\351","\\u0000":1e999999,"x":2,"\351":0}\012{"id":"\351"}\012');
CALL load(NULL, stride.jsonl_reader(:'in', 'id int'));
SELECT is(outcome(), '(1) [2: invalid byte sequence for encoding "UTF8": 0xe9]', 'nor does an unused key');
CALL put_bytes('in', '{"id":1,"caf\351":2}');
CALL load(NULL, stride.jsonl_reader(:'in', 'id int, café int'));
SELECT is(outcome(), '[1: invalid byte sequence for encoding "UTF8": 0xe9]', 'but one that may be a missing column''s does');
CALL put_bytes('in', '12\351\0121\351\012');
CALL load(NULL, stride.fixed_width_reader(:'in', 'v text', '{2}', starts => '{1}'));
SELECT is(outcome(), '(12) [2: invalid byte sequence for encoding "UTF8": 0xe9]', 'nor the unused end of a line');

CALL load(E'3.0\n-4.00\n5.\n0.000\n1234.000\n1.000\n1.5\n.0\n', stride.csv_reader(:'in', 'n int', header => false));
SELECT is(outcome(), '(3) (-4) (5) (0) (1234) [6: whole number "1.000" is ambiguous] [7: invalid input syntax for type integer: "1.5"] '
	'[8: invalid input syntax for type integer: ".0"]', 'a zero fraction leaves a whole number, unless it could be thousands');
CALL load(E'1.000\n"1,000.00"\n', stride.csv_reader(:'in', 'n bigint', header => false, thousands_separator => ','));
SELECT is(outcome(), '(1) (1000)', 'which an option settles');
CALL load(E'{"n": 1.000}\n{"n": 2e3}\n', stride.jsonl_reader(:'in', 'n smallint'));
SELECT is(outcome(), '(1) (2000)', 'and JSON does by itself');

CALL load(E'n\nn/a\n"$1,234.50"\n(3.25)\n"1,234.50"\n1\nTotal\n', stride.csv_reader(:'in', 'n numeric'));
SELECT results_eq($$SELECT substring(detail FROM '.*(null_text|processor|thousands_separator|skip_last_lines)') FROM last_skips ORDER BY line_number$$,
	ARRAY['null_text', 'processor', 'processor', 'thousands_separator', 'skip_last_lines'], 'each refusal names its remedy');

-- Plain numbers and dates take a quicker way than the input functions, and must give what those do.
SELECT setseed(0.5) \gset
CREATE FUNCTION mutated(plain text) RETURNS text
RETURN overlay(plain PLACING substr('0123456789-+.: T', 1 + floor(random() * 17)::int, 1)
			   FROM 1 + floor(random() * length(plain))::int FOR (random() * 1.4)::int);
CREATE FUNCTION as_input(value text, type text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT ROW(%L::%s)::text', value, type) INTO result;
	RETURN result;
EXCEPTION WHEN data_exception THEN
	RETURN NULL;
END $$;
CREATE TABLE sample (line bigint GENERATED ALWAYS AS IDENTITY, value text);
CREATE TABLE result (line bigint, value text);
SELECT 'TRUNCATE sample, result RESTART IDENTITY',
	   format('INSERT INTO sample (value) SELECT v FROM (SELECT mutated(p) v FROM unnest(%L::text[]) p, generate_series(1, 250)) s '
			  'WHERE %L !~ ''int'' OR v !~ ''[.]''', plain, type),
	   format('COPY (SELECT value FROM sample ORDER BY line) TO %L', :'in'),
	   format('CALL run(stride.chunk(%L, %L, %L, skip_limit => 1000))', 's',
			  stride.csv_reader(:'in', 'v ' || type, header => false, line_column => 'line'),
			  stride.sql_writer('INSERT INTO result SELECT line, ROW(v)::text FROM items')),
	   format('SELECT ok(count(*) > 50 AND bool_and(r.value IS NOT DISTINCT FROM as_input(s.value, %L)), %L) FROM result r JOIN sample s USING (line)',
			  type, 'near misses of a plain ' || type)
FROM (VALUES ('int', '{2147483647,-2147483648,-0}'), ('bigint', '{922337203685477580,-9223372036854775808}'),
			 ('numeric', '{-0.00,12345678901.2345,10000.0}'), ('numeric(5,2)', '{-999.99,0.05}'), ('numeric(4)', '{9999,-10}'),
			 ('date', '{2024-02-29,0001-12-31}'), ('timestamp', '{1999-12-31 23:59:59.999999,2026-04-03T20:00:50}'),
			 ('timestamptz(3)', '{2026-04-03 10:30:00.125-15:30,0001-01-01 00:00:00+05}')) AS types (type, plain) \gexec

-- Both ways
CREATE TYPE tagged AS (tag text, doc jsonb);
CREATE TABLE original (t text, j jsonb, at timestamptz, span interval, f float8, a int[], ja jsonb[], r tagged);
INSERT INTO original (t) VALUES ('+44 20 7946 0000'), ('''=1'), ('''''@a'), ('''a'), (''''), (''), (' '), (E'\t'), (NULL);
INSERT INTO original VALUES ('', 'null', '2026-04-03 10:00+00', '-1 day -2 hours', '-0', '[0:1]={1,2}', '{"null",NULL,"[1]"}', '(a,null)');
CREATE TABLE back (LIKE original);
SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; SET IntervalStyle = sql_standard;
CALL run(stride.chunk('s', stride.cursor_reader('TABLE original'),
	stride.composite_writer(stride.csv_writer(path_of('r.csv')), stride.jsonl_writer(path_of('r.jsonl')))));
RESET DateStyle; RESET TimeZone; RESET IntervalStyle;
SELECT 'TRUNCATE back', format($$CALL load_into('back', %L)$$, name),
	   format($$SELECT bag_eq('SELECT back::text FROM back', 'SELECT original::text FROM original', %L)$$, name || ' reads back unchanged')
FROM unnest('{r.csv,r.jsonl}'::text[]) name \gexec
SELECT alike(content('r.csv'), E'%\n''+44 20 7946 0000,%2026-04-03 15:30:00+05:30%', 'formulas stay guarded, and times are in ISO form');
CALL load(E't\n''=1\n''\n', stride.csv_reader(:'in', 't text', raw => true));
SELECT is(outcome(), $$('=1) (')$$, 'with raw, an apostrophe is data');

SELECT * FROM finish();
