/*
 * rows_read.c
 *		Whether a query's functions and subqueries keep to certain rows of the tables that a step changes.
 *
 * Each scan of such a table is watched for the rows that it returns.  That says
 * nothing where the step's changes could have kept a row out of the scan, so such
 * a scan counts as reading other rows.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "effects/rows_read.h"

typedef struct RowWatch
{
	const Footprint *footprint;
	List	   *places;
	bool		has_read_others;
} RowWatch;

/* Lives as long as the executor's state, which a function's cursor may keep after the watch. */
typedef struct ScanTap
{
	ScanState  *scan;
	ExecProcNodeMtd run;
	MemoryContextCallback cleanup;
} ScanTap;

static RowWatch *watch;
static List *taps;

static ScanTap *
tap_of(const PlanState *node)
{
	foreach_ptr(ScanTap, tap, taps)
	{
		if (node == &tap->scan->ps)
			return tap;
	}
	return NULL;
}

static void
remove_tap(void *tap)
{
	taps = list_delete_ptr(taps, tap);
}

static bool
is_at_given_place(const ScanState *scan)
{
	foreach_ptr(RowPlace, place, watch->places)
	{
		if (place->table == RelationGetRelid(scan->ss_currentRelation) &&
			ItemPointerEquals(&place->ctid, &scan->ss_ScanTupleSlot->tts_tid))
			return true;
	}
	return false;
}

static TupleTableSlot *
next_row(PlanState *node)
{
	ScanTap    *tap = tap_of(node);
	TupleTableSlot *row = tap->run(node);

	if (watch != NULL && !TupIsNull(row) && !is_at_given_place(tap->scan))
		watch->has_read_others = true;
	return row;
}

static void
tap_scan(ScanState *scan)
{
	MemoryContext owner = scan->ps.state->es_query_cxt;
	ScanTap    *tap = MemoryContextAlloc(owner, sizeof(ScanTap));
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	*tap = (ScanTap) {scan, scan->ps.ExecProcNodeReal, {.func = remove_tap, .arg = tap}};
	taps = lappend(taps, tap);
	MemoryContextSwitchTo(caller);
	MemoryContextRegisterResetCallback(owner, &tap->cleanup);
	ExecSetExecProcNode(&scan->ps, next_row);
}

/* An index orders the rows too, and its predicate takes the place of a condition. */
static Bitmapset *
columns_that_choose_rows(const ScanState *scan)
{
	Scan	   *plan = (Scan *) scan->ps.plan;
	Relation	index = IsA(scan, IndexScanState) ? ((IndexScanState *) scan)->iss_RelationDesc : NULL;
	Bitmapset  *columns = NULL;

	pull_varattnos((Node *) plan->plan.qual, plan->scanrelid, &columns);
	if (IsA(plan, BitmapHeapScan))
		pull_varattnos((Node *) ((BitmapHeapScan *) plan)->bitmapqualorig, plan->scanrelid, &columns);
	if (index == NULL)
		return columns;
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		if (index->rd_index->indkey.values[i] != InvalidAttrNumber)
			columns = bms_add_member(columns, index->rd_index->indkey.values[i] - FirstLowInvalidHeapAttributeNumber);
	pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &columns);
	pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &columns);
	return columns;
}

static bool
may_miss_changed_rows(const ScanState *scan)
{
	Oid			table = RelationGetRelid(scan->ss_currentRelation);
	Bitmapset  *columns = columns_that_choose_rows(scan);

	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
		if (footprint_assigns(watch->footprint, table, (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber)))
			return true;
	return footprint_deletes_from(watch->footprint, table);
}

static bool
scans_any_of(const ScanState *scan, List *reads)
{
	foreach_ptr(TableUse, read, reads)
	{
		if (use_covers_table(read, RelationGetRelid(scan->ss_currentRelation)))
			return true;
	}
	return false;
}

/* "reads" are the statement's TableUses that the step changes.  Returns true if some of their rows cannot be watched. */
static bool
tap_scans(PlanState *node, List *reads)
{
	ScanState  *scan = (ScanState *) node;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_SeqScanState:
		case T_IndexScanState:
		case T_BitmapHeapScanState:
			if (!scans_any_of(scan, reads) || tap_of(node) != NULL)
				break;
			if (may_miss_changed_rows(scan))
				return true;
			tap_scan(scan);
			break;
		case T_IndexOnlyScanState:
		case T_SampleScanState:
		case T_TidScanState:
		case T_TidRangeScanState:
			if (scans_any_of(scan, reads))
				return true;
			break;
		case T_ForeignScanState:
		case T_CustomScanState:
		case T_GatherState:
		case T_GatherMergeState:
			return true;
		default:
			break;
	}
	return planstate_tree_walker(node, tap_scans, reads);
}

static List *
changed_reads(const PlannedStmt *plan)
{
	List	   *reads = NIL;

	foreach_ptr(RangeTblEntry, entry, plan->rtable)
	{
		TableUse   *read = is_table_entry(entry) ?
			table_use_create(entry, getRTEPermissionInfo(plan->permInfos, entry), USED_BY_READERS_FUNCTION) : NULL;

		if (read != NULL && footprint_changes_read(watch->footprint, read))
			reads = lappend(reads, read);
	}
	return reads;
}

static void
follow_statement(QueryDesc *query, bool is_own_statement)
{
	MemoryContext caller;
	List	   *reads;

	if (watch->has_read_others)
		return;
	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	reads = changed_reads(query->plannedstmt);
	foreach_ptr(PlanState, root, is_own_statement ? query->estate->es_subplanstates : list_make1(query->planstate))
		watch->has_read_others |= reads != NIL && tap_scans(root, reads);
	MemoryContextSwitchTo(caller);
}

bool
reads_other_rows(const Footprint *footprint, List *places, Action run, void *arg)
{
	RowWatch   *started = palloc(sizeof(RowWatch));

	*started = (RowWatch) {footprint, places};
	watch = started;
	statement_started_hook = follow_statement;
	PG_TRY();
	{
		run(arg);
	}
	PG_FINALLY();
	{
		statement_started_hook = NULL;
		watch = NULL;
	}
	PG_END_TRY();
	return started->has_read_others;
}
