/*
 * prepared.c
 *		From a raw tree to SQL text that SPI has prepared, and running that.
 *
 * A statement that is still as the user wrote it runs as that text.  One that
 * we have built or changed is analyzed and deparsed, with $n for its bindings.
 * docs/architecture.md lists the few that SPI cannot run, which get a portal.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/scansup.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "query/monitoring.h"
#include "query/prepared.h"
#include "query/tree.h"

typedef struct Preparation
{
	PreparedSql prepared;
	SPIPrepareOptions options;
} Preparation;

static const char *
skip_spaces(const char *text)
{
	while (scanner_isspace(*text))
		text++;
	return text;
}

char *
written_text(const RawStmt *raw, const char *text)
{
	const char *start;

	if (raw->stmt_location < 0)
		return NULL;
	start = text + strnlen(text, raw->stmt_location);
	return pstrdup(skip_spaces(raw->stmt_len > 0 ? pnstrdup(start, raw->stmt_len) : start));
}

static bool
is_text_of(const char *sql, const RawStmt *raw)
{
	List	   *parsed = sql ? parse_statements(sql) : NIL;

	return list_length(parsed) == 1 && equal(linitial_node(RawStmt, parsed)->stmt, raw->stmt);
}

/*
 * This passes by post_parse_analyze_hook.  A tree can hold locations in several
 * texts, and pg_stat_statements would cut up this one by them.
 */
static Query *
analyze_tree(const RawStmt *raw, const char *text, Bindings *bindings)
{
	ParseState *pstate = make_parsestate(NULL);
	ErrorContextCallback scope;
	Query	   *query;

	pstate->p_sourcetext = text;
	bindings_setup_parser(pstate, bindings);
	sql_scope_begin(&scope, text);
	query = transformTopLevelStmt(pstate, (RawStmt *) copyObject(raw));
	error_scope_end(&scope);
	free_parsestate(pstate);
	return query;
}

/* As in a dump: under other settings, a constant can be read back as another value. */
static void
set_for_deparsing(void)
{
	static const char *const settings[][2] = {
		{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"},
		{"standard_conforming_strings", "on"}
	};

	for (int i = 0; i < (int) lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static const char *
deparse(const Query *analyzed)
{
	Query	   *query = (Query *) copyObject(analyzed);
	RangeTblEntry *unused = makeNode(RangeTblEntry);

	/*
	 * With a single table PostgreSQL 15 leaves columns unqualified, and "ORDER BY
	 * t.a" would become "ORDER BY a", which prefers an output column of that name.
	 */
	unused->rtekind = RTE_RESULT;
	unused->eref = makeAlias("*RESULT*", NIL);
	if (query->sortClause != NIL || query->distinctClause != NIL)
		query->rtable = lappend(query->rtable, unused);
	return skip_spaces(pg_get_querydef(query, false));
}

static void
prepare_text(void *arg)
{
	Preparation *preparation = arg;
	PreparedSql *prepared = &preparation->prepared;

	SPI_connect();
	prepared->plan = SPI_prepare_extended(prepared->sql, &preparation->options);
	if (prepared->plan == NULL || SPI_keepplan(prepared->plan) != 0)
		elog(ERROR, "could not prepare \"%s\": %s", prepared->sql, SPI_result_code_string(SPI_result));
	prepared->source = linitial(SPI_plan_get_plan_sources(prepared->plan));
	SPI_finish();
}

/*
 * Deparsed text names the types and casts that the user's text only implied,
 * and the role may be unable to: their schema may be closed to it.
 */
static bool
prepare_deparsed(Preparation *preparation, const Query *query)
{
	int			guc_level = NewGUCNestLevel();
	ErrorData  *error;

	set_for_deparsing();
	preparation->prepared.sql = deparse(query);
	preparation->options.parserSetup = bindings_setup_parser_for_numbers;
	error = try_in_subtransaction(prepare_text, preparation);
	AtEOXact_GUC(true, guc_level);
	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
		ReThrowError(error);
	if (error != NULL)
		elog(DEBUG1, "pg_stride runs a statement without SPI: %s", error->message);
	return error == NULL;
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
	Query	   *query = analyze_tree(raw, text, bindings);
	Preparation preparation = {
		{written_text(raw, text)}, {bindings_setup_parser, bindings, RAW_PARSE_DEFAULT, cursor_options}
	};
	PreparedSql *prepared = &preparation.prepared;

	if (is_text_of(prepared->sql, raw))
		prepare_text(&preparation);
	else if (query->commandType == CMD_UTILITY)
		prepared->source = source_for_one_use(raw, query, text, cursor_options);
	else if (!prepare_deparsed(&preparation, query))
	{
		query->stmt_location = -1;
		prepared->source = source_for_one_use(raw, query, prepared->sql, cursor_options);
	}
	return *prepared;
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
