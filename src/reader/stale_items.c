/*
 * stale_items.c
 *		Finding the items whose rows have changed since they were read.
 *
 * When the reader runs, each item gets a hash of the values that it will
 * overwrite.  Each chunk compares those with the hashes of the rows as they are.
 * Where those rows are not known, as when a function writes them, every item
 * counts as stale until the reader has given it again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "query/clock.h"
#include "reader/stale_items.h"

typedef struct Settling
{
	const ItemChecks *checks;
	Chunk	   *chunk;
} Settling;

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

static ItemList
readable_items(const ItemChecks *checks, const Chunk *chunk, ItemErrors *item_errors)
{
	ItemList	items = {checks->columns, palloc(chunk->count * sizeof(ChunkItem)), 0, item_errors};

	for (int i = 0; i < chunk->count; i++)
		if (chunk->items[i].values != NULL)
			items.items[items.count++] = chunk->items[i];
	return items;
}

List *
hash_overwritten_rows(const ItemChecks *checks, const Chunk *chunk)
{
	ItemErrors	item_errors = {.suspect = -1};
	ItemList	items = readable_items(checks, chunk, &item_errors);
	List	   *hashes = NIL;

	foreach_ptr(OverwriteCheck, check, checks->checks)
		hashes = lappend(hashes, current_hashes(check, &items));
	return hashes;
}

static bool
has_changed(const OverwriteCheck *check, const ChunkItem *item, NullableDatum now)
{
	Datum		then = item->values[check->column];

	return !now.isnull && (item->isnull[check->column] || (then != now.value && then != NOT_CHECKED));
}

/* For each item, a check that it fails, or NULL.  Those of the tables that were read come first. */
static const OverwriteCheck **
run_checks(const ItemChecks *checks, const Chunk *chunk)
{
	ItemErrors	item_errors = {.suspect = -1};
	ItemList	items = readable_items(checks, chunk, &item_errors);
	const OverwriteCheck **failed = palloc0(chunk->count * sizeof(OverwriteCheck *));

	foreach_ptr(OverwriteCheck, check, checks->checks)
	{
		NullableDatum *hashes = current_hashes(check, &items);

		for (int i = 0; i < items.count; i++)
		{
			int			n = items.items[i].ordinal;

			if (failed[n] == NULL && has_changed(check, &chunk->items[n], hashes[i]))
				failed[n] = check;
		}
	}
	return failed;
}

static void
settle(void *arg)
{
	const ItemChecks *checks = ((Settling *) arg)->checks;
	Chunk	   *chunk = ((Settling *) arg)->chunk;
	const OverwriteCheck **failed = run_checks(checks, chunk);
	bool	   *is_stale = palloc(chunk->count * sizeof(bool));
	bool	   *is_suspect = palloc(chunk->count * sizeof(bool));

	for (int n = 0; n < chunk->count; n++)
		is_stale[n] = failed[n] != NULL || (checks->suspects_all && chunk->items[n].values != NULL);
	if (checks->recompute != NULL)
		recompute_items(checks->recompute, checks->checks, checks->columns, chunk, is_stale);

	/* A reader that reads the overwritten table could give the same item from the step's own writes. */
	for (int n = 0; n < chunk->count; n++)
	{
		is_suspect[n] = is_stale[n] && (failed[n] == NULL || !failed[n]->is_of_read_table);
		is_stale[n] &= !is_suspect[n];
	}
	if (checks->confirmation != NULL)
		confirm_items(checks->confirmation, chunk, is_suspect);
	for (int n = 0; n < chunk->count; n++)
		if (is_stale[n] || is_suspect[n])
			chunk_reject_item(chunk, n, changed_row_error(failed[n]));
}

void
settle_stale_items(const ItemChecks *checks, Chunk *chunk)
{
	if (has_item_checks(checks) || checks->recompute != NULL)
		run_as_of(checks->read_at, settle, &(Settling) {checks, chunk});
}
