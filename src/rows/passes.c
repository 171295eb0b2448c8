/*
 * passes.c
 *		Updating a table in passes over each page.
 *
 * An update of every row of a full page moves them all to new pages, and
 * inserts each into every index.  If a few rows are changed at a time, and the
 * page is pruned in between, the new versions fit where the old ones were.  They
 * are then heap-only, unless an indexed column has changed.  Only the rows of
 * the first pass must leave a full page.
 *
 * A page can be pruned only once no snapshot sees the old versions.  So while a
 * window of pages waits for that, the worker goes on with other windows.  If all
 * have long been waiting, it takes a further pass in one.  Those rows leave their
 * pages, which then have room for one more pass at a time.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "pg_stride.h"
#include "rows/passes.h"
#include "rows/table_keys.h"

/* Each update uses up some of the room, if only for a line pointer, so a pass is smaller than the one before. */
#define PASS_RATIO			0.92

#define SAMPLED_PAGES		32

#define MIN_WINDOWS			4
#define MIN_WINDOW_PAGES	64
#define MAX_WINDOW_PAGES	2048

/* With waits this long, time matters more than the last bit of space, up to so many passes at a time. */
#define SLOW_HORIZON_MS		250
#define MAX_ROOM			3

/* A snapshot that has lasted this long is not waited for. */
#define STUCK_HORIZON_MS	1500

/* The share of some rows that the first of this many passes takes. */
static double
first_share(int passes)
{
	return (1 - PASS_RATIO) / (1 - pow(PASS_RATIO, passes));
}

static double
free_share_of_page(Relation heap, BlockNumber block)
{
	Buffer		buffer = ReadBuffer(heap, block);
	Size		bytes;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	bytes = PageGetHeapFreeSpace(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	return (double) bytes / BLCKSZ;
}

/* The least that is free on any of some pages from all over the table. */
static double
sample_free_share(Oid table, double pages)
{
	double		interval = pages / SAMPLED_PAGES;
	double		next = interval / 2;
	double		least = 1;
	ListCell   *cell;

	foreach(cell, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation	member = relation_open(lfirst_oid(cell), NoLock);
		BlockNumber blocks = member->rd_tableam == GetHeapamTableAmRoutine() ? RelationGetNumberOfBlocks(member) : 0;

		while (next < blocks)
		{
			least = Min(least, free_share_of_page(member, (BlockNumber) next));
			next += interval;
		}
		next -= blocks;
		relation_close(member, NoLock);
	}
	return least;
}

/* "SET position = position - 1" keeps a unique column unique only in the order of the rows. */
int
count_passes(Oid table, List *assigned_columns)
{
	double		pages = table_pages(table);
	double		free_share;
	int			passes = 1;

	if (pages < SMALL_TABLE_PAGES || columns_must_differ(table, assigned_columns))
		return 1;
	free_share = sample_free_share(table, pages);
	while (passes < MAX_PASSES && first_share(passes) * (1 - free_share) > free_share)
		passes++;
	return passes;
}

/* A window stays cached while it is worked on.  It has one worker, so even a small table has several. */
PassPlan
plan_passes(Oid table, int count, int place_column, int workers)
{
	double		share = table_pages(table) / Max(2 * workers, MIN_WINDOWS);
	int			cached = Max(Min(NBuffers / 16, MAX_WINDOW_PAGES), MIN_WINDOW_PAGES);

	return (PassPlan) {count, place_column, (int) Min(share + 1, cached)};
}

static BlockNumber
page_of(const Chunk *window, int row, PassPlan plan)
{
	return page_of_entry(plan, window->items[row].values, window->items[row].isnull);
}

int *
sort_into_passes(const Chunk *window, PassPlan plan, int *ends)
{
	uint8	   *passes = palloc(window->count);
	int		   *order = palloc(window->count * sizeof(int));
	double		share_of_rest[MAX_PASSES] = {0};

	for (int pass = 0; pass < plan.count; pass++)
	{
		share_of_rest[pass] = first_share(plan.count - pass);
		ends[pass] = 0;
	}
	for (int row = 0, page_end = 0; row < window->count;)
	{
		while (page_end < window->count &&
			   page_of(window, page_end, plan) == page_of(window, row, plan))
			page_end++;
		for (int pass = 0; row < page_end; pass++)
		{
			int			rest = page_end - row;
			int			rows = rest <= plan.count - pass ? 1 : (int) rint(rest * share_of_rest[pass]);

			memset(&passes[row], pass, rows);
			ends[pass] += rows;
			row += rows;
		}
	}

	/* Each count becomes the start of its pass, and then grows into its end. */
	for (int i = 0, start = 0; i < plan.count; i++)
	{
		int			count = ends[i];

		ends[i] = start;
		start += count;
	}
	for (int i = 0; i < window->count; i++)
		order[ends[passes[i]]++] = i;
	return order;
}

/* All ordinary tables of a database have the same horizon.  Asking also renews the one that pruning goes by. */
static TransactionId
current_horizon(void)
{
	Relation	any_table = relation_openrv(makeRangeVar(STRIDE_SCHEMA, "materialized_block", -1), AccessShareLock);
	TransactionId horizon = GetOldestNonRemovableTransactionId(any_table);

	relation_close(any_table, AccessShareLock);
	return horizon;
}

static bool
has_room(PassSchedule *schedule, OpenWindow *window, TransactionId horizon)
{
	while (window->unpruned_count > 0 && TransactionIdPrecedes(window->unpruned[0], horizon))
	{
		memmove(window->unpruned, window->unpruned + 1, --window->unpruned_count * sizeof(TransactionId));
		schedule->horizon_moved_at = GetCurrentTimestamp();
		schedule->horizon_is_stuck = false;
	}
	return window->is_mid_pass || window->unpruned_count < window->room;
}

int
choose_window(PassSchedule *schedule, bool can_open_another)
{
	TransactionId horizon = schedule->count > 0 ? current_horizon() : InvalidTransactionId;
	TimestampTz now = GetCurrentTimestamp();
	int			tightest = 0;

	for (int i = 0; i < schedule->count; i++)
	{
		if (has_room(schedule, &schedule->windows[i], horizon))
			return i;
		if (schedule->windows[i].room < schedule->windows[tightest].room)
			tightest = i;
	}
	if (schedule->count == 0 || (can_open_another && schedule->count < MAX_OPEN_WINDOWS && !schedule->horizon_is_stuck))
		return OPEN_NEXT_WINDOW;

	schedule->horizon_is_slow |= TimestampDifferenceExceeds(schedule->horizon_moved_at, now, SLOW_HORIZON_MS);
	schedule->horizon_is_stuck |= TimestampDifferenceExceeds(schedule->horizon_moved_at, now, STUCK_HORIZON_MS);
	if (schedule->horizon_is_stuck)
		return 0;
	return schedule->horizon_is_slow && schedule->windows[tightest].room < MAX_ROOM ? tightest : WAIT_FOR_HORIZON;
}

void
note_window_progress(PassSchedule *schedule, int window, int64 next_row, TransactionId ended_pass)
{
	OpenWindow *open = &schedule->windows[window];

	if (window == schedule->count)
		schedule->windows[schedule->count++] = (OpenWindow) {0};
	open->next_row = next_row;
	open->is_mid_pass = !TransactionIdIsValid(ended_pass);
	if (open->is_mid_pass)
		return;
	open->unpruned[open->unpruned_count++] = ended_pass;
	open->room = Max(open->room, open->unpruned_count);
	if (schedule->horizon_moved_at == 0)
		schedule->horizon_moved_at = GetCurrentTimestamp();
}

void
close_window(PassSchedule *schedule, int window)
{
	if (window < schedule->count)
		memmove(&schedule->windows[window], &schedule->windows[window + 1],
				(--schedule->count - window) * sizeof(OpenWindow));
}
