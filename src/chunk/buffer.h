/*
 * buffer.h
 *		The buffer that holds a chunk's items.
 */
#ifndef STRIDE_CHUNK_BUFFER_H
#define STRIDE_CHUNK_BUFFER_H

#include "query/items.h"

/* All that it holds is in "context", and goes when that is reset. */
typedef struct Chunk
{
	/* Set by whoever asks for the chunk. */
	MemoryContext context;
	int			max_items;
	Size		max_bytes;
	bool		mark_ties;		/* part of it may commit, so "tied" must be set */

	ChunkItem  *items;
	int			count;
	Size		bytes;
	bool		is_last;		/* nothing follows it */
	bool		is_early;		/* it is empty, and should be asked for again in a moment */
	bool		ends_stretch;	/* what follows it cannot be read into the same chunk */
	List	   *rejections;		/* of items that could not be read */
	RowPlace   *places;			/* of the items' rows; NULL if the reader does not know them */
	void	   *reader_data;

	int			capacity;
	char	   *free_space;
	Size		free_bytes;
} Chunk;

/* An empty chunk in the current memory context. */
extern Chunk *chunk_create(int max_items, Size max_bytes);
extern void chunk_clear(Chunk *chunk);

/* Adds an item of "width" columns, whose values the caller fills in. */
extern ChunkItem *chunk_add_item(Chunk *chunk, int width);

/* Adds an item of values that already live as long as the chunk. */
static inline ChunkItem *
chunk_add_values(Chunk *chunk, int width, const Datum *values, const bool *isnull)
{
	ChunkItem  *item = chunk_add_item(chunk, width);

	memcpy(item->values, values, width * sizeof(Datum));
	memcpy(item->isnull, isnull, width * sizeof(bool));
	return item;
}

/* Memory that lasts as long as the chunk, and counts towards its size. */
extern void *chunk_allocate(Chunk *chunk, Size size);

/* Adds an item of copies of these values. */
extern ChunkItem *chunk_add_copy(Chunk *chunk, TupleDesc desc, const Datum *values, const bool *isnull);

/* Adds a copy of a row.  Columns past the reader's own stay hidden from SQL. */
extern ChunkItem *chunk_add_row(Chunk *chunk, TupleTableSlot *row);

/* Adds an item with no values, in the place of one that could not be read. */
extern void chunk_add_unreadable(Chunk *chunk, ErrorData *error);

/* Makes an item fail with this error before it is processed.  Later items must be rejected later. */
extern void chunk_reject_item(Chunk *chunk, int ordinal, ErrorData *error);

static inline bool
chunk_is_full(const Chunk *chunk)
{
	return chunk->count >= chunk->max_items || chunk->bytes >= chunk->max_bytes;
}

#endif							/* STRIDE_CHUNK_BUFFER_H */
