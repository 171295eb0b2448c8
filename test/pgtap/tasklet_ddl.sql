-- DDL in a tasklet, while another session uses the table.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE TABLE t AS SELECT generate_series(1, 1000) AS id;

-- Stops an index build that waits for a writer, and restarts it.
CREATE PROCEDURE interrupt_build(statement text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	PERFORM in_session('app', 'BEGIN; INSERT INTO t VALUES (0)');
	id := start(stride.tasklet('s', statement, transactional => false));
	COMMIT;
	PERFORM wait_until($q$SELECT count(*) = 1 FROM pg_index WHERE indrelid = 't'::regclass AND NOT indisvalid$q$);
	PERFORM stride.stop_job(id, immediate => true);
	CALL await(id);
	PERFORM in_session('app', 'COMMIT');
END $$;
CREATE VIEW indexes AS
SELECT string_agg(indexrelid::regclass || ' ' || indisvalid, ',' ORDER BY indexrelid) AS indexes
FROM pg_index WHERE indrelid = 't'::regclass;

CALL interrupt_build('CREATE INDEX CONCURRENTLY IF NOT EXISTS first ON t (id)');
SELECT is(indexes, 'first false', 'a stopped build leaves an invalid index') FROM indexes;
SELECT stride.restart_job(id) AS id FROM last_job \gset
CALL stride.wait(:id);
SELECT is(indexes, 'first true', 'which a restart builds anew, in spite of IF NOT EXISTS') FROM indexes;

CALL interrupt_build('CREATE INDEX CONCURRENTLY IF NOT EXISTS first ON t (id); CREATE INDEX CONCURRENTLY second ON t (id)');
SELECT 'first'::regclass::oid AS first, stride.restart_job(id) AS id FROM last_job \gset
CALL stride.wait(:id);
SELECT is(indexes, 'first true,second true', 'or without it') FROM indexes;
SELECT is('first'::regclass::oid, :first::oid, 'a valid index is left alone');

SELECT * FROM finish();
