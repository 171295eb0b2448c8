/*
 * list_query.h
 *		Filling a list with the rows of a query.
 */
#ifndef STRIDE_ROWS_LIST_QUERY_H
#define STRIDE_ROWS_LIST_QUERY_H

#include "rows/keyset.h"
#include "rows/row_list.h"

typedef struct ListQuery
{
	Statement  *statement;		/* its rows begin with the stored columns */
	int			distinct_columns;	/* a row that repeats this many of the one before is left out */
	const Keyset *ties;			/* of its last columns; rows with equal ones are tied.  May be NULL */
	bool		needs_page_order;	/* and has no ORDER BY to give it */
} ListQuery;

extern RowList *list_of_query(const char *way, ListQuery query, int stored_columns, int shown_columns,
							  const ItemEnvironment *environment);

#endif							/* STRIDE_ROWS_LIST_QUERY_H */
