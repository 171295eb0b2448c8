/*
 * changed_rows.c
 *		The rows of a table that a step updates in one transaction.
 *
 * The server has no hook for an updated row, so we listen between a ModifyTable
 * node and its subplan, and note only where each row lies.  That tells too much:
 * a MERGE may leave the row alone, and a trigger may cancel the update.  What
 * became of a row is read from its versions, which the transaction keeps alive.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "executor/executor.h"
#include "parser/parse_relation.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "effects/changed_rows.h"
#include "query/places.h"

typedef struct ChangedRow
{
	RowPlace	place;
	SubTransactionId subtransaction;
	bool		is_new_version; /* an upsert does not show the old one */
} ChangedRow;

/* What we have concluded of the statements that assign these columns of a table. */
typedef struct Assignment
{
	Oid			table;
	Bitmapset  *columns;
	bool		has_watched_rows;
	bool		names_watched_column;
} Assignment;

/* The watched table, or one of its partitions. */
typedef struct OpenTable
{
	Relation	relation;
	TableScanDesc scan;
	TupleTableSlot *noted;
	TupleTableSlot *latest;
	List	   *key;			/* numbers of the columns */
	List	   *values;
} OpenTable;

typedef struct ChangeLog
{
	const WatchedColumns *columns;
	List	   *assignments;
	ChangedRow *rows;
	int64		count;
	int64		capacity;
	List	   *open_tables;
	MemoryContextCallback cleanup;
} ChangeLog;

/* Lives as long as the executor's state. */
typedef struct Tap
{
	ModifyTableState *writer;
	ExecProcNodeMtd run_writer;
	ExecProcNodeMtd run_subplan;
	AttrNumber	ctid_column;
	AttrNumber	table_column;	/* invalid if there is only one target */
	MemoryContextCallback cleanup;
} Tap;

static ChangeLog *changes;

/* A node has no room for data of ours.  These are the Taps of the statements that are running. */
static List *taps;

static void
end_log(void *arg)
{
	changes = NULL;
}

/* The versions that it made may be pruned at once.  Those that began after it have higher numbers, and lie within it. */
static void
at_subtransaction_event(SubXactEvent event, SubTransactionId ended, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && changes != NULL && changes->count > 0 &&
		   changes->rows[changes->count - 1].subtransaction >= ended)
		changes->count--;
}

void
changed_rows_watch(const WatchedColumns *columns)
{
	static bool is_registered = false;

	if (!is_registered)
		RegisterSubXactCallback(at_subtransaction_event, NULL);
	is_registered = true;

	changes = MemoryContextAlloc(TopTransactionContext, sizeof(ChangeLog));
	*changes = (ChangeLog) {columns, .capacity = 256, .cleanup.func = end_log};
	MemoryContextRegisterResetCallback(TopTransactionContext, &changes->cleanup);
	changes->rows = MemoryContextAlloc(TopTransactionContext, changes->capacity * sizeof(ChangedRow));
}

static void
note_row(Oid table, const ItemPointerData *ctid, bool is_new_version)
{
	if (changes->count == changes->capacity)
	{
		changes->rows = repalloc_huge(changes->rows, 2 * changes->capacity * sizeof(ChangedRow));
		changes->capacity *= 2;
	}
	changes->rows[changes->count++] = (ChangedRow) {{table, *ctid}, GetCurrentSubTransactionId(), is_new_version};
}

static Tap *
tap_of(const PlanState *node)
{
	foreach_ptr(Tap, tap, taps)
	{
		if (node == &tap->writer->ps || node == outerPlanState(tap->writer))
			return tap;
	}
	elog(ERROR, "plan node is not tapped");
}

/* A MERGE has no ctid for a row that is not matched. */
static TupleTableSlot *
next_row_to_update(PlanState *subplan)
{
	Tap		   *tap = tap_of(subplan);
	TupleTableSlot *row = tap->run_subplan(subplan);
	Oid			table = RelationGetRelid(tap->writer->resultRelInfo->ri_RelationDesc);
	bool		isnull = true;
	Datum		ctid = TupIsNull(row) ? 0 : ExecGetJunkAttribute(row, tap->ctid_column, &isnull);

	if (!isnull && AttributeNumberIsValid(tap->table_column))
		table = DatumGetObjectId(ExecGetJunkAttribute(row, tap->table_column, &isnull));
	if (!isnull)
		note_row(table, (ItemPointer) DatumGetPointer(ctid), false);
	return row;
}

/* The slot of the SET list keeps the place of the version that was made from it. */
static void
note_conflict_in(const ResultRelInfo *target)
{
	TupleTableSlot *updated = target->ri_onConflict ? target->ri_onConflict->oc_ProjSlot : NULL;

	if (updated == NULL || !ItemPointerIsValid(&updated->tts_tid))
		return;
	note_row(updated->tts_tableOid, &updated->tts_tid, true);
	ItemPointerSetInvalid(&updated->tts_tid);
}

/* The proposed row would not do: it may conflict by another key, or not at all. */
static void
note_last_conflict(const ModifyTableState *writer)
{
	note_conflict_in(writer->resultRelInfo);
	foreach_ptr(ResultRelInfo, partition, writer->ps.state->es_tuple_routing_result_relations)
	{
		if (partition->ri_RootResultRelInfo == writer->resultRelInfo)
			note_conflict_in(partition);
	}
}

static TupleTableSlot *
next_row_to_upsert(PlanState *subplan)
{
	Tap		   *tap = tap_of(subplan);

	note_last_conflict(tap->writer);
	return tap->run_subplan(subplan);
}

/* With RETURNING, the caller may not come back for another row. */
static TupleTableSlot *
next_upserted_row(PlanState *writer)
{
	Tap		   *tap = tap_of(writer);
	TupleTableSlot *row = tap->run_writer(writer);

	note_last_conflict(tap->writer);
	return row;
}

static const Assignment *
assignment_of(const ModifyTableState *writer, const PlannedStmt *statement)
{
	const RangeTblEntry *entry = exec_rt_fetch(((ModifyTable *) writer->ps.plan)->nominalRelation, writer->ps.state);
	const RTEPermissionInfo *rights = getRTEPermissionInfo(statement->permInfos, (RangeTblEntry *) entry);
	MemoryContext caller;
	Assignment *assignment;
	TableUse   *use;

	foreach_ptr(Assignment, known, changes->assignments)
	{
		if (known->table == entry->relid && bms_equal(known->columns, rights->updatedCols))
			return known;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	use = table_use_create(entry, rights, USED_BY_FUNCTION);
	assignment = palloc(sizeof(Assignment));
	*assignment = (Assignment) {use->table, use->assigned_numbers,
		use->assigned_columns != NIL && use_covers_table(use, changes->columns->table),
	columns_overlap(use->assigned_columns, changes->columns->values)};
	changes->assignments = lappend(changes->assignments, assignment);
	MemoryContextSwitchTo(caller);
	return assignment;
}

static void
remove_tap(void *tap)
{
	taps = list_delete_ptr(taps, tap);
}

static void
tap_writer(ModifyTableState *writer, const PlannedStmt *statement)
{
	PlanState  *subplan = outerPlanState(writer);
	bool		is_upsert = ((ModifyTable *) writer->ps.plan)->onConflictAction == ONCONFLICT_UPDATE;
	AttrNumber	ctid_column = ExecFindJunkAttributeInTlist(subplan->plan->targetlist, "ctid");
	const Assignment *assignment;
	MemoryContext caller;
	Tap		   *tap;

	if (writer->operation == CMD_DELETE || (!is_upsert && !AttributeNumberIsValid(ctid_column)))
		return;
	assignment = assignment_of(writer, statement);
	if (!assignment->has_watched_rows ||
		!(assignment->names_watched_column || (changes->columns->triggers_assign && !is_upsert)))
		return;

	tap = MemoryContextAlloc(writer->ps.state->es_query_cxt, sizeof(Tap));
	*tap = (Tap) {writer, writer->ps.ExecProcNodeReal, subplan->ExecProcNodeReal, ctid_column,
		(AttrNumber) writer->mt_resultOidAttno, {remove_tap, tap}};
	MemoryContextRegisterResetCallback(writer->ps.state->es_query_cxt, &tap->cleanup);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	taps = lcons(tap, taps);
	MemoryContextSwitchTo(caller);

	ExecSetExecProcNode(subplan, is_upsert ? next_row_to_upsert : next_row_to_update);
	if (is_upsert)
		ExecSetExecProcNode(&writer->ps, next_upserted_row);
}

void
changed_rows_follow(QueryDesc *query, TableUser user)
{
	if (changes == NULL || !(user == USED_BY_FUNCTION || (user == USED_BY_STATEMENT && changes->columns->in_own_statements)))
		return;
	if (IsA(query->planstate, ModifyTableState))
		tap_writer((ModifyTableState *) query->planstate, query->plannedstmt);

	/* These are the writes in WITH, and the main one too if a rule has added the statement. */
	foreach_ptr(ModifyTableState, writer, query->estate->es_auxmodifytables)
	{
		if (&writer->ps != query->planstate)
			tap_writer(writer, query->plannedstmt);
	}
}

int64
changed_rows_count(void)
{
	return changes != NULL ? changes->count : 0;
}

static List *
column_numbers(Oid table, List *names)
{
	List	   *numbers = NIL;

	foreach_ptr(char, name, names)
		numbers = lappend_int(numbers, get_attnum(table, name));
	return numbers;
}

/* NULL if it has been dropped, is foreign, or is only a sibling of the watched table. */
static OpenTable *
open_table(Oid id)
{
	MemoryContext caller;
	Relation	relation;
	OpenTable  *table;

	foreach_ptr(OpenTable, known, changes->open_tables)
	{
		if (RelationGetRelid(known->relation) == id)
			return known;
	}
	if (get_rel_relkind(id) != RELKIND_RELATION ||
		(id != changes->columns->table && !list_member_oid(get_partition_ancestors(id), changes->columns->table)))
		return NULL;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	relation = relation_open(id, AccessShareLock);
	table = palloc(sizeof(OpenTable));
	*table = (OpenTable) {relation, table_beginscan_tid(relation, SnapshotSelf), table_slot_create(relation, NULL),
		table_slot_create(relation, NULL), column_numbers(id, changes->columns->key),
	column_numbers(id, changes->columns->values)};
	changes->open_tables = lcons(table, changes->open_tables);
	MemoryContextSwitchTo(caller);
	return table;
}

/* Leaves the version in the table's "noted".  NULL if there is none. */
static OpenTable *
fetch_noted(ChangedRow *row)
{
	OpenTable  *table = open_table(row->place.table);

	return table != NULL && table_tuple_tid_valid(table->scan, &row->place.ctid) &&
		table_tuple_fetch_row_version(table->relation, &row->place.ctid, SnapshotAny, table->noted) ? table : NULL;
}

bool
changed_row_key(int64 index, Datum *values, bool *isnull)
{
	OpenTable  *table = fetch_noted(&changes->rows[index]);

	if (table == NULL)
		return false;
	for (int i = 0; i < list_length(table->key); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table->relation), list_nth_int(table->key, i) - 1);

		values[i] = slot_getattr(table->noted, column->attnum, &isnull[i]);
		if (!isnull[i])
			values[i] = column->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(values[i])) :
				datumCopy(values[i], column->attbyval, column->attlen);
	}
	ExecClearTuple(table->noted);
	return true;
}

static bool
versions_differ(const OpenTable *table)
{
	for (int i = 0; i < list_length(table->values); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table->relation), list_nth_int(table->values, i) - 1);
		bool		was_null;
		bool		is_null;
		Datum		before = slot_getattr(table->noted, column->attnum, &was_null);
		Datum		after = slot_getattr(table->latest, column->attnum, &is_null);

		if (was_null != is_null || (!is_null && !datum_image_eq(before, after, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

bool
changed_row_differs(int64 index)
{
	ChangedRow *row = &changes->rows[index];
	ItemPointerData ctid = row->place.ctid;
	OpenTable  *table;
	bool		isnull;

	if (row->is_new_version)
		return true;
	if ((table = fetch_noted(row)) == NULL)
		return false;

	/* The versions also end where the row has moved to another partition. */
	table_tuple_get_latest_tid(table->scan, &ctid);
	if (!table_tuple_fetch_row_version(table->relation, &ctid, SnapshotSelf, table->latest))
		return true;
	return TransactionIdIsCurrentTransactionId(DatumGetTransactionId(slot_getsysattr(table->latest, MinTransactionIdAttributeNumber,
																					 &isnull))) &&
		versions_differ(table);
}

void
changed_rows_close(void)
{
	foreach_ptr(OpenTable, table, changes->open_tables)
	{
		ExecDropSingleTupleTableSlot(table->noted);
		ExecDropSingleTupleTableSlot(table->latest);
		table_endscan(table->scan);
		relation_close(table->relation, NoLock);
	}
	changes->open_tables = NIL;
}
