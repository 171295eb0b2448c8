/*
 * materialized.c
 *		Stores all that another reader gives, and reads from that copy.
 *
 * The copy is made in the transaction that stores the step's bounds.  Those are
 * ranges of row numbers that end where blocks end, so each block has one
 * reader, which deletes it once its rows are done.  The bounds also say whether
 * there is a copy, since a restart may have another number of workers.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/values.h"
#include "effects/key_watch.h"
#include "pg_stride.h"
#include "reader/materialized.h"
#include "replay/refetch.h"
#include "repository/materialized.h"

#define MAX_BLOCK_BYTES ((Size) 512 * 1024)

/* A block holds at most this share of the rows before it, so a small result divides too. */
#define BLOCK_GROWTH_DIVISOR 32

typedef struct ColumnCodec
{
	FmgrInfo	output;
	FmgrInfo	input;
	Oid			ioparam;
} ColumnCodec;

typedef struct MaterializedReader
{
	Reader		base;
	Reader	   *source;
	const KeyedQuery *keyed;
	TupleDesc	columns;		/* stored: the item's, and then its key's */
	ColumnCodec *codecs;		/* NULL until a copy is made or read */
	bool		always;
	bool		key_is_checked;
	bool		key_moves;		/* the step assigns it, so it cannot find a row
								 * again */
	int64		job_id;
	int64		instance_id;

	int64		result_id;		/* 0 while calls are passed on */
	int64		next_row;		/* committed */
	int64		pending_row;
	int64		end_row;

	/* The block read last. */
	MemoryContext block_context;
	ResultBlock block;
	Datum	   *fields;
	bool	   *field_is_null;
} MaterializedReader;

static void
check_storable(TupleDesc columns)
{
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (get_typtype(column->atttypid) == TYPTYPE_PSEUDO)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot materialize column \"%s\" of type %s", NameStr(column->attname),
							format_type_be(column->atttypid)),
					 errhint("Cast it to a type that a table's column could have.")));
	}
}

static void
look_up_codecs(MaterializedReader *reader)
{
	MemoryContext context = GetMemoryChunkContext(reader);

	if (reader->codecs != NULL)
		return;
	check_storable(reader->columns);
	reader->codecs = MemoryContextAlloc(context, reader->columns->natts * sizeof(ColumnCodec));
	for (int i = 0; i < reader->columns->natts; i++)
	{
		/* A value may break a constraint of its domain that was added as NOT VALID. */
		Oid			type = getBaseType(TupleDescAttr(reader->columns, i)->atttypid);
		ColumnCodec *codec = &reader->codecs[i];
		Oid			function;
		bool		is_varlena;

		getTypeOutputInfo(type, &function, &is_varlena);
		fmgr_info_cxt(function, &codec->output, context);
		getTypeInputInfo(type, &function, &codec->ioparam);
		fmgr_info_cxt(function, &codec->input, context);
	}
}

/* After its values, an item has a field that is null unless it is tied to the one before. */
static ArrayType *
encode_items(MaterializedReader *reader, const Chunk *chunk)
{
	int			width = reader->columns->natts;
	int			count = chunk->count * (width + 1);
	Datum	   *fields = palloc(count * sizeof(Datum));
	bool	   *is_null = palloc(count * sizeof(bool));
	Datum		tie_mark = CStringGetTextDatum("");
	int			formats = enter_portable_formats();

	for (int row = 0, field = 0; row < chunk->count; row++)
	{
		const ChunkItem *item = &chunk->items[row];

		for (int i = 0; i < width; i++, field++)
		{
			is_null[field] = item->isnull[i];
			if (!item->isnull[i])
				fields[field] = CStringGetTextDatum(OutputFunctionCall(&reader->codecs[i].output,
																	   item->values[i]));
		}
		is_null[field] = !item->tied;
		fields[field++] = tie_mark;
	}
	leave_portable_formats(formats);
	return construct_md_array(fields, is_null, 1, &count, (int[]) {1}, TEXTOID, -1, false, TYPALIGN_INT);
}

/* Stores the source's next chunk as a block, and returns false if that was its last. */
static bool
copy_block(MaterializedReader *reader, int64 result_id, int64 *rows)
{
	Reader	   *source = reader->source;
	Chunk	   *chunk = chunk_create((int) Min(*rows / BLOCK_GROWTH_DIVISOR + 1, MAX_CHUNK_ITEMS),
									 MAX_BLOCK_BYTES);

	chunk->mark_ties = true;
	source->methods->read(source, chunk);
	if (chunk->count > 0)
		materialized_add_block(result_id, reader->job_id, reader->instance_id,
							   &(ResultBlock) {*rows, *rows + chunk->count, encode_items(reader, chunk)});
	source->methods->checkpoint(source, chunk, chunk->count);
	source->methods->advance(source);
	*rows += chunk->count;
	return !chunk->is_last;
}

static char *
describe_columns(TupleDesc columns)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < columns->natts; i++)
		appendStringInfo(&list, "%s%s %s", i > 0 ? ", " : "",
						 quote_identifier(NameStr(TupleDescAttr(columns, i)->attname)),
						 format_type_be_qualified(TupleDescAttr(columns, i)->atttypid));
	return list.data;
}

static Jsonb *
make_bounds(const MaterializedReader *reader, int64 result_id, int64 first_row, int64 end_row)
{
	JsonBuilder bounds;

	json_begin(&bounds);
	json_put_int(&bounds, "materialized", result_id);
	json_put_text(&bounds, "columns", describe_columns(reader->columns));
	json_put_int(&bounds, "first", first_row);
	json_put_int(&bounds, "end", end_row);
	return json_finish(&bounds);
}

static List *
materialize(MaterializedReader *reader, int parts)
{
	Reader	   *source = reader->source;
	int64		result_id = materialized_next_id();
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pg_stride block",
												  ALLOCSET_DEFAULT_SIZES);
	List	   *bounds = NIL;
	int64		first_row = 0;
	int64		rows = 0;
	bool		has_more;

	look_up_codecs(reader);
	source->methods->seek(source, linitial(source->methods->divide(source, 1)), NULL);
	do
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		has_more = copy_block(reader, result_id, &rows);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		if (!has_more || (double) rows * parts >= source->total * (list_length(bounds) + 1))
		{
			bounds = lappend(bounds, make_bounds(reader, result_id, first_row, rows));
			first_row = rows;
		}
	} while (has_more);
	return bounds;
}

static List *
materialized_divide(Reader *base, int workers)
{
	MaterializedReader *reader = (MaterializedReader *) base;
	List	   *bounds;

	if (workers > 1 || reader->always)
		bounds = materialize(reader, workers > 1 ? workers * PARTS_PER_WORKER : 1);
	else
		bounds = reader->source->methods->divide(reader->source, 1);
	base->total = reader->source->total;
	return bounds;
}

static void
materialized_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	MaterializedReader *reader = (MaterializedReader *) base;
	const char *stored = json_text(bounds, "columns");

	reader->result_id = json_int(bounds, "materialized", 0);
	if (reader->result_id == 0)
	{
		reader->source->methods->seek(reader->source, bounds, position);
		base->total = reader->source->total;
		return;
	}
	if (strcmp(stored, describe_columns(reader->columns)) != 0)
		report_unfit_checkpoint(psprintf("The materialized rows have the columns (%s), "
										 "and the reader now has (%s).",
										 stored, describe_columns(reader->columns)));
	look_up_codecs(reader);
	reader->next_row = json_int(position, "next", json_int(bounds, "first", 0));
	reader->end_row = json_int(bounds, "end", 0);
	reader->block = (ResultBlock) {0};
}

static void
load_block(MaterializedReader *reader, int64 row)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->block_context);
	ResultBlock block;
	int			count;

	reader->block = (ResultBlock) {0};
	MemoryContextReset(reader->block_context);
	if (!materialized_find_block(reader->result_id, row, &block))
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("materialized row %lld is missing", (long long) row + 1),
				 errhint("A dump must include the data of stride.materialized_block.")));
	deconstruct_array(block.fields, TEXTOID, -1, false, TYPALIGN_INT,
					  &reader->fields, &reader->field_is_null, &count);
	reader->block = block;
	MemoryContextSwitchTo(caller);
}

static int64
first_field(const MaterializedReader *reader, int64 row)
{
	return (row - reader->block.first_row) * (reader->columns->natts + 1);
}

/* Of a row in the block, or the one after it, since no tie crosses blocks. */
static bool
is_tied(const MaterializedReader *reader, int64 row)
{
	return row < reader->block.end_row && !reader->field_is_null[first_field(reader, row + 1) - 1];
}

static void
decode_item(MaterializedReader *reader, int64 row, Chunk *chunk)
{
	int			width = reader->columns->natts;
	int64		field = first_field(reader, row);
	ChunkItem  *item = chunk_add_item(chunk, width);

	item->tied = is_tied(reader, row);
	for (int i = 0; i < width; i++, field++)
	{
		ColumnCodec *codec = &reader->codecs[i];

		item->values[i] = (Datum) 0;
		item->isnull[i] = reader->field_is_null[field];
		if (item->isnull[i])
			continue;
		item->values[i] = InputFunctionCall(&codec->input, TextDatumGetCString(reader->fields[field]),
											codec->ioparam, -1);
		chunk->bytes += 2 * (Size) VARSIZE_ANY(DatumGetPointer(reader->fields[field]));
	}
}

static void
materialized_read(Reader *base, Chunk *chunk)
{
	MaterializedReader *reader = (MaterializedReader *) base;
	MemoryContext caller;
	int64		row;

	if (reader->result_id == 0)
	{
		reader->source->methods->read(reader->source, chunk);
		return;
	}
	caller = MemoryContextSwitchTo(chunk->context);
	for (row = reader->next_row; row < reader->end_row && (!chunk_is_full(chunk) || is_tied(reader, row)); row++)
	{
		if (row < reader->block.first_row || row >= reader->block.end_row)
			load_block(reader, row);
		decode_item(reader, row, chunk);
	}
	chunk->is_last = row == reader->end_row;
	MemoryContextSwitchTo(caller);
}

static Jsonb *
materialized_checkpoint(Reader *base, Chunk *chunk, int count)
{
	MaterializedReader *reader = (MaterializedReader *) base;
	JsonBuilder position;

	if (reader->result_id == 0)
		return reader->source->methods->checkpoint(reader->source, chunk, count);

	reader->pending_row = reader->next_row + count;

	/* Only a chunk that reaches the end of a block has one to delete. */
	if (count > 0 &&
		(reader->next_row < reader->block.first_row || reader->pending_row >= reader->block.end_row))
		materialized_delete_rows(reader->result_id, reader->next_row, reader->pending_row);
	json_begin(&position);
	json_put_int(&position, "next", reader->pending_row);
	return json_finish(&position);
}

static void
materialized_advance(Reader *base)
{
	MaterializedReader *reader = (MaterializedReader *) base;

	if (reader->result_id == 0)
		reader->source->methods->advance(reader->source);
	else
		reader->next_row = reader->pending_row;
}

static char *
materialized_describe(Reader *base, Chunk *chunk)
{
	MaterializedReader *reader = (MaterializedReader *) base;

	if (reader->result_id == 0)
		return reader->source->methods->describe(reader->source, chunk);
	return psprintf("rows %lld to %lld", (long long) reader->next_row + 1,
					(long long) reader->next_row + chunk->count);
}

static void
materialized_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	MaterializedReader *reader = (MaterializedReader *) base;

	if (reader->key_moves)
		locate_by_value(reader->source, chunk, ordinal, origin);
	else
		reader_locate(reader->source, chunk, ordinal, origin);
}

static void
materialized_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	MaterializedReader *reader = (MaterializedReader *) base;

	if (reader->key_moves)
		refetch_by_value(reader->source, refetches, count, chunk);
	else
		reader_refetch(reader->source, refetches, count, chunk);
}

/*
 * The source's guard refuses a step that assigns its key.  That is safe if the
 * source is sure to run only once, so the guard is then not asked.
 */
static bool
materialized_guard(Reader *base, const WriteSet *writes)
{
	MaterializedReader *reader = (MaterializedReader *) base;

	if (reader->always && reader->keyed != NULL && !reader->key_is_checked)
		reader->key_moves = assigns_key(reader->keyed, writes->queries);
	reader->key_is_checked = true;
	return !reader->key_moves && reader_guard_source(base, reader->source, writes);
}

static const ReaderMethods materialized_reader_methods = {
	.divide = materialized_divide,
	.seek = materialized_seek,
	.read = materialized_read,
	.checkpoint = materialized_checkpoint,
	.advance = materialized_advance,
	.describe = materialized_describe,
	.locate = materialized_locate,
	.refetch = materialized_refetch,
	.guard = materialized_guard,
};

Reader *
materialized_reader_create(Reader *source, const KeyedQuery *keyed, bool always,
						   const ItemEnvironment *environment)
{
	MaterializedReader *reader = palloc0(sizeof(MaterializedReader));

	reader->base = *source;
	reader->base.methods = &materialized_reader_methods;
	reader->source = source;
	reader->keyed = keyed;
	reader->columns = keyed ? statement_columns(keyed->ordered) : source->desc;
	reader->always = always;
	reader->job_id = environment->job_id;
	reader->instance_id = environment->instance_id;
	reader->block_context = AllocSetContextCreate(CurrentMemoryContext, "pg_stride block",
												  ALLOCSET_DEFAULT_SIZES);
	if (always)
		check_storable(reader->columns);
	return &reader->base;
}
