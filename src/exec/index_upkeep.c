/*
 * index_upkeep.c
 *		Updating an indexed column in passes.
 *
 * Such an update adds an entry to every index for every row.  Before it splits
 * a page of an index whose columns are unchanged, the server searches the table
 * for old versions to make room.  Each pass leaves only a few, so the search is
 * repeated again and again, and takes as long as all the rest.  In a pass we
 * therefore let the page be split, as it would be by the one statement.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/relcache.h"

#include "compat.h"
#include "exec/fast_paths.h"
#include "exec/nodes.h"

static TransactionId pass_transaction;

void
note_pass_of_update(void)
{
	pass_transaction = GetTopTransactionId();
}

static void
count_indexes_as_changed(ResultRelInfo *table, EState *estate)
{
	if (!table->ri_RelationDesc->rd_rel->relhasindex ||
		!bms_overlap(ExecGetUpdatedCols(table, estate),
					 RelationGetIndexAttrBitmap(table->ri_RelationDesc, INDEX_ATTR_BITMAP_HOT_BLOCKING)))
		return;
	if (table->ri_IndexRelationDescs == NULL)
		ExecOpenIndices(table, false);
	for (int i = 0; i < table->ri_NumIndices; i++)
	{
		table->ri_IndexRelationInfo[i]->ii_CheckedUnchanged = true;
		table->ri_IndexRelationInfo[i]->ii_IndexUnchanged = false;
	}
}

void
index_upkeep_take_over(PlanState *plan)
{
	ModifyTableState *node = (ModifyTableState *) plan;

	if (!IsA(plan, ModifyTableState) || node->operation != CMD_UPDATE || !TransactionIdIsValid(pass_transaction) ||
		pass_transaction != GetTopTransactionIdIfAny())
		return;
	for (int i = 0; i < node->mt_nrels; i++)
		count_indexes_as_changed(&node->resultRelInfo[i], plan->state);
}
