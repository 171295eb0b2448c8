/*
 * assignments.h
 *		What a SET list computes its values from.
 */
#ifndef STRIDE_QUERY_ASSIGNMENTS_H
#define STRIDE_QUERY_ASSIGNMENTS_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* Is the new value always computed from the column's old one? */
extern bool assignment_keeps_old_value(const Query *query, const TargetEntry *assignment);

/* Does it set a column to a value that it was given or has read elsewhere, in place of the old one? */
extern bool plan_copies_values(const PlannedStmt *plan);

#endif							/* STRIDE_QUERY_ASSIGNMENTS_H */
