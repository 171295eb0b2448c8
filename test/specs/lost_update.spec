# A job doubles every balance while a deposit to account 2 is uncommitted.  The
# job waits for that row, and must then double 150, not the 100 that it could see.

setup
{
	CREATE TABLE branch (id int PRIMARY KEY);
	CREATE TABLE account (id int PRIMARY KEY, code int, balance int, branch int REFERENCES branch);
	INSERT INTO account SELECT id, -id, 100 FROM generate_series(1, 3) id;
	CREATE TABLE bonus (id int, amount int);
	CREATE VIEW account_view AS TABLE account;
	CREATE FUNCTION set_balances() RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		UPDATE account a SET balance = i.balance * 2
		FROM stride.items() AS i (id int, code int, balance int, branch int) WHERE a.id = i.id;
	END $$;
	CREATE PROCEDURE launch(reader text, key text DEFAULT 'id', processor text DEFAULT NULL,
		writer text DEFAULT 'UPDATE account a SET balance = i.balance * 2 FROM items i WHERE a.id = i.id')
	BEGIN ATOMIC
		SELECT stride.define_job('double', ARRAY[
			stride.chunk('all', stride.paging_reader(reader, key), stride.sql_writer(writer), processor)]);
		SELECT stride.start_job('double');
	END;
}

teardown
{
	DROP PROCEDURE launch;
	DROP FUNCTION set_balances;
	DROP VIEW account_view;
	DROP TABLE account, bonus, branch;
	SELECT FROM stride.drop_job('double');
}

session customer
step deposit { BEGIN; UPDATE account SET balance = balance + 50 WHERE id = 2; }
step award { BEGIN; SELECT FROM account WHERE id = 2 FOR UPDATE; INSERT INTO bonus VALUES (2, 50); }
step found { BEGIN; SELECT FROM account WHERE id = 2 FOR UPDATE; INSERT INTO branch VALUES (1); }
step commit { COMMIT; }

session operator
setup { SET client_min_messages = warning; SET statement_timeout = '3min'; }
step plain { CALL launch('TABLE account'); }
step function { CALL launch('TABLE account', writer => 'SELECT set_balances()'); }
step unindexed { CALL launch('TABLE account', key => 'code'); }
step view { CALL launch('TABLE account_view'); }
step grouped { CALL launch('SELECT id, sum(balance) AS balance FROM account GROUP BY id'); }
step lookup
{
	CALL launch('SELECT generate_series(1, 3) AS id', processor => 'SELECT * FROM account WHERE id = item.id');
}
step strict
{
	DO $$BEGIN
		PERFORM stride.define_job('double', ARRAY[stride.chunk('all', stride.paging_reader('TABLE account', 'id'),
			stride.sql_writer('UPDATE account a SET balance = i.balance * 2 FROM items i WHERE a.id = i.id'),
			retry_limit => 0, skip => ARRAY['serialization_failure'], skip_limit => 3)]);
		PERFORM stride.start_job('double');
	END$$;
}
step with_bonus
{
	CALL launch('TABLE account', writer => 'UPDATE account a
		SET balance = 2 * (i.balance + (SELECT coalesce(sum(amount), 0) FROM bonus WHERE id = i.id))
		FROM items i WHERE a.id = i.id');
}
step to_branch
{
	CALL launch('TABLE account', writer => 'UPDATE account a SET balance = 200, branch = 1 FROM items i WHERE a.id = i.id');
}
step both
{
	DO $$BEGIN
		PERFORM stride.define_job('double', ARRAY[stride.chunk('all', stride.paging_reader('TABLE account', 'id'),
			stride.composite_writer(
				stride.sql_writer('UPDATE account a SET balance = i.balance * 2 FROM items i WHERE a.id = i.id'),
				stride.sql_writer('UPDATE bonus b SET amount = amount * 2 FROM items i WHERE b.id = i.id', false)))]);
		PERFORM stride.start_job('double');
	END$$;
}
step dml
{
	DO $$BEGIN
		PERFORM stride.define_job('double', ARRAY[stride.dml('all', 'UPDATE account SET balance = balance * 2')]);
		PERFORM stride.start_job('double');
	END$$;
}
step blocked
{
	DO $$BEGIN
		WHILE NOT EXISTS (SELECT FROM stride.progress WHERE waiting_for = 'lock') LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END$$;
}
step wait { CALL stride.wait('double'); }
step check { SELECT array_agg(balance ORDER BY id) AS balances FROM account; }
step bonuses { SELECT amount FROM bonus; }

permutation deposit plain blocked commit wait check
permutation deposit function blocked commit wait check
permutation deposit unindexed blocked commit wait check
permutation deposit view blocked commit wait check
permutation deposit grouped blocked commit wait check
permutation deposit lookup blocked commit wait check
permutation deposit dml blocked commit wait check

# The conflict that makes a step begin to lock is neither retried nor skipped.
permutation deposit strict blocked commit wait check

# The account is only locked, and stands for rows in another table.
permutation award with_bonus blocked commit wait check
permutation award both blocked commit wait bonuses
permutation found to_branch blocked commit wait check
