/*
 * rows_read.h
 *		Whether a query's functions and subqueries keep to certain rows of the tables that a step changes.
 */
#ifndef STRIDE_EFFECTS_ROWS_READ_H
#define STRIDE_EFFECTS_ROWS_READ_H

#include "base/errors.h"
#include "effects/footprint.h"
#include "query/places.h"

/*
 * Calls "run", which runs statements of the step's own.  Returns true if their subqueries, or the
 * functions that they call, may have depended on the step's changes to any row but those RowPlaces.
 */
extern bool reads_other_rows(const Footprint *footprint, List *places, Action run, void *arg);

#endif							/* STRIDE_EFFECTS_ROWS_READ_H */
