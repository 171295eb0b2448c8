/*
 * row_finder.c
 *		Finding listed rows where they are now.
 *
 * A ctid is only a hint: an update moves the row, and VACUUM FULL or a restore
 * moves them all.  So the row at that place must have the entry's key, and is
 * otherwise looked up by it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "base/values.h"
#include "chunk/buffer.h"
#include "compat.h"
#include "query/tree.h"
#include "rows/keyset.h"
#include "rows/row_finder.h"

#define ENTRY_ALIAS "stride entry"
#define ROW_ALIAS	"stride row"

struct RowFinder
{
	Oid			table;
	bool		has_partitions; /* in its entries; the table may have been swapped since */
	List	   *key_names;
	int			place_column;
	TupleDesc	entries;
	Statement  *by_key;			/* NULL without a key */
};

/* A table or partition, while rows are looked for in it. */
typedef struct OpenTable
{
	FoundRows	found;
	int			capacity;
	Relation	relation;		/* NULL if it is no longer part of the table */
	PlaceReader places;
	AttrNumber	key[INDEX_MAX_KEYS];
} OpenTable;

typedef struct Search
{
	const RowFinder *finder;
	List	   *tables;			/* OpenTables */
	ItemList	moved;
} Search;

static Statement *
build_lookup(const RowFinder *finder)
{
	SelectStmt *select = make_select(list_make3(make_target(make_item_index(), NULL),
												make_target(make_column(ROW_ALIAS, "ctid"), NULL),
												make_target(make_column(ROW_ALIAS, "tableoid"), NULL)),
									 lappend(make_items_from(finder->entries, ENTRY_ALIAS), make_table_name(finder->table, ROW_ALIAS)));

	foreach_ptr(char, column, finder->key_names)
		select->whereClause = make_and(select->whereClause,
									   make_key_equality(finder->table, get_attnum(finder->table, column),
														 make_column(ROW_ALIAS, column), make_column(ENTRY_ALIAS, column)));
	return statement_create((Node *) select, "", bindings_copy(NULL), STATEMENT_LOOKS_UP);
}

RowFinder *
row_finder_create(Oid table, List *key, TupleDesc entries)
{
	RowFinder  *finder = palloc(sizeof(RowFinder));
	ListCell   *cell;

	*finder = (RowFinder) {table, column_index(entries, PARTITION_COLUMN) >= 0, NIL,
		Max(list_length(key), 1), entries};
	foreach(cell, key)
		finder->key_names = lappend(finder->key_names, get_attname(table, (AttrNumber) lfirst_int(cell), false));
	if (key != NIL)
		finder->by_key = build_lookup(finder);
	return finder;
}

static ItemPointer
place_of(const RowFinder *finder, const ChunkItem *entry)
{
	return (ItemPointer) DatumGetPointer(entry->values[finder->place_column]);
}

/* After a restore, an entry's OID may be that of any table. */
static OpenTable *
open_table(Search *search, Oid id)
{
	const RowFinder *finder = search->finder;
	OpenTable  *table;

	foreach_ptr(OpenTable, known, search->tables)
	{
		if (known->found.table == id)
			return known;
	}
	table = palloc0(sizeof(OpenTable));
	table->found.table = id;
	search->tables = lappend(search->tables, table);
	if (id == finder->table || (get_rel_relkind(id) == RELKIND_RELATION &&
								list_member_oid(table_ancestors(id), finder->table)))
		table->relation = try_relation_open(id, AccessShareLock);
	if (table->relation == NULL)
		return table;
	table->places = place_reader_begin(table->relation);
	for (int i = 0; i < list_length(finder->key_names); i++)
		table->key[i] = get_attnum(id, list_nth(finder->key_names, i));
	return table;
}

static void
add_found(OpenTable *table, const ChunkItem *entry)
{
	FoundRows  *found = &table->found;

	if (found->count == table->capacity)
	{
		table->capacity = Max(4 * table->capacity, 256);
		found->items = found->items ? repalloc(found->items, table->capacity * sizeof(ChunkItem)) :
			palloc(table->capacity * sizeof(ChunkItem));
	}
	found->items[found->count++] = *entry;
}

static bool
has_key_of(const RowFinder *finder, const OpenTable *table, HeapTuple row, const ChunkItem *entry)
{
	TupleDesc	desc = RelationGetDescr(table->relation);

	for (int i = 0; i < list_length(finder->key_names); i++)
	{
		bool		isnull;
		Datum		value = heap_getattr(row, table->key[i], desc, &isnull);

		if (isnull || !datum_image_eq(value, entry->values[i], TupleDescCompactAttr(desc, table->key[i] - 1)->attbyval,
									  TupleDescCompactAttr(desc, table->key[i] - 1)->attlen))
			return false;
	}
	return true;
}

static bool
is_at_hint(const RowFinder *finder, OpenTable *table, const ChunkItem *entry)
{
	HeapTuple	row = &table->places.row;

	if (!place_reader_find(&table->places, place_of(finder, entry), GetActiveSnapshot()))
		return false;
	return finder->key_names != NIL ? has_key_of(finder, table, row, entry) :
		HeapTupleHeaderGetRawXmin(row->t_data) == DatumGetTransactionId(entry->values[0]);
}

static void
follow_hints(Search *search, const ItemList *entries)
{
	const RowFinder *finder = search->finder;
	OpenTable  *table = NULL;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	for (int i = 0; i < entries->count; i++)
	{
		const ChunkItem *entry = &entries->items[i];
		Oid			id = finder->has_partitions ? DatumGetObjectId(entry->values[finder->place_column + 1]) : finder->table;

		if (table != NULL && table->found.table != id)
			place_reader_release(&table->places);
		if (table == NULL || table->found.table != id)
			table = open_table(search, id);
		if (is_at_hint(finder, table, entry))
			add_found(table, entry);
		else
			search->moved.items[search->moved.count++] = *entry;
	}
	if (table != NULL)
		place_reader_release(&table->places);
	PopActiveSnapshot();
}

static bool
keep_row(TupleTableSlot *row, void *rows)
{
	chunk_add_row(rows, row);
	return true;
}

static void
look_up_moved_rows(Search *search)
{
	Chunk	   *rows = chunk_create(search->moved.count, SIZE_MAX);

	statement_run_on(search->finder->by_key, &search->moved, keep_row, rows);
	for (int i = 0; i < rows->count; i++)
	{
		const Datum *values = rows->items[i].values;
		const ChunkItem *entry = &search->moved.items[DatumGetInt32(values[0])];

		*place_of(search->finder, entry) = *(ItemPointer) DatumGetPointer(values[1]);
		add_found(open_table(search, DatumGetObjectId(values[2])), entry);
	}
}

/* Leaves out the rows that were deleted, or given another key, while we waited. */
static void
lock_rows(const RowFinder *finder, OpenTable *table, LockTupleMode mode)
{
	TupleTableSlot *slot = table_slot_create(table->relation, NULL);
	FoundRows  *found = &table->found;
	int			kept = 0;

	LockRelationOid(found->table, RowShareLock);
	for (int i = 0; i < found->count; i++)
	{
		ItemPointerData place = *place_of(finder, &found->items[i]);
		TM_FailureData failure;
		bool		must_free;

		if (table_tuple_lock(table->relation, &place, GetActiveSnapshot(), slot, GetCurrentCommandId(true), mode,
							 LockWaitBlock, TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure) != TM_Ok ||
			(failure.traversed && !has_key_of(finder, table, ExecFetchSlotHeapTuple(slot, false, &must_free),
											  &found->items[i])))
			continue;
		*place_of(finder, &found->items[i]) = place;
		found->items[kept++] = found->items[i];
	}
	found->count = kept;
	ExecDropSingleTupleTableSlot(slot);
}

static List *
find_rows(RowFinder *finder, const ItemList *entries, bool locks, LockTupleMode lock_mode)
{
	ItemErrors	item_errors = {.suspect = -1};
	Search		search = {finder, NIL, {finder->entries, palloc(entries->count * sizeof(ChunkItem)), 0, &item_errors}};
	List	   *found = NIL;

	follow_hints(&search, entries);
	if (search.moved.count > 0 && finder->by_key != NULL)
		look_up_moved_rows(&search);
	pfree(search.moved.items);

	foreach_ptr(OpenTable, table, search.tables)
	{
		if (table->found.count > 0 && locks)
			lock_rows(finder, table, lock_mode);
		if (table->found.count > 0)
			found = lappend(found, &table->found);
		if (table->relation != NULL)
			relation_close(table->relation, NoLock);
	}
	return found;
}

List *
row_finder_find(RowFinder *finder, const ItemList *entries, LockTupleMode lock_mode)
{
	return find_rows(finder, entries, !IsolationUsesXactSnapshot(), lock_mode);
}

bool
row_finder_has_row(RowFinder *finder, ChunkItem *entry)
{
	return find_rows(finder, &(ItemList) {finder->entries, entry, 1}, false, LockTupleKeyShare) != NIL;
}

int
entries_in_one_table(const RowFinder *finder, const ChunkItem *entries, int count)
{
	int			partition_column = finder->place_column + 1;
	int			end = finder->has_partitions ? 1 : count;

	while (end < count && entries[end].values[partition_column] == entries[0].values[partition_column])
		end++;
	return end;
}

Datum
found_places(const RowFinder *finder, const FoundRows *found)
{
	Datum	   *places = palloc(found->count * sizeof(Datum));
	ArrayType  *array;

	for (int i = 0; i < found->count; i++)
		places[i] = found->items[i].values[finder->place_column];
	array = construct_array(places, found->count, TIDOID, sizeof(ItemPointerData), false, TYPALIGN_SHORT);
	pfree(places);
	return PointerGetDatum(array);
}
