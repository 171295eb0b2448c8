/*
 * work.c
 *		What a one-off job does, in a form that can be stored and compared.
 *
 * A table is recorded by its name and its OID, and either finds it again: a
 * dump changes the OID, and a rename the name.  A false match costs only a
 * refusal, whereas a missed one would change rows twice.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "compat.h"
#include "job/work.h"

char *
work_digest(const char *text)
{
	bytea	   *digest = DatumGetByteaPP(DirectFunctionCall1(sha256_bytea, CStringGetTextDatum(text)));
	char	   *digits = palloc0(2 * VARSIZE_ANY_EXHDR(digest) + 1);

	hex_encode(VARDATA_ANY(digest), VARSIZE_ANY_EXHDR(digest), digits);
	return digits;
}

static void
begin_table(JsonBuilder *place, Oid table)
{
	json_begin(place);
	json_put_text(place, "schema", get_namespace_name(get_rel_namespace(table)));
	json_put_text(place, "name", get_rel_name(table));
	json_put_int(place, "oid", table);
}

void
work_add_write(Work *work, CmdType action, Oid table, List *column_names)
{
	JsonBuilder write;

	begin_table(&write, table);
	json_put_text(&write, "action", action == CMD_INSERT ? "insert" : action == CMD_UPDATE ? "update" : "delete");
	json_put_texts(&write, "columns", column_names);
	work->writes = lappend(work->writes, json_finish(&write));
}

void
work_add_source(Work *work, const char *name)
{
	work->sources = lappend(work->sources, json_with_text(NULL, "name", name));
}

void
work_add_source_table(Work *work, Oid table)
{
	JsonBuilder source;

	begin_table(&source, table);
	work->sources = lappend(work->sources, json_finish(&source));
}

Jsonb *
work_to_json(const Work *work)
{
	JsonBuilder json;

	json_begin(&json);
	json_put_text(&json, "meaning", work->meaning);
	json_put_text(&json, "spelling", work->spelling);
	json_put_children(&json, "writes", work->writes);
	json_put_children(&json, "sources", work->sources);
	return json_finish(&json);
}

Work *
work_from_json(Jsonb *json)
{
	Work	   *work = palloc(sizeof(Work));

	*work = (Work) {
		json_text(json, "meaning"), json_text(json, "spelling"),
		json_children(json, "writes"), json_children(json, "sources")
	};
	return work;
}

static bool
same_digest(const char *a, const char *b)
{
	return a != NULL && b != NULL && strcmp(a, b) == 0;
}

bool
work_is_same(const Work *a, const Work *b)
{
	return same_digest(a->meaning, b->meaning) || same_digest(a->spelling, b->spelling);
}

/* InvalidOid for a file, or for a table that is gone. */
static Oid
find_table(Jsonb *place)
{
	const char *schema = json_text(place, "schema");
	Oid			table = schema ? get_relname_relid(json_text(place, "name"), get_namespace_oid(schema, true)) : InvalidOid;

	return OidIsValid(table) ? table : (Oid) json_int(place, "oid", InvalidOid);
}

static bool
includes_table(Oid parent, Oid table)
{
	return list_member_oid(find_all_inheritors(parent, NoLock, NULL), table);
}

/* Do the two have rows in common, as a table has with its partitions? */
static bool
places_overlap(Jsonb *a, Jsonb *b)
{
	Oid			first = find_table(a);
	Oid			second = find_table(b);

	if (!OidIsValid(first) || !OidIsValid(second))
		return first == second && strcmp(json_text(a, "name"), json_text(b, "name")) == 0;
	if (json_int(a, "oid", 0) == json_int(b, "oid", 0))
		return true;
	return get_rel_name(first) != NULL && get_rel_name(second) != NULL &&
		(includes_table(first, second) || includes_table(second, first));
}

static bool
any_places_overlap(List *some, List *others)
{
	foreach_ptr(Jsonb, one, some)
	{
		foreach_ptr(Jsonb, other, others)
		{
			if (places_overlap(one, other))
				return true;
		}
	}
	return false;
}

bool
work_shares_target(const Work *a, const Work *b)
{
	return any_places_overlap(a->writes, b->writes);
}

static bool
has_action(Jsonb *write, const char *action)
{
	return strcmp(json_text(write, "action"), action) == 0;
}

/* An earlier column that is missing now may have been renamed to any of the later ones. */
static bool
columns_overlap(Jsonb *later, Jsonb *earlier)
{
	foreach_ptr(char, column, json_texts(earlier, "columns"))
	{
		if (get_attnum(find_table(later), column) == InvalidAttrNumber)
			return true;
		foreach_ptr(char, other, json_texts(later, "columns"))
		{
			if (strcmp(column, other) == 0)
				return true;
		}
	}
	return false;
}

char *
work_repeats(const Work *later, const Work *earlier)
{
	bool		has_same_rows = later->sources == NIL || earlier->sources == NIL ||
		any_places_overlap(later->sources, earlier->sources);

	/* Work that deletes leaves none of the rows that it has done, so nothing can do them again. */
	foreach_ptr(Jsonb, done, earlier->writes)
	{
		if (has_action(done, "delete"))
			return NULL;
	}
	foreach_ptr(Jsonb, done, earlier->writes)
	{
		foreach_ptr(Jsonb, write, later->writes)
		{
			if (has_action(write, json_text(done, "action")) && places_overlap(write, done) &&
				(has_action(write, "insert") ? has_same_rows : columns_overlap(write, done)))
				return json_text(write, "name");
		}
	}
	return NULL;
}
