/*
 * key_pages.c
 *		Getting the next page of a keyed query's rows.
 *
 * A page comes from an index scan that starts where the last one ended.  Where
 * no index serves, the query is sorted once and pages come from a held result.  A
 * page never ends between equal keys.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "pg_stride.h"
#include "query/plans.h"
#include "query/tree.h"
#include "rows/key_pages.h"

/* Running the query once must be this much cheaper than a walk. */
#define ONE_RUN_ADVANTAGE 10

#define TYPICAL_PAGE_ROWS 1000

static Node *
build_page(KeyPages *pages, KeyedColumns columns, Node *condition)
{
	SelectStmt *select = keyed_select(pages->keyed, pages->keyed->query, columns, condition);

	select->limitCount = make_hidden_reference(pages->limit_binding);
	select->limitOption = LIMIT_OPTION_COUNT;
	return (Node *) select;
}

static Node *
build_item_page(Node *condition, void *pages)
{
	return build_page(pages, ITEM_AND_KEY, condition);
}

static Node *
build_key_page(Node *condition, void *pages)
{
	return build_page(pages, KEY_ONLY, condition);
}

static Node *
build_whole(Node *condition, void *arg)
{
	KeyPages   *pages = arg;

	return (Node *) keyed_select(pages->keyed, pages->keyed->query, ITEM_AND_KEY, condition);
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
		cheapest->total_cost * ONE_RUN_ADVANTAGE < walk->total_cost;
}

static void
choose_access(KeyPages *pages, PagingMode mode)
{
	KeyedQuery *keyed = pages->keyed;
	Statement  *walk = keyed->ordered;
	Plan	   *cheapest = statement_plan(keyed->ordered)->planTree;
	PlannedStmt *walk_plan;

	if (plan_blocks_on_input(cheapest))
		walk = statement_create((Node *) keyed->ordered->raw, keyed->text, keyed->ordered->bindings,
								STATEMENT_AVOID_SORT);
	walk_plan = statement_plan(walk);
	if (mode == READ_ONE_SNAPSHOT || walk_is_wasteful(walk_plan, cheapest))
		pages->held = held_result_create();
	else if (mode == READ_RECENT_ROWS)
		pages->ahead = read_ahead_create(keyed->analyzed, walk_plan->planTree);
	pages->estimated_rows = cheapest->plan_rows;
	pages->statement = pages->held ? keyed->ordered : walk;
}

KeyPages *
key_pages_create(KeyedQuery *keyed, PagingMode mode)
{
	KeyPages   *pages = palloc0(sizeof(KeyPages));

	pages->keyed = keyed;
	pages->limit_binding = bindings_add_hidden(keyed->keyset->bindings, INT8OID);
	pages->lookahead = 1;
	pages->scans[ITEM_AND_KEY] = range_statement_create(keyed->keyset, keyed->text,
														STATEMENT_AVOID_SORT, build_item_page, pages);
	pages->scans[KEY_ONLY] = range_statement_create(keyed->keyset, keyed->text,
													STATEMENT_AVOID_SORT, build_key_page, pages);
	choose_access(pages, mode);
	return pages;
}

void
key_pages_restart(KeyPages *pages, const KeyRange *remaining)
{
	RangeStatement *whole;

	if (pages->ahead != NULL)
		held_result_clear(pages->ahead->rows);
	if (pages->held == NULL)
		return;
	held_result_clear(pages->held);
	if (remaining->upper.values == NULL)
		return;
	whole = range_statement_create(pages->keyed->keyset, pages->keyed->text, 0, build_whole, pages);
	foreach_ptr(char, segment, keyset_bind_range(pages->keyed->keyset, remaining))
		statement_run(range_statement_for(whole, segment), held_result_add_row, pages->held);
}

Key
key_pages_start(KeyPages *pages)
{
	KeyPage		last = {pages->keyed, ITEM_AND_KEY, chunk_create(1, MAX_CHUNK_BYTES)};

	key_pages_restart(pages, &(KeyRange) {0});
	if (pages->held == NULL)
		return keyed_query_last_key(pages->keyed);
	statement_run(pages->keyed->ordered, held_result_add_row, pages->held);
	held_result_visit_last(pages->held, key_page_take_row, &last);
	pages->estimated_rows = (double) held_result_row_count(pages->held);
	return last.rows->count > 0 ? key_page_key(&last, 0) : (Key) {0};
}

bool
key_page_take_row(TupleTableSlot *row, void *arg)
{
	KeyPage	   *page = arg;
	Chunk	   *rows = page->rows;
	bool		is_full = chunk_is_full(rows);
	bool		tied = (is_full || rows->mark_ties) && rows->count > 0 &&
		keyset_compare(page->keyed->keyset, key_page_key(page, rows->count - 1),
					   row_key(page->keyed, row)) == 0;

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
scan_index(KeyPages *pages, const KeyRange *range, KeyPage *page)
{
	chunk_clear(page->rows);
	foreach_ptr(char, segment, keyset_bind_range(pages->keyed->keyset, range))
	{
		int			before = page->rows->count;
		int64		limit = Max(page->rows->max_items - before, 0) + pages->lookahead;

		bindings_set(pages->keyed->keyset->bindings, pages->limit_binding, Int64GetDatum(limit), false);
		statement_run(range_statement_for(pages->scans[page->columns], segment), key_page_take_row, page);
		if (page->has_more)
			break;
		if (page->rows->count - before == limit)
			return false;
	}
	return true;
}

static void
scan_ahead(KeyPages *pages, const KeyRange *range, int64 rows)
{
	HeldResult *held = pages->ahead->rows;

	held_result_clear(held);
	pages->ahead->filled_at = pages->ahead->asked_at;
	foreach_ptr(char, segment, keyset_bind_range(pages->keyed->keyset, range))
	{
		if (held_result_row_count(held) == rows)
			break;
		bindings_set(pages->keyed->keyset->bindings, pages->limit_binding,
					 Int64GetDatum(rows - held_result_row_count(held)), false);
		statement_run(range_statement_for(pages->scans[ITEM_AND_KEY], segment), held_result_add_row, held);
	}
}

/* Rows read ahead make a page only if one follows it, which shows that no tie is cut. */
static bool
take_page_read_ahead(KeyPages *pages, const KeyRange *range, KeyPage *page)
{
	HeldResult *held = pages->ahead->rows;

	if (held_result_scan(held, key_page_take_row, page))
	{
		chunk_clear(page->rows);
		scan_ahead(pages, range, (int64) READ_AHEAD_CHUNKS * page->rows->max_items + 1);
		held_result_scan(held, key_page_take_row, page);
	}
	if (page->has_more)
		page->held = held;
	else
		held_result_clear(held);
	return page->has_more;
}

void
key_pages_read(KeyPages *pages, const KeyRange *range, KeyPage *page)
{
	page->held = pages->held;
	if (pages->held != NULL)
		held_result_scan(pages->held, key_page_take_row, page);
	else if (range->upper.values != NULL &&
			 !(pages->ahead != NULL && read_ahead_pays(pages->ahead, page->rows) &&
			   take_page_read_ahead(pages, range, page)))
	{
		while (!scan_index(pages, range, page))
			pages->lookahead = Max(pages->lookahead * 8, page->rows->max_items);
	}
	if (pages->ahead != NULL)
		pages->ahead->last_bytes = page->rows->bytes;
}
