/*
 * script.c
 *		A job's SQL that may hold several statements.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "query/script.h"
#include "query/tree.h"

/* Rows that WITH queries and rules have changed in this process, in the statements that count them. */
static double side_writes;

static ExecutorStart_hook_type next_executor_start;
static ExecutorEnd_hook_type next_executor_end;

static void
check_statement_kind(const Node *statement)
{
	if (IsA(statement, TransactionStmt))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot use transaction control statements in a step"),
				 errhint("A step commits its own work.  To commit more often, use a tasklet with "
						 "repeat => true, or CALL a procedure with transactional => false.")));
	if (IsA(statement, CopyStmt) && ((const CopyStmt *) statement)->filename == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot copy to or from a client in a step"),
				 errhint("Use a file on the server, or csv_reader or csv_writer.")));
}

Script *
script_create(const char *text, Bindings *bindings, TupleDesc items, int flags)
{
	Script	   *script = palloc(sizeof(Script));

	*script = (Script) {
		.text = text, .trees = parse_statements(text), .bindings = bindings,
		.items = items, .flags = flags, .context = CurrentMemoryContext
	};
	if (script->trees == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("SQL text holds no statement")));
	foreach_ptr(RawStmt, tree, script->trees)
	{
		check_statement_kind(tree->stmt);
		bindings_check_references(bindings, tree->stmt);
	}
	script->statements = palloc0(list_length(script->trees) * sizeof(Statement *));
	return script;
}

Statement *
script_statement(Script *script, int index)
{
	if (script->statements[index] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(script->context);
		RawStmt    *tree = copyObject(list_nth_node(RawStmt, script->trees, index));

		if (script->items != NULL)
			provide_items_relation(tree->stmt, script->items);
		script->statements[index] = statement_create((Node *) tree, script->text,
													 script->bindings, script->flags);
		MemoryContextSwitchTo(caller);
	}
	return script->statements[index];
}

/*
 * The server reports only the rows that the main statement has changed.  The
 * others are counted as EXPLAIN ANALYZE would, by the rows that they return.
 */
static void
start_with_instrumentation(QueryDesc *query, int flags)
{
	const Statement *statement = statement_of(query);

	if (statement != NULL && (statement->flags & STATEMENT_COUNTS_SIDE_WRITES) &&
		(query->plannedstmt->hasModifyingCTE || !query->plannedstmt->canSetTag))
		query->instrument_options |= INSTRUMENT_ROWS;
	next_executor_start(query, flags);
}

static void
count_side_writes_and_end(QueryDesc *query)
{
	foreach_ptr(PlanState, write, statement_of(query) ? query->estate->es_auxmodifytables : NIL)
	{
		if (write->instrument != NULL)
			side_writes += write->instrument->ntuples + write->instrument->tuplecount;
	}
	next_executor_end(query);
}

static bool
note_answer(TupleTableSlot *row, void *arg)
{
	ScriptResult *result = arg;
	TupleDesc	desc = row->tts_tupleDescriptor;
	bool		isnull;

	if (!OidIsValid(result->answer_type) && desc->natts > 0)
		result->answer_type = getBaseType(TupleDescAttr(desc, 0)->atttypid);
	if (result->answer_type == BOOLOID && DatumGetBool(slot_getattr(row, 1, &isnull)) && !isnull)
		result->has_more = true;
	return true;
}

void
script_run_statement(Script *script, int index, ItemList *items, ScriptResult *result)
{
	Statement  *statement = script_statement(script, index);
	Node	   *tree = statement->raw->stmt;
	bool		writes = is_dml_or_query(tree) && !IsA(tree, SelectStmt);
	double		side_writes_before = side_writes;
	uint64		rows;

	if ((script->flags & STATEMENT_COUNTS_SIDE_WRITES) && next_executor_start == NULL)
	{
		next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		next_executor_end = ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
		ExecutorStart_hook = start_with_instrumentation;
		ExecutorEnd_hook = count_side_writes_and_end;
	}
	*result = (ScriptResult) {result->rows_changed};
	rows = statement_run_on(statement, items, note_answer, result);
	if (writes || IsA(tree, CopyStmt) || IsA(tree, CreateTableAsStmt))
		result->rows_changed += rows;

	/* A query that returns a boolean decides by that alone, whatever its WITH clause did. */
	if (writes || result->answer_type != BOOLOID)
		result->has_more |= (writes && rows > 0) || side_writes > side_writes_before;
}

ScriptResult
script_run(Script *script, ItemList *items)
{
	ScriptResult result = {0};

	for (int i = 0; i < list_length(script->trees); i++)
		script_run_statement(script, i, items, &result);
	return result;
}

Statement *
value_query_create(const char *text, const char *what, Bindings *bindings, Oid type)
{
	Statement  *query = statement_create((Node *) parse_query_or_expression(text, what), text, bindings, 0);

	check_single_column(statement_columns(query), what, type);
	return query;
}
