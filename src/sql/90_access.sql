/*
 * Every table is dumped, and shows a role only the rows of its own jobs.
 */
DO $$
DECLARE
	member record;
BEGIN
	FOR member IN
		SELECT oid::regclass AS name, relkind FROM pg_class
		WHERE relnamespace = 'stride'::regnamespace AND relkind IN ('r', 'S', 'v')
	LOOP
		EXECUTE format('GRANT SELECT ON %s TO PUBLIC', member.name);
		CONTINUE WHEN member.relkind = 'v';
		PERFORM pg_extension_config_dump(member.name, '');
		CONTINUE WHEN member.relkind = 'S';
		EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', member.name);
		CONTINUE WHEN member.name = 'stride.job'::regclass;
		EXECUTE format('CREATE POLICY own ON %s FOR SELECT USING (stride.is_own_job(job_id))', member.name);
	END LOOP;
END $$;

-- An estimate of rows would tell any role what the statistics hold.
DO $$
DECLARE
	private record;
BEGIN
	FOR private IN
		SELECT attrelid::regclass AS relation, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE relnamespace = 'stride'::regnamespace AND relkind = 'r' AND atttypid = ANY ('{text, text[], bytea}'::regtype[])
		  AND attname NOT IN ('name', 'step_name', 'status', 'replay_outcome')
	LOOP
		EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', private.relation, private.attname);
	END LOOP;
END $$;
