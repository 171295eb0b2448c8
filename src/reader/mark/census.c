/*
 * census.c
 *		Finding the rows behind a mark that were not there when it passed.
 *
 * Once a row has been updated and vacuumed, or dumped, nothing in the table says
 * when it was inserted.  So a census records each row that the table has had, by
 * its key and its primary key.  It is brought up to date from the changed pages
 * before a key is sealed, and a row that is first seen with a sealed key is late.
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
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/json.h"
#include "base/values.h"
#include "reader/mark/census.h"
#include "reader/mark/census_rows.h"
#include "reader/mark/key_probes.h"
#include "reader/mark/stray_check.h"
#include "repository/store.h"

/* So few entries for rows that are gone are not worth a pass over the table. */
#define TOLERATED_STALE_ENTRIES 10000

typedef struct Pass
{
	Census	   *census;
	RowListing	listing;
	bool		is_whole;		/* it lists every row, and forgets those that are gone */
	const char *sealed;			/* NULL if no row is late */
	const char *next_sealed;

	/* The places to recount.  Rows may keep coming until one is sealed, so its recount waits for that. */
	PlaceRanges due;
	PlaceRange	deferred;

	Datum		sealed_value;
	Datum		next_sealed_value;
	CensusRows *rows;
	List	   *late_keys;		/* that are yet to be stored */
	MemoryContext late_context;
} Pass;

static bool
is_sealed(const Pass *pass, int bit)
{
	return pass->sealed != NULL && rising_key_compare(pass->listing.key, census_rows_key(pass->rows, bit), pass->sealed_value) <= 0;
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

static int64
last_due_place(const Pass *pass)
{
	return census_place_of(&pass->listing, pass->next_sealed_value);
}

static void
plan_recount(Pass *pass, int64 place)
{
	if (place < pass->deferred.first && place <= last_due_place(pass))
		place_ranges_add(&pass->due, (PlaceRange) {place, place});
	else
		pass->deferred = (PlaceRange) {Min(pass->deferred.first, place), Max(pass->deferred.last, place)};
}

static void
take_due_places(Pass *pass)
{
	PlaceRange *deferred = &pass->deferred;

	if (deferred->first > deferred->last || deferred->first > last_due_place(pass))
		return;
	place_ranges_add(&pass->due, (PlaceRange) {deferred->first, Min(deferred->last, last_due_place(pass))});
	*deferred = deferred->last <= last_due_place(pass) ? NO_PLACES : (PlaceRange) {last_due_place(pass) + 1, deferred->last};
}

static void
merge_rows(Pass *pass)
{
	bool		lists_only_changes = pass->listing.places.count == 0;
	CensusCursor *cursor = census_cursor_open(pass->census, &pass->listing.places);
	CensusPosition previous = FIRST_CENSUS_POSITION;
	bool		previous_is_new_twin = false;
	CensusEntry entry;

	pass->rows = census_rows_list(&pass->listing);
	while (census_rows_next(pass->rows, &entry))
	{
		uint64		unknown = entry.bits & ~census_cursor_seek(cursor, entry.position);
		bool		is_new_twin = unknown != 0 && census_cursor_has_twin(cursor);

		if (lists_only_changes && (is_new_twin || (pass->listing.counts_copies && unknown != entry.bits)))
			plan_recount(pass, entry.position.place);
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

/* Lists the changed rows, and then recounts; or lists all. */
static void
take_rows(Pass *pass)
{
	RowListing *listing = &pass->listing;

	listing->places = pass->due = (PlaceRanges) {0};
	if (pass->is_whole)
	{
		place_ranges_add(&listing->places, ALL_PLACES);
		pass->deferred = NO_PLACES;
	}
	merge_rows(pass);
	take_due_places(pass);
	if (pass->due.count == 0)
		return;
	listing->places = pass->due;
	census_rows_locate(listing);
	merge_rows(pass);
}

/* Says where the columns are, in a form that only this database knows.  NULL if one is gone. */
static char *
locate_columns(const RisingKey *key, RowNaming naming)
{
	char	   *text = psprintf("%s %u %d", store_database(), key->column.table, key->column.column);

	foreach_ptr(char, name, list_concat_copy(naming.columns, naming.partition_columns))
	{
		if (get_attnum(key->column.table, name) <= 0)
			return NULL;
		text = psprintf("%s %d", text, get_attnum(key->column.table, name));
	}
	return text;
}

static Jsonb *
store_naming(RowNaming naming)
{
	JsonBuilder stored;

	json_begin(&stored);
	json_put_texts(&stored, "columns", naming.columns);
	json_put_texts(&stored, "partition_columns", naming.partition_columns);
	return json_finish(&stored);
}

static Jsonb *
make_state(const Pass *pass, XLogRecPtr wal_start)
{
	const RowListing *listing = &pass->listing;
	JsonBuilder state;

	json_begin(&state);
	json_put_child(&state, "naming", store_naming(listing->naming));
	json_put_text(&state, "location", locate_columns(listing->key, listing->naming));
	json_put_child(&state, "files", changed_heaps_files(listing->heaps));
	json_put_child(&state, "horizon", horizon_store(listing->before));
	json_put_child(&state, "seen", horizon_store(horizon_of_snapshot(listing->snapshot, listing->after)));
	json_put_int(&state, "first_deferred", pass->deferred.first);
	json_put_int(&state, "last_deferred", pass->deferred.last);
	json_put_int(&state, "wal_start", (int64) wal_start);
	return json_finish(&state);
}

/* Returns how many rows the table has, by its statistics.  The pass may turn out to be whole. */
static double
run_pass(Pass *pass)
{
	Census	   *census = pass->census;
	RowListing *listing = &pass->listing;
	Jsonb	   *state = census->state;
	const Horizon *since;
	XLogRecPtr	wal_start;
	double		table_rows = 0;

	if (pass->is_whole || state == NULL || strcmp(json_text(state, "location"), locate_columns(listing->key, listing->naming)) != 0)
		state = NULL;
	since = state != NULL ? horizon_load(json_child(state, "horizon")) : NULL;
	wal_start = (XLogRecPtr) json_int(state, "wal_start", 0);
	listing->seen = state != NULL ? horizon_load(json_child(state, "seen")) : NULL;
	pass->deferred = (PlaceRange) {json_int(state, "first_deferred", 0), json_int(state, "last_deferred", 0)};
	listing->oldest_writer = PG_INT64_MAX;
	listing->heaps = changed_heaps_open(listing->key->column.table, json_child(state, "files"), since);
	changed_pages_find(listing->heaps, since, wal_start);
	pass->is_whole = !changed_heaps_include(listing->heaps, HEAP_IS_SAME);

	pass->sealed_value = pass->sealed != NULL ? value_from_text(pass->sealed, listing->key->type, -1) : (Datum) 0;
	pass->next_sealed_value = value_from_text(pass->next_sealed, listing->key->type, -1);
	pass->late_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride late keys", ALLOCSET_DEFAULT_SIZES);
	take_rows(pass);
	MemoryContextDelete(pass->late_context);

	if (pass->is_whole)
		census->live_entries = census->entries;
	census->state = make_state(pass, changed_pages_next_start(since, wal_start, listing->before, listing->oldest_writer));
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
	RowNaming	former = {json_texts(stored, "columns"), json_texts(stored, "partition_columns")};
	RowNaming	current = row_naming_of(key);
	bool		is_renamed = stored != NULL && !json_equal(stored, store_naming(current)) && locate_columns(key, former) != NULL;
	Pass		pass = {census, {key, is_renamed ? former : current}, is_renamed, census->sealed, next_sealed};
	double		table_rows;

	pass.listing.before = horizon_now();
	pass.listing.snapshot = RegisterSnapshot(GetLatestSnapshot());
	pass.listing.after = horizon_now();
	table_rows = run_pass(&pass);
	if (is_renamed)
	{
		pass.listing.naming = current;
		pass.sealed = NULL;
	}
	if (is_renamed || (!pass.is_whole && is_mostly_stale(census, table_rows)))
	{
		pass.is_whole = true;
		(void) run_pass(&pass);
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
