-- Whatever the bad rows, chunk size, key and writer, a step does what a loop
-- with a savepoint for each item does.
\ir ../lib/steps.sql
SELECT no_plan();
SELECT setseed(0.5);

CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent VALUES (1);
CREATE TABLE source (id int PRIMARY KEY, tie int, amount text, code int, parent int, late int);
CREATE INDEX ON source (tie);
CREATE TABLE target (id int, amount int NOT NULL CHECK (amount >= 0), code int UNIQUE,
				  parent int REFERENCES parent, late int REFERENCES parent INITIALLY DEFERRED);
CREATE TABLE log (id int CHECK (id % 29 <> 0));
CREATE TABLE model (LIKE target INCLUDING ALL, FOREIGN KEY (parent) REFERENCES parent, FOREIGN KEY (late) REFERENCES parent);
CREATE TABLE model_skip (id int);
CREATE PROCEDURE write_all() LANGUAGE sql AS 'INSERT INTO target SELECT * FROM stride.items(NULL::target)';

-- Returns the status that the step should have.
CREATE FUNCTION run_model(skip_limit int, logs bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	item source;
BEGIN
	FOR item IN SELECT * FROM source ORDER BY id LOOP
		BEGIN
			CONTINUE WHEN item.id % 11 = 0;
			INSERT INTO model VALUES (item.id, item.amount::int, item.code, item.parent, item.late);
			PERFORM 1 / (item.id % 29) WHERE logs;
		EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
			IF (SELECT count(*) FROM model_skip) = skip_limit THEN
				RETURN 'FAILED';
			END IF;
			INSERT INTO model_skip VALUES (item.id);
		END;
	END LOOP;
	RETURN 'COMPLETED';
END $$;

CREATE TABLE trial (step jsonb, status text, skips bigint, fault text);
CREATE PROCEDURE try(rate float8, size int, key text, skip_limit int, writer jsonb) LANGUAGE plpgsql AS $$
DECLARE
	logs bool := writer::text LIKE '%log%';
	step jsonb := stride.chunk('s', stride.paging_reader('TABLE source', key), writer,
		'SELECT item.id, item.amount::int, item.code, item.parent, item.late WHERE item.id % 11 <> 0',
		chunk_size => size, skip_limit => skip_limit,
		listeners => '{"after_chunk": "SELECT stop_here() FROM target HAVING max(id) % 37 = 0"}');
	expected text;
BEGIN
	DELETE FROM source;
	DELETE FROM target;
	DELETE FROM log;
	DELETE FROM model;
	DELETE FROM model_skip;

	-- Which of two tied rows keeps a code would be chance, so ties have no duplicates.
	INSERT INTO source
	SELECT id, id / 7, CASE WHEN random() < rate THEN pick('x', '-1', NULL) ELSE '5' END,
		   id - CASE WHEN random() < rate AND key = 'id' THEN pick(1, 2, 20) ELSE 0 END,
		   1 + (random() < rate / 2)::int, 1 + (random() < rate / 2)::int
	FROM generate_series(1, 120) id;
	expected := run_model(skip_limit, logs);
	CALL run(step);
	CALL restart_while_stopped();
	INSERT INTO trial SELECT step, status, (SELECT count(*) FROM skips), CASE
		WHEN status <> expected THEN concat('status ', error_message)
		WHEN list('SELECT o FROM target o ORDER BY id') <> list('SELECT m FROM model m ORDER BY id')
			THEN concat('missing ', list('SELECT id FROM model EXCEPT SELECT id FROM target'),
						', extra ', list('SELECT id FROM target EXCEPT SELECT id FROM model'))
		WHEN list('SELECT item -> ''id'' FROM skips ORDER BY 1') <> list('TABLE model_skip') THEN 'skips'
		WHEN logs AND list('SELECT id FROM log ORDER BY id') <> list('SELECT id FROM target ORDER BY id') THEN 'log'
		WHEN EXISTS (SELECT FROM attempts
					 WHERE read_count <> write_count + filter_count + process_skip_count + write_skip_count) THEN 'sum'
		WHEN (SELECT sum(write_count) FROM attempts) <> (SELECT count(*) FROM target) THEN 'write count'
		WHEN status = 'COMPLETED' AND (SELECT sum(read_count) FROM attempts) <> 120 THEN 'read count' END
	FROM last_job;
END $$;

SELECT format('CALL try(%s, %s, %L, %s, %L)', pick(0.01, 0.05, 0.2, 0.6), pick(1, 4, 17, 50, 1000),
			  CASE n % 4 WHEN 0 THEN 'tie' ELSE 'id' END, CASE n % 4 WHEN 1 THEN pick(1, 5, 20) ELSE 1000 END,
			  pick(stride.table_writer('target'), stride.table_writer('target'),
				   stride.sql_writer('INSERT INTO target TABLE items RETURNING id'),
				   stride.sql_writer('CALL write_all()'),
				   stride.sql_writer('INSERT INTO log SELECT id FROM items; INSERT INTO target TABLE items'),
				   stride.composite_writer(stride.table_writer('target'), stride.sql_writer('INSERT INTO log SELECT id FROM items'))))
FROM generate_series(1, 48) n \gexec
SELECT is_empty($$SELECT fault, step - 'processor' - 'listeners' FROM trial WHERE fault IS NOT NULL$$, 'rows, skips and counts are the loop''s');
SELECT ok(bool_or(status = 'FAILED') AND max(skips) > 64, 'some runs passed their limit, and some skipped most rows') FROM trial;

SELECT * FROM finish();
