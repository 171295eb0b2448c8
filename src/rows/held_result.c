/*
 * held_result.c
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
#include "rows/held_result.h"

#define SCAN_POINTER	0
#define KEPT_POINTER	1

struct HeldResult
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
	HeldResult *held = arg;

	if (held->store != NULL)
		tuplestore_end(held->store);
	held->store = NULL;
}

HeldResult *
held_result_create(void)
{
	HeldResult *held = palloc0(sizeof(HeldResult));

	held->context = CurrentMemoryContext;
	held->row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride held row",
											   ALLOCSET_DEFAULT_SIZES);
	held->cleanup.func = close_store;
	held->cleanup.arg = held;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &held->cleanup);
	return held;
}

void
held_result_clear(HeldResult *held)
{
	close_store(held);
	held->rows = held->to_discard = 0;
}

/* Child contexts are deleted before reset callbacks run, so the store cannot be in one. */
static void
open_store(HeldResult *held, TupleDesc desc)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	held->store = tuplestore_begin_heap(false, true, work_mem);
	tuplestore_alloc_read_pointer(held->store, EXEC_FLAG_REWIND);
	MemoryContextSwitchTo(held->context);
	if (held->slot == NULL)
		held->slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(desc), &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
}

bool
held_result_add_row(TupleTableSlot *row, void *arg)
{
	HeldResult *held = arg;
	TupleDesc	desc = row->tts_tupleDescriptor;
	MemoryContext caller;
	Datum	   *values;

	if (held->store == NULL)
		open_store(held, desc);
	slot_getallattrs(row);
	caller = MemoryContextSwitchTo(held->row_context);
	values = palloc(desc->natts * sizeof(Datum));
	for (int i = 0; i < desc->natts; i++)
	{
		values[i] = row->tts_values[i];
		if (!row->tts_isnull[i] && TupleDescCompactAttr(desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
	}
	tuplestore_putvalues(held->store, desc, values, row->tts_isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(held->row_context);
	held->rows++;
	return true;
}

int64
held_result_row_count(const HeldResult *held)
{
	return held->rows;
}

static bool
scan_from(HeldResult *held, int64 offset, RowCallback callback, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	bool		wanted = true;

	if (held->store == NULL)
		return true;
	tuplestore_select_read_pointer(held->store, KEPT_POINTER);
	tuplestore_skiptuples(held->store, held->to_discard, true);
	held->to_discard = 0;
	tuplestore_copy_read_pointer(held->store, KEPT_POINTER, SCAN_POINTER);
	tuplestore_select_read_pointer(held->store, SCAN_POINTER);
	tuplestore_skiptuples(held->store, offset, true);

	while (wanted)
	{
		bool		found;

		/* The slot frees a row read from the file, perhaps only in a later chunk. */
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(held->context);
		found = tuplestore_gettupleslot(held->store, true, false, held->slot);
		MemoryContextSwitchTo(caller);
		if (!found)
			break;
		wanted = callback(held->slot, arg);
	}
	return wanted;
}

bool
held_result_scan(HeldResult *held, RowCallback callback, void *arg)
{
	return scan_from(held, 0, callback, arg);
}

/* Only before any row has been discarded. */
void
held_result_visit_last(HeldResult *held, RowCallback callback, void *arg)
{
	scan_from(held, held->rows - 1, callback, arg);
}

void
held_result_discard(HeldResult *held, int64 rows)
{
	held->to_discard += rows;
}
