/*
 * bulk_insert.h
 *		Running a plain INSERT many rows at a time.
 */
#ifndef STRIDE_EXEC_BULK_INSERT_H
#define STRIDE_EXEC_BULK_INSERT_H

#include "query/statement.h"

/* For a statement of one query. */
extern bool bulk_insert_covers(Statement *statement, const PlannedStmt *plan);

/* For the top node of such a plan, once it has been started. */
extern void bulk_insert_take_over(Statement *statement, PlanState *plan);

#endif							/* STRIDE_EXEC_BULK_INSERT_H */
