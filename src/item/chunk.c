/*
 * chunk.c
 *		The buffer that holds a chunk's items.
 *
 * Values are kept apart rather than as tuples, so that they pass from reader
 * to processor to writer without being packed and unpacked.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "item/chunk.h"
#include "pg_stride.h"

#define FIRST_BLOCK_BYTES	((Size) 2048)
#define MAX_BLOCK_BYTES		((Size) 64 * 1024)

Chunk *
chunk_create(int max_items, Size max_bytes)
{
	Chunk	   *chunk = palloc0(sizeof(Chunk));

	chunk->context = CurrentMemoryContext;
	chunk->max_items = max_items;
	chunk->max_bytes = max_bytes;
	return chunk;
}

void
chunk_clear(Chunk *chunk)
{
	chunk->count = 0;
	chunk->bytes = 0;
	chunk->rejections = NIL;
}

static pg_noinline void
add_block(Chunk *chunk, Size needed)
{
	if (chunk->bytes + needed > MAX_CHUNK_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("chunk is larger than %d MB", MAX_CHUNK_BYTES / (1024 * 1024)),
				 errdetail("Items with equal keys, or of one group, must fit in one chunk, "
						   "as must all that the processor makes of a chunk."),
				 errhint("Add a unique column to the key, or set a smaller chunk_size.")));
	chunk->free_bytes = Max(needed, Min(FIRST_BLOCK_BYTES + chunk->bytes, MAX_BLOCK_BYTES));
	chunk->free_space = MemoryContextAlloc(chunk->context, chunk->free_bytes);
}

static inline void *
allocate(Chunk *chunk, Size size)
{
	void	   *space;

	size = MAXALIGN(size);
	if (unlikely(size > chunk->free_bytes))
		add_block(chunk, size);
	space = chunk->free_space;
	chunk->free_space += size;
	chunk->free_bytes -= size;
	chunk->bytes += size;
	return space;
}

static pg_noinline void
add_capacity(Chunk *chunk)
{
	if (chunk->items == NULL)
	{
		chunk->capacity = Min(chunk->max_items, 32 * 1024) + 1;
		chunk->items = MemoryContextAlloc(chunk->context, chunk->capacity * sizeof(ChunkItem));
	}
	else
	{
		chunk->capacity *= 2;
		chunk->items = repalloc_huge(chunk->items, chunk->capacity * sizeof(ChunkItem));
	}
}

ChunkItem *
chunk_add_item(Chunk *chunk, int width)
{
	Datum	   *values = allocate(chunk, width * (sizeof(Datum) + sizeof(bool)) + 1);
	ChunkItem  *item;

	if (unlikely(chunk->count == chunk->capacity))
		add_capacity(chunk);
	item = &chunk->items[chunk->count];
	*item = (ChunkItem) {values, (bool *) (values + width), chunk->count, false, false};
	chunk->count++;
	chunk->bytes += sizeof(ChunkItem);
	return item;
}

static inline Datum
copy_bytes(Chunk *chunk, const void *source, Size size)
{
	return PointerGetDatum(memcpy(allocate(chunk, size), source, size));
}

/* A TOAST pointer would dangle once its row had been changed and vacuumed. */
static pg_noinline Datum
copy_external(Chunk *chunk, struct varlena *pointer)
{
	struct varlena *value = detoast_external_attr(pointer);
	Datum		copy = copy_bytes(chunk, value, VARSIZE_ANY(value));

	pfree(value);
	return copy;
}

static inline Datum
copy_value(Chunk *chunk, Datum value, int length)
{
	Pointer		source = DatumGetPointer(value);

	if (length != -1)
		return copy_bytes(chunk, source, length > 0 ? length : strlen(source) + 1);
	if (unlikely(VARATT_IS_EXTERNAL(source)))
		return copy_external(chunk, (struct varlena *) source);
	return copy_bytes(chunk, source, VARSIZE_ANY(source));
}

ChunkItem *
chunk_add_row(Chunk *chunk, TupleTableSlot *row)
{
	TupleDesc	desc = row->tts_tupleDescriptor;
	int			width = desc->natts;
	ChunkItem  *item = chunk_add_item(chunk, width);

	slot_getallattrs(row);
	for (int i = 0; i < width; i++)
	{
		Datum		value = row->tts_values[i];
		bool		isnull = row->tts_isnull[i];

		if (!TupleDescCompactAttr(desc, i)->attbyval && !isnull)
			value = copy_value(chunk, value, TupleDescCompactAttr(desc, i)->attlen);
		item->values[i] = value;
		item->isnull[i] = isnull;
	}
	return item;
}

void
chunk_add_unreadable(Chunk *chunk, ErrorData *error)
{
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	ChunkItem  *item = chunk_add_item(chunk, 0);
	Rejection  *rejection = palloc(sizeof(Rejection));

	item->values = NULL;
	*rejection = (Rejection) {item->ordinal, PHASE_READ, error};
	chunk->rejections = lappend(chunk->rejections, rejection);
	MemoryContextSwitchTo(caller);
}
