# A job archives orders and their lines, while a line of order 2 is being added.
# The delete cascades to that line, so it must have been archived too.

setup
{
	CREATE TABLE orders (id int PRIMARY KEY);
	CREATE TABLE line (order_id int REFERENCES orders ON DELETE CASCADE, product text);
	CREATE TABLE archived_line (LIKE line);
	CREATE VIEW order_view AS TABLE orders;
	INSERT INTO orders VALUES (1), (2);
	INSERT INTO line VALUES (1, 'old'), (2, 'old');
	CREATE FUNCTION delete_orders() RETURNS void LANGUAGE plpgsql AS
	$$BEGIN DELETE FROM orders WHERE id IN (SELECT id FROM stride.items() AS i (id int)); END$$;
	CREATE PROCEDURE launch(reader text, remover text DEFAULT 'DELETE FROM orders o USING items i WHERE o.id = i.id')
	BEGIN ATOMIC
		SELECT stride.define_job('archive', ARRAY[
			stride.chunk('all', stride.paging_reader(reader, 'id'), stride.composite_writer(
				stride.sql_writer('INSERT INTO archived_line SELECT l.* FROM line l JOIN items i ON i.id = l.order_id'),
				stride.sql_writer(remover)))]);
		SELECT stride.start_job('archive');
	END;
}

teardown
{
	DROP PROCEDURE launch;
	DROP FUNCTION delete_orders;
	DROP VIEW order_view;
	DROP TABLE orders, line, archived_line;
	SELECT FROM stride.drop_job('archive');
}

session customer
step add { BEGIN; INSERT INTO line VALUES (2, 'new'); }
step commit { COMMIT; }

session operator
setup { SET client_min_messages = warning; SET statement_timeout = '3min'; }
step plain { CALL launch('TABLE orders'); }
step function { CALL launch('TABLE orders', 'SELECT delete_orders()'); }
step view { CALL launch('TABLE order_view'); }
step blocked
{
	DO $$BEGIN
		WHILE NOT EXISTS (SELECT FROM stride.progress WHERE waiting_for = 'lock') LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END$$;
}
step wait { CALL stride.wait('archive'); }
step check { SELECT * FROM archived_line ORDER BY 1, 2; }

permutation add plain blocked commit wait check
permutation add function blocked commit wait check
permutation add view blocked commit wait check
