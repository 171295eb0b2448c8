-- For pgTAP files about an incremental job "j" on a table "event".  Include steps.sql and sessions.sql first.

CREATE PROCEDURE tick(params jsonb DEFAULT NULL) LANGUAGE plpgsql AS
$$BEGIN CALL await(stride.start_next('j', params, again => true)); END$$;
CREATE FUNCTION ending() RETURNS text LANGUAGE sql RETURN (SELECT coalesce(error_message, outcome()) FROM last_job);

-- Afterwards no row version shows how a row came to be.  After a "vacuum" neither does the WAL.
CREATE PROCEDURE lose_traces(way text DEFAULT 'vacuum', at_time timestamptz DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
	updater xid;
BEGIN
	IF way = 'rewrite' THEN
		ALTER TABLE event ALTER note TYPE int USING note + 0;
		RETURN;
	END IF;
	UPDATE event SET note = note + 1 WHERE at = at_time IS NOT FALSE;

	-- Any older snapshot, such as autovacuum's, would keep the old versions.
	updater := pg_current_xact_id();
	LOOP
		COMMIT;
		EXIT WHEN NOT EXISTS (SELECT FROM pg_stat_activity WHERE greatest(age(backend_xmin), age(backend_xid)) >= age(updater));
		PERFORM pg_sleep(0.01);
	END LOOP;
	PERFORM in_session('other', 'VACUUM FREEZE event');
	IF way = 'vacuum' THEN
		PERFORM pg_switch_wal();
		CHECKPOINT;
	END IF;
END $$;
