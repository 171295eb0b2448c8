/*
 * key_ranges.c
 *		Going through a query's rows by ranges of a key.
 *
 * The position is the last key committed, and a chunk is the page after it.
 *
 * If rows are to be locked, the page only says how far the chunk reaches, and
 * the rows up to there are locked and read again.  The page itself cannot be
 * read with locks: a row whose key was being changed would come back out of
 * order, and move the position past rows not yet read.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/json.h"
#include "rows/key_bounds.h"
#include "rows/key_pages.h"
#include "rows/keyed_refetch.h"

typedef struct KeyRanges
{
	Reader		base;
	KeyedQuery *keyed;
	Keyset	   *keyset;
	KeyPages   *pages;
	KeyedRefetch *refetch;
	const RowLocks *locks;
	RangeStatement *reread;		/* with those locks; NULL if a page's rows are always used as they are */

	KeyRange	remaining;		/* has no upper.values if nothing remains */
	bool		bounds_are_open;	/* so the position holds the upper end */
	MemoryContext bounds_context;
	MemoryContext position_context;
	MemoryContext pending_context;
	Key			pending;
	HeldResult *pending_held;	/* that the pending rows came from, or NULL */
	int			pending_rows;
} KeyRanges;

/* A chunk's reader_data. */
typedef struct ChunkPage
{
	KeyPage		page;
	bool		all_reread;
} ChunkPage;

static Key
chunk_key(const KeyRanges *reader, const Chunk *chunk, int index)
{
	return item_key(reader->keyed, ITEM_AND_KEY, &chunk->items[index]);
}

static Node *
build_reread(Node *condition, void *arg)
{
	KeyRanges  *reader = arg;

	return (Node *) keyed_select(reader->keyed, reader->locks->query, ITEM_AND_KEY, condition);
}

static MemoryContext
make_key_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "pg_stride key", ALLOCSET_SMALL_SIZES);
}

static List *
ranges_divide(Reader *base, int workers)
{
	KeyRanges  *reader = (KeyRanges *) base;

	if (reader->pages->held == NULL)
		return key_bounds_divide(reader->keyed, workers > 1 ? workers * PARTS_PER_WORKER : 1);

	/* Each part of a held result runs the query, so there are few.  A lone part learns its end as it runs. */
	return workers > 1 ? key_bounds_divide(reader->keyed, workers) : list_make1(key_bounds_without_end(reader->keyed));
}

static List *
ranges_divide_rest(Reader *base, int workers)
{
	KeyRanges  *reader = (KeyRanges *) base;

	return key_bounds_of_range(reader->keyed, &reader->remaining,
							   reader->pages->held ? workers : workers * PARTS_PER_WORKER);
}

static Key
copy_key(const KeyRanges *reader, Key key, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Key			copy = key.values ? keyset_copy(reader->keyset, key) : key;

	MemoryContextSwitchTo(caller);
	return copy;
}

static void
ranges_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	KeyRanges  *reader = (KeyRanges *) base;
	bool		is_open = json_bool(bounds, "open", false);

	key_bounds_check(reader->keyed, bounds);
	MemoryContextReset(reader->bounds_context);
	MemoryContextReset(reader->position_context);
	reader->remaining.lower = key_load(position ? position : bounds, "after", reader->keyset,
									   reader->position_context);
	reader->remaining.upper = key_load(is_open ? position : bounds, "through", reader->keyset,
									   reader->bounds_context);
	reader->bounds_are_open = is_open;

	if (is_open && position == NULL)
	{
		reader->remaining.upper = copy_key(reader, key_pages_start(reader->pages), reader->bounds_context);
		base->total = reader->pages->estimated_rows;
	}
	else
		key_pages_restart(reader->pages, &reader->remaining);
}

/* Returns false if the rows no longer fit in the chunk. */
static bool
reread_page(KeyRanges *reader, const KeyPage *page, Chunk *chunk)
{
	KeyRange	range = {reader->remaining.lower, false, key_page_key(page, page->rows->count - 1)};
	List	   *segments = keyset_bind_range(reader->keyset, &range);
	KeyPage		current = {reader->keyed, ITEM_AND_KEY, chunk};

	if (reader->locks->runs_twice)
	{
		foreach_ptr(char, segment, segments)
			statement_run(range_statement_for(reader->reread, segment), NULL, NULL);
	}
	for (int i = 0; i < list_length(segments) && !current.has_more; i++)
		statement_run(range_statement_for(reader->reread, list_nth(segments, i)), key_page_take_row, &current);
	return !current.has_more;
}

static void
ranges_read(Reader *base, Chunk *chunk)
{
	KeyRanges  *reader = (KeyRanges *) base;
	ChunkPage  *read = palloc(sizeof(ChunkPage));
	KeyPage    *page = &read->page;
	bool		rereads = reader->reread != NULL && row_locks_apply(reader->locks);

	*page = (KeyPage) {reader->keyed, ITEM_AND_KEY, chunk};
	if (rereads)
	{
		page->rows = chunk_create(chunk->max_items, chunk->max_bytes);
		page->columns = KEY_ONLY;
	}
	key_pages_read(reader->pages, &reader->remaining, page);
	read->all_reread = !rereads || page->rows->count == 0 || reread_page(reader, page, chunk);
	chunk->is_last = !page->has_more && read->all_reread;
	chunk->reader_data = read;
}

/* Where the first "count" items end; all of them reach to the end of the page. */
static Key
end_of_items(KeyRanges *reader, Chunk *chunk, int count)
{
	ChunkPage  *read = chunk->reader_data;
	KeyPage    *page = read ? &read->page : NULL;
	Key			end = count > 0 ? chunk_key(reader, chunk, count - 1) : reader->remaining.lower;

	reader->pending_rows = 0;
	reader->pending_held = page ? page->held : NULL;
	if (page == NULL || page->rows->count == 0)
		return end;
	if (count == chunk->count && read->all_reread)
	{
		reader->pending_rows = page->rows->count;
		return key_page_key(page, page->rows->count - 1);
	}
	while (page->held != NULL && count > 0 && reader->pending_rows < page->rows->count &&
		   keyset_compare(reader->keyset, key_page_key(page, reader->pending_rows), end) <= 0)
		reader->pending_rows++;
	return end;
}

static Jsonb *
ranges_checkpoint(Reader *base, Chunk *chunk, int count)
{
	KeyRanges  *reader = (KeyRanges *) base;
	Key			end = end_of_items(reader, chunk, count);
	JsonBuilder position;

	MemoryContextReset(reader->pending_context);
	reader->pending = copy_key(reader, end, reader->pending_context);

	json_begin(&position);
	key_put(&position, "after", reader->keyset, end);
	if (reader->bounds_are_open)
		key_put(&position, "through", reader->keyset, reader->remaining.upper);
	return json_finish(&position);
}

static void
ranges_advance(Reader *base)
{
	KeyRanges  *reader = (KeyRanges *) base;
	MemoryContext outdated = reader->position_context;

	reader->remaining.lower = reader->pending;
	reader->position_context = reader->pending_context;
	reader->pending_context = outdated;
	if (reader->pending_held != NULL)
		held_result_discard(reader->pending_held, reader->pending_rows);
}

static char *
ranges_describe(Reader *base, Chunk *chunk)
{
	KeyRanges  *reader = (KeyRanges *) base;

	return psprintf("keys %s to %s",
					keyset_describe(reader->keyset, chunk_key(reader, chunk, 0)),
					keyset_describe(reader->keyset, chunk_key(reader, chunk, chunk->count - 1)));
}

static void
ranges_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	origin->locator = keyed_locator(((KeyRanges *) base)->refetch, chunk, ordinal);
}

static void
ranges_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	keyed_refetch(((KeyRanges *) base)->refetch, refetches, count, chunk);
}

static const ReaderMethods key_ranges_methods = {
	.divide = ranges_divide,
	.divide_rest = ranges_divide_rest,
	.seek = ranges_seek,
	.read = ranges_read,
	.checkpoint = ranges_checkpoint,
	.advance = ranges_advance,
	.describe = ranges_describe,
	.locate = ranges_locate,
	.refetch = ranges_refetch,
};

Reader *
key_ranges_create(KeyedQuery *keyed, PagingMode mode, const RowLocks *locks)
{
	KeyRanges  *reader = palloc0(sizeof(KeyRanges));

	reader->keyed = keyed;
	reader->keyset = keyed->keyset;
	reader->locks = locks;
	reader->refetch = keyed_refetch_create(keyed, locks, mode == READ_CURRENT_KEYS);
	reader->bounds_context = make_key_context();
	reader->position_context = make_key_context();
	reader->pending_context = make_key_context();
	reader->pages = key_pages_create(keyed, mode);
	if (locks != NULL && reader->pages->held == NULL)
		reader->reread = range_statement_create(reader->keyset, keyed->text, STATEMENT_LOOKS_UP, build_reread, reader);
	reader->base = (Reader) {
		.methods = &key_ranges_methods,
		.desc = keyed->desc,
		.total = reader->pages->estimated_rows,
		.statements = list_make1(reader->pages->statement),
		.reads_once = reader->pages->held != NULL,
		.keyed = keyed,
		.held = reader->pages->held,
		.ties_are_groups = mode == READ_CURRENT_KEYS,
		.locked_tables = locks ? locks->tables : NIL,
	};
	return &reader->base;
}
