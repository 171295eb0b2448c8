/*
 * later_rows.h
 *		Refusing a chunk that changes what a later chunk would read.
 */
#ifndef STRIDE_READER_LATER_ROWS_H
#define STRIDE_READER_LATER_ROWS_H

#include "reader/way.h"
#include "repository/partitions.h"

typedef struct LaterRows LaterRows;

/* NULL if the footprint shows no cause for the check.  The other functions then do nothing. */
extern LaterRows *later_rows_create(const Arrangement *plan, const Reader *arranged);

/* In each transaction, before any item is written. */
extern void later_rows_watch(const LaterRows *later);

/* Before the first "count" items of a chunk commit, once its deferred triggers have fired. */
extern void later_rows_check(LaterRows *later, const Partition *partition, const Chunk *chunk, int count);

#endif							/* STRIDE_READER_LATER_ROWS_H */
