/*
 * function.c
 *		Reads from the user's own function, which keeps its place in a checkpoint.
 *
 * Each row brings the checkpoint to go on from once it is done, so a chunk can
 * commit in part wherever that changes.  The checkpoint stays with its item as
 * a hidden last column.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"

#include "base/json.h"
#include "base/values.h"
#include "query/tree.h"
#include "reader/kinds.h"

#define ARGUMENT_QUALIFIER	"reader"
#define CHECKPOINT_COLUMN	"checkpoint"
#define BOUNDS_MARK			"function"

typedef enum Argument
{
	ARGUMENT_CHECKPOINT,
	ARGUMENT_SIZE
} Argument;

typedef struct FunctionReader
{
	Reader		base;
	Statement  *call;
	MemoryContext context;

	/* These hold the user's checkpoint, or say that the end was reached. */
	Jsonb	   *position;
	Jsonb	   *pending;
} FunctionReader;

/* A chunk's reader_data: what the calls for it have given so far. */
typedef struct Reading
{
	int			count;
	Size		bytes;
	Jsonb	   *checkpoint;
	bool		has_written;
} Reading;

static Bindings *
bind_arguments(const Bindings *params)
{
	TupleDesc	arguments = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(arguments, ARGUMENT_CHECKPOINT + 1, "checkpoint", JSONBOID, -1, 0);
	TupleDescInitEntry(arguments, ARGUMENT_SIZE + 1, "size", INT4OID, -1, 0);
	return bindings_extend(params, ARGUMENT_QUALIFIER, arguments);
}

/* A lone name stands for "SELECT * FROM name(reader.checkpoint, reader.size)". */
static SelectStmt *
parse_call(const char *text)
{
	SelectStmt *query = parse_query_or_expression(text, "reader");
	RangeFunction *function = makeNode(RangeFunction);
	ColumnRef  *name;

	if (query->fromClause != NIL || list_length(query->targetList) != 1)
		return query;
	name = (ColumnRef *) linitial_node(ResTarget, query->targetList)->val;
	if (!IsA(name, ColumnRef) || !IsA(llast(name->fields), String))
		return query;
	function->functions =
		list_make1(list_make2(makeFuncCall(name->fields,
										   list_make2(make_column(ARGUMENT_QUALIFIER, "checkpoint"),
													  make_column(ARGUMENT_QUALIFIER, "size")),
										   COERCE_EXPLICIT_CALL, name->location),
							  NIL));
	return make_select(list_make1(make_target(make_column(NULL, NULL), NULL)), list_make1(function));
}

static Reader *
function_open(Jsonb *definition, const ItemEnvironment *environment)
{
	FunctionReader *reader = palloc0(sizeof(FunctionReader));
	const char *text = json_required_text(definition, "sql");
	TupleDesc	columns;
	int			last;

	reader->call = statement_create((Node *) parse_call(text), text,
									bind_arguments(environment->params), 0);
	columns = statement_columns(reader->call);
	last = columns->natts - 1;
	if (last < 1 || column_index(columns, CHECKPOINT_COLUMN) != last ||
		TupleDescAttr(columns, last)->atttypid != JSONBOID)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("function reader must return the item's columns, and last \"%s\" of type jsonb",
						CHECKPOINT_COLUMN),
				 errdetail("Its columns are %s.", column_names(columns))));

	reader->base.methods = &function_reader_methods;
	reader->base.desc = leading_columns(columns, last);
	reader->base.total = -1;
	reader->context = CurrentMemoryContext;
	return &reader->base;
}

static List *
function_divide(Reader *reader, int workers)
{
	return undivided_bounds(BOUNDS_MARK);
}

static void
function_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	FunctionReader *reader = (FunctionReader *) base;

	check_bounds_mark(bounds, BOUNDS_MARK);
	json_replace(&reader->position, position, reader->context);
}

/* NULL if the item has none. */
static Jsonb *
checkpoint_of(const FunctionReader *reader, const ChunkItem *item)
{
	int			column = reader->base.desc->natts;
	Jsonb	   *checkpoint = item->isnull[column] ? NULL : DatumGetJsonbP(item->values[column]);
	JsonbValue	scalar;

	if (checkpoint != NULL && JsonbExtractScalar(&checkpoint->root, &scalar) && scalar.type == jbvNull)
		return NULL;
	return checkpoint;
}

static bool
add_row(TupleTableSlot *row, void *chunk)
{
	chunk_add_row(chunk, row);
	return true;
}

/* Adds the rows of one call.  None, or a last one without a checkpoint, end the input. */
static void
call_once(FunctionReader *reader, Chunk *chunk, Reading *reading)
{
	CommandId	command = GetCurrentCommandId(false);
	Jsonb	   *from = reading->checkpoint;
	int			first = chunk->count;

	bindings_set(reader->call->bindings, ARGUMENT_CHECKPOINT, PointerGetDatum(from), from == NULL);
	bindings_set(reader->call->bindings, ARGUMENT_SIZE, Int32GetDatum(chunk->max_items - first), false);
	statement_run(reader->call, add_row, chunk);

	reading->checkpoint = NULL;
	for (int i = first; i < chunk->count; i++)
	{
		Jsonb	   *checkpoint = checkpoint_of(reader, &chunk->items[i]);

		chunk->items[i].tied = i > first &&
			(reading->checkpoint == NULL || json_equal(reading->checkpoint, checkpoint));
		reading->checkpoint = checkpoint;
	}
	chunk->is_last = reading->checkpoint == NULL;

	if (GetCurrentCommandId(false) != command)
		reading->has_written = true;
	else if (json_equal(from, reading->checkpoint))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_CURSOR_STATE),
				 errmsg("function reader returned items without moving its checkpoint"),
				 errdetail("It was given %s, and would return the same items for ever.", json_to_string(from)),
				 errhint("Return no rows, or a null checkpoint, at the end.")));
}

/* A second read of a chunk adds to the first, whose calls may have taken items off a queue. */
static void
function_read(Reader *base, Chunk *chunk)
{
	FunctionReader *reader = (FunctionReader *) base;
	Reading    *reading = chunk->reader_data;

	if (reading == NULL)
	{
		chunk->reader_data = reading = palloc0(sizeof(Reading));
		reading->checkpoint = json_child(reader->position, "checkpoint");
		chunk->is_last = json_bool(reader->position, "ended", false);
	}
	chunk->count = reading->count;
	chunk->bytes = reading->bytes;
	while (!chunk->is_last && !chunk_is_full(chunk))
		call_once(reader, chunk, reading);
	reading->count = chunk->count;
	reading->bytes = chunk->bytes;

	/* What the function wrote commits with the first item, so all must. */
	for (int i = 1; reading->has_written && i < chunk->count; i++)
		chunk->items[i].tied = true;
}

static Jsonb *
function_checkpoint(Reader *base, Chunk *chunk, int count)
{
	FunctionReader *reader = (FunctionReader *) base;
	Jsonb	   *checkpoint = count > 0 ? checkpoint_of(reader, &chunk->items[count - 1]) :
		json_child(reader->position, "checkpoint");
	JsonBuilder position;

	json_begin(&position);
	json_put_child(&position, "checkpoint", checkpoint);
	if (count > 0 ? checkpoint == NULL : json_bool(reader->position, "ended", false))
		json_put_bool(&position, "ended", true);
	json_replace(&reader->pending, json_finish(&position), reader->context);
	return json_copy(reader->pending, CurrentMemoryContext);
}

static void
function_advance(Reader *base)
{
	FunctionReader *reader = (FunctionReader *) base;
	Jsonb	   *outdated = reader->position;

	reader->position = reader->pending;
	reader->pending = outdated;
}

static char *
function_describe(Reader *base, Chunk *chunk)
{
	Jsonb	   *checkpoint = json_child(((FunctionReader *) base)->position, "checkpoint");

	return checkpoint ? psprintf("items after checkpoint %s", json_to_string(checkpoint)) :
		pstrdup("the first items");
}

const ReaderMethods function_reader_methods = {
	.kind = "function_reader",
	.open = function_open,
	.divide = function_divide,
	.seek = function_seek,
	.read = function_read,
	.checkpoint = function_checkpoint,
	.advance = function_advance,
	.describe = function_describe,
};
