/*
 * stale_items.c
 *		Finding the items whose rows have changed since they were read.
 *
 * When the reader runs, each item gets a hash of the values that it will
 * overwrite.  Each chunk compares those with the hashes of the rows as they are.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "reader/stale_items.h"

/* About what an entry of a hash table takes. */
#define BYTES_PER_SEEN_KEY 32

struct ItemHasher
{
	const ItemChecks *checks;
	HTAB	   *seen_keys;		/* their hashes */
};

TupleDesc
with_hash_columns(TupleDesc columns, List *names)
{
	TupleDesc	all = CreateTemplateTupleDesc(columns->natts + list_length(names));
	AttrNumber	number = 1;

	for (int i = 0; i < columns->natts; i++, number++)
		TupleDescCopyEntry(all, number, columns, number);
	foreach_ptr(char, name, names)
		TupleDescInitEntry(all, number++, name, INT8OID, -1, 0);
	return all;
}

ItemHasher *
item_hasher_create(const ItemChecks *checks)
{
	ItemHasher *hasher = palloc(sizeof(ItemHasher));
	HASHCTL		layout = {.keysize = sizeof(uint64), .entrysize = sizeof(uint64), .hcxt = CurrentMemoryContext};

	*hasher = (ItemHasher) {checks, hash_create("pg_stride seen keys", 256, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	return hasher;
}

static ItemList
readable_items(const ItemChecks *checks, const Chunk *chunk, ItemErrors *item_errors)
{
	ItemList	items = {checks->columns, palloc(chunk->count * sizeof(ChunkItem)), 0, item_errors};

	for (int i = 0; i < chunk->count; i++)
		if (chunk->items[i].values != NULL)
			items.items[items.count++] = chunk->items[i];
	return items;
}

/*
 * An item would take an earlier item's write to its row for another session's,
 * and fail.  Once maintenance_work_mem is used up, further rows are not noted.
 */
static void
exempt_repeated_rows(ItemHasher *hasher, int check_index, ItemList *items, NullableDatum *hashes)
{
	NullableDatum *keys = key_hashes(list_nth(hasher->checks->checks, check_index), items);
	int64		max_keys = (int64) maintenance_work_mem * 1024 / BYTES_PER_SEEN_KEY;

	for (int i = 0; i < items->count; i++)
	{
		uint64		key = DatumGetUInt64(keys[i].value) + check_index;
		bool		found;

		hash_search(hasher->seen_keys, &key, hash_get_num_entries(hasher->seen_keys) < max_keys ? HASH_ENTER : HASH_FIND, &found);
		if (found)
			hashes[i] = (NullableDatum) {NOT_CHECKED, false};
	}
}

List *
item_hasher_run(ItemHasher *hasher, const Chunk *chunk)
{
	ItemErrors	item_errors = {.suspect = -1};
	ItemList	items = readable_items(hasher->checks, chunk, &item_errors);
	List	   *all = NIL;

	foreach_ptr(OverwriteCheck, check, hasher->checks->checks)
	{
		NullableDatum *hashes = current_hashes(check, &items);

		if (!check->is_of_read_table && hasher->checks->recompute == NULL)
			exempt_repeated_rows(hasher, list_length(all), &items, hashes);
		all = lappend(all, hashes);
	}
	return all;
}

static bool
has_changed(const OverwriteCheck *check, const ChunkItem *item, NullableDatum now)
{
	Datum		then = item->values[check->column];

	return !now.isnull && (item->isnull[check->column] || (then != now.value && then != NOT_CHECKED));
}

void
settle_stale_items(const ItemChecks *checks, Chunk *chunk)
{
	ItemErrors	item_errors = {.suspect = -1};
	ItemList	items = readable_items(checks, chunk, &item_errors);
	const OverwriteCheck **failed = palloc(chunk->count * sizeof(OverwriteCheck *));
	bool	   *is_stale = palloc0(chunk->count * sizeof(bool));

	foreach_ptr(OverwriteCheck, check, checks->checks)
	{
		NullableDatum *hashes = current_hashes(check, &items);

		for (int i = 0; i < items.count; i++)
		{
			int			n = items.items[i].ordinal;

			if (has_changed(check, &chunk->items[n], hashes[i]))
			{
				is_stale[n] = true;
				failed[n] = check;
			}
		}
	}
	if (checks->recompute != NULL)
		recompute_items(checks->recompute, chunk, is_stale);
	for (int n = 0; n < chunk->count; n++)
		if (is_stale[n])
			chunk_reject_item(chunk, n, changed_row_error(failed[n]));
}
