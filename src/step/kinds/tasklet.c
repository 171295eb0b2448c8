/*
 * tasklet.c
 *		Steps that run SQL statements.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "base/json.h"
#include "base/transaction.h"
#include "query/analysis.h"
#include "query/script.h"
#include "query/tree.h"
#include "step/check.h"
#include "step/crash_safety.h"
#include "step/kinds/index_build.h"
#include "step/kinds/kinds.h"
#include "step/listeners.h"
#include "step/lock_wait.h"
#include "step/partitioner.h"
#include "step/rehearsal.h"
#include "step/retry.h"
#include "step/transaction.h"

typedef struct Tasklet
{
	StepRun    *step;
	Script	   *script;
	bool		repeats;
	int			next;			/* statement, if each has its own transaction */
	ScriptResult result;
	bool		is_done;
} Tasklet;

static const char *
tasklet_sql(const StepDefinition *step)
{
	return json_required_text(step->options, "sql");
}

/* Names the usual such commands; the server refuses the rest when they run. */
static const char *
needs_own_transaction(const Node *statement)
{
	if (IsA(statement, VacuumStmt) && ((const VacuumStmt *) statement)->is_vacuumcmd)
		return "VACUUM";
	if (IsA(statement, IndexStmt) && ((const IndexStmt *) statement)->concurrent)
		return "CREATE INDEX CONCURRENTLY";
	if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->concurrent)
		return "DROP INDEX CONCURRENTLY";
	return NULL;
}

static void
tasklet_check(StepCheck *check)
{
	foreach_ptr(RawStmt, tree, parse_statements(tasklet_sql(check->step)))
	{
		const char *command = needs_own_transaction(tree->stmt);

		if (command != NULL && step_is_transactional(check->step))
			ereport(ERROR,
					(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
					 errmsg("%s cannot run inside the tasklet's transaction", command),
					 errhint("Set transactional => false.")));
	}
	check_script(check, tasklet_sql(check->step), check->params);
}

static bool
is_harmless_to_repeat(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_VacuumStmt:
		case T_ReindexStmt:
		case T_ClusterStmt:
			return true;
		case T_IndexStmt:
			return ((const IndexStmt *) statement)->if_not_exists;
		default:
			return false;
	}
}

/* A statement that commits by itself is repeated if the server crashes before the tasklet's end is recorded. */
static bool
tasklet_has_external_effects(const StepDefinition *step)
{
	if (step_is_transactional(step))
		return false;
	foreach_ptr(RawStmt, tree, parse_statements(tasklet_sql(step)))
	{
		if (!is_harmless_to_repeat(tree->stmt))
			return true;
	}
	return false;
}

/*
 * A write to a foreign table must be on record before it is made.  This has a
 * script of its own, since a statement may change what a later one's names mean.
 */
static void
look_ahead(void *arg)
{
	StepRun    *step = arg;
	Script	   *script = script_create(tasklet_sql(step->definition), step->params, NULL, 0);

	step_transaction_begin(step);
	step_yield(step, YIELD_FOR_TABLES, NULL);
	for (int i = 0; i < list_length(script->trees); i++)
		if (is_dml_or_query(list_nth_node(RawStmt, script->trees, i)->stmt))
			foresee_writes(script_statement(script, i));
	note_foreign_writes(step);
	step_transaction_commit(step);
}

/* What a function changes is not counted, so the step would end after one round, with its work half done. */
static void
refuse_count_as_answer(const Tasklet *tasklet)
{
	Oid			type = tasklet->result.answer_type;
	Statement  *last = script_statement(tasklet->script, list_length(tasklet->script->trees) - 1);
	List	   *queries;

	if (!OidIsValid(type) || TypeCategory(type) != TYPCATEGORY_NUMERIC)
		return;
	queries = statement_queries(last);
	if (writing_queries(queries) == NIL && calls_unknown_code((Node *) queries))
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("last statement of a repeating tasklet returned a number, not a boolean"),
				 errhint("Say whether there is more to do, as in \"SELECT purge_some() > 0\".")));
}

static void
commit_round(Tasklet *tasklet)
{
	StepRun    *step = tasklet->step;

	/* If stop_requested() has returned true, the SQL may have left its work unfinished. */
	bool		is_last = !(tasklet->repeats && tasklet->result.has_more) && !step->has_seen_stop;

	if (tasklet->repeats && !tasklet->result.has_more)
		refuse_count_as_answer(tasklet);
	if (step_listens(step, EVENT_AFTER_CHUNK))
		notify_step_listeners(step, EVENT_AFTER_CHUNK, count_fields(&step->added));
	if (!note_tables_for_commit(step, step->partition->counters.n[COUNT_COMMIT] == 0))
		return;
	step->added.n[COUNT_AFFECTED] += (int64) tasklet->result.rows_changed;
	step->added.n[COUNT_COMMIT] = 1;
	step_save_progress(step, NULL, is_last);
	step_transaction_commit(step);
	tasklet->is_done = is_last;
}

static void
run_in_one_transaction(void *arg)
{
	Tasklet    *tasklet = arg;

	step_transaction_begin(tasklet->step);

	/* A round of a repeating tasklet is a chunk.  Any other tasklet may have hours of work to lose. */
	step_yield(tasklet->step, tasklet->repeats ? YIELD_ALWAYS : YIELD_FOR_DDL, NULL);
	if (tasklet->step->writes_elsewhere)
		watchdog_assume_waiter();
	notify_step_listeners(tasklet->step, EVENT_BEFORE_CHUNK, NULL);

	/* Each statement takes its own snapshot; ours would hold back vacuum until the last. */
	PopActiveSnapshot();
	tasklet->result = script_run(tasklet->script, NULL);
	PushActiveSnapshot(GetTransactionSnapshot());
	commit_round(tasklet);
}

/* Runs one statement as a client would send it, outside a transaction block.  The transaction has begun. */
static void
run_alone(StepRun *step, Script *script, int index, ScriptResult *result)
{
	EndImplicitTransactionBlock();
	PopActiveSnapshot();
	script_run_statement(script, index, NULL, result);
	PushActiveSnapshot(GetTransactionSnapshot());
	step_transaction_commit(step);
}

static void
drop_unfinished_indexes(StepRun *step, const IndexStmt *create)
{
	for (;;)
	{
		Oid			index;
		char	   *drop;

		step_transaction_begin(step);
		if (!OidIsValid(index = find_unfinished_index(step, create)))
			break;
		drop = psprintf("DROP INDEX CONCURRENTLY %s",
						qualified_relation_name(index));
		run_alone(step, script_create(drop, step->params, NULL, STATEMENT_TOP_LEVEL), 0, &(ScriptResult) {0});
	}
	step_transaction_commit(step);
}

static void
run_next_statement(void *arg)
{
	Tasklet    *tasklet = arg;

	run_alone(tasklet->step, tasklet->script, tasklet->next, &tasklet->result);
}

/* A retry goes on from the statement that failed. */
static void
run_statement_by_statement(void *arg)
{
	Tasklet    *tasklet = arg;
	StepRun    *step = tasklet->step;

	if (tasklet->next == 0)
		notify_in_transaction(step, EVENT_BEFORE_CHUNK, NULL);
	for (; tasklet->next < list_length(tasklet->script->trees); tasklet->next++)
	{
		Node	   *statement = list_nth_node(RawStmt, tasklet->script->trees, tasklet->next)->stmt;

		if (IsA(statement, IndexStmt))
			drop_unfinished_indexes(step, (IndexStmt *) statement);
		step_transaction_begin(step);

		/* Only DDL yields and is tried again: other statements may run code that has effects elsewhere. */
		if (!is_dml_or_query(statement) && !IsA(statement, DoStmt) && !IsA(statement, CallStmt))
			step_yield(step, YIELD_FOR_DDL, NULL);
		if (IsA(statement, IndexStmt) && ((IndexStmt *) statement)->concurrent)
			run_index_build(run_next_statement, tasklet);
		else
			run_next_statement(tasklet);
	}
	step_transaction_begin(step);
	commit_round(tasklet);
}

static bool
run_round(Tasklet *tasklet)
{
	StepRun    *step = tasklet->step;

	tasklet->next = 0;
	tasklet->result = (ScriptResult) {0};
	step->can_park = step_is_transactional(step->definition);
	if (step_is_transactional(step->definition))
		return run_with_retry(step, run_in_one_transaction, tasklet);

	/* A procedure may have committed part of its work, so it is retried only if the user has said so. */
	if (!step->has_external_effects || step->definition->faults.retry_limit != LIMIT_UNSET)
		return run_with_retry(step, run_statement_by_statement, tasklet);
	return run_without_retry(step, run_statement_by_statement, tasklet);
}

/* Only job XML gives a tasklet a partitioner. */
static List *
tasklet_plan(StepRun *step)
{
	List	   *partitions = NIL;

	if (step->definition->partitioner == NULL)
		return list_make1(partition_create(NULL, NULL));
	foreach_ptr(Jsonb, values, partitioner_run(step->definition, step->job->params))
		partitions = lappend(partitions, partition_create(values, NULL));
	return partitions;
}

static void
bind_partition(void *arg)
{
	StepRun    *step = arg;

	step_transaction_begin(step);
	bind_partition_values(step, step->partition->params);
	step_transaction_commit(step);
}

static Status
tasklet_run(StepRun *step)
{
	const StepDefinition *definition = step->definition;
	Tasklet		tasklet = {step, .repeats = json_bool(definition->options, "repeat", false)};
	MemoryContext round_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride tasklet",
														ALLOCSET_DEFAULT_SIZES);

	if (step->was_parked && !step_end_idle(step))
		return STRIDE_STOPPED;
	check_partitioner_unchanged(step);
	if (definition->partitioner != NULL && !run_with_retry(step, bind_partition, step))
		return STRIDE_STOPPED;
	tasklet.script = script_create(tasklet_sql(definition), step->params, NULL,
								   STATEMENT_PARALLEL_OK | (step_is_transactional(definition) ? 0 : STATEMENT_TOP_LEVEL) |
								   (tasklet.repeats ? STATEMENT_COUNTS_SIDE_WRITES : 0));
	MemoryContextSwitchTo(round_context);
	step->can_park = true;
	if (!step->has_external_effects && !run_with_retry(step, look_ahead, step))
		return STRIDE_STOPPED;
	while (!tasklet.is_done)
	{
		MemoryContextReset(round_context);
		if (stop_is_due(step->job) || !run_round(&tasklet))
			return STRIDE_STOPPED;
		step->tries = (Tries) {0};
	}
	return STRIDE_COMPLETED;
}

static void
tasklet_rehearse(Rehearsal *rehearsal, StepRun *step)
{
	bool		repeats = json_bool(step->definition->options, "repeat", false);
	Script	   *script = script_create(tasklet_sql(step->definition), step->params, NULL,
									   repeats ? STATEMENT_COUNTS_SIDE_WRITES : 0);
	ScriptResult result = {0};
	Expense		start = expense_so_far();

	for (int i = 0; i < list_length(script->trees); i++)
	{
		if (is_dml_or_query(list_nth_node(RawStmt, script->trees, i)->stmt))
			rehearsal_add_plan(rehearsal, psprintf("statement %d", i + 1), script_statement(script, i));
		script_run_statement(script, i, NULL, &result);
	}
	rehearsal->projected = expense_since(start);
	rehearsal->counts = step->added;
	rehearsal->counts.n[COUNT_AFFECTED] += (int64) result.rows_changed;
	if (repeats && result.has_more)
		rehearsal->note = "Only its first round was run.";
	else
		rehearsal->scale = 1;
}

const StepType tasklet_step_type = {
	.kind = "tasklet",
	.check = tasklet_check,
	.plan = tasklet_plan,
	.run = tasklet_run,
	.rehearse = tasklet_rehearse,
	.has_external_effects = tasklet_has_external_effects,
	.allows_jit = true,
};
