/*
 * remote_write.c
 *		Writes that an extension such as Citus carries out on other servers.
 *
 * The changes made here do not alter a statement's result, but would slow a
 * local one.  So they are made only once its plan has shown it to be remote.
 */
#include "postgres.h"

#include "access/xact.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "base/errors.h"
#include "query/item_relation.h"
#include "query/remote_write.h"
#include "query/tree.h"

#define ROUTER_SETTING "citus.enable_router_execution"

typedef struct TrialPlan
{
	List	   *queries;
	const char *sql;
	ParamListInfo params;
} TrialPlan;

bool
remote_writes_are_possible(void)
{
	return GetConfigOption(ROUTER_SETTING, true, false) != NULL;
}

bool
plan_writes_remotely(const PlannedStmt *plan)
{
	return plan->commandType != CMD_SELECT && plan->commandType != CMD_UTILITY && plan->resultRelations == NIL;
}

/*
 * Citus sends the rows by COPY, and then reports every error as internal.  With
 * RETURNING it keeps the SQLSTATE, which is worth the cost where an error may
 * be caught and its item skipped.
 */
static bool
keep_error_codes(InsertStmt *insert)
{
	if (!IsSubTransaction() || returning_list(insert) != NIL || relation_has_rules(insert->relation))
		return false;
	set_returning_list(insert, list_make1(make_target(make_integer(0), NULL)));
	return true;
}

/* Citus would send a write of one shard there whole, where there are no items.  A volatile condition keeps their scan here. */
static bool
keep_items_here(Node *statement)
{
	bool		changed = false;

	foreach_ptr(SelectStmt, select, find_item_selects(statement))
	{
		NullTest   *always;

		if (select->whereClause != NULL)
			continue;
		always = makeNode(NullTest);
		always->arg = (Expr *) makeFuncCall(SystemFuncName("clock_timestamp"), NIL, COERCE_EXPLICIT_CALL, -1);
		always->nulltesttype = IS_NOT_NULL;
		always->location = -1;
		select->whereClause = (Node *) always;
		changed = true;
	}
	return changed;
}

bool
adapt_for_remote_write(Node *statement)
{
	return IsA(statement, InsertStmt) ? keep_error_codes((InsertStmt *) statement) : keep_items_here(statement);
}

static void
plan_without_router(void *arg)
{
	TrialPlan  *trial = arg;

	set_config_option(ROUTER_SETTING, "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
	pg_plan_queries(copyObject(trial->queries), trial->sql, 0, trial->params);
}

/*
 * Citus's router sends a query of a single shard there whole, volatile or not.
 * But some queries cannot be planned without it.
 */
const char *
setting_that_ships_items(Node *statement, List *queries, const char *sql, ParamListInfo params)
{
	TrialPlan	trial = {queries, sql, params};

	if (!remote_writes_are_possible() || find_item_selects(statement) == NIL)
		return NULL;
	return raise_if_interruption(try_and_undo(plan_without_router, &trial)) == NULL ? ROUTER_SETTING : NULL;
}
