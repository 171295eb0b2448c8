/*
 * items.h
 *		The items of a chunk, and how SQL sees them.
 */
#ifndef STRIDE_QUERY_ITEMS_H
#define STRIDE_QUERY_ITEMS_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "query/item_errors.h"
#include "query/statement.h"

#define ITEMS_RELATION "items"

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
	ItemErrors	   *item_errors;			/* never NULL */
} ItemList;

extern Jsonb *item_to_object(TupleDesc desc, const ChunkItem *item);
extern char *item_to_string(TupleDesc desc, const ChunkItem *item);

/* Runs a statement with these items visible to it and to all that it calls. */
extern uint64 statement_run_on(Statement *statement, ItemList *items,
							   RowCallback callback, void *arg);
extern ItemList *published_items(void);

/*
 * FROM entries that show the published items under an alias, and the
 * expression that goes with them for an item's index in its list.
 */
extern List *make_items_from(TupleDesc desc, const char *alias);
extern Node *make_item_index(void);

/* The SelectStmts by which a raw statement scans the published items. */
extern List *find_item_selects(Node *statement);

/* Lets a statement read the relation "items". */
extern void provide_items_relation(Node *statement, TupleDesc desc);
extern bool is_items_relation(const Node *from_entry);

#endif							/* STRIDE_QUERY_ITEMS_H */
