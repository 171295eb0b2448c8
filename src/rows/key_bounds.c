/*
 * key_bounds.c
 *		Ranges of a keyed query, as they are stored.
 */
#include "postgres.h"

#include "reader/reader.h"
#include "rows/key_bounds.h"

void
key_put(JsonBuilder *builder, const char *name, const Keyset *keyset, Key key)
{
	if (key.values != NULL)
		json_put_texts(builder, name, keyset_to_texts(keyset, key));
}

Key
key_load(Jsonb *object, const char *name, const Keyset *keyset, MemoryContext context)
{
	List	   *texts = json_texts(object, name);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Key			key = keyset_from_texts(keyset, texts);

	MemoryContextSwitchTo(caller);
	return key;
}

static void
begin_bounds(JsonBuilder *bounds, const KeyedQuery *keyed)
{
	json_begin(bounds);
	json_put_text(bounds, "key", keyed_query_signature(keyed));
	json_put_text(bounds, "table", keyed_query_key_table(keyed));
}

Jsonb *
key_bounds_without_end(const KeyedQuery *keyed)
{
	JsonBuilder bounds;

	begin_bounds(&bounds, keyed);
	json_put_bool(&bounds, "open", true);
	return json_finish(&bounds);
}

static Jsonb *
make_bounds(const KeyedQuery *keyed, Key after, Key through)
{
	JsonBuilder bounds;

	begin_bounds(&bounds, keyed);
	key_put(&bounds, "after", keyed->keyset, after);
	key_put(&bounds, "through", keyed->keyset, through);
	return json_finish(&bounds);
}

List *
key_bounds_of_range(const KeyedQuery *keyed, const KeyRange *range, int parts)
{
	Key			after = range->lower;
	List	   *bounds = NIL;

	if (range->upper.values != NULL && parts > 1)
	{
		foreach_ptr(Key, cut, keyed_query_cuts(keyed, parts, range))
		{
			bounds = lappend(bounds, make_bounds(keyed, after, *cut));
			after = *cut;
		}
	}
	return lappend(bounds, make_bounds(keyed, after, range->upper));
}

List *
key_bounds_divide(const KeyedQuery *keyed, int parts)
{
	return key_bounds_of_range(keyed, &(KeyRange) {.upper = keyed_query_last_key(keyed)}, parts);
}

void
key_bounds_check(const KeyedQuery *keyed, Jsonb *bounds)
{
	const char *old_key = json_text(bounds, "key");
	const char *new_key = keyed_query_signature(keyed);
	const char *old_table = json_text(bounds, "table");
	const char *new_table = keyed_query_key_table(keyed);

	if (old_key == NULL)
		report_unfit_checkpoint("The step was begun with a reader that has no key.");
	if (strcmp(old_key, new_key) != 0)
		report_unfit_checkpoint(psprintf("The step was begun with the key (%s), and now has (%s).",
										 old_key, new_key));
	if (old_table != NULL && new_table != NULL && strcmp(old_table, new_table) != 0)
		report_unfit_checkpoint(psprintf("The step was begun on table %s, and now reads %s.",
										 old_table, new_table));
}
