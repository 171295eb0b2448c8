-- Bad items are skipped one by one, and named when they fail the step.
\ir ../lib/steps.sql
SELECT no_plan();

CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent SELECT generate_series(1, 100) EXCEPT VALUES (4);
CREATE TABLE target (id int);
CREATE TABLE audit (id int);
CREATE FUNCTION upto(n int) RETURNS jsonb LANGUAGE sql
RETURN stride.cursor_reader(format('SELECT id FROM generate_series(1, %s) id', n), 'id');
CREATE FUNCTION stored() RETURNS text LANGUAGE sql RETURN list('SELECT id FROM target ORDER BY id');
CREATE FUNCTION skipped() RETURNS text LANGUAGE sql
RETURN list($$SELECT concat_ws(' ', item -> 'id', phase, sqlstate) FROM skips ORDER BY item -> 'id'$$);
CREATE PROCEDURE new_target(columns text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('DROP TABLE target CASCADE; CREATE TABLE target (%s); TRUNCATE audit', columns);
END $$;
CREATE FUNCTION audited(id int, bad int[], code text DEFAULT 'P0001') RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO audit VALUES (id);
	IF id = ANY (bad) THEN
		RAISE 'no %', id USING errcode = code, detail = 'Why not.';
	END IF;
	RETURN id;
END $$;
CREATE FUNCTION refuse_four() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM audited(NEW.id, ''{4}''); RETURN NEW; END';
\set to_target 'stride.table_writer(''target'')'

CALL run(stride.chunk('s', upto(5), :to_target, chunk_size => 2));
SELECT is(outcome() || ' ' || commit_count || ' ' || rollback_count, 'COMPLETED read=5 write=5 3 0', 'five rows in three commits') FROM last_step;
CALL run(stride.chunk('s', upto(0), stride.sql_writer('SELECT audited(1, ''{1}'')'), skip_limit => 1));
SELECT is(outcome() || ' ' || commit_count, 'COMPLETED 0', 'empty input does not reach the writer') FROM last_step;
TRUNCATE target;
CALL run(stride.chunk('s', upto(5), :to_target, 'SELECT item.id WHERE item.id <> 4', chunk_size => 2, skip_limit => 2));
SELECT is(outcome() || ' ' || exit_code, 'COMPLETED read=5 write=4 filter=1 COMPLETED', 'a filtered item is no skip') FROM last_step;

-- Item 4 of 6 is bad in each of these ways.
CREATE TABLE way (name text, columns text, setup text, processor text, phase text, code text);
INSERT INTO way VALUES
	('an expression', 'id int', '', 'SELECT item.id + 0 / (item.id - 4) AS id', 'process', '22012'),
	('a function with effects', 'id int', '', 'SELECT audited(item.id, ''{4}'') AS id', 'process', 'P0001'),
	('a hash join', 'id int', '', 'SELECT g + 0 / (item.id - 4) AS id FROM generate_series(1, 500) g WHERE g = item.id', 'process', '22012'),
	('a cast', 'id int, t varchar(3)', '', 'SELECT item.id, CASE item.id WHEN 4 THEN ''long'' END AS t', 'write', '22001'),
	('NOT NULL', 'id int, n int NOT NULL', '', 'SELECT item.id, nullif(item.id, 4) AS n', 'write', '23502'),
	('CHECK', 'id int CHECK (id <> 4)', '', NULL, 'write', '23514'),
	('a generated column', 'id int, g int GENERATED ALWAYS AS (1 / (id - 4)) STORED', '', NULL, 'write', '22012'),
	('an index expression', 'id int', 'CREATE INDEX ON target ((1 / (id - 4)))', NULL, 'write', '22012'),
	('UNIQUE', 'id int, u int UNIQUE', '', 'SELECT item.id, CASE item.id WHEN 4 THEN 2 ELSE item.id END AS u', 'write', '23505'),
	('deferred UNIQUE', 'id int, u int UNIQUE INITIALLY DEFERRED', '', 'SELECT item.id, CASE item.id WHEN 4 THEN 2 ELSE item.id END AS u', 'write', '23505'),
	('a foreign key', 'id int REFERENCES parent', '', NULL, 'write', '23503'),
	('a deferred foreign key', 'id int REFERENCES parent INITIALLY DEFERRED', '', NULL, 'write', '23503'),
	('a BEFORE trigger', 'id int', 'CREATE TRIGGER t BEFORE INSERT ON target FOR EACH ROW EXECUTE FUNCTION refuse_four()', NULL, 'write', 'P0001'),
	('an AFTER trigger', 'id int', 'CREATE TRIGGER t AFTER INSERT ON target FOR EACH ROW EXECUTE FUNCTION refuse_four()', NULL, 'write', 'P0001'),
	('a deferred trigger', 'id int', 'CREATE CONSTRAINT TRIGGER t AFTER INSERT ON target INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse_four()', NULL, 'write', 'P0001'),
	('a missing partition', 'id int', 'DROP TABLE target; CREATE TABLE target (id int) PARTITION BY LIST (id);
		CREATE TABLE part PARTITION OF target FOR VALUES IN (1, 2, 3, 5, 6)', NULL, 'write', '23514');

CREATE TABLE result (turn serial, have text, want text, description text);
DO $$
DECLARE
	w way;
BEGIN
	FOR w IN TABLE way LOOP
		CALL new_target(w.columns);
		EXECUTE w.setup;
		CALL run(stride.chunk('s', upto(6), stride.table_writer('target'), w.processor, chunk_size => 10));
		INSERT INTO result (have, want, description)
		SELECT concat_ws('|', outcome(), stored(), list('TABLE audit'), substring(error_context FROM '(?n)^item (.*)')),
			   format('FAILED %s|||{"id": 4}', w.code), w.name || ' fails the chunk, and names the item' FROM last_job;
		CALL restart(stride.chunk('s', upto(6), stride.table_writer('target'), w.processor, chunk_size => 10, skip_limit => 1));
		INSERT INTO result (have, want, description)
		VALUES (concat_ws('|', outcome(), stored(), skipped(), list('SELECT id FROM audit ORDER BY id')),
				format('COMPLETED read=6 write=5 %1$s_skip=1|1,2,3,5,6|4 %1$s %2$s|%3$s', w.phase, w.code,
					   CASE w.code WHEN 'P0001' THEN '1,2,3,5,6' END), w.name || ' costs one item');
	END LOOP;
END $$;
SELECT is(have, want, description) FROM result ORDER BY turn;
SELECT is(exit_code, 'COMPLETED WITH SKIPS', 'skips show in the exit code') FROM last_job;

-- What a failure keeps.
CALL new_target('id int');
CALL run(stride.chunk('s', upto(6), :to_target, 'SELECT audited(item.id, ''{4}'') AS id', chunk_size => 2));
SELECT is(outcome() || ' ' || stored(), 'FAILED P0001 read=2 write=2 1,2', 'only committed work counts');
SELECT is((error_sqlstate, error_message, error_detail)::text, '(P0001,"no 4","Why not.")', 'the error is kept') FROM last_job;
SELECT matches(error_context, 'function audited.*item \{"id": 4\}.*keys \(3\) to \(4\).*step "s"', 'with its place') FROM last_job;
CALL restart(stride.chunk('s', upto(6), :to_target, chunk_size => 2));
SELECT is(outcome() || ' ' || stored(), 'COMPLETED read=4 write=4 1,2,3,4,5,6', 'a restart begins with the failed chunk');

-- The limit.
CALL new_target('id int CHECK (id NOT IN (2, 3, 5))');
CALL run(stride.chunk('s', upto(6), :to_target, chunk_size => 6, skip_limit => 2));
SELECT is(outcome() || ' ' || stored(), 'FAILED 23514 read=4 write=2 write_skip=2 1,4', 'one skip too many: the items before it commit');
SELECT matches(error_message || error_context, '^skip limit of 2 exceeded.*item \{"id": 5\}', 'and it is named') FROM last_job;
CALL restart();
SELECT is(outcome(), 'FAILED 23514', 'the limit spans restarts');
CALL restart(stride.chunk('s', upto(6), :to_target, skip_limit => 3));
SELECT is(outcome() || ' ' || skipped(), 'COMPLETED read=2 write=1 write_skip=1 2 write 23514,3 write 23514,5 write 23514',
		  'a limit of three allows three, each recorded once');
CALL new_target('id int CHECK (id <> 5)');
CALL run(stride.chunk('s', upto(6), :to_target, chunk_size => 3, skip => '{check_violation}'));
SELECT is(outcome(), 'FAILED 23514 read=4 write=4', 'skippable, with no limit');
ALTER TABLE target DROP CONSTRAINT target_id_check;
CALL restart();
SELECT is(outcome(), 'COMPLETED read=2 write=2', 'and the restart does the rest');

-- Read skips share the limit.
\set file :scratch '/skip.csv'
CREATE PROCEDURE load(path text, lines text[], skip_limit int) LANGUAGE plpgsql AS $$
BEGIN
	CALL new_target('id int CHECK (id <> 4)');
	EXECUTE format('COPY (SELECT unnest(%L::text[])) TO %L', lines, path);
	CALL run(stride.chunk('s', stride.csv_reader(path, 'id int', header => false), stride.table_writer('target'),
						  chunk_size => 2, skip_limit => skip_limit));
END $$;
CALL load(:'file', '{1,2,x,4,x,6}', 3);
SELECT is(outcome() || ' ' || stored(), 'COMPLETED read=4 write=3 read_skip=2 write_skip=1 1,2,6', 'unreadable lines are not counted as read');
CALL load(:'file', '{1,2,x,4,x,6}', 1);
SELECT is(outcome() || ' ' || stored(), 'FAILED 23514 read=2 write=2 read_skip=1 1,2', 'a write skip too many');
CALL load(:'file', '{1,x,x,4,x,6}', 3);
SELECT is(outcome() || ' ' || stored(), 'FAILED 22P02 read=2 write=1 read_skip=2 write_skip=1 1', 'a read skip too many');

-- Lists.
CREATE PROCEDURE fail_with(code text, skip text[], no_rollback text[] DEFAULT NULL, skip_limit int DEFAULT 9) LANGUAGE plpgsql AS $$
BEGIN
	CALL run(stride.chunk('s', upto(3), stride.table_writer('target'), format('SELECT audited(item.id, ''{2}'', %L) AS id', code),
						  skip_limit => skip_limit, skip => skip, no_rollback => no_rollback));
	INSERT INTO result (have) SELECT status FROM last_job;
END $$;
TRUNCATE result RESTART IDENTITY;
CREATE TABLE rule (turn serial, code text, skip text[], want text);
INSERT INTO rule (code, skip, want) VALUES
	('U0001', NULL, 'FAILED'), ('U0001', '{U0001}', 'COMPLETED'), ('22012', '{Division_By_Zero}', 'COMPLETED'),
	('22012', '{22}', 'COMPLETED'), ('22012', '{data_exception}', 'COMPLETED'), ('23505', '{22}', 'FAILED'),
	('22012', '{22,!22012}', 'FAILED'), ('22012', '{!22,22012}', 'COMPLETED'), ('23505', '{!22}', 'COMPLETED'),
	('U0001', '{others}', 'COMPLETED'), ('42P01', '{others}', 'FAILED'), ('42501', '{42501}', 'COMPLETED'),
	('53100', '{others,53100}', 'FAILED'), ('53200', '{out_of_memory}', 'FAILED'),
	('57014', '{others,57}', 'FAILED'), ('57P01', '{57P01}', 'FAILED');
SELECT format('CALL fail_with(%L, %L)', code, skip) FROM rule ORDER BY turn \gexec
SELECT is(have, rule.want, format('%s with skip => %L', code, skip)) FROM rule JOIN result USING (turn) ORDER BY turn;

CALL new_target('id int');
CALL fail_with('U0001', NULL, '{U0001}', 0);
SELECT is(concat_ws('|', outcome(), stored(), list('TABLE audit'), skipped()),
		  'COMPLETED read=3 write=2 process_skip=1|1,3|1,3|2 process U0001', 'no_rollback drops its item outside the limit');

-- Errors that belong to no item.
CALL run(stride.chunk('s', upto(5), stride.sql_writer('SELECT audited(0, ''{0}'')'), skip_limit => 9));
SELECT is(outcome() || skipped(), 'FAILED P0001', 'a writer that fails on an empty chunk');
SELECT doesnt_match(error_context, 'item \{', 'blames no item') FROM last_job;
CREATE FUNCTION look_up(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT x FROM nowhere); END';
CALL run(stride.chunk('s', upto(5), :to_target, 'SELECT look_up(item.id) AS id', skip_limit => 9, skip => '{others}'));
SELECT is(outcome() || skipped(), 'FAILED 42P01', 'a missing table');
CALL run(stride.chunk('s', upto(5), :to_target, 'SELECT item.id + 1 / 0 AS id', skip_limit => 9));
SELECT is(outcome() || skipped(), 'FAILED 22012', 'an error in a constant');

-- A skipped item leaves nothing behind.
CALL new_target('id int CHECK (id <> 21)');
CALL run(stride.chunk('s', upto(3), :to_target, 'SELECT item.id * 10 + g AS id FROM generate_series(0, 1) g', skip_limit => 1));
SELECT is(outcome() || ' ' || stored(), 'COMPLETED read=3 write=4 write_skip=1 10,11,30,31', 'none of its several results');
CALL new_target('id int CHECK (id NOT IN (2, 3))');
CALL run(stride.chunk('s', upto(4), stride.composite_writer(stride.table_writer('audit'), :to_target), skip_limit => 2));
SELECT is(list('TABLE audit') || ' ' || stored(), '1,4 1,4', 'nothing in an earlier writer');

-- Item 4 repeats the key of item 3, which is not stored after all.
CALL new_target('id int, u int UNIQUE');
ALTER TABLE audit ADD u int, ADD CONSTRAINT not_three CHECK (id <> 3);
CALL run(stride.chunk('s', upto(4), stride.composite_writer(:to_target, stride.table_writer('audit')),
					  'SELECT item.id, (item.id + 1) / 2 AS u', chunk_size => 2, skip_limit => 9));
SELECT is(stored(), '1,4', 'not even a claim on a key');
ALTER TABLE audit DROP u, DROP CONSTRAINT not_three;

CALL new_target('id int, u int UNIQUE');
CALL run(stride.chunk('s', stride.cursor_reader('SELECT id, id AS u FROM unnest(''{1,1,3,4,5,6}''::int[]) id', 'id * 0'),
					  :to_target, skip_limit => 9));
SELECT is(stored(), '1,3,4,5,6', 'nor does its error fall on an item with an equal key');

CALL new_target('id int, doc jsonb');
CALL run(stride.chunk('s', stride.cursor_reader($$VALUES (1, '"\u0000"'::json), (2, '"fine"')$$), :to_target,
					  'SELECT item.column1 AS id, item.column2::jsonb AS doc', skip_limit => 1));
SELECT is(outcome(), 'COMPLETED read=2 write=1 process_skip=1', 'an item that jsonb cannot hold is recorded too');

-- The cost of skipping.
CREATE SEQUENCE calls;
CALL new_target('id int REFERENCES parent');
CALL run(stride.chunk('s', upto(1000), stride.sql_writer(
	'SELECT nextval(''calls''); INSERT INTO target SELECT CASE id WHEN 617 THEN 4 ELSE 1 END FROM items'), chunk_size => 1000, skip_limit => 1));
SELECT is(outcome(), 'COMPLETED read=1000 write=999 write_skip=1', 'one bad row in a thousand');
SELECT cmp_ok(last_value, '<=', 25::bigint, 'takes a logarithmic number of writes') FROM calls;

SELECT setval('calls', 1, false) \gset
CALL run(stride.chunk('s', upto(100), stride.sql_writer('SELECT nextval(''calls'')'),
					  'SELECT 1 / (item.id % 10) AS id WHERE item.id % 7 <> 0', chunk_size => 100, skip_limit => 9));
SELECT is(outcome(), 'COMPLETED read=100 write=77 filter=14 process_skip=9', 'bad items of a processor that filters');
\if :fast_paths
SELECT is(last_value, 1::bigint, 'cost no further write') FROM calls;
\endif

-- Each subtransaction that wrote and was kept has left its id on a row.
CALL new_target('id int, parent int REFERENCES parent, top xid8 DEFAULT pg_current_xact_id()');
CREATE VIEW most_ids AS SELECT max(n) FROM (SELECT count(DISTINCT xmin::text) FROM target GROUP BY top) t (n);
CREATE PROCEDURE one_bad_in(gap int, rows int) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE target;
	CALL run(stride.chunk('s', upto(rows), stride.table_writer('target'),
						  format('SELECT item.id, CASE item.id %% %s WHEN 0 THEN 4 ELSE 1 END AS parent', gap),
						  chunk_size => rows, skip_limit => rows));
END $$;
CALL one_bad_in(20000, 1000);
SELECT is(max, 1::bigint, 'a clean chunk takes one subtransaction') FROM most_ids;
CALL one_bad_in(50, 10000);
SELECT ok(outcome() = 'COMPLETED read=10000 write=9800 write_skip=200' AND max <= 64, '200 bad rows in 10,000: at most 64 ids') FROM most_ids;
CALL one_bad_in(2, 600);
SELECT ok(outcome() = 'COMPLETED read=600 write=300 write_skip=300' AND max <= 64, 'every other row bad: at most 64 ids') FROM most_ids;
CALL one_bad_in(1, 300);
SELECT is(outcome(), 'COMPLETED read=300 write_skip=300', 'every row bad');

SELECT * FROM finish();
