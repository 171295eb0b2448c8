/*
 * later_rows.c
 *		Refusing a chunk that changes what a later chunk would read.
 *
 * Where analysis cannot tell, as in a function or a trigger, own_output.c assumes
 * that a write is to the item's own row of the source.  Each chunk checks that
 * before it commits, so no later one need know what it wrote.  Storing the values
 * instead would not do: nothing tells which row an item will overwrite, so
 * another session's change to that row could be lost.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/values.h"
#include "effects/changed_rows.h"
#include "query/tree.h"
#include "reader/later_rows.h"
#include "reader/written_rows.h"
#include "rows/key_lookup.h"
#include "rows/table_keys.h"

/* So many rows are looked up at a time. */
#define MAX_SUSPECTS 1024

struct LaterRows
{
	WatchedColumns columns;
	const ItemEnvironment *environment;

	/* The reader's query, keyed by those columns of the items' key that the source has. */
	KeyedQuery *rows;
	int		   *item_columns;

	/* The order of the chunks, and where the key has its first columns; NULL if it is unknown. */
	const Keyset *order;
	List	   *order_columns;

	/* Made when first wanted.  Without one, any row may be among the step's. */
	bool		has_tried_lookup;
	KeyLookup  *lookup;
};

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

/* Without "item_columns", the items end with the key. */
static bool
find_key(LaterRows *check, const KeyedQuery *keyed, const int *item_columns)
{
	List	   *sort_list = NIL;

	check->item_columns = palloc(keyed->keyset->count * sizeof(int));
	for (int i = 0; i < keyed->keyset->count; i++)
	{
		char	   *name = stored_column(keyed, i, check->columns.table);

		if (name == NULL)
			continue;
		check->item_columns[list_length(sort_list)] = item_columns ? item_columns[i] : keyed->desc->natts + i;
		check->columns.key = lappend(check->columns.key, name);
		sort_list = lappend(sort_list, make_sort(copyObject(keyed->keyset->columns[i].expression)));
	}
	if (sort_list == NIL)
		return false;
	check->rows = keyed_query_create(keyed->query, keyed->text, sort_list, check->environment->params);
	return true;
}

static int
key_column_named(const LaterRows *check, const char *name)
{
	for (int i = 0; name != NULL && i < list_length(check->columns.key); i++)
		if (strcmp(list_nth(check->columns.key, i), name) == 0)
			return i;
	return -1;
}

static void
find_order(LaterRows *check, const KeyedQuery *ordered)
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
may_change_values(const LaterRows *check, TableUser user)
{
	const WatchedColumns *columns = &check->columns;

	foreach_ptr(TableUse, write, footprint_writes_to(check->environment->footprint, columns->table))
	{
		if (write->user == user && write->assigned_columns != NIL && columns->values != NIL &&
			(columns->triggers_assign || columns_overlap(write->assigned_columns, columns->values)))
			return true;
	}
	return false;
}

/* Do rows that agree in these columns of the source have the same key? */
static bool
determines_key(const LaterRows *check, List *columns)
{
	foreach_ptr(TableIndex, index, table_indexes(check->columns.table))
	{
		if (index->identifies && list_difference_int(index->columns, columns) == NIL)
			return true;
	}
	foreach_ptr(char, name, check->columns.key)
	{
		if (!list_member_int(columns, get_attnum(check->columns.table, name)))
			return false;
	}
	return true;
}

/* Most find their rows by the key, and need not pay for the check. */
static bool
statements_may_stray(const LaterRows *check)
{
	if (!may_change_values(check, USED_BY_STATEMENT))
		return false;
	foreach_ptr(TableUse, write, footprint_writes_to(check->environment->footprint, check->columns.table))
	{
		ShownKey   *key;

		if (write->query == NULL || write->assigned_columns == NIL)
			continue;
		key = written_key_of(check->environment, write, check->columns.table);
		if (key == NULL || !determines_key(check, key->table_columns))
			return true;
	}
	return false;
}

LaterRows *
later_rows_create(const Arrangement *plan, const Reader *arranged)
{
	const KeyedQuery *keyed = arranged->reads_once ? NULL : arranged->keyed;
	const int  *item_columns = NULL;
	LaterRows  *check;

	/* A stored item is computed again once its row has changed, whoever has changed it. */
	if (arranged->reads_once && arranged->has_gone_items && plan->identity != NULL && plan->identity->item_columns != NULL)
	{
		keyed = plan->identity->rows;
		item_columns = plan->identity->item_columns;
	}
	if (keyed == NULL || !OidIsValid(plan->source) || !footprint_assigns(plan->footprint, plan->source, InvalidAttrNumber) ||
		plan->reader->locking_clauses != NIL || plan->reader->rising_key != NULL || plan->environment->replay_id != 0)
		return NULL;

	check = palloc0(sizeof(LaterRows));
	check->environment = plan->environment;
	check->columns.table = plan->source;
	check->columns.values = source_columns_in_values(plan->query, &plan->order, plan->environment);
	check->columns.triggers_assign = has_user_trigger(plan->source, TRIGGER_TYPE_ROW | TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_UPDATE);
	if (!find_key(check, keyed, item_columns))
		return NULL;
	check->columns.in_own_statements = !arranged->reads_once && statements_may_stray(check);
	if (!check->columns.in_own_statements && !may_change_values(check, USED_BY_FUNCTION))
		return NULL;

	/* Without a key, only ranges go by the identity.  A list goes by the places that its rows had then. */
	if (!plan->order.can_change && !plan->moves_rows &&
		(plan->query->keyed != NULL || !(arranged->lists_first || plan->reader->runs_once)))
		find_order(check, plan->query->keyed ? plan->query->keyed : keyed);
	return check;
}

void
later_rows_watch(const LaterRows *check)
{
	if (check != NULL)
		changed_rows_watch(&check->columns);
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
rows_of_all_partitions(const KeyedQuery *rows, Bindings *params)
{
	SelectStmt *query = copyObject(rows->query);
	List	   *conditions = conjuncts_of(query->whereClause);
	List	   *sort_list = NIL;
	KeyedQuery *all;

	query->whereClause = NULL;
	foreach_ptr(Node, condition, conditions)
	{
		if (!names_partitions_value(expression_find(condition, T_ColumnRef), params))
			query->whereClause = make_and(query->whereClause, condition);
	}
	if (names_partitions_value(tree_find((Node *) query, T_ColumnRef), params) || query->havingClause != NULL)
		return NULL;
	for (int i = 0; i < rows->keyset->count; i++)
		sort_list = lappend(sort_list, make_sort(copyObject(rows->keyset->columns[i].expression)));
	all = keyed_query_create(query, rows->text, sort_list, params);

	/* A function may learn its partition from stride.param(). */
	return may_read_unnamed_tables(list_make1(all->analyzed)) ? NULL : all;
}

static void
prepare_lookup(LaterRows *check, const Partition *partition)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(check));
	KeyedQuery *rows = partition->params ? rows_of_all_partitions(check->rows, check->environment->params) : check->rows;

	check->lookup = rows ? key_lookup_create(rows, NULL) : NULL;
	check->has_tried_lookup = true;
	MemoryContextSwitchTo(caller);
}

pg_noreturn static void
refuse_change(const LaterRows *check, Key key)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot keep the step from reading its own changes to table \"%s\"", get_rel_name(check->columns.table)),
			 errdetail("The writer, a function or a trigger has changed the row with key %s, which another chunk "
					   "may read as an item.  This chunk was rolled back.", keyset_describe(check->rows->keyset, key)),
			 errhint("Write that row in the writer's own SQL, and compute its key in the reader.  "
					 "Or, to take each row as its chunk finds it, use a paging_reader whose query ends in FOR UPDATE.")));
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

/* Only the oldest version of a row need be compared with what it is now. */
static void
examine_suspects(LaterRows *check, const Partition *partition, Suspect *suspects, int count)
{
	Keyset	   *keyset = check->rows->keyset;
	Key		   *changed = palloc(count * sizeof(Key));
	int			found = 0;
	KeyMatch   *matches;

	qsort_arg(suspects, count, sizeof(Suspect), compare_suspects, keyset);
	for (int i = 0; i < count; i++)
	{
		if ((i == 0 || keyset_compare(keyset, suspects[i - 1].key, suspects[i].key) != 0) &&
			changed_row_differs(suspects[i].index))
			changed[found++] = suspects[i].key;
	}
	if (found == 0)
		return;
	if (!check->has_tried_lookup)
		prepare_lookup(check, partition);
	if (check->lookup == NULL)
		refuse_change(check, changed[0]);
	matches = key_lookup_run(check->lookup, changed, found, SIZE_MAX, chunk_create(found, SIZE_MAX));
	for (int i = 0; i < found; i++)
	{
		if (matches[i].end > matches[i].first)
			refuse_change(check, changed[i]);
	}
}

static bool
comes_before(const LaterRows *check, Key a, Key b)
{
	int			order = 0;

	for (int i = 0; order == 0 && i < list_length(check->order_columns); i++)
	{
		int			column = list_nth_int(check->order_columns, i);

		order = ApplySortComparator(a.values[column], a.isnull[column], b.values[column], b.isnull[column],
									&check->order->columns[i].comparator);
	}
	return order < 0;
}

/* In any other part, the rows before a chunk may be those of a worker that has not reached them. */
static bool
is_first_part(const Partition *partition)
{
	return partition->params == NULL && !json_has_key(partition->bounds, "after") && json_int(partition->bounds, "first", 0) == 0;
}

static Key *
keys_of_readable_items(const LaterRows *check, const Chunk *chunk, int *count)
{
	ChunkItem  *readable = palloc(*count * sizeof(ChunkItem));
	int			kept = 0;

	for (int i = 0; i < *count; i++)
		if (chunk->items[i].values != NULL)
			readable[kept++] = chunk->items[i];
	*count = kept;
	return keys_of_items(readable, kept, check->item_columns, check->rows->keyset->count);
}

void
later_rows_check(LaterRows *check, const Partition *partition, const Chunk *chunk, int count)
{
	int64		rows = check ? changed_rows_count() : 0;
	Keyset	   *keyset;
	Key		   *own;
	Key			done_before = {0};
	MemoryContext batch_context;

	if (rows == 0)
		return;
	keyset = check->rows->keyset;
	own = keys_of_readable_items(check, chunk, &count);
	if (count > 0 && is_first_part(partition))
		done_before = own[0];
	qsort_arg(own, count, sizeof(Key), compare_keys, keyset);

	check->environment->footprint->activity = READING_ITEMS;
	batch_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride changed rows", ALLOCSET_DEFAULT_SIZES);
	for (int64 index = 0; index < rows;)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch_context);
		int64		end = Min(index + MAX_SUSPECTS, rows);
		Suspect    *suspects = palloc((end - index) * sizeof(Suspect));
		int			found = 0;

		CHECK_FOR_INTERRUPTS();
		for (; index < end; index++)
		{
			Key			key = {palloc(keyset->count * sizeof(Datum)), palloc(keyset->count * sizeof(bool))};

			if (changed_row_key(index, key.values, key.isnull) &&
				bsearch_arg(&key, own, count, sizeof(Key), compare_keys, keyset) == NULL &&
				(done_before.values == NULL || !comes_before(check, key, done_before)))
				suspects[found++] = (Suspect) {key, index};
		}
		examine_suspects(check, partition, suspects, found);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch_context);
	}
	changed_rows_close();
	check->environment->footprint->activity = WRITING_ITEMS;
}
