/*
 * source_guard.c
 *		Protecting a step that writes the tables it reads.
 *
 * Such a step would overwrite a change committed between its read and its
 * write.  It must lock the rows as it reads them, or else use repeatable read.
 *
 * To learn whether a step writes a table we look at our own locks.  They show
 * the targets of the writer's statements once those are analyzed, and the
 * work of functions, triggers and cascades once a chunk has run.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "effects/source_guard.h"
#include "query/analysis.h"
#include "query/tree.h"

SourceGuard *
source_guard_create(const KeyedQuery *keyed)
{
	SourceGuard *guard = palloc0(sizeof(SourceGuard));
	ListCell   *cell;

	guard->keyed = keyed;
	guard->tables = tables_read(keyed->analyzed);
	foreach(cell, guard->tables)
		guard->families = lappend(guard->families,
								  find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL));
	return guard;
}

static bool
is_written(Oid table)
{
	LOCKTAG		tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	return LockHeldByMe(&tag, RowExclusiveLock, false);
}

static bool
any_is_written(List *family)
{
	ListCell   *cell;

	foreach(cell, family)
		if (is_written(lfirst_oid(cell)))
			return true;
	return false;
}

static bool
is_source(const SourceGuard *guard, Oid table)
{
	foreach_ptr(List, family, guard->families)
	{
		if (list_member_oid(family, table))
			return true;
	}
	return false;
}

/* The reader's locks do not reach what the processor reads from other tables. */
static bool
any_lookup_is_written(const SourceGuard *guard, const WriteSet *writes)
{
	ListCell   *cell;

	foreach(cell, writes->lookups)
		if (is_written(lfirst_oid(cell)) && !is_source(guard, lfirst_oid(cell)))
			return true;
	return false;
}

/* FOR UPDATE also keeps out new rows that refer to ours, so only a delete gets it. */
static LockClauseStrength
lock_strength(const WriteSet *writes)
{
	foreach_ptr(Query, query, writing_queries(writes->queries))
	{
		if (query->commandType == CMD_DELETE || query->commandType == CMD_MERGE)
			return LCS_FORUPDATE;
	}
	return writes->is_opaque ? LCS_FORUPDATE : LCS_FORNOKEYUPDATE;
}

/* NULL unless every written table is named in the query's own FROM list. */
static SelectStmt *
add_locking_clause(const SourceGuard *guard, const WriteSet *writes)
{
	SelectStmt *query = copyObject(guard->keyed->query);
	LockingClause *clause = makeNode(LockingClause);

	foreach_ptr(NodePtr, place, tree_from_entries(query->fromClause))
	{
		RangeVar   *name = (RangeVar *) *place;
		Oid			table = IsA(name, RangeVar) ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

		if (!list_member_oid(guard->written, table))
			continue;

		/* Locking applies the policies for UPDATE too, which could hide rows. */
		if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
			return NULL;
		clause->lockedRels = lappend(clause->lockedRels,
									 makeRangeVar(NULL, name->alias ? name->alias->aliasname : name->relname, -1));
	}
	if (list_length(clause->lockedRels) != list_length(guard->written))
		return NULL;
	clause->strength = lock_strength(writes);
	clause->waitPolicy = LockWaitBlock;
	query->lockingClause = lappend(query->lockingClause, clause);
	return query;
}

/* The server knows best what cannot be locked: groups, outer joins, no privilege. */
static void
try_locking_nothing(void *arg)
{
	SourceGuard *guard = arg;
	SelectStmt *select = keyed_select(guard->keyed, guard->locking_query, ITEM_AND_KEY, NULL);

	select->limitCount = make_integer(0);
	select->limitOption = LIMIT_OPTION_COUNT;
	statement_run(statement_create((Node *) select, guard->keyed->text,
								   guard->keyed->keyset->bindings, 0),
				  NULL, NULL);
}

bool
source_guard_update(SourceGuard *guard, const WriteSet *writes)
{
	MemoryContext caller;
	List	   *written = NIL;
	bool		found_lookup = !guard->writes_lookup && any_lookup_is_written(guard, writes);
	ErrorData  *error;

	guard->writes_lookup |= found_lookup;
	for (int i = 0; i < list_length(guard->tables); i++)
		if ((writes->is_opaque && writes->cannot_redo) ||
			list_member_oid(guard->written, list_nth_oid(guard->tables, i)) ||
			any_is_written(list_nth(guard->families, i)))
			written = lappend_oid(written, list_nth_oid(guard->tables, i));
	if (list_length(written) == list_length(guard->written))
		return found_lookup;

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(guard));
	guard->written = list_copy(written);
	guard->locking_query = add_locking_clause(guard, writes);
	MemoryContextSwitchTo(caller);

	if (guard->locking_query != NULL &&
		(error = try_in_subtransaction(try_locking_nothing, guard)) != NULL)
	{
		guard->locking_query = NULL;
		if (error_is_interruption(error->sqlerrcode))
			ReThrowError(error);
	}
	return true;
}

static bool
leads_primary_key(TableColumn origin, bool alone)
{
	Oid			constraint;
	Relation	index;
	bool		leads;

	if (get_primary_key_attnos(origin.table, true, &constraint) == NULL)
		return false;
	index = relation_open(get_constraint_index(constraint), AccessShareLock);
	leads = index->rd_index->indkey.values[0] == origin.column &&
		(!alone || IndexRelationGetNumberOfKeyAttributes(index) == 1);
	relation_close(index, AccessShareLock);
	return leads;
}

int
source_guard_indexed_column(const SourceGuard *guard, bool alone)
{
	for (int i = 0; i < guard->keyed->desc->natts; i++)
	{
		TableColumn origin;

		if (keyed_column_origin(guard->keyed, i, &origin) &&
			list_member_oid(guard->written, origin.table) && leads_primary_key(origin, alone) &&
			OidIsValid(get_array_type(TupleDescAttr(guard->keyed->desc, i)->atttypid)))
			return i;
	}
	return -1;
}
