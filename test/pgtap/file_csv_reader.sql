-- What csv_reader makes of files as people save them.
\i lib/files.sql
SELECT no_plan();

\set columns 'id int, full_name text'

SELECT format('CALL load(%L, %L)', content, stride.csv_reader(:'in', :'columns')),
	   format($$SELECT is(outcome(), '(1,a) (2,b)', %L)$$, 'a file with ' || what)
FROM (VALUES
	('nothing special', E'id,full_name\n1,a\n2,b\n'),
	('a byte-order mark', E'\uFEFF"id",full_name\n1,a\n2,b\n'),
	('CRLF', E'id,full_name\r\n1,a\r\n2,"b"\r\n'),
	('CR', E'id,full_name\r1,a\r2,"b"\r'),
	('mixed line ends', E'id,full_name\r\r\n1,a\n2,b\r\n'),
	('no final line end', E'id,full_name\n1,a\n2,"b"'),
	('empty rows', E'\nid,full_name\n\n1,a\n  \n,\n2,b\n"",""\n\n'),
	('a title', E'"Sales, by day\nReport,\n\n# today\nid,full_name\n1,a\n2,b\n'),
	('other spellings', E'ID ,Full Name\n1,a\n2,b\n'),
	('another order', E'FullName,id\na,1\nb,2\n'),
	('more columns', E',id,x,full_name,\n0,1,x,a,\n1,2,x,b,\n'),
	('a closer name', E'id %,Id,full-name\n7,1,a\n8,2,b\n'),
	('semicolons', E'sep=;\nid;full_name\n1;a\n2;b\n'),
	('tabs', E'id\tfull_name\n1\ta\n2\tb\n'),
	('pipes', E'id|full_name\n1|a\n2|b\n'),
	('padding', E'id, full_name\n1, a\n2, "b" \n')) AS layouts (what, content) \gexec

CALL load(E'id,full_name\n1,"a,""b""\r\nc"\n2,5" disk\n3,\n4,""\n5, x \n', stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), E'(1,"a,""b""\r\nc") (2,"5"" disk") (3,) (4,"") (5," x ")', 'quotes, nulls and spaces');
CALL load(E'a\n#1\n\\.\nz\n', stride.csv_reader(:'in', 'a text'));
SELECT is(outcome(), '(#1) ("\\.") (z)', 'a hash sign and \. are data');
CALL load(E'a\nx\n\n""\n', stride.csv_reader(:'in', 'a text', keep_empty_rows => true));
SELECT is(outcome(), '(x) () ("")', 'empty rows can be kept');
CALL load('', stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), '', 'an empty file has no items');

CALL load(E'1;a,x\n2;b\n', stride.csv_reader(:'in', :'columns', header => false));
SELECT is(outcome(), '(1,"a,x") (2,b)', 'without a header, the number of columns shows the delimiter');
CALL load(E'1;a,x\n', stride.csv_reader(:'in', :'columns', header => false));
SELECT is(outcome(), '22P04 delimiter of file "in" is ambiguous', 'unless two fit');
CALL load(E'1,a,\n2,b,\n3,c,d\n', stride.csv_reader(:'in', :'columns', header => false));
SELECT is(outcome(), '(1,a) (2,b) [3: record has data after its last column]', 'a delimiter may end every line');

CALL load(E'1,a\n2,b\n', stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), '22P04 header of file "in" has no column "id"', 'a first record is not dropped as a header');
CALL load(E'id,Full name,FULL_NAME\n1,a,b\n', stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), '22P04 header of file "in" has more than one column "full_name"', 'a name that fits twice is refused');
CALL load(E'1,a\nid,full_name\n2,b\n', stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), '22P04 file "in" has what may be data above its header at line 2', 'data is not taken for a title');
CALL load(E'Nr,Name\n1,a\n2,b\nTotal,2\n\n',
	stride.csv_reader(:'in', :'columns', header => false, skip_lines => 1, skip_last_lines => 1));
SELECT is(outcome(), '(1,a) (2,b)', 'first and last lines can be left out');

CALL load(E'1:"a\n2:\\N\n3: b \n',
	stride.csv_reader(:'in', :'columns', header => false, delimiter => ':', quote => '', null_text => '\N', trim_spaces => true));
SELECT is(outcome(), '(1,"""a") (2,) (3,b)', 'delimiter, quote, null text and trimming');
CALL load(E'1,"a\\"\n\\\\"\n', stride.csv_reader(:'in', :'columns', header => false, escape => '\'));
SELECT is(outcome(), E'(1,"a""\n\\\\")', 'an escape character');

-- Bad lines
CALL load(E'id,full_name\n1,"a\nb"\nx,c\n3\n4,d,e\n5,"f"g\n6,"stray\n7,h\n8,"i"\n', stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), E'(1,"a\nb") (7,h) (8,i) [4: invalid input syntax for type integer: "x"] '
	'[5: record has 1 field instead of 2] [6: record has 3 fields instead of 2] '
	'[7: field 2 begins with a quote but does not end with one] '
	'[8: field 2 begins with a quote but does not end with one]', 'each bad line costs only itself');
SELECT results_eq($$SELECT file, phase::text, raw_line, sqlstate::text, detail FROM last_skips WHERE line_number = 4$$,
	$$VALUES (path_of('in'), 'read', 'x,c', '22P02', 'In column "id".  If that stands for a missing value, set null_text => ''x''.')$$, 'a skip has its file, text and column');
SELECT results_eq($$SELECT read_count, write_count, read_skip_count FROM stride.step_executions ORDER BY id DESC LIMIT 1$$,
	$$VALUES (3::bigint, 3::bigint, 5::bigint)$$, 'and is counted');

CALL load(E'id,full_name\n1,a\n2,"b\n3,c\n', stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), '22P04 unclosed quote in the record that starts at line 3 of file "in"',
	'an unclosed quote fails the step, whatever the skip limit');
CALL load(E'id,full_name\n1,"a\n' || repeat(E'2,b\n', 50000) || '"', stride.csv_reader(:'in', :'columns', max_record_bytes => 1000));
SELECT is(outcome(), '22P04 unclosed quote in the record that starts at line 2 of file "in"', 'and is given up at the size limit');
CALL load(E'id,full_name\n1,' || repeat('a', 999), stride.csv_reader(:'in', :'columns', max_record_bytes => 1000));
SELECT is(outcome(), '54000 record at line 2 of file "in" is longer than 1000 bytes', 'a record past the limit is refused');
CALL load(E'id,full_name\n1,"' || repeat(E'a\n', 1000000) || E'"\nx,y', stride.csv_reader(:'in', :'columns'));
SELECT is((SELECT length(item) FROM loaded), 2000006, 'a record may be far longer than the buffer');
SELECT is((SELECT line_number FROM last_skips), 1000003::bigint, 'and its lines are counted');

CREATE TABLE target (id int CHECK (id <> 2), full_name text);
CALL put('in', E'id,full_name\n1,a\n\n2,b\n0,c\n');
CALL run(stride.chunk('load', stride.csv_reader(:'in', :'columns'), stride.table_writer('target'),
	processor => 'SELECT item.* WHERE 9 / item.id > 0', skip_limit => 2));
SELECT results_eq($$SELECT phase::text, line_number, raw_line FROM last_skips ORDER BY 2$$,
	$$VALUES ('write', 4::bigint, '2,b'), ('process', 5, '0,c')$$, 'later skips have their lines too');

CALL put('in', E'id,full_name\n1,a\nx,b\n');
CALL run(stride.chunk('load', stride.csv_reader(:'in', :'columns'), into_loaded()));
SELECT matches((SELECT error_sqlstate || error_context FROM last_run), '^22P02.*line 3',
	'with no skip limit, a bad line fails the step and is named');

-- Encodings
CALL put_bytes('in', 'id,full_name\0121,Jos\351\0122,a\000b\0123,c\012');
CALL load(NULL, stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), '(3,c) [2: invalid byte sequence for encoding "UTF8": 0xe9] [3: invalid byte sequence for encoding "UTF8": 0x00]',
	'bytes outside the encoding are not guessed at');
SELECT is((SELECT string_agg(raw_line, ' ' ORDER BY line_number) FROM last_skips), '1,Jos\xe9 2,a\x00b', 'and are kept in a storable form');
SELECT alike((SELECT detail FROM last_skips WHERE line_number = 2), '%encoding =>%', 'with the option to set');
CALL put_bytes('in', 'id,full_name\0121,Jos\351 \200\0122,\201\012');
CALL load(NULL, stride.csv_reader(:'in', :'columns', encoding => 'windows-1252'));
SELECT is(outcome(), '(1,"José €") [3: character with byte sequence 0x81 in encoding "WIN1252" has no equivalent in encoding "UTF8"]',
	'another encoding');
CALL put_bytes('in', convert_to(E'1|"表"\n2|ポ"\n3|x\n', 'SJIS'));
CALL load(NULL, stride.csv_reader(:'in', :'columns', header => false, encoding => 'SJIS', escape => '\'));
SELECT is(outcome(), '(1,表) (2,"ポ""") (3,x)', 'second bytes that look like a backslash or a pipe');
CALL put_bytes('in', convert_to(E'ｱ;"a\nb;c\nd"\n', 'SJIS'));
CALL load(NULL, stride.csv_reader(:'in', 'a text, b text', header => false, delimiter => ';', encoding => 'SJIS'));
SELECT is(outcome(), E'(ｱ,"a\nb;c\nd")', 'and a half-width kana, which has no second byte');
CALL put_bytes('in', '\xfffe69006400');
CALL load(NULL, stride.csv_reader(:'in', :'columns'));
SELECT is(outcome(), '22P04 file "in" is in UTF-16', 'UTF-16 is named');
CALL load(E'\uFEFFid,full_name\n', stride.csv_reader(:'in', :'columns', encoding => 'LATIN1'));
SELECT is(outcome(), '22P04 file "in" is marked as UTF-8, not LATIN1', 'a mark that contradicts the option');

-- Dates and numbers
CALL load(E'2026-04-03\n2026/4/3\n20260403\n3 Apr 2026\n"April 3, 2026"\n2024-02-29\n2026-02-29\n03/04/2026\n13.04.2026\n03-Apr-26\n260403\n',
	stride.csv_reader(:'in', 'd date', header => false));
SELECT is(outcome(), repeat('(2026-04-03) ', 5) || '(2024-02-29) [7: date/time field value out of range: "2026-02-29"] '
	'[8: date "03/04/2026" is ambiguous without date_order] [9: date "13.04.2026" is ambiguous without date_order] '
	'[10: date "03-Apr-26" is ambiguous without date_order] [11: date "260403" is ambiguous]', 'dates are read only if no order is needed');
CALL load(E'03_04_2026\n"03, 04, 2026"\nFri Apr 3 10:30:00 2026\n', stride.csv_reader(:'in', 'd date', header => false));
SELECT is(outcome(), '(2026-04-03) [1: date "03_04_2026" is ambiguous without date_order] '
	'[2: date "03, 04, 2026" is ambiguous without date_order]', 'whatever stands between their numbers');
CALL load(E'03/04/2026,03.04.26 10:30\n2026-04-03,2026-04-03T10:30\n',
	stride.csv_reader(:'in', 'd date, t timestamp', header => false, date_order => 'dmy'));
SELECT is(outcome(), '(2026-04-03,"2026-04-03 10:30:00") (2026-04-03,"2026-04-03 10:30:00")', 'day first');
CALL load(E'03/04/2026\n', stride.csv_reader(:'in', 'd date', header => false, date_order => 'MDY'));
SELECT is(outcome(), '(2026-03-04)', 'month first');
CALL load(E'2026-04-03 10:30+00,2026-04-03 10:30+05:30\n2026-04-03 10:30+05:30,\n',
	stride.csv_reader(:'in', 'plain timestamp, zoned timestamptz', header => false));
SELECT is(outcome(), '("2026-04-03 10:30:00","2026-04-03 05:00:00+00") '
	'[2: time "2026-04-03 10:30+05:30" has an offset from UTC, which type timestamp would lose]', 'an offset is never dropped');
CALL load(E'2026-04-03T10:30Z\n2026-04-03 10:30 UTC\n10:30 AM 3 September 2026\n2026-04-03 10:30 PST\n2026-04-03 10:30 Europe/Paris\n',
	stride.csv_reader(:'in', 't timestamp', header => false));
SELECT is(array_agg(line_number ORDER BY line_number), '{4,5}', 'nor is a zone, unless it is UTC')
FROM last_skips;
CALL load(concat_ws(E'\n', '20260403T103000', '20260403T103000Z', '20260403T103000-00', '2026-04-03 103000', 'Apr-03-2026 10:30 GMT+0',
		'20260403T103000+0200', '20260403T103000-0500', '20260403T103000+02:00', '2026-04-03 +02', '2026-04-03 PST', '2026-04-03 GMT+2'),
	stride.csv_reader(:'in', 't timestamp', header => false));
SELECT is(array_agg(line_number ORDER BY line_number), '{6,7,8,9,10,11}', 'also where the time has no colon, or is left out')
FROM last_skips WHERE message LIKE '%offset from UTC%';
SELECT is(count(*), 5::bigint, 'the others load') FROM loaded;

CALL load(E'n;t\n1,234;a\n"";b\n ;c\n', stride.csv_reader(:'in', 'n numeric, t text'));
SELECT is(outcome(), '(,b) (,c) [2: invalid input syntax for type numeric: "1,234"]',
	'a comma in a number is not guessed at, and a blank number is null');
SELECT alike((SELECT detail FROM last_skips), '%decimal_comma or thousands_separator%', 'the options are named');
CALL load(E'n;t\n1,234;a,b\n1.234;c\n', stride.csv_reader(:'in', 'n numeric, t text', decimal_comma => true));
SELECT is(outcome(), '(1.234,"a,b") [3: number "1.234" has a point, but decimal_comma is set]', 'a decimal comma');
CALL load(E'n;t\n-1.234.567,5;a\n1.5;b\n',
	stride.csv_reader(:'in', 'n float8, t text', decimal_comma => true, thousands_separator => '.'));
SELECT is(outcome(), '(-1234567.5,a) [3: number "1.5" has a point, but decimal_comma is set]', 'thousands come in threes');

CREATE DOMAIN required AS text NOT NULL;
CALL load(E'a,1\n,2\nb,123\n', stride.csv_reader(:'in', 'r required, v varchar(2)', header => false));
SELECT is(outcome(), '(a,1) [2: domain required does not allow null values] [3: value too long for type character varying(2)]',
	'domains and lengths are enforced');

-- Definitions
SELECT throws_ok(format($$SELECT stride.define_job('bad', ARRAY[stride.chunk('s', stride.csv_reader(%s), into_loaded())])$$, arguments),
				 code::char(5), NULL, 'refused: ' || arguments)
FROM (VALUES ($$'in.csv', 'a text'$$, '42602'), ($$'/{nope}', 'a text'$$, '42P02'), ($$'/x', 'a record'$$, '42P16'),
			 ($$'/x', 'a text', delimiter => '||'$$, '22023'), ($$'/x', 'a text', delimiter => '"'$$, '22023'),
			 ($$'/x', 'a text', encoding => 'UTF-17'$$, '22023'), ($$'/x', 'a text', encoding => 'UTF-16//IGNORE'$$, '22023'), ($$'/x', 'a text', date_order => 'ISO'$$, '22023'),
			 ($$'/x', 'a text', thousands_separator => '.'$$, '22023'), ($$'/x', 'a text', skip_lines => -1$$, '22023'))
	AS bad (arguments, code);

SELECT * FROM finish();
