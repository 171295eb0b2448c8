/*
 * census.c
 *		Finding the rows behind a mark that were not there when it passed.
 *
 * Once a row has been updated and vacuumed, or dumped, nothing in the table says
 * when it was inserted.  So a census records the rows that the table has when their
 * key is sealed, by that key and their primary key.  It is brought up to date from
 * the changed pages, and a row that is first seen with a sealed key is late.
 *
 * It covers the whole table, since a row may come to meet a reader's conditions,
 * and so all the marks of a step share it.  The keys of late rows are kept until
 * each mark has asked its reader for them.
 *
 * Two kinds of changed row may or may not be new.  In a table without a primary
 * key, it is one whose key is known.  In a partitioned table, it is the twin of a
 * known row, since a move to another partition changes the primary key.  For both,
 * a recount lists all the rows that have that key now.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/json.h"
#include "base/values.h"
#include "reader/mark/census.h"
#include "reader/mark/census_rows.h"
#include "reader/mark/key_probes.h"
#include "reader/mark/stray_check.h"

/* So few entries for rows that are gone are not worth a pass over the table. */
#define TOLERATED_STALE_ENTRIES 10000

/* A page with a key far ahead is noted again whenever that row changes.  Recalling all pages merges those notes. */
#define RECALL_ALL_INTERVAL_US USECS_PER_DAY

typedef struct Pass
{
	Census	   *census;
	RowListing	listing;
	const char *next_sealed;
	bool		finds_late_rows;
	TimestampTz recalled_all_at;
	PlaceRanges doubtful;		/* the places to recount */

	CensusRows *rows;
	List	   *late_keys;		/* that are yet to be stored */
	MemoryContext late_context;
} Pass;

static bool
is_sealed(const Pass *pass, int bit)
{
	return pass->finds_late_rows && rising_key_compare(pass->listing.key, census_rows_key(pass->rows, bit), pass->listing.sealed) <= 0;
}

static void
store_late_keys(Pass *pass)
{
	MemoryContext caller = MemoryContextSwitchTo(pass->late_context);

	if (pass->late_keys != NIL)
		late_keys_add(pass->census, pass->late_keys);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pass->late_context);
	pass->late_keys = NIL;
}

/* The keys of an entry rise with its bits. */
static void
note_if_late(Pass *pass, uint64 bits)
{
	for (; bits != 0 && is_sealed(pass, pg_rightmost_one_pos64(bits)); bits &= bits - 1)
	{
		MemoryContext caller = MemoryContextSwitchTo(pass->late_context);

		pass->late_keys = lappend(pass->late_keys, value_to_text(census_rows_key(pass->rows, pg_rightmost_one_pos64(bits)),
																 pass->listing.key->type));
		MemoryContextSwitchTo(caller);
		if (list_length(pass->late_keys) == KEYS_PER_PROBE)
			store_late_keys(pass);
	}
}

static void
merge_rows(Pass *pass)
{
	bool		lists_only_changes = pass->listing.scope == LIST_CHANGES;
	CensusCursor *cursor = census_cursor_open(pass->census, &pass->listing.places);
	CensusPosition previous = FIRST_CENSUS_POSITION;
	bool		previous_is_new_twin = false;
	CensusEntry entry;

	pass->rows = census_rows_list(&pass->listing);
	while (census_rows_next(pass->rows, &entry))
	{
		uint64		unknown = entry.bits & ~census_cursor_seek(cursor, entry.position);
		bool		is_new_twin = unknown != 0 && census_cursor_has_twin(cursor);

		if (lists_only_changes && (is_new_twin || (census_rows_are_counted(pass->rows) && unknown != entry.bits)))
			place_ranges_add(&pass->doubtful, (PlaceRange) {entry.position.place, entry.position.place});
		if (lists_only_changes && is_new_twin)
			continue;
		if ((is_new_twin || previous_is_new_twin) && census_are_twins(previous, entry.position))
			note_if_late(pass, entry.bits);
		else if (!is_new_twin)
			note_if_late(pass, unknown);
		census_cursor_add(cursor, entry.bits);
		previous = entry.position;
		previous_is_new_twin = is_new_twin;
	}
	census_cursor_close(cursor);
	census_rows_end(pass->rows);
	store_late_keys(pass);
}

static void
take_changes(Pass *pass)
{
	RowListing *listing = &pass->listing;
	bool		recalls_all = GetCurrentTimestamp() - pass->recalled_all_at > RECALL_ALL_INTERVAL_US;

	if (recalls_all || rising_key_is_below(listing->key, pass->census->sealed, pass->next_sealed))
		row_listing_recall(listing, recalls_all);
	if (recalls_all)
		pass->recalled_all_at = GetCurrentTimestamp();
	merge_rows(pass);
	if (pass->doubtful.count == 0)
		return;
	listing->scope = LIST_PLACES;
	listing->places = pass->doubtful;
	census_rows_locate(listing);
	merge_rows(pass);
}

static void
take_all_rows(Pass *pass)
{
	pass->listing.scope = LIST_ALL;
	pass->listing.places = (PlaceRanges) {0};
	place_ranges_add(&pass->listing.places, ALL_PLACES);
	(void) unsealed_pages_take(pass->census, NULL, NULL);
	pass->recalled_all_at = GetCurrentTimestamp();
	merge_rows(pass);
	pass->census->live_entries = pass->census->entries;
}

static Jsonb *
make_state(const Pass *pass, XLogRecPtr wal_start)
{
	const RowListing *listing = &pass->listing;
	JsonBuilder state;

	json_begin(&state);
	json_put_child(&state, "naming", row_naming_store(listing->naming));
	json_put_text(&state, "location", row_naming_locate(listing->key, listing->naming));
	json_put_child(&state, "files", changed_heaps_files(listing->heaps));
	json_put_child(&state, "horizon", horizon_store(listing->before));
	json_put_child(&state, "seen", horizon_store(horizon_of_snapshot(listing->snapshot, listing->after)));
	json_put_int(&state, "recalled_all_at", pass->recalled_all_at);
	json_put_int(&state, "wal_start", (int64) wal_start);
	return json_finish(&state);
}

/* Lists all rows if "state" is NULL or does not fit the table.  Returns how many the table has, by its statistics. */
static double
run_pass(Pass *pass, Jsonb *state)
{
	RowListing *listing = &pass->listing;
	const Horizon *since;
	XLogRecPtr	wal_start;
	double		table_rows = 0;

	if (state != NULL && strcmp(json_text(state, "location"), row_naming_locate(listing->key, listing->naming)) != 0)
		state = NULL;
	since = state != NULL ? horizon_load(json_child(state, "horizon")) : NULL;
	wal_start = (XLogRecPtr) json_int(state, "wal_start", 0);
	listing->seen = state != NULL ? horizon_load(json_child(state, "seen")) : NULL;
	pass->recalled_all_at = json_int(state, "recalled_all_at", 0);
	listing->oldest_writer = PG_INT64_MAX;
	listing->heaps = changed_heaps_open(listing->key->column.table, json_child(state, "files"), since);
	changed_pages_find(listing->heaps, since, wal_start);

	pass->late_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride late keys", ALLOCSET_DEFAULT_SIZES);
	if (changed_heaps_include(listing->heaps, HEAP_IS_SAME))
		take_changes(pass);
	else
		take_all_rows(pass);
	MemoryContextDelete(pass->late_context);

	pass->census->state = make_state(pass, changed_pages_next_start(since, wal_start, listing->before, listing->oldest_writer));
	foreach_ptr(ChangedHeap, heap, listing->heaps)
		table_rows += Max(heap->relation->rd_rel->reltuples, 0);
	changed_heaps_close(listing->heaps);
	return table_rows;
}

static bool
is_mostly_stale(const Census *census, double table_rows)
{
	return (double) census->entries > 2 * Max(table_rows, (double) census->live_entries) + TOLERATED_STALE_ENTRIES;
}

/* If the table has got another primary key, its rows are compared by the old one for as long as that can be read. */
static void
update_census(const RisingKey *key, Census *census, const char *next_sealed)
{
	Jsonb	   *stored = json_child(census->state, "naming");
	RowNaming	former = row_naming_load(stored);
	RowNaming	current = row_naming_of(key);
	bool		is_renamed = stored != NULL && !json_equal(stored, row_naming_store(current)) && row_naming_locate(key, former) != NULL;
	Pass		pass = {census, {key, census, is_renamed ? former : current}, next_sealed, census->sealed != NULL};
	double		table_rows;

	if (census->sealed != NULL)
		pass.listing.sealed = value_from_text(census->sealed, key->type, -1);
	pass.listing.next_sealed = value_from_text(next_sealed, key->type, -1);
	pass.listing.before = horizon_now();
	pass.listing.snapshot = RegisterSnapshot(GetLatestSnapshot());
	pass.listing.after = horizon_now();
	table_rows = run_pass(&pass, is_renamed ? NULL : census->state);
	if (is_renamed || is_mostly_stale(census, table_rows))
	{
		pass.listing.naming = current;
		pass.finds_late_rows &= !is_renamed;
		(void) run_pass(&pass, NULL);
	}
	UnregisterSnapshot(pass.listing.snapshot);
	census->sealed = next_sealed;
}

/* Returns whether there were any that the mark had not seen. */
static bool
check_late_keys(const RisingKey *key, const Census *census, Mark *mark, const char *sealed)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride late keys", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int64		seen = mark->late_keys_seen;
	List	   *keys;

	while ((keys = late_keys_next(census, &mark->late_keys_seen)) != NIL)
	{
		const char *value = sealed != NULL ? probe_highest_among(key, keys, sealed) : NULL;

		if (value != NULL)
			report_stray(key, &(Stray) {STRAY_ARRIVED, value}, sealed);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return mark->late_keys_seen != seen;
}

static void
seal_with_census(const RisingKey *key, Mark *mark, const char *through, const char *checked)
{
	Census	   *census = census_load(mark->job_id, mark->step_name, mark->key_column);
	bool		had_late_keys;

	mark->sealed = rising_key_higher(key, mark->sealed, through);
	update_census(key, census, rising_key_higher(key, census->sealed, mark->sealed));
	had_late_keys = check_late_keys(key, census, mark, checked);
	census_save(census, key->column.table);
	mark_save(mark);
	if (had_late_keys)
		late_keys_trim(census);
}

void
census_check(const RisingKey *key, Mark *mark, const char *through)
{
	seal_with_census(key, mark, through, mark->sealed);
}

void
census_accept(const RisingKey *key, Mark *mark, const char *through)
{
	seal_with_census(key, mark, through, NULL);
}
