/*
 * item_scan.c
 *		Scanning the published items.
 *
 * A function scan copies all its rows through a tuplestore before it returns
 * the first.  In a step's own statements, the scan of stride.chunk_rows() is
 * given a routine that copies nothing, and that notes which item is in hand so
 * that an error can be traced to it.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "exec/nodes.h"
#include "exec/scan_loop.h"
#include "query/items.h"

/* The node's "ordinal" is our position, since a rescan resets it. */
static inline TupleTableSlot *
next_item(ScanState *node)
{
	FunctionScanState *scan = (FunctionScanState *) node;
	ItemList   *list = published_items();
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);

	if (scan->ordinal >= list->count)
	{
		list->item_errors->suspect = -1;
		return NULL;
	}
	list->item_errors->suspect = list->items[scan->ordinal].ordinal;
	copy_item(list, (int) scan->ordinal++, slot->tts_tupleDescriptor->natts,
			  slot->tts_values, slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
scan_items(PlanState *node)
{
	return scan_with(node, next_item);
}

static bool
take_over_scans(PlanState *node, bool *found)
{
	if (is_item_scan(node->plan))
	{
		ScanState  *scan = (ScanState *) node;
		TupleDesc	desc = scan->ss_ScanTupleSlot->tts_tupleDescriptor;

		/* Any node accepts a virtual slot, and copying from one packs the row only once. */
		check_item_layout(published_items(), desc);
		scan->ss_ScanTupleSlot = ExecAllocTableSlot(&node->state->es_tupleTable, desc, &TTSOpsVirtual);
		ExecSetExecProcNode(node, scan_items);
		*found = true;
	}
	return planstate_tree_walker(node, take_over_scans, found);
}

bool
item_scan_take_over(PlanState *plan)
{
	bool		found = false;

	if (published_items() != NULL)
		take_over_scans(plan, &found);
	return found;
}
