/*
 * prepared.c
 *		From a raw tree to SQL text that SPI has prepared, and running that.
 *
 * A statement that is still as the user wrote it runs as that text.  One that
 * we have built or changed is analyzed and deparsed, with $n for its bindings.
 *
 * The server's deparser is nearly always faithful.  But it renames repeated
 * columns of a subquery, which to_jsonb() would show; it makes implied casts
 * explicit, which then truncate; and it names types whose schema the role may
 * be unable to use.  So its text is analyzed again, and trusted only if that
 * gives the same query.
 *
 * docs/architecture.md lists the few statements that run in a portal instead.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "base/role.h"
#include "base/values.h"
#include "query/monitoring.h"
#include "query/prepared.h"
#include "query/tree.h"

typedef struct Reanalysis
{
	const char *sql;
	Bindings   *bindings;
	Query	   *query;
} Reanalysis;

/*
 * Errors point into "text".  This does not call post_parse_analyze_hook: a tree
 * can hold locations in several texts, and pg_stat_statements would use them to
 * cut the constants out of this one.
 */
static Query *
analyze_tree(const RawStmt *raw, const char *text, ParserSetupHook setup, Bindings *bindings)
{
	ParseState *pstate = make_parsestate(NULL);
	ErrorContextCallback scope;
	Query	   *query;

	pstate->p_sourcetext = text;
	setup(pstate, bindings);
	sql_scope_begin(&scope, text);
	query = transformTopLevelStmt(pstate, (RawStmt *) copyObject(raw));
	error_scope_end(&scope);
	free_parsestate(pstate);
	return query;
}

static List *
flattened_arguments(BoolExpr *expression)
{
	List	   *arguments = NIL;

	foreach_ptr(BoolExpr, argument, expression->args)
	{
		if (IsA(argument, BoolExpr) && argument->boolop == expression->boolop && expression->boolop != NOT_EXPR)
			arguments = list_concat(arguments, flattened_arguments(argument));
		else
			arguments = lappend(arguments, argument);
	}
	return arguments;
}

/* Deparsed text sorts by an expression, which the parser matches to the first column that equals it. */
static void
sort_by_first_equal_column(List *targets)
{
	foreach_ptr(TargetEntry, target, targets)
	{
		TargetEntry *first = target->ressortgroupref != 0 ? tlist_member(target->expr, targets) : target;

		if (first != target && first->ressortgroupref == 0 && !contain_volatile_functions((Node *) target->expr))
		{
			first->ressortgroupref = target->ressortgroupref;
			target->ressortgroupref = 0;
		}
	}
}

/* Clears, in place, the fields of a query that differ between two texts with the same meaning. */
static bool
drop_spelling(Node *node, bool *names_show)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query	   *query = (Query *) node;

		query->stmt_len = 0;
		if (query->groupingSets == NIL)
			sort_by_first_equal_column(query->targetList);
		foreach_ptr(WindowClause, window, query->windowClause)
			window->name = NULL;
		return query_tree_walker(query, drop_spelling, names_show, QTW_EXAMINE_RTES_BEFORE);
	}
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		entry->alias = NULL;
		entry->eref = makeAlias("", *names_show ? entry->eref->colnames : NIL);
		return false;
	}
	if (IsA(node, TargetEntry))
		((TargetEntry *) node)->resname = NULL;
	else if (IsA(node, JoinExpr))
	{
		((JoinExpr *) node)->alias = NULL;
		((JoinExpr *) node)->isNatural = false;
		((JoinExpr *) node)->usingClause = NIL;
	}
	else if (IsA(node, SubLink))
		((SubLink *) node)->operName = NIL;
	else if (IsA(node, BoolExpr))
		((BoolExpr *) node)->args = flattened_arguments((BoolExpr *) node);
	return expression_tree_walker(node, drop_spelling, names_show);
}

/* The names of a subquery's columns matter only if its whole rows are used as values, as by to_jsonb(). */
static bool
uses_whole_records(const Query *query)
{
	foreach_ptr(Var, column, query_find((Node *) query, T_Var))
	{
		if (column->varattno == InvalidAttrNumber && column->vartype == RECORDOID)
			return true;
	}
	return false;
}

/* "varchar IN (...)" relabels an array, and comes back relabeling each element. */
static Node *
drop_relabeling(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, drop_relabeling, context, 0);
	if (IsA(node, RelabelType))
		return drop_relabeling((Node *) ((RelabelType *) node)->arg, context);
	node = expression_tree_mutator(node, drop_relabeling, context);
	if (IsA(node, ArrayCoerceExpr) && IsA(((ArrayCoerceExpr *) node)->elemexpr, CaseTestExpr))
		return (Node *) ((ArrayCoerceExpr *) node)->arg;
	if (IsA(node, ArrayExpr))
		((ArrayExpr *) node)->array_typeid = ((ArrayExpr *) node)->element_typeid = InvalidOid;
	return node;
}

static Node *
meaning_of(const Query *query, bool names_show)
{
	Node	   *meaning = drop_relabeling((Node *) copyObject(query), NULL);

	drop_spelling(meaning, &names_show);
	return meaning;
}

static void
reanalyze(void *arg)
{
	Reanalysis *again = arg;

	again->query = analyze_tree(parse_statement(again->sql, "deparsed query"), again->sql,
								bindings_setup_parser_for_numbers, again->bindings);
}

static bool
text_means_query(const char *sql, Bindings *bindings, const Query *query)
{
	Reanalysis	again = {sql, bindings};
	bool		names_show = uses_whole_records(query);

	return raise_if_interruption(try_in_subtransaction(reanalyze, &again)) == NULL &&
		equal(meaning_of(query, names_show), meaning_of(again.query, names_show));
}

char *
written_text(const RawStmt *raw, const char *text)
{
	const char *start;

	if (raw->stmt_location < 0)
		return NULL;
	start = text + strnlen(text, raw->stmt_location);
	start = raw->stmt_len > 0 ? pnstrdup(start, raw->stmt_len) : start;
	return pstrdup(start + strspn(start, " \t\r\n"));
}

static bool
is_text_of(const char *sql, const RawStmt *raw)
{
	List	   *parsed = sql ? parse_statements(sql) : NIL;

	return list_length(parsed) == 1 && equal(linitial_node(RawStmt, parsed)->stmt, raw->stmt);
}

static PreparedSql
prepare_text(const char *sql, ParserSetupHook setup, Bindings *bindings, int cursor_options)
{
	SPIPrepareOptions options = {setup, bindings, RAW_PARSE_DEFAULT, cursor_options};
	PreparedSql prepared = {sql};

	SPI_connect();
	prepared.plan = SPI_prepare_extended(sql, &options);
	if (prepared.plan == NULL || SPI_keepplan(prepared.plan) != 0)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
	prepared.source = linitial(SPI_plan_get_plan_sources(prepared.plan));
	SPI_finish();
	return prepared;
}

/* "sql" is only for monitoring.  The query's locations are not in it, so the hook is not told where the constants are. */
static CachedPlanSource *
source_for_one_use(const RawStmt *raw, Query *query, const char *sql, int cursor_options)
{
	CachedPlanSource *source = CreateOneShotCachedPlan((RawStmt *) raw, sql, CreateCommandTag(raw->stmt));
	ParseState *pstate = make_parsestate(NULL);

	pstate->p_sourcetext = sql;
	if (IsQueryIdEnabled())
		jumble_query(query, sql);
	if (post_parse_analyze_hook != NULL)
		post_parse_analyze_hook(pstate, query, NULL);
	CompleteCachedPlan(source, pg_rewrite_query(query), NULL, NULL, 0, NULL, NULL, cursor_options, false);
	return source;
}

PreparedSql
prepare_tree(const RawStmt *raw, const char *text, Bindings *bindings, int cursor_options)
{
	Query	   *query = analyze_tree(raw, text, bindings_setup_parser, bindings);
	PreparedSql prepared = {written_text(raw, text)};
	int			guc_level;

	if (is_text_of(prepared.sql, raw))
		return prepare_text(prepared.sql, bindings_setup_parser, bindings, cursor_options);
	if (query->commandType == CMD_UTILITY)
	{
		prepared.source = source_for_one_use(raw, query, text, cursor_options);
		return prepared;
	}

	/* As in a dump: under other settings, a constant can be read back as another value. */
	guc_level = NewGUCNestLevel();
	role_scope_set("standard_conforming_strings", "on");
	enter_portable_formats();
	prepared.sql = pg_get_querydef(copyObject(query), false);
	prepared.sql += strspn(prepared.sql, " ");
	if (text_means_query(prepared.sql, bindings, query))
		prepared = prepare_text(prepared.sql, bindings_setup_parser_for_numbers, bindings, cursor_options);
	else
	{
		elog(DEBUG1, "pg_stride runs a statement without SPI: %s", prepared.sql);
		query->stmt_location = -1;
		prepared.source = source_for_one_use(raw, query, prepared.sql, cursor_options);
	}
	AtEOXact_GUC(true, guc_level);
	return prepared;
}

static uint64
execute_over_spi(const PreparedSql *prepared, ParamListInfo params, DestReceiver *dest)
{
	SPIExecuteOptions options = {.params = params, .dest = dest};
	uint64		processed;
	int			result;

	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if ((result = SPI_execute_plan_extended(prepared->plan, &options)) < 0)
		elog(ERROR, "could not run \"%s\": %s", prepared->sql, SPI_result_code_string(result));
	processed = SPI_processed;
	SPI_finish();
	PopActiveSnapshot();
	return processed;
}

static void
name_statement(void *sql)
{
	errcontext(STATEMENT_CONTEXT, (const char *) sql);
}

static uint64
execute_in_portal(const PreparedSql *prepared, ParamListInfo params, DestReceiver *dest, bool top_level)
{
	MemoryContext caller = CurrentMemoryContext;
	CachedPlanSource *source = prepared->source;
	ErrorContextCallback context = {error_context_stack, name_statement, unconstify(char *, prepared->sql)};
	ErrorContextCallback position;
	Portal		portal = CreateNewPortal();
	CachedPlan *plan;
	QueryCompletion completion;

	error_context_stack = &context;
	sql_scope_begin(&position, source->query_string);
	portal->visible = false;

	/* The portal's reference to the plan outlives any commit that the statement makes. */
	MemoryContextSwitchTo(portal->portalContext);
	plan = GetCachedPlan(source, params, NULL, NULL);
	PortalDefineQuery(portal, NULL, source->query_string, source->commandTag, plan->stmt_list, plan);
	MemoryContextSwitchTo(caller);

	PortalStart(portal, params, 0, InvalidSnapshot);
	InitializeQueryCompletion(&completion);
	PortalRun(portal, FETCH_ALL, top_level, dest, dest, &completion);
	PortalDrop(portal, false);
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller);
	return completion.nprocessed;
}

/* Under SPI the server refuses VACUUM and the like, as it does inside a function. */
uint64
prepared_execute(const PreparedSql *prepared, ParamListInfo params, DestReceiver *dest, bool top_level)
{
	if (prepared->plan == NULL || (top_level && !is_dml_or_query(prepared->source->raw_parse_tree->stmt)))
		return execute_in_portal(prepared, params, dest, top_level);
	return execute_over_spi(prepared, params, dest);
}
