/*
 * spool.h
 *		A query's result, kept across transactions.
 */
#ifndef STRIDE_SPOOL_H
#define STRIDE_SPOOL_H

#include "query/statement.h"

typedef struct Spool Spool;

/* Lives as long as the current memory context. */
extern Spool *spool_create(void);

/* Forgets all rows. */
extern void spool_clear(Spool *spool);

/* A RowCallback whose argument is the Spool.  All rows must be added in one transaction. */
extern bool spool_add_row(TupleTableSlot *row, void *arg);
extern int64 spool_row_count(const Spool *spool);

/* Passes on the rows not yet discarded; returns true if the callback wanted them all. */
extern bool spool_scan(Spool *spool, RowCallback callback, void *arg);
extern void spool_visit_last(Spool *spool, RowCallback callback, void *arg);
extern void spool_discard(Spool *spool, int64 rows);

#endif							/* STRIDE_SPOOL_H */
