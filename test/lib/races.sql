-- Two small tables, and a way to change them while a step is in mid-chunk.
\ir steps.sql
\ir sessions.sql

CREATE TABLE t (id int PRIMARY KEY, family int, n int, active boolean DEFAULT true);
CREATE INDEX ON t (family);
CREATE TABLE parent (family int PRIMARY KEY, total bigint);
CREATE PROCEDURE fill() LANGUAGE sql AS $$
	TRUNCATE t, parent;
	INSERT INTO t SELECT id, (id - 1) / 2, 100 FROM generate_series(1, 6) id;
	INSERT INTO parent SELECT family, sum(n) FROM t GROUP BY 1
$$;
CREATE FUNCTION n_of(row_id int) RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
	RETURN (SELECT n FROM t WHERE id = row_id);
END $$;
CREATE FUNCTION values_of_t() RETURNS text LANGUAGE sql RETURN list('SELECT n FROM t ORDER BY id');

-- The application commits its change once the step, which has read by then, waits for it in mid-chunk.
CREATE PROCEDURE race(step jsonb, change text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint;
BEGIN
	CALL fill();
	COMMIT;
	PERFORM in_session('app', 'BEGIN; ' || change);
	id := start(step);
	COMMIT;
	PERFORM wait_until(format('SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND %s = ANY (pg_blocking_pids(pid)))',
		session_pid('app')));
	PERFORM in_session('app', 'COMMIT');
	CALL await(id);
END $$;
CREATE FUNCTION step(reader jsonb, writer text, processor text DEFAULT NULL) RETURNS jsonb LANGUAGE sql
RETURN stride.chunk('s', reader, stride.sql_writer(writer, assert_updates => false), processor,
					chunk_size => 2, lock_timeout => '0');

CREATE PROCEDURE run_filled(step jsonb) LANGUAGE plpgsql AS $$
BEGIN
	CALL fill();
	COMMIT;
	CALL run(step);
END $$;
CREATE FUNCTION totals() RETURNS text LANGUAGE sql RETURN list('SELECT total FROM parent ORDER BY family');
CREATE FUNCTION set_total(int, bigint) RETURNS void LANGUAGE plpgsql AS 'BEGIN UPDATE parent SET total = $2 WHERE family = $1; END';
