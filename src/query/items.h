/*
 * items.h
 *		The items of a chunk: showing them to a statement, and rejecting bad ones.
 */
#ifndef STRIDE_QUERY_ITEMS_H
#define STRIDE_QUERY_ITEMS_H

#include "access/tupdesc.h"

#include "base/errors.h"
#include "query/item_relation.h"
#include "query/places.h"
#include "query/statement.h"

typedef enum Phase
{
	PHASE_READ,
	PHASE_PROCESS,
	PHASE_WRITE
} Phase;

typedef struct Rejection
{
	int			ordinal;
	Phase		phase;
	ErrorData  *error;
} Rejection;

/* What one attempt at some items has learned about bad ones. */
typedef struct ItemErrors
{
	/* Ordinal of the item being worked on, or -1.  An error is probably its fault. */
	int			suspect;

	/*
	 * Says whether an item with this error may be rejected and left out, in
	 * place of raising the error.  NULL if none may.
	 */
	bool		(*may_reject) (int sqlerrcode, const void *policy);
	const void *policy;

	/* A rejection will undo this attempt, so writing on after one is wasted. */
	bool		rejection_undoes;

	/* Once a unique key has been violated, it pays to look for each before inserting. */
	int64		duplicates_met;

	List	   *rejections;
	MemoryContext context;		/* of the rejections and their errors */
} ItemErrors;

typedef struct ChunkItem
{
	Datum	   *values;
	bool	   *isnull;
	int			ordinal;		/* place in the chunk of the item that was read */
	bool		tied;			/* no commit may part it from the item before */
	bool		is_gone;		/* it was stored, and its row no longer qualifies */
	bool		grouped;		/* it is skipped or kept with the item before */
} ChunkItem;

typedef struct ItemList
{
	TupleDesc	desc;
	ChunkItem  *items;
	int			count;
	ItemErrors *item_errors;	/* never NULL */
	const RowPlace *places;		/* of the rows that they were read from, by ordinal; may be NULL */
} ItemList;

static inline bool
rejection_will_undo(const ItemErrors *item_errors)
{
	return item_errors->rejection_undoes && item_errors->rejections != NIL;
}

/*
 * Rejects an item, or raises its error if that is not allowed.  "error" must
 * live in item_errors->context.
 */
extern void reject_item(ItemErrors *item_errors, int ordinal, Phase phase, ErrorData *error);

/*
 * Runs an action that works through items and keeps item_errors->suspect
 * current.  After each item that it fails on, it is called again to go on with
 * the next.  A failed call is rolled back, so the action must not write to tables.
 */
extern void run_rejecting_items(ItemErrors *item_errors, Phase phase, Action action, void *arg);

extern Jsonb *item_to_object(TupleDesc desc, const ChunkItem *item);
extern char *item_to_string(TupleDesc desc, const ChunkItem *item);

/* Have they the same bytes in the columns of these indexes?  True if there are none. */
extern bool items_agree_in(TupleDesc desc, List *columns, const ChunkItem *a, const ChunkItem *b);

/* Runs a statement with these items visible to it and to all that it calls. */
extern uint64 statement_run_on(Statement *statement, ItemList *items,
							   RowCallback callback, void *arg);
extern ItemList *published_items(void);

/* A scan's columns must be those of the items, perhaps followed by the index. */
extern void check_item_layout(const ItemList *list, TupleDesc desc);

static inline void
copy_item(const ItemList *list, int index, int natts, Datum *values, bool *isnull)
{
	const ChunkItem *item = &list->items[index];
	int			width = list->desc->natts;

	for (int i = 0; i < width; i++)
	{
		values[i] = item->values[i];
		isnull[i] = item->isnull[i];
	}
	if (natts > width)
	{
		values[width] = Int32GetDatum(index);
		isnull[width] = false;
	}
}

#endif							/* STRIDE_QUERY_ITEMS_H */
