/*
 * counted.c
 *		The common part of readers whose rows have no key.
 *
 * The position is a count of rows, which means something on a restart only if
 * the query gives those same rows first.  A digest of them decides that.  The
 * bounds name the columns that go into it, so that one added later does not.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "base/role.h"
#include "base/values.h"
#include "pg_stride.h"
#include "reader/counted.h"

#define BOUNDS_MARK "counted"

/* A sum, so that the rows already done may come in another order. */
static uint64
add_to_digest(uint64 digest, const CountedReader *reader, const Datum *values, const bool *isnull)
{
	uint64		row = 0;

	for (int i = 0; i < reader->base.desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(reader->base.desc, i);
		Pointer		bytes = DatumGetPointer(values[i]);

		if (!bms_is_member(i, reader->digested))
			continue;
		if (isnull[i])
			row = hash_bytes_uint32_extended(0, row + 1);
		else if (column->attbyval)
			row = hash_bytes_extended((const unsigned char *) &values[i], sizeof(Datum), row);
		else if (column->attlen == -1)
		{
			struct varlena *plain = pg_detoast_datum_packed((struct varlena *) bytes);

			row = hash_bytes_extended((const unsigned char *) VARDATA_ANY(plain),
									  (int) VARSIZE_ANY_EXHDR(plain), row);
			if ((Pointer) plain != bytes)
				pfree(plain);
		}
		else
			row = hash_bytes_extended((const unsigned char *) bytes,
									  (int) datumGetSize(values[i], false, column->attlen), row);
	}
	return digest + row;
}

static List *
counted_divide(Reader *reader, int workers)
{
	List	   *names = NIL;
	JsonBuilder bounds;

	for (int i = 0; i < reader->desc->natts; i++)
		names = lappend(names, NameStr(TupleDescAttr(reader->desc, i)->attname));
	json_begin(&bounds);
	json_put_bool(&bounds, BOUNDS_MARK, true);
	json_put_texts(&bounds, "digested", names);
	return list_make1(json_finish(&bounds));
}

/* Bounds that name no columns stand for all. */
static void
find_digested_columns(CountedReader *reader, Jsonb *bounds)
{
	List	   *names = json_texts(bounds, "digested");
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(reader));

	bms_free(reader->digested);
	reader->digested = names == NIL ? bms_add_range(NULL, 0, reader->base.desc->natts - 1) : NULL;
	foreach_ptr(char, name, names)
	{
		int			column = column_index(reader->base.desc, name);

		if (column >= 0)
			reader->digested = bms_add_member(reader->digested, column);
	}
	MemoryContextSwitchTo(caller);
}

static bool
digest_done_row(TupleTableSlot *row, void *arg)
{
	CountedReader *reader = arg;

	slot_getallattrs(row);
	reader->pending_digest = add_to_digest(reader->pending_digest, reader, row->tts_values, row->tts_isnull);
	return ++reader->pending_rows < reader->rows;
}

static void
pass_done_rows(CountedReader *reader)
{
	reader->pending_rows = 0;
	reader->pending_digest = 0;
	held_result_scan(reader->base.held, digest_done_row, reader);
	if (reader->pending_rows != reader->rows || reader->pending_digest != reader->digest)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_BAD_CHECKPOINT),
				 errmsg("cannot resume the step from its checkpoint"),
				 errdetail("The reader has no key, and its first %lld rows are no longer those already done.",
						   (long long) reader->rows),
				 errhint("Close this instance with stride.abandon_job() and begin another.  To make "
						 "the step resumable, give its reader a key or materialize => true.")));
	held_result_discard(reader->base.held, reader->rows);
}

/* A scan that joined another in mid-table would not be repeatable. */
void
counted_reader_fill(CountedReader *reader, HeldResult *held)
{
	int			guc_level = NewGUCNestLevel();

	role_scope_set("synchronize_seqscans", "off");
	held_result_clear(held);
	reader->fill(reader, held);
	AtEOXact_GUC(true, guc_level);
}

static void
counted_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	CountedReader *reader = (CountedReader *) base;

	check_bounds_mark(bounds, BOUNDS_MARK);
	find_digested_columns(reader, bounds);
	reader->rows = json_int(position, "rows", 0);
	reader->digest = (uint64) json_int(position, "digest", 0);
	counted_reader_fill(reader, reader->base.held);

	base->total = (double) held_result_row_count(reader->base.held);
	if (reader->rows > 0)
		pass_done_rows(reader);
}

static bool
add_until_full(TupleTableSlot *row, void *chunk)
{
	if (chunk_is_full(chunk))
		return false;
	chunk_add_row(chunk, row);
	return true;
}

static void
counted_read(Reader *base, Chunk *chunk)
{
	chunk->is_last = held_result_scan(base->held, add_until_full, chunk);
}

static Jsonb *
counted_checkpoint(Reader *base, Chunk *chunk, int count)
{
	CountedReader *reader = (CountedReader *) base;
	JsonBuilder position;

	reader->pending_rows = reader->rows + count;
	reader->pending_digest = reader->digest;
	for (int i = 0; i < count; i++)
		reader->pending_digest = add_to_digest(reader->pending_digest, reader,
											   chunk->items[i].values, chunk->items[i].isnull);
	json_begin(&position);
	json_put_int(&position, "rows", reader->pending_rows);
	json_put_int(&position, "digest", (int64) reader->pending_digest);
	return json_finish(&position);
}

static void
counted_advance(Reader *base)
{
	CountedReader *reader = (CountedReader *) base;

	held_result_discard(reader->base.held, reader->pending_rows - reader->rows);
	reader->rows = reader->pending_rows;
	reader->digest = reader->pending_digest;
}

static char *
counted_describe(Reader *base, Chunk *chunk)
{
	long long	done = ((CountedReader *) base)->rows;

	return psprintf("rows %lld to %lld", done + 1, done + chunk->count);
}

static const ReaderMethods counted_reader_methods = {
	.divide = counted_divide,
	.seek = counted_seek,
	.read = counted_read,
	.checkpoint = counted_checkpoint,
	.advance = counted_advance,
	.describe = counted_describe,
};

void
counted_reader_init(CountedReader *reader, void (*fill) (CountedReader *reader, HeldResult *held))
{
	reader->base.methods = &counted_reader_methods;
	reader->fill = fill;
	reader->base.held = held_result_create();
	reader->base.reads_once = reader->base.needs_its_process = true;
	reader->base.way = "The reader runs once, and its result is held.";
}

static void
run_query(CountedReader *reader, HeldResult *held)
{
	statement_run(linitial(reader->base.statements), held_result_add_row, held);
}

Reader *
counted_query_create(SelectStmt *query, const char *text, TupleDesc desc, Bindings *params)
{
	CountedReader *reader = palloc0(sizeof(CountedReader));
	Statement  *statement = statement_create((Node *) query, text, params, 0);

	counted_reader_init(reader, run_query);
	reader->base.desc = desc;
	reader->base.total = statement_plan(statement)->planTree->plan_rows;
	reader->base.statements = list_make1(statement);
	return &reader->base;
}
