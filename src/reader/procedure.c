/*
 * procedure.c
 *		Reads the cursor that a function or a procedure hands back.
 *
 * Only an open cursor shows its columns.  Unless the definition lists them,
 * they are learned from a first call, which is rolled back.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"
#include "utils/portal.h"

#include "base/errors.h"
#include "base/json.h"
#include "base/values.h"
#include "query/tree.h"
#include "reader/arrange.h"
#include "reader/counted.h"
#include "reader/kinds.h"

#define COLUMNS_HINT "The argument \"columns\" must list the columns of the cursor, in their order."

typedef struct ProcedureReader
{
	CountedReader counted;
	Statement  *call;
	int64		position;		/* of the cursor among those returned, from 1 */
	bool		materializes;
	const ReaderMethods *counted_methods;
} ProcedureReader;

typedef struct CursorSearch
{
	int64		remaining;
	MemoryContext context;
	char	   *name;
} CursorSearch;

typedef struct HeldResultReceiver
{
	DestReceiver base;
	HeldResult	   *held;
} HeldResultReceiver;

static bool
find_cursor(TupleTableSlot *row, void *arg)
{
	CursorSearch *search = arg;

	slot_getallattrs(row);
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		if (TupleDescAttr(row->tts_tupleDescriptor, i)->atttypid == REFCURSOROID &&
			--search->remaining == 0 && !row->tts_isnull[i])
			search->name = MemoryContextStrdup(search->context, TextDatumGetCString(row->tts_values[i]));
	}
	return true;
}

static Portal
open_cursor(ProcedureReader *reader)
{
	CursorSearch search = {reader->position, CurrentMemoryContext, NULL};
	Portal		cursor;

	statement_run(reader->call, find_cursor, &search);
	cursor = GetPortalByName(search.name);
	if (!PortalIsValid(cursor) || cursor->tupDesc == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_CURSOR),
				 errmsg("reader did not return an open cursor at position %lld",
						(long long) reader->position),
				 errdetail("The number of refcursor values that it returned is %lld.",
						   (long long) (reader->position - search.remaining))));
	return cursor;
}

static void
check_cursor_columns(TupleDesc expected, TupleDesc found)
{
	if (found->natts != expected->natts)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("cursor has the columns (%s), but the reader has (%s)",
						column_names(found), column_names(expected)),
				 errhint(COLUMNS_HINT)));
	for (int i = 0; i < found->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(expected, i);

		if (TupleDescAttr(found, i)->atttypid != column->atttypid)
			ereport(ERROR,
					(errcode(ERRCODE_DATATYPE_MISMATCH),
					 errmsg("column \"%s\" of the cursor is of type %s, not %s", NameStr(column->attname),
							format_type_be(TupleDescAttr(found, i)->atttypid),
							format_type_be(column->atttypid)),
					 errhint(COLUMNS_HINT)));
	}
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	return held_result_add_row(row, ((HeldResultReceiver *) self)->held);
}

static void
fetch_all(CountedReader *reader, HeldResult *held)
{
	Portal		cursor = open_cursor((ProcedureReader *) reader);
	HeldResultReceiver receiver = {*None_Receiver, held};

	check_cursor_columns(reader->base.desc, cursor->tupDesc);

	/* A portal discards the rows of a receiver that says DestNone. */
	receiver.base.receiveSlot = receive_row;
	receiver.base.mydest = DestTuplestore;
	PortalRunFetch(cursor, FETCH_FORWARD, FETCH_ALL, &receiver.base);
	PortalDrop(cursor, false);
}

static void
take_columns(void *arg)
{
	ProcedureReader *reader = arg;
	TupleDesc	columns = open_cursor(reader)->tupDesc;

	reader->counted.base.desc = leading_columns(columns, columns->natts);
}

static void
learn_columns(ProcedureReader *reader)
{
	ErrorData  *error = try_and_undo(take_columns, reader);

	if (error != NULL)
		ReThrowError(error);
}

static Statement *
prepare_call(const char *text, Bindings *params)
{
	Node	   *tree = is_utility_text(text) ? parse_statement(text, "reader")->stmt :
		(Node *) parse_query_or_expression(text, "reader");
	Statement  *call = statement_create(tree, text, params, 0);
	TupleDesc	columns = NULL;

	if (IsA(tree, CallStmt) || IsA(tree, SelectStmt))
		columns = statement_columns(call);
	for (int i = 0; columns != NULL && i < columns->natts; i++)
		if (TupleDescAttr(columns, i)->atttypid == REFCURSOROID)
			return call;
	ereport(ERROR,
			(errcode(ERRCODE_DATATYPE_MISMATCH),
			 errmsg("procedure reader must return a refcursor"),
			 errhint("Write it like \"SELECT f()\" or \"CALL p(NULL)\".  "
					 "To read the rows that a function returns, use stride.cursor_reader().")));
}

static Reader *
procedure_open(Jsonb *definition, const ItemEnvironment *environment)
{
	ProcedureReader *reader = palloc0(sizeof(ProcedureReader));
	Reader	   *base = &reader->counted.base;
	const char *columns = json_text(definition, "columns");

	reader->position = json_int(definition, "cursor_position", 1);
	if (reader->position < 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cursor_position must be at least 1")));
	reader->call = prepare_call(json_required_text(definition, "sql"), environment->params);
	counted_reader_init(&reader->counted, fetch_all);
	base->total = -1;
	if (columns != NULL)
		base->desc = parse_column_definitions(columns);
	else if (!environment->checking)
		learn_columns(reader);
	reader->materializes = json_bool(definition, "materialize", false);

	/* Until it is arranged, it has the methods of its kind. */
	reader->counted_methods = base->methods;
	base->methods = &procedure_reader_methods;
	return base;
}

static Reader *
procedure_arrange(Reader *base, const ItemEnvironment *environment)
{
	ProcedureReader *reader = (ProcedureReader *) base;

	base->methods = reader->counted_methods;
	return arrange_unseen_query(base, reader->materializes, environment);
}

const ReaderMethods procedure_reader_methods = {
	.kind = "procedure_reader",
	.open = procedure_open,
	.arrange = procedure_arrange,
};
