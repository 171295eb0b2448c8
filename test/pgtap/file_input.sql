-- Which files are read, by whom, by how many workers, and from where on a restart.
\i lib/files.sql
SELECT no_plan();

CALL shell('mkdir glob glob/dir.csv');
CALL put('glob/b.csv', E'name;id\nc;3\nd;x\n');
CALL put('glob/a.csv', E'id,name\n1,a\n2,b');
CALL put('glob/empty.csv', '');
CALL put('glob/.hidden.csv', E'id,name\n9,z\n');
CALL load(NULL, stride.csv_reader(path_of('glob/*.csv'), 'id int, name text'));
SELECT is(outcome(), '(1,a) (2,b) (3,c) [3: invalid input syntax for type integer: "x"]',
	'a glob reads its files in order, each by its own header');
SELECT is((SELECT file FROM last_skips), path_of('glob/b.csv'), 'a skip names its own file');

CALL load(NULL, stride.csv_reader(path_of('none*'), 'id int'));
SELECT is(outcome(), '58P01 no file matches "none*"', 'no match is an error');
CALL load(NULL, stride.csv_reader(path_of('none'), 'id int', missing_ok => true));
SELECT is(outcome(), '', 'unless it is expected');
CALL shell('mkfifo pipe');
CALL load(NULL, stride.csv_reader(path_of('pipe'), 'id int'));
SELECT is(outcome(), '42809 "pipe" is not a regular file', 'a pipe is refused, not waited for');
CALL shell($$printf 'id\n1\n' > "$(printf 'glob/Gr\374n.txt')"$$);
CALL load(NULL, stride.csv_reader(path_of('glob/*.txt'), 'id int'));
SELECT is(outcome(), '22021 name of file "glob/Gr\xfcn.txt" is not valid in encoding "UTF8"', 'a name that is not text is not stored');

-- Parameters
SELECT stride.define_job('named', params => 'name text', steps => ARRAY[
	stride.chunk('load', stride.csv_reader(path_of('glob/{name}.csv'), 'id int'), into_loaded())]);
TRUNCATE loaded;
CALL launch('named', '{"name": "a"}');
SELECT is(outcome(), '(1) (2)', 'a path takes a parameter');
CALL launch('named', '{"name": "../glob/a"}');
SELECT is(outcome(), '22023 path "glob/../glob/a.csv" climbs out of its directory', 'which cannot climb');
CALL launch('named', '{"name": "*"}');
SELECT is(outcome(), '58P01 no file matches "glob/*.csv"', 'nor be a wildcard');
SELECT stride.define_job('whole', params => 'path text', steps => ARRAY[
	stride.chunk('load', stride.csv_reader('{path}', 'id int'), into_loaded())]);
TRUNCATE loaded;
CALL launch('whole', jsonb_build_object('path', path_of('glob/../glob/[a].csv')));
SELECT is(outcome(), '(1) (2)', 'unless it is the whole path');
CALL launch('whole', '{"path": "a.csv"}');
SELECT is(outcome(), '42602 path "a.csv" is not absolute', 'a relative path is refused');

-- Privileges
CREATE ROLE file_clerk LOGIN;
SET ROLE file_clerk;
SELECT stride.define_job('clerk', ARRAY[stride.chunk('copy',
	stride.csv_reader(path_of('glob/a.csv'), 'id int'), stride.csv_writer(path_of('clerk.csv')))]);
RESET ROLE;
CALL launch('clerk');
SELECT is(outcome(), '42501 permission denied to read a file on the server', 'reading needs the owner''s privilege');
GRANT pg_read_server_files TO file_clerk;
CALL launch('clerk');
SELECT is(outcome(), '42501 permission denied to write a file on the server', 'writing needs another');
SELECT is(listing('clerk'), NULL, 'and nothing is created without it');
GRANT pg_write_server_files TO file_clerk;
CALL launch('clerk');
SELECT is(content('clerk.csv'), E'id\n1\n2\n', 'with both, the job runs');

-- Restarts
CREATE TABLE obstacle (id int);
CREATE PROCEDURE fail_at(job text, path text, id int) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE loaded, obstacle;
	INSERT INTO obstacle VALUES (id);
	PERFORM stride.define_job(job, ARRAY[stride.chunk('load', stride.csv_reader(path_of(path), 'id int'), into_loaded(),
		processor => 'SELECT item.id / (SELECT (count(*) = 0)::int FROM obstacle o WHERE o.id = item.id) AS id',
		chunk_size => 2)]);
	CALL launch(job);
	DELETE FROM obstacle;
END $$;

CALL put('part1', E'title,,\nid\n1\n2\n3\n');
CALL put('part2', E'id\n4\n5\n6\n');
CALL fail_at('resumed', 'part?', 5);
SELECT is((SELECT count(*) FROM loaded), 4::bigint, 'a step fails half way through its second file');
CALL put('part0', E'id\n0\n');
CALL put('part3', E'id\n7\n');
CALL shell('rm part1');
CALL launch('resumed');
SELECT is(outcome(), '(1) (2) (3) (4) (5) (6)', 'the restart goes on from there, with the files that it began with');

CALL put('changing', E'id\n1\n2\n3\n4\n');
CALL fail_at('changed', 'changing', 3);
CALL shell('cp -p changing original');
CALL put('changing', E'id\n1\n7\n3\n4\n');
CALL shell('touch -r original changing');
CALL launch('changed');
SELECT is(outcome(), 'ST010 file "changing" has changed since the step began', 'a file changed before the checkpoint is refused, even with the same size and time');
CALL shell('mv original changing');
CALL launch('changed');
SELECT is(outcome(), '(1) (2) (3) (4)', 'the file put back is accepted');

CALL fail_at('moved', 'changing', 3);
SELECT stride.define_job('moved', ARRAY[stride.chunk('load', stride.csv_reader(path_of('part2'), 'id int'), into_loaded())]);
CALL launch('moved');
SELECT is(outcome(), 'ST010 cannot resume the step from its checkpoint', 'another path is refused');

CALL put('mended', E'id\nx\n2\n');
CALL fail_at('mended', 'mended', 0);
CALL put('mended', E'id\n1\n2\n');
CALL launch('mended');
SELECT is(outcome(), '(1) (2)', 'a file may be mended while nothing of it has been loaded');
CALL put('batch1', E'id\nx\n');
CALL put('batch2', E'id\n2\n');
CALL fail_at('removed', 'batch?', 0);
CALL shell('rm batch1');
CALL launch('removed');
SELECT is(outcome(), '(2)', 'or taken away');

CALL put('groups', E'k,n\na,1\na,2\na,3\nb,4\nc,5\nc,6\n');
CALL run(stride.chunk('load', stride.csv_reader(path_of('groups'), 'k text, n int'),
	stride.sql_writer('INSERT INTO loaded (item) SELECT k || sum(n) FROM items GROUP BY k ORDER BY k'),
	group_by => 'item.k', chunk_size => 2));
SELECT is(outcome(), 'a6 b4 c11', 'a chunk may end before all that was read');
CALL put('groups', E'k\na\na\n"a\n');
CALL run(stride.chunk('load', stride.csv_reader(path_of('groups'), 'k text'), into_loaded(), group_by => 'item.k'));
SELECT alike(outcome() || (SELECT count(*) FROM loaded), '22P04 unclosed quote %0', 'a group that a fault cuts short is not written');

-- One file and several workers.  The quoted lines look like records.
CREATE TABLE wanted AS SELECT i AS id, repeat(format(E'\n%s,"x"', -i), i % 5) AS note FROM generate_series(1, 20000) i;
CREATE TABLE got (LIKE wanted);
SELECT format($$COPY (SELECT CASE WHEN id %% 5000 = 0 THEN 'bad' ELSE id::text END AS id, note FROM wanted)
				TO %L (FORMAT csv, HEADER)$$, path_of('big.csv')) \gexec
CALL run(stride.chunk('load', stride.csv_reader(path_of('big.csv'), 'id int, note text'), stride.table_writer('got'),
	workers => 2, skip_limit => 4));
SELECT cmp_ok((SELECT count(*) FROM stride.partition_executions
			   WHERE step_execution_id = (SELECT max(id) FROM stride.step_executions)), '>', 4::bigint, 'the file is cut into parts');
SELECT bag_eq('TABLE got', 'SELECT * FROM wanted WHERE id % 5000 <> 0', 'never inside quotes');
SELECT results_eq('SELECT line_number FROM last_skips ORDER BY 1', 'SELECT 15000::bigint * i + 1 FROM generate_series(1, 4) i',
	'and line numbers are those of the whole file');

SELECT * FROM finish();
