/*
 * statement.c
 *		One statement of a job's SQL, run over SPI with its plan kept.
 *
 * The raw tree says what the statement means.  The text that runs is made from
 * it for the tables, types and search_path of the moment, so we never leave it
 * to the plan cache to analyze that text again: "*" would have stayed expanded,
 * and casts would be those of the old columns.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "base/role.h"
#include "query/analysis.h"
#include "query/clock.h"
#include "query/monitoring.h"
#include "query/plans.h"
#include "query/remote_write.h"
#include "query/statement.h"
#include "query/tree.h"

/*
 * A table that a job fills looks empty to the first plan, so plans are made
 * anew after this many runs, and then each time their number has doubled.
 */
#define FIRST_REPLAN_RUN 8

/* With this many rows, an index lookup nearly always beats a scan; with ten times as many, it surely does. */
#define SMALL_TABLE_ROWS ((uint64) 1000)

/* The innermost statement that is being planned or run. */
static Statement *active;

static planner_hook_type next_planner;

static void
drop_plan(void *arg)
{
	Statement  *statement = arg;

	if (statement->prepared.plan != NULL)
		SPI_freeplan(statement->prepared.plan);
	statement->prepared = (PreparedSql) {0};
}

Statement *
statement_create(Node *tree, const char *text, Bindings *bindings, int flags)
{
	Statement  *statement = palloc0(sizeof(Statement));

	if (IsA(tree, RawStmt))
		statement->raw = (RawStmt *) tree;
	else
	{
		statement->raw = makeNode(RawStmt);
		statement->raw->stmt = tree;
		statement->raw->stmt_location = is_dml_or_query(tree) ? -1 : 0;
	}
	statement->text = text;
	statement->bindings = bindings;
	statement->flags = flags;
	statement->context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride statement", ALLOCSET_SMALL_SIZES);
	statement->cleanup.func = drop_plan;
	statement->cleanup.arg = statement;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &statement->cleanup);
	return statement;
}

/* The statement's tables are locked first, so that the answer holds until the transaction ends. */
static bool
is_up_to_date(const Statement *statement)
{
	CachedPlanSource *source = statement->prepared.source;

	if (statement->prepared.plan == NULL || !source->is_valid ||
		(source->search_path != NULL && !SearchPathMatchesCurrentEnvironment(source->search_path)))
		return false;
	foreach_ptr(RangeTblEntry, table, statement->tables)
		LockRelationOid(table->relid, table->rellockmode);
	return source->is_valid;
}

static void
prepare(void *arg)
{
	Statement  *statement = arg;
	int			flags = statement->flags;

	statement->prepared = prepare_tree(statement->raw, statement->text, statement->bindings,
									   ((flags & STATEMENT_PARALLEL_OK) ? CURSOR_OPT_PARALLEL_OK : 0) |
									   ((flags & STATEMENT_PLANS_ONCE) ? CURSOR_OPT_GENERIC_PLAN : 0) |
									   ((flags & STATEMENT_PLANS_EACH_RUN) ? CURSOR_OPT_CUSTOM_PLAN : 0));
}

/* The caller provides a snapshot. */
static CachedPlanSource *
current_source(Statement *statement)
{
	CachedPlanSource *source;
	MemoryContext caller;
	List	   *tables = NIL;

	/* A hook may ask about the statement that is running, whose plan must stay. */
	if (statement == active || is_up_to_date(statement))
		return statement->prepared.source;

	drop_plan(statement);
	MemoryContextReset(statement->context);
	caller = MemoryContextSwitchTo(statement->context);

	/* Analysis is when a literal such as 'today' gets its value. */
	run_as_of(statement->bindings->launched_at, prepare, statement);
	source = statement->prepared.source;
	foreach_ptr(RangeTblEntry, entry, query_find((Node *) source->query_list, T_RangeTblEntry))
	{
		if (OidIsValid(entry->relid) && entry->rellockmode != NoLock)
			tables = lappend(tables, copyObject(entry));
	}
	statement->tables = tables;
	statement->planned_without = NULL;
	statement->partitions_are_plain = false;
	if (statement->columns == NULL && source->resultDesc != NULL)
	{
		MemoryContextSwitchTo(GetMemoryChunkContext(statement));
		statement->columns = CreateTupleDescCopy(source->resultDesc);
	}
	MemoryContextSwitchTo(caller);
	statement->planned_without = setting_that_ships_items(statement->raw->stmt, source->query_list,
														  source->query_string, bindings_for_executor(statement->bindings));
	return source;
}

TupleDesc
statement_columns(Statement *statement)
{
	if (statement->columns == NULL)
		current_source(statement);
	return statement->columns ? CreateTupleDescCopy(statement->columns) : NULL;
}

/* The statement's queries, after views and rules have been applied. */
List *
statement_queries(Statement *statement)
{
	return copyObject(current_source(statement)->query_list);
}

/* Hooks get the very pointer that was prepared, which tells our statement from the SQL of a function that it calls. */
static Statement *
statement_with_text(const char *sql)
{
	return active != NULL && active->prepared.source->query_string == sql ? active : NULL;
}

Statement *
statement_of(const QueryDesc *query)
{
	return statement_with_text(query->sourceText);
}

bool
statement_is_active(void)
{
	return active != NULL;
}

int
active_expected_items(void)
{
	return active ? active->expected_items : 0;
}

static void
adjust_planner(const Statement *statement)
{
	/* A merge join would go through its other table from the start, for every page. */
	if (statement->flags & STATEMENT_AVOID_SORT)
	{
		role_scope_set("enable_sort", "off");
		role_scope_set("enable_mergejoin", "off");
	}

	/* The planner prices a lookup as if its pages were cold, but earlier chunks have read most. */
	if ((statement->flags & STATEMENT_LOOKS_UP) && random_page_cost > seq_page_cost)
		role_scope_set("random_page_cost", GetConfigOption("seq_page_cost", false, false));
	if (statement->planned_without != NULL)
		role_scope_set(statement->planned_without, "off");
}

/* Each such write then returns a row for each that it changes.  Nothing reads them, but instrumentation counts them. */
static void
make_side_writes_return_rows(Query *query)
{
	foreach_ptr(Query, write, writing_queries(list_make1(query)))
	{
		if (!write->canSetTag && write->returningList == NIL)
			write->returningList = list_make1(makeTargetEntry((Expr *) makeBoolConst(true, false), 1, "changed", false));
	}
}

/* SPI plans and runs in one call, and the settings must not reach the functions and triggers that run. */
static PlannedStmt *
plan_with_adjustments(Query *query, const char *sql, int options, ParamListInfo params)
{
	Statement  *statement = statement_with_text(sql);
	PlannedStmt *plan;
	int			guc_level;

	if (statement == NULL)
		return next_planner(query, sql, options, params);
	guc_level = NewGUCNestLevel();
	adjust_planner(statement);
	if (statement->flags & STATEMENT_COUNTS_SIDE_WRITES)
		make_side_writes_return_rows(query);
	if (statement->bindings->launched_at != 0)
		choose_rows_as_of(query, statement->bindings->launched_at);
	plan = next_planner(query, sql, options, params);
	allow_clock_switch(statement->bindings->launched_at);
	AtEOXact_GUC(true, guc_level);

	/*
	 * A walk along an index is the same for all values, yet the plan cache
	 * would plan every page anew.  Remote scans are left to decide.
	 */
	if ((statement->flags & STATEMENT_AVOID_SORT) && plan_is_local(plan))
		statement->prepared.source->cursor_options |= CURSOR_OPT_GENERIC_PLAN;
	return plan;
}

static void
while_active(Statement *statement, Action action, void *arg)
{
	Statement  *outer = active;
	TimestampTz outer_time = allow_clock_switch(statement->bindings->launched_at);

	if (next_planner == NULL)
	{
		next_planner = planner_hook ? planner_hook : standard_planner;
		planner_hook = plan_with_adjustments;
	}
	active = statement;
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		active = outer;
		allow_clock_switch(outer_time);
	}
	PG_END_TRY();
}

static void
copy_main_plan(void *result)
{
	CachedPlanSource *source = active->prepared.source;
	ResourceOwner owner = source->is_saved ? CurrentResourceOwner : NULL;
	CachedPlan *plan = GetCachedPlan(source, bindings_for_executor(active->bindings), owner, NULL);
	PlannedStmt *main_plan = NULL;

	foreach_ptr(PlannedStmt, part, plan->stmt_list)
	{
		if (part->canSetTag || main_plan == NULL)
			main_plan = part;
	}
	*(PlannedStmt **) result = copyObject(main_plan);
	ReleaseCachedPlan(plan, owner);
}

/* NULL if rules leave nothing to run. */
PlannedStmt *
statement_plan(Statement *statement)
{
	PlannedStmt *plan;
	ErrorContextCallback scope;

	sql_scope_begin(&scope, current_source(statement)->query_string);
	while_active(statement, copy_main_plan, &plan);
	error_scope_end(&scope);
	return plan;
}

static void
count_run(Statement *statement)
{
	uint64		runs = ++statement->runs;

	if (runs >= FIRST_REPLAN_RUN && pg_popcount64(runs) == 1 &&
		statement->prepared.plan != NULL && statement->prepared.source->gplan != NULL)
		statement->prepared.source->gplan->is_valid = false;
}

static bool
adds_rows(const Statement *statement)
{
	foreach_ptr(Query, query, writing_queries(statement->prepared.source->query_list))
	{
		if (query->commandType == CMD_INSERT || query->commandType == CMD_MERGE)
			return true;
	}
	return false;
}

/*
 * Functions and triggers, those of foreign keys included, keep plans too.  One
 * made after the first chunk of a load would read the whole table for each
 * later row.  So all plans are dropped once the table is no longer small.
 */
static void
count_rows(Statement *statement, uint64 processed)
{
	uint64		before = statement->rows;
	uint64		limit = before < SMALL_TABLE_ROWS ? SMALL_TABLE_ROWS : 10 * SMALL_TABLE_ROWS;

	statement->rows += processed;
	if (before > 0 && before < limit && statement->rows >= limit && adds_rows(statement))
		ResetPlanCache();
}

static void
adapt_if_remote(Statement *statement)
{
	RawStmt    *adapted = copyObject(statement->raw);
	PlannedStmt *plan;
	MemoryContext caller;

	if (!adapt_for_remote_write(adapted->stmt))
		return;
	plan = statement_plan(statement);
	statement->is_local = plan == NULL || !plan_writes_remotely(plan);
	if (statement->is_local)
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(statement));
	statement->raw = copyObject(adapted);
	MemoryContextSwitchTo(caller);
	drop_plan(statement);
}

/* Analysis names the statement only by a position, which is not stored with an error. */
static void
name_written_statement(void *arg)
{
	Statement  *statement = arg;
	const char *sql = written_text(statement->raw, statement->text);

	if (sql != NULL)
		errcontext(STATEMENT_CONTEXT, sql);
}

static void
prepare_to_run(Statement *statement)
{
	ErrorContextCallback scope = {error_context_stack, name_written_statement, statement};

	error_context_stack = &scope;
	if (!statement->is_local && remote_writes_are_possible())
		adapt_if_remote(statement);
	current_source(statement);
	error_context_stack = scope.previous;
}

typedef struct StatementRun
{
	DestReceiver *dest;
	uint64		processed;
} StatementRun;

static void
execute(void *arg)
{
	StatementRun *run = arg;

	run->processed = prepared_execute(&active->prepared, bindings_for_executor(active->bindings), run->dest,
									  (active->flags & STATEMENT_TOP_LEVEL) != 0);
}

static void
execute_and_report(void *run)
{
	run_and_report(active->prepared.sql, execute, run);
}

uint64
statement_run(Statement *statement, RowCallback callback, void *arg)
{
	RowReceiver receiver;
	StatementRun run = {None_Receiver};

	count_run(statement);
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	prepare_to_run(statement);
	PopActiveSnapshot();
	if (callback != NULL)
		run.dest = row_receiver_init(&receiver, callback, arg, statement->columns, statement->prepared.source);
	while_active(statement, execute_and_report, &run);
	CommandCounterIncrement();
	count_rows(statement, run.processed);
	return run.processed;
}

typedef struct FirstValue
{
	MemoryContext context;
	Datum		value;
	bool		isnull;
} FirstValue;

static bool
keep_first_value(TupleTableSlot *row, void *arg)
{
	FirstValue *first = arg;
	Form_pg_attribute column;

	if (row->tts_tupleDescriptor->natts == 0)
		return false;
	column = TupleDescAttr(row->tts_tupleDescriptor, 0);
	first->value = slot_getattr(row, 1, &first->isnull);
	if (!first->isnull)
	{
		MemoryContext caller = MemoryContextSwitchTo(first->context);

		first->value = column->attlen == -1 ?
			PointerGetDatum(PG_DETOAST_DATUM_COPY(first->value)) :
			datumCopy(first->value, column->attbyval, column->attlen);
		MemoryContextSwitchTo(caller);
	}
	return false;
}

/* With no row, the value is null. */
Datum
statement_value(Statement *statement, bool *isnull)
{
	FirstValue	first = {.context = CurrentMemoryContext, .isnull = true};

	statement_run(statement, keep_first_value, &first);
	*isnull = first.isnull;
	return first.value;
}

void
check_single_column(TupleDesc columns, const char *what, Oid type)
{
	if (columns->natts != 1)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("%s must give one value, not %d", what, columns->natts)));
	if (OidIsValid(type) && getBaseType(TupleDescAttr(columns, 0)->atttypid) != type)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("%s must be of type %s, not %s", what, format_type_be(type),
						format_type_be(TupleDescAttr(columns, 0)->atttypid))));
}
