/*
 * confirmation.c
 *		Asking whether a reader still gives an item that it cannot compute again.
 *
 * Such an item may overwrite a row that has changed, since the step could as well
 * have begun after that change.  The item is first looked for in the source row
 * that it came from.  A ctid is only a hint, so the whole query has the last word.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "common/hashfn.h"
#include "utils/datum.h"

#include "base/fixed_work.h"
#include "pg_stride.h"
#include "query/analysis.h"
#include "reader/confirmation.h"
#include "rows/key_lookup.h"

struct Confirmation
{
	const Footprint *footprint;
	TupleDesc	columns;
	const ReaderQuery *query;	/* NULL if it cannot be analyzed */
	int			shown_columns;

	const RowIdentity *source_row;	/* NULL if there is no cheap first look */
	KeyLookup  *lookup;
	CountedReader *whole;
	HeldResult *whole_result;
};

typedef struct HashedItem
{
	uint32		hash;
	int			ordinal;
} HashedItem;

typedef struct Search
{
	const Confirmation *confirmation;
	List	   *compared;
	const Chunk *chunk;
	bool	   *is_suspect;
	ChunkItem  *suspects;
	int			count;			/* of those */
	int			unconfirmed;
	HashedItem *hashed;			/* the suspects, by their hashes */
} Search;

Confirmation *
confirmation_create(CountedReader *whole, TupleDesc columns, const Footprint *footprint)
{
	Confirmation *confirmation = palloc(sizeof(Confirmation));

	*confirmation = (Confirmation) {footprint, columns, NULL, columns->natts, .whole = whole, .whole_result = held_result_create()};
	return confirmation;
}

Confirmation *
query_confirmation_create(const ReaderQuery *query, int shown_columns, const ShownKey *row_key, const Footprint *footprint)
{
	Reader	   *whole = counted_query_create(query->raw, query->text, query->desc, query->params);
	Confirmation *confirmation = confirmation_create((CountedReader *) whole, query->desc, footprint);

	confirmation->query = query;
	confirmation->shown_columns = shown_columns;
	if (row_key != NULL && !ranks_rows(without_limit(query)->analyzed))
	{
		/* The values that are compared tell partitions apart. */
		List	   *columns = linitial_int(row_key->table_columns) == SelfItemPointerAttributeNumber ?
			list_make1_int(linitial_int(row_key->columns)) : row_key->columns;

		confirmation->source_row = identity_by_columns(query, without_limit(query)->raw, columns);
		confirmation->lookup = key_lookup_create(confirmation->source_row->rows, NULL);
	}
	return confirmation;
}

static void
compare_with(Search *search, int ordinal, const ChunkItem *row)
{
	if (search->is_suspect[ordinal] &&
		items_agree_in(search->confirmation->columns, search->compared, &search->chunk->items[ordinal], row))
	{
		search->is_suspect[ordinal] = false;
		search->unconfirmed--;
	}
}

static void
search_source_rows(Search *search)
{
	const RowIdentity *source_row = search->confirmation->source_row;
	Key		   *keys = keys_of_items(search->suspects, search->count, source_row->item_columns, source_row->rows->keyset->count);
	Chunk	   *rows = chunk_create(search->count, MAX_CHUNK_BYTES);
	KeyMatch   *matches = key_lookup_run(search->confirmation->lookup, keys, search->count, SIZE_MAX, rows);

	for (int n = 0; n < search->count; n++)
	{
		for (int i = matches[n].first; i < matches[n].end; i++)
			compare_with(search, search->suspects[n].ordinal, &rows->items[i]);
	}
}

static uint32
hash_item(const Search *search, const ChunkItem *item)
{
	uint32		hash = 0;
	ListCell   *cell;

	foreach(cell, search->compared)
	{
		int			i = lfirst_int(cell);
		Form_pg_attribute column = TupleDescAttr(search->confirmation->columns, i);

		hash = hash_combine(hash, item->isnull[i] ? 0 : datum_image_hash(item->values[i], column->attbyval, column->attlen));
	}
	return hash;
}

static int
compare_hashes(const void *a, const void *b)
{
	uint32		left = ((const HashedItem *) a)->hash;
	uint32		right = ((const HashedItem *) b)->hash;

	return (left > right) - (left < right);
}

static bool
compare_with_suspects(TupleTableSlot *slot, void *arg)
{
	Search	   *search = arg;
	ChunkItem	row = {slot->tts_values, slot->tts_isnull};
	HashedItem	wanted;
	HashedItem *found;

	slot_getallattrs(slot);
	wanted.hash = hash_item(search, &row);
	found = bsearch(&wanted, search->hashed, search->count, sizeof(HashedItem), compare_hashes);
	while (found != NULL && found > search->hashed && found[-1].hash == wanted.hash)
		found--;
	for (; found != NULL && found < search->hashed + search->count && found->hash == wanted.hash; found++)
		compare_with(search, found->ordinal, &row);
	return search->unconfirmed > 0;
}

static void
search_whole_result(Search *search)
{
	const Confirmation *confirmation = search->confirmation;

	search->hashed = palloc(search->count * sizeof(HashedItem));
	for (int n = 0; n < search->count; n++)
		search->hashed[n] = (HashedItem) {hash_item(search, &search->suspects[n]), search->suspects[n].ordinal};
	qsort(search->hashed, search->count, sizeof(HashedItem), compare_hashes);

	fixed_work_begin();
	counted_reader_fill(confirmation->whole, confirmation->whole_result);
	held_result_scan(confirmation->whole_result, compare_with_suspects, search);
	held_result_clear(confirmation->whole_result);
	fixed_work_end();
}

static bool
has_read(const Footprint *footprint, TableUser user)
{
	foreach_ptr(TableUse, use, footprint->uses)
	{
		if (use->user == user && !use->is_target)
			return true;
	}
	return false;
}

/*
 * The indexes of those of the first "count" columns that come out the same while the tables do.
 * A volatile function that has read no table makes its values up, as one that draws a token does.
 */
static List *
repeatable_columns(const ReaderQuery *query, int count, const Footprint *footprint)
{
	List	   *columns = NIL;

	for (int i = 0; i < count; i++)
	{
		RowOrder	behind = query ? columns_behind(query, i) : (RowOrder) {0};

		if (!behind.is_volatile || (!behind.is_random && has_read(footprint, USED_BY_READERS_FUNCTION)))
			columns = lappend_int(columns, i);
	}
	return columns;
}

/* A reader that has changed data has taken its items for good, and must not run again. */
void
confirm_items(Confirmation *confirmation, const Chunk *chunk, bool *is_suspect)
{
	const Footprint *footprint = confirmation->footprint;
	Search		search = {confirmation, repeatable_columns(confirmation->query, confirmation->shown_columns, footprint),
	chunk, is_suspect, palloc(chunk->count * sizeof(ChunkItem))};

	if (footprint_reader_writes(footprint) || !(has_read(footprint, USED_BY_READER) || has_read(footprint, USED_BY_READERS_FUNCTION)))
		memset(is_suspect, false, chunk->count * sizeof(bool));
	for (int n = 0; n < chunk->count; n++)
		if (is_suspect[n])
			search.suspects[search.count++] = chunk->items[n];
	search.unconfirmed = search.count;
	if (search.unconfirmed > 0 && confirmation->lookup != NULL)
		search_source_rows(&search);
	if (search.unconfirmed > 0)
		search_whole_result(&search);
}
