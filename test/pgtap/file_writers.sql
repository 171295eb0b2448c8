-- csv_writer and jsonl_writer.
\i lib/files.sql
SELECT no_plan();

CREATE PROCEDURE export(query text, writer jsonb) LANGUAGE plpgsql AS $$
BEGIN
	CALL run(stride.chunk('export', stride.cursor_reader(query), writer, chunk_size => 2));
END $$;
CREATE FUNCTION numbers(n int) RETURNS text RETURN format('SELECT i FROM generate_series(1, %s) i', n);

CREATE TABLE awkward AS
SELECT n::int AS id, t AS "a ""b""", -n AS big, n / -4.0 AS amount, date '2026-01-01' + n::int AS day,
	   ARRAY[t] AS list, to_jsonb(t) AS doc, n % 2 = 0 AS even, t::char(3) AS padded
FROM unnest(ARRAY['plain', '', NULL, 'a,b;c', 'say "x"', E'two\nlines\r', '\.', '\N', ' é ', '=1+1', 'it''s', repeat('long', 5000)])
	WITH ORDINALITY AS v (t, n);

SELECT format('COPY (%s) TO %L (FORMAT csv, %s)', query, path_of('copy.csv'), copy_options),
	   format('CALL export(%L, stride.csv_writer(%L, raw => true, overwrite => true, %s))', query, path_of('raw.csv'), options),
	   format($$SELECT is(pg_read_binary_file(path_of('raw.csv')), pg_read_binary_file(path_of('copy.csv')), %L)$$,
			  'raw output is COPY''s with ' || copy_options)
FROM (VALUES ('TABLE awkward', 'HEADER', 'header => true'),
			 ($$SELECT unnest('{0999-12-31,1000-01-01,9999-10-30,10000-01-01,2000-01-01 BC,-infinity}'::date[])$$, 'HEADER true', 'header => true'),
			 ('TABLE awkward', $$HEADER, NULL '-1'$$, $$null_text => '-1'$$),
			 ('SELECT "a ""b""" FROM awkward', 'HEADER false', 'header => false'),
			 ('TABLE awkward', $$HEADER, DELIMITER ';', NULL '\N', QUOTE '''', ESCAPE '\'$$,
			  $$delimiter => ';', null_text => '\N', quote => '''', escape => '\'$$),
			 ('TABLE awkward', $$HEADER, FORCE_QUOTE *, ENCODING 'LATIN1'$$, $$force_quote => true, encoding => 'LATIN1'$$))
	AS cases (query, copy_options, options) \gexec

CALL export($$SELECT t AS "=t", -1 AS n FROM unnest(ARRAY['=1+1', '+A1', '-2+3', '@SUM(A1,A2)', E'\tx', ' =1', '-1.5', '-', 'a=b']) t$$,
	stride.csv_writer(path_of('safe.csv')));
SELECT is(content('safe.csv'), E'''=t,n\n''=1+1,-1\n''+A1,-1\n''-2+3,-1\n"''@SUM(A1,A2)",-1\n''\tx,-1\n'' =1,-1\n-1.5,-1\n-,-1\na=b,-1\n',
	'by default formulas stay text, and numbers stay numbers');

CALL export($$SELECT 1.5 AS n, '1.5' AS t$$,
	stride.csv_writer(path_of('excel.csv'), delimiter => ';', decimal_comma => true, bom => true, crlf => true));
SELECT is(content('excel.csv'), E'\uFEFFn;t\r\n1,5;1.5\r\n', 'a file for a European spreadsheet');

CALL export('SELECT *, E''{\n}''::json AS spaced FROM awkward', stride.jsonl_writer(path_of('all.jsonl')));
CREATE TABLE read_back (LIKE awkward);
CALL run(stride.chunk('load', stride.jsonl_reader(path_of('all.jsonl'),
	'id int, "a ""b""" text, big bigint, amount numeric, day date, list text[], doc jsonb, even boolean, padded char(3)'),
	stride.table_writer('read_back')));
SELECT bag_eq('TABLE read_back', 'TABLE awkward', 'JSON lines read back as they were');

SELECT stride.define_job('titled', params => 'who text', steps => ARRAY[
	stride.chunk('export', stride.cursor_reader(numbers(1)), stride.composite_writer(
		stride.csv_writer(path_of('titled.csv'), header_text => 'for,{who}', footer => 'rows,{item_count}'),
		stride.jsonl_writer(path_of('titled.jsonl'), header_text => '{"for": "{who}"}', footer => '{"rows": {item_count}}')))]);
CALL launch('titled', '{"who": "=\"a\",\nb"}');
SELECT is(content('titled.csv'), E'for,"''=""a"",\nb"\ni\n1\nrows,1\n', 'a parameter in a CSV header stays one text field');
SELECT is(content('titled.jsonl'), E'{"for": "=\\"a\\",\\nb"}\n{"i":1}\n{"rows": 1}\n', 'and in JSON one string');

CALL export(numbers(0), stride.csv_writer(path_of('none.csv'), footer => '{item_count}'));
SELECT is(content('none.csv'), E'i\n0\n', 'no items still make a file');

-- Roll-over
CALL export(numbers(7), stride.csv_writer(path_of('roll.csv'), items_per_file => 3, footer => 'n={item_count}'));
SELECT is(listing('roll'), 'roll.00001.csv roll.00002.csv roll.00003.csv', 'files are numbered');
SELECT is(content('roll.00002.csv') || content('roll.00003.csv'), E'i\n4\n5\n6\nn=3\ni\n7\nn=1\n', 'each with its header and footer');
CALL export(numbers(6), stride.csv_writer(path_of('roll.csv'), items_per_file => 3, overwrite => true));
SELECT is(listing('roll'), 'roll.00001.csv roll.00002.csv', 'overwriting leaves no file of the old set, and no empty one');

-- Existing files
CALL put('precious', 'old');
CALL export(numbers(1), stride.csv_writer(path_of('precious')));
SELECT is(outcome() || ': ' || content('precious'), '58P02 file "precious" already exists: old', 'a file is not overwritten unasked');
CALL shell('chmod 600 precious && ln -s precious link');
CALL export(numbers(1), stride.csv_writer(path_of('precious'), overwrite => true));
CALL shell('stat -c %a precious none.csv > modes');
SELECT is(content('precious') || content('modes'), E'i\n1\n600\n644\n', 'one that is overwritten keeps its mode');
CALL export(numbers(1), stride.csv_writer(path_of('link'), overwrite => true));
SELECT is(outcome(), '42809 "link" exists and is not a regular file', 'a link is not replaced');
CALL export(numbers(1), stride.composite_writer(stride.csv_writer(path_of('twice')), stride.jsonl_writer(path_of('twice'))));
SELECT is(outcome(), '55006 file "twice" is being written by another writer', 'two writers cannot share a file');

CALL run(stride.chunk('export', stride.cursor_reader('SELECT params.part'), stride.csv_writer(path_of('part-{part}')),
	partitioner => $$SELECT unnest('{a,b}'::text[]) AS part$$, workers => 2));
SELECT is(content('part-a') || content('part-b'), E'part\na\npart\nb\n', 'each partition may have its own file');
CALL run(stride.chunk('export', stride.cursor_reader('SELECT params.part'), stride.csv_writer(path_of('parts'), overwrite => true),
	partitioner => $$SELECT unnest('{a,b}'::text[]) AS part$$));
SELECT is(outcome(), '58P02 file "parts" would be written more than once', 'but may not overwrite another''s');

-- Skips and restarts
CREATE TABLE picky (i int CONSTRAINT obstacle CHECK (i NOT IN (4, 6)));
CALL run(stride.chunk('export', stride.cursor_reader(numbers(8)), stride.composite_writer(
	stride.csv_writer(path_of('kept.csv'), header => false, items_per_file => 3), stride.table_writer('picky')), skip_limit => 2));
SELECT is(content('kept.00001.csv') || '/' || content('kept.00002.csv'), E'1\n2\n3\n/5\n7\n8\n',
	'an item that a later writer rejects leaves no line');
CALL run(stride.chunk('export', stride.cursor_reader($$SELECT unnest('{a,€,b}'::text[]) AS t$$),
	stride.csv_writer(path_of('latin.csv'), encoding => 'LATIN1'), skip_limit => 1));
SELECT is(content('latin.csv') || (SELECT item FROM last_skips), E't\na\nb\n{"t": "€"}', 'an item that the encoding lacks is a skip');

CREATE TABLE document AS SELECT i, repeat('x', 500000) AS body FROM generate_series(1, 60) i;
CREATE TABLE memory (bytes bigint);
CALL run(stride.chunk('export', stride.cursor_reader('TABLE document'), stride.composite_writer(
	stride.csv_writer(path_of('large.csv'), header => false),
	stride.sql_writer('INSERT INTO memory SELECT sum(total_bytes) FROM pg_backend_memory_contexts')), chunk_size => 60));
SELECT ok((pg_stat_file(path_of('large.csv'))).size > 30e6 AND max(bytes) < 15e6,
	'the text of a chunk of compressed values is not held in memory') FROM memory;
CALL run(stride.chunk('export', stride.cursor_reader('SELECT * FROM document WHERE i <= 5 ORDER BY i'), stride.composite_writer(
	stride.csv_writer(path_of('undone.csv'), header => false), stride.sql_writer('INSERT INTO picky SELECT i FROM items')), skip_limit => 1));
SELECT is(replace(content('undone.csv'), repeat('x', 500000), 'body'), E'1,body\n2,body\n3,body\n5,body\n',
	'lines that have reached the file are undone too');

CREATE PROCEDURE define_export(name text, delimiter text DEFAULT ',') LANGUAGE sql AS $$
	SELECT stride.define_job(name, ARRAY[stride.chunk('export', stride.cursor_reader(numbers(5)), stride.composite_writer(
		stride.csv_writer(path_of(name), delimiter => delimiter, footer => 'end'), stride.table_writer('picky')), chunk_size => 2)])
$$;
SELECT format('CALL define_export(%L)', name), format('CALL launch(%L)', name)
FROM unnest('{resumed,lost,edited,redefined,overtaken}'::text[]) name \gexec
SELECT matches(listing('resumed'), '^\.resumed\.[0-9a-f]{8}\.partial$', 'a failed step leaves only a hidden file');
ALTER TABLE picky DROP CONSTRAINT obstacle;

CALL shell('for f in .resumed.*; do echo torn >> $f; done; rm .lost.*; sed -i s/1/7/ .edited.*; echo theirs > overtaken');
CALL launch('resumed');
SELECT is(listing('resumed') || ': ' || content('resumed'), E'resumed: i\n1\n2\n3\n4\n5\nend\n', 'a restart cuts it back and finishes it');
CALL launch('lost');
SELECT alike((SELECT error_detail FROM last_run), 'The unfinished file % is gone.', 'or says that it is gone');
CALL launch('edited');
SELECT alike((SELECT error_detail FROM last_run), '%has been changed.', 'or changed');
CALL define_export('redefined', ';');
CALL launch('redefined');
SELECT alike((SELECT error_detail FROM last_run), 'The path, options or columns %', 'or would go on in another format');
CALL launch('overtaken');
SELECT is(outcome() || ': ' || content('overtaken'), E'58P02 file "overtaken" already exists: theirs\n', 'a file that appeared meanwhile is kept');
CALL shell('rm overtaken');
CALL launch('overtaken');
SELECT is(content('overtaken'), content('resumed'), 'and once it is moved, the step ends with one footer');

SELECT * FROM finish();
