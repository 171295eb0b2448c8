-- Several workers on one chunk step.
\ir ../lib/steps.sql
SELECT no_plan();

-- Nine keys in ten lie in the first millionth of the key space.
CREATE TABLE source AS
SELECT CASE WHEN g <= 1800 THEN g ELSE g * 1000000000::bigint END AS id, nullif(g % 7, 0) AS band, g
FROM generate_series(1, 2000) g;
ALTER TABLE source ADD PRIMARY KEY (id);
CREATE INDEX ON source (band);
ANALYZE source;
CREATE TABLE target (id bigint, pid int DEFAULT pg_backend_pid());
CREATE TABLE bad (id bigint);
CREATE TABLE gate AS SELECT true AS is_open;

CREATE FUNCTION copy_step(options jsonb, key text DEFAULT 'id') RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('copy', stride.paging_reader('TABLE source', key), stride.table_writer('target'),
	processor => 'SELECT item.id / (NOT EXISTS (SELECT FROM bad WHERE id = item.id))::int AS id',
	chunk_size => 25, pause_while => 'NOT (TABLE gate)') || options;

CREATE FUNCTION start(step jsonb) RETURNS bigint LANGUAGE sql AS $$
	DELETE FROM target;
	SELECT stride.define_job('job' || nextval('job_number'), ARRAY[step]);
	SELECT stride.start_job('job' || currval('job_number'));
$$;

CREATE FUNCTION copied_once(what text) RETURNS text LANGUAGE sql
RETURN bag_eq('SELECT id FROM target', 'SELECT id FROM source', what);

CREATE FUNCTION await_paused(workers int) RETURNS void LANGUAGE sql
RETURN wait_until(format($$SELECT count(*) = %s FROM stride.worker_activity() WHERE waiting_for = 'pause_while'$$, workers));

CREATE VIEW parts AS SELECT * FROM stride.partition_executions WHERE step_execution_id = (SELECT id FROM last_step);

UPDATE gate SET is_open = false;
SELECT start(copy_step('{"workers": 4}')) AS id \gset
SELECT await_paused(4);
SELECT is(workers, 4, 'progress has one row for all the workers') FROM stride.progress;
SELECT is(count(*), 4::bigint, 'each has claimed one range') FROM parts WHERE status = 'STARTED';
SELECT cmp_ok(count(*), '>', 4::bigint, 'and more ranges wait') FROM parts WHERE status = 'STARTING';
SELECT stride.stop_job(:id);
SELECT is(final_status(:id), 'STOPPED', 'a stop reaches every worker');
SELECT is(list('SELECT DISTINCT status FROM parts'), 'STOPPED', 'and every range');

SELECT stride.restart_job(:id) AS id \gset
SELECT await_paused(4);
UPDATE gate SET is_open = true;
CALL await(:id);
SELECT is(outcome(), 'COMPLETED read=2000 write=2000', 'the step has the totals of its workers');
SELECT copied_once('each row is written once');
SELECT is(count(DISTINCT pid), 4::bigint, 'by four processes') FROM target;
SELECT cmp_ok(max(read_count) - min(read_count), '<=', 2::bigint, 'ranges are even under skewed keys') FROM parts;

CALL await(start(copy_step('{"workers": 3}', 'band DESC')));
SELECT copied_once('ranges of a descending key with ties and nulls');
CALL await(start(copy_step('{"workers": 3}', 'band NULLS FIRST, md5(g::text)')));
SELECT copied_once('ranges of a key that no index serves');

-- A table this large is cut by a sample of its pages.
CREATE TABLE large WITH (fillfactor = 10) AS SELECT (g::bigint * g * g) AS id FROM generate_series(1, 20000) g;
ALTER TABLE large ADD PRIMARY KEY (id);
CALL run(stride.chunk('read', stride.paging_reader('TABLE large', 'id'), stride.sql_writer('SELECT FROM items'), workers => 2));
SELECT is(sum(read_count), 20000::numeric, 'sampled ranges cover the table') FROM parts;
SELECT cmp_ok(max(read_count), '<', 7000::bigint, 'and none has much of it') FROM parts;

-- An early range fails after later ones have committed.
CREATE FUNCTION fail_late(id bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	IF id = 30 THEN
		PERFORM wait_until('SELECT count(*) >= 1000 FROM target');
		RAISE 'late failure';
	END IF;
	RETURN id;
END $$;
CALL await(start(copy_step('{"workers": 4, "processor": "SELECT fail_late(item.id) AS id"}')));
SELECT is(error_message, 'late failure', 'the error of a range is the job''s') FROM last_job;
SELECT is(list($$SELECT number FROM parts WHERE status = 'FAILED'$$), '1', 'and its range is marked');
CREATE TABLE unfinished AS SELECT number, bounds FROM parts WHERE status <> 'COMPLETED';
SELECT 2000 - count(*) AS missing FROM target \gset
INSERT INTO source VALUES (1e15, 1, 0);
CALL restart(copy_step('{"workers": 1}'));
DELETE FROM source WHERE g = 0;
SELECT bag_eq('SELECT number, bounds FROM parts', 'TABLE unfinished', 'a restart has the stored ranges that are unfinished');
SELECT is(read_count, :missing::bigint, 'reads only the missing rows') FROM last_step;
SELECT copied_once('and needs only one worker');

INSERT INTO bad VALUES (30);
CALL await(start(copy_step('{"workers": 2}')));
DELETE FROM bad;
CALL restart(copy_step('{"workers": 4}'));
SELECT copied_once('a restart may have more workers');

-- Every worker meets a bad item before any of them commits.
CREATE FUNCTION check_skip_budget(isolation text) RETURNS bigint LANGUAGE sql
RETURN start(copy_step(jsonb_build_object('workers', 4, 'skip_limit', 2, 'isolation', isolation,
	'listeners', '{"before_chunk": "SELECT pg_sleep(0.1)", "after_chunk": "SELECT pg_sleep(0.1)"}'::jsonb)));
INSERT INTO bad SELECT id FROM source WHERE g % 25 = 10;

UPDATE gate SET is_open = false;
SELECT check_skip_budget('repeatable read') AS id \gset
SELECT await_paused(4);
UPDATE gate SET is_open = true;
CALL await(:id);
SELECT matches(error_message, '^skip limit of 2 exceeded', 'workers share one skip limit') FROM last_job;
SELECT is(count(*), 2::bigint, 'and do not pass it, even under repeatable read') FROM skips;

CALL restart(copy_step('{"workers": 4, "skip_limit": 79}'));
SELECT is(status || ' ' || (SELECT count(*) FROM skips), 'FAILED 79', 'a restart has only the rest of it') FROM last_job;
CALL restart(copy_step('{"workers": 4, "skip_limit": 80, "isolation": "serializable"}'));
SELECT is(exit_code, 'COMPLETED WITH SKIPS', 'all of it can be used') FROM last_step;
SELECT bag_eq($$SELECT id FROM target UNION ALL SELECT (item ->> 'id')::bigint FROM skips$$, 'SELECT id FROM source',
	'each row is written or skipped, once');
DELETE FROM bad;

SELECT start(copy_step('{"workers": 3, "processor": "SELECT item.id FROM pg_sleep(3600)"}')) AS id \gset
SELECT wait_until($$SELECT count(*) = 3 FROM pg_stat_activity JOIN stride.worker_activity() USING (pid) WHERE wait_event = 'PgSleep'$$);
SELECT stride.stop_job(:id, immediate => true);
SELECT is(final_status(:id), 'STOPPED', 'an immediate stop cancels every worker''s chunk');

-- Stops that land anywhere, also while helpers start and between ranges.
CREATE PROCEDURE stop_again_and_again(id bigint) LANGUAGE plpgsql AS $$
BEGIN
	PERFORM setseed(0.5);
	FOR i IN 1 .. 25 LOOP
		COMMIT;
		PERFORM pg_sleep(random() * 0.1);
		BEGIN
			PERFORM stride.stop_job(id, immediate => i % 3 > 0);
		EXCEPTION WHEN SQLSTATE 'ST006' THEN
		END;
		CALL await(id);
		EXIT WHEN final_status(id) <> 'STOPPED';
		id := stride.restart_job(id);
	END LOOP;
	CALL await(id);
END $$;
CALL stop_again_and_again(start(copy_step('{"workers": 4, "chunk_size": 3}')));
SELECT is(list($$SELECT error_message FROM stride.job_executions WHERE status = 'FAILED' AND instance_id = (SELECT instance_id FROM last_job)$$),
	'', 'no stop makes a job fail');
SELECT copied_once('or repeat a row');

SELECT * FROM finish();
