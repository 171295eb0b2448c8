/*
 * checkpoint.c
 *		Saving a partition's progress, once for every chunk.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "repository/busy_row.h"
#include "repository/partitions.h"

/* Found once: a worker serves one installation of one version. */
static struct
{
	AttrNumber	status;
	AttrNumber	checkpoint;
	AttrNumber	ended_at;
	AttrNumber	counters[COUNTER_COUNT];
}			layout;

static void
find_layout(Oid table)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		layout.counters[i] = get_attnum(table, counter_columns[i]);
	layout.checkpoint = get_attnum(table, "checkpoint");
	layout.ended_at = get_attnum(table, "ended_at");
	layout.status = get_attnum(table, "status");
}

void
checkpoint_save(Partition *partition, const Counters *counters, Jsonb *checkpoint, bool completes)
{
	BusyRow		row = busy_row_open(BUSY_PARTITION, partition->step_id, partition->number, true);
	int			columns[COUNTER_COUNT + 3];
	Datum		values[COUNTER_COUNT + 3];
	int			count = 0;

	if (layout.status == InvalidAttrNumber)
		find_layout(RelationGetRelid(row.table));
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
	busy_row_update(&row, count, columns, values);
}
