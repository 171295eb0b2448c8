/*
 * receiver.c
 *		Passing a statement's rows to a callback, always in the same shape.
 *
 * A table can be altered between two runs of a statement, and callers read
 * its rows by position and type.  So columns that were added are left out,
 * those that have moved are put back, and any other change is an error.
 */
#include "postgres.h"

#include "access/tupconvert.h"
#include "executor/tuptable.h"
#include "utils/builtins.h"

#include "query/receiver.h"

static bool
is_same_name(Form_pg_attribute a, Form_pg_attribute b)
{
	return strcmp(NameStr(a->attname), NameStr(b->attname)) == 0;
}

static bool
is_same_type(Form_pg_attribute a, Form_pg_attribute b)
{
	return a->atttypid == b->atttypid && a->atttypmod == b->atttypmod && a->attcollation == b->attcollation;
}

static bool
are_same_columns(TupleDesc a, TupleDesc b)
{
	bool		same = a->natts == b->natts;

	for (int i = 0; same && i < a->natts; i++)
		same = is_same_name(TupleDescAttr(a, i), TupleDescAttr(b, i)) &&
			is_same_type(TupleDescAttr(a, i), TupleDescAttr(b, i));
	return same;
}

static List *
columns_named_as(TupleDesc columns, Form_pg_attribute model)
{
	List	   *found = NIL;

	for (int i = 0; i < columns->natts; i++)
		if (is_same_name(TupleDescAttr(columns, i), model))
			found = lappend_int(found, i);
	return found;
}

/* Columns that share a name are told apart by their order. */
static int
find_column(TupleDesc expected, int index, TupleDesc current)
{
	Form_pg_attribute column = TupleDescAttr(expected, index);
	List	   *before = columns_named_as(expected, column);
	List	   *now = columns_named_as(current, column);
	int			found = -1;

	for (int i = 0; list_length(before) == list_length(now) && i < list_length(now); i++)
		if (list_nth_int(before, i) == index)
			found = list_nth_int(now, i);
	if (found < 0 || !is_same_type(column, TupleDescAttr(current, found)))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("statement no longer returns column \"%s\" of type %s", NameStr(column->attname),
						format_type_with_typemod(column->atttypid, column->atttypmod)),
				 errdetail("A table, view or function that it reads was changed while the step ran."),
				 errhint("Restart the job.")));
	return found;
}

static void
match_columns(DestReceiver *self, int operation, TupleDesc planned)
{
	RowReceiver *receiver = (RowReceiver *) self;
	TupleDesc	expected = receiver->columns;
	TupleDesc	current = receiver->source->resultDesc ? receiver->source->resultDesc : planned;

	if (expected == NULL || are_same_columns(expected, current))
		return;
	receiver->map = make_attrmap(expected->natts);
	for (int i = 0; i < expected->natts; i++)
		receiver->map->attnums[i] = (AttrNumber) (find_column(expected, i, current) + 1);
	receiver->mapped = MakeSingleTupleTableSlot(expected, &TTSOpsVirtual);
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	RowReceiver *receiver = (RowReceiver *) self;

	if (receiver->map != NULL)
		row = execute_attr_map_slot(receiver->map, row, receiver->mapped);
	return receiver->callback(row, receiver->arg);
}

DestReceiver *
row_receiver_init(RowReceiver *receiver, RowCallback callback, void *arg, TupleDesc columns,
				  const CachedPlanSource *source)
{
	*receiver = (RowReceiver) {*None_Receiver, callback, arg, columns, source};
	receiver->base.rStartup = match_columns;
	receiver->base.receiveSlot = receive_row;

	/* A portal discards the rows of a receiver that says DestNone. */
	receiver->base.mydest = DestTuplestore;
	return &receiver->base;
}
