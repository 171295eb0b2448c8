/*
 * ordered_lookup.h
 *		Nested loops whose keys come in the order of the inner index.
 */
#ifndef STRIDE_EXEC_ORDERED_LOOKUP_H
#define STRIDE_EXEC_ORDERED_LOOKUP_H

#include "nodes/execnodes.h"

/* For a plan that has been started. */
extern void ordered_lookup_take_over(PlanState *plan);

#endif							/* STRIDE_EXEC_ORDERED_LOOKUP_H */
