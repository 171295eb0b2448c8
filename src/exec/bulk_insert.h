/*
 * bulk_insert.h
 *		Running a plain INSERT many rows at a time.
 */
#ifndef STRIDE_EXEC_BULK_INSERT_H
#define STRIDE_EXEC_BULK_INSERT_H

#include "executor/execdesc.h"
#include "utils/plancache.h"

/* Remembers whether a statement's current plan qualifies. */
typedef struct BulkInsert BulkInsert;

extern BulkInsert *bulk_insert_create(void);
extern bool bulk_insert_covers(List *queries, const PlannedStmt *plan);

/* Call between ExecutorStart() and ExecutorRun(); does nothing if the plan is not covered. */
extern void bulk_insert_take_over(BulkInsert *bulk, const CachedPlanSource *source,
								  const CachedPlan *plan, QueryDesc *query);

#endif							/* STRIDE_EXEC_BULK_INSERT_H */
