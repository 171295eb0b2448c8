-- The number of workers can change while a step runs, and each row is still done once.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE TABLE source (id int PRIMARY KEY);
INSERT INTO source SELECT generate_series(1, 6000);
ANALYZE source;
CREATE TABLE target (id int, pid int DEFAULT pg_backend_pid());
CREATE TABLE allowed (items int);

-- It pauses when so many items are done.
CREATE FUNCTION copying(reader jsonb, options jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', reader, stride.table_writer('target'), chunk_size => 20,
	pause_while => 'SELECT count(*) >= (TABLE allowed) FROM target') || options;
CREATE PROCEDURE reset() LANGUAGE sql AS 'TRUNCATE target, allowed; INSERT INTO allowed VALUES (500)';
CREATE FUNCTION await_paused(workers int) RETURNS void LANGUAGE sql
RETURN wait_until(format($$SELECT count(*) = %s AND bool_and(waiting_for IS NOT DISTINCT FROM 'pause_while')
	AND (SELECT count(*) >= (TABLE allowed) FROM target) FROM stride.worker_activity()$$, workers));
CREATE VIEW result AS
SELECT concat_ws(' ', (SELECT status FROM last_job), count(*), count(DISTINCT id), (SELECT sum(write_count) FROM attempts)) AS result
FROM target;

CREATE TABLE results (description text, result text);
CREATE PROCEDURE tune_at_random(seed int, reader jsonb) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
	workers int;
	history text := reader ->> 'kind';
BEGIN
	PERFORM setseed(seed / 100.0);
	CALL reset();
	id := start(copying(reader));
	COMMIT;
	PERFORM await_paused(1);
	FOR round IN 1 .. 4 LOOP
		workers := CASE round WHEN 1 THEN 3 ELSE pick(1, 2, 4) END;
		history := history || ' ' || workers;
		PERFORM stride.tune(id, workers => workers);
		UPDATE allowed SET items = items + 400;
		COMMIT;
		PERFORM await_paused(workers);
	END LOOP;
	DELETE FROM allowed;
	CALL await(id);
	INSERT INTO results SELECT history, result FROM result;
END $$;
SELECT format('CALL tune_at_random(%s, %L)', seed, reader)
FROM generate_series(1, 2) seed,
	 unnest(ARRAY[stride.paging_reader('TABLE source', 'id'), stride.cursor_reader('TABLE source', materialize => true)]) reader \gexec
SELECT is(result, 'COMPLETED 6000 6000 6000', description) FROM results;

CALL reset();
SELECT start(copying(stride.paging_reader('TABLE source', 'id'))) AS id \gset
SELECT await_paused(1), stride.stop_job(:id) \gset
CALL await(:id);
SELECT stride.define_job(job_name, ARRAY[copying(stride.paging_reader('TABLE source', 'id'), '{"workers": 3}')]),
	   stride.restart_job(id) AS id FROM last_job \gset
SELECT lives_ok('SELECT await_paused(3)', 'a restart has more workers than the step began with');
SELECT throws_ok(format('SELECT stride.tune(%s, workers => 0)', :id), '22023', NULL, 'a step needs a worker');
SELECT stride.stop_job(:id) \gset
CALL await(:id);
DELETE FROM allowed;
CALL restart();
SELECT is(result, 'COMPLETED 6000 6000 6000', 'and the new ranges survive another') FROM result;

CALL reset();
SELECT start(copying(stride.paging_reader('SELECT * FROM source WHERE id % 6 = params.part', 'id'),
					 '{"partitioner": "SELECT generate_series(0, 5) AS part"}')) AS id \gset
SELECT await_paused(1), stride.tune(:id, workers => 4) \gset
SELECT lives_ok('SELECT await_paused(4)', 'a partitioner''s step gets more workers too');
DELETE FROM allowed;
CALL await(:id);
SELECT is(result, 'COMPLETED 6000 6000 6000', 'with the same result') FROM result;

SELECT * FROM finish();
