/*
 * current_rows.h
 *		Reads anew the rows that another reader only names.
 */
#ifndef STRIDE_READER_CURRENT_ROWS_H
#define STRIDE_READER_CURRENT_ROWS_H

#include "reader/reader.h"
#include "rows/row_locks.h"

/*
 * "key_columns" say where the source's items have the key of "rows".  The items
 * show "desc", the leading columns of those rows.  "locks" may be NULL.
 */
extern Reader *current_rows_create(Reader *source, const int *key_columns, const KeyedQuery *rows, TupleDesc desc,
								   const RowLocks *locks);

#endif							/* STRIDE_READER_CURRENT_ROWS_H */
