/*
 * keyless.c
 *		Deleting the listed rows of a table that has no key.
 *
 * Such a row is known only by its place and its xmin, so it is lost to the list
 * once it is updated or the table is rewritten.  A delete that does not read its
 * own table can simply list the rows that are left, and go on.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/json.h"
#include "dml/keyless.h"
#include "effects/table_state.h"
#include "replay/refetch.h"

typedef struct KeylessRows
{
	Reader		base;
	Reader	   *list;
	Oid			table;
	bool		lists_again;

	/* Positions.  Each has the current list's bounds, the place in it, and whether a listed row was not found. */
	Jsonb	   *committed;
	Jsonb	   *pending;
	bool		list_is_open;	/* at the committed position */

	/* Of the current chunk. */
	Jsonb	   *next_list;
	bool		has_missed;
} KeylessRows;

static Jsonb *
make_list(KeylessRows *reader)
{
	return json_with_text(linitial(reader->list->methods->divide(reader->list, 1)), "storage", table_storage(reader->table));
}

static List *
keyless_divide(Reader *base, int workers)
{
	KeylessRows *reader = (KeylessRows *) base;
	Jsonb	   *bounds = make_list(reader);

	base->total = reader->list->total;
	return list_make1(bounds);
}

static Jsonb *
make_position(Jsonb *list, Jsonb *within, bool has_missed)
{
	JsonBuilder position;

	json_begin(&position);
	json_put_child(&position, "list", list);
	json_put_child(&position, "within", within);
	json_put_bool(&position, "missed", has_missed);
	return json_finish(&position);
}

static void
keyless_seek(Reader *base, Jsonb *bounds, Jsonb *position)
{
	KeylessRows *reader = (KeylessRows *) base;

	json_replace(&reader->committed, position ? position : make_position(bounds, NULL, false), GetMemoryChunkContext(reader));
	reader->list_is_open = false;
}

static void
open_list(KeylessRows *reader)
{
	if (!reader->list_is_open)
		reader->list->methods->seek(reader->list, json_child(reader->committed, "list"),
									json_child(reader->committed, "within"));
	reader->list_is_open = true;
}

/* Only the writer finds out whether a row is missed, so a chunk that has rows is never the last. */
static void
keyless_read(Reader *base, Chunk *chunk)
{
	KeylessRows *reader = (KeylessRows *) base;
	Jsonb	   *list = json_child(reader->committed, "list");
	bool		is_rewritten = strcmp(json_text(list, "storage"), table_storage(reader->table)) != 0;

	if (is_rewritten && !reader->lists_again)
		report_unfit_checkpoint(psprintf("Table \"%s\" has been rewritten, and has no primary key to find its rows by.",
										 get_rel_name(reader->table)));
	open_list(reader);
	reader->next_list = NULL;
	reader->has_missed = json_bool(reader->committed, "missed", false);
	if (!is_rewritten)
		reader->list->methods->read(reader->list, chunk);
	chunk->is_last = chunk->count == 0 && !is_rewritten && !(reader->lists_again && reader->has_missed);
	if (chunk->count == 0 && !chunk->is_last)
	{
		materialized_delete_rows(json_int(list, "materialized", 0), 0, PG_INT64_MAX);
		reader->next_list = make_list(reader);
	}
}

void
keyless_rows_note_miss(Reader *reader)
{
	((KeylessRows *) reader)->has_missed = true;
}

static Jsonb *
keyless_checkpoint(Reader *base, Chunk *chunk, int count)
{
	KeylessRows *reader = (KeylessRows *) base;

	open_list(reader);
	json_replace(&reader->pending, reader->next_list ? make_position(reader->next_list, NULL, false) :
		 make_position(json_child(reader->committed, "list"), reader->list->methods->checkpoint(reader->list, chunk, count),
					   reader->has_missed), GetMemoryChunkContext(reader));
	return reader->pending;
}

static void
keyless_advance(Reader *base)
{
	KeylessRows *reader = (KeylessRows *) base;

	json_replace(&reader->committed, reader->pending, GetMemoryChunkContext(reader));
	if (reader->next_list != NULL)
		reader->list_is_open = false;
	else
		reader->list->methods->advance(reader->list);
}

static char *
keyless_describe(Reader *base, Chunk *chunk)
{
	Reader	   *list = ((KeylessRows *) base)->list;

	return list->methods->describe(list, chunk);
}

static void
keyless_locate(Reader *base, Chunk *chunk, int ordinal, ItemOrigin *origin)
{
	reader_locate(((KeylessRows *) base)->list, chunk, ordinal, origin);
}

static void
keyless_refetch(Reader *base, Refetch *refetches, int count, Chunk *chunk)
{
	reader_refetch(((KeylessRows *) base)->list, refetches, count, chunk);
}

static const ReaderMethods keyless_rows_methods = {
	.divide = keyless_divide,
	.seek = keyless_seek,
	.read = keyless_read,
	.checkpoint = keyless_checkpoint,
	.advance = keyless_advance,
	.describe = keyless_describe,
	.locate = keyless_locate,
	.refetch = keyless_refetch,
};

Reader *
keyless_rows_create(RowList *list, Oid table, bool lists_again)
{
	KeylessRows *reader = palloc(sizeof(KeylessRows));

	*reader = (KeylessRows) {list->base, &list->base, table, lists_again};
	reader->base.methods = &keyless_rows_methods;
	reader->base.is_undivided = true;
	return &reader->base;
}
