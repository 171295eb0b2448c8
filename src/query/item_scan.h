/*
 * item_scan.h
 *		Scanning the published items.
 */
#ifndef STRIDE_ITEM_SCAN_H
#define STRIDE_ITEM_SCAN_H

#include "nodes/execnodes.h"

extern Node *make_item_scan_call(void);
extern bool is_item_scan(const Plan *plan);
extern void item_scan_take_over(PlanState *plan);

#endif							/* STRIDE_ITEM_SCAN_H */
