-- What psql's \df+ and \dv+ show.
SELECT plan(2);

CREATE VIEW member AS
SELECT o.type, o.identity, obj_description(objid, classid::regclass::text::name) AS comment
FROM pg_depend, pg_identify_object(classid, objid, 0) o
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_stride')
  AND o.type IN ('function', 'procedure', 'aggregate', 'view');

SELECT set_has('SELECT type FROM member', $$VALUES ('function'), ('procedure'), ('view')$$, 'the members are found');
SELECT is_empty('SELECT type, identity FROM member WHERE comment IS NULL', 'every function, procedure and view has a comment');

SELECT * FROM finish();
