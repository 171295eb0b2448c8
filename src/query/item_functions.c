/*
 * item_functions.c
 *		The SQL functions that return the published items.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "base/values.h"
#include "query/items.h"

#define GROUPED_ITEMS_ESTIMATE 10000

PG_FUNCTION_INFO_V1(stride_chunk_rows);
PG_FUNCTION_INFO_V1(stride_chunk_rows_support);
PG_FUNCTION_INFO_V1(stride_items);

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

	check_item_layout(list, result->setDesc);
	for (int i = 0; i < list->count; i++)
	{
		copy_item(list, i, natts, values, isnull);
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
	return (Datum) 0;
}

/*
 * The function's own estimate is low, so that a join looks its rows up by an
 * index.  But so few items would be grouped by sorting, which for a whole chunk
 * is much slower than hashing.
 */
Datum
stride_chunk_rows_support(PG_FUNCTION_ARGS)
{
	SupportRequestRows *request = (SupportRequestRows *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestRows) || request->root == NULL)
		PG_RETURN_POINTER(NULL);
	request->rows = active_expected_items();
	if (request->root->parse->groupClause != NIL && bms_membership(request->root->all_baserels) == BMS_SINGLETON)
		request->rows = GROUPED_ITEMS_ESTIMATE;
	PG_RETURN_POINTER(request->rows > 0 ? request : NULL);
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
