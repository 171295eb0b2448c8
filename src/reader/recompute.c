/*
 * recompute.c
 *		Computing a stored item again, once the row that it would overwrite has changed.
 *
 * This runs under repeatable read, so the chunk fails if that row changes once more.
 */
#include "postgres.h"

#include "pg_stride.h"
#include "query/plans.h"
#include "reader/recompute.h"
#include "rows/key_lookup.h"

struct Recompute
{
	const RowIdentity *identity;
	KeyLookup  *lookup;
	List	   *telling_columns;	/* NIL if an identity has one item */
	bool		checks_all;
};

Recompute *
recompute_create(const RowIdentity *identity, List *keys, bool checks_all)
{
	Recompute  *recompute = palloc(sizeof(Recompute));

	*recompute = (Recompute) {identity, key_lookup_create(identity->rows, NULL), NIL, checks_all};
	if (!identity->is_primary_key || plan_may_repeat_rows(statement_plan(identity->rows->ordered)->planTree))
	{
		foreach_ptr(ShownKey, key, keys)
			recompute->telling_columns = list_concat(recompute->telling_columns, key->columns);
	}
	return recompute;
}

/* NULL unless exactly one of the identity's rows can be the item. */
static const ChunkItem *
find_counterpart(const Recompute *recompute, const ChunkItem *item, const Chunk *rows, KeyMatch match)
{
	const ChunkItem *found = NULL;

	for (int i = match.first; i < match.end; i++)
	{
		if (!items_agree_in(recompute->identity->rows->desc, recompute->telling_columns, item, &rows->items[i]))
			continue;
		if (found != NULL)
			return NULL;
		found = &rows->items[i];
	}
	return found;
}

void
recompute_items(Recompute *recompute, Chunk *chunk, bool *is_stale)
{
	const KeyedQuery *query = recompute->identity->rows;
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	Chunk	   *rows = chunk_create(chunk->count, MAX_CHUNK_BYTES);
	ChunkItem  *wanted = palloc(chunk->count * sizeof(ChunkItem));
	KeyMatch   *matches = NULL;
	int			count = 0;

	for (int n = 0; n < chunk->count; n++)
		if (chunk->items[n].values != NULL && (is_stale[n] || recompute->checks_all))
			wanted[count++] = chunk->items[n];
	if (count > 0)
		matches = key_lookup_run(recompute->lookup, keys_of_items(wanted, count, recompute->identity->item_columns,
																  query->keyset->count), count, SIZE_MAX, rows);
	for (int i = 0; i < count; i++)
	{
		ChunkItem  *item = &chunk->items[wanted[i].ordinal];
		const ChunkItem *row = is_stale[item->ordinal] ? find_counterpart(recompute, item, rows, matches[i]) : NULL;

		item->is_gone = matches[i].first == matches[i].end;
		is_stale[item->ordinal] &= row == NULL && !item->is_gone;
		if (row != NULL)
		{
			memcpy(item->values, row->values, query->desc->natts * sizeof(Datum));
			memcpy(item->isnull, row->isnull, query->desc->natts * sizeof(bool));
		}
	}
	MemoryContextSwitchTo(caller);
}
