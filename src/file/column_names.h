/*
 * column_names.h
 *		Matching the names that a file uses to the declared columns.
 */
#ifndef STRIDE_FILE_COLUMN_NAMES_H
#define STRIDE_FILE_COLUMN_NAMES_H

#include "access/tupdesc.h"

#define NAME_MISSING	(-1)
#define NAME_AMBIGUOUS	(-2)

/*
 * Sets, for each column, the index of its name among "names", or one of the
 * above.  Returns the number of columns that are not missing.
 */
extern int	match_column_names(TupleDesc desc, char **names, int count, int *sources);

#endif							/* STRIDE_FILE_COLUMN_NAMES_H */
