/*
 * buffer_use.h
 *		How a worker that goes through many pages uses shared buffers.
 */
#ifndef STRIDE_EXEC_BUFFER_USE_H
#define STRIDE_EXEC_BUFFER_USE_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/* ReadBuffer(), for one who read "previous" last; that may be InvalidBlockNumber. */
extern Buffer read_page_of_walk(Relation table, BlockNumber block, BlockNumber previous);

/* table_multi_insert(), for a heap table. */
extern void fill_pages(Relation table, TupleTableSlot **rows, int count, CommandId command);

#endif							/* STRIDE_EXEC_BUFFER_USE_H */
