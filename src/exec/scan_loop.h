/*
 * scan_loop.h
 *		ExecScan(), for a node that has been taken over.
 */
#ifndef STRIDE_EXEC_SCAN_LOOP_H
#define STRIDE_EXEC_SCAN_LOOP_H

#include "executor/executor.h"
#include "miscadmin.h"

/*
 * A changed row is rechecked by another copy of the plan, which is never taken
 * over.  That leaves so little to do that the calls would be most of the cost.
 */
static pg_attribute_always_inline TupleTableSlot *
scan_with(PlanState *node, ExecScanAccessMtd next_row)
{
	TupleTableSlot *row;

	do
	{
		CHECK_FOR_INTERRUPTS();
		if (!node->ps_ExprContext->ecxt_per_tuple_memory->isReset)
			ResetExprContext(node->ps_ExprContext);
		if ((row = next_row((ScanState *) node)) == NULL)
			return NULL;
		node->ps_ExprContext->ecxt_scantuple = row;
	} while (!ExecQual(node->qual, node->ps_ExprContext));
	return node->ps_ProjInfo ? ExecProject(node->ps_ProjInfo) : row;
}

#endif							/* STRIDE_EXEC_SCAN_LOOP_H */
