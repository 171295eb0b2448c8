/*
 * crash_safety.c
 *		Noticing the tables that a crash does not treat as it does ours.
 *
 * A crash empties an unlogged table while the checkpoint survives, and a
 * foreign table commits apart from the checkpoint.  Our locks show which
 * tables a transaction used, those of COPY and DDL included.  They are too slow
 * to list for every chunk, so that is done when the step's footprint has grown.
 *
 * A table that an extension distributes looks like any other in the catalog.
 * It shows in the plan of a write, which leaves no table for our executor to
 * change, and it counts as foreign.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/errors.h"
#include "base/json.h"
#include "base/transaction.h"
#include "pg_stride.h"
#include "query/parse.h"
#include "query/remote_write.h"
#include "step/crash_safety.h"
#include "step/retry.h"

typedef struct UsedTables
{
	List	   *unlogged_read;	/* OIDs */
	List	   *unlogged_written;
	bool		wrote_foreign;
} UsedTables;

static void
plan_write(void *arg)
{
	Statement  *statement = arg;

	foreach_ptr(Query, query, statement_queries(statement))
	{
		if (query->resultRelation > 0 && planner_hook != NULL)
			running_step->footprint->writes_remotely |=
				plan_writes_remotely(pg_plan_query(query, statement->text, 0, bindings_for_executor(statement->bindings)));
	}
}

/* The plan is not kept.  An error in the statement is ignored here, since running it will raise that again. */
void
foresee_writes(Statement *statement)
{
	ErrorData  *error = raise_if_interruption(try_in_subtransaction(plan_write, statement));

	if (error != NULL && error_is_conflict(error->sqlerrcode))
		ReThrowError(error);
}

static int
footprint_size(const StepRun *step)
{
	return list_length(step->footprint->uses) + step->footprint->writes_remotely;
}

/* The last note does not count if its transaction was rolled back. */
static bool
met_unnoted_table(const StepRun *step)
{
	return footprint_size(step) != step->noted_footprint || !TransactionIdDidCommit(step->noted_by);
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

/* Later chunks may reach partitions that this one did not. */
static void
note_family(UsedTables *used, Oid table, bool written)
{
	ListCell   *member;

	if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
		note_table(used, table, written);
	else
		foreach(member, find_all_inheritors(table, AccessShareLock, NULL))
			note_table(used, lfirst_oid(member), written);
}

static UsedTables
find_used_tables(const Footprint *footprint)
{
	LockData   *locks = GetLockStatusData();
	UsedTables	used = {.wrote_foreign = footprint->writes_remotely};

	foreach_ptr(TableUse, use, footprint->uses)
		note_family(&used, use->table, use->is_target);
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->pid == MyProcPid && lock->locktag.locktag_type == LOCKTAG_RELATION &&
			lock->locktag.locktag_field2 >= FirstNormalObjectId)
			note_family(&used, lock->locktag.locktag_field2,
						(lock->holdMask & (LOCKBIT_ON(RowExclusiveLock) | LOCKBIT_ON(AccessExclusiveLock))) != 0);
	}
	return used;
}

static void
put_tables(JsonBuilder *builder, List *tables, bool written)
{
	ListCell   *cell;

	foreach(cell, tables)
		json_put_bool(builder,
					  qualified_relation_name(lfirst_oid(cell)),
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
	UsedTables	used = find_used_tables(step->footprint);

	note_external_effects(step, &used);
}

void
note_used_tables(StepRun *step)
{
	UsedTables	used = find_used_tables(step->footprint);

	step->noted_footprint = footprint_size(step);
	step->noted_by = GetTopTransactionId();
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

/* The other server commits first, so a note in the same transaction could be lost in a crash that keeps the rows. */
bool
note_tables_for_commit(StepRun *step, bool is_first)
{
	bool		had_external_effects = step->has_external_effects;

	if (is_first || met_unnoted_table(step))
		note_used_tables(step);
	if (step->has_external_effects == had_external_effects)
		return true;
	transaction_abort();
	bookkeeping_begin();
	step_note_external_effects(step->id);
	bookkeeping_commit(COMMIT_DURABLE);
	return false;
}

void
check_unlogged_survived(const StepAttempt *attempt)
{
	if (attempt->unlogged == NULL || step_unlogged_tables_survive(attempt->first_id))
		return;
	foreach_ptr(char, table, json_keys(attempt->unlogged))
	{
		/* A completed step no longer depends on a table that it only read, or that has been dropped. */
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
