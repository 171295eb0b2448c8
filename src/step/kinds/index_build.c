/*
 * index_build.c
 *		Finding the invalid index that an interrupted CREATE INDEX CONCURRENTLY has left.
 *
 * The statement need not name its index.  So the index's OID becomes the
 * tasklet's checkpoint, in the transaction that enters it in the catalog.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/json.h"
#include "step/kinds/index_build.h"
#include "step/transaction.h"

static object_access_hook_type next_hook;

static void
note_new_relation(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_hook)
		next_hook(access, catalog, object, column, arg);
	if (access == OAT_POST_CREATE && catalog == RelationRelationId && column == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(running_step->context);

		running_step->partition->checkpoint = json_with_int(NULL, "index", object);
		MemoryContextSwitchTo(caller);
		step_save_progress(running_step, running_step->partition->checkpoint, false);
	}
}

void
run_index_build(Action action, void *arg)
{
	next_hook = object_access_hook;
	object_access_hook = note_new_relation;
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		object_access_hook = next_hook;
	}
	PG_END_TRY();
}

/* The index last begun.  The lock waits for a rebuild that another session has under way. */
static Oid
recorded_index(const StepRun *step)
{
	Oid			index = (Oid) json_int(step->partition->checkpoint, "index", InvalidOid);
	Oid			table = IndexGetRelation(index, true);

	if (OidIsValid(table))
		LockRelationOid(table, ShareUpdateExclusiveLock);
	return index;
}

static Oid
index_of_same_name(const IndexStmt *create)
{
	Oid			table = RangeVarGetRelidExtended(create->relation, ShareUpdateExclusiveLock, 0,
												 RangeVarCallbackOwnsRelation, NULL);
	Oid			index = get_relname_relid(create->idxname, get_rel_namespace(table));

	return IndexGetRelation(index, true) == table ? index : InvalidOid;
}

static bool
is_unfinished(Oid index)
{
	return get_rel_relkind(index) == RELKIND_INDEX && !get_index_isvalid(index);
}

/* One that has the statement's name counts whoever left it, since IF NOT EXISTS would take it for the finished one. */
Oid
find_unfinished_index(const StepRun *step, const IndexStmt *create)
{
	Oid			index = recorded_index(step);

	if (!is_unfinished(index) && create->idxname != NULL)
		index = index_of_same_name(create);
	return is_unfinished(index) ? index : InvalidOid;
}
