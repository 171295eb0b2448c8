# Row 1 commits after row 2.  A one-off job that has passed its key does not see
# it; an incremental job that takes its mark under a lock waits for it.

setup
{
	CREATE TABLE event (id int PRIMARY KEY);
	CREATE TABLE copied (id int PRIMARY KEY);
	CREATE TABLE mark AS SELECT 0 AS done, 0 AS upto;
	SELECT FROM stride.define_job('one_off', ARRAY[
		stride.chunk('copy', stride.paging_reader('TABLE event', 'id'), stride.table_writer('copied'))]);
	SELECT FROM stride.define_job('incremental', ARRAY[
		stride.tasklet('mark', 'LOCK event IN SHARE MODE; UPDATE mark SET done = upto, upto = (SELECT max(id) FROM event)'),
		stride.chunk('copy',
			stride.paging_reader('SELECT id FROM event, mark WHERE id > done AND id <= upto', 'id'),
			stride.table_writer('copied'))]);
}

teardown
{
	DROP TABLE event, copied, mark;
	SELECT FROM stride.drop_job('one_off'), stride.drop_job('incremental') AS again;
}

session slow
step insert_1 { BEGIN; INSERT INTO event VALUES (1); }
step commit { COMMIT; }

session operator
setup { SET client_min_messages = warning; SET statement_timeout = '3min'; }
step insert_2 { INSERT INTO event VALUES (2); }
step one_off { CALL stride.run_job('one_off'); }
step incremental { DO $$BEGIN PERFORM stride.start_next('incremental'); END$$; }
step blocked
{
	DO $$BEGIN
		WHILE NOT EXISTS (SELECT FROM stride.progress WHERE waiting_for = 'lock') LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END$$;
}
step wait { CALL stride.wait('incremental'); }
step check { SELECT id FROM copied ORDER BY id; }

permutation insert_1 insert_2 one_off commit check
permutation insert_1 insert_2 incremental blocked commit wait check
