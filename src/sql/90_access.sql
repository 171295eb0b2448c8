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
		EXECUTE format('CREATE POLICY own ON %s FOR SELECT USING (job_id IN (SELECT id FROM stride.job))',
					   member.name);
	END LOOP;
END $$;
