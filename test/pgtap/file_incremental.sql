-- incremental => true on the readers of files.
\i lib/files.sql
SELECT no_plan();

CALL shell('mkdir a b');
CREATE PROCEDURE define(pattern text DEFAULT '*.csv', min_age interval DEFAULT '0', workers int DEFAULT 1) LANGUAGE sql AS $$
	SELECT stride.define_job('inbox', params => 'tenant text, note text DEFAULT NULL', steps => ARRAY[stride.chunk('load',
		stride.csv_reader(path_of('{tenant}/' || pattern), 'id int', incremental => true, min_age => min_age), into_loaded(),
		chunk_size => 2, workers => workers)])
$$;
CREATE PROCEDURE tick(params jsonb DEFAULT '{}', keeps_rows boolean DEFAULT false) LANGUAGE plpgsql AS $$
DECLARE
	execution bigint;
BEGIN
	IF NOT keeps_rows THEN
		TRUNCATE loaded;
	END IF;
	execution := stride.start_next('inbox', '{"tenant": "a"}' || params, again => true);
	COMMIT;
	PERFORM final_status(execution);
END $$;
SET client_min_messages = warning;

CALL define();
CALL tick();
SELECT is(outcome(), '', 'an empty directory is no error');
CALL put('a/m.csv', E'id\n1\n2\n3\n');
CALL put('a/empty.csv', '');
CALL put('b/m.csv', E'id\n100\n');
CALL tick();
SELECT is(outcome(), '(1) (2) (3)', 'a file is loaded');
CALL tick();
SELECT is(outcome(), '', 'once');
CALL put('a/a.csv', E'id\n4\n');
CALL put('a/z.csv', E'id\n5\n');
CALL tick('{"note": "x"}');
SELECT is(outcome(), '(4) (5)', 'new ones are, wherever their names sort, and whatever the parameters that the reader does not use');
CALL tick('{"tenant": "b"}');
SELECT is(outcome(), '(100)', 'each value of those that it uses has its own files');

SELECT stride.purge('0') \gset
CALL shell('gzip < a/z.csv > a/z.csv.gz && cp -r a copy && rm -r a && mv copy a');
CALL define('*.csv*');
CALL tick();
SELECT is(outcome(), '(5)', 'what was loaded outlives a purge, a redefinition and a copy of the directory');

CALL define('.//*.csv*');
CALL tick();
SELECT is(outcome(), '', 'and another spelling of the directory');
CALL define('*.csv*{note}');
CALL tick('{"note": ""}');
SELECT is(outcome(), '', 'and another parameter in the path');
CALL define('*.csv*');

CALL shell('cp -p a/m.csv m && tr 2 7 < m > a/m.csv && touch -r m a/m.csv');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/m.csv" has changed since it was loaded', 'a change that keeps the size and the time is noticed');
CALL shell('cp m a/m.csv');

CALL shell('cp a/m.csv m && echo 9 >> a/m.csv');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/m.csv" has changed since it was loaded', 'a loaded file that has grown is named');
CALL put('a/m.csv', E'id\n1\n7\n3\n');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/m.csv" has changed since it was loaded', 'so is one of the same size');
CALL shell('rm a/m.csv');
CALL tick();
CALL shell('mv m a/m.csv');
CALL tick();
SELECT is(outcome(), '', 'a file may go, and is still known when it comes back');

-- Cut between two members, an archive is a sound and shorter one, which only its growth gives away.
CALL shell('(echo id; echo 6) | gzip > a/two.csv.gz');
CALL tick();
CALL shell('echo 7 | gzip >> a/two.csv.gz');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/two.csv.gz" has changed since it was loaded', 'an archive that gains a member is refused too');
CALL shell('rm a/two.csv.gz');

CALL put('a/n1.csv', E'id\n10\n');
CALL put('a/n2.csv', E'id\n11\n12\n13\nbad\n15\n');
CALL tick();
SELECT is((SELECT string_agg(item, ' ' ORDER BY n) FROM loaded), '(10) (11) (12) (13)', 'a run fails within a file');
SELECT stride.abandon_job(id) FROM last_run \gset
CALL put('a/n2.csv', E'id\n11\n99\n13\n14\n15\n');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/n2.csv" has changed since the step began', 'the next instance refuses a change to what was loaded');
CALL put('a/n2.csv', E'id\n11\n12\n13\n14\n15\n');
CALL tick();
SELECT is(outcome(), '(14) (15)', 'and takes over where the abandoned one ended');

CALL put('a/o.csv', E'id\n20\n21\nbad\n');
CALL tick('{"note": "first"}');
CALL put('a/o.csv', E'id\n20\n21\n22\n');
CALL tick('{"note": "second"}', keeps_rows => true);
CALL tick('{"note": "first"}', keeps_rows => true);
SELECT is(outcome(), '(20) (21) (22)', 'a restart leaves out what another instance has loaded meanwhile');

-- One file under several names
CALL put('a/p1.csv', E'id\n25\n');
CALL shell('ln -s p1.csv a/latest.csv && ln a/p1.csv a/p1_too.csv');
CALL tick();
SELECT is(outcome(), '(25)', 'a file that links lead to is loaded once');
CALL put('a/p2.csv', E'id\n26\n');
CALL shell('ln -sf p2.csv a/latest.csv && rm a/p1_too.csv');
CALL tick();
SELECT is(outcome(), '(26)', 'also when a link moves on to the next');
CALL shell('rm a/latest.csv');

SELECT identity IS NOT NULL AS knows_renames FROM stride.loaded_file WHERE path[1] LIKE '%/p2.csv' \gset
CALL shell(format('test $(stat -c %%W a/p2.csv) %s 0', CASE WHEN :'knows_renames' THEN '-ne' ELSE '-eq' END));
\if :knows_renames
SELECT sum(files) AS files FROM stride.marks \gset
CALL shell('mv a/p1.csv a/p1.done.csv');
CALL tick();
SELECT is(outcome(), '', 'a renamed file is not loaded again');
SELECT is(sum(files), :files::numeric, 'nor counted again') FROM stride.marks;
CALL shell('mv a/p1.done.csv a/p1.old.csv && echo 27 >> a/p1.old.csv');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/p1.old.csv" has changed since it was loaded', 'and is named if it has changed too');
CALL shell('rm a/p1.old.csv && cp -p a/p2.csv a/p3.csv');
CALL tick();
SELECT is(outcome(), '(26)', 'a copy is a new file, even where it takes the inode of a loaded one');
CALL put('a/q.csv', E'id\n27\n28\nbad\n');
CALL tick();
SELECT stride.abandon_job(id) FROM last_run \gset
CALL shell('mv a/q.csv a/q.fixed.csv && printf "id\n27\n28\n29\n" > a/q.fixed.csv');
CALL tick(keeps_rows => true);
SELECT is(outcome(), '(27) (28) (29)', 'a half loaded file is taken up under its new name');
\endif

-- Files that are still being written
CALL put('a/young.csv', E'id\n30\n');
CALL define('*.csv*', '1 hour');
CALL tick();
SELECT is(outcome(), '', 'a file that changed within min_age is left');
CALL define('*.csv*', NULL);
CALL shell('touch a/young.csv');
CALL tick();
SELECT is(outcome(), '(30)', 'by default a run waits the moment that shows it complete');

CALL define();
CALL put('a/resent.csv', E'id\n1\n2\nbad\n');
CALL tick();
CALL define(min_age => '1 hour');
CALL put('a/resent.csv', E'id\n1\n2\n12');
CALL tick(keeps_rows => true);
SELECT is(outcome(), 'ST010 file "a/resent.csv" may still be being written', 'a restart does not load half of a corrected file');
CALL define();
CALL put('a/resent.csv', E'id\n1\n2\n1234\n');
CALL tick(keeps_rows => true);
SELECT is(outcome(), '(1) (2) (1234)', 'but goes on once it is complete');

CALL shell('mkfifo go done; (exec 3> a/slow.csv; printf "id\n4" >&3; echo > done; timeout 300 cat go; echo 0 >&3; exec 3>&-; timeout 300 tee done) '
	'< /dev/null > /dev/null 2>&1 & read _ < done');
CALL tick();
SELECT CASE WHEN version() ~ 'linux' THEN is(outcome(), '', 'a file that a writer has open is left, however long it pauses') ELSE skip(1) END;
CALL shell('echo > go; cat done');
CALL tick();
SELECT CASE WHEN version() ~ 'linux' THEN is(outcome(), '(40)', 'and loaded whole once it is closed') ELSE skip(1) END;

-- Two instances at once, each with two workers
SELECT format('COPY (SELECT generate_series(%s, %s) AS id) TO %L (FORMAT csv, HEADER)', i * 10000 + 1, i * 10000 + 10000, path_of('b/' || i || '.csv'))
FROM generate_series(10, 13) i \gexec
SELECT stride.define_job('inbox', params => 'tenant text, note text DEFAULT NULL', steps => ARRAY[stride.chunk('load',
	stride.csv_reader(path_of('{tenant}/*.csv'), 'id int', incremental => true, min_age => '0'), into_loaded(),
	chunk_size => 500, workers => 2, retry_limit => 1000, backoff => '1 ms')]) \gset
TRUNCATE loaded;
SELECT stride.start_job('inbox', '{"tenant": "b", "note": "1"}') AS one, stride.start_job('inbox', '{"tenant": "b", "note": "2"}') AS two \gset
SELECT is(final_status(:one) || final_status(:two), 'COMPLETEDCOMPLETED', 'two instances run at once');
SELECT is(count(*) || '/' || count(DISTINCT item), '40000/40000', 'and load each line once') FROM loaded;

CREATE TABLE got (id int);
CALL load_into('got', 'a/?.csv', $$incremental => true, min_age => '0'$$);
SELECT stride.purge('0') \gset
CALL load_into('got', 'a/?.csv', $$incremental => true, min_age => '0'$$);
SELECT is(outcome('got'), '(1) (2) (3) (4) (5) (20) (21) (22)', 'a one-off load remembers its files too, past a purge');

TRUNCATE got;
CALL load_into('got', 'a/a.csv', $$incremental => true, min_age => '0', name => 'named'$$);
CALL load_into('got', 'a/[az].csv', $$incremental => true, min_age => '0', name => 'named'$$);
SELECT is(outcome('got'), '(4) (5)', 'and under a name, past a new pattern');

CALL shell('gzip < a/a.csv | head -c 12 > a/half.gz');
CALL load_into('got', 'a/half*', $$incremental => true, min_age => '1 hour'$$);
SELECT is(outcome(), '', 'and does not take its columns from a file that is still being written');

SELECT lo_from_bytea(0, E'id\n1\n') AS object \gset
CALL load_into('got', 'lo:' || :object, 'incremental => true');
SELECT lo_put(:object, 3, '2') \gset
CALL load_into('got', 'lo:' || :object, 'incremental => true');
SELECT matches(outcome(), 'has changed since it was loaded', 'a large object may not change either');

SELECT stride.drop_job('inbox') \gset
SELECT is((SELECT count(DISTINCT job_id) FROM stride.loaded_file), 3::bigint, 'what was loaded goes with its job');

-- The other formats
SELECT stride.define_job('inbox', params => 'tenant text', steps => ARRAY[stride.chunk('load',
	stride.jsonl_reader(path_of('{tenant}/*.jsonl'), 'id int', incremental => true, min_age => '0'),
	into_loaded(), chunk_size => 2)]) \gset
CALL put('a/m.jsonl', E'{"id": 1}\n{"id": 2}\n{"id": 3}\n');
CALL tick();
CALL tick(keeps_rows => true);
SELECT is(outcome(), '(1) (2) (3)', 'JSON Lines: a file is loaded once');
CALL put('a/a.jsonl', E'{"id": 4}\n{"id": 5}\n{"id": "x"}\n');
CALL tick();
SELECT stride.abandon_job(id) FROM last_run \gset
CALL put('a/a.jsonl', E'{"id": 4}\n{"id": 5}\n{"id": 6}\n');
CALL tick();
SELECT is(outcome(), '(6)', 'JSON Lines: a new one that sorts first is taken up where an abandoned run ended');
CALL put('a/m.jsonl', E'{"id": 1}\n{"id": 7}\n{"id": 3}\n');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/m.jsonl" has changed since it was loaded', 'JSON Lines: a changed one is named');
SELECT stride.drop_job('inbox') \gset

SELECT stride.define_job('inbox', params => 'tenant text', steps => ARRAY[stride.chunk('load',
	stride.fixed_width_reader(path_of('{tenant}/*.txt'), 'id int', '{2}', incremental => true, min_age => '0'),
	into_loaded(), chunk_size => 2)]) \gset
CALL put('a/m.txt', E' 1\n 2\n 3\n');
CALL tick();
CALL tick(keeps_rows => true);
SELECT is(outcome(), '(1) (2) (3)', 'fixed width: a file is loaded once');
CALL put('a/a.txt', E' 4\n 5\n x\n');
CALL tick();
SELECT stride.abandon_job(id) FROM last_run \gset
CALL put('a/a.txt', E' 4\n 5\n 6\n');
CALL tick();
SELECT is(outcome(), '(6)', 'fixed width: a new one that sorts first is taken up where an abandoned run ended');
CALL put('a/m.txt', E' 1\n 7\n 3\n');
CALL tick();
SELECT is(outcome(), 'ST010 file "a/m.txt" has changed since it was loaded', 'fixed width: a changed one is named');
SELECT stride.drop_job('inbox') \gset

SELECT * FROM finish();
