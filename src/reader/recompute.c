/*
 * recompute.c
 *		Computing a stored item again, once the row that it would overwrite has changed.
 *
 * This runs under repeatable read, so the chunk fails if that row changes once more.
 */
#include "postgres.h"

#include "pg_stride.h"
#include "query/plans.h"
#include "reader/confirmation.h"
#include "reader/recompute.h"
#include "repository/steps.h"
#include "rows/key_lookup.h"

struct Recompute
{
	const RowIdentity *identity;
	KeyLookup  *lookup;
	List	   *all_columns;
	List	   *telling_columns;	/* NIL if an identity has one item */
	bool		checks_all;

	/* Set if the query may see what the step has written. */
	const ReaderQuery *query;
	int			shown_columns;
	const ItemEnvironment *environment;
};

Recompute *
recompute_create(const RowIdentity *identity, List *keys, bool checks_all)
{
	Recompute  *recompute = palloc(sizeof(Recompute));

	*recompute = (Recompute) {identity, key_lookup_create(identity->rows, NULL), .checks_all = checks_all};
	for (int i = 0; i < identity->rows->desc->natts; i++)
		recompute->all_columns = lappend_int(recompute->all_columns, i);
	if (!identity->is_primary_key || plan_may_repeat_rows(statement_plan(identity->rows->ordered)->planTree))
	{
		foreach_ptr(ShownKey, key, keys)
			recompute->telling_columns = list_concat(recompute->telling_columns, key->columns);
	}
	return recompute;
}

void
recompute_minds_own_output(Recompute *recompute, const ReaderQuery *query, int shown_columns, const ItemEnvironment *environment)
{
	recompute->query = query;
	recompute->shown_columns = shown_columns;
	recompute->environment = environment;
}

/* NULL unless one of the identity's rows equals the item, or exactly one can be it. */
static const ChunkItem *
find_counterpart(const Recompute *recompute, const ChunkItem *item, const Chunk *rows, KeyMatch match)
{
	const ChunkItem *found = NULL;

	for (int i = match.first; match.end - match.first > 1 && i < match.end; i++)
		if (items_agree_in(recompute->identity->rows->desc, recompute->all_columns, item, &rows->items[i]))
			return &rows->items[i];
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

/*
 * An item may read the row that it overwrites.  If one whose row is untouched comes
 * out differently, it uses other rows too, and would take up the step's own writes.
 */
static bool
shows_own_output(const Recompute *recompute, const ChunkItem *items, int count, const bool *is_stale, const Chunk *rows,
				 const KeyMatch *matches)
{
	List	   *compared = repeatable_columns(recompute->query, recompute->shown_columns, recompute->environment->footprint);

	for (int i = 0; i < count; i++)
	{
		const ChunkItem *row = is_stale[items[i].ordinal] ? NULL : find_counterpart(recompute, &items[i], rows, matches[i]);

		if (row != NULL && !items_agree_in(recompute->identity->rows->desc, compared, &items[i], row))
			return !step_has_changed_nothing(recompute->environment->step_id);
	}
	return false;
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
	bool		compares = recompute->query != NULL && memchr(is_stale, true, chunk->count) != NULL;
	bool		is_usable;

	for (int n = 0; n < chunk->count; n++)
		if (chunk->items[n].values != NULL && (is_stale[n] || recompute->checks_all || compares))
			wanted[count++] = chunk->items[n];
	if (count > 0)
		matches = key_lookup_run(recompute->lookup, keys_of_items(wanted, count, recompute->identity->item_columns,
																  query->keyset->count), count, SIZE_MAX, rows);
	is_usable = !compares || !shows_own_output(recompute, wanted, count, is_stale, rows, matches);
	for (int i = 0; i < count; i++)
	{
		ChunkItem  *item = &chunk->items[wanted[i].ordinal];
		const ChunkItem *row = is_stale[item->ordinal] && is_usable ? find_counterpart(recompute, item, rows, matches[i]) : NULL;

		item->is_gone = matches[i].first == matches[i].end && (is_stale[item->ordinal] || recompute->checks_all);
		is_stale[item->ordinal] &= row == NULL && !item->is_gone;
		if (row != NULL)
		{
			memcpy(item->values, row->values, query->desc->natts * sizeof(Datum));
			memcpy(item->isnull, row->isnull, query->desc->natts * sizeof(bool));
		}
	}
	MemoryContextSwitchTo(caller);
}
