-- Describes all that the extension installs, to compare an update with a fresh install.

WITH extension AS (
	SELECT * FROM pg_extension WHERE extname = 'pg_stride'
), member AS (
	SELECT classid, objid FROM pg_depend, extension
	WHERE refclassid = 'pg_extension'::regclass AND refobjid = extension.oid AND deptype = 'e'
), relation AS (
	SELECT * FROM pg_class WHERE relnamespace = 'stride'::regnamespace
)
SELECT concat_ws(' ', 'extension', extversion, dumped::regclass, condition)
FROM extension, unnest(extconfig, extcondition) config (dumped, condition)
UNION ALL
SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name)) FROM member
UNION ALL
SELECT concat_ws(' ', pg_get_functiondef(oid),
				 ARRAY(SELECT unnest(coalesce(proacl, acldefault('f', proowner)))::text ORDER BY 1))
FROM pg_proc WHERE pronamespace = 'stride'::regnamespace AND prokind <> 'a'
UNION ALL
SELECT concat_ws(' ', relname, relacl, reloptions, relrowsecurity, pg_get_viewdef(oid), pg_get_indexdef(oid)) FROM relation
UNION ALL
SELECT concat_ws(' ', relname, attnum, attname, attacl, attstorage, attstattarget, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))
FROM relation
JOIN pg_attribute ON attrelid = relation.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
UNION ALL
SELECT concat_ws(' ', conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE connamespace = 'stride'::regnamespace
UNION ALL
SELECT pg_get_triggerdef(t.oid) FROM pg_trigger t JOIN relation ON relation.oid = tgrelid WHERE NOT tgisinternal
UNION ALL
SELECT concat_ws(' ', tablename, policyname, roles, cmd, qual, with_check) FROM pg_policies WHERE schemaname = 'stride'
ORDER BY 1;
