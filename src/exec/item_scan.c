/*
 * item_scan.c
 *		Scanning the published items.
 *
 * A function scan copies all its rows through a tuplestore before it returns
 * the first.  In the statements that we start ourselves, the scan of
 * stride.chunk_rows() is given a routine that copies nothing and that notes
 * which item is in hand.  The functions serve everyone else.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "base/values.h"
#include "exec/item_scan.h"
#include "exec/scan_loop.h"
#include "pg_stride.h"
#include "query/items.h"

PG_FUNCTION_INFO_V1(stride_chunk_rows);
PG_FUNCTION_INFO_V1(stride_items);

static Oid	chunk_rows_function;

Node *
make_item_scan_call(void)
{
	List	   *name = list_make2(makeString(STRIDE_SCHEMA), makeString("chunk_rows"));

	chunk_rows_function = LookupFuncName(name, 0, NULL, false);
	return (Node *) makeFuncCall(name, NIL, COERCE_EXPLICIT_CALL, -1);
}

bool
is_item_scan_function(Oid function)
{
	return function == chunk_rows_function;
}

bool
is_item_scan(const Plan *plan)
{
	const FunctionScan *scan = (const FunctionScan *) plan;
	FuncExpr   *call;

	if (!IsA(plan, FunctionScan) || scan->funcordinality || list_length(scan->functions) != 1)
		return false;
	call = (FuncExpr *) linitial_node(RangeTblFunction, scan->functions)->funcexpr;
	return IsA(call, FuncExpr) && is_item_scan_function(call->funcid);
}

static ItemList *
require_items(void)
{
	ItemList   *list = published_items();

	if (list == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("there are no items outside a chunk"),
				 errhint("Items can be read by SQL that a step's writer runs.")));
	return list;
}

/* The caller's columns must be the items' columns, perhaps followed by the index. */
static void
check_layout(const ItemList *list, TupleDesc desc)
{
	int			width = list->desc->natts;
	bool		fits = desc->natts == width ||
		(desc->natts == width + 1 && TupleDescAttr(desc, width)->atttypid == INT4OID);

	for (int i = 0; fits && i < width; i++)
		fits = TupleDescAttr(desc, i)->atttypid == TupleDescAttr(list->desc, i)->atttypid;
	if (!fits)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("column definition list does not match the chunk's items"),
				 errhint("Use stride.items() to read items by column name.")));
}

static inline void
copy_item(const ItemList *list, int index, int natts, Datum *values, bool *isnull)
{
	const ChunkItem *item = &list->items[index];
	int			width = list->desc->natts;

	for (int i = 0; i < width; i++)
	{
		values[i] = item->values[i];
		isnull[i] = item->isnull[i];
	}
	if (natts > width)
	{
		values[width] = Int32GetDatum(index);
		isnull[width] = false;
	}
}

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
		check_layout(published_items(), desc);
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

static ReturnSetInfo *
begin_result(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
	return (ReturnSetInfo *) fcinfo->resultinfo;
}

Datum
stride_chunk_rows(PG_FUNCTION_ARGS)
{
	ItemList   *list = require_items();
	ReturnSetInfo *result = begin_result(fcinfo);
	int			natts = result->setDesc->natts;
	Datum	   *values = palloc(natts * sizeof(Datum));
	bool	   *isnull = palloc(natts * sizeof(bool));

	check_layout(list, result->setDesc);
	for (int i = 0; i < list->count; i++)
	{
		copy_item(list, i, natts, values, isnull);
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
	return (Datum) 0;
}

/* A row type may have columns that the items lack; a column list may not. */
static Node *
find_item_column(const ItemList *list, const char *name, bool required)
{
	int			index = column_index(list->desc, name);
	Form_pg_attribute column;

	if (index < 0 && required)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("items have no column \"%s\"", name),
				 errhint("Their columns are %s.", column_names(list->desc))));
	if (index < 0)
		return (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid);
	column = TupleDescAttr(list->desc, index);
	return (Node *) makeVar(1, (AttrNumber) (index + 1), column->atttypid, column->atttypmod,
							column->attcollation, 0);
}

/* As INSERT would: the caller's query trusts a value to fit the length and domain of its column. */
static Expr *
convert_item_column(const ItemList *list, Form_pg_attribute wanted, bool required)
{
	Node	   *value;
	Node	   *converted;

	if (wanted->attisdropped)
		return (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
	value = find_item_column(list, NameStr(wanted->attname), required);
	converted = coerce_to_target_type(NULL, value, exprType(value), wanted->atttypid, wanted->atttypmod,
									  COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (converted == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("column \"%s\" of the items is of type %s, not %s",
						NameStr(wanted->attname), format_type_be(exprType(value)),
						format_type_be(wanted->atttypid)),
				 errhint("Cast it in the reader or the processor.")));
	assign_expr_collations(NULL, converted);
	return expression_planner((Expr *) converted);
}

Datum
stride_items(PG_FUNCTION_ARGS)
{
	ItemList   *list = require_items();
	ReturnSetInfo *result = begin_result(fcinfo);
	ExprContext *context = CreateStandaloneExprContext();
	TupleTableSlot *item = MakeSingleTupleTableSlot(list->desc, &TTSOpsVirtual);
	List	   *targets = NIL;
	ProjectionInfo *projection;

	for (int i = 0; i < result->setDesc->natts; i++)
		targets = lappend(targets,
						  makeTargetEntry(convert_item_column(list, TupleDescAttr(result->setDesc, i), PG_NARGS() == 0),
										  (AttrNumber) (i + 1), NULL, false));
	projection = ExecBuildProjectionInfo(targets, context,
										 MakeSingleTupleTableSlot(result->setDesc, &TTSOpsVirtual), NULL, NULL);
	context->ecxt_scantuple = item;
	for (int i = 0; i < list->count; i++)
	{
		ExecClearTuple(item);
		copy_item(list, i, list->desc->natts, item->tts_values, item->tts_isnull);
		ExecStoreVirtualTuple(item);
		tuplestore_puttupleslot(result->setResult, ExecProject(projection));
		ResetExprContext(context);
	}
	FreeExprContext(context, true);
	return (Datum) 0;
}
