/*
 * busy_row.c
 *		Reading and updating the rows that may change with every chunk.
 *
 * While an old snapshot is open, no version of such a row can be removed.  A
 * search by key then visits them all, and so does the check of a unique index,
 * so that each chunk would cost more than the last.  Here the search starts
 * where the row was last seen, and a key that has not changed is not checked.
 * Doing without SQL also spares a small chunk most of its overhead.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "repository/busy_row.h"
#include "repository/store.h"

/* Where the row last used in a table was.  Only hints: what is found there is checked. */
typedef struct LastSeen
{
	Oid			table;
	Oid			index;
	ItemPointerData written;
	ItemPointerData committed;	/* in case that write is rolled back */
} LastSeen;

static const char *const table_names[] = {
	[BUSY_INSTANCE] = "job_instance", [BUSY_STEP] = "step_execution", [BUSY_PARTITION] = "partition_execution"
};
static LastSeen last_seen[lengthof(table_names)];

/* The key is each table's first column, and for a partition also the second. */
static bool
has_key(const BusyRow *row, HeapTuple tuple)
{
	TupleDesc	desc = RelationGetDescr(row->table);
	bool		isnull;

	return DatumGetInt64(heap_getattr(tuple, 1, desc, &isnull)) == row->id &&
		(row->kind != BUSY_PARTITION || DatumGetInt32(heap_getattr(tuple, 2, desc, &isnull)) == row->number);
}

/* Follows the row's versions from a place to the visible one.  NULL if they do not lead there. */
static HeapTuple
follow_versions(const BusyRow *row, ItemPointerData place, Snapshot snapshot)
{
	HeapTupleData tuple = {.t_self = place};
	HeapTuple	found = NULL;
	bool		goes_on = true;
	Buffer		buffer;

	/* Vacuum may have cut off the page. */
	while (goes_on && ItemPointerIsValid(&tuple.t_self) &&
		   ItemPointerGetBlockNumber(&tuple.t_self) < RelationGetNumberOfBlocks(row->table))
	{
		CHECK_FOR_INTERRUPTS();

		/* Old versions are pruned by readers, and we may be the only one. */
		buffer = ReadBuffer(row->table, ItemPointerGetBlockNumber(&tuple.t_self));
		heap_page_prune_opt(row->table, buffer);
		ReleaseBuffer(buffer);
		if (!heap_fetch(row->table, SnapshotAny, &tuple, &buffer, false))
			break;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		goes_on = has_key(row, &tuple);
		if (goes_on && HeapTupleSatisfiesVisibility(&tuple, snapshot, buffer))
			found = heap_copytuple(&tuple);
		goes_on &= found == NULL && !ItemPointerEquals(&tuple.t_self, &tuple.t_data->t_ctid);
		tuple.t_self = tuple.t_data->t_ctid;
		UnlockReleaseBuffer(buffer);
	}
	return found;
}

static HeapTuple
search_by_key(const BusyRow *row, Snapshot snapshot)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple	tuple;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(row->id));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(row->number));
	scan = systable_beginscan(row->table, last_seen[row->kind].index, true, snapshot,
							  row->kind == BUSY_PARTITION ? 2 : 1, keys);
	tuple = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	if (tuple == NULL)
		elog(ERROR, "row " INT64_FORMAT " of \"%s\" does not exist", row->id, table_names[row->kind]);
	return tuple;
}

static HeapTuple
find_version(const BusyRow *row, Snapshot snapshot)
{
	LastSeen   *seen = &last_seen[row->kind];
	HeapTuple	tuple;

	if ((tuple = follow_versions(row, seen->written, snapshot)) == NULL &&
		(tuple = follow_versions(row, seen->committed, snapshot)) == NULL)
		tuple = search_by_key(row, snapshot);
	seen->written = tuple->t_self;
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
		seen->committed = tuple->t_self;
	return tuple;
}

/* Waits for another worker's update, and then takes its version, as UPDATE would. */
static HeapTuple
lock_latest_version(const BusyRow *row, Snapshot snapshot)
{
	TupleTableSlot *slot = table_slot_create(row->table, NULL);
	TM_FailureData failure;
	HeapTuple	tuple;

	if (table_tuple_lock(row->table, &row->tuple->t_self, snapshot, slot, GetCurrentCommandId(true),
						 LockTupleNoKeyExclusive, LockWaitBlock,
						 IsolationUsesXactSnapshot() ? 0 : TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure) != TM_Ok)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access due to concurrent update")));
	tuple = ExecCopySlotHeapTuple(slot);
	ExecDropSingleTupleTableSlot(slot);
	return tuple;
}

static Relation
open_table(BusyTable kind, LOCKMODE mode)
{
	LastSeen   *seen = &last_seen[kind];
	Relation	table = OidIsValid(seen->table) ? try_table_open(seen->table, mode) : NULL;

	/* A client's session may outlive an installation. */
	if (table == NULL)
	{
		Oid			index = store_relation(psprintf("%s_pkey", table_names[kind]));

		*seen = (LastSeen) {store_relation(table_names[kind]), index};
		table = try_table_open(seen->table, mode);
	}
	if (table == NULL)
		report_extension_dropped();
	return table;
}

BusyRow
busy_row_open(BusyTable kind, int64 id, int number, bool for_update)
{
	BusyRow		row = {kind, id, number, open_table(kind, for_update ? RowExclusiveLock : AccessShareLock)};
	Snapshot	snapshot;

	CommandCounterIncrement();

	/* A partition has one writer.  This snapshot takes no predicate locks, which would make its siblings conflict. */
	if (kind == BUSY_PARTITION)
	{
		row.tuple = find_version(&row, SnapshotSelf);
		return row;
	}
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	row.tuple = find_version(&row, snapshot);
	if (for_update)
		row.tuple = lock_latest_version(&row, snapshot);
	UnregisterSnapshot(snapshot);
	return row;
}

static void
insert_index_entries(Relation table, HeapTuple tuple)
{
	EState	   *estate = CreateExecutorState();
	ExprContext *context = GetPerTupleExprContext(estate);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
	ListCell   *cell;

	context->ecxt_scantuple = ExecStoreHeapTuple(tuple, slot, false);
	foreach(cell, RelationGetIndexList(table))
	{
		Relation	index = index_open(lfirst_oid(cell), RowExclusiveLock);
		IndexInfo  *info = BuildIndexInfo(index);
		Datum		values[INDEX_MAX_KEYS];
		bool		isnull[INDEX_MAX_KEYS];

		if (info->ii_ReadyForInserts && ExecQual(ExecPrepareQual(info->ii_Predicate, estate), context))
		{
			FormIndexDatum(info, slot, estate, values, isnull);
			index_insert(index, values, isnull, &tuple->t_self, table, UNIQUE_CHECK_NO, false, info);
		}
		index_close(index, NoLock);
	}
	ExecDropSingleTupleTableSlot(slot);
	FreeExecutorState(estate);
}

void
busy_row_update(BusyRow *row, int count, int *columns, Datum *values)
{
	HeapTuple	tuple = heap_modify_tuple_by_cols(row->tuple, RelationGetDescr(row->table), count, columns, values,
												  palloc0(count * sizeof(bool)));

	update_heap_tuple(row->table, &row->tuple->t_self, tuple);
	if (!HeapTupleIsHeapOnly(tuple))
		insert_index_entries(row->table, tuple);
	last_seen[row->kind].written = tuple->t_self;
	busy_row_close(row);
}

void
busy_row_close(BusyRow *row)
{
	table_close(row->table, NoLock);
}
