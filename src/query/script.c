/*
 * script.c
 *		A job's SQL that may hold several statements.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "query/script.h"
#include "query/tree.h"

static uint64 rows_changed_in_with;
static ExecProcNodeMtd modify_table;
static ExecutorStart_hook_type next_executor_start;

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

/* The server reports nowhere how many rows a WITH query has changed, and a repeating tasklet must know. */
static void
count_changes_in_with(QueryDesc *query, int flags)
{
	next_executor_start(query, flags);
	if (statement_of(query) == NULL)
		return;
	foreach_ptr(ModifyTableState, node, query->estate->es_auxmodifytables)
	{
		modify_table = node->ps.ExecProcNodeReal;
		node->canSetTag = true;
		ExecSetExecProcNode(&node->ps, modify_and_count);
	}
}

static bool
note_answer(TupleTableSlot *row, void *arg)
{
	ScriptResult *result = arg;
	TupleDesc	desc = row->tts_tupleDescriptor;
	bool		isnull;

	result->answer_type = desc->natts > 0 ? TupleDescAttr(desc, 0)->atttypid : InvalidOid;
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
	uint64		changed_before = rows_changed_in_with;
	uint64		rows;

	if (next_executor_start == NULL)
	{
		next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = count_changes_in_with;
	}
	*result = (ScriptResult) {result->rows_changed};
	rows = statement_run_on(statement, items, note_answer, result);
	if (writes || IsA(tree, CopyStmt) || IsA(tree, CreateTableAsStmt))
		result->rows_changed += rows;

	/* A query that answers the question is believed, whatever its WITH clause did. */
	if (writes || result->answer_type != BOOLOID)
		result->has_more |= (writes && rows > 0) || rows_changed_in_with > changed_before;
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
