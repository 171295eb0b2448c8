/*
 * items.h
 *		The items of a chunk, and publishing them to a statement.
 */
#ifndef STRIDE_QUERY_ITEMS_H
#define STRIDE_QUERY_ITEMS_H

#include "access/tupdesc.h"

#include "query/item_errors.h"
#include "query/item_relation.h"
#include "query/statement.h"

typedef struct ChunkItem
{
	Datum	   *values;
	bool	   *isnull;
	int			ordinal;		/* place in the chunk of the item that was read */
	bool		tied;			/* no commit may part it from the item before */
	bool		grouped;		/* it is skipped or kept with the item before */
} ChunkItem;

typedef struct ItemList
{
	TupleDesc	desc;
	ChunkItem  *items;
	int			count;
	ItemErrors *item_errors;	/* never NULL */
} ItemList;

extern Jsonb *item_to_object(TupleDesc desc, const ChunkItem *item);
extern char *item_to_string(TupleDesc desc, const ChunkItem *item);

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
