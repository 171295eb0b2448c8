/*
 * statement.c
 *		One statement of a job's SQL, with its plan kept.
 *
 * SPI takes only text, and we have trees, so this goes to the plan cache and
 * the executor directly.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "port/pg_bitutils.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "exec/bulk_insert.h"
#include "exec/index_walk.h"
#include "exec/item_scan.h"
#include "exec/ordered_lookup.h"
#include "pg_stride.h"
#include "query/plans.h"
#include "query/remote_write.h"
#include "query/statement.h"
#include "query/tree.h"

/*
 * A table that a job fills looks empty to the first plan, so plans are made
 * anew after this many runs, and then each time their number has doubled.
 */
#define FIRST_REPLAN_RUN 8

typedef struct RowReceiver
{
	DestReceiver base;
	RowCallback callback;
	void	   *arg;
} RowReceiver;

uint64		rows_changed_in_with;

static void
drop_plan(void *arg)
{
	Statement  *statement = arg;

	if (statement->source != NULL)
		DropCachedPlan(statement->source);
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
	}
	statement->text = text;
	statement->bindings = bindings;
	statement->flags = flags;
	statement->bulk = bulk_insert_create();
	statement->cleanup.func = drop_plan;
	statement->cleanup.arg = statement;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &statement->cleanup);
	return statement;
}

/* The caller provides a snapshot. */
static CachedPlanSource *
analyzed_source(Statement *statement)
{
	CachedPlanSource *source;
	ErrorContextCallback scope;
	List	   *queries;

	if (statement->source != NULL)
		return statement->source;

	sql_scope_begin(&scope, statement->text);
	source = CreateCachedPlan(statement->raw, statement->text,
							  CreateCommandTag(statement->raw->stmt));
	queries = pg_analyze_and_rewrite_withcb(copyObject(statement->raw), statement->text,
											bindings_setup_parser, statement->bindings, NULL);

	/* Rows already read or planned for must keep their types, so the result is fixed. */
	CompleteCachedPlan(source, queries, NULL, NULL, 0, bindings_setup_parser, statement->bindings,
					   (statement->flags & STATEMENT_PARALLEL_OK) ? CURSOR_OPT_PARALLEL_OK : 0,
					   true);
	SaveCachedPlan(source);
	statement->source = source;
	error_scope_end(&scope);
	statement->planned_without = setting_that_ships_items(statement);
	return source;
}

TupleDesc
statement_columns(Statement *statement)
{
	TupleDesc	columns = analyzed_source(statement)->resultDesc;

	return columns ? CreateTupleDescCopy(columns) : NULL;
}

/* The statement's queries, after views and rules have been applied. */
List *
statement_queries(Statement *statement)
{
	CachedPlanSource *source = analyzed_source(statement);

	/* This is the plan cache's only call that revalidates without planning. */
	if (source->resultDesc != NULL)
		CachedPlanGetTargetList(source, NULL);
	return copyObject(source->query_list);
}

static void
set_for_planning(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static void
adjust_planner(const Statement *statement)
{
	/* A merge join would go through its other table from the start, for every page. */
	if (statement->flags & STATEMENT_AVOID_SORT)
	{
		set_for_planning("enable_sort", "off");
		set_for_planning("enable_mergejoin", "off");
	}

	/* The planner prices a lookup as if its pages were cold, but earlier chunks have read most. */
	if ((statement->flags & STATEMENT_LOOKS_UP) && random_page_cost > seq_page_cost)
		set_for_planning("random_page_cost", GetConfigOption("seq_page_cost", false, false));
	if (statement->planned_without != NULL)
		set_for_planning(statement->planned_without, "off");
}

static CachedPlan *
acquire_plan(Statement *statement, ResourceOwner owner)
{
	CachedPlanSource *source = analyzed_source(statement);
	bool		may_plan = !source->is_valid || source->gplan == NULL || !source->gplan->is_valid ||
		!(source->cursor_options & CURSOR_OPT_GENERIC_PLAN);
	bool		avoid_sort = (statement->flags & STATEMENT_AVOID_SORT) != 0;
	int			guc_level = 0;
	ErrorContextCallback scope;
	CachedPlan *plan;

	if (may_plan && (statement->planned_without != NULL ||
					 (statement->flags & (STATEMENT_AVOID_SORT | STATEMENT_LOOKS_UP))))
	{
		guc_level = NewGUCNestLevel();
		adjust_planner(statement);
	}
	sql_scope_begin(&scope, statement->text);
	plan = GetCachedPlan(source, statement->bindings->values, owner, NULL);
	error_scope_end(&scope);
	if (guc_level > 0)
		AtEOXact_GUC(true, guc_level);

	/*
	 * A walk along an index is the same for all values, yet the plan cache
	 * would plan every page anew.  Remote scans are left to decide.
	 */
	if (avoid_sort && may_plan && plan_is_local(linitial(plan->stmt_list)))
		source->cursor_options |= CURSOR_OPT_GENERIC_PLAN;
	return plan;
}

/* NULL if rules leave nothing to run. */
PlannedStmt *
statement_plan(Statement *statement)
{
	CachedPlan *plan = acquire_plan(statement, CurrentResourceOwner);
	PlannedStmt *main_plan = NULL;

	foreach_ptr(PlannedStmt, part, plan->stmt_list)
	{
		if (part->canSetTag || main_plan == NULL)
			main_plan = part;
	}
	main_plan = copyObject(main_plan);
	ReleaseCachedPlan(plan, CurrentResourceOwner);
	return main_plan;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	RowReceiver *receiver = (RowReceiver *) self;

	return receiver->callback(slot, receiver->arg);
}

static ExecProcNodeMtd modify_table;

/* The executor counts only the rows of the main statement, and its count must stay that. */
static TupleTableSlot *
modify_and_count(PlanState *node)
{
	uint64		processed = node->state->es_processed;
	TupleTableSlot *row = modify_table(node);

	rows_changed_in_with += node->state->es_processed - processed;
	node->state->es_processed = processed;
	return row;
}

static void
count_changes_in_with(const EState *estate)
{
	foreach_ptr(ModifyTableState, node, estate->es_auxmodifytables)
	{
		modify_table = node->ps.ExecProcNodeReal;
		node->canSetTag = true;
		ExecSetExecProcNode(&node->ps, modify_and_count);
	}
}

/* Gives some nodes of a started plan routines that do the same work faster. */
static void
take_over_nodes(Statement *statement, const CachedPlan *plan, QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	bool		walks = (statement->flags & STATEMENT_WALKS) != 0;
	bool		reads_items = item_scan_take_over(query->planstate);

	if (walks)
		index_walk_take_over(query->planstate);
	if (walks || reads_items)
		ordered_lookup_take_over(query->planstate);
	if (query->operation == CMD_INSERT)
		bulk_insert_take_over(statement->bulk, statement->source, plan, query);
	MemoryContextSwitchTo(caller);
}

static uint64
run_in_executor(Statement *statement, CachedPlan *plan, DestReceiver *dest)
{
	QueryDesc  *query = CreateQueryDesc(linitial(plan->stmt_list), statement->text,
										GetActiveSnapshot(), InvalidSnapshot, dest,
										bindings_for_executor(statement->bindings), NULL, 0);
	uint64		processed;

	ExecutorStart(query, 0);
	if (stride_fast_paths)
		take_over_nodes(statement, plan, query);
	count_changes_in_with(query->estate);
	ExecutorRun(query, ForwardScanDirection, 0);
	processed = query->estate->es_processed;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	return processed;
}

/* Utility statements, and those that rules turn into several. */
static uint64
run_in_portal(Statement *statement, CachedPlan *plan, DestReceiver *dest)
{
	Portal		portal = CreateNewPortal();
	QueryCompletion completion;

	portal->visible = false;
	PortalDefineQuery(portal, NULL, statement->text, statement->source->commandTag,
					  plan->stmt_list, plan);
	PortalStart(portal, bindings_for_executor(statement->bindings), 0, InvalidSnapshot);
	InitializeQueryCompletion(&completion);
	PortalRun(portal, FETCH_ALL, (statement->flags & STATEMENT_TOP_LEVEL) != 0,
			  dest, dest, &completion);
	PortalDrop(portal, false);
	return completion.nprocessed;
}

static void
count_run(Statement *statement)
{
	uint64		runs = ++statement->runs;

	if (runs >= FIRST_REPLAN_RUN && pg_popcount64(runs) == 1 &&
		statement->source != NULL && statement->source->gplan != NULL)
		statement->source->gplan->is_valid = false;
}

static CachedPlan *
acquire_plan_to_run(Statement *statement)
{
	CachedPlan *plan = acquire_plan(statement, CurrentResourceOwner);
	MemoryContext caller;
	RawStmt    *adapted;

	if (list_length(plan->stmt_list) != 1 || !plan_writes_remotely(linitial(plan->stmt_list)))
		return plan;
	adapted = copyObject(statement->raw);
	if (!adapt_for_remote_write(adapted->stmt))
		return plan;

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(statement));
	statement->raw = copyObject(adapted);
	MemoryContextSwitchTo(caller);
	ReleaseCachedPlan(plan, CurrentResourceOwner);
	drop_plan(statement);
	statement->source = NULL;
	return acquire_plan(statement, CurrentResourceOwner);
}

uint64
statement_run(Statement *statement, RowCallback callback, void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	RowReceiver receiver = {*None_Receiver, callback, arg};
	CachedPlan *plan;
	uint64		processed;

	if (callback != NULL)
	{
		/* A portal discards the rows of a receiver that says DestNone. */
		receiver.base.receiveSlot = receive_row;
		receiver.base.mydest = DestTuplestore;
	}
	count_run(statement);
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	plan = acquire_plan_to_run(statement);

	if (list_length(plan->stmt_list) == 1 &&
		linitial_node(PlannedStmt, plan->stmt_list)->commandType != CMD_UTILITY)
	{
		/* Planning may have waited for a lock; do not read from before that. */
		PopActiveSnapshot();
		PushActiveSnapshot(GetTransactionSnapshot());

		/* What an error leaves of the executor then goes with the subtransaction. */
		MemoryContextSwitchTo(CurTransactionContext);
		processed = run_in_executor(statement, plan, &receiver.base);
		PopActiveSnapshot();
		ReleaseCachedPlan(plan, CurrentResourceOwner);
	}
	else
	{
		/* The portal's reference outlives any commit that the statement makes. */
		ReleaseCachedPlan(plan, CurrentResourceOwner);
		plan = acquire_plan(statement, NULL);
		PopActiveSnapshot();
		processed = run_in_portal(statement, plan, &receiver.base);
	}
	CommandCounterIncrement();
	MemoryContextSwitchTo(context);
	return processed;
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
