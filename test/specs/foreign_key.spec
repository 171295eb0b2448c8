# A job inserts the children of parents 1 to 3, while parent 3 is being deleted.

setup
{
	CREATE TABLE parent (id int PRIMARY KEY, note text);
	CREATE TABLE child (id int REFERENCES parent);
	CREATE TABLE gate (id int PRIMARY KEY);
	INSERT INTO parent VALUES (1), (2), (3);
	SELECT FROM stride.define_job('adopt', ARRAY[
		stride.chunk('all', stride.cursor_reader('SELECT generate_series(1, 3) AS id'),
			stride.composite_writer(stride.table_writer('child'), stride.table_writer('gate')), skip_limit => 1)]);
}

teardown
{
	DROP TABLE parent, child, gate;
	SELECT FROM stride.drop_job('adopt');
}

session other
step begin { BEGIN; }
step delete { DELETE FROM parent WHERE id = 3; }
step annotate { UPDATE parent SET note = 'changed' WHERE id = 3; }
step rewrite { ALTER TABLE parent ADD COLUMN weight float8 DEFAULT random(); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session keeper
step close { BEGIN; INSERT INTO gate VALUES (1); }
step open { ROLLBACK; }

session operator
setup { SET client_min_messages = error; SET statement_timeout = '3min'; }
step launch { SELECT FROM stride.start_job('adopt'); }
step blocked
{
	DO $$BEGIN
		WHILE NOT EXISTS (SELECT FROM stride.progress WHERE waiting_for = 'lock') LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END$$;
}
step free { SELECT id AS can_be_deleted FROM parent FOR UPDATE SKIP LOCKED; }
step wait { CALL stride.wait('adopt'); }
step check { SELECT array_agg(id ORDER BY id) AS children FROM child; }

# The job waits to see whether the parent goes.
permutation begin delete launch blocked commit wait check
permutation begin delete launch blocked rollback wait check

# Until it commits it holds every parent, also in a version that was being written meanwhile.
permutation close launch blocked free open wait check
permutation close begin annotate launch blocked commit free open wait check

# A table that was rewritten looks empty to a snapshot from before the wait for it.
permutation begin rewrite launch blocked commit wait check
