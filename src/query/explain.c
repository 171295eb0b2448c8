/*
 * explain.c
 *		Showing a statement's plan.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "nodes/nodeFuncs.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "query/explain.h"

static bool
collect_indexes(PlanState *state, void *arg)
{
	PlanReport *report = arg;
	Plan	   *plan = state->plan;
	Oid			index = IsA(plan, IndexScan) ? ((IndexScan *) plan)->indexid :
		IsA(plan, IndexOnlyScan) ? ((IndexOnlyScan *) plan)->indexid :
		IsA(plan, BitmapIndexScan) ? ((BitmapIndexScan *) plan)->indexid : InvalidOid;

	if (OidIsValid(index))
		report->indexes = list_append_unique_oid(report->indexes, index);
	return planstate_tree_walker(state, collect_indexes, report);
}

void
explain_statement(PlanReport *report, const char *heading, Statement *statement)
{
	PlannedStmt *plan = statement_plan(statement);
	ExplainState *explain = NewExplainState();
	QueryDesc  *query;

	if (plan == NULL || plan->commandType == CMD_UTILITY)
		return;
	query = CreateQueryDesc(plan, statement->text, GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
							bindings_for_executor(statement->bindings), NULL, 0);
	ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
	explain->indent = 1;
	ExplainPrintPlan(explain, query);
	collect_indexes(query->planstate, report);
	ExecutorEnd(query);
	FreeQueryDesc(query);

	report->text = psprintf("%s%s:\n%s", report->text ? report->text : "", heading, explain->str->data);
}
