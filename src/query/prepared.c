/*
 * prepared.c
 *		From a raw tree to SQL text that SPI has prepared, and running that.
 *
 * A statement that is still as the user wrote it runs as that text.  One that
 * we have built or changed is analyzed and deparsed, with $n for its bindings.
 * docs/architecture.md lists the few that SPI cannot run, which get a portal.
 */
#include "postgres.h"

#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "query/deparse.h"
#include "query/monitoring.h"
#include "query/prepared.h"
#include "query/tree.h"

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

/* "sql" only stands by the query for monitoring, so the hook is not told where the constants are. */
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

	guc_level = NewGUCNestLevel();
	set_for_deparsing();
	prepared.sql = deparse_query(query);
	if (text_means_query(prepared.sql, bindings_setup_parser_for_numbers, bindings, query))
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
