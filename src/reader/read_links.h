/*
 * read_links.h
 *		Which of a reader's rows depend on a row of some table that it reads.
 */
#ifndef STRIDE_READER_READ_LINKS_H
#define STRIDE_READER_READ_LINKS_H

#include "rows/row_identity.h"

/*
 * Columns of that mention of a table, and result columns in which every row that depends on one of its
 * rows has the same values.  NULL if there are none.  "identity" has the indexes of the result columns
 * to prefer.  "raw" is a variant of the query with "width" columns, to which it may add some.
 */
extern ShownKey *link_of_read(const ReaderQuery *query, RangeTblEntry *entry, List *identity, SelectStmt *raw, int width);

#endif							/* STRIDE_READER_READ_LINKS_H */
