/*
 * list_query.c
 *		Filling a list with the rows of a query.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/role.h"
#include "base/values.h"
#include "query/clock.h"
#include "rows/list_query.h"

typedef struct QueryFill
{
	const ListQuery *query;
	TupleDesc	columns;
	ListBuilder *builder;
	MemoryContext key_context;
	Key			last_key;
	List	   *distinct_columns;	/* their indexes */
} QueryFill;

static bool
repeats_last_row(const QueryFill *fill, const TupleTableSlot *row)
{
	const ChunkItem *last = fill->distinct_columns != NIL ? list_builder_last(fill->builder) : NULL;

	return last != NULL &&
		items_agree_in(fill->columns, fill->distinct_columns, last, &(ChunkItem) {row->tts_values, row->tts_isnull});
}

static bool
has_last_key(QueryFill *fill, const TupleTableSlot *row)
{
	const Keyset *ties = fill->query->ties;
	int			offset = row->tts_tupleDescriptor->natts - ties->count;
	Key			key = {row->tts_values + offset, row->tts_isnull + offset};
	MemoryContext caller;

	if (fill->last_key.values != NULL && keyset_compare(ties, fill->last_key, key) == 0)
		return true;
	MemoryContextReset(fill->key_context);
	caller = MemoryContextSwitchTo(fill->key_context);
	fill->last_key = keyset_copy(ties, key);
	MemoryContextSwitchTo(caller);
	return false;
}

static bool
add_query_row(TupleTableSlot *row, void *arg)
{
	QueryFill  *fill = arg;

	slot_getallattrs(row);
	if (!repeats_last_row(fill, row))
		list_builder_add(fill->builder, row->tts_values, row->tts_isnull,
						 fill->query->ties != NULL && has_last_key(fill, row));
	return true;
}

static void
run_list_query(void *arg)
{
	QueryFill  *fill = arg;

	statement_run(fill->query->statement, add_query_row, fill);
}

static void
fill_from_query(RowList *list, ListBuilder *builder)
{
	QueryFill	fill = {list->fill_arg, list->columns, builder,
	AllocSetContextCreate(CurrentMemoryContext, "pg_stride key", ALLOCSET_SMALL_SIZES)};
	int			guc_level = NewGUCNestLevel();

	for (int i = 0; i < fill.query->distinct_columns; i++)
		fill.distinct_columns = lappend_int(fill.distinct_columns, i);

	/* Sequential and bitmap scans go by page. */
	if (fill.query->needs_page_order)
	{
		role_scope_set("synchronize_seqscans", "off");
		role_scope_set("enable_indexscan", "off");
	}
	run_as_of(fill.query->statement->bindings->launched_at, run_list_query, &fill);
	AtEOXact_GUC(true, guc_level);
}

RowList *
list_of_query(const char *way, ListQuery query, int stored_columns, int shown_columns,
			  const ItemEnvironment *environment)
{
	RowList    *list = row_list_create(way, leading_columns(statement_columns(query.statement), stored_columns),
									   shown_columns, environment);

	list->fill = fill_from_query;
	list->fill_arg = memcpy(palloc(sizeof(ListQuery)), &query, sizeof(ListQuery));
	list->base.statements = list_make1(query.statement);
	list->base.total = -1;
	return list;
}
