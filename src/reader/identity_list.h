/*
 * identity_list.h
 *		Listing the rows of a reader's query by their identity.
 */
#ifndef STRIDE_READER_IDENTITY_LIST_H
#define STRIDE_READER_IDENTITY_LIST_H

#include "reader/reader.h"
#include "rows/row_identity.h"

/* The way of such a list. */
#define IDENTITY_LIST "rows"

typedef enum ListOrder
{
	AS_ORDERED,					/* by the key, or the query's own ORDER BY */
	BY_PAGE,
	IN_PASSES
} ListOrder;

/* Its items begin with the columns of the identity. */
extern Reader *identity_list_create(const ReaderQuery *query, const RowIdentity *identity, ListOrder order,
									const ItemEnvironment *environment);

#endif							/* STRIDE_READER_IDENTITY_LIST_H */
