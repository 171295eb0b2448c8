/*
 * index_walk.h
 *		Scanning a range of an index a table page at a time.
 */
#ifndef STRIDE_EXEC_INDEX_WALK_H
#define STRIDE_EXEC_INDEX_WALK_H

#include "nodes/execnodes.h"

/* For a plan that has been started, and that will run once, forward. */
extern void index_walk_take_over(PlanState *plan);

#endif							/* STRIDE_EXEC_INDEX_WALK_H */
