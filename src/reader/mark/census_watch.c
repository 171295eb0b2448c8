/*
 * census_watch.c
 *		Making sure that a census has no row that a chunk failed to find.
 *
 * A row can be deleted, or given another key, between the last pass and the chunk
 * that would have read it.  If it came back before the next pass, the census would
 * take it for read.  So before a chunk commits, it compares the pages that have
 * changed with the census.  That takes no lock.
 *
 * Only if an unread row is no longer as it was does the chunk run a pass, which
 * forgets the rows that are gone.  One may be back by then.  The chunk's snapshot has
 * kept the versions that show that, and its key is stored as a late one.
 */
#include "postgres.h"

#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/fixed_work.h"
#include "base/json.h"
#include "base/transaction.h"
#include "base/values.h"
#include "compat.h"
#include "reader/mark/census.h"
#include "reader/mark/census_blocks.h"
#include "reader/mark/census_watch.h"
#include "reader/mark/row_balance.h"

typedef struct Comparison
{
	const RisingKey *key;
	const ChunkRead *read;
	CensusCursor *cursor;
	bool		lacks_row;
} Comparison;

static Census *
find_census(const RisingKey *key, const ItemEnvironment *environment)
{
	return census_find(environment->job_id, environment->step_name, rising_key_name(key));
}

/* A pass is known by where it began in the WAL. */
static int64
pass_of(const CensusState *state)
{
	return state->start.horizon != NULL ? (int64) state->start.horizon->lsn : 0;
}

static Jsonb *
make_watch(const CensusState *state, ListingStart start)
{
	return start.horizon != NULL ? json_with_int(listing_start_store(start), "pass", pass_of(state)) : NULL;
}

static Jsonb *
watch_from_last_pass(const RisingKey *key, const Census *census)
{
	CensusState state = census != NULL ? census_state(key, census) : (CensusState) {0};

	return make_watch(&state, state.start);
}

/* Another pass may have recorded a row that left before the watch last looked. */
static ListingStart
start_of(Jsonb *watch, const CensusState *state)
{
	ListingStart start = listing_start_load(state->start.horizon != NULL ? watch : NULL);

	if (start.horizon == NULL || json_int(watch, "pass", 0) == pass_of(state))
		return start;
	return listing_start_merge(start, state->start);
}

/* A partition that was attached after the read counts as new, though the census may know it from before. */
static Jsonb *
files_of_read(const CensusState *state, const ChunkRead *read)
{
	JsonBuilder files;

	json_begin(&files);
	for (int i = 0; i < list_length(read->members); i++)
	{
		const char *name = psprintf("%u", list_nth_oid(read->members, i));

		json_put_text(&files, name, json_text(state->files, name));
	}
	return json_finish(&files);
}

Jsonb *
census_watch_begin(const RisingKey *key, const ItemEnvironment *environment)
{
	return watch_from_last_pass(key, find_census(key, environment));
}

static Census *
lock_census(const RisingKey *key, const ItemEnvironment *environment)
{
	censuses_lock(environment->job_id, environment->step_name);
	return find_census(key, environment);
}

Jsonb *
census_watch_renew(const RisingKey *key, const ItemEnvironment *environment)
{
	Census	   *census = lock_census(key, environment);

	if (census != NULL)
		census_update(key, census);
	return watch_from_last_pass(key, census);
}

/* A chunk can end among the rows that have one value, if the key has more columns. */
static bool
has_unread_place(const Comparison *comparison, const PageEntries *entries)
{
	const RisingKey *key = comparison->key;
	const ChunkRead *read = comparison->read;
	Datum		after;
	Datum		last;

	if (entries->count == 0 || !key_is_place(key))
		return entries->count > 0;
	after = read->after != NULL ? value_from_text(read->after, key->type, -1) : 0;
	last = value_from_text(read->last, key->type, -1);
	for (int i = 0; i < entries->count; i++)
	{
		Datum		value = key_at_place(key, entries->items[i].place);
		int			order = read->after != NULL ? rising_key_compare(key, value, after) : 1;

		if ((order > 0 || (order == 0 && key->keyed->keyset->count > 1)) && rising_key_compare(key, value, last) <= 0)
			return true;
	}
	return false;
}

static void
compare_page(BlockNumber page, PageEntries *unchanged, void *arg)
{
	Comparison *comparison = arg;
	PageEntries recorded;

	if (comparison->lacks_row)
		return;
	census_cursor_read(comparison->cursor, page, &recorded);
	page_entries_drop_common(&recorded, unchanged);
	comparison->lacks_row = has_unread_place(comparison, &recorded);
}

/* If another pass commits meanwhile, some of the blocks that we read are from before it, and some from after. */
static bool
may_lack_row(RowListing *listing, const Census *census, const ItemEnvironment *environment, const ChunkRead *read)
{
	Comparison	comparison = {listing->key, read};
	const Census *latest;

	foreach_ptr(ChangedHeap, heap, listing->heaps)
	{
		if (heap->changed == NULL || comparison.lacks_row)
			continue;
		comparison.cursor = census_cursor_open(census, RelationGetRelid(heap->relation));
		row_listing_read(listing, heap, ROWS_UNCHANGED, compare_page, &comparison);
		census_cursor_close(comparison.cursor);
	}
	if (comparison.cursor == NULL || comparison.lacks_row)
		return comparison.lacks_row;
	latest = find_census(listing->key, environment);
	return latest == NULL || !json_equal(latest->state, census->state);
}

static void
gain_page(BlockNumber page, PageEntries *entries, void *balance)
{
	row_balance_gain(balance, entries);
}

static void
lose_page(BlockNumber page, PageEntries *entries, void *balance)
{
	row_balance_lose(balance, entries);
}

/* A transaction that only updates a row replaces one version with its key for each that it writes. */
static void
store_arrivals(RowListing *listing, const Census *census, const ChunkRead *read)
{
	RowBalance *balance = row_balance_begin(listing->key, read->through);

	listing->earlier = GetActiveSnapshot();
	foreach_ptr(ChangedHeap, heap, listing->heaps)
	{
		row_listing_read(listing, heap, ROWS_WRITTEN, gain_page, balance);
		if (heap->history == HEAP_IS_NEW && !list_member_oid(read->members, RelationGetRelid(heap->relation)))
			row_listing_read(listing, heap, ROWS_EARLIER, gain_page, balance);
	}
	foreach_ptr(ChangedHeap, heap, row_balance_has_gains(balance) ? listing->heaps : NIL)
		row_listing_read(listing, heap, ROWS_REPLACED, lose_page, balance);
	row_balance_end(balance, census, read->mark_id);
	(void) row_listing_end(listing);
}

/* No smaller chunk would be quicker at it, so it has no limit of time.  Returns how much of that was left, or 0. */
static int64
begin_untimed_work(void)
{
	fixed_work_begin();
	return transaction_suspend_timeout();
}

static void
end_untimed_work(int64 left_us)
{
	fixed_work_end();
	transaction_resume_timeout(left_us);
}

/* The pass comes first, since it leaves the rows that come back after it to the next. */
Jsonb *
census_watch_chunk(const RisingKey *key, const ItemEnvironment *environment, Jsonb *watch, const ChunkRead *read)
{
	Census	   *census = find_census(key, environment);
	CensusState state;
	ListingStart start;
	ListingStart next_start;
	RowListing *listing;
	bool		needs_pass;
	int64		left_us;

	if (census == NULL)
		return NULL;
	state = census_state(key, census);
	start = start_of(watch, &state);
	left_us = begin_untimed_work();
	listing = row_listing_begin(key, state.naming, files_of_read(&state, read), start);
	listing->earlier = GetActiveSnapshot();

	/* What the chunk has written since its read is left to the next. */
	listing->snapshot->curcid = read->command;
	needs_pass = !census_has_same_heaps(&state, listing->heaps) || may_lack_row(listing, census, environment, read);
	next_start = row_listing_end(listing);
	end_untimed_work(left_us);
	if (!needs_pass)
		return make_watch(&state, next_start);

	if ((census = lock_census(key, environment)) == NULL)
		return NULL;
	left_us = begin_untimed_work();
	census_update(key, census);
	store_arrivals(row_listing_begin(key, row_naming_of(key), files_of_read(&state, read), start), census, read);
	end_untimed_work(left_us);
	return watch_from_last_pass(key, census);
}
