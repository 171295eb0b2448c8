/*
 * index_cursor.c
 *		Looking up rising keys by stepping along an index.
 *
 * Items mostly come in the order of a key, so the entry wanted next is often
 * the one after the last.  Stepping to it costs a tenth of a search from the
 * root.  Starting a scan that can step costs several searches, so the cursor
 * gives up on keys that lie far apart.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/nbtree.h"
#include "access/relscan.h"
#include "catalog/pg_am.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "exec/index_cursor.h"

#define MAX_STEPS		16
#define FREE_STARTS		2
#define SEEKS_PER_START	16

struct IndexCursor
{
	MemoryContext context;
	IndexScanDesc scan;
	ScanKeyData from_key;
	FmgrInfo	order_entry_and_key;
	FmgrInfo	order_keys;
	int16		key_length;
	bool		key_by_value;

	Datum		key;			/* a copy of the highest so far */
	int			order;			/* of the current entry against it; positive past the end */
	bool		is_at_end;
	int64		seeks;
	int64		starts;
	bool		has_given_up;
};

IndexCursor *
index_cursor_create(Relation table, Relation index, const ScanKeyData *search, Snapshot snapshot)
{
	Oid			family = index->rd_opfamily[0];
	Oid			entry_type = index->rd_opcintype[0];
	Oid			key_type = OidIsValid(search->sk_subtype) ? search->sk_subtype : entry_type;
	Oid			at_least;
	Oid			order_entry_and_key;
	Oid			order_keys;
	IndexCursor *cursor;

	if (index->rd_rel->relam != BTREE_AM_OID || (index->rd_indoption[0] & INDOPTION_DESC) ||
		search->sk_attno != 1 || search->sk_strategy != BTEqualStrategyNumber || search->sk_flags != 0)
		return NULL;
	at_least = get_opfamily_member(family, entry_type, key_type, BTGreaterEqualStrategyNumber);
	order_entry_and_key = get_opfamily_proc(family, entry_type, key_type, BTORDER_PROC);
	order_keys = get_opfamily_proc(family, key_type, key_type, BTORDER_PROC);
	if (!OidIsValid(at_least) || !OidIsValid(order_entry_and_key) || !OidIsValid(order_keys))
		return NULL;

	/* Rising timestamps fall in an index of timestamptz where the clocks go forward. */
	if (func_volatile(order_entry_and_key) != PROVOLATILE_IMMUTABLE)
		return NULL;

	cursor = palloc0(sizeof(IndexCursor));
	cursor->context = CurrentMemoryContext;
	ScanKeyEntryInitialize(&cursor->from_key, 0, 1, BTGreaterEqualStrategyNumber, key_type,
						   search->sk_collation, get_opcode(at_least), (Datum) 0);
	fmgr_info(order_entry_and_key, &cursor->order_entry_and_key);
	fmgr_info(order_keys, &cursor->order_keys);
	get_typlenbyval(key_type, &cursor->key_length, &cursor->key_by_value);
	cursor->scan = index_beginscan(table, index, snapshot, NULL, 1, 0);
	cursor->scan->xs_want_itup = true;
	return cursor;
}

static int
compare_with_key(IndexCursor *cursor, FmgrInfo *order, Datum value)
{
	return DatumGetInt32(FunctionCall2Coll(order, cursor->from_key.sk_collation, value, cursor->key));
}

/* The scan returns no entry for a null. */
static void
compare_entry(IndexCursor *cursor)
{
	IndexScanDesc scan = cursor->scan;
	bool		isnull;

	cursor->order = cursor->is_at_end ? 1 :
		compare_with_key(cursor, &cursor->order_entry_and_key,
						 index_getattr(scan->xs_itup, 1, scan->xs_itupdesc, &isnull));
}

static void
step(IndexCursor *cursor)
{
	cursor->is_at_end = index_getnext_tid(cursor->scan, ForwardScanDirection) == NULL;
	compare_entry(cursor);
}

static void
replace_key(IndexCursor *cursor, Datum *place, Datum key)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);

	if (!cursor->key_by_value && DatumGetPointer(*place) != NULL)
		pfree(DatumGetPointer(*place));
	*place = datumCopy(key, cursor->key_by_value, cursor->key_length);
	MemoryContextSwitchTo(caller);
}

static bool
step_to_key(IndexCursor *cursor)
{
	compare_entry(cursor);
	for (int steps = 0; cursor->order < 0 && steps < MAX_STEPS; steps++)
		step(cursor);
	return cursor->order >= 0;
}

bool
index_cursor_seek(IndexCursor *cursor, Datum key)
{
	bool		is_open = cursor->starts > 0;

	if (cursor->has_given_up || (is_open && compare_with_key(cursor, &cursor->order_keys, key) <= 0))
		return false;
	replace_key(cursor, &cursor->key, key);
	cursor->seeks++;
	if (is_open && step_to_key(cursor))
		return true;

	cursor->has_given_up = ++cursor->starts > FREE_STARTS + cursor->seeks / SEEKS_PER_START;
	if (cursor->has_given_up)
		return false;
	replace_key(cursor, &cursor->from_key.sk_argument, key);
	index_rescan(cursor->scan, &cursor->from_key, 1, NULL, 0);
	step(cursor);
	return true;
}

bool
index_cursor_has_entry(const IndexCursor *cursor)
{
	return cursor->order == 0;
}

/* Only an MVCC snapshot sees at most one row for an entry. */
bool
index_cursor_next_row(IndexCursor *cursor, TupleTableSlot *row)
{
	bool		found = false;

	Assert(IsMVCCSnapshot(cursor->scan->xs_snapshot));
	while (!found && index_cursor_has_entry(cursor))
	{
		CHECK_FOR_INTERRUPTS();
		found = index_fetch_heap(cursor->scan, row);
		step(cursor);
	}
	return found;
}

void
index_cursor_end(IndexCursor *cursor)
{
	index_endscan(cursor->scan);
}
