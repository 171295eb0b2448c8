/*
 * paging.c
 *		Reads a query's rows in the order of a key.
 *
 * The position is the last key committed, and a chunk is the page after it.
 *
 * If the step writes its own source, the page only says how far the chunk
 * reaches, and the rows up to there are locked and read again.  The page itself
 * cannot be read with locks: a row whose key was being changed would come back
 * out of order, and move the position past rows not yet read.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "effects/key_watch.h"
#include "effects/source_guard.h"
#include "query/analysis.h"
#include "query/tree.h"
#include "reader/paging.h"
#include "replay/keyed_refetch.h"
#include "rows/key_bounds.h"

typedef struct PagingReader
{
	Reader		base;
	KeyedQuery *keyed;
	Keyset	   *keyset;
	KeyPages   *pages;
	KeyedRefetch *refetch;

	List	   *tables;			/* OIDs of those that the step is known to read */
	KeyWatch   *watch;			/* NULL until the writes are known */
	SourceGuard *guard;
	RangeStatement *reread;		/* NULL if a page's rows are used as they are */
	int			pointer_column; /* leads a reread to held rows by index, or -1 */
	int			pointer_binding;

	KeyRange	remaining;		/* has no upper.values if nothing remains */
	bool		bounds_are_open;	/* so the position holds the upper end */
	MemoryContext bounds_context;
	MemoryContext position_context;
	MemoryContext pending_context;
	Key			pending;
	HeldResult	   *pending_held;	/* that the pending rows came from, or NULL */
	int			pending_rows;
} PagingReader;

/* A chunk's reader_data. */
typedef struct ChunkPage
{
	KeyPage		page;
	bool		all_reread;
} ChunkPage;

static Key
chunk_key(const PagingReader *reader, const Chunk *chunk, int index)
{
	return item_key(reader->keyed, ITEM_AND_KEY, &chunk->items[index]);
}

static Node *
build_reread(Node *condition, void *arg)
{
	PagingReader *reader = arg;
	SelectStmt *source = reader->guard->locking_query;

	if (reader->pointer_column >= 0)
		condition = make_and(condition, make_any_test(reader->keyed, reader->pointer_column,
													  reader->pointer_binding));
	return (Node *) keyed_select(reader->keyed, source ? source : reader->keyed->query,
								 ITEM_AND_KEY, condition);
}

static MemoryContext
make_key_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "pg_stride key", ALLOCSET_SMALL_SIZES);
}

Reader *
paging_reader_create(KeyedQuery *keyed, PagingMode mode)
{
	PagingReader *reader = palloc0(sizeof(PagingReader));

	if (depends_on_volatile(keyed->analyzed, keyed_query_key_targets(keyed)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("key cannot depend on a volatile function"),
				 errdetail("A row must have the same key each time it is read.")));
	reader->base.methods = &paging_reader_methods;
	reader->base.desc = keyed->desc;
	reader->keyed = keyed;
	reader->keyset = keyed->keyset;
	reader->tables = tables_read(keyed->analyzed);
	if (mode == READ_CURRENT_ROWS)
		reader->guard = source_guard_create(keyed);
	reader->refetch = keyed_refetch_create(keyed, mode == READ_CURRENT_KEYS);
	reader->bounds_context = make_key_context();
	reader->position_context = make_key_context();
	reader->pending_context = make_key_context();
	reader->pages = key_pages_create(keyed, mode);
	reader->base.total = reader->pages->estimated_rows;
	reader->base.statements = list_make1(reader->pages->statement);
	return &reader->base;
}

bool
paging_reader_holds_result(Reader *reader)
{
	return ((PagingReader *) reader)->pages->held != NULL;
}

static Reader *
paging_open(Jsonb *definition, const ItemEnvironment *environment)
{
	const char *text = json_required_text(definition, "sql");
	SelectStmt *query = parse_query(text, "reader");

	if (query->lockingClause != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("paging reader cannot have a locking clause"),
				 errhint("Leave it out: a step locks the rows it reads from any table that it writes.")));
	return paging_reader_create(keyed_query_create(query, text,
												   parse_sort_list(json_required_text(definition, "key"), "key"),
												   environment->params),
								READ_CURRENT_ROWS);
}

static void
learn_writes(PagingReader *reader, const WriteSet *writes)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(reader));

	reader->tables = list_concat(reader->tables, writes->lookups);
	foreach_ptr(Query, query, writes->queries)
		reader->tables = list_concat_unique_oid(reader->tables, tables_read(query));
	MemoryContextSwitchTo(caller);
	reader->watch = key_watch_create(reader->keyed, writes->queries);
}

static bool
paging_guard(Reader *base, const WriteSet *writes)
{
	PagingReader *reader = (PagingReader *) base;
	MemoryContext caller;

	if (reader->watch == NULL)
		learn_writes(reader, writes);
	if (reader->guard == NULL || !source_guard_update(reader->guard, writes))
		return false;

	key_watch_triggers(reader->watch, reader->guard);
	base->needs_repeatable_read = reader->guard->writes_lookup || reader->guard->locking_query == NULL;
	base->can_forgo_locks = !base->needs_repeatable_read && reader->pages->held == NULL &&
		list_length(reader->guard->tables) == 1 && !may_read_unnamed_tables(list_make1(reader->keyed->analyzed));
	reader->reread = NULL;
	reader->pages->ahead = NULL;
	if (reader->guard->written == NIL || (reader->guard->locking_query == NULL && reader->pages->held == NULL))
		return true;

	reader->pointer_column = reader->pages->held ? source_guard_indexed_column(reader->guard, false) : -1;
	if (reader->pointer_column >= 0)
		reader->pointer_binding =
			bindings_add_hidden(reader->keyset->bindings,
								get_array_type(TupleDescAttr(base->desc, reader->pointer_column)->atttypid));
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(reader));
	reader->reread = range_statement_create(reader->keyset, reader->keyed->text, STATEMENT_LOOKS_UP,
											build_reread, reader);
	MemoryContextSwitchTo(caller);
	return true;
}

static List *
paging_divide(Reader *base, int workers)
{
	PagingReader *reader = (PagingReader *) base;

	if (reader->pages->held == NULL)
		return key_bounds_divide(reader->keyed, workers > 1 ? workers * PARTS_PER_WORKER : 1);

	/* Every part of a held result scans its source, so there are few; a lone one shows its own end. */
	return workers > 1 ? key_bounds_divide(reader->keyed, workers) : list_make1(key_bounds_without_end(reader->keyed));
}

static Key
copy_key(const PagingReader *reader, Key key, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Key			copy = key.values ? keyset_copy(reader->keyset, key) : key;

	MemoryContextSwitchTo(caller);
	return copy;
}

static void
paging_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	PagingReader *reader = (PagingReader *) base;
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
reread_page(PagingReader *reader, const KeyPage *page, Chunk *chunk)
{
	KeyRange	range = {reader->remaining.lower, false, key_page_key(page, page->rows->count - 1)};
	List	   *segments = keyset_bind_range(reader->keyset, &range);
	KeyPage		current = {reader->keyed, ITEM_AND_KEY, chunk};

	if (reader->pointer_column >= 0)
		bindings_set(reader->keyset->bindings, reader->pointer_binding,
					 column_array(reader->keyed, reader->pointer_column, page->rows->items,
								  page->rows->count),
					 false);

	if (source_guard_locks_first(reader->guard))
	{
		foreach_ptr(char, segment, segments)
			statement_run(range_statement_for(reader->reread, segment), NULL, NULL);
	}
	for (int i = 0; i < list_length(segments) && !current.has_more; i++)
		statement_run(range_statement_for(reader->reread, list_nth(segments, i)), key_page_take_row, &current);
	return !current.has_more;
}

static void
paging_read(Reader *base, Chunk *chunk)
{
	PagingReader *reader = (PagingReader *) base;
	ChunkPage  *read = palloc(sizeof(ChunkPage));
	KeyPage    *page = &read->page;
	bool		rereads = reader->reread != NULL && !chunk->forgoes_locks;

	*page = (KeyPage) {reader->keyed, ITEM_AND_KEY, chunk};
	if (rereads)
	{
		page->rows = chunk_create(chunk->max_items, chunk->max_bytes);
		page->columns = reader->pages->held ? ITEM_AND_KEY : KEY_ONLY;
	}
	key_pages_read(reader->pages, &reader->remaining, page);
	read->all_reread = !rereads || page->rows->count == 0 || reread_page(reader, page, chunk);
	chunk->is_last = !page->has_more && read->all_reread;
	chunk->reader_data = read;
	if (reader->watch != NULL)
		key_watch_begin(reader->watch);
}

/* Where the first "count" items end; all of them reach to the end of the page. */
static Key
end_of_items(PagingReader *reader, Chunk *chunk, int count)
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

static bool
was_altered_since_snapshot(Oid table)
{
	HeapTuple	row = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	TransactionId altered_by;

	if (!HeapTupleIsValid(row))
		return false;
	altered_by = HeapTupleHeaderGetXmin(row->t_data);
	ReleaseSysCache(row);
	return XidInMVCCSnapshot(altered_by, GetTransactionSnapshot()) && !TransactionIdIsCurrentTransactionId(altered_by);
}

/*
 * Repeatable read takes its snapshot before any lock.  A table that ALTER TABLE
 * or TRUNCATE replaced in between looks empty, and its rows would be passed over.
 */
static void
check_tables_unaltered(const PagingReader *reader)
{
	ListCell   *named;
	ListCell   *member;

	foreach(named, reader->tables)
	{
		foreach(member, find_all_inheritors(lfirst_oid(named), NoLock, NULL))
			if (was_altered_since_snapshot(lfirst_oid(member)))
				ereport(ERROR,
						(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						 errmsg("table \"%s\" was altered concurrently", get_rel_name(lfirst_oid(member))),
						 errhint("The chunk might succeed if retried.")));
	}
}

static Jsonb *
paging_checkpoint(Reader *base, Chunk *chunk, int count)
{
	PagingReader *reader = (PagingReader *) base;
	Key			end = end_of_items(reader, chunk, count);
	JsonBuilder position;

	if (IsolationUsesXactSnapshot())
		check_tables_unaltered(reader);
	if (reader->watch != NULL && count > 0)
		key_watch_check(reader->watch, chunk->items, count, &(KeyRange) {end, false, reader->remaining.upper});
	MemoryContextReset(reader->pending_context);
	reader->pending = copy_key(reader, end, reader->pending_context);

	json_begin(&position);
	key_put(&position, "after", reader->keyset, end);
	if (reader->bounds_are_open)
		key_put(&position, "through", reader->keyset, reader->remaining.upper);
	return json_finish(&position);
}

static void
paging_advance(Reader *base)
{
	PagingReader *reader = (PagingReader *) base;
	MemoryContext outdated = reader->position_context;

	reader->remaining.lower = reader->pending;
	reader->position_context = reader->pending_context;
	reader->pending_context = outdated;
	if (reader->pending_held != NULL)
		held_result_discard(reader->pending_held, reader->pending_rows);
}

static char *
paging_describe(Reader *base, Chunk *chunk)
{
	PagingReader *reader = (PagingReader *) base;

	return psprintf("keys %s to %s",
					keyset_describe(reader->keyset, chunk_key(reader, chunk, 0)),
					keyset_describe(reader->keyset, chunk_key(reader, chunk, chunk->count - 1)));
}

static void
paging_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	origin->locator = keyed_locator(((PagingReader *) base)->refetch, chunk, ordinal);
}

static void
paging_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	PagingReader *reader = (PagingReader *) base;

	keyed_refetch(reader->refetch, reader->guard, reader->pages->held == NULL, refetches, count, chunk);
}

const ReaderMethods paging_reader_methods = {
	.kind = "paging_reader",
	.open = paging_open,
	.divide = paging_divide,
	.seek = paging_seek,
	.read = paging_read,
	.checkpoint = paging_checkpoint,
	.advance = paging_advance,
	.describe = paging_describe,
	.locate = paging_locate,
	.refetch = paging_refetch,
	.guard = paging_guard,
};
