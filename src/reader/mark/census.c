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
 * A row that moves to another partition changes its primary key.  It is then the
 * twin of a known row, and so is one that repeats a number in another partition.
 * While their traces last, stray_check.c tells the two apart.  After that it takes
 * a pass over the whole table, to see whether both twins are there.  So it does in
 * a table without a primary key, to see whether a key has more rows than it had.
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

/* No trace lasts of an update that makes an unread row a twin.  But rows may move all the time. */
#define LONGEST_WAIT_OF_TWINS_US USECS_PER_DAY

typedef struct Pass
{
	Census	   *census;
	RowListing	listing;
	bool		is_whole;		/* it lists every row, and forgets those that are gone */
	const char *sealed;			/* NULL if no row is late */

	Datum		sealed_value;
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

/*
 * Transactions that commit apart can write one time.  Until that is sealed, the
 * rows that a pass lists are added to those that the census has.
 */
static CensusPosition
next_free_copy(CensusCursor *cursor, CensusPosition position, CensusPosition previous)
{
	if (position.place == previous.place)
		position.hash = Max(position.hash, previous.hash + NEXT_COPY);
	while (census_cursor_seek(cursor, position) != 0)
		position.hash += NEXT_COPY;
	return position;
}

static void
merge_rows(Pass *pass)
{
	CensusCursor *cursor = census_cursor_open(pass->census, pass->is_whole);
	CensusPosition previous = FIRST_CENSUS_POSITION;
	bool		previous_is_new_twin = false;
	bool		adds_copies = pass->listing.counts_copies && !pass->is_whole && !rising_key_is_integer(pass->listing.key);
	CensusEntry entry;

	while (census_rows_next(pass->rows, &entry))
	{
		uint64		unknown;
		bool		is_new_twin;

		if (adds_copies && !is_sealed(pass, 0))
			entry.position = next_free_copy(cursor, entry.position, previous);
		unknown = entry.bits & ~census_cursor_seek(cursor, entry.position);
		is_new_twin = unknown != 0 && census_cursor_has_twin(cursor) && is_sealed(pass, 0);
		if (is_new_twin && !pass->is_whole)
		{
			if (pass->census->twins_since == 0)
				pass->census->twins_since = GetCurrentTimestamp();
			continue;
		}
		if ((is_new_twin || previous_is_new_twin) && census_are_twins(previous, entry.position))
			note_if_late(pass, entry.bits);
		else if (!is_new_twin)
			note_if_late(pass, unknown);
		census_cursor_add(cursor, entry.bits);
		previous = entry.position;
		previous_is_new_twin = is_new_twin;
	}
	census_cursor_close(cursor);
	store_late_keys(pass);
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
make_state(const RowListing *listing, XLogRecPtr wal_start)
{
	JsonBuilder state;

	json_begin(&state);
	json_put_child(&state, "naming", store_naming(listing->naming));
	json_put_text(&state, "location", locate_columns(listing->key, listing->naming));
	json_put_child(&state, "files", changed_heaps_files(listing->heaps));
	json_put_child(&state, "horizon", horizon_store(listing->before));
	json_put_int(&state, "first_xid", horizon_widen(listing->after, listing->snapshot->xmin));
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
	listing->first_xid = json_int(state, "first_xid", 0);
	listing->oldest_writer = PG_INT64_MAX;
	listing->heaps = changed_heaps_open(listing->key->column.table, json_child(state, "files"), since);
	changed_pages_find(listing->heaps, since, wal_start);
	if ((pass->is_whole = !changed_heaps_include(listing->heaps, HEAP_IS_SAME)))
		census->twins_since = 0;

	pass->sealed_value = pass->sealed != NULL ? value_from_text(pass->sealed, listing->key->type, -1) : (Datum) 0;
	pass->late_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride late keys", ALLOCSET_DEFAULT_SIZES);
	pass->rows = census_rows_list(listing);
	merge_rows(pass);
	census_rows_end(pass->rows);
	MemoryContextDelete(pass->late_context);

	if (pass->is_whole)
		census->live_entries = census->entries;
	census->state = make_state(listing, changed_pages_next_start(since, wal_start, listing->before, listing->oldest_writer));
	foreach_ptr(ChangedHeap, heap, listing->heaps)
		table_rows += Max(heap->relation->rd_rel->reltuples, 0);
	changed_heaps_close(listing->heaps);
	return table_rows;
}

static bool
needs_whole_pass(const Pass *pass, double table_rows, bool lacks_traces)
{
	const Census *census = pass->census;

	if (census->twins_since != 0 && (lacks_traces || GetCurrentTimestamp() - census->twins_since > LONGEST_WAIT_OF_TWINS_US))
		return true;
	return (pass->listing.counts_copies && lacks_traces) ||
		(double) census->entries > 2 * Max(table_rows, (double) census->live_entries) + TOLERATED_STALE_ENTRIES;
}

/* If the table has got another primary key, its rows are compared by the old one for as long as that can be read. */
static void
update_census(const RisingKey *key, Census *census, bool lacks_traces)
{
	Jsonb	   *stored = json_child(census->state, "naming");
	RowNaming	former = {json_texts(stored, "columns"), json_texts(stored, "partition_columns")};
	RowNaming	current = row_naming_of(key);
	bool		is_renamed = stored != NULL && !json_equal(stored, store_naming(current)) && locate_columns(key, former) != NULL;
	Pass		pass = {census, {key, is_renamed ? former : current}, is_renamed, census->sealed};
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
	if (is_renamed || (!pass.is_whole && needs_whole_pass(&pass, table_rows, lacks_traces)))
	{
		pass.is_whole = true;
		(void) run_pass(&pass);
	}
	UnregisterSnapshot(pass.listing.snapshot);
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
seal_with_census(const RisingKey *key, Mark *mark, const char *through, bool lacks_traces, const char *checked)
{
	Census	   *census = census_load(mark->job_id, mark->step_name, mark->key_column);
	bool		had_late_keys;

	update_census(key, census, lacks_traces && mark->sealed != NULL);
	had_late_keys = check_late_keys(key, census, mark, checked);
	mark->sealed = rising_key_higher(key, mark->sealed, through);
	census->sealed = rising_key_higher(key, census->sealed, mark->sealed);
	census_save(census, key->column.table);
	mark_save(mark);
	if (had_late_keys)
		late_keys_trim(census);
}

void
census_check(const RisingKey *key, Mark *mark, const char *through, bool lacks_traces)
{
	seal_with_census(key, mark, through, lacks_traces, mark->sealed);
}

void
census_accept(const RisingKey *key, Mark *mark, const char *through)
{
	seal_with_census(key, mark, through, true, NULL);
}
