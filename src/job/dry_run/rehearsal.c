/*
 * rehearsal.c
 *		Running the start of one step, to see what the whole would do.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/json.h"
#include "base/values.h"
#include "exec/fast_paths.h"
#include "job/dry_run/dry_run.h"
#include "query/script.h"
#include "query/tree.h"

static Expense
expense_since(Expense start)
{
	return (Expense) {(double) GetCurrentTimestamp() / USECS_PER_SEC - start.seconds,
	(double) pgWalUsage.wal_bytes - start.wal_bytes, -1};
}

static Expense
expense_so_far(void)
{
	return expense_since((Expense) {0});
}

void
rehearsal_add_plan(Rehearsal *rehearsal, const char *heading, Statement *statement)
{
	List	  **names = &rehearsal->index_names;

	rehearsal->plans.inserts_in_bulk |= would_insert_in_bulk(statement);

	/* Named now, since the rollback may take an index with it. */
	explain_statement(&rehearsal->plans, heading, statement);
	for (int i = list_length(*names); i < list_length(rehearsal->plans.indexes); i++)
		*names = lappend(*names, value_to_text(ObjectIdGetDatum(list_nth_oid(rehearsal->plans.indexes, i)),
											   REGCLASSOID));
}

bool
rehearsal_add_row(TupleTableSlot *row, void *arg)
{
	Rehearsal  *rehearsal = arg;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(rehearsal));

	if (list_length(rehearsal->sample) < SAMPLE_ROWS)
		rehearsal->sample = lappend(rehearsal->sample, slot_to_object(row));
	MemoryContextSwitchTo(caller);
	return list_length(rehearsal->sample) < SAMPLE_ROWS;
}

void
rehearse_tasklet(Rehearsal *rehearsal, StepRun *step)
{
	Jsonb	   *options = step->definition->options;
	bool		repeats = json_bool(options, "repeat", false);
	Script	   *script = script_create(json_text(options, "sql"), step->params, NULL,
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

void
rehearse_decider(Rehearsal *rehearsal, StepRun *step)
{
	Statement  *query = value_query_create(json_text(step->definition->options, "sql"), "decider",
										   step->params, InvalidOid);
	Expense		start = expense_so_far();

	rehearsal_add_plan(rehearsal, "decider", query);
	statement_run(query, rehearsal_add_row, rehearsal);
	rehearsal->projected = expense_since(start);
	rehearsal->scale = 1;
}
