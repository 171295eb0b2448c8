/*
 * recompute.c
 *		Computing a stored item again, once the row that it would overwrite has changed.
 *
 * This runs under repeatable read, so the chunk fails if that row changes once more.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "effects/rows_read.h"
#include "pg_stride.h"
#include "query/plans.h"
#include "reader/overwrite_check.h"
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
	const ItemEnvironment *environment;
	ExposedValues exposed;
};

typedef struct ItemLookup
{
	const Recompute *recompute;
	ChunkItem  *item;
} ItemLookup;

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
recompute_minds_own_output(Recompute *recompute, ExposedValues exposed, const ItemEnvironment *environment)
{
	recompute->exposed = exposed;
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

static KeyMatch *
look_up(const Recompute *recompute, ChunkItem *items, int count, Chunk *rows)
{
	const RowIdentity *identity = recompute->identity;

	return key_lookup_run(recompute->lookup, keys_of_items(items, count, identity->item_columns, identity->rows->keyset->count),
						  count, SIZE_MAX, rows);
}

static void
look_up_alone(void *arg)
{
	ItemLookup *lookup = arg;

	look_up(lookup->recompute, lookup->item, 1, chunk_create(1, MAX_CHUNK_BYTES));
}

/* An item may read the rows that it overwrites.  Nothing tells who has changed any other row. */
static bool
may_show_own_output(const Recompute *recompute, List *checks, TupleDesc columns, ChunkItem *item, const ChunkItem *row)
{
	ItemErrors	item_errors = {.suspect = -1};
	MemoryContext scratch;
	MemoryContext caller;
	List	   *places = NIL;
	bool		has_read_others;

	if (recompute->exposed.has_any || !items_agree_in(recompute->identity->rows->desc, recompute->exposed.used_columns, item, row))
		return true;

	scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_stride item lookup", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach_ptr(OverwriteCheck, check, checks)
		places = list_concat(places, overwritten_places(check, &(ItemList) {columns, item, 1, &item_errors}));
	has_read_others = reads_other_rows(recompute->environment->footprint, places, look_up_alone, &(ItemLookup) {recompute, item});
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return has_read_others;
}

static void
take_values(ChunkItem *item, const ChunkItem *row, int count, List *kept_columns)
{
	for (int i = 0; i < count; i++)
	{
		if (list_member_int(kept_columns, i))
			continue;
		item->values[i] = row->values[i];
		item->isnull[i] = row->isnull[i];
	}
}

void
recompute_items(Recompute *recompute, List *checks, TupleDesc columns, Chunk *chunk, bool *is_stale)
{
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	Chunk	   *rows = chunk_create(chunk->count, MAX_CHUNK_BYTES);
	ChunkItem  *wanted = palloc(chunk->count * sizeof(ChunkItem));
	KeyMatch   *matches = NULL;
	int			count = 0;
	bool		minds_own_output = recompute->environment != NULL && memchr(is_stale, true, chunk->count) != NULL &&
		!step_has_changed_nothing(recompute->environment->step_id);

	for (int n = 0; n < chunk->count; n++)
		if (chunk->items[n].values != NULL && (is_stale[n] || recompute->checks_all))
			wanted[count++] = chunk->items[n];
	if (count > 0)
		matches = look_up(recompute, wanted, count, rows);
	for (int i = 0; i < count; i++)
	{
		ChunkItem  *item = &chunk->items[wanted[i].ordinal];
		const ChunkItem *row = is_stale[item->ordinal] ? find_counterpart(recompute, item, rows, matches[i]) : NULL;

		if (row != NULL && minds_own_output && may_show_own_output(recompute, checks, columns, item, row))
			row = NULL;
		item->is_gone = matches[i].first == matches[i].end;
		is_stale[item->ordinal] &= row == NULL && !item->is_gone;
		if (row != NULL)
			take_values(item, row, recompute->identity->rows->desc->natts, minds_own_output ? recompute->exposed.unused_columns : NIL);
	}
	MemoryContextSwitchTo(caller);
}
