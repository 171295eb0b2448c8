/*
 * columns.h
 *		The columns that a reader takes from a file, and the file's names for them.
 */
#ifndef STRIDE_FILE_COLUMNS_H
#define STRIDE_FILE_COLUMNS_H

#include "access/tupdesc.h"

/* Copies of a table's Form_pg_attributes, without the dropped ones. */
extern List *table_columns(const char *table);

/* "name type, ...", for some of those. */
extern char *column_definitions(List *columns);

/*
 * Returns a column list as plain definitions.  "LIKE t" stands for the columns
 * of t that are not generated.  With "table", a name may leave out its type.
 */
extern char *expand_column_list(const char *text, const char *table);

#define NAME_MISSING	(-1)
#define NAME_AMBIGUOUS	(-2)

/*
 * Sets, for each column, the index of its name among "names", or one of the
 * above.  Returns the number of columns that are not missing.
 */
extern int	match_column_names(TupleDesc desc, char **names, int count, int *sources);

/* After that: did a column take this name? */
extern bool name_is_taken(TupleDesc desc, const int *sources, int index);

#endif							/* STRIDE_FILE_COLUMNS_H */
