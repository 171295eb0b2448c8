-- Compression and encodings, against the programs that people make such files with.
\i lib/files.sql
SELECT no_plan();

CREATE TABLE wanted AS SELECT i AS id, md5(i::text) || E' é€\n' AS v FROM generate_series(1, 20000) i;
CREATE TABLE got (LIKE wanted);
SELECT format('COPY wanted TO %L (FORMAT csv, HEADER)', path_of('a.csv')) \gexec
CREATE PROCEDURE reload(name text, options text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE got;
	CALL load_into('got', name, options);
END $$;

SELECT format('CALL shell(%L)', command || ' > ' || name), format('CALL reload(%L, %L)', name, options),
	   format($$SELECT bag_eq('TABLE got', 'TABLE wanted', %L)$$, 'reads ' || concat_ws(' with ', name, options))
FROM (VALUES ('a.csv.gz', 'gzip < a.csv', NULL), ('A.CSV.GZ', 'gzip < a.csv', 'workers => 2'),
			 ('a.csv.zst', 'zstd < a.csv', 'workers => 2, chunk_size => 77'),
			 ('members.gz', '(head -c 99999 a.csv | gzip; gzip < /dev/null; tail -c +100000 a.csv | gzip)', NULL),
			 ('frames.zst', '(head -c 99999 a.csv | zstd; tail -c +100000 a.csv | zstd)', NULL),
			 ('totals.gz', '(cat a.csv; echo Total; echo) | gzip', 'skip_last_lines => 1, workers => 2'),
			 ('plain.gz', 'cat a.csv', $$compression => 'none'$$),
			 ('utf16', 'iconv -f UTF-8 -t UTF-16 a.csv', $$encoding => 'UTF-16', workers => 2$$),
			 ('utf16be.gz', 'iconv -f UTF-8 -t UTF-16BE a.csv | gzip', $$encoding => 'utf-16be'$$),
			 ('utf32', 'iconv -f UTF-8 -t UTF-32 a.csv', $$encoding => 'UTF-32'$$),
			 ('ansi', 'iconv -f UTF-8 -t CP1252 a.csv', $$encoding => 'cp1252'$$),
			 ('dos', 'iconv -f UTF-8 -t CP858 a.csv', $$encoding => 'cp858'$$)) AS files (name, command, options) \gexec

-- The columns are given, so that it is the step which meets the damage.
SELECT format('CALL shell(%L)', command), format('CALL reload(%L, %L)', name, $$columns => 'id, v', skip_limit => 1000000$$),
	   format($$SELECT alike(outcome() || ', rows: ' || (SELECT count(*) FROM got), %L, %L)$$,
			  '22P04 ' || message || ', rows: 0', name || ' fails the step before any row is loaded')
FROM (VALUES ('cut.gz', 'head -c 200000 a.csv.gz > cut.gz', 'compressed file "cut.gz" is cut off'),
			 ('short.gz', 'head -c -1 a.csv.gz > short.gz', 'compressed file "short.gz" is cut off'),
			 ('empty.gz', 'touch empty.gz', 'compressed file "empty.gz" is cut off'),
			 ('cut.zst', 'head -c -2 a.csv.zst > cut.zst', 'compressed file "cut.zst" is cut off'),
			 ('sum.gz', '(head -c -8 a.csv.gz; printf 1234; tail -c 4 a.csv.gz) > sum.gz', 'could not decompress % as gzip: %'),
			 ('sum.zst', '(head -c -4 a.csv.zst; printf 1234) > sum.zst', 'could not decompress % as zstd: %'),
			 ('tail.gz', 'cat a.csv.gz a.csv > tail.gz', 'could not decompress % as gzip: %'),
			 ('text.gz', 'cp a.csv text.gz', 'could not decompress % as gzip: %'),
			 ('unnamed', 'cp a.csv.zst unnamed', 'file "unnamed" is compressed with zstd')) AS files (name, command, message) \gexec
CALL shell('cp a.csv.gz cut.gz');
CALL reload('cut.gz');
SELECT bag_eq('TABLE got', 'TABLE wanted', 'the whole file then loads');

CALL shell($$(echo id,v; printf 1,; head -c 30000000 /dev/zero | tr '\0' a) | zstd > bomb.zst$$);
CALL reload('bomb.zst', 'max_record_bytes => 100000, skip_limit => 9');
SELECT is(outcome(), '54000 record at line 2 of file "bomb.zst" is longer than 100000 bytes', 'a record''s limit holds after decompression');

CALL shell($$sed -E 's/^(7|19999),/x\1,/' a.csv | gzip > dirty.gz$$);
CALL reload('dirty.gz', 'skip_limit => 2');
SELECT results_eq('SELECT line_number, raw_line FROM last_skips ORDER BY 1',
	$$SELECT 2::bigint * id, format('x%s,"%s"', id, v) FROM wanted WHERE id IN (7, 19999)$$, 'a bad line in an archive has its number and text');
CALL put_bytes('in', '\xfffe 6100 0a00 3dd8 6200 0a00 3dd800de 0a00 63');
CALL load(NULL, stride.csv_reader(:'in', 'v text', header => false, encoding => 'UTF-16'));
SELECT is(outcome(), '(a) (😀) [2: invalid byte sequence for encoding "UTF-16"] [4: invalid byte sequence for encoding "UTF-16"]',
	'half a character costs only its line');

-- Writing
SELECT format($$CALL run(stride.chunk('s', stride.cursor_reader('TABLE wanted'), stride.csv_writer(%L%s), chunk_size => 3000))$$,
			  path_of(name), ', ' || options),
	   format('CALL shell(%L)', command || ' > back'),
	   format($$SELECT is(md5(content('back')), md5(content('a.csv')), %L)$$, 'writes ' || name)
FROM (VALUES ('out.csv.gz', NULL, 'gzip -dc out.csv.gz'), ('out.csv.zst', NULL, 'zstd -dc out.csv.zst'),
			 ('out16.gz', $$encoding => 'UTF-16'$$, 'gzip -dc out16.gz | iconv -f UTF-16 -t UTF-8'),
			 ('out16le', $$encoding => 'UTF-16LE', bom => true$$, 'iconv -f UTF-16 -t UTF-8 out16le'),
			 ('out858', $$encoding => 'cp858'$$, 'iconv -f CP858 -t UTF-8 out858')) AS files (name, options, command) \gexec
CALL run(stride.chunk('s', stride.cursor_reader('SELECT 1 WHERE false'), stride.jsonl_writer(path_of('none.jsonl.gz'))));
SELECT lives_ok($$CALL shell('gzip -t none.jsonl.gz')$$, 'no items make a sound archive');
CALL run(stride.chunk('s', stride.cursor_reader('VALUES (1), (2)'), stride.csv_writer(path_of('n.csv.gz'), items_per_file => 1)));
SELECT is(listing('^n\.'), 'n.00001.csv.gz n.00002.csv.gz', 'a number goes before both suffixes');
CALL run(stride.chunk('s', stride.cursor_reader($$SELECT unnest('{a,€,b}'::text[]) AS t$$),
	stride.csv_writer(path_of('850'), encoding => 'cp850'), skip_limit => 1));
SELECT is(content('850') || (SELECT item FROM last_skips), E't\na\nb\n{"t": "€"}', 'an item that the encoding lacks is a skip');

SELECT * FROM finish();
