/*
 * current_rows.c
 *		Reads anew the rows that another reader only names.
 *
 * The source decided long ago which rows there are, and in what order.  Each
 * chunk looks its entries up in the query, which leaves out those that are gone
 * or no longer qualify.  The position is the source's.
 */
#include "postgres.h"

#include "pg_stride.h"
#include "reader/identity_list.h"
#include "rows/keyed_refetch.h"

/* Rows that take this many times what a chunk should are read again, fewer at a time. */
#define OVERSIZE_FACTOR 4

typedef struct CurrentRows
{
	Reader		base;
	Reader	   *source;
	const int  *key_columns;
	int			key_width;
	KeyLookup  *lookup;
	KeyedRefetch *refetch;
	Size		bytes_per_entry;
	bool		has_places;
	bool		joins_by_place;
} CurrentRows;

/* A chunk's reader_data. */
typedef struct ChunkEntries
{
	Chunk	   *entries;
	KeyMatch   *matches;
} ChunkEntries;

static List *
current_divide(Reader *base, int workers)
{
	Reader	   *source = ((CurrentRows *) base)->source;
	List	   *bounds = source->methods->divide(source, workers);

	base->total = source->total;
	return bounds;
}

static List *
current_divide_rest(Reader *base, int workers)
{
	Reader	   *source = ((CurrentRows *) base)->source;

	return source->methods->divide_rest ? source->methods->divide_rest(source, workers) : NIL;
}

static void
current_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	Reader	   *source = ((CurrentRows *) base)->source;

	source->methods->seek(source, bounds, position);
	base->total = source->total;
}

/* The rows of an entry are tied to each other, and to those of the entries that it is tied to. */
static void
tie_rows(const ChunkEntries *read, Chunk *chunk)
{
	bool		is_tied = false;

	for (int n = 0; n < read->entries->count; n++)
	{
		is_tied &= read->entries->items[n].tied;
		for (int i = read->matches[n].first; !read->matches[n].is_repeat && i < read->matches[n].end; i++)
		{
			chunk->items[i].tied = is_tied;
			is_tied = true;
		}
	}
}

/* An outer join may have no row of the table. */
static RowPlace
place_of(const CurrentRows *reader, const ChunkItem *entry)
{
	if (entry->isnull[reader->key_width])
		return (RowPlace) {InvalidOid};
	return (RowPlace) {DatumGetObjectId(entry->values[reader->key_width + 1]),
	*(ItemPointer) DatumGetPointer(entry->values[reader->key_width])};
}

/* NULL if the rows take more than "max_bytes". */
static KeyMatch *
look_up_entries(CurrentRows *reader, const Chunk *entries, Size max_bytes, Chunk *chunk)
{
	Key		   *keys = keys_of_items(entries->items, entries->count, reader->key_columns, reader->key_width);
	RowPlace   *places = reader->has_places ? palloc(entries->count * sizeof(RowPlace)) : NULL;
	KeyMatch   *matches;

	for (int n = 0; places != NULL && n < entries->count; n++)
		places[n] = place_of(reader, &entries->items[n]);
	matches = reader->joins_by_place ? key_lookup_join(reader->lookup, keys, places, entries->count, max_bytes, chunk) :
		key_lookup_run(reader->lookup, keys, entries->count, max_bytes, chunk);
	if (matches == NULL || places == NULL)
		return matches;

	chunk->places = MemoryContextAlloc(chunk->context, chunk->count * sizeof(RowPlace));
	for (int n = 0; n < entries->count; n++)
	{
		for (int i = matches[n].first; i < matches[n].end; i++)
			chunk->places[i] = places[n];
	}
	return matches;
}

static void
current_read(Reader *base, Chunk *chunk)
{
	CurrentRows *reader = (CurrentRows *) base;
	ChunkEntries *read = palloc0(sizeof(ChunkEntries));
	int			size = (int) Max(Min(chunk->max_items, chunk->max_bytes / reader->bytes_per_entry), 1);

	for (;;)
	{
		read->entries = chunk_create(size, chunk->max_bytes);
		read->entries->mark_ties = true;
		reader->source->methods->read(reader->source, read->entries);
		if (read->entries->count == 0)
			break;
		read->matches = look_up_entries(reader, read->entries,
										size > 1 ? OVERSIZE_FACTOR * Min(chunk->max_bytes, MAX_CHUNK_BYTES) : SIZE_MAX, chunk);
		if (read->matches != NULL)
		{
			reader->bytes_per_entry = Max(chunk->bytes / read->entries->count, 1);
			tie_rows(read, chunk);
			break;
		}
		size = Max(Min(size, chunk->count) / OVERSIZE_FACTOR, 1);
		chunk_clear(chunk);
	}
	chunk->is_last = read->entries->is_last;
	chunk->is_early = read->entries->is_early;
	chunk->reader_data = read;
}

/* The entries before those that the item after the first "count" is tied to. */
static int
entries_done(const ChunkEntries *read, const Chunk *chunk, int count)
{
	int			done = 0;

	if (count == chunk->count)
		return read->entries->count;
	while (read->matches[done].end <= count)
		done++;
	while (done > 0 && read->entries->items[done].tied)
		done--;
	return done;
}

static Jsonb *
current_checkpoint(Reader *base, Chunk *chunk, int count)
{
	Reader	   *source = ((CurrentRows *) base)->source;
	const ChunkEntries *read = chunk->reader_data;

	if (read == NULL)
		return source->methods->checkpoint(source, chunk, 0);
	return source->methods->checkpoint(source, read->entries, entries_done(read, chunk, count));
}

static void
current_advance(Reader *base)
{
	Reader	   *source = ((CurrentRows *) base)->source;

	source->methods->advance(source);
}

static char *
current_describe(Reader *base, Chunk *chunk)
{
	Reader	   *source = ((CurrentRows *) base)->source;

	/* The lookup itself may have failed. */
	if (chunk->reader_data == NULL)
		return "rows that were being read";
	return source->methods->describe(source, ((ChunkEntries *) chunk->reader_data)->entries);
}

static void
current_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	origin->locator = keyed_locator(((CurrentRows *) base)->refetch, chunk, ordinal);
}

/* An attempt that did not yet know of the step's writes read from the source alone. */
static void
current_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	CurrentRows *reader = (CurrentRows *) base;

	for (int first = 0, end; first < count; first = end)
	{
		bool		is_ours = is_keyed_locator(reader->refetch, refetches[first].skipped.locator);

		end = first + 1;
		while (end < count && is_keyed_locator(reader->refetch, refetches[end].skipped.locator) == is_ours)
			end++;
		if (is_ours || !reader->source->reads_once)
			keyed_refetch(reader->refetch, refetches + first, end - first, chunk);
		else
			reader_refetch(reader->source, refetches + first, end - first, chunk);
	}
}

static const ReaderMethods current_rows_methods = {
	.divide = current_divide,
	.divide_rest = current_divide_rest,
	.seek = current_seek,
	.read = current_read,
	.checkpoint = current_checkpoint,
	.advance = current_advance,
	.describe = current_describe,
	.locate = current_locate,
	.refetch = current_refetch,
};

Reader *
current_rows_create(Reader *source, const int *key_columns, const KeyedQuery *rows, TupleDesc desc,
					const RowLocks *locks)
{
	CurrentRows *reader = palloc(sizeof(CurrentRows));

	*reader = (CurrentRows) {*source, source, key_columns, rows->keyset->count, key_lookup_create(rows, locks),
		keyed_refetch_create(rows, locks, false), 1};
	reader->base.methods = &current_rows_methods;
	reader->base.desc = desc;
	reader->base.reads_once = false;
	reader->base.keyed = rows;
	reader->base.locked_tables = locks ? locks->tables : NIL;
	return &reader->base;
}

void
current_rows_use_places(Reader *base, const ReaderQuery *query)
{
	CurrentRows *reader = (CurrentRows *) base;

	reader->has_places = true;
	reader->joins_by_place = merges_into_join(query);
}
