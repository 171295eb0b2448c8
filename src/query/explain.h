/*
 * explain.h
 *		Showing a statement's plan.
 */
#ifndef STRIDE_QUERY_EXPLAIN_H
#define STRIDE_QUERY_EXPLAIN_H

#include "query/statement.h"

/* Of any number of statements.  Starts zeroed. */
typedef struct PlanReport
{
	char	   *text;
	List	   *indexes;		/* OIDs of those scanned */
	bool		inserts_in_bulk;
} PlanReport;

/* Adds the plan for the statement's current bindings, under a heading. */
extern void explain_statement(PlanReport *report, const char *heading, Statement *statement);

#endif							/* STRIDE_QUERY_EXPLAIN_H */
