/*
 * spool.c
 *		A query's result, kept across transactions.
 *
 * This is what a WITH HOLD cursor keeps, in memory up to work_mem and then in
 * a temporary file.  Unlike a cursor it can go back after a rollback, and the
 * job's SQL cannot close it.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "item/spool.h"

#define SCAN_POINTER	0
#define KEPT_POINTER	1

struct Spool
{
	MemoryContext context;
	MemoryContext row_context;
	Tuplestorestate *store;
	TupleTableSlot *slot;
	int64		rows;
	int64		to_discard;		/* put off until there is a transaction to fail in */
	MemoryContextCallback cleanup;
};

/* The temporary file belongs to no transaction, so nothing else would close it. */
static void
close_store(void *arg)
{
	Spool	   *spool = arg;

	if (spool->store != NULL)
		tuplestore_end(spool->store);
	spool->store = NULL;
}

Spool *
spool_create(void)
{
	Spool	   *spool = palloc0(sizeof(Spool));

	spool->context = CurrentMemoryContext;
	spool->row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride spool row",
											   ALLOCSET_DEFAULT_SIZES);
	spool->cleanup.func = close_store;
	spool->cleanup.arg = spool;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &spool->cleanup);
	return spool;
}

void
spool_clear(Spool *spool)
{
	close_store(spool);
	spool->rows = spool->to_discard = 0;
}

/* Child contexts are deleted before reset callbacks run, so the store cannot be in one. */
static void
open_store(Spool *spool, TupleDesc desc)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	spool->store = tuplestore_begin_heap(false, true, work_mem);
	tuplestore_alloc_read_pointer(spool->store, EXEC_FLAG_REWIND);
	MemoryContextSwitchTo(spool->context);
	if (spool->slot == NULL)
		spool->slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(desc), &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
}

bool
spool_add_row(TupleTableSlot *row, void *arg)
{
	Spool	   *spool = arg;
	TupleDesc	desc = row->tts_tupleDescriptor;
	MemoryContext caller;
	Datum	   *values;

	if (spool->store == NULL)
		open_store(spool, desc);
	slot_getallattrs(row);
	caller = MemoryContextSwitchTo(spool->row_context);
	values = palloc(desc->natts * sizeof(Datum));
	for (int i = 0; i < desc->natts; i++)
	{
		values[i] = row->tts_values[i];
		if (!row->tts_isnull[i] && TupleDescCompactAttr(desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
	}
	tuplestore_putvalues(spool->store, desc, values, row->tts_isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(spool->row_context);
	spool->rows++;
	return true;
}

int64
spool_row_count(const Spool *spool)
{
	return spool->rows;
}

static bool
scan_from(Spool *spool, int64 offset, RowCallback callback, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	bool		wanted = true;

	if (spool->store == NULL)
		return true;
	tuplestore_select_read_pointer(spool->store, KEPT_POINTER);
	tuplestore_skiptuples(spool->store, spool->to_discard, true);
	spool->to_discard = 0;
	tuplestore_copy_read_pointer(spool->store, KEPT_POINTER, SCAN_POINTER);
	tuplestore_select_read_pointer(spool->store, SCAN_POINTER);
	tuplestore_skiptuples(spool->store, offset, true);

	while (wanted)
	{
		bool		found;

		/* The slot frees a row read from the file, perhaps only in a later chunk. */
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(spool->context);
		found = tuplestore_gettupleslot(spool->store, true, false, spool->slot);
		MemoryContextSwitchTo(caller);
		if (!found)
			break;
		wanted = callback(spool->slot, arg);
	}
	return wanted;
}

bool
spool_scan(Spool *spool, RowCallback callback, void *arg)
{
	return scan_from(spool, 0, callback, arg);
}

/* Only before any row has been discarded. */
void
spool_visit_last(Spool *spool, RowCallback callback, void *arg)
{
	scan_from(spool, spool->rows - 1, callback, arg);
}

void
spool_discard(Spool *spool, int64 rows)
{
	spool->to_discard += rows;
}
