/*
 * keyed_refetch.c
 *		Finding a skipped row again by its key.
 *
 * A key need not be unique, and the other rows that have it were written when
 * this one was skipped.  So a locator also has marks: the values of a primary
 * key that told the row from those others or, failing that, all its values.  A
 * row that cannot be told for certain is never taken.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "base/values.h"
#include "pg_stride.h"
#include "rows/keyed_refetch.h"

struct KeyedRefetch
{
	const KeyedQuery *keyed;
	KeyLookup  *lookup;
	bool		whole_keys;

	/* Found when first needed, which most steps never come to. */
	const char *signature;
	List	   *primary_keys;	/* for each that the query shows, a list of its columns */
	List	   *own_primary_key;	/* that of the key's table, unless the key has it */
};

typedef struct Candidate
{
	ChunkItem	row;
	char	  **texts;			/* of its values, each made when first compared */
	bool		is_taken;
} Candidate;

/* A key that is looked for, and the rows that have it now. */
typedef struct Wanted
{
	Key			key;
	Candidate  *candidates;
	int			count;
} Wanted;

KeyedRefetch *
keyed_refetch_create(const KeyedQuery *keyed, const RowLocks *locks, bool whole_keys)
{
	KeyedRefetch *refetch = palloc0(sizeof(KeyedRefetch));

	refetch->keyed = keyed;
	refetch->lookup = key_lookup_create(keyed, locks);
	refetch->whole_keys = whole_keys;
	return refetch;
}

/* Those of some result columns that show a table's whole primary key, or NIL. */
static List *
shown_primary_key(const KeyedQuery *keyed, Oid table, int first, int count)
{
	Oid			constraint;
	Bitmapset  *missing = get_primary_key_attnos(table, true, &constraint);
	List	   *columns = NIL;

	for (int i = first; i < first + count; i++)
	{
		TableColumn origin;

		if (keyed_column_origin(keyed, i, &origin) && origin.table == table &&
			bms_is_member(origin.column - FirstLowInvalidHeapAttributeNumber, missing))
		{
			missing = bms_del_member(missing, origin.column - FirstLowInvalidHeapAttributeNumber);
			columns = lappend_int(columns, i);
		}
	}
	return bms_is_empty(missing) ? columns : NIL;
}

static void
examine_query(KeyedRefetch *refetch)
{
	const KeyedQuery *keyed = refetch->keyed;
	int			width = keyed->desc->natts;
	MemoryContext caller;
	TableColumn origin;
	ListCell   *cell;

	if (refetch->signature != NULL)
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(refetch));
	if (keyed_column_origin(keyed, width, &origin) &&
		shown_primary_key(keyed, origin.table, width, keyed->keyset->count) == NIL)
		refetch->own_primary_key = shown_primary_key(keyed, origin.table, 0, width);
	refetch->primary_keys = list_make1(refetch->own_primary_key);
	foreach(cell, tables_read(keyed->analyzed))
		refetch->primary_keys = lappend(refetch->primary_keys, shown_primary_key(keyed, lfirst_oid(cell), 0, width));
	refetch->signature = keyed_query_signature(keyed);
	MemoryContextSwitchTo(caller);
}

static bool
have_equal_keys(const KeyedQuery *keyed, const ChunkItem *a, const ChunkItem *b)
{
	return keyset_compare(keyed->keyset, item_key(keyed, ITEM_AND_KEY, a), item_key(keyed, ITEM_AND_KEY, b)) == 0;
}

/* Does another row have the item's key, and its values in these columns? */
static bool
has_twin(const KeyedQuery *keyed, const Chunk *chunk, int ordinal, List *columns)
{
	const ChunkItem *item = &chunk->items[ordinal];

	for (int step = -1; step <= 1; step += 2)
	{
		for (int i = ordinal + step;
			 i >= 0 && i < chunk->count && have_equal_keys(keyed, item, &chunk->items[i]); i += step)
		{
			if (items_agree_in(keyed->desc, columns, item, &chunk->items[i]))
				return true;
		}
	}
	return false;
}

static char *
column_text(TupleDesc desc, const ChunkItem *row, int column)
{
	return row->isnull[column] ? NULL : value_to_text(row->values[column], TupleDescAttr(desc, column)->atttypid);
}

static void
put_marks(JsonBuilder *locator, TupleDesc desc, const ChunkItem *item, List *columns)
{
	List	   *names = NIL;
	List	   *texts = NIL;

	for (int i = 0; i < list_length(columns); i++)
	{
		names = lappend(names, NameStr(TupleDescAttr(desc, list_nth_int(columns, i))->attname));
		texts = lappend(texts, column_text(desc, item, list_nth_int(columns, i)));
	}
	json_put_texts(locator, "columns", names);
	json_put_texts(locator, "marks", texts);
}

/* NIL if only all its values tell the item from the other rows of its key. */
static List *
telling_primary_key(const KeyedRefetch *refetch, const Chunk *chunk, int ordinal)
{
	foreach_ptr(List, columns, refetch->primary_keys)
	{
		if (!has_twin(refetch->keyed, chunk, ordinal, columns))
			return columns;
	}
	return NIL;
}

Jsonb *
keyed_locator(KeyedRefetch *refetch, const Chunk *chunk, int ordinal)
{
	const KeyedQuery *keyed = refetch->keyed;
	const ChunkItem *item = &chunk->items[ordinal];
	List	   *columns = NIL;
	JsonBuilder locator;

	examine_query(refetch);
	json_begin(&locator);
	json_put_text(&locator, "key", refetch->signature);
	json_put_texts(&locator, LOCATOR_KEY_VALUES,
				   keyset_to_texts(keyed->keyset, item_key(keyed, ITEM_AND_KEY, item)));
	if (refetch->whole_keys)
		json_put_bool(&locator, "whole", true);
	else if (!has_twin(keyed, chunk, ordinal, NIL))
		columns = refetch->own_primary_key;
	else if ((columns = telling_primary_key(refetch, chunk, ordinal)) == NIL)
	{
		json_put_bool(&locator, "unchanged", true);
		for (int i = 0; i < keyed->desc->natts; i++)
			columns = lappend_int(columns, i);
	}
	if (columns != NIL)
		put_marks(&locator, keyed->desc, item, columns);
	return json_finish(&locator);
}

bool
is_keyed_locator(KeyedRefetch *refetch, Jsonb *locator)
{
	examine_query(refetch);
	return json_has_key(locator, "key") && strcmp(json_text(locator, "key"), refetch->signature) == 0;
}

static Key
load_key(const KeyedRefetch *refetch, Jsonb *locator)
{
	const char *signature = json_text(locator, "key");

	if (signature == NULL)
		report_unfit_skip("The item was skipped by a reader that has no key.");
	if (strcmp(signature, refetch->signature) != 0)
		report_unfit_skip(psprintf("The item was skipped under the key (%s), and the step now has (%s).",
								   signature, refetch->signature));
	if (json_bool(locator, "whole", false) != refetch->whole_keys)
		report_unfit_skip("The item was skipped by another kind of step.");
	return keyset_from_texts(refetch->keyed->keyset, json_texts(locator, LOCATOR_KEY_VALUES));
}

/* Equal keys share their candidates. */
static Wanted *
find_candidates(KeyedRefetch *refetch, const Key *keys, int count, Chunk *rows)
{
	KeyMatch   *matches = key_lookup_run(refetch->lookup, keys, count, SIZE_MAX, rows);
	Candidate  *candidates = palloc(rows->count * sizeof(Candidate));
	Wanted	   *wanted = palloc(count * sizeof(Wanted));

	for (int i = 0; i < rows->count; i++)
		candidates[i] = (Candidate) {rows->items[i], palloc0(refetch->keyed->desc->natts * sizeof(char *))};
	for (int i = 0; i < count; i++)
		wanted[i] = (Wanted) {keys[i], candidates + matches[i].first, matches[i].end - matches[i].first};
	return wanted;
}

/* Keeps the candidates that have this value, given as the text of any session. */
static List *
filter_by_mark(TupleDesc desc, List *candidates, const char *name, const char *mark)
{
	int			column = column_index(desc, name);
	List	   *matches = NIL;
	Oid			type;

	if (column < 0)
		report_unfit_skip(psprintf("The item is known by its column \"%s\", which the reader now lacks.", name));
	type = getBaseType(TupleDescAttr(desc, column)->atttypid);
	if (mark != NULL)
		mark = value_to_text(value_from_text(mark, type, -1), type);
	foreach_ptr(Candidate, candidate, candidates)
	{
		char	  **text = &candidate->texts[column];

		if (*text == NULL)
			*text = column_text(desc, &candidate->row, column);
		if (mark == NULL ? *text == NULL : *text != NULL && strcmp(mark, *text) == 0)
			matches = lappend(matches, candidate);
	}
	return matches;
}

static ChunkItem *
take_candidate(const KeyedQuery *keyed, Candidate *candidate, Chunk *chunk)
{
	candidate->is_taken = true;
	return chunk_add_values(chunk, keyed->desc->natts + keyed->keyset->count,
							candidate->row.values, candidate->row.isnull);
}

static void
take_one_row(const KeyedQuery *keyed, const Wanted *wanted, Jsonb *locator, Chunk *chunk)
{
	bool		must_be_unchanged = json_bool(locator, "unchanged", false);
	List	   *names = json_texts(locator, "columns");
	List	   *marks = json_texts(locator, "marks");
	List	   *matches = NIL;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < wanted->count; i++)
		matches = lappend(matches, &wanted->candidates[i]);
	for (int i = 0; i < list_length(names); i++)
		matches = filter_by_mark(keyed->desc, matches, list_nth(names, i), list_nth(marks, i));

	/* It is gone, unless it may be one of the key's rows that has changed. */
	if (must_be_unchanged ? wanted->count == 0 : matches == NIL)
		return;

	/* Of rows that are alike in every column, any will do. */
	foreach_ptr(Candidate, candidate, matches)
	{
		if (!candidate->is_taken && (must_be_unchanged || list_length(matches) == 1))
		{
			take_candidate(keyed, candidate, chunk);
			return;
		}
	}
	chunk_add_unreadable(chunk,
						 error_create(ERRCODE_STRIDE_ITEM_NOT_APPLIED,
									  psprintf("could not tell the skipped item from other rows with key %s",
											   keyset_describe(keyed->keyset, wanted->key)),
									  "The reader shows no primary key that tells those rows apart.", NULL));
}

static void
take_all_rows(const KeyedQuery *keyed, const Wanted *wanted, Chunk *chunk)
{
	int			first = chunk->count;

	for (int i = 0; i < wanted->count; i++)
	{
		if (!wanted->candidates[i].is_taken)
		{
			ChunkItem  *item = take_candidate(keyed, &wanted->candidates[i], chunk);

			item->tied = item->ordinal > first;
		}
	}
}

void
keyed_refetch(KeyedRefetch *refetch, Refetch *refetches, int count, Chunk *chunk)
{
	const KeyedQuery *keyed = refetch->keyed;
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	Key		   *keys = palloc(count * sizeof(Key));
	Chunk	   *rows = chunk_create(count, MAX_CHUNK_BYTES);
	Wanted	   *wanted;

	examine_query(refetch);
	for (int i = 0; i < count; i++)
		keys[i] = load_key(refetch, refetches[i].skipped.locator);
	wanted = find_candidates(refetch, keys, count, rows);
	chunk->bytes += rows->bytes;

	for (int i = 0; i < count; i++)
	{
		refetches[i].first_item = chunk->count;
		if (!refetch->whole_keys)
			take_one_row(keyed, &wanted[i], refetches[i].skipped.locator, chunk);
		else if (i > 0 && keyset_compare(keyed->keyset, keys[i - 1], keys[i]) == 0)
			refetches[i].first_item = refetches[i - 1].first_item;
		else
			take_all_rows(keyed, &wanted[i], chunk);
		refetches[i].end_item = chunk->count;
	}
	MemoryContextSwitchTo(caller);
}
