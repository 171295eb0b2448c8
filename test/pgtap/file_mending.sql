-- Correcting a file or a skipped item, and what an abandoned export leaves.
\i lib/files.sql
SELECT no_plan();

CREATE TABLE got (id int, v text);
CREATE FUNCTION source_text(bad int) RETURNS text
RETURN (SELECT E'id,v\n' || string_agg(format(E'%s,"%s"\n', CASE WHEN i = bad THEN 'bad' ELSE i::text END, md5(i::text)), '')
		FROM generate_series(1, 20000) i);
CREATE PROCEDURE fail_in(name text, bad int, options text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE got;
	CALL put('source', source_text(bad));
	CALL shell(CASE WHEN name LIKE '%.gz' THEN 'gzip < source > ' ELSE 'cp source ' END || name);
	CALL load_into('got', name, concat_ws(', ', 'chunk_size => 100', options));
END $$;
CREATE FUNCTION tally() RETURNS text
RETURN (SELECT CASE WHEN status::text = 'COMPLETED' THEN (SELECT count(*) || '/' || count(DISTINCT id) FROM got) ELSE outcome() END FROM last_run);

SELECT format('CALL fail_in(%L, %s, %L)', name, bad, options),
	   format('CALL shell(%L)', format('sed %s source | %s > %s', quote_literal(edit), CASE WHEN name LIKE '%.gz' THEN 'gzip' ELSE 'cat' END, name)),
	   format('CALL load_into(%L, %L, %L)', 'got', name, options), format('SELECT is(tally(), %L, %L)', result, what)
FROM (VALUES ('fixed', 10050, NULL, 's/^bad/10050/', '20000/20000', 'a file corrected past the checkpoint is accepted'),
			 ('shorter', 10050, NULL, '/^bad/d', '19999/19999', 'also without the bad line'),
			 ('fixed.gz', 10050, NULL, 's/^bad/10050/', '20000/20000', 'or compressed anew'),
			 ('shared', 10050, 'workers => 2', 's/^bad/10050/', '20000/20000', 'or when it was cut up for workers'),
			 ('shared.gz', 19990, 'workers => 2', '/^bad/d', '19999/19999', 'or both'),
			 ('early', 10050, NULL, 's/^bad/10050/; s/^9000,/9001,/', 'ST010 file "early" has changed since the step began',
			  'one changed before the checkpoint is refused'),
			 ('header', 10050, NULL, 's/^bad/10050/; 1s/.*/v,id/', 'ST010 file "header" has changed since the step began', 'even in its header'),
			 ('other', 19990, 'workers => 2', 's/^bad/19990/; s/^5,/6,/', 'ST010 file "other" has changed since the step began',
			  'or in a part that is complete')) AS cases (name, bad, options, edit, result, what) \gexec

CALL fail_in('twice', 10050);
CALL shell($$sed -i 's/^bad/10050/; s/^15050,/worse,/' twice$$);
CALL load_into('got', 'twice', 'chunk_size => 100');
CALL shell('cp source twice');
CALL load_into('got', 'twice');
SELECT is(tally(), 'ST010 file "twice" has changed since the step began', 'the original is refused once a correction has been read');

CALL fail_in('object', 10050);
SELECT lo_import(path_of('source')) AS object \gset
TRUNCATE got;
CALL load_into('got', 'lo:' || :object, 'chunk_size => 100');
SELECT lo_put(:object, position('bad,' IN content('source')) - 1, '-42') \gset
CALL load_into('got', 'lo:' || :object);
SELECT is(tally(), '20000/20000', 'a large object may be corrected too');

-- amend_skipped and dismiss_skipped
CREATE PROCEDURE replay(execution bigint) LANGUAGE plpgsql AS $$
DECLARE
	id bigint := stride.replay_skipped(execution);
BEGIN
	COMMIT;
	PERFORM final_status(id);
END $$;
CREATE TABLE stock (id int, qty int CHECK (qty > 0), tags text[], line int);
CALL put_bytes('stock.csv', 'qty;id;tags\0121;1;\012x;2;\012-3;3;\012\351;4;\012y;5;\012z;6;\012-7;7;\012');
CALL load_into('stock', 'stock.csv', $$skip_limit => 9, line_column => 'line'$$);
SELECT id AS run FROM last_run \gset
CREATE VIEW skips AS SELECT * FROM stride.skipped_items WHERE job_execution_id = :run;
CREATE FUNCTION skip_at(line int) RETURNS bigint RETURN (SELECT id FROM skips WHERE line_number = line);
SELECT stride.amend_skipped(skip_at(3), E'2;2;\n'), stride.amend_skipped(skip_at(4), item => '{"qty": 3}'),
	   stride.amend_skipped(skip_at(4), item => '{"tags": ["a"]}'), stride.amend_skipped(skip_at(5), raw_line => '4;4;'),
	   stride.dismiss_skipped(skip_at(6)), stride.amend_skipped(skip_at(7), item => '{"id": 6, "qty": 6, "tags": null, "line": 0}'),
	   stride.amend_skipped(skip_at(8), item => '{"qty": "many"}') \gset
CALL replay(:run);
SELECT is((SELECT string_agg(stock::text, ' ' ORDER BY id) FROM stock), '(1,1,,2) (2,2,,3) (3,3,{a},4) (4,4,,5) (6,6,,0)',
	'a replay takes the amended lines and columns');
SELECT is((SELECT string_agg(replay_outcome, ' ' ORDER BY line_number) FROM skips), 'processed processed processed dismissed processed failed',
	'and leaves out what was dismissed');
SELECT results_eq('SELECT raw_line, amended_line FROM skips WHERE line_number = 3', $$VALUES ('x;2;', '2;2;')$$, 'the line as read is kept');
SELECT throws_ok('SELECT stride.amend_skipped(skip_at(3), ''1;1;'')', '55000', NULL, 'a replayed item cannot be amended');
SELECT throws_ok('SELECT stride.dismiss_skipped(skip_at(3))', '55000', NULL, 'nor dismissed');
SELECT throws_ok($$SELECT stride.amend_skipped(skip_at(8), item => '{"qyt": 1}')$$, '42703', NULL, 'a column must be the item''s');
SELECT throws_ok('SELECT stride.amend_skipped(skip_at(8))', '22004', NULL, 'something must be given');
SELECT throws_ok('SELECT stride.dismiss_skipped(-1)', '42704');
CREATE ROLE mending_stranger;
SELECT skip_at(8) AS open_skip \gset
SET ROLE mending_stranger;
SELECT throws_ok(format('SELECT stride.amend_skipped(%s, ''1;1;'')', :open_skip), '42501', NULL, 'only the owner may amend');
SELECT throws_ok(format('SELECT stride.dismiss_skipped(%s)', :open_skip), '42501', NULL, 'or dismiss');
RESET ROLE;
SELECT stride.amend_skipped(skip_at(6), '5;5;') \gset
CALL replay(:run);
SELECT is((SELECT qty FROM stock WHERE id = 5), 5, 'an amendment opens a dismissed item again');

CREATE TABLE source (id int PRIMARY KEY, qty int, tags text[]);
INSERT INTO source VALUES (20, 0, '{old}');
CALL run(stride.chunk('copy', stride.paging_reader('TABLE source', 'id'), stride.table_writer('stock'), skip_limit => 1));
SELECT throws_ok($$SELECT stride.amend_skipped(id, 'x') FROM last_skips$$, '22023', NULL, 'a row has no line to amend');
SELECT job_execution_id AS run, stride.amend_skipped(id, item => item || '{"qty": 9}') FROM last_skips \gset
UPDATE source SET tags = '{new}';
CALL replay(:run);
SELECT is((SELECT stock::text FROM stock WHERE id = 20), '(20,9,{new},)', 'a row is read again, and only what was corrected is replaced');

-- Abandoning a step that archives and deletes
CREATE TABLE event (id int PRIMARY KEY);
CREATE TABLE pinned (id int REFERENCES event);
CREATE PROCEDURE fail_archiving(job text, writer jsonb, at int) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE event, pinned;
	INSERT INTO event SELECT generate_series(1, 9);
	INSERT INTO pinned VALUES (at);
	PERFORM stride.define_job(job, ARRAY[stride.chunk('archive', stride.paging_reader('TABLE event', 'id'),
		stride.composite_writer(writer, stride.sql_writer('DELETE FROM event e USING items i WHERE e.id = i.id')), chunk_size => 4)]);
	CALL launch(job);
END $$;
SET client_min_messages = warning;

CALL fail_archiving('one', stride.csv_writer(path_of('one.csv'), footer => 'end'), 8);
CALL shell('for f in .one.*; do echo uncommitted >> $f; done');
SELECT stride.abandon_job(id) FROM last_run \gset
SELECT matches(listing('one'), '^one\.abandoned-[0-9a-f]{8}\.csv$', 'committed output gets a visible name');
SELECT is(content(listing('one')) || (SELECT min(id) FROM event), E'id\n1\n2\n3\n4\n5', 'and holds just the rows that were deleted');

CALL fail_archiving('dropped', stride.csv_writer(path_of('dropped.csv')), 8);
SELECT stride.define_job('dropped', ARRAY[stride.tasklet('s', 'SELECT')], params => 'n int') \gset
BEGIN;
SELECT stride.start_job('dropped', '{"n": 1}') AS queued \gset
SELECT throws_ok($$SELECT stride.drop_job('dropped')$$, '55006');
SELECT is(listing('^dropped'), NULL, 'a drop that is refused leaves the output hidden');
SELECT stride.stop_job(:queued) \gset
COMMIT;
SELECT stride.drop_job('dropped') \gset
SELECT is(content(listing('^dropped')), E'id\n1\n2\n3\n4\n', 'dropping the job keeps it too');

CALL fail_archiving('many', stride.jsonl_writer(path_of('many.jsonl.gz'), items_per_file => 3), 8);
SELECT matches(listing('many'), '\.many\.00003\.', 'a chunk that was undone has begun another file');
BEGIN;
SELECT stride.abandon_job(id) FROM last_run \gset
SELECT listing('many') AS abandoned \gset
ROLLBACK;
SELECT matches(:'abandoned'::text, '^many\.abandoned-\w+\.00001\.jsonl\.gz many\.abandoned-\w+\.00002\.jsonl\.gz$', 'which abandoning removes');
TRUNCATE pinned;
CALL put('many.00007.jsonl.gz', 'from an earlier run');
SELECT stride.define_job('many', ARRAY[stride.chunk('archive', stride.paging_reader('TABLE event', 'id'), stride.composite_writer(
	stride.jsonl_writer(path_of('many.jsonl.gz'), items_per_file => 3, overwrite => true),
	stride.sql_writer('DELETE FROM event e USING items i WHERE e.id = i.id')))]) \gset
CALL launch('many');
CALL shell('gzip -dc many.* | tr -dc 0-9 > ids');
SELECT is(listing('many') || ' ' || content('ids'), 'many.00001.jsonl.gz many.00002.jsonl.gz many.00003.jsonl.gz 123456789',
	'if that rolls back a restart goes on, and leaves no higher number, even past a gap');

CALL fail_archiving('none', stride.csv_writer(path_of('none.csv')), 1);
BEGIN;
SELECT stride.abandon_job(id) FROM last_run \gset
ROLLBACK;
SELECT is(listing('none'), NULL, 'a step that committed nothing leaves nothing');
TRUNCATE pinned;
CALL launch('none');
SELECT is(listing('none'), 'none.csv', 'and can still be restarted');

SELECT * FROM finish();
