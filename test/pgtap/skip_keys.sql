-- Once a key has been violated, rows are probed before they are stored.  What is
-- skipped, and with which message, must equal a savepoint for each row.

SELECT setseed(0.25);

CREATE TABLE parent (a bigint, b text, PRIMARY KEY (b, a), UNIQUE (a));
INSERT INTO parent SELECT a, 'b' || a FROM generate_series(1, 90) a;

CREATE TABLE source AS
SELECT id, id - (random() < 0.05)::int AS rising, (random() * 20000)::int AS scattered,
	   nullif((random() * 100)::int, 0) AS a
FROM generate_series(1, 3000) id;
ALTER TABLE source ADD PRIMARY KEY (id), ADD b text;
UPDATE source SET b = 'b' || CASE WHEN random() < 0.02 THEN 1 ELSE a END;

CREATE TABLE shape (name text, setup text);
INSERT INTO shape VALUES
	('rising key', 'ALTER TABLE target ADD UNIQUE (rising)'),
	('keys already there', 'ALTER TABLE target ADD UNIQUE (id);
		INSERT INTO target (id) SELECT generate_series(3, 3000, 37); DELETE FROM target WHERE id % 2 = 0'),
	('scattered key', 'ALTER TABLE target ADD UNIQUE (scattered)'),
	('descending index', 'CREATE UNIQUE INDEX ON target (rising DESC)'),
	('two columns, with nulls', 'ALTER TABLE target ADD UNIQUE (b, a)'),
	('partial index', 'CREATE UNIQUE INDEX ON target (rising) WHERE a > 50'),
	('foreign key of another type', 'ALTER TABLE target ADD FOREIGN KEY (a) REFERENCES parent (a)'),
	('foreign key in another order', 'ALTER TABLE target ADD FOREIGN KEY (a, b) REFERENCES parent (a, b)'),
	('both kinds', 'ALTER TABLE target ADD UNIQUE (rising), ADD FOREIGN KEY (a) REFERENCES parent (a)');

CREATE TABLE verdict (shape text, by_job boolean, id int, message text, detail text);

CREATE PROCEDURE compare() LANGUAGE plpgsql AS $$
DECLARE
	s shape;
	item source;
	error_detail text;
	execution bigint;
	fresh text := 'DROP TABLE IF EXISTS target; CREATE TABLE target (LIKE source); ';
BEGIN
	FOREACH s IN ARRAY ARRAY(SELECT shape FROM shape) LOOP
		EXECUTE fresh || s.setup;
		FOR item IN SELECT * FROM source ORDER BY id LOOP
			BEGIN
				INSERT INTO target VALUES (item.*);
			EXCEPTION WHEN integrity_constraint_violation THEN
				GET STACKED DIAGNOSTICS error_detail = PG_EXCEPTION_DETAIL;
				INSERT INTO verdict VALUES (s.name, false, item.id, SQLERRM, error_detail);
			END;
		END LOOP;

		EXECUTE fresh || s.setup;
		PERFORM stride.define_job(s.name, ARRAY[stride.chunk('copy',
			stride.paging_reader('TABLE source', 'id'), stride.table_writer('target'), skip_limit => 3000)]);
		execution := stride.start_job(s.name);
		CALL stride.wait(execution);
		INSERT INTO verdict
		SELECT s.name, true, (k.item -> 'id')::int, message, detail
		FROM stride.skipped_items k WHERE job_execution_id = execution;
	END LOOP;
END $$;

SET client_min_messages = error;
CALL compare();

SELECT plan(1 + count(*)::int) FROM shape;
SELECT set_eq('SELECT shape FROM verdict GROUP BY shape HAVING count(*) > 20', 'SELECT name FROM shape',
	'every shape has bad rows');
SELECT bag_eq(format('SELECT id, message, detail FROM verdict WHERE shape = %L AND by_job', name),
			  format('SELECT id, message, detail FROM verdict WHERE shape = %L AND NOT by_job', name), name)
FROM shape;
SELECT * FROM finish();
