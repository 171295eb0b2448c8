/*
 * table_state.c
 *		Telling whether a table is still the one that a checkpoint stands for.
 *
 * TRUNCATE gives a table new files, but so do VACUUM FULL and ALTER TABLE, and
 * the catalog does not say which it was.  The rows do.  VACUUM FULL and CLUSTER
 * keep each row's xmin, and a rewrite by ALTER TABLE gives all rows the xmin of
 * the column that it changed, or leaves a column with another type.  After that,
 * after a restore, and in a copy that was swapped in, only the contents are
 * left, so a few rows are kept as samples.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/json.h"
#include "compat.h"
#include "effects/row_samples.h"
#include "effects/table_state.h"
#include "repository/store.h"
#include "rows/table_keys.h"

/* The transactions that had not ended when a state was taken. */
typedef struct LaterWriters
{
	TransactionId first_unstarted;
	List	   *running;		/* as text */
	TransactionId own;			/* ours, which counts as earlier */
} LaterWriters;

static char *
number_text(uint32 number)
{
	return psprintf("%u", number);
}

static bool
has_number(List *texts, uint32 number)
{
	foreach_ptr(char, text, texts)
	{
		if (strtoul(text, NULL, 10) == number)
			return true;
	}
	return false;
}

/* The table's own heaps, and those of its partitions, opened. */
static List *
open_heaps(Oid table)
{
	List	   *heaps = NIL;
	ListCell   *cell;

	foreach(cell, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation	member = relation_open(lfirst_oid(cell), NoLock);

		if (member->rd_tableam == GetHeapamTableAmRoutine())
			heaps = lappend(heaps, member);
		else
			relation_close(member, NoLock);
	}
	return heaps;
}

static void
close_heaps(List *heaps)
{
	foreach_ptr(RelationData, heap, heaps)
		relation_close(heap, NoLock);
}

char *
table_storage(Oid table)
{
	List	   *heaps = open_heaps(table);
	uint32		files = 0;

	foreach_ptr(RelationData, heap, heaps)
		files = hash_combine(files, RelationGetRelFileNumber(heap));
	close_heaps(heaps);
	return psprintf("%s %u", store_database(), files);
}

static void
put_running_transactions(JsonBuilder *state)
{
	Snapshot	snapshot = GetLatestSnapshot();
	List	   *running = NIL;

	for (uint32 i = 0; i < snapshot->xcnt; i++)
		running = lappend(running, number_text(snapshot->xip[i]));
	for (int i = 0; snapshot->subxip != NULL && i < snapshot->subxcnt; i++)
		running = lappend(running, number_text(snapshot->subxip[i]));
	json_put_int(state, "xmax", snapshot->xmax);
	json_put_texts(state, "running", running);
}

/* Of the table's first columns, so that adding one changes nothing. */
static uint32
hash_column_types(Oid table, int columns)
{
	Relation	relation = relation_open(table, NoLock);
	uint32		hash = 0;

	for (int i = 0; i < Min(columns, RelationGetNumberOfAttributes(relation)); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		hash = hash_combine(hash, hash_combine(column->atttypid, column->atttypmod));
	}
	relation_close(relation, NoLock);
	return hash;
}

static void
put_column_types(JsonBuilder *state, Oid table)
{
	Relation	relation = relation_open(table, NoLock);
	int			columns = RelationGetNumberOfAttributes(relation);

	relation_close(relation, NoLock);
	json_put_int(state, "columns", columns);
	json_put_int(state, "types", hash_column_types(table, columns));
}

Jsonb *
table_state_take(Oid table, TableRole role, Jsonb *earlier)
{
	List	   *heaps = open_heaps(table);
	List	   *files = NIL;
	RowSamples	samples = sample_rows(table, heaps, role.assigned_columns);
	JsonBuilder state;

	/* The position in a source outlasts the rows that have been deleted from it. */
	bool		has_rows = role.is_source && json_bool(earlier, "has_rows", false);

	foreach_ptr(RelationData, heap, heaps)
	{
		files = lappend(files, number_text(RelationGetRelFileNumber(heap)));
		has_rows = has_rows || RelationGetNumberOfBlocks(heap) > 0;
	}
	close_heaps(heaps);

	json_begin(&state);
	json_put_text(&state, "database", store_database());
	json_put_int(&state, "oid", table);
	json_put_texts(&state, "files", files);
	put_column_types(&state, table);
	json_put_bool(&state, "has_rows", has_rows);
	json_put_bool(&state, "deletes", role.deletes);
	json_put_bool(&state, "assigns", role.assigned_columns != NIL);
	json_put_bool(&state, "writes_once", !role.deletes && (role.is_source || role.assigned_columns == NIL));
	put_running_transactions(&state);
	if (TransactionIdIsValid(samples.xmin))
		json_put_int(&state, "own_xmin", samples.xmin);
	json_put_children(&state, "any", samples.any);
	if (samples.written != NIL)
		json_put_children(&state, "written", samples.written);

	/* Without a key, a row that is left may be the very same as one that was deleted. */
	if (samples.deleted != NIL && table_row_key(table) != NIL)
		json_put_children(&state, "deleted", samples.deleted);
	return json_merge(earlier, json_finish(&state));
}

bool
table_state_shows_work(Jsonb *state)
{
	return json_has_key(state, "own_xmin") || json_has_key(state, "deleted");
}

static bool
is_later(const LaterWriters *later, TransactionId xid)
{
	return xid != later->own && TransactionIdIsNormal(xid) &&
		((TransactionIdFollowsOrEquals(xid, later->first_unstarted) &&
		  TransactionIdPrecedes(xid, ReadNextTransactionId())) || has_number(later->running, xid));
}

static TransactionId
last_altered_by(Oid relation)
{
	HeapTuple	row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	TransactionId xid;

	if (!HeapTupleIsValid(row))
		return InvalidTransactionId;
	xid = HeapTupleHeaderGetRawXmin(row->t_data);
	ReleaseSysCache(row);
	return xid;
}

/*
 * The transaction that made the table's file changed the catalog rows of the table
 * and of all its indexes.  A later GRANT changes only one, so the oldest is taken.
 */
static TransactionId
file_made_by(Relation heap)
{
	TransactionId oldest = last_altered_by(RelationGetRelid(heap));
	ListCell   *cell;

	foreach(cell, RelationGetIndexList(heap))
	{
		TransactionId xid = last_altered_by(lfirst_oid(cell));

		if (TransactionIdIsNormal(xid) && TransactionIdPrecedes(xid, oldest))
			oldest = xid;
	}
	return oldest;
}

static bool
altered_a_column(Relation heap, TransactionId xid)
{
	bool		found = false;

	for (AttrNumber column = 1; !found && column <= RelationGetNumberOfAttributes(heap); column++)
	{
		HeapTuple	row = SearchSysCacheAttNum(RelationGetRelid(heap), column);

		if (!HeapTupleIsValid(row))
			continue;
		found = HeapTupleHeaderGetRawXmin(row->t_data) == xid;
		ReleaseSysCache(row);
	}
	return found;
}

typedef enum RowsFound
{
	NO_ROWS,
	LATER_ROWS,
	REWRITTEN_ROWS,				/* later ones, but the last new file kept the rows of the one before */
	EARLIER_ROWS
} RowsFound;

static RowsFound
examine_rows(Relation heap, const LaterWriters *later)
{
	TableScanDesc scan = table_beginscan_strat(heap, SnapshotAny, 0, NULL, true, false);
	TransactionId new_file = file_made_by(heap);
	TransactionId previous = InvalidTransactionId;
	RowsFound	found = NO_ROWS;
	HeapTuple	row;

	while (found != EARLIER_ROWS && (row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		TransactionId xmin = HeapTupleHeaderGetRawXmin(row->t_data);

		CHECK_FOR_INTERRUPTS();
		if (xmin == previous)
			continue;
		if (!is_later(later, xmin))
			found = EARLIER_ROWS;
		else if (found != REWRITTEN_ROWS)
			found = TransactionIdPrecedes(xmin, new_file) || altered_a_column(heap, xmin) ? REWRITTEN_ROWS : LATER_ROWS;
		previous = xmin;
	}
	table_endscan(scan);
	return found;
}

static bool
has_samples(List *heaps, Jsonb *state, const char *kind, bool wants_half)
{
	List	   *samples = json_children(state, kind);

	return samples == NIL || find_samples(heaps, samples, wants_half ? (list_length(samples) + 1) / 2 : 1);
}

static bool
has_deleted_row(List *heaps, Jsonb *state)
{
	return json_has_key(state, "deleted") && has_samples(heaps, state, "deleted", false);
}

/*
 * Does the table still have a sampled row, and none that the step deleted?  The
 * state may be old, so samples that the step could have changed since are ignored.
 */
static bool
keeps_a_sample(Jsonb *state, List *heaps)
{
	return (json_bool(state, "deletes", false) || has_samples(heaps, state, "any", false)) &&
		(!json_bool(state, "writes_once", false) || has_samples(heaps, state, "written", false)) &&
		!has_deleted_row(heaps, state);
}

/*
 * The general samples leave out the columns that the step assigns.  Only a sample
 * of its own work shows that a copy has kept that work.
 */
static bool
is_faithful_copy(Jsonb *state, List *heaps)
{
	if (json_bool(state, "assigns", false) && !table_state_shows_work(state))
		return false;
	return json_children(state, "any") != NIL && has_samples(heaps, state, "any", !json_bool(state, "deletes", false)) &&
		has_samples(heaps, state, "written", false) && !has_deleted_row(heaps, state);
}

static const char *
change_of_same_table(Jsonb *state, Oid table, List *heaps)
{
	LaterWriters later = {(TransactionId) json_int(state, "xmax", 0), json_texts(state, "running"),
	(TransactionId) json_int(state, "own_xmin", 0)};
	List	   *files = json_texts(state, "files");
	RowsFound	found = NO_ROWS;

	/* Partitions may come and go, while TRUNCATE of their parent replaces every file. */
	foreach_ptr(RelationData, heap, heaps)
	{
		if (has_number(files, RelationGetRelFileNumber(heap)))
			return NULL;
	}
	for (int i = 0; found != EARLIER_ROWS && i < list_length(heaps); i++)
	{
		RowsFound	here = examine_rows(list_nth(heaps, i), &later);

		found = Max(found, here);
	}

	/* After a second ALTER of a column, its catalog row no longer has the xmin of the rewritten rows. */
	if (found == LATER_ROWS && hash_column_types(table, (int) json_int(state, "columns", 0)) != json_int(state, "types", 0))
		found = REWRITTEN_ROWS;
	if (found == EARLIER_ROWS || (found == NO_ROWS && json_bool(state, "deletes", false)))
		return NULL;

	/* The table may have been reloaded before it was rewritten, so even a step that deletes must find a sampled row. */
	if (found == REWRITTEN_ROWS && keeps_a_sample(state, heaps) &&
		(!json_bool(state, "deletes", false) || has_samples(heaps, state, "any", false)))
		return NULL;
	return found == NO_ROWS ? "has been emptied" : "has been emptied and loaded again";
}

static const char *
find_change(Jsonb *state, Oid table, List *heaps, bool may_be_swapped)
{
	if (!json_bool(state, "has_rows", false))
		return NULL;
	if (strcmp(json_text(state, "database"), store_database()) != 0)
		return keeps_a_sample(state, heaps) ? NULL : "has other rows in this copy of the database";
	if (json_int(state, "oid", 0) == table)
		return change_of_same_table(state, table, heaps);
	if (may_be_swapped && is_faithful_copy(state, heaps))
		return NULL;
	return "has been replaced by another table";
}

const char *
table_state_change(Jsonb *state, Oid table, bool may_be_swapped)
{
	List	   *heaps = open_heaps(table);
	const char *change = find_change(state, table, heaps, may_be_swapped);

	close_heaps(heaps);
	return change;
}
