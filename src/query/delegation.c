/*
 * delegation.c
 *		Writes that an extension such as Citus carries out on other servers.
 *
 * The changes made here mean nothing to the statement, but would slow a local
 * one, so they wait until its plan has shown that they are needed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "parser/parser.h"

#include "query/delegation.h"
#include "query/items.h"
#include "query/tree.h"

bool
plan_delegates_write(const PlannedStmt *plan)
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

/* A statement for a single shard is sent there whole, but for its volatile parts; the items are only here. */
static bool
keep_items_here(Node *statement)
{
	bool		changed = false;

	foreach_ptr(SelectStmt, select, tree_find(statement, T_SelectStmt))
	{
		NullTest   *always;

		if (!selects_all_items(select))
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
adapt_for_delegation(Node *statement)
{
	return IsA(statement, InsertStmt) ? keep_error_codes((InsertStmt *) statement) : keep_items_here(statement);
}
