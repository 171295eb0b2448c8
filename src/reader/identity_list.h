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

/*
 * Its items begin with the columns of the identity.  Unless they go by page, they
 * come in the order of the key, or of the query's own ORDER BY.
 */
extern Reader *identity_list_create(const ReaderQuery *query, const RowIdentity *identity, bool goes_by_page, int passes,
									const ItemEnvironment *environment);

#endif							/* STRIDE_READER_IDENTITY_LIST_H */
