# A table is rewritten while a chunk waits for it.  To a repeatable read snapshot
# from before the wait it looks empty, which the job must not take for the truth.

setup
{
	CREATE TABLE account (id int PRIMARY KEY, balance int);
	INSERT INTO account SELECT id, 100 FROM generate_series(1, 4) id;
	CREATE VIEW account_view AS TABLE account;
	CREATE TABLE rate AS SELECT 2 AS factor;
	CREATE TABLE gate AS SELECT true AS is_shut;
	CREATE PROCEDURE launch(reader text, processor text DEFAULT NULL)
	BEGIN ATOMIC
		SELECT stride.define_job('double', ARRAY[stride.chunk('all', stride.paging_reader(reader, 'id'),
			stride.sql_writer('UPDATE account a SET balance = i.balance * 2 FROM items i WHERE a.id = i.id'), processor,
			chunk_size => 2, pause_while => 'SELECT is_shut FROM gate')]);
		SELECT stride.start_job('double');
	END;
	CREATE PROCEDURE await(reason text) LANGUAGE plpgsql AS $$
	BEGIN
		WHILE NOT EXISTS (SELECT FROM stride.progress WHERE waiting_for = reason) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END $$;
}

teardown
{
	DROP PROCEDURE launch, await;
	DROP VIEW account_view;
	DROP TABLE account, rate, gate;
	SELECT FROM stride.drop_job('double');
}

session other
step rewrite_source { BEGIN; ALTER TABLE account ADD COLUMN weight float8 DEFAULT random(); }
step reload_lookup { BEGIN; TRUNCATE rate; INSERT INTO rate VALUES (2); }
step commit { COMMIT; }

session operator
setup { SET client_min_messages = warning; SET statement_timeout = '3min'; }
step plain { CALL launch('SELECT id, balance FROM account'); }
step view { CALL launch('TABLE account_view'); }
step lookup { CALL launch('TABLE account_view', 'SELECT item.* FROM rate'); }
step paused { CALL await('pause_while'); }
step go { UPDATE gate SET is_shut = false; }
step blocked { CALL await('lock'); }
step wait { CALL stride.wait('double'); }
step check { SELECT array_agg(balance ORDER BY id) AS balances FROM account; }

permutation plain paused rewrite_source go blocked commit wait check
permutation view paused rewrite_source go blocked commit wait check
permutation lookup paused reload_lookup go blocked commit wait check
