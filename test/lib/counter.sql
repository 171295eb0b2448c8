-- A job that adds 1 to each of 100 rows, and waits half way until the gate is open.

CREATE TABLE counter AS SELECT id, 0 AS n FROM generate_series(1, 100) id;
ALTER TABLE counter ADD PRIMARY KEY (id);
CREATE TABLE gate AS SELECT false AS is_open;

CREATE FUNCTION pass_gate(id int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	WHILE id > 50 AND NOT (SELECT is_open FROM gate) LOOP
		PERFORM pg_sleep(0.01);
	END LOOP;
	RETURN true;
END $$;

CREATE FUNCTION counting_step(external boolean DEFAULT NULL) RETURNS jsonb
RETURN stride.chunk('add', stride.paging_reader('SELECT id FROM counter', 'id'),
	stride.sql_writer('UPDATE counter c SET n = n + 1 FROM items i WHERE c.id = i.id'),
	processor => 'SELECT item.id WHERE pass_gate(item.id)', chunk_size => 10, external_effects => external);
SELECT stride.define_job('count', ARRAY[counting_step()]);

-- One word for the table: "50 done", or "doubled".
CREATE VIEW tally AS
SELECT CASE WHEN max(n) > 1 THEN 'doubled' ELSE sum(n) || ' done' END AS tally FROM counter;
