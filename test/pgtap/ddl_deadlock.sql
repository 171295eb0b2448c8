-- DDL that locks tables in another order than the application does steps aside, and neither of them fails.
\ir ../lib/steps.sql
\ir ../lib/sessions.sql
SELECT no_plan();

CREATE TABLE customer ();
CREATE TABLE orders ();
CREATE SEQUENCE tries;
CREATE VIEW order_locks AS SELECT * FROM pg_locks WHERE relation = 'orders'::regclass;

CREATE PROCEDURE order_when_locked() LANGUAGE plpgsql AS $$
BEGIN
	PERFORM wait_until($q$SELECT count(*) > 0 FROM order_locks WHERE mode = 'AccessExclusiveLock'$q$);
	INSERT INTO orders DEFAULT VALUES;
END $$;

-- The application holds the customers, and asks for the orders once somebody else has them.
CREATE FUNCTION start_application(name text) RETURNS int LANGUAGE sql AS $$
	SELECT setval('tries', 1, false);
	SELECT in_session(name, $q$SET deadlock_timeout = '3 min'; BEGIN; INSERT INTO customer DEFAULT VALUES$q$);
	SELECT dblink_send_query(name, 'CALL order_when_locked(); COMMIT');
$$;

-- The first try closes the circle.
CREATE PROCEDURE lock_both() LANGUAGE plpgsql AS $$
BEGIN
	LOCK orders;
	IF nextval('tries') = 1 THEN
		PERFORM wait_until('SELECT count(*) > 0 FROM order_locks WHERE NOT granted');
	END IF;
	LOCK customer;
END $$;

SELECT start_application('first') \gset
CALL run(stride.tasklet('s', 'CALL lock_both()', retry_limit => 0));
SELECT is(concat_ws(' ', status, error_sqlstate, retry_count), 'COMPLETED 0', 'a tasklet needs no retry for it') FROM last_step;
SELECT is(count(*), 1::bigint, 'and the application commits') FROM orders;

SELECT stride.define_job('migrate', ARRAY[stride.tasklet('s', 'SELECT 1 / 0')], listeners => '{"on_abandon": "CALL lock_both()"}'),
	stride.start_job('migrate') AS id \gset
CALL await(:id);
SELECT start_application('second') \gset
SELECT lives_ok(format('SELECT stride.abandon_job(%s)', :id), 'on_abandon gives its caller no error');
SELECT is(status || ' ' || currval('tries'), 'ABANDONED 2', 'it is tried again') FROM last_job;
SELECT is(count(*), 2::bigint, 'and the application commits') FROM orders;

SELECT * FROM finish();
