/*
 * passes.c
 *		Updating a table in passes over each page.
 *
 * An update of every row of a full page moves them all to new pages, and
 * inserts each into every index.  If one row in sixteen is changed at a time,
 * and the page is pruned in between, the new versions fit where the old ones
 * were.  They are then heap-only, unless an indexed column has changed.
 *
 * A page can be pruned only once no snapshot sees the old versions.  So while a
 * window of pages waits for that, the worker goes on with other windows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "storage/itemptr.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "repository/store.h"
#include "rows/passes.h"
#include "rows/table_keys.h"

#define MIN_WINDOW_PAGES	64
#define MAX_WINDOW_PAGES	2048

/* With waits this long, time matters more than the last bit of space, so each turn has two passes. */
#define SLOW_HORIZON_MS		250

/* A snapshot that has lasted this long is not waited for. */
#define STUCK_HORIZON_MS	1500

/* "SET position = position - 1" keeps a unique column unique only in the order of the rows. */
bool
passes_pay(Oid table, List *assigned_columns)
{
	return table_pages(table) >= SMALL_TABLE_PAGES && !columns_must_differ(table, assigned_columns);
}

int
pages_per_window(void)
{
	return Max(Min(NBuffers / 16, MAX_WINDOW_PAGES), MIN_WINDOW_PAGES);
}

int *
sort_into_passes(const Chunk *window, int place_column, int *ends)
{
	uint8	   *passes = palloc(window->count);
	int		   *order = palloc(window->count * sizeof(int));
	BlockNumber page = InvalidBlockNumber;
	int			pass = 0;

	memset(ends, 0, PASSES_PER_WINDOW * sizeof(int));
	for (int i = 0; i < window->count; i++)
	{
		BlockNumber previous = page;

		page = ItemPointerGetBlockNumber((ItemPointer) DatumGetPointer(window->items[i].values[place_column]));
		pass = page == previous ? (pass + 1) % PASSES_PER_WINDOW : 0;
		passes[i] = (uint8) pass;
		ends[pass]++;
	}

	/* Each count becomes the start of its pass, and then grows into its end. */
	for (int i = 0, start = 0; i < PASSES_PER_WINDOW; i++)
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
	Relation	any_table = relation_open(store_relation("materialized_block"), AccessShareLock);
	TransactionId horizon = GetOldestNonRemovableTransactionId(any_table);

	relation_close(any_table, AccessShareLock);
	return horizon;
}

int
choose_window(PassSchedule *schedule, bool can_open_another)
{
	TransactionId horizon = schedule->count > 0 ? current_horizon() : InvalidTransactionId;
	TimestampTz longest_since = DT_NOEND;

	for (int i = 0; i < schedule->count; i++)
	{
		OpenWindow *window = &schedule->windows[i];

		if (!TransactionIdIsValid(window->last_pass))
			return i;
		if (TransactionIdPrecedes(window->last_pass, horizon))
		{
			schedule->horizon_is_stuck = false;
			return i;
		}
		longest_since = Min(longest_since, window->passed_at);
	}
	if (can_open_another && schedule->count < MAX_OPEN_WINDOWS && !schedule->horizon_is_stuck)
		return OPEN_NEXT_WINDOW;
	if (schedule->count == 0)
		return OPEN_NEXT_WINDOW;

	schedule->horizon_is_slow |= TimestampDifferenceExceeds(longest_since, GetCurrentTimestamp(), SLOW_HORIZON_MS);
	schedule->horizon_is_stuck |= TimestampDifferenceExceeds(longest_since, GetCurrentTimestamp(), STUCK_HORIZON_MS);
	return schedule->horizon_is_stuck ? 0 : WAIT_FOR_HORIZON;
}

void
note_window_progress(PassSchedule *schedule, int window, int64 next_row, TransactionId ended_pass)
{
	OpenWindow *open = &schedule->windows[window];

	if (window == schedule->count)
		schedule->windows[schedule->count++] = (OpenWindow) {0};
	open->next_row = next_row;
	open->last_pass = InvalidTransactionId;
	if (!TransactionIdIsValid(ended_pass))
		return;
	open->is_mid_turn = schedule->horizon_is_slow && !open->is_mid_turn;
	if (!open->is_mid_turn)
		open->last_pass = ended_pass;
	open->passed_at = GetCurrentTimestamp();
}

void
close_window(PassSchedule *schedule, int window)
{
	if (window < schedule->count)
		memmove(&schedule->windows[window], &schedule->windows[window + 1],
				(--schedule->count - window) * sizeof(OpenWindow));
}
