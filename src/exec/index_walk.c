/*
 * index_walk.c
 *		Scanning a range of an index a table page at a time.
 *
 * An index scan locks the table's page anew for each row, which makes it twice
 * as dear as a sequential scan even where the table is in the order of the key.
 * Here the index entries that point to one page are collected first, and their
 * rows judged under one lock.  The pin then keeps them in place, as it does
 * for a sequential or a bitmap scan.
 *
 * The index is by then past those entries, so dead ones are not marked in it.
 * A step does not come back to a range, and would gain nothing by that.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "exec/buffer_use.h"
#include "exec/nodes.h"
#include "exec/scan_loop.h"

/* For so many rows of a page, all of it is wanted in the CPU's cache. */
#define MANY_ROWS			16
#define CACHE_LINE_BYTES	64

typedef struct IndexWalk
{
	TableScanDescData base;		/* an index scan has a place for one, and leaves it empty */
	ExecProcNodeMtd usual_routine;
	ScanDirection direction;
	ItemPointer entry;			/* taken from the index and not yet looked up; NULL at its end */

	BlockNumber block;
	OffsetNumber offsets[MaxHeapTuplesPerPage];
	int			count;
	int			next;
	HeapTupleData tuple;
} IndexWalk;

/* The scan's own pin, so that it is released with the scan. */
static inline Buffer *
pinned_page(IndexScanDesc scan)
{
	return &((IndexFetchHeapData *) scan->xs_heapfetch)->xs_cbuf;
}

static OffsetNumber
find_visible_version(IndexScanDesc scan, BlockNumber block, OffsetNumber root)
{
	ItemPointerData place;
	HeapTupleData version;

	ItemPointerSet(&place, block, root);
	if (!heap_hot_search_buffer(&place, scan->heapRelation, *pinned_page(scan), scan->xs_snapshot,
								&version, NULL, true))
		return InvalidOffsetNumber;
	return ItemPointerGetOffsetNumber(&place);
}

static void
keep_visible_rows(IndexWalk *walk, IndexScanDesc scan)
{
	Buffer		buffer = *pinned_page(scan);
	Page		page = BufferGetPage(buffer);
	int			entries = walk->count;
	OffsetNumber last_all_visible = InvalidOffsetNumber;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (PageIsAllVisible(page) && !IsolationIsSerializable())
		last_all_visible = PageGetMaxOffsetNumber(page);
	walk->count = 0;
	for (int i = 0; i < entries; i++)
	{
		OffsetNumber offset = walk->offsets[i];

		if (offset > last_all_visible || !ItemIdIsNormal(PageGetItemId(page, offset)))
			offset = find_visible_version(scan, walk->block, offset);
		if (offset != InvalidOffsetNumber)
			walk->offsets[walk->count++] = offset;
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}

static void
prefetch_page(const char *page)
{
	for (int line = 0; line < BLCKSZ; line += CACHE_LINE_BYTES)
		__builtin_prefetch(page + line);
}

static void
visit_next_page(IndexWalk *walk, IndexScanDesc scan)
{
	Buffer	   *buffer = pinned_page(scan);
	BlockNumber previous = walk->block;

	walk->block = ItemPointerGetBlockNumber(walk->entry);
	walk->count = walk->next = 0;
	do
	{
		walk->offsets[walk->count++] = ItemPointerGetOffsetNumber(walk->entry);
		walk->entry = index_getnext_tid(scan, walk->direction);
	} while (walk->entry != NULL && ItemPointerGetBlockNumber(walk->entry) == walk->block &&
			 walk->count < MaxHeapTuplesPerPage);

	table_index_fetch_reset(scan->xs_heapfetch);
	*buffer = read_page_of_walk(scan->heapRelation, walk->block, previous);
	if (walk->count >= MANY_ROWS)
		prefetch_page(BufferGetPage(*buffer));
	heap_page_prune_opt(scan->heapRelation, *buffer);
	keep_visible_rows(walk, scan);
	ItemPointerSetBlockNumber(&walk->tuple.t_self, walk->block);
}

static inline TupleTableSlot *
next_row(ScanState *node)
{
	IndexScanDesc scan = ((IndexScanState *) node)->iss_ScanDesc;
	IndexWalk  *walk = (IndexWalk *) node->ss_currentScanDesc;
	Page		page;
	ItemId		item;

	while (walk->next == walk->count)
	{
		CHECK_FOR_INTERRUPTS();
		if (walk->entry == NULL)
			return NULL;
		visit_next_page(walk, scan);
	}
	page = BufferGetPage(*pinned_page(scan));
	item = PageGetItemId(page, walk->offsets[walk->next]);
	walk->tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
	walk->tuple.t_len = ItemIdGetLength(item);
	ItemPointerSetOffsetNumber(&walk->tuple.t_self, walk->offsets[walk->next++]);
	pgstat_count_heap_fetch(scan->indexRelation);
	return ExecStoreBufferHeapTuple(&walk->tuple, node->ss_ScanTupleSlot, *pinned_page(scan));
}

static TupleTableSlot *
walk_on(PlanState *node)
{
	return scan_with(node, next_row);
}

/* The usual routine evaluates the bounds, begins the scan and finds the first row. */
static TupleTableSlot *
begin_walk(PlanState *node)
{
	IndexScanState *state = (IndexScanState *) node;
	IndexWalk  *walk = (IndexWalk *) state->ss.ss_currentScanDesc;
	TupleTableSlot *first = walk->usual_routine(node);

	walk->entry = TupIsNull(first) ? NULL : index_getnext_tid(state->iss_ScanDesc, walk->direction);
	ExecSetExecProcNode(node, walk_on);
	return first;
}

static void
take_over_scan(IndexScanState *node)
{
	const IndexScan *plan = (const IndexScan *) node->ss.ps.plan;
	Relation	table = node->ss.ss_currentRelation;
	IndexWalk  *walk;

	if (table->rd_tableam != GetHeapamTableAmRoutine() || node->iss_RelationDesc->rd_rel->relam != BTREE_AM_OID)
		return;
	walk = palloc0(sizeof(IndexWalk));
	walk->usual_routine = node->ss.ps.ExecProcNodeReal;
	walk->direction = ScanDirectionIsBackward(plan->indexorderdir) ? BackwardScanDirection : ForwardScanDirection;
	walk->block = InvalidBlockNumber;
	walk->tuple.t_tableOid = RelationGetRelid(table);
	node->ss.ss_currentScanDesc = &walk->base;
	ExecSetExecProcNode(&node->ss.ps, begin_walk);
}

/* A walk cannot be rewound, so this follows only inputs that are read once. */
void
index_walk_take_over(PlanState *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexScanState:
			take_over_scan((IndexScanState *) plan);
			break;
		case T_AppendState:
			for (int i = 0; i < ((AppendState *) plan)->as_nplans; i++)
				index_walk_take_over(((AppendState *) plan)->appendplans[i]);
			break;
		case T_MergeAppendState:
			for (int i = 0; i < ((MergeAppendState *) plan)->ms_nplans; i++)
				index_walk_take_over(((MergeAppendState *) plan)->mergeplans[i]);
			break;
		case T_SubqueryScanState:
			index_walk_take_over(((SubqueryScanState *) plan)->subplan);
			break;
		case T_LimitState:
		case T_LockRowsState:
		case T_ModifyTableState:
		case T_NestLoopState:
		case T_HashJoinState:
		case T_MergeJoinState:
			index_walk_take_over(outerPlanState(plan));
			break;
		default:
			break;
	}
}
