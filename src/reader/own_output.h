/*
 * own_output.h
 *		Whether a reader that ran again would show what the step wrote for other items.
 */
#ifndef STRIDE_READER_OWN_OUTPUT_H
#define STRIDE_READER_OWN_OUTPUT_H

#include "reader/reader.h"
#include "rows/row_identity.h"

typedef enum OwnOutput
{
	OWN_OUTPUT_NOWHERE,
	OWN_OUTPUT_IN_CONDITIONS,	/* it could give other rows */
	OWN_OUTPUT_IN_VALUES		/* it could give other values for a row */
} OwnOutput;

/* For a reader that runs once, every table but its source holds other items' rows. */
extern OwnOutput find_own_output(const ReaderQuery *query, const RowOrder *order, bool runs_once,
								 const ItemEnvironment *environment);

/*
 * The values of an item that could come from the step's writes for other items, if it were computed again.
 * What functions and the subqueries of a select list read is not counted; rows_read.c sees that as they run.
 */
typedef struct ExposedValues
{
	bool		has_any;		/* any of them could, and comparing them would not tell */

	/* Indexes of the columns that come from a row of the source, which another item may be for. */
	List	   *used_columns;
	List	   *unused_columns;
} ExposedValues;

extern ExposedValues find_exposed_values(const ReaderQuery *query, const RowOrder *order, const ItemEnvironment *environment);

/* The TableUses on which the values that the step uses may depend.  That of the source is always among them. */
extern List *reads_behind_values(const ReaderQuery *query, const RowOrder *order, const ItemEnvironment *environment);

/* The names of the stored columns through which they depend on one of those. */
extern List *columns_in_values(const ReaderQuery *query, const RowOrder *order, const ItemEnvironment *environment,
							   const TableUse *read);

/* Is it generated as it is read? */
extern bool column_is_virtual(TableColumn column);

/* Could the step's own writes keep a row out of the query's result? */
extern bool step_may_disqualify_rows(const ReaderQuery *query, const Footprint *footprint);

#endif							/* STRIDE_READER_OWN_OUTPUT_H */
