/*
 * keyed_query.h
 *		A reader's query with its key, and the statements made from the two.
 */
#ifndef STRIDE_ROWS_KEYED_QUERY_H
#define STRIDE_ROWS_KEYED_QUERY_H

#include "chunk/buffer.h"
#include "query/analysis.h"
#include "rows/keyset.h"

#define SOURCE_ALIAS "reader"

typedef struct KeyedQuery
{
	SelectStmt *query;			/* raw; copy it before use */
	const char *text;
	TupleDesc	desc;			/* the query's own columns; blessed */
	Keyset	   *keyset;
	Statement  *ordered;		/* all its rows, in key order */
	Query	   *analyzed;		/* of "ordered" */
} KeyedQuery;

/* Result rows end with the key's values; these say what comes before them. */
typedef enum KeyedColumns
{
	KEY_ONLY,
	ITEM_AND_KEY
} KeyedColumns;

extern KeyedQuery *keyed_query_create(SelectStmt *query, const char *text, List *sort_list,
									  Bindings *params);

/* Selects from "source", which is the query or a variant of it, in key order. */
extern SelectStmt *keyed_select(const KeyedQuery *keyed, SelectStmt *source,
								KeyedColumns columns, Node *condition);

/* The analyzed expressions of the key. */
extern Node *keyed_query_key_targets(const KeyedQuery *keyed);

/* Finds the table column that a result column of "ordered" shows unchanged. */
extern bool keyed_column_origin(const KeyedQuery *keyed, int index, TableColumn *origin);

/* These must stay the same for a checkpoint to keep its meaning; the second may be NULL. */
extern char *keyed_query_signature(const KeyedQuery *keyed);
extern char *keyed_query_key_table(const KeyedQuery *keyed);

/* The last key of all, or one with no values if there are no rows. */
extern Key	keyed_query_last_key(const KeyedQuery *keyed);

/* At most parts - 1 ascending keys within the range that cut its rows about evenly. */
extern List *keyed_query_cuts(const KeyedQuery *keyed, int parts, const KeyRange *range);

static inline Key
item_key(const KeyedQuery *keyed, KeyedColumns columns, const ChunkItem *item)
{
	int			offset = columns == ITEM_AND_KEY ? keyed->desc->natts : 0;

	return (Key) {item->values + offset, item->isnull + offset};
}

static inline Key
row_key(const KeyedQuery *keyed, TupleTableSlot *row)
{
	int			offset = row->tts_tupleDescriptor->natts - keyed->keyset->count;

	slot_getallattrs(row);
	return (Key) {row->tts_values + offset, row->tts_isnull + offset};
}

#endif							/* STRIDE_ROWS_KEYED_QUERY_H */
