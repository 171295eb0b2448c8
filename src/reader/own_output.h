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

/* Could the step's own writes keep a row out of the query's result? */
extern bool step_may_disqualify_rows(const ReaderQuery *query, const Footprint *footprint);

#endif							/* STRIDE_READER_OWN_OUTPUT_H */
