/*
 * census.c
 *		Finding the rows behind a mark that were not there when it passed.
 *
 * Once a row has been updated and vacuumed, or dumped, nothing in the table says
 * when it was inserted.  So a census records the rows of each page, by their key
 * and their primary key.  A pass compares the changed pages with that record.  A row
 * that one has gained and none has lost is new, and is late if its key was sealed.
 *
 * It covers the whole table, since a row may come to meet a reader's conditions,
 * and so all the marks of a step share it.  The keys of late rows are kept until
 * each mark has asked its reader for them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/json.h"
#include "compat.h"
#include "reader/mark/census.h"
#include "reader/mark/census_blocks.h"
#include "reader/mark/key_probes.h"
#include "reader/mark/row_balance.h"
#include "reader/mark/stray_check.h"

typedef struct Pass
{
	const Census *census;
	RowBalance *balance;
	CensusCursor *cursor;
} Pass;

CensusState
census_state(const RisingKey *key, const Census *census)
{
	Jsonb	   *stored = census->state;
	CensusState state = {json_texts(stored, "naming"), json_child(stored, "files"), json_child(stored, "pages")};
	const char *location = stored != NULL ? row_naming_locate(key, state.naming) : NULL;

	if (location != NULL && strcmp(location, json_required_text(stored, "location")) == 0)
		state.start = listing_start_load(json_child(stored, "start"));
	return state;
}

static Jsonb *
store_state(const RisingKey *key, const CensusState *state)
{
	JsonBuilder stored;

	json_begin(&stored);
	json_put_texts(&stored, "naming", state->naming);
	json_put_text(&stored, "location", row_naming_locate(key, state->naming));
	json_put_child(&stored, "files", state->files);
	json_put_child(&stored, "pages", state->pages);
	json_put_child(&stored, "start", listing_start_store(state->start));
	return json_finish(&stored);
}

static Jsonb *
count_pages(List *heaps)
{
	JsonBuilder pages;

	json_begin(&pages);
	foreach_ptr(ChangedHeap, heap, heaps)
		json_put_int(&pages, changed_heap_name(heap), heap->pages);
	return json_finish(&pages);
}

bool
census_has_same_heaps(const CensusState *state, List *heaps)
{
	foreach_ptr(ChangedHeap, heap, heaps)
	{
		if (heap->history != HEAP_IS_SAME || heap->pages < json_int(state->pages, changed_heap_name(heap), 0))
			return false;
	}
	return state->pages != NULL && JB_ROOT_COUNT(state->pages) == list_length(heaps);
}

static void
compare_page(BlockNumber page, PageEntries *entries, void *arg)
{
	Pass	   *pass = arg;
	PageEntries former;

	if (!census_cursor_replace(pass->cursor, page, entries, &former))
		return;
	page_entries_drop_common(&former, entries);
	row_balance_lose(pass->balance, &former);
	row_balance_gain(pass->balance, entries);
}

static void
compare_missing_pages(Pass *pass, BlockNumber first, int64 end)
{
	MemoryContext context;
	MemoryContext caller;
	PageEntries none;

	if (first >= end)
		return;
	context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride missing page", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	none.count = 0;
	for (BlockNumber page = first; page < end; page++)
	{
		CHECK_FOR_INTERRUPTS();
		compare_page(page, &none, pass);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Their rows may be in other heaps now, as after a restore. */
static void
forget_missing_heaps(Pass *pass, Jsonb *former_pages, Jsonb *pages)
{
	foreach_ptr(char, name, json_keys(former_pages))
	{
		if (json_has_key(pages, name))
			continue;
		if (row_balance_has_gains(pass->balance))
		{
			pass->cursor = census_cursor_open(pass->census, atooid(name));
			compare_missing_pages(pass, 0, json_int(former_pages, name, 0));
			census_cursor_close(pass->cursor);
		}
		census_blocks_delete(pass->census, atooid(name));
	}
}

/* Finds the late rows up to "sealed".  Returns how many pages each heap has. */
static Jsonb *
run_pass(const Census *census, RowListing *listing, Jsonb *former_pages, const char *sealed)
{
	Pass		pass = {census, row_balance_begin(listing->key, sealed)};
	Jsonb	   *pages = count_pages(listing->heaps);

	foreach_ptr(ChangedHeap, heap, listing->heaps)
	{
		pass.cursor = census_cursor_open(census, RelationGetRelid(heap->relation));
		row_listing_read(listing, heap, ROWS_PRESENT, compare_page, &pass);
		compare_missing_pages(&pass, heap->pages, json_int(former_pages, changed_heap_name(heap), 0));
		census_cursor_close(pass.cursor);
	}
	forget_missing_heaps(&pass, former_pages, pages);
	row_balance_end(pass.balance, census, 0);
	return pages;
}

/* If the table has got another primary key, its rows are compared by the old one for as long as that can be read. */
static void
update_and_seal(const RisingKey *key, Census *census, const char *sealed)
{
	CensusState state = census_state(key, census);
	List	   *naming = row_naming_of(key);
	bool		is_renamed = census->state != NULL && !row_namings_equal(state.naming, naming) && row_naming_locate(key, state.naming) != NULL;
	RowListing *listing = row_listing_begin(key, is_renamed ? state.naming : naming, state.files, is_renamed ? (ListingStart) {0} : state.start);

	state.pages = run_pass(census, listing, state.pages, census->sealed);
	state.naming = listing->naming = naming;
	if (is_renamed)
		(void) run_pass(census, listing, state.pages, NULL);
	state.files = changed_heaps_files(listing->heaps);
	state.start = row_listing_end(listing);
	census->state = store_state(key, &state);
	census->sealed = rising_key_higher(key, census->sealed, sealed);
	census_save(census, key->column.table);
}

void
census_update(const RisingKey *key, Census *census)
{
	update_and_seal(key, census, NULL);
}

/* Returns whether there were any that the mark had not seen. */
static bool
check_late_keys(const RisingKey *key, const Census *census, Mark *mark, const char *sealed)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride late keys", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int64		seen = mark->late_keys_seen;
	List	   *keys;

	while ((keys = late_keys_next(census, mark->id, &mark->late_keys_seen)) != NIL)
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
	update_and_seal(key, census, mark->sealed);
	had_late_keys = check_late_keys(key, census, mark, checked);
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
