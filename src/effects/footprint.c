/*
 * footprint.c
 *		The tables and columns that a step reads and writes.
 *
 * Analysis shows what the step's own statements name.  What its functions,
 * triggers and foreign keys use shows only as they run, so an executor hook
 * adds that.  A chunk is checked against the record before it commits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/catalog.h"
#include "effects/changed_rows.h"
#include "effects/footprint.h"
#include "exec/fast_paths.h"
#include "query/analysis.h"
#include "query/assignments.h"
#include "query/remote_write.h"
#include "query/statement.h"
#include "repository/store.h"

void		(*statement_started_hook) (QueryDesc *query, bool is_own_statement);

static Footprint *watched;
static ExecutorStart_hook_type next_executor_start;

static void
stop_watching(void *footprint)
{
	if (watched == footprint)
		watched = NULL;
}

Footprint *
footprint_create(void)
{
	Footprint  *footprint = palloc0(sizeof(Footprint));

	footprint->context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride footprint", ALLOCSET_SMALL_SIZES);
	footprint->cleanup = (MemoryContextCallback) {stop_watching, footprint};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &footprint->cleanup);
	return footprint;
}

void
footprint_forget(Footprint *footprint)
{
	MemoryContextReset(footprint->context);
	footprint->uses = NIL;
}

void
footprint_forget_dropped(Footprint *footprint)
{
	foreach_ptr(TableUse, use, list_copy(footprint->uses))
	{
		LockRelationOid(use->table, AccessShareLock);
		if (get_rel_name(use->table) == NULL)
			footprint->uses = list_delete_ptr(footprint->uses, use);
	}
}

/* A step with a partitioner declares the same statements for each partition. */
static bool
is_declared(const Footprint *footprint, const TableUse *use, int earlier_uses)
{
	for (int i = 0; i < earlier_uses; i++)
	{
		const TableUse *known = list_nth(footprint->uses, i);

		if (known->table == use->table && known->user == use->user && equal(known->query, use->query))
			return true;
	}
	return false;
}

void
footprint_expect(Footprint *footprint, List *queries)
{
	footprint->calls_unknown_code |= calls_unknown_code((Node *) queries);
	footprint->calls_reading_code |= may_read_unnamed_tables(queries);
	foreach_ptr(Query, query, writing_queries(queries))
		footprint->fires_triggers |= has_user_trigger(rt_fetch(query->resultRelation, query->rtable)->relid, 0);
}

void
footprint_declare(Footprint *footprint, List *queries, TableUser user)
{
	int			earlier_uses = list_length(footprint->uses);
	bool		is_new = false;

	footprint_expect(footprint, queries);
	foreach_ptr(TableUse, use, table_uses_of((Node *) queries, user))
		is_new |= !is_declared(footprint, use, earlier_uses);
	if (is_new)
	{
		MemoryContext caller = MemoryContextSwitchTo(footprint->context);

		footprint->uses = list_concat(footprint->uses, table_uses_of((Node *) copyObject(queries), user));
		MemoryContextSwitchTo(caller);
	}
}

void
footprint_declare_read(Footprint *footprint, Oid table, TableUser user)
{
	MemoryContext caller = MemoryContextSwitchTo(footprint->context);
	TableUse   *use = palloc(sizeof(TableUse));

	*use = (TableUse) {table, table_ancestors(table), user, .read_columns = list_make1(WHOLE_ROW)};
	if (!is_declared(footprint, use, list_length(footprint->uses)))
		footprint->uses = lappend(footprint->uses, use);
	MemoryContextSwitchTo(caller);
}

static TableUser
user_of(const Footprint *footprint, bool is_own_statement)
{
	if (footprint->activity == OUTSIDE_CHUNKS)
		return USED_OUTSIDE_CHUNKS;
	if (footprint->activity == TELLING_LISTENERS)
		return USED_BY_LISTENER;

	/* Only the queries of a foreign key run in this mode. */
	if (InNoForceRLSOperation())
		return USED_BY_FOREIGN_KEY;
	if (footprint->activity == READING_ITEMS)
		return USED_BY_READERS_FUNCTION;
	return is_own_statement ? USED_BY_STATEMENT : USED_BY_FUNCTION;
}

/*
 * The variants of a reader's query, which lock rows or find keys, name only tables
 * that are known already.  Any other table in their plans is an inlined function's.
 */
static bool
is_readers_table(const Footprint *footprint, Oid table)
{
	foreach_ptr(TableUse, known, footprint->uses)
	{
		if (known->table == table && (known->user == USED_BY_READER || known->user == USED_TO_FIND_ROWS))
			return true;
	}
	return false;
}

static bool
is_recorded(const Footprint *footprint, const RangeTblEntry *entry, const RTEPermissionInfo *rights,
			TableUser user, bool has_later_snapshot, bool copies_values)
{
	foreach_ptr(TableUse, known, footprint->uses)
	{
		if (known->table == entry->relid && known->user == user &&
			known->has_later_snapshot == has_later_snapshot &&
			known->is_target == (entry->rellockmode == RowExclusiveLock) &&
			known->is_locked == (entry->rellockmode == RowShareLock) &&
			(known->inserts || !(rights->requiredPerms & ACL_INSERT)) &&
			(known->copies_values || !copies_values) &&
			(known->deletes || !(rights->requiredPerms & ACL_DELETE)) &&
			(known->is_target || bms_is_subset(rights->selectedCols, known->read_numbers)) &&
			bms_is_subset(rights->updatedCols, known->assigned_numbers))
			return true;
	}
	return false;
}

static void
record_plan(Footprint *footprint, const QueryDesc *query)
{
	bool		is_own_statement = statement_of(query) != NULL;
	TableUser	user = user_of(footprint, is_own_statement);
	bool		has_later_snapshot;

	if (is_own_statement)
		footprint->command = query->snapshot->curcid;
	has_later_snapshot = query->snapshot->curcid != footprint->command;
	footprint->writes_remotely |= plan_writes_remotely(query->plannedstmt);

	foreach_ptr(RangeTblEntry, entry, query->plannedstmt->rtable)
	{
		const RTEPermissionInfo *rights;
		MemoryContext caller;
		TableUse   *use;
		bool		copies_values;

		if (!is_table_entry(entry) || entry->relid < FirstNormalObjectId)
			continue;
		if (footprint->check_write != NULL && entry->rellockmode == RowExclusiveLock)
			footprint->check_write(entry->relid);
		rights = getRTEPermissionInfo(query->plannedstmt->permInfos, entry);
		copies_values = user == USED_BY_FUNCTION && !bms_is_empty(rights->updatedCols) &&
			(plan_writes_remotely(query->plannedstmt) || plan_copies_values(query->plannedstmt));
		if ((is_own_statement && footprint->activity == READING_ITEMS && is_readers_table(footprint, entry->relid)) ||
			is_recorded(footprint, entry, rights, user, has_later_snapshot, copies_values))
			continue;

		caller = MemoryContextSwitchTo(footprint->context);
		use = table_use_create(entry, rights, user);
		use->has_later_snapshot = has_later_snapshot;
		use->copies_values = copies_values;
		footprint->uses = lappend(footprint->uses, use);
		MemoryContextSwitchTo(caller);
	}
}

/* It only records: an error raised here could be caught by the calling function, or skipped with an item. */
static void
start_executor(QueryDesc *query, int flags)
{
	TableUser	user = USED_OUTSIDE_CHUNKS;

	if (watched != NULL && query->snapshot != InvalidSnapshot && !(flags & EXEC_FLAG_EXPLAIN_ONLY) &&
		!store_is_running())
	{
		record_plan(watched, query);
		user = user_of(watched, statement_of(query) != NULL);
	}
	next_executor_start(query, flags);
	changed_rows_follow(query, user);
	if (statement_started_hook != NULL)
		statement_started_hook(query, statement_of(query) != NULL);
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (watched != NULL && (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT))
		watched->activity = OUTSIDE_CHUNKS;
}

Footprint *
footprint_watch(Footprint *footprint)
{
	Footprint  *previous = watched;

	if (next_executor_start == NULL)
	{
		/* Both hooks give nodes other routines, and ours must wrap those of the fast paths. */
		fast_paths_install();
		next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = start_executor;
		RegisterXactCallback(at_transaction_event, NULL);
	}
	watched = footprint;
	return previous;
}

static List *
all_writes_to(const Footprint *footprint, Oid table)
{
	List	   *writes = NIL;

	foreach_ptr(TableUse, use, footprint->uses)
	{
		/* A reader's own writes, such as taking from a queue, are how it keeps its place, and are not output. */
		if (use->is_target && use->user != USED_OUTSIDE_CHUNKS && !is_readers_use(use) && use_covers_table(use, table))
			writes = lappend(writes, use);
	}
	return writes;
}

List *
footprint_writes_to(const Footprint *footprint, Oid table)
{
	List	   *writes = NIL;

	foreach_ptr(TableUse, write, all_writes_to(footprint, table))
	{
		if (write->user != USED_BY_LISTENER)
			writes = lappend(writes, write);
	}
	return writes;
}

bool
footprint_overwrites(const Footprint *footprint, Oid table)
{
	foreach_ptr(TableUse, write, footprint_writes_to(footprint, table))
	{
		if (use_overwrites(write))
			return true;
	}
	return false;
}

bool
footprint_inserts_into(const Footprint *footprint, Oid table)
{
	foreach_ptr(TableUse, write, all_writes_to(footprint, table))
	{
		if (write->inserts)
			return true;
	}
	return false;
}

bool
footprint_deletes_from(const Footprint *footprint, Oid table)
{
	foreach_ptr(TableUse, write, footprint_writes_to(footprint, table))
	{
		if (write->deletes)
			return true;
	}
	return false;
}

List *
footprint_assigned_columns(const Footprint *footprint, Oid table)
{
	List	   *columns = NIL;

	foreach_ptr(TableUse, write, all_writes_to(footprint, table))
		columns = list_concat(columns, write->assigned_columns);
	return columns;
}

bool
footprint_assigns(const Footprint *footprint, Oid table, AttrNumber column)
{
	return columns_overlap(footprint_assigned_columns(footprint, table),
						   list_make1(column == InvalidAttrNumber ? WHOLE_ROW : get_attname(table, column, false)));
}

bool
footprint_changes_read(const Footprint *footprint, const TableUse *read)
{
	foreach_ptr(TableUse, write, footprint_writes_to(footprint, read->table))
	{
		if (read_sees_change(read, write))
			return true;
	}
	return false;
}

int
footprint_conflicts(const Footprint *footprint, bool with_listeners)
{
	int			count = 0;

	foreach_ptr(TableUse, read, footprint->uses)
	{
		if (is_readers_use(read) && !read->is_target)
		{
			foreach_ptr(TableUse, write, all_writes_to(footprint, read->table))
				count += with_listeners || write->user != USED_BY_LISTENER;
		}
	}
	return count;
}

Oid
footprint_hidden_conflict(const Footprint *footprint)
{
	foreach_ptr(TableUse, read, footprint->uses)
	{
		if (!is_readers_use(read) || read->is_target)
			continue;
		foreach_ptr(TableUse, write, footprint_writes_to(footprint, read->table))
		{
			if ((read->query == NULL || write->query == NULL) &&
				(write->replaced_columns != NIL || read_sees_change(read, write)))
				return read->table;
		}
	}
	return InvalidOid;
}

List *
footprint_replaced_columns(const Footprint *footprint, Oid table)
{
	List	   *columns = NIL;

	foreach_ptr(TableUse, write, footprint_writes_to(footprint, table))
		columns = list_concat(columns, write->replaced_columns);
	return columns;
}

static bool
reader_reads(const Footprint *footprint, const TableUse *write)
{
	foreach_ptr(TableUse, read, footprint->uses)
	{
		if (is_readers_use(read) && uses_overlap(read, write))
			return true;
	}
	return false;
}

static bool
is_remote_overwrite(const Footprint *footprint, const TableUse *write)
{
	return (write->user == USED_BY_STATEMENT || write->user == USED_BY_FUNCTION) &&
		(write->copied_columns != NIL || write->copies_values || write->deletes) &&
		(footprint->writes_remotely || has_foreign_rows(write->table));
}

bool
footprint_overwrites_unread(const Footprint *footprint, TableUser user)
{
	foreach_ptr(TableUse, write, footprint->uses)
	{
		if (write->user == user && (write->copies_values || write->deletes || is_remote_overwrite(footprint, write)) &&
			!reader_reads(footprint, write))
			return true;
	}
	return false;
}

List *
footprint_remote_overwrites(const Footprint *footprint, List *locked)
{
	List	   *writes = NIL;

	foreach_ptr(TableUse, write, footprint->uses)
	{
		if (!list_member_oid(locked, write->table) && is_remote_overwrite(footprint, write))
			writes = lappend(writes, write);
	}
	return writes;
}

bool
footprint_reader_writes(const Footprint *footprint)
{
	foreach_ptr(TableUse, use, footprint->uses)
	{
		if (is_readers_use(use) && use->is_target)
			return true;
	}
	return false;
}
