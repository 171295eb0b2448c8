/*
 * row_samples.c
 *		A few rows of a table, kept as hashes, to know the table by.
 *
 * Each column has a hash of its own, of its text, so that a row is still known
 * after columns have been added, dropped or widened.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "base/json.h"
#include "base/values.h"
#include "compat.h"
#include "effects/row_samples.h"
#include "effects/table_use.h"

#define MAX_SAMPLES			8
#define MAX_SAMPLED_COLUMNS	16

/* A value of one sample, as the table's current columns would have it. */
typedef struct SampledValue
{
	AttrNumber	column;
	uint32		hash;
} SampledValue;

/* A hash of a short value would give the value away. */
static bool
may_sample(Oid table)
{
	return pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;
}

/* Types that print their values alike share one. */
static uint32
type_signature(Form_pg_attribute column)
{
	Oid			type = getBaseType(column->atttypid);

	if (type_is_integer(type))
		return INT8OID;
	if (type == VARCHAROID || type == TEXTOID)
		return TEXTOID;
	return type < FirstNormalObjectId ? hash_combine(type, column->atttypmod) : 0;
}

/* A restore may change the encoding, so all characters beyond ASCII count alike. */
static uint32
hash_text(char *text)
{
	int			length = 0;

	for (const char *c = text; *c != '\0';)
	{
		int			width = pg_encoding_mblen_bounded(GetDatabaseEncoding(), c);

		text[length++] = (char) (IS_HIGHBIT_SET(*c) ? '?' : *c);
		c += width;
	}
	return hash_bytes((unsigned char *) text, length);
}

static uint32
hash_value(HeapTuple row, TupleDesc desc, AttrNumber column)
{
	bool		isnull;
	Datum		value = heap_getattr(row, column, desc, &isnull);
	Oid			output;
	bool		is_varlena;

	if (isnull)
		return 0;
	getTypeOutputInfo(TupleDescAttr(desc, column - 1)->atttypid, &output, &is_varlena);
	return hash_text(OidOutputFunctionCall(output, value));
}

static Jsonb *
make_sample(HeapTuple row, TupleDesc desc, List *left_out)
{
	int			formats = enter_portable_formats();
	int			count = 0;
	JsonBuilder sample;

	json_begin(&sample);
	for (AttrNumber number = 1; number <= desc->natts && count < MAX_SAMPLED_COLUMNS; number++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, number - 1);
		bool		isnull = true;
		Datum		value = column->attisdropped ? 0 : heap_getattr(row, number, desc, &isnull);

		/* A value that is stored apart may be of any size. */
		if (column->attisdropped || (!isnull && column->attlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value))) ||
			columns_overlap(left_out, list_make1(NameStr(column->attname))))
			continue;
		json_put_text(&sample, NameStr(column->attname),
					  psprintf("%x %x", type_signature(column), hash_value(row, desc, number)));
		count++;
	}
	leave_portable_formats(formats);
	return json_finish(&sample);
}

/* Copies of a page's rows, by what they are samples of. */
static RowSamples
copy_rows(Relation heap, BlockNumber block, int wanted_any)
{
	Buffer		buffer = ReadBuffer(heap, block);
	Page		page = BufferGetPage(buffer);
	RowSamples	rows = {0};

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (OffsetNumber offset = PageGetMaxOffsetNumber(page); offset > 0; offset--)
	{
		ItemId		item = PageGetItemId(page, offset);
		HeapTupleData row = {ItemIdGetLength(item), .t_tableOid = RelationGetRelid(heap)};

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&row.t_self, block, offset);
		if (!HeapTupleSatisfiesVisibility(&row, SnapshotSelf, buffer))
		{
			/* A version from an update that was undone may still carry our lock on the row. */
			if (rows.deleted == NIL && ItemPointerEquals(&row.t_self, &row.t_data->t_ctid) &&
				!HEAP_XMAX_IS_LOCKED_ONLY(row.t_data->t_infomask) &&
				TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(row.t_data)))
				rows.deleted = list_make1(heap_copytuple(&row));
			continue;
		}
		if (list_length(rows.any) < wanted_any)
			rows.any = lappend(rows.any, heap_copytuple(&row));
		if (list_length(rows.written) < MAX_SAMPLES && TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row.t_data)))
			rows.written = lappend(rows.written, heap_copytuple(&row));
	}
	UnlockReleaseBuffer(buffer);
	return rows;
}

static List *
append_samples(List *samples, List *rows, Relation heap, List *left_out)
{
	foreach_ptr(HeapTupleData, row, rows)
	{
		if (list_length(samples) < MAX_SAMPLES)
			samples = lappend(samples, make_sample(row, RelationGetDescr(heap), left_out));
	}
	return samples;
}

static void
sample_page(RowSamples *samples, Oid table, Relation heap, BlockNumber block, int wanted_any, List *changing)
{
	RowSamples	rows = copy_rows(heap, block, wanted_any);

	if (rows.written != NIL)
		samples->xmin = HeapTupleHeaderGetRawXmin(((HeapTuple) linitial(rows.written))->t_data);
	if (!may_sample(table))
		return;
	samples->any = append_samples(samples->any, rows.any, heap, changing);
	samples->written = append_samples(samples->written, rows.written, heap, NIL);
	samples->deleted = append_samples(samples->deleted, rows.deleted, heap, NIL);
}

/* New rows are on the page that was filled last.  The other pages are spread out, so that no purge takes them all. */
RowSamples
sample_rows(Oid table, List *heaps, List *changing)
{
	int			per_heap = Max(MAX_SAMPLES / Max(list_length(heaps), 1), 1);
	RowSamples	samples = {0};

	for (int n = 0; n < list_length(heaps); n++)
	{
		Relation	heap = list_nth(heaps, n);
		bool		is_written = CheckRelationLockedByMe(heap, RowExclusiveLock, false);
		bool		is_due = n % Max(list_length(heaps) / MAX_SAMPLES, 1) == 0;
		uint64		pages = is_written || is_due ? RelationGetNumberOfBlocks(heap) : 0;
		int			visits = is_due ? (int) Min(pages, per_heap) : 0;

		if (is_written && RelationGetTargetBlock(heap) < pages)
			sample_page(&samples, table, heap, RelationGetTargetBlock(heap), 0, changing);
		for (int i = 0; i < visits; i++)
			sample_page(&samples, table, heap, (BlockNumber) (pages * i / visits), per_heap / visits, changing);
	}
	return samples;
}

/* The SampledValues of the columns that the heap still has, with a type that prints them as before. */
static List *
comparable_values(Jsonb *sample, TupleDesc desc)
{
	List	   *values = NIL;

	for (int number = 1; number <= desc->natts; number++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, number - 1);
		char	   *text = column->attisdropped ? NULL : json_text(sample, NameStr(column->attname));
		SampledValue *value;

		if (text == NULL || strtoul(text, &text, 16) != type_signature(column))
			continue;
		value = palloc(sizeof(SampledValue));
		*value = (SampledValue) {(AttrNumber) number, (uint32) strtoul(text, NULL, 16)};
		values = lappend(values, value);
	}
	return values;
}

/* "hashes" has those of the row's columns that have been computed, and else -1. */
static bool
row_has_values(HeapTuple row, TupleDesc desc, List *values, int64 *hashes)
{
	foreach_ptr(SampledValue, value, values)
	{
		int64	   *hash = &hashes[value->column - 1];

		if (*hash < 0)
			*hash = hash_value(row, desc, value->column);
		if (*hash != value->hash)
			return false;
	}
	return true;
}

static Bitmapset *
search_heap(Relation heap, List *samples, Bitmapset *found, int wanted)
{
	TupleDesc	desc = RelationGetDescr(heap);
	Snapshot	snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(heap, snapshot, 0, NULL);
	MemoryContext row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride row", ALLOCSET_DEFAULT_SIZES);
	int64	   *hashes = palloc(desc->natts * sizeof(int64));
	List	   *values = NIL;
	HeapTuple	row;

	foreach_ptr(Jsonb, sample, samples)
		values = lappend(values, comparable_values(sample, desc));
	while (bms_num_members(found) < wanted && (row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		memset(hashes, -1, desc->natts * sizeof(int64));
		for (int i = 0; i < list_length(values); i++)
		{
			MemoryContext caller = MemoryContextSwitchTo(row_context);
			bool		matches = row_has_values(row, desc, list_nth(values, i), hashes);

			MemoryContextSwitchTo(caller);
			if (matches)
				found = bms_add_member(found, i);
		}
		MemoryContextReset(row_context);
	}
	MemoryContextDelete(row_context);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return found;
}

bool
find_samples(List *heaps, List *samples, int wanted)
{
	int			formats = enter_portable_formats();
	Bitmapset  *found = NULL;

	foreach_ptr(RelationData, heap, heaps)
		found = search_heap(heap, samples, found, wanted);
	leave_portable_formats(formats);
	return bms_num_members(found) >= wanted;
}
