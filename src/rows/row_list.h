/*
 * row_list.h
 *		Reading a step's rows from a list that was stored when it began.
 */
#ifndef STRIDE_ROWS_ROW_LIST_H
#define STRIDE_ROWS_ROW_LIST_H

#include "reader/reader.h"
#include "rows/list_builder.h"

typedef struct RowList RowList;

struct RowList
{
	Reader		base;			/* its items have all the stored columns, and show the first ones */
	TupleDesc	columns;
	const char *way;			/* tells this use of a list from others, in the bounds */

	/* Gives the builder all rows.  It runs once, in the transaction that stores the bounds. */
	void		(*fill) (RowList *list, ListBuilder *builder);
	void	   *fill_arg;
	PassPlan	passes;

	struct ListPosition *position;
	const ItemEnvironment *environment;
};

/* The caller sets "fill", and may set "passes". */
extern RowList *row_list_create(const char *way, TupleDesc columns, int shown_columns,
								const ItemEnvironment *environment);

/* The "way" of the list that bounds refer to, or NULL if they refer to none. */
extern const char *row_list_way(Jsonb *bounds);

/* The columns that it was stored with. */
extern TupleDesc row_list_columns(Jsonb *bounds);

/* The way of a list of whole items. */
#define STORED_RESULT "result"

#endif							/* STRIDE_ROWS_ROW_LIST_H */
