/*
 * shrink.c
 *		Giving back the space that an old snapshot made our tables take.
 *
 * Under such a snapshot each chunk leaves a version of a busy row behind.
 * Autovacuum removes them once it has ended, but can only cut empty pages off
 * the end of a table, and that is where the row's last version lies.  So we move
 * such rows to the front by ordinary updates, and vacuum again.  VACUUM FULL
 * would keep every job and view waiting while it read the whole table.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/transaction.h"
#include "compat.h"
#include "repository/shrink.h"
#include "repository/store.h"

#define MIN_SPARE_PAGES		128
#define SAMPLED_PAGES		32

/* A launch may wait for a row that we have moved, so the transaction must be short. */
#define MAX_UPDATES			2000

/* Vacuum does not truncate for fewer pages than these, or than this part of the table. */
#define TRUNCATE_PAGES		1000
#define TRUNCATE_FRACTION	16

/* The rows of a running instance are left alone, since its workers expect no other writer. */
#define UPDATE_ON_PAGE(table, instance) \
	"WITH updated AS (" \
	"  UPDATE stride." table " SET job_id = job_id WHERE ctid = ANY (ARRAY(" \
	"    SELECT ctid FROM stride." table " r" \
	"    WHERE ctid > format('(%s,0)', $1)::tid AND ctid < format('(%s,0)', $1 + 1)::tid AND NOT EXISTS (" \
	"      SELECT FROM stride.job_execution WHERE instance_id = " instance " AND ended_at IS NULL OFFSET 0)" \
	"    FOR NO KEY UPDATE SKIP LOCKED))" \
	"  RETURNING ctid) " \
	"SELECT count(*), (max(ctid)::text::point)[0]::bigint AS last_page FROM updated"

typedef struct ShrunkTable
{
	const char *name;
	const char *update_on_page;
} ShrunkTable;

static const ShrunkTable tables[] = {
	{"job_instance", UPDATE_ON_PAGE("job_instance", "r.id")},
	{"step_execution", UPDATE_ON_PAGE("step_execution", "r.instance_id")},
	{"partition_execution",
	UPDATE_ON_PAGE("partition_execution", "(SELECT instance_id FROM stride.step_execution WHERE id = r.step_execution_id)")}
};

/* Is it more than twice the size that its rows need?  The free space map knows once a vacuum has been there. */
static bool
is_mostly_empty(Relation table)
{
	double		pages = RelationGetNumberOfBlocks(table);
	double		page_capacity = RelationGetTargetPageUsage(table, HEAP_DEFAULT_FILLFACTOR);
	double		needed = 0;

	if (pages <= MIN_SPARE_PAGES)
		return false;
	for (int i = 0; i < SAMPLED_PAGES; i++)
	{
		Size		used = BLCKSZ - GetRecordedFreeSpace(table, (BlockNumber) (pages * (i + 0.5) / SAMPLED_PAGES));

		needed += Min((double) used / page_capacity, 1) * pages / SAMPLED_PAGES;
	}
	return pages > 2 * needed + MIN_SPARE_PAGES;
}

/* Vacuum would try for five seconds to have the table to itself. */
static bool
is_in_use(Oid table)
{
	LOCKTAG		tag;
	int			holders;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	GetLockConflicts(&tag, AccessExclusiveLock, &holders);
	return holders > 0;
}

/* NULL unless there is much to gain, and nothing in the way. */
static Relation
open_to_shrink(const char *name, LOCKMODE mode)
{
	Oid			id = store_relation(name);
	Relation	table;

	if (!ConditionalLockRelationOid(id, mode) || (table = try_table_open(id, NoLock)) == NULL)
		return NULL;
	if (is_mostly_empty(table) && vacuum_may_truncate(table) && !is_in_use(id))
		return table;
	table_close(table, NoLock);
	return NULL;
}

/* A scan, to be read backwards, of the versions that some snapshot may still see. */
typedef struct TailScan
{
	SnapshotData snapshot;
	TableScanDesc scan;
} TailScan;

static void
tail_scan_begin(TailScan *tail, Relation table)
{
	InitNonVacuumableSnapshot(tail->snapshot, GlobalVisTestFor(table));
	tail->scan = table_beginscan_strat(table, &tail->snapshot, 0, NULL, true, false);
}

/* The last page before "end" that has such a version; 0 also if there is none. */
static BlockNumber
tail_scan_next(TailScan *tail, BlockNumber end)
{
	HeapTuple	tuple;

	while ((tuple = heap_getnext(tail->scan, BackwardScanDirection)) != NULL)
		if (ItemPointerGetBlockNumber(&tuple->t_self) < end)
			return ItemPointerGetBlockNumber(&tuple->t_self);
	return 0;
}

/* An update leaves its page only when that is full, so it is repeated.  Returns whether rows went to earlier pages. */
static bool
move_rows_off_page(const ShrunkTable *table, BlockNumber page, int64 *updates)
{
	int64		landed = page;

	while (landed == page)
	{
		Rows	   *updated = STORE(table->update_on_page, ARG_INT(page));

		if (row_int(updated, 0, "count") == 0)
			return false;
		*updates += row_int(updated, 0, "count");
		landed = row_int(updated, 0, "last_page");
	}
	return landed < page;
}

static void
move_rows_forward(const ShrunkTable *table, Relation relation)
{
	BlockNumber page = InvalidBlockNumber;
	int64		updates = 0;
	TailScan	tail;

	/* The search for room then begins at the first page. */
	FreeSpaceMapVacuum(relation);
	RelationSetTargetBlock(relation, InvalidBlockNumber);

	tail_scan_begin(&tail, relation);
	do
		page = tail_scan_next(&tail, page);
	while (page > 0 && move_rows_off_page(table, page, &updates) && updates < MAX_UPDATES);
	table_endscan(tail.scan);
}

/* The command VACUUM is only for the table's owner, which a job's role is not. */
static void
cut_off_empty_pages(Relation table)
{
	BlockNumber pages = RelationGetNumberOfBlocks(table);
	BlockNumber empty;
	TailScan	tail;

	/* A page is not empty until the indexes have no entries for it, however few they are. */
	VacuumParams params = {
		.options = VACOPT_VACUUM, .index_cleanup = VACOPTVALUE_ENABLED, .truncate = VACOPTVALUE_ENABLED,
		.freeze_min_age = -1, .freeze_table_age = -1, .multixact_freeze_min_age = -1, .multixact_freeze_table_age = -1,
		.log_min_duration = -1, .nworkers = -1
	};

	tail_scan_begin(&tail, table);
	empty = pages - Min(tail_scan_next(&tail, InvalidBlockNumber) + 1, pages);
	table_endscan(tail.scan);
	if (empty >= Min(TRUNCATE_PAGES, pages / TRUNCATE_FRACTION))
		table_relation_vacuum(table, &params, GetAccessStrategy(BAS_VACUUM));
}

static void
begin(void)
{
	bookkeeping_begin();
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit(void)
{
	PopActiveSnapshot();
	bookkeeping_commit(COMMIT_ASYNC);
}

void
shrink_busy_tables(void)
{
	begin();
	for (size_t i = 0; i < lengthof(tables); i++)
	{
		Relation	relation = open_to_shrink(tables[i].name, RowExclusiveLock);

		if (relation == NULL)
			continue;
		move_rows_forward(&tables[i], relation);
		table_close(relation, NoLock);
		commit();

		/* If a snapshot still sees the rows where they were, this falls to the next job. */
		begin();
		if ((relation = open_to_shrink(tables[i].name, ShareUpdateExclusiveLock)) != NULL)
		{
			cut_off_empty_pages(relation);
			table_close(relation, NoLock);
		}
		commit();
		begin();
	}
	commit();
}
