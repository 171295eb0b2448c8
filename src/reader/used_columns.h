/*
 * used_columns.h
 *		Which of a reader's columns have a part in what the writers do.
 */
#ifndef STRIDE_READER_USED_COLUMNS_H
#define STRIDE_READER_USED_COLUMNS_H

#include "reader/reader.h"

/* Does the processor, if there is one, mention the reader's column of this index? */
extern bool reaches_processor(const ItemEnvironment *environment, int index);

/* False only if the column is at most passed on to writers that do not mention it. */
extern bool reaches_writers(const ItemEnvironment *environment, int index);

#endif							/* STRIDE_READER_USED_COLUMNS_H */
