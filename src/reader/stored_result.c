/*
 * stored_result.c
 *		Stores all that another reader gives, and reads from that copy.
 *
 * A stored row has the item's columns, those of its key, and a hash for each
 * row that the item would overwrite.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/catalog.h"
#include "base/json.h"
#include "base/values.h"
#include "pg_stride.h"
#include "query/parse.h"
#include "reader/stored_result.h"
#include "replay/refetch.h"
#include "rows/row_list.h"

/* The list's "fill_arg". */
typedef struct StoredResult
{
	ReaderMethods methods;		/* the list's, with some replaced */
	const ReaderMethods *list_methods;
	Reader	   *source;
	int			width;			/* of the source's items, with their key */
	bool		refetches_by_key;
	ItemChecks	checks;			/* those that the step needs, and the rows were stored with */
} StoredResult;

static StoredResult *
result_of(Reader *list)
{
	return ((RowList *) list)->fill_arg;
}

/* Returns false if that was the source's last chunk. */
static bool
copy_chunk(RowList *list, ListBuilder *builder)
{
	StoredResult *result = list->fill_arg;
	Reader	   *source = result->source;
	Chunk	   *chunk = chunk_create(ROWS_PER_HASHING, BYTES_PER_HASHING);
	Datum	   *values = palloc(list->columns->natts * sizeof(Datum));
	bool	   *isnull = palloc(list->columns->natts * sizeof(bool));
	List	   *hashes;

	chunk->mark_ties = true;
	source->methods->read(source, chunk);
	hashes = hash_overwritten_rows(&result->checks, chunk);
	for (int n = 0; n < chunk->count; n++)
	{
		for (int i = 0; i < list->columns->natts; i++)
		{
			NullableDatum value = i < result->width ? (NullableDatum) {chunk->items[n].values[i], chunk->items[n].isnull[i]} :
				((NullableDatum *) list_nth(hashes, i - result->width))[n];

			values[i] = value.value;
			isnull[i] = value.isnull;
		}
		list_builder_add(builder, values, isnull, chunk->items[n].tied);
	}
	source->methods->checkpoint(source, chunk, chunk->count);
	source->methods->advance(source);
	return !chunk->is_last;
}

static void
copy_source(RowList *list, ListBuilder *builder)
{
	Reader	   *source = result_of(&list->base)->source;
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_stride block", ALLOCSET_DEFAULT_SIZES);
	bool		has_more;

	source->methods->seek(source, linitial(source->methods->divide(source, 1)), NULL);
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		has_more = copy_chunk(list, builder);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	} while (has_more);
}

/* The functions will not run again, so the bounds keep what they have shown. */
static List *
stored_divide(Reader *list, int workers)
{
	List	   *parts = result_of(list)->list_methods->divide(list, workers);
	const Footprint *footprint = ((RowList *) list)->environment->footprint;
	List	   *tables = NIL;
	JsonBuilder more;
	Jsonb	   *facts;
	ListCell   *cell;

	foreach_ptr(TableUse, use, footprint->uses)
	{
		if (use->user == USED_BY_READERS_FUNCTION && !use->is_target && get_rel_name(use->table) != NULL)
			tables = lappend(tables, qualified_relation_name(use->table));
	}
	result_of(list)->checks.read_at = GetCurrentTransactionStartTimestamp();
	json_begin(&more);
	json_put_texts(&more, "reads", tables);
	json_put_bool(&more, "has_effects", footprint_reader_writes(footprint));
	json_put_int(&more, "read_at", result_of(list)->checks.read_at);
	facts = json_finish(&more);
	foreach(cell, parts)
		lfirst(cell) = json_merge(lfirst(cell), facts);
	return parts;
}

void
declare_stored_reads(const ItemEnvironment *environment)
{
	foreach_ptr(char, text, json_texts(environment->bounds, "reads"))
	{
		RangeVar   *name = parse_table_name(text);
		Oid			table = get_relname_relid(name->relname, get_namespace_oid(name->schemaname, true));

		if (OidIsValid(table))
			footprint_declare_read(environment->footprint, table, USED_BY_READERS_FUNCTION);
	}
}

static void
stored_read(Reader *list, Chunk *chunk)
{
	result_of(list)->list_methods->read(list, chunk);
	settle_stale_items(&result_of(list)->checks, chunk);
}

static void
stored_locate(Reader *list, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	StoredResult *result = result_of(list);

	if (result->refetches_by_key)
		reader_locate(result->source, chunk, ordinal, origin);
	else
		result->list_methods->locate(list, chunk, ordinal, origin);
}

static void
stored_refetch(Reader *list, Refetch *refetches, int count, Chunk *chunk)
{
	StoredResult *result = result_of(list);

	if (result->refetches_by_key)
	{
		reader_refetch(result->source, refetches, count, chunk);
		return;
	}
	result->list_methods->refetch(list, refetches, count, chunk);
	settle_stale_items(&result->checks, chunk);
}

static List *
stored_hash_names(Jsonb *bounds)
{
	TupleDesc	stored = row_list_columns(bounds);
	List	   *names = NIL;

	for (int i = 0; i < stored->natts; i++)
		if (is_overwrite_check(NameStr(TupleDescAttr(stored, i)->attname)))
			names = lappend(names, NameStr(TupleDescAttr(stored, i)->attname));
	return names;
}

/* The rows may have been stored before the step's SQL was corrected. */
static void
find_stored_hashes(ItemChecks *checks, TupleDesc columns)
{
	foreach_ptr(OverwriteCheck, check, list_copy(checks->checks))
	{
		if ((check->column = column_index(columns, check->name)) >= 0)
			continue;
		if (check->is_of_read_table || !checks->can_suspect_all)
			report_unfit_checkpoint(psprintf("The step now overwrites other columns of table \"%s\" than it did "
											 "when its rows were stored.", get_rel_name(check->table)));
		checks->checks = list_delete_ptr(checks->checks, check);
		checks->suspects_all = true;
	}
}

Reader *
stored_result_create(const ResultSource *from, const ItemEnvironment *environment)
{
	StoredResult *result = palloc(sizeof(StoredResult));
	Reader	   *source = from->reader;
	List	   *names = environment->bounds ? stored_hash_names(environment->bounds) : NIL;
	RowList    *list;

	*result = (StoredResult) {.source = source, .width = from->columns->natts, .refetches_by_key = from->refetches_by_key,
	.checks = from->checks};
	if (environment->bounds == NULL || names != NIL)
		result->checks.checks = overwrite_checks(environment, source->desc, from->row_keys, from->checks_unread);
	else
		result->checks.suspects_all |= from->checks_unread && result->checks.can_suspect_all;
	result->checks.read_at = json_int(environment->bounds, "read_at", 0);
	foreach_ptr(OverwriteCheck, check, environment->bounds ? NIL : result->checks.checks)
		names = lappend(names, check->name);

	list = row_list_create(STORED_RESULT, with_hash_columns(from->columns, names), from->shown_columns, environment);
	find_stored_hashes(&result->checks, list->columns);
	list->fill = copy_source;
	list->fill_arg = result;
	result->list_methods = list->base.methods;
	result->methods = *list->base.methods;
	result->methods.divide = stored_divide;
	result->methods.read = stored_read;
	result->methods.locate = stored_locate;
	result->methods.refetch = stored_refetch;
	list->base.methods = &result->methods;
	list->base.total = source->total;
	list->base.statements = source->statements;
	list->base.reads_once = true;
	list->base.has_gone_items = result->checks.recompute != NULL;
	list->base.needs_snapshot = has_item_checks(&result->checks);
	list->base.has_row_checks = result->checks.checks != NIL;
	list->base.locked_tables = source->locked_tables;
	list->base.way = "The reader runs once, and its result is stored.";
	return &list->base;
}

/*
 * Only what has come to light since counts.  What analysis shows was known when
 * the plan was made.
 */
void
check_plan_still_holds(const ItemEnvironment *environment)
{
	Oid			table = footprint_hidden_conflict(environment->footprint);

	if (OidIsValid(table) && environment->replay_id == 0)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot go on with the step, since it has turned out to write table \"%s\", which its reader reads",
						get_rel_name(table)),
				 errdetail("A function or trigger makes the read or the write, which did not show when the step began."),
				 environment->bounds != NULL && json_bool(environment->bounds, "has_effects", false) ?
				 errhint("Make that write in the writer's own SQL, and restart the job.  The reader has changed "
						 "data, so abandoning this instance would lose its items.") :
				 errhint("Close this instance with stride.abandon_job().  Then name the table in the reader's and "
						 "the writer's own SQL, or use a paging_reader.")));
}
