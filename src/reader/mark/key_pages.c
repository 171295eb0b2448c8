/*
 * key_pages.c
 *		Finding the pages that have the rows with some keys.
 *
 * A query would need a right to the table, and would have the snapshot and the
 * predicate locks of the step's isolation level.  So this asks an index itself.
 */
#include "postgres.h"

#include "access/amapi.h"
#include "access/genam.h"
#include "access/stratnum.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "compat.h"
#include "reader/mark/key_pages.h"

/* A BRIN index is read whole for each range. */
#define MAX_UNORDERED_LOOKUPS 100

#define BOUNDS 2

/* A new index may lack row versions that an older snapshot sees. */
static bool
is_usable(Relation index)
{
	return index->rd_index->indisvalid && index->rd_indam->amgetbitmap != NULL && RelationGetIndexPredicate(index) == NIL &&
		(!index->rd_index->indcheckxmin ||
		 TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data), TransactionXmin));
}

/* Returns false if the index lacks the operators. */
static bool
prepare_bounds(Relation index, Oid type, ScanKey bounds)
{
	const int16 strategies[BOUNDS] = {BTGreaterEqualStrategyNumber, BTLessEqualStrategyNumber};
	Oid			family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	for (int i = 0; i < BOUNDS; i++)
	{
		Oid			operator = get_opfamily_member(family, type, type, strategies[i]);
		int			strategy = get_op_opfamily_strategy(operator, index->rd_opfamily[0]);

		if (strategy == InvalidStrategy)
			return false;
		ScanKeyEntryInitialize(&bounds[i], 0, 1, (StrategyNumber) strategy, type, InvalidOid, get_opcode(operator), (Datum) 0);
	}
	return true;
}

/* Of an ordered kind, or of another.  NULL if there is none. */
static Relation
open_index(const ChangedHeap *heap, const RisingKey *key, bool is_ordered, ScanKey bounds)
{
	ListCell   *cell;

	foreach(cell, RelationGetIndexList(heap->relation))
	{
		Relation	index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indkey.values[0] == rising_key_column_in(key, heap->relation) && is_usable(index) &&
			index->rd_indam->amcanorder == is_ordered && prepare_bounds(index, key->type, bounds))
			return index;
		index_close(index, AccessShareLock);
	}
	return NULL;
}

/* NULL if the lookups would cost more than the heap itself. */
static Relation
choose_index(const ChangedHeap *heap, const RisingKey *key, int ranges, ScanKey bounds)
{
	Relation	index = (BlockNumber) ranges <= heap->pages ? open_index(heap, key, true, bounds) : NULL;

	return index == NULL && ranges <= MAX_UNORDERED_LOOKUPS ? open_index(heap, key, false, bounds) : index;
}

static void
add_pages(ChangedHeap *heap, TIDBitmap *pages)
{
	TBMPrivateIterator *iterator = tbm_begin_private_iterate(pages);
	TBMIterateResult page;

	while (tbm_private_iterate(iterator, &page))
		changed_pages_add(heap, page.blockno, 1);
	tbm_end_private_iterate(iterator);
}

void
key_pages_find(ChangedHeap *heap, const RisingKey *key, int ranges, KeyRangeSource source, void *arg)
{
	ScanKeyData bounds[BOUNDS];
	Relation	index = choose_index(heap, key, ranges, bounds);
	IndexScanDesc scan;
	TIDBitmap  *pages;

	changed_pages_clear(heap);
	if (index == NULL)
	{
		changed_pages_add(heap, 0, heap->pages);
		return;
	}
	pages = tbm_create(work_mem * 1024L, NULL);
	scan = index_beginscan_bitmap(index, SnapshotAny, NULL, BOUNDS);
	for (int i = 0; i < ranges; i++)
	{
		Datum		values[BOUNDS];

		CHECK_FOR_INTERRUPTS();
		source(i, values, arg);
		for (int j = 0; j < BOUNDS; j++)
			bounds[j].sk_argument = values[j];
		index_rescan(scan, bounds, BOUNDS, NULL, 0);
		(void) index_getbitmap(scan, pages);
	}
	index_endscan(scan);
	index_close(index, AccessShareLock);
	add_pages(heap, pages);
	tbm_free(pages);
}
