/*
 * ordered_lookup.c
 *		Nested loops whose keys come in the order of the inner index.
 *
 * A chunk is too small a part of a table for any join but a nested loop, which
 * searches the index for each item.  The planner cannot know that the items lie
 * side by side in it.  Where they do, the inner scan steps from one to the next.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "nodes/nodeFuncs.h"

#include "exec/index_cursor.h"
#include "exec/nodes.h"
#include "exec/scan_loop.h"

typedef struct OrderedLookup
{
	TableScanDescData base;		/* an index scan has a place for one, and leaves it empty */
	ExecProcNodeMtd usual_routine;
	IndexCursor *cursor;
	bool		is_on_cursor;	/* for the current key */
} OrderedLookup;

static TupleTableSlot *
next_match(ScanState *node)
{
	OrderedLookup *lookup = (OrderedLookup *) node->ss_currentScanDesc;

	return index_cursor_next_row(lookup->cursor, node->ss_ScanTupleSlot) ? node->ss_ScanTupleSlot : NULL;
}

/*
 * A rescan evaluates the next key and clears iss_ReachedEnd, which a scan
 * without ORDER BY operators does not read.
 */
static TupleTableSlot *
look_up(PlanState *node)
{
	IndexScanState *scan = (IndexScanState *) node;
	OrderedLookup *lookup = (OrderedLookup *) scan->ss.ss_currentScanDesc;

	if (!scan->iss_ReachedEnd)
	{
		lookup->is_on_cursor = !(scan->iss_ScanKeys->sk_flags & SK_ISNULL) &&
			index_cursor_seek(lookup->cursor, scan->iss_ScanKeys->sk_argument);
		scan->iss_ReachedEnd = true;
	}
	return lookup->is_on_cursor ? scan_with(node, next_match) : lookup->usual_routine(node);
}

static void
end_lookup(Datum cursor)
{
	index_cursor_end((IndexCursor *) DatumGetPointer(cursor));
}

static void
take_over_scan(IndexScanState *scan)
{
	EState	   *estate = scan->ss.ps.state;
	OrderedLookup *lookup;
	IndexCursor *cursor;

	if (scan->iss_NumScanKeys != 1 || scan->iss_NumRuntimeKeys != 1 ||
		ScanDirectionIsBackward(((IndexScan *) scan->ss.ps.plan)->indexorderdir))
		return;
	cursor = index_cursor_create(scan->ss.ss_currentRelation, scan->iss_RelationDesc, scan->iss_ScanKeys,
								 estate->es_snapshot);
	if (cursor == NULL)
		return;

	/* Unlike the node's own, this context is not shut down until the executor is. */
	RegisterExprContextCallback(CreateExprContext(estate), end_lookup, PointerGetDatum(cursor));
	lookup = palloc(sizeof(OrderedLookup));
	*lookup = (OrderedLookup) {.usual_routine = scan->ss.ps.ExecProcNodeReal, .cursor = cursor};
	scan->ss.ss_currentScanDesc = &lookup->base;
	ExecSetExecProcNode(&scan->ss.ps, look_up);
}

static bool
take_over_loops(PlanState *node, void *context)
{
	if (IsA(node, NestLoopState) && IsA(innerPlanState(node), IndexScanState) &&
		innerPlanState(node)->ExecProcNodeReal != look_up)
		take_over_scan((IndexScanState *) innerPlanState(node));
	return planstate_tree_walker(node, take_over_loops, context);
}

void
ordered_lookup_take_over(PlanState *plan)
{
	take_over_loops(plan, NULL);
}
