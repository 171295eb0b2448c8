/*
 * list_builder.h
 *		Storing a step's rows in blocks, as they come.
 */
#ifndef STRIDE_ROWS_LIST_BUILDER_H
#define STRIDE_ROWS_LIST_BUILDER_H

#include "reader/reader.h"
#include "rows/passes.h"
#include "rows/row_block.h"

typedef struct ListBuilder ListBuilder;

/* Of a list that is counted whole, and stored only up to "wanted_rows" or the end of its first window. */
typedef struct ListTally
{
	int64		wanted_rows;
	bool		is_cut_short;
	int64		rows;
	double		bytes;
	int64		first_pass_rows;	/* of all windows; 0 without passes */
} ListTally;

/* With passes, the rows must come in the order of their ctids, and are stored in the order of the passes. */
extern ListBuilder *list_builder_create(TupleDesc columns, PassPlan passes, const ItemEnvironment *environment);

/* Takes the leading columns of a row.  A tied row commits with the one before. */
extern void list_builder_add(ListBuilder *builder, const Datum *values, const bool *isnull, bool tied);

/* The row added last, or NULL. */
extern const ChunkItem *list_builder_last(const ListBuilder *builder);

/* Stores what is left, and returns the list's id and the number of rows stored. */
extern int64 list_builder_finish(ListBuilder *builder, int64 *rows);

#endif							/* STRIDE_ROWS_LIST_BUILDER_H */
