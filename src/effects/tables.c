/*
 * tables.c
 *		Noticing the tables that a crash does not treat as it does ours.
 *
 * A crash empties an unlogged table while the checkpoint survives, and a
 * foreign table commits apart from the checkpoint.  Our locks show which
 * tables a transaction used, those of functions and triggers included.  They
 * are too slow to list for every chunk, so the executor is watched for tables
 * that only a later chunk reaches.
 *
 * A table that an extension distributes looks like any other in the catalog.
 * It shows in the plan of a write, which leaves no table for our executor to
 * change, and it counts as foreign.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/errors.h"
#include "base/json.h"
#include "effects/tables.h"
#include "pg_stride.h"
#include "query/parse.h"
#include "query/remote_write.h"
#include "step/retry.h"

typedef struct UsedTables
{
	List	   *unlogged_read;	/* OIDs */
	List	   *unlogged_written;
	bool		wrote_foreign;
} UsedTables;

/* The unlogged and foreign tables that the running step's statements have opened. */
static List *met_reading;
static List *met_writing;
static bool met_distributed_write;
static bool has_unnoted_table;

static ExecutorEnd_hook_type next_executor_end;

static void
meet_table(List **met, Relation table)
{
	MemoryContext caller;

	if (table == NULL ||
		(table->rd_rel->relpersistence != RELPERSISTENCE_UNLOGGED && table->rd_rel->relkind != RELKIND_FOREIGN_TABLE) ||
		list_member_oid(*met, RelationGetRelid(table)))
		return;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	*met = lappend_oid(*met, RelationGetRelid(table));
	MemoryContextSwitchTo(caller);
	has_unnoted_table = true;
}

static void
meet_write(const PlannedStmt *plan)
{
	if (plan_writes_remotely(plan) && !met_distributed_write)
		met_distributed_write = has_unnoted_table = true;
}

static void
plan_write(void *arg)
{
	Statement  *statement = arg;

	foreach_ptr(Query, query, statement_queries(statement))
	{
		if (query->resultRelation > 0 && planner_hook != NULL)
			meet_write(pg_plan_query(query, statement->text, 0, statement->bindings->values));
	}
}

/* The plan is not kept, and an error of the statement's own is left for its turn. */
void
foresee_writes(Statement *statement)
{
	ErrorData  *error = try_in_subtransaction(plan_write, statement);

	if (error != NULL && (error_is_interruption(error->sqlerrcode) || error_is_conflict(error->sqlerrcode)))
		ReThrowError(error);
}

static void
at_executor_end(QueryDesc *query)
{
	EState	   *state = query->estate;

	meet_write(query->plannedstmt);
	for (Index i = 0; i < state->es_range_table_size; i++)
		meet_table(&met_reading, state->es_relations[i]);
	foreach_ptr(ResultRelInfo, target, state->es_opened_result_relations)
		meet_table(&met_writing, target->ri_RelationDesc);
	foreach_ptr(ResultRelInfo, target, state->es_tuple_routing_result_relations)
		meet_table(&met_writing, target->ri_RelationDesc);
	next_executor_end(query);
}

/* A note is rolled back with its transaction. */
static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		has_unnoted_table = met_reading != NIL || met_writing != NIL || met_distributed_write;
}

void
watch_tables(void)
{
	if (next_executor_end == NULL)
	{
		next_executor_end = ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
		ExecutorEnd_hook = at_executor_end;
		RegisterXactCallback(at_transaction_event, NULL);
	}
	list_free(met_reading);
	list_free(met_writing);
	met_reading = met_writing = NIL;
	met_distributed_write = has_unnoted_table = false;
}

bool
met_unnoted_table(void)
{
	return has_unnoted_table;
}

static void
note_table(UsedTables *used, Oid table, bool written)
{
	char		kind = get_rel_relkind(table);

	if (kind == RELKIND_FOREIGN_TABLE)
		used->wrote_foreign |= written;
	else if (kind == RELKIND_RELATION && get_rel_persistence(table) == RELPERSISTENCE_UNLOGGED &&
			 get_rel_namespace(table) != get_namespace_oid(STRIDE_SCHEMA, false))
	{
		if (written)
			used->unlogged_written = list_append_unique_oid(used->unlogged_written, table);
		else
			used->unlogged_read = list_append_unique_oid(used->unlogged_read, table);
	}
}

static UsedTables
find_used_tables(void)
{
	LockData   *locks = GetLockStatusData();
	UsedTables	used = {.wrote_foreign = met_distributed_write};
	ListCell   *member;

	foreach(member, met_reading)
		note_table(&used, lfirst_oid(member), false);
	foreach(member, met_writing)
		note_table(&used, lfirst_oid(member), true);
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];
		Oid			table = lock->locktag.locktag_field2;
		bool		written = (lock->holdMask & (LOCKBIT_ON(RowExclusiveLock) |
												 LOCKBIT_ON(AccessExclusiveLock))) != 0;

		if (lock->pid != MyProcPid || lock->locktag.locktag_type != LOCKTAG_RELATION ||
			table < FirstNormalObjectId)
			continue;

		/* Later chunks may reach partitions that this one did not. */
		if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
			note_table(&used, table, written);
		else
			foreach(member, find_all_inheritors(table, AccessShareLock, NULL))
				note_table(&used, lfirst_oid(member), written);
	}
	return used;
}

static void
put_tables(JsonBuilder *builder, List *tables, bool written)
{
	ListCell   *cell;

	foreach(cell, tables)
		json_put_bool(builder,
					  quote_qualified_identifier(get_namespace_name(get_rel_namespace(lfirst_oid(cell))),
												 get_rel_name(lfirst_oid(cell))),
					  written);
}

static void
note_external_effects(StepRun *step, const UsedTables *used)
{
	step->writes_elsewhere |= used->wrote_foreign;
	if (used->wrote_foreign && json_bool(step->definition->options, "external_effects", true))
	{
		step_note_external_effects(step->id);
		step->has_external_effects = true;
	}
}

void
note_foreign_writes(StepRun *step)
{
	UsedTables	used = find_used_tables();

	note_external_effects(step, &used);
}

void
note_used_tables(StepRun *step)
{
	UsedTables	used = find_used_tables();

	has_unnoted_table = false;
	note_external_effects(step, &used);
	if (used.unlogged_read != NIL || used.unlogged_written != NIL)
	{
		JsonBuilder tables;

		json_begin(&tables);
		put_tables(&tables, used.unlogged_read, false);
		put_tables(&tables, used.unlogged_written, true);
		step_note_unlogged(step->id, step->first_id, step->job->execution->job_id, json_finish(&tables));
	}
}

void
check_unlogged_survived(const StepAttempt *attempt)
{
	if (attempt->unlogged == NULL || step_canary_survives(attempt->first_id))
		return;
	foreach_ptr(char, table, json_keys(attempt->unlogged))
	{
		/* A completed step needs no more of what it read, nor of what is gone. */
		if (attempt->status == STRIDE_COMPLETED &&
			(!json_bool(attempt->unlogged, table, false) ||
			 !OidIsValid(RangeVarGetRelid(parse_table_name(table), NoLock, true))))
			continue;
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot go on from step \"%s\", since unlogged table %s has been emptied",
						attempt->name, table),
				 errdetail("A crash or a failover empties unlogged tables, but not the record of work done."),
				 errhint("Close this instance with stride.abandon_job() and begin another.  A step that "
						 "refills such a table can have allow_start_if_complete => true.")));
	}
}
