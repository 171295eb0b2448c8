/*
 * held_result.h
 *		A query's result, kept across transactions.
 */
#ifndef STRIDE_ROWS_HELD_RESULT_H
#define STRIDE_ROWS_HELD_RESULT_H

#include "query/statement.h"

typedef struct HeldResult HeldResult;

/* Lives as long as the current memory context. */
extern HeldResult *held_result_create(void);

/* Forgets all rows. */
extern void held_result_clear(HeldResult *held);

/* A RowCallback whose argument is the HeldResult.  All rows must be added in one transaction. */
extern bool held_result_add_row(TupleTableSlot *row, void *arg);
extern int64 held_result_row_count(const HeldResult *held);

/* Passes on the rows not yet discarded; returns true if the callback wanted them all. */
extern bool held_result_scan(HeldResult *held, RowCallback callback, void *arg);
extern void held_result_visit_last(HeldResult *held, RowCallback callback, void *arg);
extern void held_result_discard(HeldResult *held, int64 rows);

#endif							/* STRIDE_ROWS_HELD_RESULT_H */
