/*
 * checkpoint.c
 *		Saving a partition's progress, once for every chunk.
 *
 * This updates the row as a catalog's would be, without SQL.  That spares a
 * small chunk most of its overhead.  And by starting where the row was last
 * seen, it stays as fast when an old snapshot keeps every earlier version.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "repository/checkpoint.h"
#include "repository/store.h"

/* Found once: a worker serves one installation of one version. */
static struct
{
	Oid			table;
	Oid			index;
	AttrNumber	step_id;
	AttrNumber	number;
	AttrNumber	status;
	AttrNumber	checkpoint;
	AttrNumber	ended_at;
	AttrNumber	counters[COUNTER_COUNT];
}			layout;

static void
find_layout(void)
{
	Oid			table = store_relation("partition_execution");

	layout.index = store_relation("partition_execution_pkey");
	layout.step_id = get_attnum(table, "step_execution_id");
	layout.number = get_attnum(table, "number");
	layout.status = get_attnum(table, "status");
	layout.checkpoint = get_attnum(table, "checkpoint");
	layout.ended_at = get_attnum(table, "ended_at");
	for (int i = 0; i < COUNTER_COUNT; i++)
		layout.counters[i] = get_attnum(table, counter_columns[i]);
	layout.table = table;
}

static bool
is_row_of(const Partition *partition, Relation table, HeapTuple row)
{
	TupleDesc	desc = RelationGetDescr(table);
	bool		isnull;

	return DatumGetInt64(heap_getattr(row, layout.step_id, desc, &isnull)) == partition->step_id &&
		DatumGetInt32(heap_getattr(row, layout.number, desc, &isnull)) == partition->number;
}

/* NULL if the row has moved since, or that version was rolled back. */
static HeapTuple
fetch_last_seen(const Partition *partition, Relation table)
{
	HeapTupleData row = {.t_self = partition->row};
	HeapTuple	copy = NULL;
	Buffer		buffer;

	/* Vacuum may have cut off the page of a version that was rolled back. */
	if (partition->row_file != RelationGetRelFileNumber(table) || !partition->row_is_committed)
		return NULL;

	/* Old versions are pruned by readers, and we may be the only one. */
	buffer = ReadBuffer(table, ItemPointerGetBlockNumber(&row.t_self));
	heap_page_prune_opt(table, buffer);
	ReleaseBuffer(buffer);

	if (heap_fetch(table, SnapshotSelf, &row, &buffer, false))
	{
		if (is_row_of(partition, table, &row))
			copy = heap_copytuple(&row);
		ReleaseBuffer(buffer);
	}
	return copy;
}

static HeapTuple
fetch_by_key(const Partition *partition, Relation table)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple	row;

	ScanKeyInit(&keys[0], layout.step_id, BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(partition->step_id));
	ScanKeyInit(&keys[1], layout.number, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(partition->number));
	scan = systable_beginscan(table, layout.index, true, SnapshotSelf, lengthof(keys), keys);
	row = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	if (row == NULL)
		elog(ERROR, "partition %d of step execution " INT64_FORMAT " has no row",
			 partition->number, partition->step_id);
	return row;
}

void
checkpoint_save(Partition *partition, const Counters *counters, Jsonb *checkpoint, bool completes)
{
	Relation	table;
	HeapTuple	old_row;
	HeapTuple	row;
	int			columns[COUNTER_COUNT + 3];
	Datum		values[COUNTER_COUNT + 3];
	bool		isnull[COUNTER_COUNT + 3] = {0};
	int			count = 0;

	if (!OidIsValid(layout.table))
		find_layout();
	if ((table = try_table_open(layout.table, RowExclusiveLock)) == NULL)
		report_extension_dropped();

	for (; count < COUNTER_COUNT; count++)
	{
		columns[count] = layout.counters[count];
		values[count] = Int64GetDatum(counters->n[count]);
	}
	if (checkpoint != NULL)
	{
		columns[count] = layout.checkpoint;
		values[count++] = JsonbPGetDatum(checkpoint);
	}
	if (completes)
	{
		columns[count] = layout.status;
		values[count++] = CStringGetTextDatum(status_name(STRIDE_COMPLETED));
		columns[count] = layout.ended_at;
		values[count++] = TimestampTzGetDatum(GetCurrentTimestamp());
	}

	if ((old_row = fetch_last_seen(partition, table)) == NULL)
		old_row = fetch_by_key(partition, table);
	row = heap_modify_tuple_by_cols(old_row, RelationGetDescr(table), count, columns, values, isnull);
	CommandCounterIncrement();
	CatalogTupleUpdate(table, &old_row->t_self, row);

	partition->row = row->t_self;
	partition->row_file = RelationGetRelFileNumber(table);
	partition->row_is_committed = false;
	table_close(table, NoLock);
}
