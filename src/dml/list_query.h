/*
 * list_query.h
 *		The query that lists the rows of a statement's source.
 */
#ifndef STRIDE_DML_LIST_QUERY_H
#define STRIDE_DML_LIST_QUERY_H

#include "dml/decided.h"
#include "dml/plan.h"
#include "rows/row_list.h"

#define PLACE_COLUMN	"stride place"
#define HASH_COLUMN		"stride hash"

/* Its entries are as a RowFinder takes them, followed by the values of "decided", which may be NULL. */
extern RowList *list_source_rows(const DmlPlan *plan, const DecidedStatement *decided);

extern bool source_can_be_listed(const Source *source);
extern int	passes_wanted(const DmlPlan *plan);

/* Selects from the source at least the rows that the statement would take. */
extern SelectStmt *select_source_rows(const DmlPlan *plan, List *targets);

#endif							/* STRIDE_DML_LIST_QUERY_H */
