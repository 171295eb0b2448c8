-- Rows that are away while the mark of an incremental reader passes their key, and then come back.

\ir ../lib/steps.sql
\ir ../lib/sessions.sql
\ir ../lib/lost_traces.sql

SELECT * FROM no_plan();

CREATE TABLE seen (id int);

-- What other sessions do as the job runs: at which moment of which chunk.
CREATE TABLE plot (moment text, chunk int, statement text);

-- Returns once the statement waits for the chunk.
CREATE FUNCTION queue(statement text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM dblink_send_query(session('queued'), statement);
	WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) LOOP
		PERFORM pg_sleep(0.005);
	END LOOP;
END $$;
CREATE FUNCTION act(at_moment text) RETURNS void LANGUAGE sql AS $$
	SELECT CASE WHEN statement = 'stop' THEN stop_here()::text WHEN statement ~ '^queue ' THEN queue(substr(statement, 7))::text
		ELSE in_session('other', statement) END
	FROM plot WHERE moment = at_moment AND chunk = (SELECT sum(commit_count) + 1 FROM attempts)
$$;

CREATE PROCEDURE begin_case(shape text, key text, query text DEFAULT 'TABLE event', isolation text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS event, original;
	TRUNCATE seen, plot;
	EXECUTE format(shape, 'event (id serial, at timestamptz DEFAULT clock_timestamp(), label text, tenant int DEFAULT 1, note int DEFAULT 0');
	INSERT INTO event (at, label)
	SELECT '2001-01-01'::timestamptz + n * interval '1 min', lpad(n::text, 4, '0') FROM generate_series(1, 1000) n;
	CREATE TABLE original AS TABLE event;
	PERFORM stride.drop_job('j', if_exists => true);
	PERFORM stride.define_job('j', params => 'tenant int DEFAULT 1', steps => ARRAY[stride.chunk('s',
		stride.paging_reader(query, key, incremental => true, lag => CASE key WHEN 'label' THEN interval '0' END),
		stride.sql_writer('INSERT INTO seen SELECT id FROM items'), chunk_size => 300, isolation => isolation,
		listeners => jsonb_build_object('before_chunk', $l$SELECT act('before')$l$, 'after_chunk', $l$SELECT act('after')$l$))]);
END $$;

\set keyed 'CREATE TABLE %s, PRIMARY KEY (id), UNIQUE (label))'
\set parted 'CREATE TABLE %s, PRIMARY KEY (id, tenant)) PARTITION BY LIST (tenant); CREATE TABLE event_1 PARTITION OF event DEFAULT'
\set delete 'DELETE FROM event WHERE id = 500'
\set insert 'INSERT INTO event SELECT * FROM original WHERE id = 500'
\set ahead 'UPDATE event SET at = ''infinity'' WHERE id = 500'
\set back 'UPDATE event e SET at = o.at FROM original o WHERE e.id = 500 AND o.id = 500'
CREATE TABLE absence (shape text, key text, leave text, return text, isolation text);
INSERT INTO absence VALUES
	(:'keyed', 'at', :'ahead', :'back', NULL),
	(:'keyed', 'at', :'ahead', :'back', 'repeatable read'),
	(:'keyed', 'at', :'ahead', :'back', 'serializable'),
	(:'keyed', 'at, id', :'delete', :'insert', NULL),
	(:'keyed', 'id', :'delete', :'insert', NULL),
	(:'keyed', 'id', 'UPDATE event SET id = -1 WHERE id = 500', 'UPDATE event SET id = 500 WHERE id = -1', NULL),
	(:'keyed', 'label', :'delete', :'insert', NULL),
	('CREATE TABLE %s)', 'at', :'ahead', :'back', NULL),
	('CREATE UNLOGGED TABLE %s)', 'at', :'delete', :'insert', NULL),
	(:'parted', 'at', :'ahead', :'back', NULL);

-- The second chunk would have read the row.  If it has not, the next run must fail.
CREATE TABLE timing (leave_at text, leave_in int, return_at text, return_in int);
INSERT INTO timing VALUES ('after', 1, 'after', 4), ('after', 1, 'after', 2), ('before', 2, 'after', 2), ('after', 1, 'before', 3),
	('before', 1, 'after', 2), ('before', 1, 'after', 1);
SELECT format('CALL begin_case(%L, %L, isolation => %L)', shape, key, isolation),
	   format('INSERT INTO plot VALUES (%L, %s, %L), (%L, %s, %L)', leave_at, leave_in, leave, return_at, return_in, return),
	   'CALL tick()', 'TRUNCATE plot', $$CALL lose_traces('rewrite')$$, 'CALL tick()',
	   format($$SELECT ok(500 IN (TABLE seen) OR ending() ~ 'has arrived behind', %L)$$, concat_ws(', ', absence, timing))
FROM absence, timing \gexec

SELECT format('CALL begin_case(%L, %L, isolation => %L)', shape, key, isolation),
	   $$INSERT INTO plot VALUES ('after', 1, 'stop')$$, 'CALL tick()', leave, $$CALL lose_traces()$$, 'CALL restart()',
	   return, 'TRUNCATE plot', 'CALL lose_traces()', 'CALL tick()',
	   format($$SELECT matches(ending(), 'has arrived behind', %L)$$, 'away while the job was stopped: ' || absence)
FROM absence \gexec

SELECT format('CALL begin_case(%L, %L, %L)', shape, key, 'SELECT * FROM event WHERE id % 2 = params.tenant'), 'CALL tick()',
	   leave, $$CALL tick('{"tenant": 0}')$$, return, 'CALL lose_traces()', $$CALL tick('{"tenant": 0}')$$,
	   format($$SELECT matches(ending(), 'has arrived behind', %L)$$, 'away after another tenant had passed it: ' || absence),
	   'CALL tick()', $$SELECT is(ending(), 'COMPLETED', '... which that tenant does not mind')$$
FROM absence WHERE isolation IS NULL \gexec

-- Without an index, the first chunk fetches the rows of all.
CALL begin_case(:'keyed', 'at');
CREATE SEQUENCE try;
CREATE FUNCTION fail_once() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF nextval('try') = 1 THEN
		PERFORM in_session('other', 'UPDATE event e SET at = o.at FROM original o WHERE e.id = 500 AND o.id = 500');
		RAISE serialization_failure;
	END IF;
END $$;
SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('TABLE event', 'at', incremental => true),
	stride.sql_writer('INSERT INTO seen SELECT id FROM items'), chunk_size => 300, listeners => jsonb_build_object(
		'before_chunk', format('SELECT in_session(%L, %L) FROM try WHERE NOT is_called', 'other', :'ahead'), 'after_chunk', 'SELECT fail_once()'))]);
CALL tick();
SELECT is(ending(), 'COMPLETED read=1000 write=1000', 'what a chunk fetched is not used after it has rolled back');

-- Rows may go for good, and may change in any other way.
SELECT format('CALL begin_case(%L, %L, isolation => %L)', shape, key, isolation),
	   format($$INSERT INTO plot SELECT moment, chunk, format('DELETE FROM event WHERE id = %%s; UPDATE event SET note = note + 1, tenant = %%s',
					1000 - chunk, chunk) FROM unnest('{before, after}'::text[]) moment, generate_series(1, 3) chunk$$),
	   'CALL tick()', 'TRUNCATE plot', 'CALL lose_traces()', 'CALL tick()',
	   format($$SELECT is(ending() || ' ' || (SELECT count(*) FROM event JOIN seen USING (id)), 'COMPLETED 997', %L)$$, 'no row comes back: ' || absence)
FROM absence WHERE isolation IS NULL \gexec

CALL begin_case(replace(:'parted', 'DEFAULT', 'FOR VALUES IN (1)'), 'id');
CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2);
UPDATE event SET tenant = 2 WHERE id BETWEEN 700 AND 800;
INSERT INTO plot VALUES ('after', 2, 'queue ALTER TABLE event DETACH PARTITION event_2'),
	('after', 3, 'ALTER TABLE event ATTACH PARTITION event_2 FOR VALUES IN (2)');
CALL tick();
TRUNCATE plot;
CALL tick();
SELECT matches(ending(), 'has arrived behind', 'a whole partition may be away, and be attached again before the chunk commits');

-- An open transaction's changes count once it has ended, however many chunks have passed meanwhile.
SELECT format('CALL begin_case(%L, %L)', :'keyed', 'id'),
	   $$INSERT INTO plot VALUES ('before', 1, 'BEGIN; SAVEPOINT s; DELETE FROM event WHERE id = 950'), ('after', 3, 'COMMIT')$$,
	   'CALL tick()', 'TRUNCATE plot', 'INSERT INTO event SELECT * FROM original WHERE id = 950', 'CALL lose_traces()', 'CALL tick()',
	   $$SELECT matches(ending(), 'key 950 has arrived', 'a row may leave in a transaction that outlasts chunks')$$ \gexec

CALL begin_case(:'keyed', 'id');
INSERT INTO plot VALUES ('before', 2, 'BEGIN; UPDATE event SET id = -1 WHERE id = 500; SAVEPOINT s; UPDATE event SET id = 500 WHERE id = -1; COMMIT');
CALL tick();
TRUNCATE plot;
CALL tick();
SELECT is(ending(), 'COMPLETED', 'a row that comes back within one transaction was never away');

-- VACUUM FULL would hide that the old version was moved.
CALL begin_case(:'parted', 'id');
CREATE TABLE event_2 PARTITION OF event FOR VALUES IN (2);
INSERT INTO plot VALUES ('before', 2, 'UPDATE event SET tenant = 2 WHERE id = 500'), ('before', 2, 'VACUUM (FULL, SKIP_LOCKED) event_1');
CALL tick();
TRUNCATE plot;
CALL tick();
SELECT is(ending(), 'COMPLETED', 'no partition is rewritten between the snapshot of a chunk and its read');

CALL begin_case(:'keyed', 'id');
SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('TABLE event', 'id', incremental => true),
	stride.sql_writer('DELETE FROM event WHERE id = 500 OR id IN (SELECT id FROM items)'), chunk_size => 300)]);
CALL tick();
:insert;
CALL lose_traces();
CALL tick();
SELECT matches(ending(), 'key 500 has arrived', 'the step itself may be what takes the row away');

-- A chunk needs the census's lock only if an unread row has changed.
CALL begin_case(:'keyed', 'id');
INSERT INTO plot VALUES ('before', 2, 'DELETE FROM event WHERE id < 100; INSERT INTO event DEFAULT VALUES'),
	('before', 1, 'CREATE TABLE first_pass AS SELECT state FROM stride.census');
CALL tick();
SELECT is(state, (TABLE first_pass), 'new rows and changes to read ones make no chunk run a pass') FROM stride.census;

-- A chunk with external effects does not give way, so nothing may wait for it while holding that lock.
CREATE PROCEDURE never_yield() LANGUAGE sql AS $$
	SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('TABLE event', 'id', incremental => true),
		stride.sql_writer('INSERT INTO seen SELECT id FROM items'), chunk_size => 300, external_effects => true,
		listeners => jsonb_build_object('after_chunk', $l$SELECT act('after')$l$))])
$$;
CALL begin_case(:'keyed', 'id');
CALL never_yield();
INSERT INTO plot VALUES ('after', 2, :'delete'),
	('after', 2, $$queue SET deadlock_timeout = '1h'; SELECT stride.set_mark('j', 's', 1000)$$);
CALL tick();
SELECT is(status || ' ' || rollback_count, 'COMPLETED 0', 'set_mark waits for such a chunk without a deadlock') FROM last_step;

-- A trigger makes each pass outlast the step's timeout, as a very large table would.
CALL begin_case(:'keyed', 'id');
CREATE TABLE slow_pass (xid xid8 PRIMARY KEY);
CREATE FUNCTION slow_down() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO public.slow_pass VALUES (pg_current_xact_id()) ON CONFLICT DO NOTHING;
	IF FOUND THEN
		PERFORM pg_sleep(2.1);
	END IF;
	RETURN NULL;
END $$;
CREATE TRIGGER slow_down BEFORE INSERT OR UPDATE ON stride.census_block EXECUTE FUNCTION slow_down();
SELECT stride.define_job('j', ARRAY[stride.chunk('s', stride.paging_reader('TABLE event', 'id', incremental => true),
	stride.sql_writer('INSERT INTO seen SELECT id FROM items'), chunk_size => 300, timeout => '2 s',
	listeners => jsonb_build_object('after_chunk', $l$SELECT act('after')$l$))]);
INSERT INTO plot VALUES ('after', 2, :'delete');
CALL tick();
SELECT is(ending(), 'COMPLETED read=1000 write=1000', 'the timeout does not count the time of a pass');
SELECT is(count(*), 2::bigint, '... be it the first or that of a chunk') FROM slow_pass;
DROP FUNCTION slow_down CASCADE;

-- Rows leave and come back at random moments.  After each run, every row was read or the next run fails.
SELECT setseed(0.23);
CREATE PROCEDURE plot_at_random() LANGUAGE sql AS $$
	INSERT INTO plot
	SELECT CASE moment % 2 WHEN 0 THEN 'before' ELSE 'after' END, moment / 2 + 1, replace(statement, '500', id::text)
	FROM (SELECT 1 + floor(random() * 1000)::int, floor(random() * 7)::int, random(), random() < 0.5) r (id, leaves, away, deletes),
		LATERAL (VALUES (leaves, CASE WHEN deletes THEN current_setting('test.delete') ELSE current_setting('test.ahead') END),
			(leaves + 1 + floor(away * (7 - leaves))::int, CASE WHEN deletes THEN current_setting('test.insert') ELSE current_setting('test.back') END),
			(floor(random() * 8)::int, 'UPDATE event SET note = note + 1 WHERE id % 7 = 0')) s (moment, statement)
$$;
SET test.delete = :'delete'; SET test.insert = :'insert'; SET test.ahead = :'ahead'; SET test.back = :'back';
SELECT format('CALL begin_case(%L, %L)', pick(:'keyed', :'parted', 'CREATE TABLE %s)'), 'at'), 'CALL plot_at_random()', 'CALL tick()', 'TRUNCATE plot',
	   $$CALL lose_traces('rewrite')$$, 'CALL tick()',
	   format($$SELECT ok((SELECT count(*) = count(DISTINCT id) AND (count(*) = 1000 OR ending() ~ 'has arrived behind') FROM seen), 'round %s')$$, round)
FROM generate_series(1, 20) round \gexec

SELECT * FROM finish();
