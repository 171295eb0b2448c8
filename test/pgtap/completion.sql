-- Where chunks end: chunk_size, chunk_time, group_by and complete_when.
\i lib/trace.sql
SELECT no_plan();

-- Accounts of 3, 1, 5 and 2 lines, and 2 lines with no account.
CREATE TABLE line (id int PRIMARY KEY, account int, amount int);
INSERT INTO line SELECT id, account, id FROM unnest('{1,1,1,2,3,3,3,3,3,4,4,NULL,NULL}'::int[]) WITH ORDINALITY u (account, id);

CREATE TABLE written (id int, xid xid8 DEFAULT pg_current_xact_id());
CREATE VIEW chunk AS SELECT min(id) AS first, max(id) AS last FROM written GROUP BY xid;

CREATE FUNCTION start_chunks(options jsonb, pause float8 DEFAULT 0) RETURNS bigint LANGUAGE sql AS $$
	DELETE FROM written;
	SELECT stride.define_job('chunks', ARRAY[stride.chunk('c', stride.paging_reader('TABLE line', 'id'),
		stride.sql_writer(format('SELECT pg_sleep(%s) FROM items; INSERT INTO written SELECT id FROM items', pause)))
		|| options]);
	SELECT stride.start_next('chunks', again => true);
$$;

-- The range of ids of each transaction.
CREATE FUNCTION chunks(execution_id bigint) RETURNS text LANGUAGE sql AS $$
	SELECT final_status(execution_id);
	SELECT concat_ws(': ', (execution(execution_id)).error_message, string_agg(first || '-' || last, ' ' ORDER BY first)) FROM chunk;
$$;

SELECT start_chunks('{"chunk_size": 5}') AS id \gset
SELECT is(chunks(:id), '1-5 6-10 11-13', 'chunk_size');
SELECT start_chunks('{"chunk_size": 2, "group_by": "item.account"}') AS id \gset
SELECT is(chunks(:id), '1-3 4-9 10-11 12-13', 'a chunk grows to the end of its group');
SELECT start_chunks('{"chunk_size": 1, "group_by": "account, id > 6"}') AS id \gset
SELECT is(chunks(:id), '1-3 4-4 5-6 7-9 10-11 12-13', 'a key of two parts');
SELECT start_chunks(jsonb_build_object('chunk_size', 1, 'group_by', 'account', 'reader', stride.cursor_reader('TABLE line ORDER BY id'))) AS id \gset
SELECT is(chunks(:id), '1-3 4-4 5-9 10-11 12-13', 'with a cursor');
SELECT start_chunks('{"complete_when": "item.id % 6 = 0"}') AS id \gset
SELECT is(chunks(:id), '1-6 7-12 13-13', 'complete_when');
SELECT start_chunks('{"complete_when": "sum(item.amount) >= 20"}') AS id \gset
SELECT is(chunks(:id), '1-6 7-9 10-11 12-13', 'an aggregate covers the chunk so far');
SELECT start_chunks('{"complete_when": "item.id = 6", "chunk_size": 4}') AS id \gset
SELECT is(chunks(:id), '1-4 5-6 7-10 11-13', 'whichever comes first');
SELECT start_chunks('{"complete_when": "count(*) >= 2", "group_by": "account"}') AS id \gset
SELECT is(chunks(:id), '1-3 4-9 10-11 12-13', 'but never inside a group');
SELECT start_chunks('{"complete_when": "NULL::boolean"}') AS id \gset
SELECT is(chunks(:id), '1-13', 'a predicate that never holds');

-- Sleeps only ever run long, so these bounds hold on any machine.
SELECT start_chunks('{"chunk_time": "50 ms", "chunk_size": 100}', 0.03) AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT ok(max(last - first) < 2 AND sum(last - first + 1) = 13, 'chunk_time counts writing') FROM chunk;
SELECT start_chunks('{"chunk_time": "50 ms", "processor": "SELECT item.id FROM pg_sleep(0.03 + 0 * item.id)"}') AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT ok(max(last - first) < 2 AND sum(last - first + 1) = 13, 'and processing') FROM chunk;
SELECT start_chunks('{"chunk_time": "1 ms", "group_by": "account", "complete_when": "id = 10", "chunk_size": 8}', 0.005) AS id \gset
SELECT is(chunks(:id), '1-3 4-4 5-9 10-11 12-13', 'all four together');

SELECT start_chunks('{"group_by": "account", "skip_limit": 5, "processor": "SELECT item.id, 1 / (item.id - 7) AS x"}') AS id \gset
SELECT is(final_status(:id), 'COMPLETED');
SELECT is(array_agg((item -> 'id')::int ORDER BY id), '{5,6,7,8,9}', 'a group is skipped whole') FROM stride.skipped_items;
SELECT is((SELECT count(*) FROM written), 8::bigint, 'and the others are written');

SELECT start_chunks('{"group_by": "account", "chunk_size": 1, "processor": "SELECT item.id, 1 / (item.amount - 7) AS x"}') AS id \gset
SELECT is(chunks(:id), 'division by zero: 1-3 4-4', 'a failure leaves no half group');
UPDATE line SET amount = 0;
SELECT stride.restart_job(:id) AS id \gset
SELECT is(chunks(:id), '1-3 4-4 5-9 10-11 12-13', 'and the restart begins with that group');

INSERT INTO line SELECT id, 9, 1 FROM generate_series(14, 3000) id;
SELECT start_chunks('{"complete_when": "id = 2500"}') AS id \gset
SELECT is(chunks(:id), '1-2500 2501-3000', 'an end far beyond the first read');
SELECT start_chunks('{"group_by": "account", "chunk_size": 13}') AS id \gset
SELECT is(chunks(:id), '1-13 14-3000', 'a group far larger than a chunk');
TRUNCATE line;
SELECT start_chunks('{"group_by": "account", "complete_when": "true"}') AS id \gset
SELECT is(final_status(:id), 'COMPLETED', 'no input');

SELECT throws_like($$SELECT start_chunks('{"complete_when": "id"}')$$, '%must be of type boolean%');
SELECT throws_like($$SELECT start_chunks('{"group_by": "point(id, id)"}')$$, '%no equality operator');
SELECT throws_ok($$SELECT start_chunks('{"group_by": "typo"}')$$, '42703');

SELECT * FROM finish();
