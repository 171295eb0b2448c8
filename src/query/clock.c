/*
 * clock.c
 *		Running SQL as if its transaction had begun at another time.
 *
 * "WHERE ts < now()" must mean the same in every chunk, but "SET ts = now()" must
 * be the time of the write, or whoever polls that column would miss the row.  So
 * just before planning, the calls in all but the written values become constants.
 * A function that may ask for the time itself runs with the transaction's start
 * time set back, by the call that gives a parallel worker its leader's.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "pg_stride.h"
#include "query/clock.h"

typedef struct StartTimes
{
	TimestampTz transaction;
	TimestampTz statement;
} StartTimes;

/* The time that the running statement chooses its rows by, or 0. */
static TimestampTz launch_time;

/* The times to go back to, and how many nested calls have the clock set back. */
static StartTimes real_times;
static int	switch_depth;

static StartTimes
set_start_times(StartTimes times)
{
	StartTimes	before = {GetCurrentTransactionStartTimestamp(), GetCurrentStatementStartTimestamp()};
	int			worker = ParallelWorkerNumber;

	/* The setter only assigns the two, but asserts that a parallel worker calls it. */
	ParallelWorkerNumber = 0;
	SetParallelStartTimestamps(times.transaction, times.statement);
	ParallelWorkerNumber = worker;
	return before;
}

void
run_as_of(TimestampTz instant, Action action, void *arg)
{
	StartTimes	before;

	if (instant == 0)
	{
		action(arg);
		return;
	}
	before = set_start_times((StartTimes) {instant, instant});
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		set_start_times(before);
	}
	PG_END_TRY();
}

TimestampTz
allow_clock_switch(TimestampTz instant)
{
	TimestampTz before = launch_time;

	if (switch_depth > 0)
		set_start_times(real_times);
	switch_depth = 0;
	launch_time = instant;
	return before;
}

PG_FUNCTION_INFO_V1(stride_switch_clock);

/*
 * Arguments are computed from left to right, so f() sees the launch's time in
 * switch_clock(switch_clock(launch, NULL), f()).  No other time is accepted, or
 * any role could choose what now() gives an audit trigger.
 */
Datum
stride_switch_clock(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
	{
		if (switch_depth > 0 && --switch_depth == 0)
			set_start_times(real_times);
	}
	else if (launch_time != 0 && PG_GETARG_TIMESTAMPTZ(0) == launch_time && switch_depth++ == 0)
		real_times = set_start_times((StartTimes) {launch_time, launch_time});
	fcinfo->isnull = PG_ARGISNULL(1);
	return PG_GETARG_DATUM(1);
}

static Node *
make_switch(Node *instant, Node *value)
{
	Oid			types[] = {TIMESTAMPTZOID, ANYELEMENTOID};
	Oid			function = LookupFuncName(list_make2(makeString(STRIDE_SCHEMA), makeString("switch_clock")), 2, types, false);

	return (Node *) makeFuncExpr(function, exprType(value), list_make2(instant, value), exprCollation(value),
								 exprCollation(value), COERCE_EXPLICIT_CALL);
}

static Node *
with_clock_set_back(Node *call)
{
	Const	   *instant = makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
									TimestampTzGetDatum(GetCurrentTransactionStartTimestamp()), false, FLOAT8PASSBYVAL);

	return make_switch(make_switch((Node *) instant, (Node *) makeNullConst(TIMESTAMPTZOID, -1, InvalidOid)), call);
}

static bool
tells_time(Node *node)
{
	if (IsA(node, SQLValueFunction))
		return exprType(node) != NAMEOID;
	return IsA(node, FuncExpr) &&
		(((FuncExpr *) node)->funcid == F_NOW || ((FuncExpr *) node)->funcid == F_TRANSACTION_TIMESTAMP ||
		 ((FuncExpr *) node)->funcid == F_STATEMENT_TIMESTAMP);
}

/* A user's function may, as do age(x) and a cast of a text such as 'today'. */
static bool
may_ask_for_time(Node *node)
{
	const FuncExpr *call = (FuncExpr *) node;

	if (IsA(node, CoerceViaIO))
		return exprType(node) == DATEOID || exprType(node) == TIMESTAMPOID || exprType(node) == TIMESTAMPTZOID;
	return IsA(node, FuncExpr) && !call->funcretset && call->funcresulttype != RECORDOID &&
		(call->funcid == F_AGE_TIMESTAMP || call->funcid == F_AGE_TIMESTAMPTZ ||
		 (call->funcid >= FirstNormalObjectId && func_volatile(call->funcid) != PROVOLATILE_IMMUTABLE));
}

static Query *pin_query(Query *query, bool results_are_written);

/* Makes an expression see the launch's time.  The caller has set the clock back to that. */
static Node *
pin_time(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) pin_query((Query *) node, false);
	if (tells_time(node))
		return (Node *) evaluate_expr((Expr *) node, exprType(node), exprTypmod(node), InvalidOid);
	node = expression_tree_mutator(node, pin_time, context);
	return may_ask_for_time(node) ? with_clock_set_back(node) : node;
}

/* A written value keeps the real time, but a subquery in it chooses rows of its own. */
static Node *
pin_subqueries(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) pin_query((Query *) node, true);
	if (IsA(node, TargetEntry) && ((TargetEntry *) node)->ressortgroupref != 0)
		return pin_time(node, context);
	return expression_tree_mutator(node, pin_subqueries, context);
}

static void
pin_range_table(Query *query, bool results_are_written)
{
	ListCell   *cell;

	foreach_ptr(RangeTblEntry, entry, query->rtable)
	{
		/* The one subquery of an INSERT is its select list, as are the branches of a UNION. */
		if (entry->rtekind == RTE_SUBQUERY)
			pin_query(entry->subquery, results_are_written && (query->commandType == CMD_INSERT || query->setOperations));
		else if (entry->rtekind == RTE_VALUES)
			entry->values_lists = (List *) pin_time((Node *) entry->values_lists, NULL);
		foreach_ptr(RangeTblFunction, function, entry->functions)
			function->funcexpr = pin_time(function->funcexpr, NULL);
		foreach(cell, rte_group_expressions(entry))
			lfirst(cell) = pin_time(lfirst(cell), NULL);
		entry->securityQuals = (List *) pin_time((Node *) entry->securityQuals, NULL);
	}
}

/* Changes the query in place. */
static Query *
pin_query(Query *query, bool results_are_written)
{
	results_are_written |= query->commandType != CMD_SELECT;
	query->targetList = (List *) (results_are_written ? pin_subqueries : pin_time) ((Node *) query->targetList, NULL);
	query->jointree = (FromExpr *) pin_time((Node *) query->jointree, NULL);
	query->havingQual = pin_time(query->havingQual, NULL);
	merge_join_condition(query) = pin_time(merge_join_condition(query), NULL);
	foreach_ptr(MergeAction, action, query->mergeActionList)
	{
		action->qual = pin_time(action->qual, NULL);
		action->targetList = (List *) pin_subqueries((Node *) action->targetList, NULL);
	}
	if (query->onConflict != NULL)
	{
		query->onConflict->onConflictWhere = pin_time(query->onConflict->onConflictWhere, NULL);
		query->onConflict->onConflictSet = (List *) pin_subqueries((Node *) query->onConflict->onConflictSet, NULL);
	}
	query->returningList = (List *) pin_subqueries((Node *) query->returningList, NULL);
	query->limitCount = pin_time(query->limitCount, NULL);
	query->limitOffset = pin_time(query->limitOffset, NULL);
	foreach_ptr(CommonTableExpr, cte, query->cteList)
		pin_query((Query *) cte->ctequery, false);
	pin_range_table(query, results_are_written);
	return query;
}

static void
pin_statement(void *query)
{
	pin_query(query, false);
}

void
choose_rows_as_of(Query *query, TimestampTz instant)
{
	run_as_of(instant, pin_statement, query);
}
