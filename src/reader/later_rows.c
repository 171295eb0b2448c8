/*
 * later_rows.c
 *		Refusing a chunk that changes what a later chunk would read.
 *
 * Where analysis cannot tell, as in a function or a trigger, own_output.c assumes
 * that a write is to a row that no other item depends on.  Each chunk checks that
 * before it commits, so no later one need know what it wrote.  Storing the values
 * instead would not do: nothing tells which row an item will overwrite, so
 * another session's change to that row could be lost.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/values.h"
#include "effects/changed_rows.h"
#include "query/plans.h"
#include "query/tree.h"
#include "reader/later_rows.h"
#include "reader/read_links.h"
#include "reader/written_rows.h"
#include "rows/key_lookup.h"
#include "rows/table_keys.h"

/* So many rows are looked up at a time. */
#define MAX_SUSPECTS 1024

#define ITEM_KEY_COLUMN "stride item key %d"

/* For one of the reader's reads.  The watch's key links a row of that table to the items that depend on it. */
typedef struct ReadCheck
{
	WatchedColumns columns;

	/* A variant of the reader's query, and its expressions that equal that key; NULL if there is no link. */
	SelectStmt *raw;
	List	   *link;
	bool		is_items_key;	/* so the query need not be asked */
	KeyedQuery *rows;			/* keyed by the link, and ending with the items' key */

	/* The order of the chunks, and where the link has its first columns; NULL if it is unknown. */
	const Keyset *order;
	List	   *order_columns;

	/* Made when first wanted.  Without one, any item may depend on a row. */
	bool		has_tried_lookup;
	KeyLookup  *lookup;
} ReadCheck;

struct LaterRows
{
	const ItemEnvironment *environment;
	const KeyedQuery *keyed;	/* by the items' key */
	int		   *item_columns;
	List	   *checks;
	List	   *watches;		/* their WatchedColumns */
};

/* A chunk that is about to commit. */
typedef struct ChunkKeys
{
	const LaterRows *later;
	const Partition *partition;
	Key		   *own;			/* sorted */
	int			count;
	Key			first;			/* has no values unless all items before it are done */
} ChunkKeys;

/* A changed row that is not known to be done. */
typedef struct Suspect
{
	Key			key;
	int64		index;			/* among the changed rows */
} Suspect;

/* The name of the source's column that a key column shows as it is stored, or NULL. */
static char *
stored_column(const KeyedQuery *keyed, int index, Oid source)
{
	TableColumn origin;

	if (!keyed_column_origin(keyed, keyed->desc->natts + index, &origin) || origin.table != source ||
		column_is_virtual(origin) ||
		getBaseType(get_atttype(source, origin.column)) != getBaseType(keyed->keyset->columns[index].type))
		return NULL;
	return get_attname(source, origin.column, false);
}

static void
link_by_key(ReadCheck *check, const KeyedQuery *keyed)
{
	for (int i = 0; i < keyed->keyset->count; i++)
	{
		char	   *name = stored_column(keyed, i, check->columns.table);

		if (name == NULL)
			continue;
		check->columns.key = lappend(check->columns.key, name);
		check->link = lappend(check->link, keyed->keyset->columns[i].expression);
	}
	check->is_items_key = list_length(check->link) == keyed->keyset->count;
}

static void
link_by_conditions(ReadCheck *check, const KeyedQuery *keyed, const ReaderQuery *query, RangeTblEntry *entry)
{
	List	   *identity = NIL;
	ShownKey   *link;

	for (int i = 0; i < keyed->keyset->count; i++)
	{
		ColumnRef  *column = (ColumnRef *) keyed->keyset->columns[i].expression;

		identity = lappend_int(identity, IsA(column, ColumnRef) ? column_index(query->desc, NameListToString(column->fields)) : -1);
	}
	link = link_of_read(query, entry, identity, check->raw, keyed->desc->natts);
	for (int i = 0; link != NULL && i < list_length(link->columns); i++)
	{
		check->columns.key = lappend(check->columns.key, get_attname(entry->relid, (AttrNumber) list_nth_int(link->table_columns, i), false));
		check->link = lappend(check->link, make_integer(list_nth_int(link->columns, i) + 1));
	}
	check->is_items_key = link != NULL && equal(link->columns, identity);
}

static KeyedQuery *
keyed_by_link(const LaterRows *later, const ReadCheck *check, SelectStmt *raw)
{
	SelectStmt *with_key = keyed_select(later->keyed, raw, ITEM_AND_KEY, NULL);
	List	   *sort_list = NIL;

	with_key->sortClause = NIL;
	for (int i = 1; i < list_length(with_key->targetList); i++)
		list_nth_node(ResTarget, with_key->targetList, i)->name = psprintf(ITEM_KEY_COLUMN, i);
	foreach_ptr(Node, expression, check->link)
		sort_list = lappend(sort_list, make_sort(copyObject(expression)));
	return keyed_query_create(with_key, later->keyed->text, sort_list, later->environment->params);
}

static int
key_column_named(const ReadCheck *check, const char *name)
{
	for (int i = 0; name != NULL && i < list_length(check->columns.key); i++)
		if (strcmp(list_nth(check->columns.key, i), name) == 0)
			return i;
	return -1;
}

static void
find_order(ReadCheck *check, const KeyedQuery *ordered)
{
	check->order = ordered->keyset;
	for (int i = 0; i < ordered->keyset->count; i++)
	{
		int			column = key_column_named(check, stored_column(ordered, i, check->columns.table));

		if (column < 0)
			break;
		check->order_columns = lappend_int(check->order_columns, column);
	}
}

static bool
may_change_values(const WatchedColumns *columns, const TableUse *write)
{
	return (columns->minds_existence && (write->inserts || write->deletes)) ||
		(write->assigned_columns != NIL && columns->values != NIL &&
		 (columns->triggers_assign || columns_overlap(write->assigned_columns, columns->values)));
}

/* Do rows that agree in these columns of the source have the same key? */
static bool
determines_key(const WatchedColumns *watch, List *columns)
{
	if (picks_one_row(watch->table, columns))
		return true;
	foreach_ptr(char, name, watch->key)
	{
		if (!list_member_int(columns, get_attnum(watch->table, name)))
			return false;
	}
	return true;
}

/* Most find their rows by the key, and need not pay for the check. */
static bool
statements_may_stray(const WatchedColumns *watch, const ItemEnvironment *environment)
{
	foreach_ptr(TableUse, write, footprint_writes_to(environment->footprint, watch->table))
	{
		ShownKey   *key;

		if (write->query == NULL || write->assigned_columns == NIL || !may_change_values(watch, write))
			continue;
		key = written_key_of(environment, write, watch->table);
		if (key == NULL || !determines_key(watch, key->table_columns))
			return true;
	}
	return false;
}

static int
hint_at_ways_out(void)
{
	return errhint("Write that row in the writer's own SQL, and compute its key in the reader.  Or, to take each row as "
				   "its chunk finds it, read it in the processor, or use a paging_reader whose query ends in FOR UPDATE.");
}

static bool
can_see_changed_rows(const LaterRows *later, Oid table)
{
	return table_has_places(table) &&
		(!later->environment->footprint->writes_remotely || plan_is_local(statement_plan(later->keyed->ordered)));
}

static bool
needs_watch(const LaterRows *later, const WatchedColumns *watch)
{
	bool		is_needed = false;

	foreach_ptr(TableUse, write, footprint_writes_to(later->environment->footprint, watch->table))
	{
		if (!watch_follows(watch, write->user) || !may_change_values(watch, write))
			continue;
		if (write->user == USED_BY_FUNCTION && !can_see_changed_rows(later, watch->table))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot keep the step from reading its own changes to table \"%s\"", get_rel_name(watch->table)),
					 errdetail("A function or a trigger changes it, and the step cannot see which of its rows, "
							   "as on another server."),
					 hint_at_ways_out()));
		is_needed = true;
	}
	return is_needed;
}

/* NULL if nothing that analysis has left open can change what is read there. */
static ReadCheck *
check_of_read(const LaterRows *later, const Arrangement *plan, const Reader *arranged, const TableUse *read)
{
	bool		is_source = read->entry != NULL && read->entry == source_entry_of(plan->query, &plan->order);
	ReadCheck  *check;
	WatchedColumns *watch;

	if (footprint_writes_to(plan->footprint, read->table) == NIL || (arranged->reads_once && !is_source))
		return NULL;
	check = palloc0(sizeof(ReadCheck));
	check->raw = copyObject(later->keyed->query);
	watch = &check->columns;
	watch->table = read->table;
	watch->values = columns_in_values(plan->query, &plan->order, plan->environment, read);
	watch->triggers_assign = has_user_trigger(read->table, TRIGGER_TYPE_ROW | TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_UPDATE);
	watch->minds_existence = !arranged->reads_once && (!is_source || plan->order.has_groups);
	if (is_source)
		link_by_key(check, later->keyed);
	watch->in_own_statements = check->link != NIL && !arranged->reads_once && statements_may_stray(watch, plan->environment);

	/* Without a key, only ranges go by the identity.  A list goes by the places that its rows had then. */
	if (check->link != NIL && !plan->order.can_change && !plan->moves_rows &&
		(plan->query->keyed != NULL || !(arranged->lists_first || plan->reader->runs_once)))
		find_order(check, plan->query->keyed ? plan->query->keyed : later->keyed);
	if (check->link == NIL && read->entry != NULL)
		link_by_conditions(check, later->keyed, plan->query, read->entry);

	/* A foreign key acts on the rows that belong to the one written, so only a link could show that they are another item's. */
	watch->in_foreign_keys = check->link != NIL;
	if (!needs_watch(later, watch))
		return NULL;
	check->rows = check->link != NIL ? keyed_by_link(later, check, check->raw) : NULL;
	return check;
}

LaterRows *
later_rows_create(const Arrangement *plan, const Reader *arranged)
{
	LaterRows  *later = palloc(sizeof(LaterRows));
	const int  *item_columns = NULL;

	*later = (LaterRows) {plan->environment, arranged->reads_once ? NULL : arranged->keyed};

	/* A stored item is computed again once its row has changed, whoever has changed it. */
	if (arranged->reads_once && arranged->has_gone_items && plan->identity != NULL && plan->identity->item_columns != NULL)
	{
		later->keyed = plan->identity->rows;
		item_columns = plan->identity->item_columns;
	}
	if (later->keyed == NULL || plan->reader->locking_clauses != NIL || plan->reader->rising_key != NULL ||
		plan->environment->replay_id != 0)
		return NULL;

	/* Other items end with their key. */
	later->item_columns = palloc(later->keyed->keyset->count * sizeof(int));
	for (int i = 0; i < later->keyed->keyset->count; i++)
		later->item_columns[i] = item_columns ? item_columns[i] : later->keyed->desc->natts + i;
	foreach_ptr(TableUse, read, reads_behind_values(plan->query, &plan->order, plan->environment))
	{
		ReadCheck  *check = check_of_read(later, plan, arranged, read);

		if (check == NULL)
			continue;
		later->checks = lappend(later->checks, check);
		later->watches = lappend(later->watches, &check->columns);
	}
	return later->checks != NIL ? later : NULL;
}

void
later_rows_watch(const LaterRows *later)
{
	if (later != NULL)
		changed_rows_watch(later->watches);
}

static bool
names_partitions_value(List *references, const Bindings *params)
{
	foreach_ptr(ColumnRef, ref, references)
	{
		if (list_length(ref->fields) == 2 && strcmp(strVal(linitial(ref->fields)), PARAMS_QUALIFIER) == 0 &&
			IsA(lsecond(ref->fields), String) && column_index(params->own_columns, strVal(lsecond(ref->fields))) >= 0)
			return true;
	}
	return false;
}

/* The query without the conditions that choose a partition's rows; NULL if that may not give those of all. */
static KeyedQuery *
rows_of_all_partitions(const LaterRows *later, const ReadCheck *check)
{
	Bindings   *params = later->environment->params;
	SelectStmt *query = copyObject(check->raw);
	List	   *conditions = conjuncts_of(query->whereClause);
	KeyedQuery *all;

	query->whereClause = NULL;
	foreach_ptr(Node, condition, conditions)
	{
		if (!names_partitions_value(expression_find(condition, T_ColumnRef), params))
			query->whereClause = make_and(query->whereClause, condition);
	}
	if (names_partitions_value(tree_find((Node *) query, T_ColumnRef), params) || query->havingClause != NULL)
		return NULL;
	all = keyed_by_link(later, check, query);

	/* A function may learn its partition from stride.param(). */
	return may_read_unnamed_tables(list_make1(all->analyzed)) ? NULL : all;
}

static void
prepare_lookup(ReadCheck *check, const ChunkKeys *chunk)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(check));
	KeyedQuery *rows = chunk->partition->params ? rows_of_all_partitions(chunk->later, check) : check->rows;

	check->lookup = rows ? key_lookup_create(rows, NULL) : NULL;
	check->has_tried_lookup = true;
	MemoryContextSwitchTo(caller);
}

pg_noreturn static void
refuse_change(const ReadCheck *check, const Key *key)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot keep the step from reading its own changes to table \"%s\"", get_rel_name(check->columns.table)),
			 key != NULL ?
			 errdetail("The writer, a function or a trigger has changed the row with key %s, which another chunk "
					   "may read for an item.  This chunk was rolled back.", keyset_describe(check->rows->keyset, *key)) :
			 errdetail("A function or a trigger has changed the table, and the reader does not show which items use "
					   "which of its rows.  This chunk was rolled back."),
			 hint_at_ways_out()));
}

static int
compare_keys(const void *a, const void *b, void *keyset)
{
	return keyset_compare(keyset, *(const Key *) a, *(const Key *) b);
}

static int
compare_suspects(const void *a, const void *b, void *keyset)
{
	const Suspect *left = a;
	const Suspect *right = b;
	int			order = keyset_compare(keyset, left->key, right->key);

	return order != 0 ? order : (left->index > right->index) - (left->index < right->index);
}

static bool
is_own_key(const ChunkKeys *chunk, Key key)
{
	return bsearch_arg(&key, chunk->own, chunk->count, sizeof(Key), compare_keys, chunk->later->keyed->keyset) != NULL;
}

/* Several rows of a table may have the same link, so none can stand for the others. */
static void
examine_suspects(ReadCheck *check, const ChunkKeys *chunk, Suspect *suspects, int count)
{
	Keyset	   *keyset = check->rows->keyset;
	int			key_column = check->rows->desc->natts - chunk->later->keyed->keyset->count;
	Key		   *changed = palloc(count * sizeof(Key));
	int			found = 0;
	Chunk	   *rows;
	KeyMatch   *matches;

	qsort_arg(suspects, count, sizeof(Suspect), compare_suspects, keyset);
	for (int i = 0; i < count; i++)
	{
		if ((found == 0 || keyset_compare(keyset, changed[found - 1], suspects[i].key) != 0) &&
			changed_row_differs(&check->columns, suspects[i].index))
			changed[found++] = suspects[i].key;
	}
	if (found == 0)
		return;
	if (!check->has_tried_lookup)
		prepare_lookup(check, chunk);
	if (check->lookup == NULL)
		refuse_change(check, &changed[0]);
	rows = chunk_create(found, SIZE_MAX);
	matches = key_lookup_run(check->lookup, changed, found, SIZE_MAX, rows);
	for (int i = 0; i < found; i++)
	{
		for (int n = matches[i].first; n < matches[i].end; n++)
			if (!is_own_key(chunk, (Key) {rows->items[n].values + key_column, rows->items[n].isnull + key_column}))
				refuse_change(check, &changed[i]);
	}
}

/* Only a link that is the items' key can be compared with one. */
static bool
is_done(const ReadCheck *check, const ChunkKeys *chunk, Key key)
{
	int			order = 0;

	for (int i = 0; chunk->first.values != NULL && check->is_items_key && order == 0 && i < list_length(check->order_columns); i++)
	{
		int			column = list_nth_int(check->order_columns, i);

		order = ApplySortComparator(key.values[column], key.isnull[column], chunk->first.values[column],
									chunk->first.isnull[column], &check->order->columns[i].comparator);
	}
	return order < 0;
}

static void
check_changed_rows(ReadCheck *check, const ChunkKeys *chunk, int64 first, int64 end)
{
	int			width = list_length(check->link);
	Suspect    *suspects = palloc(2 * (end - first) * sizeof(Suspect));
	int			count = 0;

	for (int64 index = first; index < end; index++)
	{
		if (width == 0 && changed_row_differs(&check->columns, index))
			refuse_change(check, NULL);
		for (RowVersion version = VERSION_AS_NOTED; width > 0 && version <= VERSION_UNDER_NEW_KEY; version++)
		{
			Key			key = {palloc(width * sizeof(Datum)), palloc(width * sizeof(bool))};

			if (changed_row_key(&check->columns, index, version, key.values, key.isnull) &&
				!(check->is_items_key && is_own_key(chunk, key)) && !is_done(check, chunk, key))
				suspects[count++] = (Suspect) {key, index};
		}
	}
	if (count > 0)
		examine_suspects(check, chunk, suspects, count);
}

/* In any other part, the rows before a chunk may be those of a worker that has not reached them. */
static bool
is_first_part(const Partition *partition)
{
	return partition->params == NULL && !json_has_key(partition->bounds, "after") && json_int(partition->bounds, "first", 0) == 0;
}

static ChunkKeys
keys_of_chunk(const LaterRows *later, const Partition *partition, const Chunk *chunk, int count)
{
	ChunkItem  *readable = palloc(count * sizeof(ChunkItem));
	ChunkKeys	keys = {later, partition};

	for (int i = 0; i < count; i++)
		if (chunk->items[i].values != NULL)
			readable[keys.count++] = chunk->items[i];
	keys.own = keys_of_items(readable, keys.count, later->item_columns, later->keyed->keyset->count);
	if (keys.count > 0 && is_first_part(partition))
		keys.first = keys.own[0];
	qsort_arg(keys.own, keys.count, sizeof(Key), compare_keys, later->keyed->keyset);
	return keys;
}

void
later_rows_check(LaterRows *later, const Partition *partition, const Chunk *chunk, int count)
{
	int64		rows = later ? changed_rows_count() : 0;
	ChunkKeys	keys;
	MemoryContext batch_context;

	if (rows == 0)
		return;
	keys = keys_of_chunk(later, partition, chunk, count);
	later->environment->footprint->activity = READING_ITEMS;
	batch_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride changed rows", ALLOCSET_DEFAULT_SIZES);
	for (int64 first = 0; first < rows; first += MAX_SUSPECTS)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch_context);

		CHECK_FOR_INTERRUPTS();
		foreach_ptr(ReadCheck, check, later->checks)
			check_changed_rows(check, &keys, first, Min(first + MAX_SUSPECTS, rows));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch_context);
	}
	changed_rows_close();
	later->environment->footprint->activity = WRITING_ITEMS;
}
