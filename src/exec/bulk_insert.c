/*
 * bulk_insert.c
 *		Running a plain INSERT many rows at a time.
 *
 * The real statement is planned and started, so privileges, defaults, casts,
 * rules, views and row security are all the executor's work.  Only the loop
 * of its ModifyTable node is replaced, by one that stores a page of rows with
 * one lock and one WAL record, as COPY does.  That is invisible unless some
 * code could look at the table between two rows; such plans are left alone.
 *
 * Since rows are checked before any is stored, a bad item can be rejected
 * here without undoing the good ones.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/execPartition.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "exec/buffer_use.h"
#include "exec/bulk_insert.h"
#include "exec/key_probe.h"
#include "exec/nodes.h"
#include "query/analysis.h"
#include "query/items.h"

#define BUFFER_ROWS		1000
#define BUFFER_BYTES	((Size) 256 * 1024)

typedef struct PendingRow
{
	TupleTableSlot *slot;		/* in the layout of its table */
	ResultRelInfo *table;		/* NULL once it is rejected */
	int			ordinal;		/* of its item, or -1 */
	TriggerSet	satisfied;		/* foreign keys that have been checked */
} PendingRow;

typedef struct Inserter
{
	Statement  *statement;
	ModifyTableState *node;
	EState	   *estate;
	ResultRelInfo *root;
	TupleDesc	root_desc;		/* a copy, so that slots need not pin it */
	ItemErrors *item_errors;
	bool		screening;
	bool		exhausted;
	bool		runs_user_triggers; /* on the tables met so far */
	List	   *partitions;		/* those found fit so far */
	MemoryContext row_context;	/* holds the buffer's rows */
	int			count;
	int			checked;
	Size		bytes;
	int			slots_made;
	TupleTableSlot *slots[BUFFER_ROWS];
	PendingRow	rows[BUFFER_ROWS];
} Inserter;

/* Passes from bulk_insert_take_over() to the node's routine. */
static Statement *starting;

/* A row trigger's WHEN condition is evaluated as the row is stored, though the trigger runs later. */
static bool
runs_code_for_each_row(Relation table)
{
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	const TriggerDesc *triggers = table->trigdesc;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
		if (calls_unknown_code(stringToNode(constraints->check[i].ccbin)))
			return true;
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (TRIGGER_FOR_INSERT(trigger->tgtype) && TRIGGER_FOR_ROW(trigger->tgtype) &&
			(TRIGGER_FOR_BEFORE(trigger->tgtype) ||
			 (trigger->tgqual != NULL && calls_unknown_code(stringToNode(trigger->tgqual)))))
			return true;
	}
	return false;
}

static bool
table_is_covered(Relation table)
{
	if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		return table->trigdesc == NULL || !table->trigdesc->trig_insert_new_table;
	return table->rd_rel->relkind == RELKIND_RELATION && table->rd_tableam == GetHeapamTableAmRoutine() &&
		!runs_code_for_each_row(table);
}

/*
 * A plain INSERT locks only the partitions that get rows, so we neither wait
 * for the others nor keep them locked.  One that we cannot look at counts as
 * not covered.
 */
static bool
partition_is_covered(Oid partition)
{
	Relation	table;
	bool		covered = false;

	if (!ConditionalLockRelationOid(partition, AccessShareLock))
		return false;
	if ((table = try_table_open(partition, NoLock)) != NULL)
	{
		covered = table_is_covered(table);
		table_close(table, NoLock);
	}
	UnlockRelationOid(partition, AccessShareLock);
	return covered;
}

static bool
target_is_covered(Statement *statement, Oid target)
{
	Relation	table = table_open(target, NoLock);
	bool		covered = table_is_covered(table);

	table_close(table, NoLock);
	if (covered && !statement->partitions_are_plain && get_rel_relkind(target) == RELKIND_PARTITIONED_TABLE)
	{
		List	   *tables = find_all_inheritors(target, NoLock, NULL);

		for (int i = 0; covered && i < list_length(tables); i++)
			covered = partition_is_covered(list_nth_oid(tables, i));
		statement->partitions_are_plain = covered;
	}
	return covered;
}

bool
bulk_insert_covers(Statement *statement, const PlannedStmt *plan)
{
	const ModifyTable *node = (const ModifyTable *) plan->planTree;

	if (plan->commandType != CMD_INSERT || !IsA(node, ModifyTable) || !node->canSetTag ||
		node->onConflictAction != ONCONFLICT_NONE || plan->hasReturning || plan->hasModifyingCTE)
		return false;
	foreach_ptr(TargetEntry, column, outerPlan(node)->targetlist)
	{
		if (column->resjunk)
			return false;
	}
	return !calls_unknown_code(linitial(statement->prepared.source->query_list)) &&
		target_is_covered(statement, rt_fetch(linitial_int(node->resultRelations), plan->rtable)->relid);
}

static TupleTableSlot *
next_free_slot(Inserter *inserter)
{
	if (inserter->count == inserter->slots_made)
	{
		MemoryContext caller = MemoryContextSwitchTo(inserter->estate->es_query_cxt);

		inserter->slots[inserter->slots_made++] =
			MakeSingleTupleTableSlot(inserter->root_desc, &TTSOpsHeapTuple);
		inserter->slots[inserter->count]->tts_mcxt = inserter->row_context;
		MemoryContextSwitchTo(caller);
	}

	/* Its last row went with row_context, for less than freeing each would cost. */
	inserter->slots[inserter->count]->tts_flags &= ~TTS_FLAG_SHOULDFREE;
	return inserter->slots[inserter->count];
}

/* Evaluates the statement's query, with its casts and defaults. */
static void
fill_buffer(void *arg)
{
	Inserter   *inserter = arg;
	PlanState  *query = outerPlanState(inserter->node);

	while (inserter->count < BUFFER_ROWS && inserter->bytes < BUFFER_BYTES)
	{
		TupleTableSlot *result = ExecProcNode(query);
		TupleTableSlot *slot;

		if (TupIsNull(result))
		{
			inserter->exhausted = true;
			return;
		}
		slot = ExecCopySlot(next_free_slot(inserter), result);
		inserter->bytes += ((HeapTupleTableSlot *) slot)->tuple->t_len;
		inserter->rows[inserter->count++] =
			(PendingRow) {slot, inserter->root, inserter->item_errors->suspect};
	}
}

/* A partition may have been attached, or given a trigger, since the plan was judged. */
static void
admit_partition(Inserter *inserter, ResultRelInfo *partition)
{
	if (!table_is_covered(partition->ri_RelationDesc))
	{
		inserter->statement->partitions_are_plain = false;
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("partition \"%s\" was changed concurrently",
						RelationGetRelationName(partition->ri_RelationDesc))));
	}
	open_indexes(partition);
	inserter->runs_user_triggers |= has_user_triggers(partition->ri_RelationDesc);
	inserter->partitions = lappend(inserter->partitions, partition);
}

static void
route_row(Inserter *inserter, PendingRow *row)
{
	TupleConversionMap *map;

	inserter->item_errors->suspect = row->ordinal;
	row->table = ExecFindPartition(inserter->node, inserter->root,
								   inserter->node->mt_partition_tuple_routing,
								   row->slot, inserter->estate);
	if (!list_member_ptr(inserter->partitions, row->table))
		admit_partition(inserter, row->table);

	map = ExecGetRootToChildMap(row->table, inserter->estate);
	if (map != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(inserter->row_context);
		TupleDesc	layout = CreateTupleDescCopy(RelationGetDescr(row->table->ri_RelationDesc));

		row->slot = execute_attr_map_slot(map->attrMap, row->slot,
										  MakeSingleTupleTableSlot(layout, &TTSOpsHeapTuple));
		ExecMaterializeSlot(row->slot);
		MemoryContextSwitchTo(caller);
	}
	ResetPerTupleExprContext(inserter->estate);
}

/* The checks of ExecInsert(), in its order. */
static void
check_row(Inserter *inserter, ResultRelInfo *table, TupleTableSlot *slot)
{
	Relation	relation = table->ri_RelationDesc;
	TupleConstr *constraints = RelationGetDescr(relation)->constr;

	slot->tts_tableOid = RelationGetRelid(relation);
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(table, inserter->estate, slot, CMD_INSERT);
	if (table->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_RLS_INSERT_CHECK, table, slot, inserter->estate);
	if (constraints != NULL)
		ExecConstraints(table, slot, inserter->estate);
	if (relation->rd_rel->relispartition && table->ri_RootResultRelInfo == NULL)
		ExecPartitionCheck(table, slot, inserter->estate, true);
}

static void
check_buffer(void *arg)
{
	Inserter   *inserter = arg;

	while (inserter->checked < inserter->count)
	{
		PendingRow *row = &inserter->rows[inserter->checked++];
		ResultRelInfo *table = row->table;

		/* An error leaves the row rejected. */
		inserter->item_errors->suspect = row->ordinal;
		row->table = NULL;
		check_row(inserter, table, row->slot);
		row->table = table;
		ResetPerTupleExprContext(inserter->estate);
	}
}

/* The executor has its own copy of the triggers. */
static void
set_firing(ResultRelInfo *table, TriggerSet triggers, char firing)
{
	for (; triggers != 0; triggers &= triggers - 1)
		table->ri_TrigDesc->triggers[pg_rightmost_one_pos64(triggers)].tgenabled = firing;
}

/* What ExecInsert() does once the row is in the table. */
static void
finish_row(Inserter *inserter, const PendingRow *row)
{
	EState	   *estate = inserter->estate;
	ResultRelInfo *table = row->table;
	List	   *recheck = NIL;

	inserter->item_errors->suspect = row->ordinal;
	if (table->ri_NumIndices > 0)
		recheck = ExecInsertIndexTuples(table, row->slot, estate, false, false, NULL, NIL, false);
	if (table->ri_TrigDesc != NULL)
	{
		set_firing(table, row->satisfied, TRIGGER_DISABLED);
		ExecARInsertTriggers(estate, table, row->slot, recheck,
							 inserter->node->mt_transition_capture);
		set_firing(table, row->satisfied, TRIGGER_FIRES_ON_ORIGIN);
	}
	if (recheck != NIL)
		list_free(recheck);
	if (table->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_VIEW_CHECK, table, row->slot, estate);
	ResetPerTupleExprContext(estate);
	estate->es_processed++;
}

static void
store_rows_of(Inserter *inserter, ResultRelInfo *table)
{
	TupleTableSlot *slots[BUFFER_ROWS];
	int			count = 0;

	for (int i = 0; i < inserter->count; i++)
		if (inserter->rows[i].table == table)
			slots[count++] = inserter->rows[i].slot;
	if (count > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(inserter->row_context);

		fill_pages(table->ri_RelationDesc, slots, count, inserter->estate->es_output_cid);
		MemoryContextSwitchTo(caller);
	}
}

static void
store_buffer(Inserter *inserter)
{
	inserter->item_errors->suspect = -1;
	store_rows_of(inserter, inserter->root);
	foreach_ptr(ResultRelInfo, partition, inserter->partitions)
		store_rows_of(inserter, partition);
	for (int i = 0; i < inserter->count; i++)
		if (inserter->rows[i].table != NULL)
			finish_row(inserter, &inserter->rows[i]);
}

/* A duplicate is not judged against rows that may yet be undone. */
static int64
duplicates_met(const Inserter *inserter)
{
	return inserter->screening && !inserter->item_errors->rejection_undoes ? inserter->item_errors->duplicates_met : 0;
}

/* Rejects the rows whose keys would be violated; "one_by_one" also stores the others. */
static void
probe_rows_of(Inserter *inserter, ResultRelInfo *table, bool one_by_one)
{
	ItemErrors *item_errors = inserter->item_errors;
	MemoryContext caller = MemoryContextSwitchTo(inserter->row_context);
	List	   *probes = list_concat(duplicates_met(inserter) > 0 ? unique_key_probes(table) : NIL,
									 foreign_key_probes(table, inserter->runs_user_triggers));

	MemoryContextSwitchTo(caller);
	for (PendingRow *row = inserter->rows; probes != NIL && row < inserter->rows + inserter->count; row++)
	{
		KeyProbe   *violated;

		if (row->table != table)
			continue;
		item_errors->suspect = row->ordinal;
		if ((violated = key_probes_run(probes, row->slot, &row->satisfied)) != NULL && inserter->screening)
		{
			row->table = NULL;
			reject_item(item_errors, row->ordinal, PHASE_WRITE, key_probe_error(violated, item_errors->context));
		}
		else if (one_by_one)
		{
			table_tuple_insert(table->ri_RelationDesc, row->slot, inserter->estate->es_output_cid, 0, NULL);
			finish_row(inserter, row);
			row->table = NULL;
		}
	}
	key_probes_end(probes);
}

/* A duplicate that got past the probes may repeat a row of the same buffer. */
static void
probe_buffer(Inserter *inserter)
{
	bool		one_by_one = duplicates_met(inserter) > 1;

	if (inserter->node->mt_partition_tuple_routing == NULL)
		probe_rows_of(inserter, inserter->root, one_by_one);
	foreach_ptr(ResultRelInfo, partition, inserter->partitions)
		probe_rows_of(inserter, partition, one_by_one);
}

static void
run_stage(Inserter *inserter, Action stage)
{
	if (inserter->screening)
		run_rejecting_items(inserter->item_errors, PHASE_WRITE, stage, inserter);
	else
		stage(inserter);
}

static void
insert_one_buffer(Inserter *inserter)
{
	ItemErrors *item_errors = inserter->item_errors;

	inserter->count = inserter->checked = 0;
	inserter->bytes = 0;
	MemoryContextReset(inserter->row_context);

	run_stage(inserter, fill_buffer);
	if (inserter->node->mt_partition_tuple_routing != NULL)
		for (int i = 0; i < inserter->count; i++)
			route_row(inserter, &inserter->rows[i]);
	run_stage(inserter, check_buffer);
	probe_buffer(inserter);
	if (!rejection_will_undo(item_errors))
		store_buffer(inserter);
}

/*
 * Going on after an error needs a plan with no state that the error could
 * have left half made: a bare scan of the items, one row for each.
 */
static bool
can_screen(const ModifyTableState *node, const ItemErrors *item_errors)
{
	const PlanState *query = outerPlanState(node);

	return item_errors->may_reject != NULL && is_item_scan(query->plan) && query->instrument == NULL &&
		node->ps.state->es_subplanstates == NIL;
}

static TupleTableSlot *
insert_all(PlanState *plan)
{
	ModifyTableState *node = castNode(ModifyTableState, plan);
	Inserter   *inserter = palloc(sizeof(Inserter));
	ItemErrors	no_items = {.suspect = -1};

	memset(inserter, 0, offsetof(Inserter, slots));
	inserter->statement = starting;
	inserter->node = node;
	inserter->estate = plan->state;
	inserter->root = node->resultRelInfo;
	inserter->root_desc = CreateTupleDescCopy(RelationGetDescr(inserter->root->ri_RelationDesc));
	inserter->item_errors = published_items() ? published_items()->item_errors : &no_items;
	inserter->screening = can_screen(node, inserter->item_errors);
	inserter->row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride bulk insert",
												  BUFFER_BYTES, BUFFER_BYTES, BUFFER_BYTES);

	ExecBSInsertTriggers(inserter->estate, inserter->root);
	inserter->runs_user_triggers = has_user_triggers(inserter->root->ri_RelationDesc);
	if (node->mt_partition_tuple_routing == NULL)
		open_indexes(inserter->root);
	while (!inserter->exhausted)
	{
		CHECK_FOR_INTERRUPTS();
		insert_one_buffer(inserter);
	}
	inserter->item_errors->suspect = -1;
	ExecASInsertTriggers(inserter->estate, inserter->root, node->mt_transition_capture);
	node->mt_done = true;
	return NULL;
}

void
bulk_insert_take_over(Statement *statement, PlanState *plan)
{
	starting = statement;
	ExecSetExecProcNode(plan, insert_all);
}
