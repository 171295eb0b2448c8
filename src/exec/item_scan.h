/*
 * item_scan.h
 *		Scanning the published items.
 */
#ifndef STRIDE_EXEC_ITEM_SCAN_H
#define STRIDE_EXEC_ITEM_SCAN_H

#include "nodes/execnodes.h"

/* Returns false if the plan does not scan the items. */
extern bool item_scan_take_over(PlanState *plan);

#endif							/* STRIDE_EXEC_ITEM_SCAN_H */
