/*
 * rehearsal.c
 *		What a dry run learns of one step.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/values.h"
#include "exec/fast_paths.h"
#include "step/rehearsal.h"

Expense
expense_since(Expense start)
{
	return (Expense) {(double) GetCurrentTimestamp() / USECS_PER_SEC - start.seconds,
	(double) pgWalUsage.wal_bytes - start.wal_bytes, -1};
}

Expense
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
