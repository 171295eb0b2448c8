-- docs/reference.md names all that users can call, pass, read or catch.

\set reference `cat "$STRIDE_CHECKOUT/docs/reference.md"`
\set header `cat "$STRIDE_CHECKOUT/src/pg_stride.h"`

SELECT plan(4);

CREATE TABLE word AS SELECT DISTINCT w[1] AS word FROM regexp_matches(:'reference', '[\w.]*\w', 'g') w;

SELECT is_empty($$
	SELECT proname, name
	FROM pg_proc p, unnest(proname::text || proargnames[1:pronargs]) name
	WHERE pronamespace = 'stride'::regnamespace AND obj_description(p.oid, 'pg_proc') NOT LIKE 'internal%'
	  AND name NOT IN (TABLE word)$$,
	'every function and argument');

SELECT is_empty($$
	SELECT relname, name
	FROM pg_class c JOIN pg_attribute ON attrelid = c.oid, unnest(ARRAY[relname, attname]::text[]) name
	WHERE relnamespace = 'stride'::regnamespace AND relkind = 'v' AND name NOT IN (TABLE word)$$,
	'every view and column');

SELECT is_empty($$SELECT name FROM pg_settings WHERE name LIKE 'stride.%' AND name NOT IN (TABLE word)$$,
	'every setting');

CREATE TABLE code AS
SELECT translate(c[1], ''',', '') AS code FROM regexp_matches(:'header', 'MAKE_SQLSTATE\((.*?)\)', 'g') c;
SELECT set_has('TABLE word', 'TABLE code', 'every SQLSTATE');

SELECT * FROM finish();
