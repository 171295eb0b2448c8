/*
 * identity_list.h
 *		Listing the rows of a reader's query by their identity, and reading them anew.
 */
#ifndef STRIDE_READER_IDENTITY_LIST_H
#define STRIDE_READER_IDENTITY_LIST_H

#include "reader/reader.h"
#include "rows/row_identity.h"
#include "rows/row_locks.h"

/* The way of such a list. */
#define IDENTITY_LIST "rows"

#define PLACE_COLUMN "stride place"

typedef struct ListLayout
{
	bool		has_places;		/* after the identity, an item has its row's ctid and tableoid */
	bool		goes_by_page;	/* rather than in the order of the key, or of the query's own ORDER BY */
	int			passes;
} ListLayout;

/* Its items begin with the columns of the identity. */
extern Reader *identity_list_create(const ReaderQuery *query, const RowIdentity *identity, ListLayout layout,
									const ItemEnvironment *environment);

/*
 * In current_rows.c: reads anew the rows that another reader only names.
 * "key_columns" say where the source's items have the key of "rows".  The items
 * show "desc", the leading columns of those rows.  "locks" may be NULL.
 */
extern Reader *current_rows_create(Reader *source, const int *key_columns, const KeyedQuery *rows, TupleDesc desc,
								   const RowLocks *locks);

/* Its source is an identity list with places, of this query. */
extern void current_rows_use_places(Reader *base, const ReaderQuery *query);

#endif							/* STRIDE_READER_IDENTITY_LIST_H */
