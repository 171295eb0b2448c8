/*
 * paging_reader.c
 *		Reads a query's rows in the order of a key.
 *
 * The position is the last key committed, and a chunk never ends between
 * equal keys.  A page comes from an index scan that starts at the position;
 * where no index serves, the query is sorted once and pages come from a spool.
 *
 * If the step writes its own source, the page only says how far the chunk
 * reaches, and the rows up to there are locked and read again.  The page itself
 * cannot be read with locks: a row whose key was being changed would come back
 * out of order, and move the position past rows not yet read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "item/key_bounds.h"
#include "item/keyed_recall.h"
#include "item/paging_reader.h"
#include "item/read_ahead.h"
#include "item/source_guard.h"
#include "item/spool.h"
#include "query/plans.h"
#include "query/tree.h"

/* Running the query once must be this much cheaper than a walk. */
#define SPOOL_ADVANTAGE 10

#define TYPICAL_PAGE_ROWS 1000

typedef struct PagingReader
{
	Reader		base;
	KeyedQuery *keyed;
	Keyset	   *keyset;
	PagingMode	mode;
	Spool	   *spool;			/* NULL if pages come from an index */
	RangeStatement *pages[ITEM_AND_KEY + 1];
	int			limit_binding;
	int64		lookahead;		/* rows past a page's end to ask for, to see its ties */

	ReadAhead  *ahead;			/* NULL if rows must not be read early */
	KeyedRecall *recall;

	bool		key_is_checked;
	SourceGuard *guard;
	RangeStatement *reread;		/* NULL if a page's rows are used as they are */
	int			pointer_column; /* leads a reread to spooled rows by index, or -1 */
	int			pointer_binding;

	KeyRange	remaining;		/* has no upper.values if nothing remains */
	bool		bounds_are_open;	/* so the position holds the upper end */
	MemoryContext bounds_context;
	MemoryContext position_context;
	MemoryContext pending_context;
	Key			pending;
	Spool	   *pending_spool;	/* that the pending rows came from, or NULL */
	int			pending_rows;
} PagingReader;

typedef struct KeyPage
{
	PagingReader *reader;
	KeyedColumns columns;
	Chunk	   *rows;
	bool		has_more;
	bool		all_reread;
	Spool	   *spool;			/* that its rows came from, or NULL */
} KeyPage;

static Key
page_key(const KeyPage *page, int index)
{
	return item_key(page->reader->keyed, page->columns, &page->rows->items[index]);
}

static Key
chunk_key(const PagingReader *reader, const Chunk *chunk, int index)
{
	return item_key(reader->keyed, ITEM_AND_KEY, &chunk->items[index]);
}

static Node *
build_page(PagingReader *reader, KeyedColumns columns, Node *condition)
{
	SelectStmt *select = keyed_select(reader->keyed, reader->keyed->query, columns, condition);

	select->limitCount = make_hidden_reference(reader->limit_binding);
	select->limitOption = LIMIT_OPTION_COUNT;
	return (Node *) select;
}

static Node *
build_item_page(Node *condition, void *reader)
{
	return build_page(reader, ITEM_AND_KEY, condition);
}

static Node *
build_key_page(Node *condition, void *reader)
{
	return build_page(reader, KEY_ONLY, condition);
}

static Node *
build_whole(Node *condition, void *arg)
{
	PagingReader *reader = arg;

	return (Node *) keyed_select(reader->keyed, reader->keyed->query, ITEM_AND_KEY, condition);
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

/* The planner overrates a plain walk of a large table, so its costs decide only some cases. */
static bool
walk_is_wasteful(const PlannedStmt *plan, const Plan *cheapest)
{
	const Plan *walk = plan->planTree;

	if (plan_blocks_on_input(walk))
		return true;

	/* Every page would compute anew a subquery that the whole needs once. */
	if (plan->subplans != NIL &&
		walk->startup_cost * walk->plan_rows / TYPICAL_PAGE_ROWS > cheapest->total_cost)
		return true;

	/* Another index finds the few rows wanted, or the walk joins a table that has none. */
	return (!plan_contains(cheapest, T_SeqScan) || plan_contains(walk, T_SeqScan) ||
			plan_contains(walk, T_Material)) &&
		cheapest->total_cost * SPOOL_ADVANTAGE < walk->total_cost;
}

/* Decides between an index walk and a spool, and estimates the rows. */
static void
choose_access(PagingReader *reader)
{
	KeyedQuery *keyed = reader->keyed;
	Statement  *walk = keyed->ordered;
	Plan	   *cheapest = statement_plan(keyed->ordered)->planTree;
	PlannedStmt *walk_plan;

	if (plan_blocks_on_input(cheapest))
		walk = statement_create((Node *) keyed->ordered->raw, keyed->text, keyed->ordered->bindings,
								STATEMENT_AVOID_SORT);
	walk_plan = statement_plan(walk);
	if (reader->mode == READ_ONE_SNAPSHOT || walk_is_wasteful(walk_plan, cheapest))
		reader->spool = spool_create();
	else if (reader->mode == READ_CURRENT_ROWS)
		reader->ahead = read_ahead_create(keyed->analyzed, walk_plan->planTree);
	reader->base.total = cheapest->plan_rows;
	reader->base.statements = list_make1(reader->spool ? keyed->ordered : walk);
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
	reader->mode = mode;
	reader->limit_binding = bindings_add_hidden(keyed->keyset->bindings, INT8OID);
	reader->lookahead = 1;
	reader->pages[ITEM_AND_KEY] = range_statement_create(keyed->keyset, keyed->text,
														 STATEMENT_AVOID_SORT, build_item_page, reader);
	reader->pages[KEY_ONLY] = range_statement_create(keyed->keyset, keyed->text,
													 STATEMENT_AVOID_SORT, build_key_page, reader);
	if (mode == READ_CURRENT_ROWS)
		reader->guard = source_guard_create(keyed);
	reader->recall = keyed_recall_create(keyed, mode == READ_CURRENT_KEYS);
	reader->bounds_context = make_key_context();
	reader->position_context = make_key_context();
	reader->pending_context = make_key_context();
	choose_access(reader);
	return &reader->base;
}

bool
paging_reader_is_spooled(Reader *reader)
{
	return ((PagingReader *) reader)->spool != NULL;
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

static bool
paging_guard(Reader *base, const WriteSet *writes)
{
	PagingReader *reader = (PagingReader *) base;
	MemoryContext caller;

	if (!reader->key_is_checked)
		refuse_assigned_key(reader->keyed, writes->queries);
	reader->key_is_checked = true;
	if (reader->guard == NULL || !source_guard_update(reader->guard, writes))
		return false;

	base->needs_repeatable_read = reader->guard->writes_lookup || reader->guard->locking_query == NULL;
	base->can_forgo_locks = !base->needs_repeatable_read && reader->spool == NULL &&
		list_length(reader->guard->tables) == 1 && !may_read_unnamed_tables(list_make1(reader->keyed->analyzed));
	reader->reread = NULL;
	reader->ahead = NULL;
	if (reader->guard->written == NIL || (reader->guard->locking_query == NULL && reader->spool == NULL))
		return true;

	reader->pointer_column = reader->spool ? source_guard_indexed_column(reader->guard) : -1;
	if (reader->pointer_column >= 0)
		reader->pointer_binding =
			bindings_add_hidden(reader->keyset->bindings,
								get_array_type(TupleDescAttr(base->desc, reader->pointer_column)->atttypid));
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(reader));
	reader->reread = range_statement_create(reader->keyset, reader->keyed->text, 0,
											build_reread, reader);
	MemoryContextSwitchTo(caller);
	return true;
}

static List *
paging_divide(Reader *base, int workers)
{
	PagingReader *reader = (PagingReader *) base;

	if (reader->spool == NULL)
		return key_bounds_divide(reader->keyed, workers > 1 ? workers * PARTS_PER_WORKER : 1);

	/* Every part of a spooled query scans its source, so there are few; a lone one shows its own end. */
	return workers > 1 ? key_bounds_divide(reader->keyed, workers) : list_make1(key_bounds_open(reader->keyed));
}

static bool
take_upper_end(TupleTableSlot *row, void *arg)
{
	PagingReader *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->bounds_context);

	reader->remaining.upper = keyset_copy(reader->keyset, row_key(reader->keyed, row));
	MemoryContextSwitchTo(caller);
	return false;
}

static void
fill_spool(PagingReader *reader, bool is_open)
{
	spool_clear(reader->spool);
	if (is_open)
	{
		statement_run(reader->keyed->ordered, spool_add_row, reader->spool);
		spool_visit_last(reader->spool, take_upper_end, reader);
		reader->base.total = (double) spool_row_count(reader->spool);
	}
	else if (reader->remaining.upper.values != NULL)
	{
		RangeStatement *whole = range_statement_create(reader->keyset, reader->keyed->text, 0,
													   build_whole, reader);

		foreach_ptr(char, segment, keyset_bind_range(reader->keyset, &reader->remaining))
			statement_run(range_statement_for(whole, segment), spool_add_row, reader->spool);
	}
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

	/* An index may have been added since the bounds were made. */
	if (is_open && position == NULL && reader->spool == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->bounds_context);

		reader->remaining.upper = keyed_query_last_key(reader->keyed);
		MemoryContextSwitchTo(caller);
	}
	if (reader->ahead != NULL)
		spool_clear(reader->ahead->rows);
	if (reader->spool != NULL)
		fill_spool(reader, is_open && position == NULL);
}

/* Takes rows until the page is full and the next one has another key. */
static bool
take_row(TupleTableSlot *row, void *arg)
{
	KeyPage	   *page = arg;
	Chunk	   *rows = page->rows;
	bool		is_full = chunk_is_full(rows);
	bool		tied = (is_full || rows->mark_ties) && rows->count > 0 &&
		keyset_compare(page->reader->keyset, page_key(page, rows->count - 1),
					   row_key(page->reader->keyed, row)) == 0;

	if (is_full && !tied)
	{
		page->has_more = true;
		return false;
	}
	chunk_add_row(rows, row)->tied = tied;
	return true;
}

/* Returns false if a LIMIT may have cut a run of equal keys. */
static bool
scan_index(PagingReader *reader, KeyPage *page)
{
	chunk_clear(page->rows);
	foreach_ptr(char, segment, keyset_bind_range(reader->keyset, &reader->remaining))
	{
		int			before = page->rows->count;
		int64		limit = Max(page->rows->max_items - before, 0) + reader->lookahead;

		bindings_set(reader->keyset->bindings, reader->limit_binding, Int64GetDatum(limit), false);
		statement_run(range_statement_for(reader->pages[page->columns], segment), take_row, page);
		if (page->has_more)
			break;
		if (page->rows->count - before == limit)
			return false;
	}
	return true;
}

static void
scan_ahead(PagingReader *reader, int64 rows)
{
	Spool	   *spool = reader->ahead->rows;

	spool_clear(spool);
	reader->ahead->filled_at = reader->ahead->asked_at;
	foreach_ptr(char, segment, keyset_bind_range(reader->keyset, &reader->remaining))
	{
		if (spool_row_count(spool) == rows)
			break;
		bindings_set(reader->keyset->bindings, reader->limit_binding,
					 Int64GetDatum(rows - spool_row_count(spool)), false);
		statement_run(range_statement_for(reader->pages[ITEM_AND_KEY], segment), spool_add_row, spool);
	}
}

/* Rows read ahead make a page only if one follows it, which shows that no tie is cut. */
static bool
take_page_read_ahead(PagingReader *reader, KeyPage *page)
{
	Spool	   *spool = reader->ahead->rows;

	if (spool_scan(spool, take_row, page))
	{
		chunk_clear(page->rows);
		scan_ahead(reader, (int64) READ_AHEAD_CHUNKS * page->rows->max_items + 1);
		spool_scan(spool, take_row, page);
	}
	if (page->has_more)
		page->spool = spool;
	else
		spool_clear(spool);
	return page->has_more;
}

static void
read_page(PagingReader *reader, KeyPage *page)
{
	page->spool = reader->spool;
	if (reader->spool != NULL)
		spool_scan(reader->spool, take_row, page);
	else if (reader->remaining.upper.values != NULL &&
			 !(reader->ahead != NULL && read_ahead_pays(reader->ahead, page->rows) &&
			   take_page_read_ahead(reader, page)))
	{
		while (!scan_index(reader, page))
			reader->lookahead = Max(reader->lookahead * 8, page->rows->max_items);
	}
	if (reader->ahead != NULL)
		reader->ahead->last_bytes = page->rows->bytes;
}

static void
reread_page(PagingReader *reader, KeyPage *page, Chunk *chunk)
{
	KeyRange	range = {reader->remaining.lower, false, page_key(page, page->rows->count - 1)};
	List	   *segments = keyset_bind_range(reader->keyset, &range);
	KeyPage		current = {reader, ITEM_AND_KEY, chunk};

	if (reader->pointer_column >= 0)
		bindings_set(reader->keyset->bindings, reader->pointer_binding,
					 column_array(reader->keyed, reader->pointer_column, page->rows->items,
								  page->rows->count),
					 false);

	/* Other tables are read as of before the wait for a lock, so lock first. */
	if (reader->guard->locking_query != NULL && list_length(reader->guard->tables) > 1)
	{
		foreach_ptr(char, segment, segments)
			statement_run(range_statement_for(reader->reread, segment), NULL, NULL);
	}
	for (int i = 0; i < list_length(segments) && !current.has_more; i++)
		statement_run(range_statement_for(reader->reread, list_nth(segments, i)), take_row, &current);
	page->all_reread = !current.has_more;
}

static void
paging_read(Reader *base, Chunk *chunk)
{
	PagingReader *reader = (PagingReader *) base;
	KeyPage    *page = palloc(sizeof(KeyPage));
	bool		rereads = reader->reread != NULL && !chunk->forgoes_locks;

	*page = (KeyPage) {reader, ITEM_AND_KEY, chunk, false, true};
	if (rereads)
	{
		page->rows = chunk_create(chunk->max_items, chunk->max_bytes);
		page->columns = reader->spool ? ITEM_AND_KEY : KEY_ONLY;
	}
	read_page(reader, page);
	if (rereads && page->rows->count > 0)
		reread_page(reader, page, chunk);
	chunk->is_last = !page->has_more && page->all_reread;
	chunk->reader_data = page;
}

/* Where the first "count" items end; all of them reach to the end of the page. */
static Key
end_of_items(PagingReader *reader, Chunk *chunk, int count)
{
	KeyPage	   *page = chunk->reader_data;
	Key			end = count > 0 ? chunk_key(reader, chunk, count - 1) : reader->remaining.lower;

	reader->pending_rows = 0;
	reader->pending_spool = page ? page->spool : NULL;
	if (page == NULL || page->rows->count == 0)
		return end;
	if (count == chunk->count && page->all_reread)
	{
		reader->pending_rows = page->rows->count;
		return page_key(page, page->rows->count - 1);
	}
	while (page->spool != NULL && count > 0 && reader->pending_rows < page->rows->count &&
		   keyset_compare(reader->keyset, page_key(page, reader->pending_rows), end) <= 0)
		reader->pending_rows++;
	return end;
}

static Jsonb *
paging_checkpoint(Reader *base, Chunk *chunk, int count)
{
	PagingReader *reader = (PagingReader *) base;
	Key			end = end_of_items(reader, chunk, count);
	MemoryContext caller = MemoryContextSwitchTo(reader->pending_context);
	JsonBuilder position;

	MemoryContextReset(reader->pending_context);
	reader->pending = end.values ? keyset_copy(reader->keyset, end) : end;
	MemoryContextSwitchTo(caller);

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
	if (reader->pending_spool != NULL)
		spool_discard(reader->pending_spool, reader->pending_rows);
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
	origin->locator = keyed_locator(((PagingReader *) base)->recall, chunk, ordinal);
}

static void
paging_recall(Reader *base, Recall *recalls, int count, Chunk *chunk)
{
	PagingReader *reader = (PagingReader *) base;

	keyed_recall(reader->recall, reader->guard, reader->spool == NULL, recalls, count, chunk);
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
	.recall = paging_recall,
	.guard = paging_guard,
};
