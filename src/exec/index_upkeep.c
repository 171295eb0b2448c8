/*
 * index_upkeep.c
 *		Entering in the indexes the rows that a pass of an update moves.
 *
 * Before it splits a page of an index whose columns are unchanged, the server
 * searches the table for old versions to make room.  A pass leaves only a few
 * on each page, or none that can go yet, so the search is repeated again and
 * again for little gain.  In a pass we therefore let the page be split.
 */
#include "postgres.h"

#include "access/xact.h"

#include "exec/fast_paths.h"
#include "exec/nodes.h"

/* Opening the indexes of more partitions, most of which a chunk does not touch, would cost more than it saves. */
#define MAX_TARGET_TABLES 32

static TransactionId pass_transaction;

void
note_pass_of_update(void)
{
	pass_transaction = GetTopTransactionId();
}

static void
count_indexes_as_changed(ResultRelInfo *table)
{
	open_indexes(table);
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

	if (!IsA(plan, ModifyTableState) || node->operation != CMD_UPDATE || node->mt_nrels > MAX_TARGET_TABLES ||
		!TransactionIdIsValid(pass_transaction) || pass_transaction != GetTopTransactionIdIfAny())
		return;
	for (int i = 0; i < node->mt_nrels; i++)
		count_indexes_as_changed(&node->resultRelInfo[i]);
}
