/*
 * row_locks.c
 *		Locking the rows that a reader reads.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "nodes/makefuncs.h"
#include "utils/rls.h"

#include "query/analysis.h"
#include "query/tree.h"
#include "rows/row_locks.h"

typedef struct LockTrial
{
	const KeyedQuery *keyed;
	SelectStmt *query;
} LockTrial;

/* FOR UPDATE also keeps out new rows that refer to ours, so only a step that may delete takes it. */
static LockClauseStrength
lock_strength(List *tables, const Footprint *footprint)
{
	bool		may_delete = footprint->calls_unknown_code;

	for (int i = 0; i < list_length(tables); i++)
		may_delete |= footprint_deletes_from(footprint, list_nth_oid(tables, i));
	return may_delete ? LCS_FORUPDATE : LCS_FORNOKEYUPDATE;
}

/* NULL unless every mention of these tables is in the query's own FROM list. */
static LockingClause *
make_locking_clause(SelectStmt *query, List *tables, LockClauseStrength strength)
{
	LockingClause *clause = makeNode(LockingClause);

	foreach_ptr(NodePtr, place, tree_from_entries(query->fromClause))
	{
		RangeVar   *name = (RangeVar *) *place;
		Oid			table = IsA(name, RangeVar) ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

		if (!list_member_oid(tables, table))
			continue;

		/* Locking applies the policies for UPDATE too, which could hide rows. */
		if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
			return NULL;
		clause->lockedRels = lappend(clause->lockedRels,
									 makeRangeVar(NULL, name->alias ? name->alias->aliasname : name->relname, -1));
	}
	clause->strength = strength;
	clause->waitPolicy = LockWaitBlock;
	return list_length(clause->lockedRels) == list_length(tables) ? clause : NULL;
}

static void
lock_nothing(void *arg)
{
	LockTrial  *trial = arg;
	SelectStmt *select = keyed_select(trial->keyed, trial->query, ITEM_AND_KEY, NULL);

	select->limitCount = make_integer(0);
	select->limitOption = LIMIT_OPTION_COUNT;
	statement_run(statement_create((Node *) select, trial->keyed->text, trial->keyed->keyset->bindings, 0), NULL, NULL);
}

/* The server knows best what cannot be locked: groups, outer joins, no privilege. */
static bool
can_lock(const KeyedQuery *keyed, SelectStmt *query)
{
	ErrorData  *error = try_in_subtransaction(lock_nothing, &(LockTrial) {keyed, query});

	if (error != NULL && (error_is_interruption(error->sqlerrcode) || error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
		ReThrowError(error);
	return error == NULL;
}

/* Does nothing if the rows of those tables cannot be locked. */
static void
add_locks(RowLocks *locks, const KeyedQuery *keyed, List *tables, LockClauseStrength strength)
{
	List	   *earlier = locks->query->lockingClause;
	LockingClause *clause = tables != NIL ? make_locking_clause(locks->query, tables, strength) : NULL;

	if (clause == NULL)
		return;
	locks->query->lockingClause = lappend(list_copy(earlier), clause);
	if (can_lock(keyed, locks->query))
		locks->tables = list_concat(locks->tables, tables);
	else
		locks->query->lockingClause = earlier;
}

RowLocks *
row_locks_create(const KeyedQuery *keyed, List *own_clauses, const Footprint *footprint, bool assumes_writes)
{
	RowLocks   *locks = palloc(sizeof(RowLocks));
	List	   *tables = tables_read(keyed->analyzed);
	List	   *overwritten = NIL;
	List	   *others = NIL;
	bool		overwrites_remotely;
	ListCell   *cell;

	*locks = (RowLocks) {NIL, copyObject(keyed->query), own_clauses != NIL, list_length(tables) > 1};
	locks->query->lockingClause = own_clauses;
	foreach(cell, tables)
	{
		if (assumes_writes || footprint_overwrites(footprint, lfirst_oid(cell)))
			overwritten = lappend_oid(overwritten, lfirst_oid(cell));
		else
			others = lappend_oid(others, lfirst_oid(cell));
	}
	add_locks(locks, keyed, overwritten, lock_strength(overwritten, footprint));
	overwrites_remotely = footprint_remote_overwrites(footprint, locks->tables) != NIL;
	locks->is_demanded |= overwrites_remotely;

	/*
	 * A function may copy their values over other rows, and locks disturb it less
	 * than repeatable read would.  Nothing else protects the rows of another server.
	 */
	if (overwrites_remotely || footprint_overwrites_unread(footprint, USED_BY_FUNCTION))
		add_locks(locks, keyed, others, LCS_FORSHARE);
	return locks->query->lockingClause != NIL ? locks : NULL;
}

/*
 * A DELETE trigger that removes a row's copy would miss one that a chunk has not
 * committed yet.  FOR SHARE makes the delete wait for that chunk.
 */
List *
locks_for_live_copy(const KeyedQuery *keyed, Oid table, const Footprint *footprint)
{
	RowLocks	locks = {.query = copyObject(keyed->query)};
	bool		inserts = false;

	foreach_ptr(TableUse, use, footprint->uses)
		inserts |= use->inserts && use->query != NULL;
	if (inserts && !footprint_overwrites(footprint, table) && has_user_trigger(table, TRIGGER_TYPE_DELETE))
		add_locks(&locks, keyed, list_make1_oid(table), LCS_FORSHARE);
	return locks.tables != NIL ? locks.query->lockingClause : NIL;
}

/* Repeatable read fails the chunk instead, when it writes a row that has changed. */
bool
row_locks_apply(const RowLocks *locks)
{
	return locks != NULL && (locks->is_demanded || !IsolationUsesXactSnapshot());
}
