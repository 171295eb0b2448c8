-- Skipping an item leaves the locks, notifications and constraints of the others as they would be without it.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE EXTENSION pgrowlocks;
CREATE TABLE source (id int PRIMARY KEY);
INSERT INTO source SELECT generate_series(1, 10);
CREATE TABLE account (id int PRIMARY KEY, rate int);
INSERT INTO account SELECT id, id - 6 FROM generate_series(1, 10000) id;
ANALYZE account;
CREATE TABLE target (id int CHECK (id <> 9), v int);
CREATE TABLE held (id bigint);

-- Item 6 fails in the processor and item 9 in the writer.  The listener notes what the chunk holds as it commits.
CREATE FUNCTION holding(processor text, what text) RETURNS jsonb LANGUAGE sql AS $$
	TRUNCATE target, held;
	SELECT stride.chunk('s', stride.paging_reader('TABLE source', 'id'), stride.table_writer('target'), processor,
		skip_limit => 5, listeners => jsonb_build_object('after_chunk', 'INSERT INTO held ' || what));
$$;

CALL run(holding('SELECT item.id, 100 / a.rate AS v FROM account a WHERE a.id = item.id FOR SHARE OF a',
	$$SELECT a.id FROM pgrowlocks('account') l JOIN account a ON a.ctid = l.locked_row$$));
SELECT is(list('SELECT id FROM held ORDER BY id'), '1,2,3,4,5,7,8,10', 'the rows that good items lock stay locked');

-- A sequence keeps count of the runs that are undone too.
CREATE SEQUENCE unlocked_items;
CALL run(stride.chunk('s', stride.paging_reader('TABLE source', 'id'), skip_limit => 5,
	processor => 'SELECT item.id, 100 / a.rate AS v FROM account a WHERE a.id = item.id FOR SHARE OF a',
	writer => stride.sql_writer($$SELECT nextval('unlocked_items') FROM items
		WHERE id NOT IN (SELECT a.id FROM pgrowlocks('account') l JOIN account a ON a.ctid = l.locked_row)$$)));
SELECT is(outcome() || ' ' || is_called, 'COMPLETED read=10 write=9 process_skip=1 false',
	'the writer is never given an item whose lock has gone') FROM unlocked_items;

\set advisory 'SELECT objid FROM pg_locks WHERE locktype = ''advisory'' AND pid = pg_backend_pid() AND classid = 77'
CALL run(holding('SELECT item.id, 100 / (item.id - 6) AS v FROM pg_advisory_xact_lock(77, item.id)', :'advisory'));
SELECT is(list('SELECT id FROM held ORDER BY id'), '1,2,3,4,5,7,8,10', 'so do advisory locks, and no others');

CREATE FUNCTION lock_quietly(id int) RETURNS int LANGUAGE plpgsql STABLE AS
$$BEGIN PERFORM pg_advisory_xact_lock(77, id); RETURN id; END$$;
CALL run(holding('SELECT lock_quietly(item.id) AS id, 100 / (item.id - 6) AS v', :'advisory'));
SELECT is(list('SELECT id FROM held ORDER BY id'), '1,2,3,4,5,7,8,10', 'also if a stable function takes them');

SELECT in_session('app', 'LISTEN written') \gset
CALL run(holding($$SELECT item.id, 100 / (item.id - 6) AS v FROM pg_notify('written', item.id::text)$$, 'SELECT 0'));
SELECT in_session('app', 'UNLISTEN other') \gset
SELECT is(list('SELECT extra::int FROM dblink_get_notify(''app'') ORDER BY 1'), '1,2,3,4,5,7,8,10',
	'each item that is written notifies, and no other');

CREATE TABLE hits (id int UNIQUE DEFERRABLE INITIALLY IMMEDIATE, n int DEFAULT 0);
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION put(k int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF k = 5 THEN RAISE 'bad item'; END IF;
	INSERT INTO child VALUES (k);
	INSERT INTO parent SELECT k WHERE k <> 7;
	BEGIN
		INSERT INTO hits VALUES (k);
	EXCEPTION WHEN unique_violation THEN
		UPDATE hits SET n = n + 1 WHERE id = k;
	END;
END $$;
CREATE FUNCTION putting(before_chunk text) RETURNS jsonb LANGUAGE sql AS $$
	TRUNCATE hits, parent, child;
	INSERT INTO hits VALUES (2), (8);
	SELECT stride.chunk('s', stride.paging_reader('TABLE source', 'id'), stride.sql_writer('SELECT put(id) FROM items'),
		skip_limit => 5, listeners => jsonb_build_object('before_chunk', before_chunk));
$$;
CALL run(putting('SELECT'));
SELECT is(list($$SELECT item ->> 'id' || ':' || sqlstate FROM skips ORDER BY 1$$), '5:P0001,7:23503',
	'after a skip, an immediate constraint is still immediate and a deferred one deferred');
SELECT is(list('SELECT id FROM hits WHERE n = 1 ORDER BY id'), '2,8', 'so a handler catches its violation');

CALL run(putting('INSERT INTO child VALUES (99)'));
SELECT is(outcome(), 'FAILED 23503', 'a deferred violation by a listener is no item''s, and is not lost');
CALL run(stride.chunk('s', stride.paging_reader('TABLE source', 'id'), stride.sql_writer('INSERT INTO parent TABLE items'),
	skip_limit => 5, listeners => '{"before_chunk": "INSERT INTO child VALUES (10)"}'));
SELECT is(outcome(), 'COMPLETED read=10 write=10', 'and the writer may still mend it');

SELECT * FROM finish();
