-- Copying a table whose trigger repeats the application's deletes in the copy.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE TABLE source (id int PRIMARY KEY);
CREATE TABLE target (LIKE source INCLUDING ALL);
CREATE FUNCTION mirror() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM target WHERE id = OLD.id; RETURN NULL; END';
CREATE TRIGGER mirror AFTER DELETE ON source FOR EACH ROW EXECUTE FUNCTION mirror();
CREATE VIEW copied AS SELECT status, list('SELECT id FROM target ORDER BY id') AS ids FROM last_job;

CREATE PROCEDURE refill() LANGUAGE sql AS 'TRUNCATE source, target; INSERT INTO source SELECT generate_series(1, 6)';

-- Deletes row 6 while the job is held in the chunk of row 4, which it has read and not yet written.
CREATE PROCEDURE delete_under_chunk(clause text, chunk_size int, deletion text DEFAULT 'DELETE FROM source WHERE id = 6')
LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	CALL refill();
	PERFORM in_session('gate', 'BEGIN; DO $d$BEGIN PERFORM pg_advisory_xact_lock(4); END$d$');
	id := start(stride.chunk('copy', stride.paging_reader('SELECT * FROM source ' || clause, 'id'),
		processor => 'SELECT item.id FROM pg_advisory_xact_lock_shared(item.id)',
		writer => stride.table_writer('target', on_conflict => 'nothing'), chunk_size => chunk_size, lock_timeout => '0'));
	COMMIT;
	PERFORM wait_until($q$SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted$q$);
	PERFORM dblink_send_query(session('app'), deletion);
	PERFORM wait_until(format($q$SELECT NOT EXISTS (SELECT FROM source WHERE id = 6) OR pg_blocking_pids(%s) <> '{}'$q$,
							  session_pid('app')));
	PERFORM in_session('gate', 'COMMIT');
	PERFORM FROM dblink_get_result('app') r (done text);
	PERFORM FROM dblink_get_result('app') r (done text);
	CALL await(id);
END $$;

CALL delete_under_chunk('', 3);
SELECT is(ids, '1,2,3,4,5', 'the step locks the rows of a table with such a trigger by itself') FROM copied;
CALL delete_under_chunk('FOR SHARE', 3);
SELECT is(status || ' ' || ids, 'COMPLETED 1,2,3,4,5', 'with FOR SHARE, the delete waits for the copy and removes it') FROM copied;
CALL delete_under_chunk('FOR KEY SHARE', 3);
SELECT is(ids, '1,2,3,4,5', 'as with FOR KEY SHARE') FROM copied;
CALL delete_under_chunk('FOR NO KEY UPDATE', 3);
SELECT is(ids, '1,2,3,4,5', 'FOR NO KEY UPDATE') FROM copied;
CALL delete_under_chunk('FOR UPDATE OF source', 3);
SELECT is(ids, '1,2,3,4,5', 'and FOR UPDATE') FROM copied;
CALL delete_under_chunk('FOR SHARE', 1);
SELECT is(ids, '1,2,3,4,5', 'small chunks do not take rows that were read ahead, and are no longer locked') FROM copied;

CALL refill();
SELECT in_session('app', 'BEGIN; DELETE FROM source WHERE id = 4') \gset
SELECT start(stride.chunk('copy', stride.paging_reader('SELECT * FROM source FOR SHARE', 'id'), stride.table_writer('target'))) AS id \gset
SELECT wait_until(format('SELECT blocked_by = %s FROM stride.progress', session_pid('app'))) \gset
SELECT in_session('app', 'COMMIT') \gset
CALL await(:id);
SELECT is(status || ' ' || ids, 'COMPLETED 1,2,3,5,6', 'a delete that came first is waited for, and its row left out') FROM copied;

-- Without the trigger, only the clause tells the step that the application deletes from the copy too.
DROP TRIGGER mirror ON source;
\set from_both 'DO $$BEGIN DELETE FROM source WHERE id = 6; DELETE FROM target WHERE id = 6; END$$'
CALL delete_under_chunk('', 3, :'from_both');
SELECT is(status || ' ' || ids, 'COMPLETED 1,2,3,4,5,6', 'a plain reader copies a row that is deleted under its chunk') FROM copied;
CALL delete_under_chunk('FOR SHARE', 3, :'from_both');
SELECT is(status || ' ' || ids, 'COMPLETED 1,2,3,4,5', 'FOR SHARE alone prevents that') FROM copied;
CALL delete_under_chunk('FOR SHARE', 1, :'from_both');
SELECT is(status || ' ' || ids, 'COMPLETED 1,2,3,4,5', 'in small chunks too') FROM copied;

SELECT * FROM finish();
