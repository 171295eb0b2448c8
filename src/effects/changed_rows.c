/*
 * changed_rows.c
 *		The rows of some tables that a step changes in one transaction.
 *
 * The server has no hook for a changed row, so we listen between a ModifyTable
 * node and its subplan, and note only where each row lies.  That tells too much:
 * a MERGE may leave the row alone, and a trigger may cancel the update.  What
 * became of a row is read from its versions, which the transaction keeps alive.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "parser/parse_relation.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "effects/changed_rows.h"
#include "query/places.h"

typedef enum NotedAs
{
	NOTED_BEFORE_CHANGE,
	NOTED_AFTER_UPSERT,			/* which does not show the old version */
	NOTED_AFTER_INSERT
} NotedAs;

typedef struct ChangedRow
{
	RowPlace	place;
	SubTransactionId subtransaction;
	NotedAs		noted_as;
} ChangedRow;

/* What we have concluded of the statements that write these columns of a table. */
typedef struct Assignment
{
	Oid			table;
	TableUser	user;
	Bitmapset  *columns;
	bool		names_watched_column;
	bool		triggers_assign;
	bool		minds_existence;
} Assignment;

/* A watched table, or one of its partitions. */
typedef struct OpenTable
{
	const WatchedColumns *columns;
	Relation	relation;
	TableScanDesc scan;
	TupleTableSlot *noted;
	TupleTableSlot *latest;
	List	   *key;			/* numbers of the columns */
	List	   *values;
} OpenTable;

typedef struct ChangeLog
{
	List	   *watches;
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
	AttrNumber	ctid_column;	/* invalid unless we note the rows that it updates or deletes */
	AttrNumber	table_column;	/* invalid if there is only one target */
	bool		notes_upserts;
	bool		notes_inserts;
	bool		is_returning;
	TupleTableSlot *last_row;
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
changed_rows_watch(List *watches)
{
	static bool is_registered = false;

	if (!is_registered)
		RegisterSubXactCallback(at_subtransaction_event, NULL);
	is_registered = true;

	changes = MemoryContextAlloc(TopTransactionContext, sizeof(ChangeLog));
	*changes = (ChangeLog) {watches, .capacity = 256, .cleanup.func = end_log};
	MemoryContextRegisterResetCallback(TopTransactionContext, &changes->cleanup);
	changes->rows = MemoryContextAlloc(TopTransactionContext, changes->capacity * sizeof(ChangedRow));
}

static void
note_row(Oid table, const ItemPointerData *ctid, NotedAs noted_as)
{
	if (changes->count == changes->capacity)
	{
		changes->rows = repalloc_huge(changes->rows, 2 * changes->capacity * sizeof(ChangedRow));
		changes->capacity *= 2;
	}
	changes->rows[changes->count++] = (ChangedRow) {{table, *ctid}, GetCurrentSubTransactionId(), noted_as};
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

/* A slot keeps the place of the version that was made from it.  A row of RETURNING may still point at that. */
static void
note_stored_row(const Tap *tap, TupleTableSlot *row, NotedAs noted_as)
{
	if (row == NULL || !ItemPointerIsValid(&row->tts_tid))
		return;
	note_row(row->tts_tableOid, &row->tts_tid, noted_as);
	if (!tap->is_returning)
		ItemPointerSetInvalid(&row->tts_tid);
}

static void
note_rows_stored_in(const Tap *tap, const ResultRelInfo *target)
{
	if (tap->notes_upserts && target->ri_onConflict != NULL)
		note_stored_row(tap, target->ri_onConflict->oc_ProjSlot, NOTED_AFTER_UPSERT);
	if (tap->notes_inserts)
	{
		note_stored_row(tap, target->ri_newTupleSlot, NOTED_AFTER_INSERT);
		note_stored_row(tap, target->ri_PartitionTupleSlot, NOTED_AFTER_INSERT);
	}
}

/* The row that was proposed would not do: a trigger may change it, and it may conflict by any key. */
static void
note_last_write(Tap *tap)
{
	const ModifyTableState *writer = tap->writer;

	if (!tap->notes_upserts && !tap->notes_inserts)
		return;
	note_rows_stored_in(tap, writer->rootResultRelInfo);
	for (int i = 0; i < writer->mt_nrels; i++)
		note_rows_stored_in(tap, &writer->resultRelInfo[i]);
	foreach_ptr(ResultRelInfo, partition, writer->ps.state->es_tuple_routing_result_relations)
	{
		if (partition->ri_RootResultRelInfo == writer->rootResultRelInfo)
			note_rows_stored_in(tap, partition);
	}
	if (!tap->notes_inserts)
		return;

	/* A MERGE routes from a slot of its own, and a row that a scan has in the table's form is stored as it is. */
	note_stored_row(tap, writer->mt_root_tuple_slot, NOTED_AFTER_INSERT);
	if (writer->operation == CMD_INSERT && tap->last_row != NULL && TTS_IS_BUFFERTUPLE(tap->last_row))
		note_stored_row(tap, tap->last_row, NOTED_AFTER_INSERT);
}

/* A MERGE has no ctid for a row that is not matched. */
static TupleTableSlot *
next_row_to_write(PlanState *subplan)
{
	Tap		   *tap = tap_of(subplan);
	Oid			table = RelationGetRelid(tap->writer->resultRelInfo->ri_RelationDesc);
	TupleTableSlot *row;
	bool		isnull = true;
	Datum		ctid;

	note_last_write(tap);
	row = tap->last_row = tap->run_subplan(subplan);
	ctid = TupIsNull(row) || !AttributeNumberIsValid(tap->ctid_column) ? 0 : ExecGetJunkAttribute(row, tap->ctid_column, &isnull);
	if (!isnull && AttributeNumberIsValid(tap->table_column))
		table = DatumGetObjectId(ExecGetJunkAttribute(row, tap->table_column, &isnull));
	if (!isnull)
		note_row(table, (ItemPointer) DatumGetPointer(ctid), NOTED_BEFORE_CHANGE);
	return row;
}

/* With RETURNING, the caller may not come back for another row. */
static TupleTableSlot *
next_written_row(PlanState *writer)
{
	Tap		   *tap = tap_of(writer);
	TupleTableSlot *row = tap->run_writer(writer);

	tap->is_returning = true;
	note_last_write(tap);
	tap->is_returning = false;
	return row;
}

bool
watch_follows(const WatchedColumns *columns, TableUser user)
{
	return user == USED_BY_FUNCTION || (user == USED_BY_STATEMENT && columns->in_own_statements) ||
		(user == USED_BY_FOREIGN_KEY && columns->in_foreign_keys);
}

static const Assignment *
assignment_of(const ModifyTableState *writer, const PlannedStmt *statement, TableUser user)
{
	const RangeTblEntry *entry = exec_rt_fetch(((ModifyTable *) writer->ps.plan)->nominalRelation, writer->ps.state);
	const RTEPermissionInfo *rights = getRTEPermissionInfo(statement->permInfos, (RangeTblEntry *) entry);
	MemoryContext caller;
	Assignment *assignment;
	TableUse   *use;

	foreach_ptr(Assignment, known, changes->assignments)
	{
		if (known->table == entry->relid && known->user == user && bms_equal(known->columns, rights->updatedCols))
			return known;
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	use = table_use_create(entry, rights, user);
	assignment = palloc(sizeof(Assignment));
	*assignment = (Assignment) {use->table, user, use->assigned_numbers};
	foreach_ptr(WatchedColumns, columns, changes->watches)
	{
		if (!watch_follows(columns, user) || !use_covers_table(use, columns->table))
			continue;
		assignment->names_watched_column |= columns_overlap(use->assigned_columns, columns->values);
		assignment->triggers_assign |= use->assigned_columns != NIL && columns->triggers_assign;
		assignment->minds_existence |= columns->minds_existence;
	}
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
tap_writer(ModifyTableState *writer, const PlannedStmt *statement, TableUser user)
{
	PlanState  *subplan = outerPlanState(writer);
	const Assignment *assignment = assignment_of(writer, statement, user);
	bool		updates = assignment->names_watched_column || assignment->triggers_assign;
	bool		notes_old_rows = updates || (assignment->minds_existence && writer->operation != CMD_UPDATE);
	Tap			wanted = {writer, writer->ps.ExecProcNodeReal, subplan->ExecProcNodeReal,
		.table_column = (AttrNumber) writer->mt_resultOidAttno,
		.notes_upserts = assignment->names_watched_column && ((ModifyTable *) writer->ps.plan)->onConflictAction == ONCONFLICT_UPDATE};
	MemoryContext caller;
	Tap		   *tap;

	/* An update inserts a row that moves to another partition. */
	wanted.notes_inserts = assignment->minds_existence && writer->operation != CMD_DELETE &&
		(writer->operation != CMD_UPDATE || (updates && writer->rootResultRelInfo != writer->resultRelInfo));
	if (notes_old_rows)
		wanted.ctid_column = ExecFindJunkAttributeInTlist(subplan->plan->targetlist, "ctid");
	if (!wanted.notes_upserts && !wanted.notes_inserts && !AttributeNumberIsValid(wanted.ctid_column))
		return;

	tap = memcpy(MemoryContextAlloc(writer->ps.state->es_query_cxt, sizeof(Tap)), &wanted, sizeof(Tap));
	tap->cleanup = (MemoryContextCallback) {remove_tap, tap};
	MemoryContextRegisterResetCallback(writer->ps.state->es_query_cxt, &tap->cleanup);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	taps = lcons(tap, taps);
	MemoryContextSwitchTo(caller);
	ExecSetExecProcNode(subplan, next_row_to_write);
	ExecSetExecProcNode(&writer->ps, next_written_row);
}

void
changed_rows_follow(QueryDesc *query, TableUser user)
{
	if (changes == NULL)
		return;
	if (IsA(query->planstate, ModifyTableState))
		tap_writer((ModifyTableState *) query->planstate, query->plannedstmt, user);

	/* These are the writes in WITH, and the main one too if a rule has added the statement. */
	foreach_ptr(ModifyTableState, writer, query->estate->es_auxmodifytables)
	{
		if (&writer->ps != query->planstate)
			tap_writer(writer, query->plannedstmt, user);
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

/* NULL if it has been dropped, is foreign, or is no part of the watched table. */
static OpenTable *
open_table(const WatchedColumns *columns, Oid id)
{
	MemoryContext caller;
	Relation	relation;
	OpenTable  *table;

	foreach_ptr(OpenTable, known, changes->open_tables)
	{
		if (known->columns == columns && RelationGetRelid(known->relation) == id)
			return known;
	}
	if (get_rel_relkind(id) != RELKIND_RELATION ||
		(id != columns->table && !list_member_oid(table_ancestors(id), columns->table)))
		return NULL;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	relation = relation_open(id, AccessShareLock);
	table = palloc(sizeof(OpenTable));
	*table = (OpenTable) {columns, relation, table_beginscan_tid(relation, SnapshotSelf), table_slot_create(relation, NULL),
	table_slot_create(relation, NULL), column_numbers(id, columns->key), column_numbers(id, columns->values)};
	changes->open_tables = lcons(table, changes->open_tables);
	MemoryContextSwitchTo(caller);
	return table;
}

static bool
is_our_version(TupleTableSlot *version)
{
	bool		isnull;

	return TransactionIdIsCurrentTransactionId(DatumGetTransactionId(slot_getsysattr(version, MinTransactionIdAttributeNumber, &isnull)));
}

/* Leaves the version in the table's "noted".  NULL if there is none, or the watch does not mind it. */
static OpenTable *
fetch_noted(const WatchedColumns *columns, ChangedRow *row)
{
	bool		is_insert = row->noted_as == NOTED_AFTER_INSERT;
	OpenTable  *table = is_insert && !columns->minds_existence ? NULL : open_table(columns, row->place.table);

	return table != NULL && table_tuple_tid_valid(table->scan, &row->place.ctid) &&
		table_tuple_fetch_row_version(table->relation, &row->place.ctid, is_insert ? SnapshotSelf : SnapshotAny, table->noted) &&
		(!is_insert || is_our_version(table->noted)) ? table : NULL;
}

/* Leaves it in the table's "latest".  There is none if the row was deleted, or has moved to another partition. */
static bool
fetch_latest(OpenTable *table, const ChangedRow *row)
{
	ItemPointerData ctid = row->place.ctid;

	table_tuple_get_latest_tid(table->scan, &ctid);
	return table_tuple_fetch_row_version(table->relation, &ctid, SnapshotSelf, table->latest);
}

static bool
versions_differ(const OpenTable *table, List *numbers)
{
	for (int i = 0; i < list_length(numbers); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table->relation), list_nth_int(numbers, i) - 1);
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
changed_row_key(const WatchedColumns *columns, int64 index, RowVersion version, Datum *values, bool *isnull)
{
	OpenTable  *table = fetch_noted(columns, &changes->rows[index]);

	if (table == NULL ||
		(version == VERSION_UNDER_NEW_KEY && !(fetch_latest(table, &changes->rows[index]) && versions_differ(table, table->key))))
		return false;
	for (int i = 0; i < list_length(table->key); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table->relation), list_nth_int(table->key, i) - 1);

		values[i] = slot_getattr(version == VERSION_AS_NOTED ? table->noted : table->latest, column->attnum, &isnull[i]);
		if (!isnull[i])
			values[i] = column->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(values[i])) :
				datumCopy(values[i], column->attbyval, column->attlen);
	}
	return true;
}

bool
changed_row_differs(const WatchedColumns *columns, int64 index)
{
	ChangedRow *row = &changes->rows[index];
	OpenTable  *table = fetch_noted(columns, row);

	return table != NULL &&
		(row->noted_as != NOTED_BEFORE_CHANGE || !fetch_latest(table, row) ||
		 (is_our_version(table->latest) && versions_differ(table, table->values)));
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
