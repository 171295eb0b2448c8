/*
 * items.h
 *		The items of a chunk, and how SQL sees them.
 */
#ifndef STRIDE_ITEMS_H
#define STRIDE_ITEMS_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "base/errors.h"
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

/* How many violations of unique and of foreign keys have been raised. */
typedef struct KeyErrors
{
	int64		duplicates;
	int64		orphans;
} KeyErrors;

/* What one attempt at some items has learned about bad ones. */
typedef struct Blame
{
	/* Ordinal of the item in hand, or -1: a guess at whom an error belongs to. */
	int			suspect;

	/*
	 * Says whether an item with this error may be rejected and left out, in
	 * place of raising the error.  NULL if none may.
	 */
	bool		(*may_reject) (int sqlerrcode, const void *policy);
	const void *policy;

	/* A rejection will undo this attempt, so writing on after one is wasted. */
	bool		rejection_undoes;

	/* Once there has been one, it pays to look for each before inserting. */
	KeyErrors	key_errors;

	List	   *rejections;
	MemoryContext context;		/* of the rejections and their errors */
} Blame;

typedef struct ItemList
{
	TupleDesc	desc;
	ChunkItem  *items;
	int			count;
	Blame	   *blame;			/* never NULL */
} ItemList;

/*
 * Rejects an item, or raises its error if that is not allowed.  "error" must
 * live in blame->context.
 */
extern void blame_reject(Blame *blame, int ordinal, Phase phase, ErrorData *error);

/*
 * Runs an action that works through items and keeps blame->suspect current.
 * After each item that it fails on, it is called again, to go on with the
 * next.  The caller vouches that undoing a call undoes nothing of value.
 */
extern void blame_screen(Blame *blame, Phase phase, Action action, void *arg);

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

#endif							/* STRIDE_ITEMS_H */
