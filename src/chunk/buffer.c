/*
 * buffer.c
 *		The buffer that holds a chunk's items.
 *
 * Values are kept apart rather than as tuples, so that they pass from reader
 * to processor to writer without being packed and unpacked.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "chunk/buffer.h"
#include "pg_stride.h"

/* Anything larger would get its own malloc(). */
#define BLOCK_BYTES ((Size) ALLOCSET_SEPARATE_THRESHOLD)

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
	chunk->places = NULL;
}

static pg_noinline void
add_block(Chunk *chunk, Size needed)
{
	if (chunk->bytes + needed > MAX_CHUNK_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_STRIDE_CHUNK_TOO_LARGE),
				 errmsg("chunk is larger than %d MB", MAX_CHUNK_BYTES / (1024 * 1024)),
				 errdetail("An item, with those of equal key or of the same group, must fit in one chunk, "
						   "as must all that the processor makes of a chunk."),
				 errhint("Add a unique column to the key, or set a smaller chunk_size.")));
	chunk->free_bytes = Max(needed, BLOCK_BYTES);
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

void *
chunk_allocate(Chunk *chunk, Size size)
{
	return allocate(chunk, size);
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

static pg_attribute_always_inline ChunkItem *
add_item(Chunk *chunk, int width)
{
	Datum	   *values = allocate(chunk, width * (sizeof(Datum) + sizeof(bool)) + 1);
	ChunkItem  *item;

	if (unlikely(chunk->count == chunk->capacity))
		add_capacity(chunk);
	item = &chunk->items[chunk->count];
	*item = (ChunkItem) {values, (bool *) (values + width), chunk->count};
	chunk->count++;
	chunk->bytes += sizeof(ChunkItem);
	return item;
}

ChunkItem *
chunk_add_item(Chunk *chunk, int width)
{
	return add_item(chunk, width);
}

/* Most values are so short that calling memcpy() would cost more than the copy. */
static inline void
copy_mostly_short(char *copy, const char *source, Size size)
{
	if (size >= 8 && size <= 16)
	{
		memcpy(copy, source, 8);
		memcpy(copy + size - 8, source + size - 8, 8);
	}
	else if (size >= 4 && size < 8)
	{
		memcpy(copy, source, 4);
		memcpy(copy + size - 4, source + size - 4, 4);
	}
	else
		memcpy(copy, source, size);
}

static inline Datum
copy_bytes(Chunk *chunk, const char *source, Size size)
{
	char	   *copy = allocate(chunk, size);

	copy_mostly_short(copy, source, size);
	return PointerGetDatum(copy);
}

/* Many functions would make another copy of a value, only to give it a full header. */
static inline Datum
copy_with_full_header(Chunk *chunk, const char *source)
{
	Size		size = VARSIZE_SHORT(source) - VARHDRSZ_SHORT;
	char	   *copy = allocate(chunk, VARHDRSZ + size);

	SET_VARSIZE(copy, VARHDRSZ + size);
	copy_mostly_short(VARDATA(copy), VARDATA_SHORT(source), size);
	return PointerGetDatum(copy);
}

/* A TOAST pointer would dangle once its row had been changed and vacuumed. */
static pg_noinline Datum
copy_external(Chunk *chunk, struct varlena *pointer)
{
	struct varlena *value = detoast_external_attr(pointer);
	Datum		copy = copy_bytes(chunk, (const char *) value, VARSIZE_ANY(value));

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
	if (VARATT_IS_SHORT(source))
		return copy_with_full_header(chunk, source);
	return copy_bytes(chunk, source, VARSIZE(source));
}

static pg_attribute_always_inline ChunkItem *
add_copy(Chunk *chunk, TupleDesc desc, const Datum *row_values, const bool *row_isnull)
{
	int			width = desc->natts;
	ChunkItem  *item = add_item(chunk, width);
	Datum	   *values = item->values;
	bool	   *isnull = item->isnull;

	/* A value may be too large, and the report of that error reads the items that count. */
	chunk->count--;
	for (int i = 0; i < width; i++)
	{
		isnull[i] = row_isnull[i];
		values[i] = TupleDescCompactAttr(desc, i)->attbyval || row_isnull[i] ? row_values[i] :
			copy_value(chunk, row_values[i], TupleDescCompactAttr(desc, i)->attlen);
	}
	chunk->count++;
	return item;
}

ChunkItem *
chunk_add_copy(Chunk *chunk, TupleDesc desc, const Datum *values, const bool *isnull)
{
	return add_copy(chunk, desc, values, isnull);
}

ChunkItem *
chunk_add_row(Chunk *chunk, TupleTableSlot *row)
{
	slot_getallattrs(row);
	return add_copy(chunk, row->tts_tupleDescriptor, row->tts_values, row->tts_isnull);
}

void
chunk_reject_item(Chunk *chunk, int ordinal, ErrorData *error)
{
	MemoryContext caller = MemoryContextSwitchTo(chunk->context);
	Rejection  *rejection = palloc(sizeof(Rejection));

	*rejection = (Rejection) {ordinal, PHASE_READ, error};
	chunk->rejections = lappend(chunk->rejections, rejection);
	MemoryContextSwitchTo(caller);
}

void
chunk_add_unreadable(Chunk *chunk, ErrorData *error)
{
	ChunkItem  *item = chunk_add_item(chunk, 0);

	item->values = NULL;
	chunk_reject_item(chunk, item->ordinal, error);
}
