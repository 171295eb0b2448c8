/*
 * place_lookup.c
 *		Nested loops that join items to the rows that they were listed from.
 *
 * A search of a unique index has at most one result.  So if the row at the
 * item's place is visible and meets the index's conditions, it is that result,
 * and the index need not be searched.  With partitions, that also saves
 * resetting the scans of all the others for each item.
 */
#include "postgres.h"

#include "access/skey.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "compat.h"
#include "exec/nodes.h"
#include "query/items.h"

typedef struct PlaceLookup
{
	TupleTableSlot base;		/* an inner join has a place for one, and leaves it empty */
	Oid			table;			/* of the last item's place */
	IndexScanState *scan;		/* of that table; NULL if the loop has none that suits */
	PlaceReader reader;
} PlaceLookup;

/* A row that does not meet a partial index's predicate would not be filtered out. */
static bool
finds_one_row(const IndexScanState *scan)
{
	Relation	index = scan->iss_RelationDesc;
	Bitmapset  *equated = NULL;

	for (int i = 0; i < scan->iss_NumScanKeys; i++)
		if (scan->iss_ScanKeys[i].sk_strategy == BTEqualStrategyNumber && (scan->iss_ScanKeys[i].sk_flags & ~SK_ISNULL) == 0)
			equated = bms_add_member(equated, scan->iss_ScanKeys[i].sk_attno);
	return index->rd_index->indisunique && index->rd_index->indimmediate && RelationGetIndexPredicate(index) == NIL &&
		bms_num_members(equated) == index->rd_index->indnkeyatts && scan->ss.ps.subPlan == NIL && scan->ss.ps.initPlan == NIL;
}

/* Is it part of an index on the table whose partitions are appended? */
static bool
is_unique_throughout(const AppendState *append, Relation index)
{
	ListCell   *cell;
	int			parent;

	if (!bms_get_singleton_member(((Append *) append->ps.plan)->apprelids, &parent))
		return false;
	foreach(cell, table_ancestors(RelationGetRelid(index)))
		if (IndexGetRelation(lfirst_oid(cell), false) == exec_rt_fetch(parent, append->ps.state)->relid)
			return true;
	return false;
}

static IndexScanState *
find_scan(PlanState *node, Oid table)
{
	IndexScanState *scan = (IndexScanState *) node;

	for (int i = 0; IsA(node, AppendState) && i < ((AppendState *) node)->as_nplans; i++)
		if ((scan = find_scan(((AppendState *) node)->appendplans[i], table)) != NULL)
			return is_unique_throughout((AppendState *) node, scan->iss_RelationDesc) ? scan : NULL;
	return IsA(node, IndexScanState) && RelationGetRelid(scan->ss.ss_currentRelation) == table && finds_one_row(scan) ?
		scan : NULL;
}

/* Returns false if the index must be searched.  Otherwise sets "result" to what the inner plan would give, or NULL. */
static bool
look_at_place(NestLoopState *loop, TupleTableSlot **result)
{
	PlaceLookup *lookup = (PlaceLookup *) loop->nl_NullInnerTupleSlot;
	const ItemList *items = published_items();
	const RowPlace *place = items->item_errors->suspect >= 0 ? &items->places[items->item_errors->suspect] : NULL;
	PlanState  *scan;
	TupleTableSlot *row;

	if (place != NULL && place->table != lookup->table)
	{
		place_reader_release(&lookup->reader);
		lookup->table = place->table;
		if ((lookup->scan = find_scan(innerPlanState(loop), place->table)) != NULL)
			lookup->reader = place_reader_begin(lookup->scan->ss.ss_currentRelation);
	}
	if (place == NULL || lookup->scan == NULL ||
		!place_reader_find(&lookup->reader, &place->ctid, loop->js.ps.state->es_snapshot))
		return false;

	scan = &lookup->scan->ss.ps;
	row = ExecStoreBufferHeapTuple(&lookup->reader.row, lookup->scan->ss.ss_ScanTupleSlot, lookup->reader.buffer);
	ResetExprContext(scan->ps_ExprContext);
	scan->ps_ExprContext->ecxt_scantuple = row;
	if (!ExecQual(lookup->scan->indexqualorig, scan->ps_ExprContext))
		return false;
	*result = !ExecQual(scan->qual, scan->ps_ExprContext) ? NULL : scan->ps_ProjInfo ? ExecProject(scan->ps_ProjInfo) : row;
	return true;
}

/* The first row of the inner plan for a new outer one. */
static TupleTableSlot *
first_inner_row(NestLoopState *loop, TupleTableSlot *outer)
{
	List	   *params = ((NestLoop *) loop->js.ps.plan)->nestParams;
	PlanState  *inner = innerPlanState(loop);
	TupleTableSlot *row = NULL;

	foreach_ptr(NestLoopParam, param, params)
	{
		ParamExecData *value = &loop->js.ps.ps_ExprContext->ecxt_param_exec_vals[param->paramno];

		value->value = slot_getattr(outer, param->paramval->varattno, &value->isnull);
	}
	if (look_at_place(loop, &row))
		return row;
	foreach_ptr(NestLoopParam, param, params)
		inner->chgParam = bms_add_member(inner->chgParam, param->paramno);
	ExecReScan(inner);
	loop->nl_NeedNewOuter = false;
	return ExecProcNode(inner);
}

/* ExecNestLoop(), for an inner join. */
static TupleTableSlot *
join_next(PlanState *node)
{
	NestLoopState *loop = (NestLoopState *) node;
	ExprContext *context = node->ps_ExprContext;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		if (!loop->nl_NeedNewOuter)
			context->ecxt_innertuple = ExecProcNode(innerPlanState(node));
		else
		{
			context->ecxt_outertuple = ExecProcNode(outerPlanState(node));
			if (TupIsNull(context->ecxt_outertuple))
				return NULL;
			context->ecxt_innertuple = first_inner_row(loop, context->ecxt_outertuple);
		}
		if (TupIsNull(context->ecxt_innertuple))
			loop->nl_NeedNewOuter = true;
		else if (ExecQual(loop->js.joinqual, context))
		{
			loop->nl_NeedNewOuter |= loop->js.single_match;
			if (ExecQual(node->qual, context))
				return ExecProject(node->ps_ProjInfo);
		}
	}
}

static void
end_lookup(Datum lookup)
{
	place_reader_release(&((PlaceLookup *) DatumGetPointer(lookup))->reader);
}

static bool
take_over_loops(PlanState *node, void *context)
{
	if (IsA(node, NestLoopState) && ((NestLoopState *) node)->js.jointype == JOIN_INNER &&
		node->ExecProcNodeReal != join_next && is_item_scan(outerPlan(node->plan)) &&
		(IsA(innerPlanState(node), IndexScanState) || IsA(innerPlanState(node), AppendState)))
	{
		PlaceLookup *lookup = palloc0(sizeof(PlaceLookup));

		/* Unlike the node's own, this context is not shut down until the executor is. */
		RegisterExprContextCallback(CreateExprContext(node->state), end_lookup, PointerGetDatum(lookup));
		((NestLoopState *) node)->nl_NullInnerTupleSlot = &lookup->base;
		ExecSetExecProcNode(node, join_next);
	}
	return planstate_tree_walker(node, take_over_loops, context);
}

void
place_lookup_take_over(PlanState *plan)
{
	if (published_items()->places != NULL && !IsolationIsSerializable())
		take_over_loops(plan, NULL);
}
