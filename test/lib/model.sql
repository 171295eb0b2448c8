-- What all cases of t/080_model.pl share.  The functions find a case's tables by the search_path.

CREATE SCHEMA model;
SET search_path = model;
SET check_function_bodies = off;

-- Each call is the next pass.  The test holds the advisory lock of each pass at which it has something to do.
CREATE SEQUENCE passes MINVALUE 0;
CREATE FUNCTION gate(no int DEFAULT 0) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
	pass bigint := nextval('model.passes');
BEGIN
	PERFORM pg_advisory_xact_lock_shared(pass);
	RETURN true;
END $$;

CREATE FUNCTION src_n(anyelement) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT n::bigint FROM src WHERE id = $1';
CREATE FUNCTION volatile_src_n(anyelement) RETURNS bigint LANGUAGE plpgsql AS
	'BEGIN RETURN (SELECT n FROM src WHERE id = $1); END';
CREATE FUNCTION parent_n(int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT n::bigint FROM parent WHERE family = $1';

CREATE FUNCTION double_src(key anyelement) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	seen bigint := (SELECT n FROM src WHERE id = key);
BEGIN
	UPDATE src SET n = seen * 2 + 1 WHERE id = key;
END $$;

CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.at = clock_timestamp(); RETURN NEW; END';

CREATE FUNCTION sum_into_parent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	UPDATE parent p SET total = (SELECT coalesce(sum(n), 0) FROM src s WHERE s.family = p.family)
	WHERE p.family IN (OLD.family, NEW.family);
	RETURN NULL;
END $$;

CREATE FUNCTION post_to_parent() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
	seen bigint := (SELECT n FROM parent WHERE family = NEW.family);
BEGIN
	UPDATE parent SET n = seen + 100 WHERE family = NEW.family;
	RETURN NULL;
END $$;

CREATE FUNCTION delete_from_dst() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN DELETE FROM dst WHERE no = OLD.no; RETURN NULL; END';

-- Replaces a table by one with the same columns, indexes and triggers, and with its rows or with none.
CREATE PROCEDURE replace_table(name text, with_rows boolean) LANGUAGE plpgsql AS $$
DECLARE
	triggers text := (SELECT string_agg(pg_get_triggerdef(oid), ';') FROM pg_trigger WHERE tgrelid = name::regclass);
BEGIN
	EXECUTE format('LOCK %1$I; CREATE TABLE fresh (LIKE %1$I INCLUDING ALL); INSERT INTO fresh SELECT * FROM %1$I WHERE %2$L;
					DROP TABLE %1$I; ALTER TABLE fresh RENAME TO %1$I; %3$s', name, with_rows, triggers);
END $$;

CREATE PROCEDURE cluster_src() LANGUAGE plpgsql AS $$
BEGIN
	-- A partitioned table cannot be clustered inside a transaction, but its partitions can.
	EXECUTE (SELECT string_agg(format('CLUSTER %s USING %s', indrelid::regclass, indexrelid::regclass), ';')
			 FROM pg_index JOIN pg_class c ON c.oid = indrelid
			 WHERE indisprimary AND relkind = 'r' AND relname LIKE 'src%' AND pg_table_is_visible(c.oid));
END $$;

-- The tables, as the cells of Model::Oracle.
CREATE FUNCTION cells() RETURNS TABLE (of_table text, family int, cell text, value text) LANGUAGE sql AS $$
	SELECT 'src', family, 'n ' || no, string_agg(coalesce(n::text, 'null'), ',') FROM src GROUP BY family, no
	UNION ALL SELECT 'src', family, 'active ' || no, '1' FROM src WHERE active
	UNION ALL SELECT 'dst', family, 'dst ' || no, string_agg(coalesce(n::text, 'null'), ',' ORDER BY n) FROM dst GROUP BY family, no
	UNION ALL SELECT 'parent', family, 'parent', coalesce(n::text, 'null') FROM parent
$$;
